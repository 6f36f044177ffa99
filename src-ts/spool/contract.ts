/** What the spool and the thread that owns its file say to each other. */
import type { SetAsideRecord, SpoolErrorReason } from '../../types/spool.js'

/** Several records, end to end, so that they cross between the threads as one transferred buffer. */
export interface Parcel {
  bytes: ArrayBuffer
  topics: string[]
}

export interface Rows extends Parcel {
  seqs: number[]
  /** More records follow, which the limits left out. */
  isCut: boolean
}

export interface Limits {
  recordCount: number
  /** The first record is read whatever its size. */
  sizeBytes: number
}

export interface Totals {
  depth: number
  setAside: number
  bytes: number
  /** The last number that was given out. */
  lastSeq: number
  oldest: { seq: number; addedAtMs: number } | null
}

/** A transaction that may have been committed, and where Kafka can say whether it was. */
export interface Doubt {
  /** The transaction holds every waiting record up to this number. */
  throughSeq: number
  groupId: string
  topic: string
  partition: number
  /** Random, and committed as the offset's metadata. */
  token: string
}

export interface Opened {
  topics: string[]
  clusterId: string | null
  doubt: Doubt | null
}

export type Refusal = SetAsideRecord['error']

export interface Operations {
  open(path: string, maxBytes: number): Opened
  /** One synced commit. Returns the places of the records that `maxBytes` left no room for. */
  append(parcel: Parcel): number[]
  /** Waiting records in the order added. A null topic stands for all. */
  read(topic: string | null, afterSeq: number, limits: Limits): Rows
  remove(seqs: number[]): void
  setAside(seqs: number[], refusal: Refusal): void
  readSetAside(afterSeq: number, limits: Limits): Rows & { refusals: Refusal[] }
  /** Returns the record's topic, or null if no such record is set aside. */
  retry(id: string): string | null
  discard(id: string): boolean
  rememberCluster(clusterId: string): void
  recordDoubt(doubt: Doubt): void
  /** Forgets the doubt, and in the same commit removes its records if the transaction was committed. */
  resolveDoubt(isCommitted: boolean): void
  close(): void
}

export interface Request {
  name: keyof Operations
  args: unknown[]
}

/** Replies come in the order of the requests. */
export type Reply = { result: unknown; totals: Totals } | { reason: SpoolErrorReason; message: string }
