/**
 * The sequence numbers of the partitions that write under one producer id, and the rules that keep each partition free
 * of duplicates and in order: which batch may go next, with what stamp, and how sequences recover after a failure.
 */
import type { PartitionQueue } from '../accumulator/partition-queue.js'
import { nextEntryOfPartition, Uncertainty, type ProducerBatch, type Stamp } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { finalFailure } from '../common/failure.js'
import { MAX_SEQUENCED_IN_FLIGHT } from '../common/settings.js'
import type { PartitionState, TopicMetadata } from '../metadata/topic.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import type { ProducerIdSource } from './producer-id-source.js'
import { PartitionSequence, type Invalidation } from './partition-sequence.js'

const TOPIC_RECREATED: Invalidation = {
  failure: finalFailure('state-lost', 'The topic was created again, or its brokers wiped, while a batch was under way'),
  // A leader that did not know the topic has put nothing into the new log.
  oldestFailsFrom: Uncertainty.MayBeWritten,
  laterFailFrom: Uncertainty.MayBeWritten,
}

const CLUSTER_REPLACED: Invalidation = {
  failure: finalFailure('state-lost', 'The batch was sent to a cluster whose place another cluster has taken since'),
  oldestFailsFrom: Uncertainty.TopicUnknown,
  laterFailFrom: Uncertainty.TopicUnknown,
}

export class Sequences {
  readonly source: ProducerIdSource
  readonly #accumulator: RecordAccumulator
  readonly #topics = new Map<TrackedTopic, PartitionSequence[]>()

  constructor(accumulator: RecordAccumulator, source: ProducerIdSource) {
    this.#accumulator = accumulator
    this.source = source
    accumulator.onFailure(({ queue, stamp, split, mayBeWritten }) => {
      if (stamp === null) return
      this.of(queue).failed(stamp)
      // The broker waits for a sequence that will never come, so it has taken none of the later ones, and never will.
      if (split === 'awaited' && !mayBeWritten) {
        for (const later of stampedOf(queue)) if ((later.stamp as Stamp).position > stamp.position) later.ruleOut()
      }
    })
  }

  of({ topic, partition }: PartitionQueue): PartitionSequence {
    let sequences = this.#topics.get(topic.tracked)
    if (sequences === undefined) this.#topics.set(topic.tracked, (sequences = []))
    while (sequences.length <= partition) sequences.push(new PartitionSequence())
    return sequences[partition]
  }

  /** The batch that the partition may send to its leader now, backoff and linger aside. */
  nextBatch(queue: PartitionQueue, leader: PartitionState, realMs: number): ProducerBatch | null {
    const { inFlight } = queue
    if (queue.length <= inFlight) return null
    const sequence = this.of(queue)
    if (sequence.seeTopicId((queue.topic.tracked.metadata as TopicMetadata).id)) {
      sequence.closeEpoch()
      // On a wiped cluster an old stamp can pass for another producer's, and its batch for a duplicate.
      sequence.invalidation = TOPIC_RECREATED
    }
    if (inFlight === 0) this.#takeBackStamps(queue, sequence)
    else if (!sequence.allowsPipelining(leader.leader, leader.leaderEpoch, realMs)) return null

    const batch = behindThoseInFlight(queue)
    if (batch === null) return null
    if (batch.isFrozen || batch.options.acks !== -1) return inFlight === 0 ? batch : null
    // A new stamp changes bytes that a socket may still hold from the attempt under the old stamp.
    if (batch.readers > 0) return null

    if (sequence.hasGap && sequence.id !== null) this.source.endEpoch(sequence.id)
    const answer = this.source.idFor(queue)
    if (answer === 'pending') return null
    const id = answer === 'not-idempotent' ? null : answer
    if (id !== sequence.id) {
      if (inFlight > 0) return null
      sequence.restart(id)
    }
    return batch
  }

  /** For the batch that `nextBatch` has just named. */
  stamp(batch: ProducerBatch, realMs: number): void {
    if (batch.isFrozen || batch.options.acks !== -1) return
    const sequence = this.of(batch.queue)
    if (sequence.id !== null) batch.setStamp(sequence.take(sequence.id, batch.recordCount, realMs))
  }

  /** Reuses the sequences of failed batches. Only for a broker that cannot bump an epoch, and only if none of them was written. */
  rewind(): void {
    for (const sequences of this.#topics.values()) for (const sequence of sequences) sequence.rewind()
  }

  /** For another cluster, where a stamp given so far could pass for another producer's, and its batch for a duplicate. */
  loseAll(): void {
    // Unsequenced batches too: sent again, they would be in both clusters.
    this.#accumulator.failBatches(CLUSTER_REPLACED.failure, (batch) => batch.mayBeWritten || batch.isInFlight)
    for (const sequences of this.#topics.values()) {
      for (const sequence of sequences) {
        if (sequence.id !== null) sequence.invalidation = CLUSTER_REPLACED
        sequence.lastAckedOffset = -1
      }
    }
    this.#accumulator.markAllChanged()
  }

  /**
   * Returns whether an idle topic's sequences are gone. Starting again from 0 under the same epoch would make the
   * broker drop new records as duplicates, so they go only once their epoch is out of use.
   */
  forget(topic: TrackedTopic): boolean {
    const isFree = this.#topics.get(topic)?.every(({ id }) => id === null || this.source.tryEndEpoch(id)) ?? true
    if (isFree) this.#topics.delete(topic)
    return isFree
  }

  /**
   * With nothing in flight, takes back the stamps of batches that are certainly not in the log, so that they go again
   * under a new epoch. While any of them may be written, all keep their stamps, and the broker's answers decide.
   */
  #takeBackStamps(queue: PartitionQueue, sequence: PartitionSequence): void {
    const first = queue.first as ProducerBatch
    // A batch that was sent without a sequence and refused is unfrozen, so that it gets one if a producer id has come since.
    if (first.stamp === null && !first.mayBeWritten && first.readers === 0) first.setStamp(null)
    if (sequence.invalidation !== null) this.#applyInvalidation(queue, sequence, sequence.invalidation)
    else if (sequence.hasGap && !this.source.isAllOrNothing) {
      const stamped = stampedOf(queue)
      if (stamped.some((batch) => batch.pinsStamps)) return
      for (const batch of stamped) batch.setStamp(null)
    }
  }

  /** A new stamp hides a batch from the broker's duplicate check, so it is only for a batch that cannot be in the log. */
  #applyInvalidation(queue: PartitionQueue, sequence: PartitionSequence, invalidation: Invalidation): void {
    const { failure, oldestFailsFrom, laterFailFrom } = invalidation
    const stamped = stampedOf(queue)
    const lastAcked = stamped.findLastIndex((batch) => batch.ack !== null)
    let hasFailed = false
    for (const [index, batch] of stamped.entries()) {
      if (batch.ack !== null || batch.isDone) continue
      const isUnsafe = index < lastAcked || batch.uncertainty >= (index === 0 ? oldestFailsFrom : laterFailFrom)
      if (isUnsafe) this.#accumulator.fail(batch, failure)
      else batch.setStamp(null)
      hasFailed ||= isUnsafe
    }
    sequence.invalidation = null
    if (invalidation.keepsEpoch && !hasFailed) sequence.restart(sequence.id)
    else sequence.closeEpoch()
  }
}

/**
 * A batch may follow others without waiting only if all of those are sequenced, in flight and not being retried. The
 * rest of a call that was cut across batches always waits, so that it is not written if the first piece fails.
 */
function behindThoseInFlight({ first, inFlight }: PartitionQueue): ProducerBatch | null {
  if (inFlight >= MAX_SEQUENCED_IN_FLIGHT) return null
  let batch = first
  for (let i = 0; i < inFlight; i++, batch = batch.next) {
    if (batch === null || !batch.isInFlight || batch.stamp === null) return null
    if (nextEntryOfPartition(batch.entries[batch.entries.length - 1]) !== null) return null
  }
  return batch
}

function stampedOf(queue: PartitionQueue): ProducerBatch[] {
  const stamped = []
  // Stamps are given in order, so none lies behind a batch that has been neither stamped nor sent.
  for (let batch = queue.first; batch !== null && (batch.stamp !== null || batch.sentCount > 0); batch = batch.next) {
    if (batch.stamp !== null) stamped.push(batch)
  }
  return stamped
}
