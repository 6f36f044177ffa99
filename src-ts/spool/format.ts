/** The file's format, and the check that a file has it and is whole. docs/outages.md describes it for users. */
import * as zlib from 'node:zlib'
import { SpoolError } from './errors.js'
import { damagedError, pragma, type Database } from './sqlite.js'

const FORMAT_VERSION = 1
/** "kwsp", which tells a spool from any other SQLite file. */
const APPLICATION_ID = 0x6b777370

export const CREATE = `
  PRAGMA page_size = 8192;
  PRAGMA auto_vacuum = INCREMENTAL;
  BEGIN;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
  CREATE TABLE runs (
    seq INTEGER PRIMARY KEY, count INTEGER NOT NULL, topic TEXT NOT NULL, added_at INTEGER NOT NULL,
    checksum INTEGER NOT NULL, body BLOB NOT NULL
  );
  CREATE INDEX runs_by_topic ON runs (topic);
  CREATE TABLE set_aside (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, error TEXT NOT NULL, topic TEXT NOT NULL,
    checksum INTEGER NOT NULL, body BLOB NOT NULL
  );
  CREATE TABLE state (cluster_id TEXT, doubt TEXT);
  INSERT INTO state VALUES (NULL, NULL);
  COMMIT;`

export interface Row {
  seq: number
  topic: string
  checksum: number
  body: Uint8Array
}

/** Every Node that has `node:sqlite` has this too. */
const { crc32 } = zlib as unknown as { crc32(data: string | Uint8Array, value?: number): number }

/** SQLite checks its own structure, but would not notice a changed byte in a record. */
export const checksumOf = (topic: string, body: Uint8Array): number => crc32(body, crc32(topic))

export function checkedBody(path: string, { seq, topic, checksum, body }: Row): Buffer {
  const isWhole = typeof topic === 'string' && body instanceof Uint8Array && checksumOf(topic, body) === checksum
  if (!isWhole) throw damagedError(path, `row ${seq} does not match its checksum`)
  return Buffer.from(body.buffer, body.byteOffset, body.length)
}

export const isBlank = (database: Database): boolean => pragma(database, 'page_count') === 0

/** Reads the whole file, and throws unless it is blank or a sound spool. */
export function checkFile(path: string, database: Database): void {
  if (isBlank(database)) return
  const version = pragma(database, 'user_version') as number
  if (pragma(database, 'application_id') !== APPLICATION_ID || version < 1) {
    throw damagedError(path, 'it is some other SQLite database')
  }
  if (version > FORMAT_VERSION) {
    const versions = `has format version ${version}, and this release of kafkawire reads up to ${FORMAT_VERSION}`
    throw new SpoolError('newer-format', `${path} ${versions}. It is left as it is. Open it with a newer release`)
  }
  // Unlike quick_check, this compares the index with its table. A record that the index lacks would never be sent.
  const verdict = pragma(database, 'integrity_check(1)')
  if (verdict !== 'ok') throw damagedError(path, String(verdict).replaceAll('\n', ' '))
  const tables = database.prepare<{ name: string }>('SELECT name FROM sqlite_schema').all()
  const missing = ['runs', 'set_aside', 'state'].find((table) => !tables.some(({ name }) => name === table))
  if (missing !== undefined) throw damagedError(path, `it lacks the table "${missing}"`)
  for (const table of ['runs', 'set_aside']) {
    const rows = database.prepare<Row>(`SELECT seq, topic, checksum, body FROM ${table}`)
    for (const row of rows.iterate()) checkedBody(path, row)
  }
}
