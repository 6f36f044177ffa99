/** One partition's batches that are not done, oldest first. A batch stays queued while in flight, so a retry keeps its place. */
import { LinkedList, type Linked } from '../common/linked-list.js'
import type { PartitionState } from '../metadata/topic.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import type { ProducerBatch } from './producer-batch.js'
import type { ProducerMemory } from './producer-memory.js'

/** What has happened to an accumulator's queues since the sender last looked. It spares the sender a scan of them all. */
export class QueueChanges {
  queues: PartitionQueue[] = []
  /** Batches whose withdrawn records are to be taken out now, without waiting for the batch's turn to be sent. */
  readonly toRebuild = new Set<ProducerBatch>()
}

export interface QueuedTopic {
  readonly tracked: TrackedTopic
  readonly changes: QueueChanges
  readonly memory: ProducerMemory
  /** How far calls may fill a batch together: `batchSize`, lowered when a broker refuses a batch for its size. */
  sharedBatchBytes: number
  /** The smallest batch that a broker has lately refused for its size. */
  sizeRefusal: { readonly wireBytes: number; readonly untilMs: number } | null
}

export interface ActiveLink extends Linked<ActiveLink> {
  readonly queue: PartitionQueue
}

export class PartitionQueue extends LinkedList<ProducerBatch> {
  readonly topic: QueuedTopic
  readonly partition: number
  /** How many of the partition's batches are in unanswered requests. That includes batches that have expired and left the queue. */
  inFlight = 0
  /** When a batch was last written, or the queue last stopped being empty. */
  progressAtMs = NaN
  writtenAtMs = -Infinity
  isChanged = false
  /** The sender's list that the queue is in, if it has a batch to send, and its neighbours there. */
  readyList: LinkedList<PartitionQueue> | null = null
  previous: PartitionQueue | null = null
  next: PartitionQueue | null = null
  /** Its place among the accumulator's queues that hold batches. */
  readonly activeLink: ActiveLink = { queue: this, previous: null, next: null }
  /** The appender's scratch: the number of the last call with records for this partition, and their size at most. */
  callNumber = 0
  callBytes = 0

  constructor(topic: QueuedTopic, partition: number) {
    super()
    this.topic = topic
    this.partition = partition
  }

  get openBatch(): ProducerBatch | null {
    const { last } = this
    return last !== null && last.phase === 'open' ? last : null
  }

  /** Null while the partition has no leader, or its topic no metadata. */
  get leader(): PartitionState | null {
    const state = this.topic.tracked.metadata?.partitions[this.partition]
    return state !== undefined && state.leader >= 0 ? state : null
  }

  /** Whether the partition lacks a leader, or its oldest batch has met an error. */
  get isTroubled(): boolean {
    return this.leader === null || (this.first !== null && this.first.retry.lastError !== null)
  }

  /** Whether nothing is known to be wrong with the partition, and its batches hold no more than this. */
  isHealthyWithin(limitBytes: number): boolean {
    let leftBytes = limitBytes
    for (let batch = this.first; batch !== null && leftBytes >= 0; batch = batch.next)
      leftBytes -= batch.heldBytes + batch.hookBytes
    return leftBytes >= 0 && !this.isTroubled
  }

  markChanged(): void {
    if (this.isChanged) return
    this.topic.changes.queues.push(this)
    this.isChanged = true
  }

  override toString(): string {
    return `${this.topic.tracked.name}[${this.partition}]`
  }
}
