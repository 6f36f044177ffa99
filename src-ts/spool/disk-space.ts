/** The file's share of its disk: leaving the room that a drain needs, and giving pages back. */
import { statfsSync } from 'node:fs'
import { logBytesOf } from './open-file.js'
import { diskFullError, pragma, type Database } from './sqlite.js'

const MIB = 1024 * 1024
/** Deleting rows writes to the log. A spool that had filled its disk to the last block could never drain. */
const RESERVE_BYTES = 16 * MIB
/** A record is written to the log and then to the file, where it can take up twice its size. */
const WORST_GROWTH = 4
/** Free pages up to this much are kept, since the next records will use them. */
const SLACK_BYTES = MIB
/** One step of shrinking, which an `add` may have to wait for. */
const STEP_BYTES = MIB
/** Shrinking moves records from the file's end, and so waits until there are few of them for each free page. */
const FREE_PAGES_PER_USED = 3

export class DiskSpace {
  readonly #path: string
  readonly #database: Database
  readonly #pageBytes: number

  constructor(path: string, database: Database) {
    this.#path = path
    this.#database = database
    this.#pageBytes = pragma(database, 'page_size') as number
  }

  checkRoomFor(sizeBytes: number): void {
    const { bavail, bsize } = statfsSync(this.#path)
    const missingBytes = RESERVE_BYTES + WORST_GROWTH * sizeBytes - bavail * bsize
    if (missingBytes <= 0) return
    // The file's free pages and its log are written over before either grows.
    if (missingBytes > this.#bytesOf('freelist_count') + logBytesOf(this.#path)) throw diskFullError(this.#path)
  }

  /** Shrinks the file by one step if that is due, and returns whether another step is. */
  shrink(): boolean {
    if (!this.#isMostlyFree()) return false
    // A file that holds next to nothing is rebuilt in one step, however large it is.
    const isNearlyEmpty = this.#bytesOf('page_count') - this.#bytesOf('freelist_count') <= STEP_BYTES
    this.#database.exec(isNearlyEmpty ? 'VACUUM' : `PRAGMA incremental_vacuum(${STEP_BYTES / this.#pageBytes})`)
    if (this.#isMostlyFree()) return true
    // The file itself gets shorter only at a checkpoint.
    this.#database.exec('PRAGMA wal_checkpoint(TRUNCATE)')
    return false
  }

  #isMostlyFree(): boolean {
    const freeBytes = this.#bytesOf('freelist_count')
    return freeBytes > SLACK_BYTES + FREE_PAGES_PER_USED * (this.#bytesOf('page_count') - freeBytes)
  }

  #bytesOf(pageCount: string): number {
    return (pragma(this.#database, pageCount) as number) * this.#pageBytes
  }
}
