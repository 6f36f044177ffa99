/** Takes `add` calls to the disk in the order in which they were made, many to a commit. */
import { randomUUID } from 'node:crypto'
import type { EncodedRecord } from '../../index.js'
import { realTimers } from '../common/real-timers.js'
import { SpoolError } from './errors.js'
import { recordBytes, writeRecord } from './record.js'
import type { Store } from './store.js'

/** A larger record has a commit to itself. */
const MAX_COMMIT_BYTES = 2 * 1024 * 1024
/**
 * With at least twice this many calls open, they go in two commits that take turns, so that one half is encoded while
 * the other is written (benchmark/spool). Fewer are not worth the second sync.
 */
const MIN_HALF = 128

interface Add {
  /** Null until the serializers have answered. */
  record: EncodedRecord | null
  isRejected: boolean
  enteredAtMs: number
  id: string
  next: Add | null
  resolve(id: string): void
  reject(error: unknown): void
}

interface Group {
  adds: Add[]
  sizeBytes: number
  /** With the calls between them that were rejected. */
  count: number
}

export interface IntakeOptions {
  store: Store
  maxBytes: number
  /** How long a call may wait for its serializers, since it holds up every later call. */
  serializerMs: number
  onStored(topic: string): void
}

export class Intake {
  readonly #options: IntakeOptions
  /** The calls that are in no commit yet, as a list. */
  #first: Add | null = null
  #last: Add | null = null
  #waitingCount = 0
  /** The commits under way, oldest first. */
  readonly #commits: Promise<void>[] = []
  #isScheduled = false
  /** Set while the first call waits for its serializers. */
  #cancelTimer: (() => void) | null = null
  /** Calls leave in the order in which they came, so a count says which have. */
  #enteredCount = 0
  #leftCount = 0
  readonly #watchers: { count: number; resolve(): void }[] = []

  constructor(options: IntakeOptions) {
    this.#options = options
  }

  /** Takes its place in line before `encode` runs, since a hook may itself call `add` or `close`. */
  add(encode: () => Promise<EncodedRecord>): Promise<string> {
    return new Promise((resolve, reject) => {
      const add: Add = {
        record: null,
        isRejected: false,
        enteredAtMs: performance.now(),
        id: '',
        next: null,
        resolve,
        reject,
      }
      if (this.#last === null) this.#first = add
      else this.#last.next = add
      this.#last = add
      this.#waitingCount++
      this.#enteredCount++
      encode().then(
        (record) => {
          add.record = record
          this.#schedule()
        },
        (error: unknown) => {
          add.isRejected = true
          reject(error)
          this.#schedule()
        },
      )
    })
  }

  /** Resolves when every call made so far has settled. */
  async settled(): Promise<void> {
    const count = this.#enteredCount
    if (this.#leftCount < count) await new Promise<void>((resolve) => this.#watchers.push({ count, resolve }))
  }

  /** Rejects the calls that still wait for a serializer. */
  giveUp(error: Error): void {
    for (let add = this.#first; add !== null; add = add.next) {
      if (add.record !== null) continue
      add.isRejected = true
      add.reject(error)
    }
    this.#schedule()
  }

  #schedule(): void {
    if (this.#isScheduled) return
    this.#isScheduled = true
    realTimers().defer(() => {
      this.#isScheduled = false
      this.#startCommits()
    })
  }

  #startCommits(): void {
    this.#cancelTimer?.()
    this.#cancelTimer = null
    while (this.#commits.length === 0 || (this.#commits.length === 1 && this.#waitingCount >= MIN_HALF)) {
      const half = Math.ceil((this.#enteredCount - this.#leftCount) / 2)
      const taken = this.#take(half < MIN_HALF ? Infinity : half)
      if (taken.count === 0) return
      this.#commits.push(this.#leave(taken.count, this.#commit(taken), this.#commits[0]))
    }
  }

  /** The calls at the front whose records are ready. */
  #take(maxCount: number): Group {
    const adds: Add[] = []
    let [count, sizeBytes] = [0, 0]
    for (let add = this.#first; add !== null && count < maxCount; add = this.#first = add.next, count++) {
      if (add.record === null && !add.isRejected) this.#awaitSerializers(add)
      if (add.isRejected) continue
      if (add.record === null) break
      const withIt = sizeBytes + recordBytes(add.record)
      if (withIt > MAX_COMMIT_BYTES && adds.length > 0) break
      adds.push(add)
      sizeBytes = withIt
    }
    if (this.#first === null) this.#last = null
    this.#waitingCount -= count
    return { adds, sizeBytes, count }
  }

  /** Rejects the call if its time is up, and otherwise has it looked at again when it is. */
  #awaitSerializers(add: Add): void {
    const { serializerMs } = this.#options
    const leftMs = add.enteredAtMs + serializerMs - performance.now()
    if (leftMs > 0) return void (this.#cancelTimer ??= realTimers().set(leftMs, () => this.#schedule()))
    add.isRejected = true
    add.reject(
      new SpoolError('serializer-timeout', `The record was not added: a serializer took over ${serializerMs} ms`),
    )
  }

  async #commit({ adds, sizeBytes }: Group): Promise<void> {
    const { store, onStored } = this.#options
    try {
      const bytes = Buffer.allocUnsafeSlow(sizeBytes)
      let at = 0
      const topics = adds.map((add) => {
        const record = add.record as EncodedRecord
        at = writeRecord(bytes, at, (add.id = randomUUID()), record)
        add.record = add.next = null
        return record.topic
      })
      const leftOut = await store.ask('append', { bytes: bytes.buffer as ArrayBuffer, topics })
      for (const index of leftOut) adds[index].reject(this.#fullError())
      for (const { resolve, id } of adds) resolve(id)
      if (leftOut.length < adds.length) for (const topic of new Set(topics)) onStored(topic)
    } catch (error) {
      for (const { reject } of adds) reject(error)
    }
  }

  /** A commit can fail before the one ahead of it is done, and then waits here. */
  async #leave(count: number, committed: Promise<void>, earlier: Promise<void> | undefined): Promise<void> {
    await Promise.all([committed, earlier])
    void this.#commits.shift()
    this.#leftCount += count
    while (this.#watchers[0]?.count <= this.#leftCount) this.#watchers.shift()?.resolve()
    if (this.#first !== null) this.#schedule()
  }

  #fullError(): SpoolError {
    const { store, maxBytes } = this.#options
    const { bytes, depth, setAside } = store.totals
    const held = `It holds ${bytes} bytes, in ${depth} waiting records and ${setAside} set aside, and keeps them`
    return new SpoolError('full', `The record was not added: the spool would exceed "maxBytes" (${maxBytes}). ${held}`)
  }
}
