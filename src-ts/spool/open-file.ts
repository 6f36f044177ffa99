/**
 * Takes a spool's file for this thread alone. The lock is SQLite's, which the system drops when its process dies. On
 * POSIX, closing any descriptor of a file also drops the process's lock on it, so only SQLite opens a file that exists.
 */
import { chmodSync, closeSync, existsSync, openSync, realpathSync, rmSync, statSync } from 'node:fs'
import { checkFile, CREATE, isBlank } from './format.js'
import { damagedError, DatabaseSync, type Database } from './sqlite.js'

const OWNER_ONLY = 0o600
/** The size to which SQLite cuts its write-ahead log back after a large commit. */
const LOG_LIMIT_BYTES = 8 * 1024 * 1024

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0

/** SQLite follows links, and keeps its other files beside the real one. */
const beside = (path: string, suffix: string): string => (existsSync(path) ? realpathSync(path) : path) + suffix

export const logBytesOf = (path: string): number => sizeOf(beside(path, '-wal'))

function inspect(path: string): void {
  // A writable connection folds a killed owner's log into the file as it closes, and a read-only one leaves a new log
  // behind. So each is used where it changes nothing.
  const database = new DatabaseSync(path, { readOnly: existsSync(beside(path, '-wal')) })
  try {
    checkFile(path, database)
  } finally {
    database.close()
  }
}

export function openFile(path: string): Database {
  // SQLite would delete that log, and the records in it.
  if (sizeOf(path) === 0 && logBytesOf(path) > 0) throw damagedError(path, 'only its -wal file has data')
  // SQLite would take it for empty.
  if (sizeOf(path) === 1) throw damagedError(path, 'it is one byte long')
  if (!existsSync(path)) closeSync(openSync(path, 'wx', OWNER_ONLY))
  inspect(path)

  const database = new DatabaseSync(path, { readOnly: false })
  try {
    // On macOS a plain sync stops at the drive's cache.
    database.exec('PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON')
    // No record may get into the system's temporary folder.
    database.exec('PRAGMA temp_store = MEMORY')
    if (isBlank(database)) database.exec(CREATE)
    database.exec(`PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ${LOG_LIMIT_BYTES}; BEGIN EXCLUSIVE; COMMIT`)
    for (const file of [path, beside(path, '-wal')]) if (existsSync(file)) chmodSync(file, OWNER_ONLY)
    // The read-only look leaves this index of the log, which a sole owner keeps in memory.
    rmSync(beside(path, '-shm'), { force: true })
    return database
  } catch (error) {
    database.close()
    throw error
  }
}
