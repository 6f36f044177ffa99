/** The part of `node:sqlite` that the spool uses, which the typings of Node 20 lack, and what its errors mean. */
import { messageOf } from '../common/errors.js'
import { SpoolError } from './errors.js'

type Value = string | number | Uint8Array | null

export interface Statement<Row> {
  run(...values: Value[]): unknown
  get(...values: Value[]): Row | undefined
  all(...values: Value[]): Row[]
  iterate(...values: Value[]): Iterable<Row>
}

export interface Database {
  exec(sql: string): void
  prepare<Row = never>(sql: string): Statement<Row>
  close(): void
}

export const { DatabaseSync } = require('node:sqlite') as {
  DatabaseSync: new (path: string, options: { readOnly: boolean }) => Database
}

export type Statements = <Row = never>(sql: string) => Statement<Row>

/** Prepares each statement once. */
export function statementsOf(database: Database): Statements {
  const prepared = new Map<string, Statement<unknown>>()
  return <Row>(sql: string) => {
    if (!prepared.has(sql)) prepared.set(sql, database.prepare(sql))
    return prepared.get(sql) as Statement<Row>
  }
}

export function pragma(database: Database, name: string): unknown {
  return Object.values(database.prepare<object>(`PRAGMA ${name}`).get() as object)[0]
}

export function damagedError(path: string, what: string): SpoolError {
  const advice = 'It is left as it is. Move it and its -wal file away to start an empty spool'
  return new SpoolError('damaged', `${path} is damaged, or is not a spool: ${what}. ${advice}`)
}

export function diskFullError(path: string): SpoolError {
  return new SpoolError('disk-full', `The disk that holds ${path} is full. The records that it has are kept`)
}

/** SQLite's primary result codes, which are the low byte of the extended ones. */
const BUSY = 5
const CORRUPT = 11
const FULL = 13
const NOT_A_DATABASE = 26

export function explain(error: unknown, path: string): SpoolError {
  if (error instanceof SpoolError) return error
  const { errcode = 0, code } = error as { errcode?: number; code?: string }
  const primary = errcode & 0xff
  // The latter: another spool made the file in the same moment.
  if (primary === BUSY || code === 'EEXIST') {
    return new SpoolError('locked', `${path} is open in another process or spool. Give each spool its own "path"`)
  }
  if (primary === CORRUPT || primary === NOT_A_DATABASE) return damagedError(path, messageOf(error))
  if (primary === FULL || code === 'ENOSPC') return diskFullError(path)
  return new SpoolError('io', `Could not use ${path}: ${messageOf(error)}`)
}
