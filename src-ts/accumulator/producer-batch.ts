/**
 * A record batch as TypeScript sees it: whose records it holds, how much memory, and how far it has come. Its bytes
 * are wire-core's. Other files read its fields, and change them through its methods unless a field says otherwise.
 */
import { BATCH_HEADER_BYTES, blockBytesFor } from '../addon/batch-store.js'
import { varintBytes, varlongBytes } from '../common/bytes.js'
import { decimal } from '../common/decimal.js'
import type { Failure } from '../common/failure.js'
import type { SendOptions } from '../common/settings.js'
import type { PartitionQueue } from './partition-queue.js'

/** The most that a record takes beyond its body: length, attributes, timestamp delta and offset delta. */
export const MAX_RECORD_OVERHEAD_BYTES = 21
/** What a record can take in a batch of its own, beyond its body. */
export const LONE_RECORD_OVERHEAD_BYTES = BATCH_HEADER_BYTES + MAX_RECORD_OVERHEAD_BYTES
/** The heap of a batch, with its view of the bytes and wire-core's entry for it. */
export const BATCH_HEAP_BYTES = 640
/** The heap of one entry: a plain call with its promise, or a further partition of a larger call. */
export const ENTRY_HEAP_BYTES = 260

export interface ProducerIdAndEpoch {
  readonly producerId: bigint
  readonly epoch: number
}

/** The fields by which a broker recognises a duplicate of a batch. */
export interface Stamp {
  readonly id: ProducerIdAndEpoch
  /** How many records the partition had stamped before these. The base sequence is this modulo 2^31. */
  readonly position: number
  /** On the clock that counts stalls too, as a broker's memory of the producer does. */
  readonly takenAtRealMs: number
}

/** What the broker said of a written batch. */
export interface Ack {
  /** A bigint only beyond the safe integers. -1 when it is not known: `acks: 0`, or a duplicate of an old batch. */
  readonly baseOffset: number | bigint
  readonly logAppendTime: string
  readonly logStartOffset: string
}

/** Consecutive records of one call in one batch. */
export interface BatchEntry {
  batch: ProducerBatch | null
  /** The index of the entry's first record in the batch. */
  index: number
  count: number
  /** `ENTRY_HEAP_BYTES`, or more for a call that keeps more. */
  readonly heapBytes: number
  /** The same call's next entry. Where a partition's records take several batches, their entries follow each other. */
  readonly nextEntry: BatchEntry | null
  /** Links in a new, empty entry of the same call as `nextEntry`. */
  insertEntryAfter(): BatchEntry
  /** Called once. With a failure it must not run the user's code, since queues are being changed. */
  settle(failure: Failure | null): void
}

/** How likely a batch is to be in the log without an acknowledgement. It only rises, until the broker rules it out. */
export const enum Uncertainty {
  /** Never sent, or only ever refused before anything was appended. */
  NotWritten,
  /** The leader did not know the topic. If the topic was being deleted, the batch may have reached the old log. */
  TopicUnknown,
  /** An error came back that a leader can give after it has appended. */
  MayBeWritten,
  /** An attempt got no reply, so that copy can still arrive. */
  Unanswered,
}

/** What has gone wrong with a batch so far. Batches that have met no error share one such object. */
export interface RetryState {
  /** Counts failures to connect too, where the user's retry policy does. */
  readonly failedAttempts: number
  readonly lastError: Error | null
  readonly backoffMs: number
  readonly retryAtMs: number
}

const NO_RETRY: RetryState = { failedAttempts: 0, lastError: null, backoffMs: 0, retryAtMs: 0 }
const NO_ENTRIES: BatchEntry[] = []

/**
 * Only an `open` batch takes records, and only a `sealed` one can be sent. An `acknowledged` batch stays queued until
 * those before it are done. A `done` batch has left its queue for good, and a reply that comes later changes nothing.
 */
export type Phase = 'open' | 'closed' | 'sealing' | 'sealed' | 'in-flight' | 'acknowledged' | 'done'

/** Not a table, since a look-up by a changing name is slow with the CPU's caches cold (benchmark `service`). */
function mayMove(from: Phase, to: Phase): boolean {
  switch (from) {
    case 'open':
      return to === 'sealed' || to === 'closed' || to === 'sealing' || to === 'done'
    case 'closed':
      return to === 'sealed' || to === 'sealing' || to === 'done'
    case 'sealing':
    case 'in-flight':
      return to === 'sealed' || to === 'done'
    case 'sealed':
      return to === 'in-flight' || to === 'acknowledged' || to === 'done'
    case 'acknowledged':
      return to === 'done'
    case 'done':
      return false
  }
}

export class ProducerBatch {
  readonly queue: PartitionQueue
  readonly options: SendOptions
  readonly handle: number
  phase: Phase = 'open'
  /** The neighbours in the queue, which sets them. */
  previous: ProducerBatch | null = null
  next: ProducerBatch | null = null
  /** `Slab` sets this, to know which batches still have records in it. */
  slabGeneration = 0
  /** `BatchBlocks` counts here the sockets and compression jobs that can read the block, which must not change meanwhile. */
  readers = 0

  entries: BatchEntry[] = []
  /** Entries whose records are to be taken out, each with its failure, before the batch is next given a stamp. */
  withdrawals: Map<BatchEntry, Failure> | null = null
  recordCount = 0
  /** Uncompressed, header included. */
  sizeBytes = BATCH_HEADER_BYTES
  largestRecordBytes = 0
  wireBytes = 0
  /** What its calls hold for their hooks. The calls count that in the producer's memory, and the appender adds it up here. */
  hookBytes = 0

  /** Delivery times out from here. */
  readonly createdAtMs: number
  /** When the oldest of its calls was made, which is earlier if that call had to wait. The appender sets it. */
  calledAtMs: number
  firstSentAtMs = NaN
  sentCount = 0
  /** The leader's epoch at the last attempt. A newer epoch ends the backoff. */
  leaderEpoch = -1
  retry = NO_RETRY
  uncertainty = Uncertainty.NotWritten

  /** Set at the first attempt and kept by retries, since the broker spots duplicates by it. */
  stamp: Stamp | null = null
  /** The bytes as sent. While these or the stamp are set, records cannot be taken out. */
  bytes: Buffer | null = null
  ack: Ack | null = null
  /** The batch that this one was split from, for as long as that whole batch may turn out to be in the log. */
  whole: ProducerBatch | null = null
  /**
   * `awaited`: the broker took an earlier part of the same split, so it waits for exactly this batch's sequence.
   * `rejoined`: this batch was split and put together again, and is not split a second time.
   */
  split: 'none' | 'awaited' | 'rejoined' = 'none'

  #blockBytes: number
  #heapBytes = BATCH_HEAP_BYTES
  /** NaN until the first record. Starting as a double spares V8 a change of the object's shape. */
  #baseTimestampMs = NaN

  constructor(queue: PartitionQueue, options: SendOptions, handle: number, expectedBytes: number, nowMs: number) {
    this.queue = queue
    this.options = options
    this.handle = handle
    this.#blockBytes = blockBytesFor(expectedBytes)
    this.createdAtMs = this.calledAtMs = nowMs
    queue.topic.memory.heldBytes += this.#blockBytes + BATCH_HEAP_BYTES
  }

  get heldBytes(): number {
    return this.#blockBytes + this.#heapBytes
  }

  get isInFlight(): boolean {
    return this.phase === 'in-flight'
  }

  get isDone(): boolean {
    return this.phase === 'done'
  }

  /** If so, any failure has an unknown outcome. */
  get mayBeWritten(): boolean {
    return this.uncertainty !== Uncertainty.NotWritten
  }

  /** Whether the batch is, or may be, in the log. No stamp of its partition can then be taken back. */
  get pinsStamps(): boolean {
    return this.mayBeWritten || this.ack !== null
  }

  /** True once the batch has a stamp or has been sent. A retry must repeat the same records, so none can be withdrawn. */
  get isFrozen(): boolean {
    return this.stamp !== null || this.bytes !== null
  }

  /** How much the block would grow to take this many more bytes. It follows what wire-core does. */
  growthFor(moreBytes: number): number {
    if (this.sizeBytes + moreBytes <= this.#blockBytes) return 0
    return blockBytesFor(Math.max(this.sizeBytes + moreBytes, (this.#blockBytes >> 1) * 3)) - this.#blockBytes
  }

  /** Starts an entry at the end of the batch. The records that are added next belong to that entry. */
  addEntry(entry: BatchEntry): void {
    const { heapBytes } = entry
    this.entries.push(entry)
    entry.batch = this
    entry.index = this.recordCount
    this.#heapBytes += heapBytes
    this.queue.topic.memory.heldBytes += heapBytes
  }

  /** Counts one more record, at its exact encoded size. The counts change last, so a stack overflow cannot leave them half updated. */
  addRecord(bodyBytes: number, timestampMs: number): void {
    if (this.recordCount === 0) this.#baseTimestampMs = timestampMs
    const deltaMs = timestampMs - this.#baseTimestampMs
    const contentBytes = 1 + (deltaMs === 0 ? 1 : varlongBytes(deltaMs)) + varintBytes(this.recordCount) + bodyBytes
    const recordBytes = contentBytes + varintBytes(contentBytes)
    if (this.sizeBytes + recordBytes > this.#blockBytes) this.#growBlock(recordBytes)
    this.recordCount++
    this.sizeBytes += recordBytes
    if (recordBytes > this.largestRecordBytes) this.largestRecordBytes = recordBytes
  }

  /** A new batch of these entries, whose records wire-core has copied to `handle`. It inherits the deadlines, retry state and uncertainty, and counts its own sends. */
  part(entries: readonly BatchEntry[], handle: number, sizeBytes: number): ProducerBatch {
    const part = new ProducerBatch(this.queue, this.options, handle, sizeBytes, this.createdAtMs)
    part.close()
    part.sizeBytes = sizeBytes
    part.largestRecordBytes = Math.min(this.largestRecordBytes, sizeBytes)
    part.calledAtMs = this.calledAtMs
    part.uncertainty = this.uncertainty
    part.split = this.split === 'awaited' ? 'awaited' : 'none'
    part.retry = { ...this.retry, backoffMs: 0, retryAtMs: 0 }
    part.#adopt(entries, this)
    return part
  }

  /** Takes its entries back from the parts that it was split into, to be sent again unchanged. */
  rejoin(parts: readonly ProducerBatch[]): void {
    this.entries = []
    this.withdrawals = null
    this.recordCount = 0
    for (const part of parts) this.#adopt(part.entries, part)
    this.split = 'rejoined'
    // One part may have been written. If the broker now rejects the whole's sequence, the outcome is `unknown`.
    this.uncertainty = Uncertainty.Unanswered
  }

  /**
   * Marks the entry's records to be taken out. That copies the batch, and may have to decompress it, so if it
   * `mayWait`, as for most abandoned calls, it is put off until half the batch has gone or the batch is to be sent.
   */
  withdraw(entry: BatchEntry, failure: Failure, mayWait = false): void {
    if (this.isDone) return
    const withdrawals = (this.withdrawals ??= new Map<BatchEntry, Failure>())
    if (!withdrawals.has(entry)) withdrawals.set(entry, failure)
    if (!mayWait || withdrawals.size * 2 >= this.entries.length) this.queue.topic.changes.toRebuild.add(this)
  }

  close(): void {
    if (this.phase === 'open') this.#moveTo('closed')
  }

  beginSealing(): void {
    this.#moveTo('sealing')
  }

  /** A batch can expire while it is being compressed. */
  sealed(wireBytes: number): void {
    if (!this.isDone) this.#moveTo('sealed')
    this.wireBytes = wireBytes
  }

  /** Null removes the stamp. That is safe only for a batch that is known not to be in the log. */
  setStamp(stamp: Stamp | null): void {
    this.stamp = stamp
    this.bytes = null
  }

  /** For a part of a batch that was stamped: the parts keep the whole's range of sequences between them. */
  inheritStamp(stamp: Stamp, offset: number, whole: ProducerBatch | null): void {
    this.stamp = { ...stamp, position: stamp.position + offset }
    this.whole = whole
  }

  /** Unlinks this part from the batch that it was split from. If that whole is known not to be in the log, nor is this part. */
  leaveWhole(isWholeRuledOut: boolean): void {
    this.whole = null
    this.split = isWholeRuledOut ? 'awaited' : 'none'
    if (isWholeRuledOut) this.ruleOut()
  }

  raiseUncertainty(uncertainty: Uncertainty): void {
    if (uncertainty > this.uncertainty) this.uncertainty = uncertainty
  }

  /** No attempt so far is in the log, and none can still get there. */
  ruleOut(): void {
    this.uncertainty = Uncertainty.NotWritten
  }

  beginAttempt(bytes: Buffer, leaderEpoch: number, nowMs: number): void {
    this.#moveTo('in-flight')
    this.bytes = bytes
    this.leaderEpoch = leaderEpoch
    if (this.sentCount++ === 0) this.firstSentAtMs = nowMs
    this.queue.inFlight++
  }

  /** Returns whether the batch still awaits an outcome. One that has expired in flight is not settled again. */
  endAttempt(): boolean {
    this.queue.inFlight--
    this.queue.markChanged()
    if (!this.isDone) this.#moveTo('sealed')
    return !this.isDone
  }

  noteError(lastError: Error): void {
    this.retry = { ...this.retry, lastError }
    this.queue.markChanged()
  }

  /** Closes the batch too, since a later call must not inherit attempts that were made before it. */
  backOff(lastError: Error, backoffMs: number, nowMs: number): void {
    this.retry = { failedAttempts: this.retry.failedAttempts + 1, lastError, backoffMs, retryAtMs: nowMs + backoffMs }
    if (!this.isFrozen) this.leaderEpoch = this.queue.leader?.leaderEpoch ?? this.leaderEpoch
    this.close()
    this.queue.markChanged()
  }

  acknowledge(ack: Ack): void {
    this.#moveTo('acknowledged')
    this.ack = ack
  }

  /** Returns the entries and lets go of them, so that a call that outlives the batch does not keep its neighbours. */
  finish(): BatchEntry[] {
    const { entries } = this
    if (this.isInFlight) this.uncertainty = Uncertainty.Unanswered
    this.#moveTo('done')
    this.entries = NO_ENTRIES
    this.withdrawals = null
    return entries
  }

  /** wire-core has taken the block back. */
  freed(): void {
    this.queue.topic.memory.heldBytes -= this.heldBytes
    this.bytes = null
  }

  #moveTo(phase: Phase): void {
    if (!mayMove(this.phase, phase)) throw new Error(`A batch cannot go from ${this.phase} to ${phase}`)
    this.phase = phase
  }

  #adopt(entries: readonly BatchEntry[], from: ProducerBatch): void {
    for (const entry of entries) {
      this.addEntry(entry)
      this.recordCount += entry.count
      const withdrawal = from.withdrawals?.get(entry)
      if (withdrawal !== undefined) this.withdraw(entry, withdrawal)
    }
  }

  #growBlock(moreBytes: number): void {
    const growthBytes = this.growthFor(moreBytes)
    this.queue.topic.memory.heldBytes += growthBytes
    this.#blockBytes += growthBytes
  }
}

/** The same call's next records for the same partition, where they did not fit one batch. */
export function nextEntryOfPartition({ batch, nextEntry }: BatchEntry): BatchEntry | null {
  return nextEntry !== null && nextEntry.batch?.queue === batch?.queue ? nextEntry : null
}

/** The offset of a batch's record, in decimal. */
export function offsetOf({ baseOffset }: Ack, index: number): string {
  if (typeof baseOffset === 'bigint') return `${baseOffset + BigInt(index)}`
  return baseOffset < 0 ? '-1' : decimal(baseOffset + index)
}
