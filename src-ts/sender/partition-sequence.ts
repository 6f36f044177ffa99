/**
 * One partition's sequence numbers under one producer id and epoch. A range of sequences is given to one batch and
 * never to another, since the broker takes any batch with a range that it has seen for a duplicate, whatever is in it.
 */
import type { ProducerIdAndEpoch, Stamp, Uncertainty } from '../accumulator/producer-batch.js'
import type { Failure } from '../common/failure.js'
import { PIPELINING_PROOF_MS } from '../common/times.js'
import { isRecreated } from '../metadata/topic.js'
import { ZERO_UUID } from '../protocol/messages.js'
import type { Int64 } from '../protocol/reader.js'

/** Why the partition's stamps are no good any more. It is acted on once nothing of the partition is in flight. */
export interface Invalidation {
  /** For the batches that cannot safely be given a new stamp. */
  readonly failure: Failure
  /** The oldest batch fails if its uncertainty is at least this. Otherwise it gets a new stamp. */
  readonly oldestFailsFrom: Uncertainty
  /** The same for each later batch. */
  readonly laterFailFrom: Uncertainty
  /** Whether sequences may start from 0 again under the same epoch. Only if the leader has said that it knows of none. */
  readonly keepsEpoch?: boolean
}

export function baseSequenceOf({ position }: Stamp): number {
  return position % 2 ** 31
}

export class PartitionSequence {
  /** Null while batches go unsequenced. Each partition moves to a new epoch once its batches under the old one are done. */
  id: ProducerIdAndEpoch | null = null
  invalidation: Invalidation | null = null
  /** Of the last record acknowledged; -1 if there is none in this log. */
  lastAckedOffset: Int64 = -1
  /** How many records have been stamped. The next sequence is this modulo 2^31. */
  #position = 0
  #ackedPosition = 0
  /**
   * The position of the newest stamped batch that failed. Nothing new is stamped under this epoch, unless a later batch
   * is acknowledged, which shows that the broker sees no gap. No acknowledgement revives a `closed` epoch.
   */
  #gap: number | 'none' | 'closed' = 'none'
  #topicId = ZERO_UUID
  /**
   * The leader that has acknowledged a batch. Until there is one, batches go one at a time: a broker that does not
   * know the producer accepts any first sequence, so a second batch could overtake the first.
   */
  #provenLeader = -1
  #provenLeaderEpoch = -1
  #provenUntilMs = 0

  get hasGap(): boolean {
    return this.#gap !== 'none'
  }

  /** Starts from sequence 0. */
  restart(id: ProducerIdAndEpoch | null): void {
    this.id = id
    this.#ackedPosition = 0
    this.rewind()
  }

  /** Goes back to just after the last acknowledged record. Safe only if nothing later can have been written. */
  rewind(): void {
    this.#position = this.#ackedPosition
    this.#gap = 'none'
    this.invalidation = null
    this.stopPipelining()
  }

  take(id: ProducerIdAndEpoch, recordCount: number, realMs: number): Stamp {
    const position = this.#position
    this.#position += recordCount
    return { id, position, takenAtRealMs: realMs }
  }

  /** Returns whether the topic was created again since batches were last stamped, and so has new logs. */
  seeTopicId(topicId: string): boolean {
    if (topicId === this.#topicId) return false
    const isNewLog = isRecreated(this.#topicId, topicId)
    this.#topicId = topicId
    if (isNewLog) this.lastAckedOffset = -1
    return isNewLog && this.id !== null
  }

  /** Whether this offset lies at or before that of a batch which was stamped earlier. A log never shrinks by itself. */
  goesBack({ position }: Stamp, baseOffset: Int64): boolean {
    return baseOffset <= this.lastAckedOffset && baseOffset >= 0 && position >= this.#ackedPosition
  }

  acknowledged({ position }: Stamp, recordCount: number, baseOffset: Int64): void {
    if (position >= this.#ackedPosition) {
      this.#ackedPosition = position + recordCount
      if (typeof baseOffset === 'bigint') this.lastAckedOffset = baseOffset + BigInt(recordCount - 1)
      else if (baseOffset >= 0) this.lastAckedOffset = baseOffset + recordCount - 1
    }
    if (typeof this.#gap === 'number' && position > this.#gap) this.#gap = 'none'
  }

  failed(stamp: Stamp): void {
    if (this.#gap !== 'closed') this.#gap = this.#gap === 'none' ? stamp.position : Math.max(this.#gap, stamp.position)
    this.stopPipelining()
  }

  /** Nothing more is stamped under this epoch, whatever is acknowledged. */
  closeEpoch(): void {
    this.#gap = 'closed'
    this.stopPipelining()
  }

  /** `realMs` includes stalls, since the broker's memory ages during them too. */
  prove(leader: number, leaderEpoch: number, realMs: number): void {
    this.#provenLeader = leader
    this.#provenLeaderEpoch = leaderEpoch
    this.#provenUntilMs = realMs + PIPELINING_PROOF_MS
  }

  stopPipelining(): void {
    this.#provenLeader = -1
  }

  allowsPipelining(leader: number, leaderEpoch: number, realMs: number): boolean {
    return (
      this.#provenLeader === leader &&
      this.#provenLeaderEpoch === leaderEpoch &&
      realMs < this.#provenUntilMs &&
      !this.hasGap &&
      this.invalidation === null
    )
  }
}
