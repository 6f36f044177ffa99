/** Where a sender's producer id comes from: the cluster at large, or a transaction coordinator. */
import type { PartitionQueue, QueuedTopic } from '../accumulator/partition-queue.js'
import type { ProducerIdAndEpoch } from '../accumulator/producer-batch.js'
import type { Failure } from '../common/failure.js'

export interface ProducerIdSource {
  readonly transactionalId: string | null
  readonly maxProduceVersion: number
  /** Whether one failed batch dooms the rest. If so, none is worth saving by a split or a move to a new epoch. */
  readonly isAllOrNothing: boolean
  /** The id for the partition's next batch. After `pending`, the source marks the queue as changed when it has news. */
  idFor(queue: PartitionQueue): ProducerIdAndEpoch | 'not-idempotent' | 'pending'
  /** A partition has a gap in its sequences under this epoch, so its next batch needs a new epoch. */
  endEpoch(id: ProducerIdAndEpoch): void
  /** A broker has shown that it lost its state, so it may have given this id to another producer too. */
  stateLost?(id: ProducerIdAndEpoch): void
  /** Asks that nothing more be stamped with this epoch, so that its sequences can be forgotten. Returns whether that holds. */
  tryEndEpoch(id: ProducerIdAndEpoch): boolean
  /** A broker refused a batch on account of the producer, not of its records. */
  producerRefused(errorCode: number, failure: Failure): void
  /** The topic's message format has no sequences. Returns whether its batches may go without. */
  sequencesRefused?(topic: QueuedTopic): boolean
  /** A broker refused a batch for want of permission to write to its topic. */
  writeDenied?(): void
  batchSent?(): void
  batchUnanswered?(): void
}
