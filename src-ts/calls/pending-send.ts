/**
 * One call, from its start to its result. Its caller hears exactly once, when each of its records is written or has
 * failed, and the call then knows what became of every record. A call ends in one of three ways:
 * - its last entry `settle`s;
 * - it is told to `fail`, and still waits for those of its records that have been sent;
 * - it is told to `abandon`, and waits for nothing.
 *
 * An entry (`BatchEntry`) is a call's records in one batch. This object also serves as the call's first entry. It and
 * its promise are all that a plain call holds, so each field here counts (benchmarks `single` and `open`).
 */
import type { RecordMetadata, SendFailure } from '../../index.js'
import type { Call } from '../accumulator/appender.js'
import {
  ENTRY_HEAP_BYTES,
  nextEntryOfPartition,
  offsetOf,
  type Ack,
  type BatchEntry,
  type ProducerBatch,
} from '../accumulator/producer-batch.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import { finalFailure, thrownFailure, type Failure } from '../common/failure.js'
import type { Cohort, FailedSend, IncompleteSends } from './incomplete-sends.js'
import { describeFailure, resultsOf, spansOf, type Layout, type TopicSpan } from './results.js'

/** The heap of `Extra`, and of the place that it keeps for each message's partition. */
const EXTRA_HEAP_BYTES = 160
const PARTITION_HEAP_BYTES = 8
/** Stands for an abandoned call's own failure in its batches, which would keep that failure and its cause alive. */
const ABANDONED = finalFailure('aborted', 'The send was given up')

/** What interceptors, tracing, signals and timeouts attach to a call. None of its methods may throw. */
export interface SendWatcher {
  /** The next watcher of the same call. Only `PendingSend` sets it. */
  nextWatcher: SendWatcher | null
  /** Called once the call's records are serialized. They lie in `records`, from index `from` on. */
  staged?(records: RecordBuffer, from: number): void
  /** Called when the call has ended, just before its caller is told. */
  settled(error: SendFailure | null): void
}

/** The fields that a call of one message with no hook, wait or failure never needs. Made on first use. */
class Extra {
  /** What the call adds to the producer's memory, beside its entries in batches. */
  heldBytes = 0
  headroomBytes = 0
  nextEntry: BatchEntry | null = null
  watchers: SendWatcher | null = null
  /** Set for a call that has waited or failed, whose entries do not show all of its topics. */
  topics: readonly TopicSpan[] | null = null
  /** The partition of each message, indexed across all of the call's topics. Unset where none is chosen yet. */
  partitions: number[] | null = null
  /** The first failure of any of its records. */
  failure: Failure | null = null
  error: SendFailure | null = null
}

/** A call's records for a further partition, or for a further batch of the same partition. */
class FurtherEntry implements BatchEntry {
  batch: ProducerBatch | null = null
  index = 0
  count = 0
  nextEntry: BatchEntry | null
  readonly #send: PendingSend

  constructor(send: PendingSend, nextEntry: BatchEntry | null) {
    this.#send = send
    this.nextEntry = nextEntry
  }

  get heapBytes(): number {
    return ENTRY_HEAP_BYTES
  }

  insertEntryAfter(): BatchEntry {
    return (this.nextEntry = this.#send.createFurtherEntry(this.nextEntry))
  }

  settle(failure: Failure | null): void {
    this.#send.settle(failure)
  }
}

type Resolve = (result: unknown) => void

export class PendingSend implements BatchEntry, Call, FailedSend {
  batch: ProducerBatch | null = null
  index = 0
  count = 0
  /** How many entries have not settled, plus 1 until `placed()` says that no more will be added. 0 once the call has ended. */
  #openCount = 1
  /** A failure resolves with a rejected promise. Keeping the `reject` function too would add a quarter to a call's heap. */
  #resolve: Resolve | null = null
  /** Null before `enter`, and once the caller has heard. */
  #cohort: Cohort | null = null
  #extra: Extra | null = null

  get nextEntry(): BatchEntry | null {
    return this.#extra === null ? null : this.#extra.nextEntry
  }

  get isOpen(): boolean {
    return this.#openCount > 0
  }

  get hasBeenTold(): boolean {
    return this.#cohort === null
  }

  get failure(): Failure | null {
    return this.#extra === null ? null : this.#extra.failure
  }

  get heapBytes(): number {
    return ENTRY_HEAP_BYTES
  }

  get heldBytes(): number {
    return this.#extra === null ? 0 : this.#extra.heldBytes
  }

  get layout(): Layout {
    const firstEntry = this.batch === null ? null : this
    return { firstEntry, topics: this.#extra?.topics ?? null, partitions: this.#extra?.partitions ?? null }
  }

  get error(): SendFailure | null {
    const extra = this.#extra as Extra
    if (extra.error !== null) return extra.error
    const results = resultsOf(this.layout)
    if (results.length > 0 && results.every(({ outcome }) => outcome === 'written')) return null
    return (extra.error = describeFailure(results, extra.failure as Failure))
  }

  /** The caller's promise. Called once at most. */
  promise<Result>(): Promise<Result> {
    return new Promise<Result>((resolve) => (this.#resolve = resolve as Resolve))
  }

  /** From now on a flush, a commit and a disconnect wait for the call. */
  enter({ current }: IncompleteSends): void {
    this.#cohort = current
    current.openCount++
  }

  /** Adds `bytes`, which may be negative, to the producer's memory. The call's total is taken off when its caller is told. */
  addHeldBytes(bytes: number): void {
    if (this.#cohort === null) return
    ;(this.#extra ??= new Extra()).heldBytes += bytes
    this.#cohort.sends.memory.heldBytes += bytes
  }

  /** Sets how much of the memory's headroom the call takes, until its caller is told. */
  useHeadroom(bytes: number): void {
    if (this.#cohort === null) return
    const extra = (this.#extra ??= new Extra())
    this.#cohort.sends.memory.headroomUsedBytes += bytes - extra.headroomBytes
    extra.headroomBytes = bytes
  }

  /** `heapBytes` is what the watcher keeps alive. */
  watch(watcher: SendWatcher, heapBytes: number): void {
    this.addHeldBytes(EXTRA_HEAP_BYTES + heapBytes)
    const extra = (this.#extra ??= new Extra())
    watcher.nextWatcher = extra.watchers
    extra.watchers = watcher
  }

  /** Tells the watchers that the call's records are serialized, and lie in `records` from index `from` on. */
  staged(records: RecordBuffer, from: number): void {
    if (this.#extra === null) return
    for (let watcher = this.#extra.watchers; watcher !== null; watcher = watcher.nextWatcher)
      watcher.staged?.(records, from)
  }

  /** Lists the call's topics, so that its error can name records that are in no batch. Null once all are in batches. */
  setTopics(topics: readonly TopicSpan[] | null): void {
    ;(this.#extra ??= new Extra()).topics = topics
  }

  /** The partition that was kept for the call's message with this index. */
  partitionOf(message: number): number | undefined {
    return this.#extra?.partitions?.[message]
  }

  /** Remembers the partitions of a topic's records, which lie in the buffer from `from` on. */
  keepPartitions({ start, count }: TopicSpan, records: RecordBuffer, from: number): void {
    this.addHeldBytes(EXTRA_HEAP_BYTES + count * PARTITION_HEAP_BYTES)
    const partitions = ((this.#extra ??= new Extra()).partitions ??= Array<number>(start + count))
    for (let i = 0; i < count; i++) partitions[start + i] = records.targetOf(from + i)
  }

  appendEntry(last: BatchEntry | null): BatchEntry {
    if (this.batch === null) {
      this.#openCount++
      return this
    }
    let entry = last ?? (this as BatchEntry)
    while (entry.nextEntry !== null) entry = entry.nextEntry
    return entry.insertEntryAfter()
  }

  insertEntryAfter(): BatchEntry {
    return ((this.#extra ??= new Extra()).nextEntry = this.createFurtherEntry(this.nextEntry))
  }

  createFurtherEntry(nextEntry: BatchEntry | null): BatchEntry {
    if (this.isOpen) this.#openCount++
    return new FurtherEntry(this, nextEntry)
  }

  /** Says that all of the call's records are in batches, so the call ends when its last entry settles. */
  placed(): void {
    if (this.#openCount > 1) this.#openCount--
    else this.settle(null)
  }

  settle(failure: Failure | null): void {
    if (this.#openCount === 0) return
    if (failure !== null) (this.#extra ??= new Extra()).failure ??= failure
    if (--this.#openCount > 0) return
    if (this.failure === null) this.tell(null)
    else this.#cohort?.sends.failed(this)
  }

  /** In place of `placed`: fails the records that are in no batch, and withdraws those that have not been sent. */
  fail(failure: Failure, topics?: readonly TopicSpan[]): void {
    if (!this.isOpen) return
    if (topics !== undefined) this.setTopics(spansOf(topics))
    if (this.batch !== null) {
      withdrawAll(this, failure, false)
      return this.settle(failure)
    }
    ;(this.#extra ??= new Extra()).failure = failure
    // Give the memory back now: a burst of refused calls must not crowd out a healthy partition's call in the same turn.
    this.addHeldBytes(-this.heldBytes)
    this.useHeadroom(0)
    this.#cohort?.sends.failedBeforeBatch(this, this.mayRepeatAtOnce(failure))
    this.#openCount = 0
  }

  /** A throw in mid-append can leave entries that no batch will settle, so a call with entries is abandoned. */
  failWithThrown(thrown: unknown): void {
    if (this.batch === null) this.fail(thrownFailure(thrown))
    else this.abandon(thrownFailure(thrown))
  }

  /** Rejects with what is known of each record by then, and withdraws the records that have not been sent. */
  abandon(failure: Failure): void {
    if (!this.isOpen) return
    const extra = (this.#extra ??= new Extra())
    extra.failure = failure
    // Headroom is given back when the caller is told, so records that use any cannot stay in their batches.
    withdrawAll(this, ABANDONED, extra.headroomBytes === 0)
    this.#cohort?.sends.failed(this)
    this.#openCount = 0
  }

  /** Gives the outcome to the watchers and then to the caller. This runs the user's code. */
  tell(error: SendFailure | null): void {
    const cohort = this.#cohort
    const extra = this.#extra
    if (cohort === null) return
    this.#cohort = null
    if (extra !== null) {
      cohort.sends.memory.heldBytes -= extra.heldBytes
      cohort.sends.memory.headroomUsedBytes -= extra.headroomBytes
      for (let watcher = extra.watchers; watcher !== null; watcher = watcher.nextWatcher) watcher.settled(error)
      // An abandoned call stays referenced by its batch until that is rebuilt, and must not keep these alive meanwhile.
      extra.watchers = extra.error = extra.failure = null
    }
    this.deliver(error)
    cohort.leave()
  }

  /** What the caller gets when all is written: one entry for each partition, topics as given, partitions ascending. */
  result(): unknown {
    if (this.batch === null || this.batch.options.acks === 0) return []
    const result = [metadataOf(this)]
    for (let entry = this as BatchEntry; entry.nextEntry !== null; entry = entry.nextEntry) {
      if (nextEntryOfPartition(entry) === null) result.push(metadataOf(entry.nextEntry))
    }
    const topics = this.#extra?.topics
    if (!topics) return result
    // A call that waited may have had some topics appended ahead of the others.
    const starts = new Map(topics.map(({ topic, start }) => [topic, start]))
    return result.sort((a, b) => (starts.get(a.topicName) as number) - (starts.get(b.topicName) as number))
  }

  /** Whether the caller is likely to answer this failure by sending again. See `IncompleteSends.failedBeforeBatch`. */
  protected mayRepeatAtOnce({ reason }: Failure): boolean {
    return reason === 'buffer-full'
  }

  protected deliver(error: SendFailure | null): void {
    this.#resolve?.(error === null ? this.result() : Promise.reject(error))
    this.#resolve = null
  }
}

/** Not a private method, which would add a hidden field to every call. */
function withdrawAll(first: BatchEntry, failure: Failure, mayWait: boolean): void {
  for (let entry: BatchEntry | null = first; entry !== null; entry = entry.nextEntry)
    entry.batch?.withdraw(entry, failure, mayWait)
}

function metadataOf(entry: BatchEntry): RecordMetadata {
  const { queue, ack } = entry.batch as ProducerBatch & { ack: Ack }
  return {
    topicName: queue.topic.tracked.name,
    partition: queue.partition,
    errorCode: 0,
    baseOffset: offsetOf(ack, entry.index),
    logAppendTime: ack.logAppendTime,
    logStartOffset: ack.logStartOffset,
  }
}
