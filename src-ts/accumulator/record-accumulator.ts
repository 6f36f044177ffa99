/**
 * The queues of plain sends, or of transactions, and the only code that changes them. A batch leaves its queue in one
 * of four ways: written, failed, split, or rebuilt without withdrawn records. Each entry settles once, and a
 * partition's successes are reported in the order of its records. It touches no socket and reads no clock.
 */
import { Deadlines } from '../common/deadlines.js'
import { thrownFailure, type Failure } from '../common/failure.js'
import { LinkedList } from '../common/linked-list.js'
import type { ProducerSettings } from '../common/settings.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { BuiltInPartitioner, TopicLoad } from '../partitioners/built-in.js'
import type { BatchBlocks } from './batch-blocks.js'
import { QueueChanges, type ActiveLink, type PartitionQueue } from './partition-queue.js'
import { nextEntryOfPartition, type Ack, type BatchEntry, type ProducerBatch } from './producer-batch.js'
import type { ProducerMemory } from './producer-memory.js'
import type { Slab } from './slab.js'
import { TopicInfo } from './topic-info.js'

export interface AccumulatorOptions {
  blocks: BatchBlocks
  memory: ProducerMemory
  slab: Slab
  metadata: ProducerMetadata
  settings: Pick<ProducerSettings, 'batchSize' | 'maxBlockMs'>
  createPartitioner(load: TopicLoad): BuiltInPartitioner | null
}

export class RecordAccumulator {
  /** The batches that were opened above `bufferMemory` and have not been sent, each due when its `maxBlockMs` ends. */
  readonly aboveBuffer = new Deadlines<ProducerBatch>()
  readonly #options: AccumulatorOptions
  readonly #topics = new Map<string, TopicInfo>()
  /** Spares a run of calls for one topic the look-up. */
  #lastTopic: TopicInfo | null = null
  /** Not a `Set`, which V8 builds anew each time that it becomes empty (benchmark `service`). */
  readonly #active = new LinkedList<ActiveLink>()
  readonly #changes = new QueueChanges()
  readonly #failureListeners: ((batch: ProducerBatch, failure: Failure) => void)[] = []
  /** The entries of written batches whose calls have yet to hear. */
  #written: BatchEntry[][] = []

  constructor(options: AccumulatorOptions) {
    this.#options = options
  }

  get hasBatches(): boolean {
    return this.#active.length > 0
  }

  /** A copy of the list of queues that hold batches. */
  get active(): PartitionQueue[] {
    return this.#active.toArray().map(({ queue }) => queue)
  }

  /** The first match among the queues that hold batches, from the queue that has held some for longest. */
  findActive(matches: (queue: PartitionQueue) => boolean): PartitionQueue | null {
    for (let link = this.#active.first; link !== null; link = link.next) if (matches(link.queue)) return link.queue
    return null
  }

  /** Null while the topic has no metadata. */
  topicInfo(topic: string): TopicInfo | null {
    let info = this.#lastTopic
    if (info === null || info.tracked.name !== topic)
      info = this.#lastTopic = this.#topics.get(topic) ?? this.#addTopic(topic)
    return info !== null && info.tracked.metadata !== null ? info : null
  }

  /** For a topic without batches that the metadata has forgotten. */
  forget(topic: string): void {
    this.#topics.delete(topic)
    this.#lastTopic = null
  }

  /** The listener is told of every batch that fails, whoever failed it, before its calls are. */
  onFailure(listener: (batch: ProducerBatch, failure: Failure) => void): void {
    this.#failureListeners.push(listener)
  }

  get hasChanges(): boolean {
    return this.#changes.queues.length > 0
  }

  /** The queues that have changed since the last call. */
  takeChanged(): PartitionQueue[] {
    const { queues } = this.#changes
    this.#changes.queues = []
    for (const queue of queues) queue.isChanged = false
    return queues
  }

  /** Has the sender look at every queue again, after news that can concern any of them, such as a producer id. */
  markAllChanged(): void {
    for (let link = this.#active.first; link !== null; link = link.next) link.queue.markChanged()
  }

  /** Queues a new batch, which closes the one before it. */
  add(batch: ProducerBatch, isAboveBuffer: boolean): void {
    batch.queue.last?.close()
    this.#insert(batch, null, isAboveBuffer)
  }

  /** Whether the batch was opened above `bufferMemory`, and the producer still holds more than that. */
  stillLacksRoom(batch: ProducerBatch): boolean {
    return this.#options.memory.isBufferFull && this.aboveBuffer.has(batch)
  }

  acknowledge(batch: ProducerBatch, ack: Ack, nowMs: number): void {
    batch.acknowledge(ack)
    batch.queue.progressAtMs = batch.queue.writtenAtMs = nowMs
    this.#dequeueAcknowledged(batch.queue)
  }

  /** Tells the calls of what was written. This runs users' callbacks, so it waits until no queue is being walked. */
  report(): void {
    if (this.#written.length === 0) return
    const written = this.#written
    this.#written = []
    for (const entries of written) for (let i = 0; i < entries.length; i++) entries[i].settle(null)
  }

  /** If the batch is a part of one that may have been written, all the parts fail together. */
  fail(batch: ProducerBatch, failure: Failure): void {
    if (batch.isDone) return
    for (const failed of batch.whole === null ? [batch] : this.resolveSplit(batch, false)) {
      const entries = this.#remove(failed)
      for (const listener of this.#failureListeners) listener(failed, failure)
      for (const entry of entries) failEntry(entry, failure)
    }
    this.#dequeueAcknowledged(batch.queue)
  }

  /** Fails the batches that `isAffected` picks, of those that are not acknowledged. */
  failBatches(
    failure: Failure,
    isAffected: (batch: ProducerBatch) => boolean,
    queues: Iterable<PartitionQueue> = this.active,
  ): void {
    for (const queue of queues) {
      for (const batch of queue.toArray()) if (batch.ack === null && isAffected(batch)) this.fail(batch, failure)
    }
  }

  /** Rebuilds the batches that have asked for it, each once, however many of its calls were withdrawn meanwhile. */
  rebuildBatches(): void {
    const { toRebuild } = this.#changes
    if (toRebuild.size === 0) return
    for (const batch of toRebuild) {
      this.rebuild(batch)
      toRebuild.delete(batch)
    }
  }

  /**
   * Replaces a batch by a copy without its withdrawn records, and returns whether it did. A batch that is frozen or
   * being compressed stays as it is; the sender asks again before it gives that batch a new stamp.
   */
  rebuild(batch: ProducerBatch): boolean {
    if (batch.withdrawals === null || batch.isFrozen || batch.phase === 'sealing') return false
    this.#options.slab.flushInto(batch)
    const { withdrawals } = batch
    const kept = batch.entries.filter((entry) => !withdrawals.has(entry))
    if (kept.length > 0 && this.#insertParts(batch, [kept]) === null) return true
    this.#remove(batch)
    for (const [entry, failure] of withdrawals) failEntry(entry, failure)
    return true
  }

  /** Replaces a batch by two halves, cut between calls. One call's records are halved only if they are the whole batch. */
  splitInHalf(batch: ProducerBatch): void {
    const entries = batch.entries.length > 1 ? batch.entries : halve(batch)
    const middle = entries.length >> 1
    this.#split(batch, [entries.slice(0, middle), entries.slice(middle)])
  }

  /**
   * Fails some calls of a batch that is certainly not in the log, and has none in flight behind it. The other calls stay
   * in one batch, which will get a new stamp. But if a later batch may be written, no stamp can change, and each record
   * must keep its sequence. Then only the first bad call is cut out, and the broker will name the others again.
   */
  failEntries(batch: ProducerBatch, failed: ReadonlySet<BatchEntry>, failure: Failure): void {
    const { entries } = batch
    let keepsStamp = false
    for (let later = batch.next; later?.stamp; later = later.next) keepsStamp ||= later.pinsStamps
    const at = entries.findIndex((entry) => failed.has(entry))
    const groups = keepsStamp
      ? [entries.slice(0, at), [entries[at]], entries.slice(at + 1)]
      : [entries.filter((entry) => !failed.has(entry)), [...failed]]
    const filled = groups.filter((group) => group.length > 0)
    if (filled.length > 1) this.#split(batch, filled)
    this.fail(entries[at].batch as ProducerBatch, failure)
  }

  /** Lets go of the batch that this part was split from, and returns all of its parts. */
  resolveSplit(part: ProducerBatch, isWholeRuledOut: boolean): ProducerBatch[] {
    const whole = part.whole as ProducerBatch
    const parts = partsOf(whole)
    for (const each of parts) each.leaveWhole(isWholeRuledOut)
    whole.finish()
    this.#options.blocks.freeIfUnread(whole)
    return parts
  }

  /** Undoes the split that made this part. */
  rejoin(part: ProducerBatch): void {
    const whole = part.whole as ProducerBatch
    const parts = partsOf(whole)
    whole.rejoin(parts)
    this.#insert(whole, parts[0], false)
    for (const each of parts) this.#remove(each)
  }

  /**
   * The parts keep the batch's place and its range of sequences. A stamped batch that may be in the log is kept
   * aside, until `resolveSplit` or `rejoin`.
   */
  #split(batch: ProducerBatch, groups: BatchEntry[][]): void {
    const parts = this.#insertParts(batch, groups)
    if (parts === null) return
    const { stamp } = batch
    const whole = stamp !== null && batch.mayBeWritten ? (batch.whole ?? batch) : null
    if (stamp !== null) {
      let offset = 0
      for (const part of parts) {
        part.inheritStamp(stamp, offset, whole)
        offset += part.recordCount
      }
    }
    if (whole === batch) batch.queue.remove(batch)
    else this.#remove(batch)
  }

  #addTopic(topic: string): TopicInfo | null {
    const { metadata, memory, settings, createPartitioner } = this.#options
    const tracked = metadata.known(topic)
    if (tracked === null) return null
    const info = new TopicInfo(tracked, this.#changes, memory, settings.batchSize, createPartitioner)
    this.#topics.set(topic, info)
    return info
  }

  #dequeueAcknowledged(queue: PartitionQueue): void {
    while (queue.first !== null && queue.first.ack !== null) this.#written.push(this.#remove(queue.first))
  }

  /**
   * Queues a copy of each group of entries ahead of the batch. The copies are charged at once, beyond the limits if
   * need be, since waiting for memory here could deadlock. If the store fails, so does the batch, and null is returned.
   */
  #insertParts(batch: ProducerBatch, groups: BatchEntry[][]): ProducerBatch[] | null {
    const { store } = this.#options.blocks
    const copies: { handle: number; sizeBytes: number }[] = []
    try {
      for (const entries of groups)
        copies.push(
          store.select(
            batch.handle,
            entries.flatMap(({ index, count }) => [index, count]),
          ),
        )
    } catch (error) {
      for (const { handle } of copies) store.release(handle)
      this.fail(batch, thrownFailure(error))
      return null
    }
    const parts = copies.map(({ handle, sizeBytes }, i) => batch.part(groups[i], handle, sizeBytes))
    for (const part of parts) this.#insert(part, batch, this.aboveBuffer.has(batch))
    return parts
  }

  #insert(batch: ProducerBatch, next: ProducerBatch | null, isAboveBuffer: boolean): void {
    const { queue } = batch
    queue.markChanged()
    queue.insert(batch, next)
    // If the caller's stack is about to overflow, it does so in the line above, so the two lists stay in step.
    if (queue.length === 1) {
      this.#active.insert(queue.activeLink)
      queue.topic.tracked.holders++
      queue.progressAtMs = batch.createdAtMs
    }
    if (isAboveBuffer) this.aboveBuffer.add(batch, batch.calledAtMs + this.#options.settings.maxBlockMs)
  }

  /** Returns the batch's entries. */
  #remove(batch: ProducerBatch): BatchEntry[] {
    const { queue } = batch
    queue.remove(batch)
    queue.markChanged()
    this.aboveBuffer.remove(batch)
    if (queue.length === 0) {
      this.#active.remove(queue.activeLink)
      queue.topic.tracked.holders--
    }
    const entries = batch.finish()
    this.#options.blocks.freeIfUnread(batch)
    return entries
  }
}

/** A call that was cut across batches must not leave a hole, so its later records for the partition fail too. */
function failEntry(entry: BatchEntry, failure: Failure): void {
  const later = nextEntryOfPartition(entry)
  later?.batch?.withdraw(later, failure)
  entry.settle(failure)
}

/** The parts lie at the head of the queue, since a batch that may be in the log is split only when it is the oldest. */
function partsOf(whole: ProducerBatch): ProducerBatch[] {
  const parts = []
  for (let part = whole.queue.first; part !== null && part.whole === whole; part = part.next) parts.push(part)
  return parts
}

/** Makes two entries of the batch's only one. */
function halve(batch: ProducerBatch): BatchEntry[] {
  const first = batch.entries[0]
  const second = first.insertEntryAfter()
  batch.addEntry(second)
  second.count = first.count >> 1
  first.count -= second.count
  second.index = first.count
  const withdrawal = batch.withdrawals?.get(first)
  if (withdrawal !== undefined) batch.withdraw(second, withdrawal)
  return batch.entries
}
