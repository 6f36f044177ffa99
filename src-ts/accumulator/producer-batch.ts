/**
 * A record batch as TypeScript sees it: whose records it holds, what it is charged, and how far it has come. Its
 * bytes are wire-core's. Other files read its fields, and change them only through its methods.
 */
import { BATCH_HEADER_BYTES, blockBytesFor } from '../addon/batch-store.js'
import { varintBytes, varlongBytes } from '../common/bytes.js'
import { decimal } from '../common/decimal.js'
import type { Failure } from '../common/failure.js'
import type { SendOptions } from '../common/settings.js'
import type { Budget } from './budget.js'
import type { PartitionQueue } from './partition-queue.js'

/** The most that a record takes beyond its body: length, attributes, timestamp delta and offset delta. */
export const MAX_RECORD_OVERHEAD_BYTES = 21
/** What a record can take in a batch of its own, beyond its body. */
export const LONE_RECORD_OVERHEAD_BYTES = BATCH_HEADER_BYTES + MAX_RECORD_OVERHEAD_BYTES
/** About what a batch takes on the heap, with its view of the bytes and wire-core's entry for it. */
export const BATCH_HEAP_BYTES = 640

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
  readonly count: number
  /** The same call's next records for this partition, where they did not fit one batch. */
  readonly later: BatchEntry | null
  /** Called once. With a failure it must not run the user's code, since queues are being changed. */
  settle(failure: Failure | null): void
}

/** An entry that can have more than one record. */
export interface RunEntry extends BatchEntry {
  count: number
  /** A new, empty entry of the same call, linked in as `later`. */
  continue(): RunEntry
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

export class ProducerBatch {
  readonly queue: PartitionQueue
  readonly options: SendOptions
  readonly handle: number
  /** The neighbours in the queue, which alone sets them. */
  previous: ProducerBatch | null = null
  next: ProducerBatch | null = null

  entries: BatchEntry[] = []
  /** Entries whose records are to be taken out, with that failure, as soon as the batch may be changed. */
  withdrawals: Map<BatchEntry, Failure> | null = null
  recordCount = 0
  /** Uncompressed, header included. */
  sizeBytes = BATCH_HEADER_BYTES
  largestRecordBytes = 0
  wireBytes = 0
  /** Only an open batch takes records, and only a sealed one can be sent. */
  state: 'open' | 'closed' | 'sealing' | 'sealed' = 'open'
  /** Some of its records are still in the slab. */
  isStaged = false
  budget: Budget
  /** When the batch was opened or, if it waited for memory, when that wait ended. Delivery times out from here. */
  createdAtMs: number
  /** When the oldest of its calls was made, which is earlier if that call or this batch had to wait. */
  calledAtMs: number
  /** While the batch waits for room in `bufferMemory`: when its calls give up. */
  blockedUntilMs: number | null = null

  /** Set at the first attempt and kept by retries, since the broker spots duplicates by it. */
  stamp: Stamp | null = null
  /** The bytes as sent. While these or the stamp are set, records cannot be taken out. */
  bytes: Buffer | null = null
  /** Sockets and compression jobs that can still read the batch's memory, which is not changed or freed meanwhile. */
  readers = 0
  isInFlight = false
  /** Set when the broker acknowledges the batch, which stays queued until those before it are done. */
  ack: Ack | null = null
  /** Out of its queue for good: written, failed or replaced. A reply that comes afterwards changes nothing. */
  isDone = false
  uncertainty = Uncertainty.NotWritten
  /** The batch that this one was split from, for as long as that one may turn out to be in the log. */
  whole: ProducerBatch | null = null
  isSplittable = true
  /** The broker took an earlier part of this batch's whole, and so is known to expect this batch's sequence. */
  isSequenceProven = false

  firstSentAtMs: number | null = null
  sentCount = 0
  /** Counts failures to connect too, where the user's retry policy does. */
  failedAttempts = 0
  lastError: Error | null = null
  backoffMs = 0
  retryAtMs = 0
  /** The leader's epoch at the last attempt. A newer one ends the backoff. */
  leaderEpoch = -1

  #blockBytes: number
  #heapBytes = BATCH_HEAP_BYTES
  /** NaN until the first record. Starting as a double spares V8 a change of the object's shape. */
  #baseTimestampMs = NaN

  constructor(
    queue: PartitionQueue,
    options: SendOptions,
    handle: number,
    expectedBytes: number,
    budget: Budget,
    nowMs: number,
  ) {
    this.queue = queue
    this.options = options
    this.handle = handle
    this.#blockBytes = blockBytesFor(expectedBytes)
    this.budget = budget
    this.createdAtMs = this.calledAtMs = nowMs
    this.#charge(1)
  }

  get heldBytes(): number {
    return this.#blockBytes + this.#heapBytes
  }

  /** If so, any failure has an unknown outcome. */
  get mayBeWritten(): boolean {
    return this.uncertainty !== Uncertainty.NotWritten
  }

  get isFrozen(): boolean {
    return this.stamp !== null || this.bytes !== null
  }

  /** The entry's records follow. `heapBytes` is what the call holds until this batch is done. */
  addEntry(entry: BatchEntry, heapBytes: number): void {
    entry.batch = this
    entry.index = this.recordCount
    this.entries.push(entry)
    this.#heapBytes += heapBytes
    this.budget.heldBytes += heapBytes
  }

  /** Counts in one more record, at its exact encoded size. */
  addRecord(bodyBytes: number, timestampMs: number): void {
    if (this.recordCount === 0) this.#baseTimestampMs = timestampMs
    const deltaMs = timestampMs - this.#baseTimestampMs
    const contentBytes = 1 + (deltaMs === 0 ? 1 : varlongBytes(deltaMs)) + varintBytes(this.recordCount++) + bodyBytes
    const recordBytes = contentBytes + varintBytes(contentBytes)
    this.sizeBytes += recordBytes
    this.budget.recordBytes += recordBytes
    if (recordBytes > this.largestRecordBytes) this.largestRecordBytes = recordBytes
    if (this.sizeBytes > this.#blockBytes) this.#growBlock()
  }

  /** A batch in the same standing as this one, of those of its entries that wire-core has copied to `handle`. */
  part(entries: readonly BatchEntry[], handle: number, sizeBytes: number): ProducerBatch {
    const part = new ProducerBatch(this.queue, this.options, handle, sizeBytes, this.budget, this.createdAtMs)
    part.state = 'closed'
    part.sizeBytes = sizeBytes
    this.budget.recordBytes += sizeBytes - BATCH_HEADER_BYTES
    part.largestRecordBytes = Math.min(this.largestRecordBytes, sizeBytes)
    part.calledAtMs = this.calledAtMs
    part.blockedUntilMs = this.blockedUntilMs
    part.uncertainty = this.uncertainty
    part.isSequenceProven = this.isSequenceProven
    part.failedAttempts = this.failedAttempts
    part.lastError = this.lastError
    part.#adopt(entries, this, Math.floor((this.#heapBytes - BATCH_HEAP_BYTES) / this.entries.length))
    return part
  }

  /** Takes its entries back from the parts that it was split into, to be sent again unchanged. */
  rejoin(parts: readonly ProducerBatch[]): void {
    this.entries = []
    this.withdrawals = null
    this.recordCount = 0
    for (const part of parts) this.#adopt(part.entries, part, 0)
    this.isSplittable = false
    // A part may be what is in the log, so a refusal of the whole's sequence no longer shows that nothing is.
    this.uncertainty = Uncertainty.Unanswered
  }

  withdraw(entry: BatchEntry, failure: Failure): void {
    if (this.isDone || this.withdrawals?.has(entry)) return
    ;(this.withdrawals ??= new Map()).set(entry, failure)
    this.queue.topic.changes.withWithdrawals.add(this)
  }

  /** Returns whether that is a change. */
  markStaged(isStaged: boolean): boolean {
    const isChange = this.isStaged !== isStaged
    this.isStaged = isStaged
    return isChange
  }

  backdate(calledAtMs: number): void {
    this.calledAtMs = Math.min(this.calledAtMs, calledAtMs)
  }

  blockUntil(deadlineMs: number): void {
    this.blockedUntilMs = Math.max(deadlineMs, this.blockedUntilMs ?? deadlineMs)
  }

  unblock(budget: Budget, nowMs: number): void {
    this.#charge(-1)
    this.budget = budget
    this.#charge(1)
    this.blockedUntilMs = null
    this.createdAtMs = nowMs
  }

  close(): void {
    if (this.state === 'open') this.state = 'closed'
  }

  beginSealing(): void {
    this.state = 'sealing'
  }

  sealed(wireBytes: number): void {
    this.state = 'sealed'
    this.wireBytes = wireBytes
  }

  /** Null takes the stamp back, from a batch that is known not to be in the log. */
  setStamp(stamp: Stamp | null): void {
    this.stamp = stamp
    this.bytes = null
  }

  /** For a part of a batch that was stamped: the parts keep the whole's range of sequences between them. */
  inheritStamp(stamp: Stamp, offset: number, whole: ProducerBatch | null): void {
    this.stamp = { ...stamp, position: stamp.position + offset }
    this.whole = whole
  }

  /** The part no longer depends on its whole, which is either ruled out or given up. */
  leaveWhole(isRuledOut: boolean): void {
    this.whole = null
    this.isSequenceProven = isRuledOut
    if (isRuledOut) this.ruleOut()
  }

  /** No attempt so far is in the log, and none can still get there. */
  ruleOut(): void {
    this.uncertainty = Uncertainty.NotWritten
  }

  beginAttempt(bytes: Buffer, leaderEpoch: number, nowMs: number): void {
    this.bytes = bytes
    this.leaderEpoch = leaderEpoch
    this.firstSentAtMs ??= nowMs
    this.sentCount++
    this.isInFlight = true
    this.readers++
    this.queue.inFlight++
  }

  endAttempt(): void {
    this.isInFlight = false
    this.queue.inFlight--
    this.queue.markChanged()
  }

  raiseUncertainty(uncertainty: Uncertainty): void {
    if (uncertainty > this.uncertainty) this.uncertainty = uncertainty
  }

  noteError(error: Error): void {
    this.lastError = error
    this.queue.markChanged()
  }

  /** Closes the batch too, since a later call must not inherit attempts that were made before it. */
  backOff(error: Error, backoffMs: number, nowMs: number): void {
    this.noteError(error)
    this.close()
    this.failedAttempts++
    this.backoffMs = backoffMs
    this.retryAtMs = nowMs + backoffMs
    this.leaderEpoch = this.isFrozen ? this.leaderEpoch : (this.queue.leader?.leaderEpoch ?? this.leaderEpoch)
  }

  acknowledge(ack: Ack): void {
    this.ack = ack
  }

  addReader(): void {
    this.readers++
  }

  removeReader(): void {
    this.readers--
  }

  /** Returns the entries and lets go of them, so that a call that outlives the batch does not keep its neighbours. */
  finish(): BatchEntry[] {
    const { entries } = this
    this.isDone = true
    if (this.isInFlight) this.uncertainty = Uncertainty.Unanswered
    this.entries = NO_ENTRIES
    this.withdrawals = null
    return entries
  }

  /** wire-core has taken the block back. */
  freed(): void {
    this.#charge(-1)
    this.bytes = null
  }

  #adopt(entries: readonly BatchEntry[], from: ProducerBatch, heapBytesEach: number): void {
    for (const entry of entries) {
      this.addEntry(entry, heapBytesEach)
      this.recordCount += entry.count
      const withdrawal = from.withdrawals?.get(entry)
      if (withdrawal !== undefined) this.withdraw(entry, withdrawal)
    }
  }

  #growBlock(): void {
    const grownBytes = blockBytesFor(Math.max(this.sizeBytes, (this.#blockBytes >> 1) * 3))
    this.budget.heldBytes += grownBytes - this.#blockBytes
    this.#blockBytes = grownBytes
  }

  #charge(sign: 1 | -1): void {
    this.budget.recordBytes += sign * this.sizeBytes
    this.budget.heldBytes += sign * this.heldBytes
  }
}

const NO_ENTRIES: BatchEntry[] = []

/** The offset of a batch's record, in decimal. */
export function offsetOf({ baseOffset }: Ack, index: number): string {
  if (typeof baseOffset === 'bigint') return `${baseOffset + BigInt(index)}`
  return baseOffset < 0 ? '-1' : decimal(baseOffset + index)
}
