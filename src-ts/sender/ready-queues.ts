/**
 * Which partitions have a batch to send, by broker. A queue is looked at only when it has changed or a deadline of its
 * own has come, so partitions that are stuck cost the others nothing.
 */
import type { Compressor } from '../accumulator/compressor.js'
import type { PartitionQueue } from '../accumulator/partition-queue.js'
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { Deadlines } from '../common/deadlines.js'
import { finalFailure, type Failure } from '../common/failure.js'
import { LinkedList } from '../common/linked-list.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { BrokerTraffic, InFlightRequests } from './in-flight-requests.js'
import type { Retries } from './retries.js'
import type { Sequences } from './sequences.js'

/** The queues whose next batch could go to one broker, longest waiting first. `lingering` ones await `lingerMs`. */
export class BrokerQueues {
  readonly due = new LinkedList<PartitionQueue>()
  readonly lingering = new LinkedList<PartitionQueue>()
  /** True if the pacer held the due batches back at the last poll. */
  isPaced = false

  constructor(
    readonly nodeId: number,
    readonly traffic: BrokerTraffic,
  ) {}
}

export interface ReadyQueuesOptions {
  accumulator: RecordAccumulator
  compressor: Compressor
  sequences: Sequences
  retries: Retries
  metadata: ProducerMetadata
  inFlight: InFlightRequests
  lingerMs: number
}

export class ReadyQueues {
  readonly byBroker = new Map<number, BrokerQueues>()
  /** The queues that lack a leader, or whose oldest batch has met an error. */
  readonly troubled = new Set<PartitionQueue>()
  readonly leaderless = new LinkedList<PartitionQueue>()
  readonly #options: ReadyQueuesOptions
  readonly #deadlines = new Deadlines<PartitionQueue>()
  #nowMs = NaN
  #realMs = NaN

  constructor(options: ReadyQueuesOptions) {
    this.#options = options
  }

  get nextAtMs(): number {
    const { hasBatches, aboveBuffer } = this.#options.accumulator
    return hasBatches ? Math.min(this.#deadlines.nextAtMs, aboveBuffer.nextAtMs) : Infinity
  }

  /** Brings the brokers' lists up to date. `realMs` includes the time in which the process was stalled. */
  update(nowMs: number, realMs: number): void {
    const { accumulator, retries } = this.#options
    this.#nowMs = nowMs
    this.#realMs = realMs
    for (let queue; (queue = this.#deadlines.takeDue(nowMs)) !== null;) queue.markChanged()
    do {
      accumulator.rebuildBatches()
      const changed = accumulator.takeChanged()
      for (const queue of changed) if (queue.length > 0) this.#deadlines.add(queue, retries.expire(queue, nowMs))
      retries.expireAboveBuffer(nowMs)
      for (const queue of changed) this.#classify(queue)
    } while (accumulator.hasChanges)
  }

  /** The batch that a queue of this broker's would send. If it has none any more, the queue is looked at anew. */
  batchOf(queue: PartitionQueue, broker: BrokerQueues): ProducerBatch | null {
    const batch = queue.leader?.leader === broker.nodeId ? this.#nextBatch(queue) : null
    if (batch !== null) return batch
    this.remove(queue)
    queue.markChanged()
    return null
  }

  remove(queue: PartitionQueue): void {
    moveTo(queue, null)
  }

  #classify(queue: PartitionQueue): void {
    const { accumulator, compressor, metadata } = this.#options
    const { tracked } = queue.topic
    if (queue.length > 0) metadata.touch(tracked, this.#nowMs)
    const partitionCount = tracked.metadata?.partitions.length ?? Infinity
    if (queue.length > 0 && queue.partition >= partitionCount) {
      accumulator.failBatches(vanished(queue, partitionCount), (batch) => !batch.isInFlight, [queue])
    }
    moveTo(queue, queue.length === 0 ? null : this.#listFor(queue))
    if (queue.length > 0 && queue.isTroubled) this.troubled.add(queue)
    else if (this.troubled.size > 0) this.troubled.delete(queue)
    if (queue.length > 1) compressor.sealAhead(queue)
  }

  #listFor(queue: PartitionQueue): LinkedList<PartitionQueue> | null {
    const { leader } = queue
    if (leader === null) return this.leaderless
    const batch = this.#nextBatch(queue)
    if (batch === null) return null
    const broker = this.#queuesOf(leader.leader)
    const { lingerMs } = this.#options
    if (lingerMs === 0 || !canGrow(batch) || batch.createdAtMs + lingerMs <= this.#nowMs) return broker.due
    this.#deadlines.add(queue, batch.createdAtMs + lingerMs)
    return broker.lingering
  }

  #nextBatch(queue: PartitionQueue): ProducerBatch | null {
    const { sequences, compressor } = this.#options
    const { leader } = queue
    const batch = leader && sequences.nextBatch(queue, leader, this.#realMs)
    if (leader === null || batch === null || compressor.isCompressing(batch)) return null
    if (batch.retry.retryAtMs <= this.#nowMs || leader.leaderEpoch > batch.leaderEpoch) return batch
    this.#deadlines.add(queue, batch.retry.retryAtMs)
    return null
  }

  #queuesOf(nodeId: number): BrokerQueues {
    let broker = this.byBroker.get(nodeId)
    if (broker === undefined)
      this.byBroker.set(nodeId, (broker = new BrokerQueues(nodeId, this.#options.inFlight.to(nodeId))))
    return broker
  }
}

/** Whether waiting could add records to the batch. A retry cannot grow, and nor can a full batch. */
export function canGrow({ phase, sizeBytes, queue }: ProducerBatch): boolean {
  return phase === 'open' && sizeBytes < queue.topic.sharedBatchBytes
}

/** A queue that stays in its list keeps its place there. */
function moveTo(queue: PartitionQueue, list: LinkedList<PartitionQueue> | null): void {
  if (queue.readyList === list) return
  queue.readyList?.remove(queue)
  list?.insert(queue)
  queue.readyList = list
}

/** The records are not placed anew: a key would land on another partition than its earlier records did. */
function vanished(queue: PartitionQueue, partitionCount: number): Failure {
  const what = `${queue} no longer exists: the topic now has ${partitionCount} partition${partitionCount === 1 ? '' : 's'}`
  return finalFailure('unknown-partition', `${what}, so it was deleted and created again, or restored from a backup`)
}
