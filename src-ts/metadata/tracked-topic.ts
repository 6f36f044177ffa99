/**
 * What is known of one topic, and how a broker's report changes that. Leader epochs and partition counts only rise in
 * a healthy cluster, so a report in which they fall is taken for a stale broker's, until the whole cluster insists.
 */
import { KafkaJSError } from '../common/errors.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { ZERO_UUID } from '../protocol/messages.js'
import type { Lookup } from './lookup.js'
import { isRecreated, mergeTopic, type ReportedTopic, type TopicMetadata } from './topic.js'

/** A broker that is merely behind catches up well within this. */
const DISPUTE_MS = 5000
/** The answers which say that the topic cannot be written to now. Any other error says nothing about the topic. */
const DENIALS: number[] = [
  ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
  ErrorCode.LEADER_NOT_AVAILABLE,
  ErrorCode.INVALID_TOPIC_EXCEPTION,
  ErrorCode.TOPIC_AUTHORIZATION_FAILED,
]

/** The broker that made a report, and its view of the cluster. */
export interface Witness {
  readonly nodeId: number
  readonly brokers: ReadonlyMap<number, unknown>
  /** Those of the brokers that this producer has not failed to reach. */
  readonly reachable: readonly number[]
  readonly trustsEpochs: boolean
}

/** Brokers report older metadata than is known. */
interface Dispute {
  readonly sinceMs: number
  /** The partitions that would go elsewhere, or vanish, if those brokers were believed. */
  partitions: ReadonlySet<number>
  /** The brokers that still said so after `DISPUTE_MS`. */
  readonly insisting: Set<number>
}

export class TrackedTopic {
  readonly name: string
  readonly lookup: Lookup
  /** Null until it is fetched, while the brokers deny the topic, and once the topic has been forgotten. */
  metadata: TopicMetadata | null = null
  /** Why `metadata` is null, or 0. */
  errorCode = 0
  wasEverKnown = false
  /** How many queues of batches, and lines of waiting calls, need the topic. They keep the count themselves. */
  holders = 0
  lastUsedMs = 0
  /** From then on a topic in use is refreshed in the background, so that its sends need never wait. */
  refreshAtMs = 0
  /** From then on a send first waits briefly for a refresh. On the wall clock, which every send reads anyway. */
  freshUntilWallMs = 0
  #dispute: Dispute | null = null
  /** Keeps the guard against stale brokers through a denial, if a topic id can tell the topic from a new one. */
  #beforeDenial: TopicMetadata | null = null
  /** The topic's id before it was deleted and created again. A stale broker may still report that one. */
  #formerId = ZERO_UUID
  /** The last new id that a broker reported for the topic, and the first broker that did. */
  #claim: { topicId: string; nodeId: number } | null = null

  constructor(name: string, lookup: Lookup) {
    this.name = name
    this.lookup = lookup
  }

  get isInUse(): boolean {
    return this.holders > 0 || this.lookup.isWanted
  }

  /** The id that the topic last had, also while the brokers deny it. */
  get id(): string {
    return (this.metadata ?? this.#beforeDenial)?.id ?? ZERO_UUID
  }

  /** Whether the brokers say that the topic does not exist, or is only now being created. */
  get isMissing(): boolean {
    return this.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION || this.errorCode === ErrorCode.LEADER_NOT_AVAILABLE
  }

  /** One broker has reported a new topic id, and the same broker saying so again would prove nothing. */
  get awaitsSecondBroker(): boolean {
    return this.metadata === null && this.#claim !== null
  }

  get isDisputed(): boolean {
    return this.#dispute !== null
  }

  /** Whether the dispute has lasted long enough that brokers' answers count towards ending it. */
  get isDisputeRipe(): boolean {
    return this.#dispute !== null && this.#dispute.insisting.size > 0
  }

  /** The known leader took a batch, so whoever names another leader for that partition is behind. */
  acknowledged(partition: number): void {
    if (this.#dispute?.partitions.has(partition)) this.#dispute = null
  }

  /** Sends go on with the known leaders until the next fetch that succeeds. */
  makeDoWithOld(): void {
    this.freshUntilWallMs = Infinity
  }

  drop(): void {
    this.metadata = this.#beforeDenial = this.#dispute = null
    this.errorCode = 0
  }

  /** Returns the error if the report counts as a failed attempt. */
  apply(report: ReportedTopic | undefined, witness: Witness, nowMs: number): Error | null {
    const last = this.metadata ?? this.#beforeDenial
    const isHearsay = report?.errorCode === 0 && this.#isHearsay(last, report, witness)
    const merged = report?.errorCode === 0 && !isHearsay ? this.#merge(last, report, witness, nowMs) : null
    if (merged !== null) {
      if (last !== null && isRecreated(last.id, merged.id)) this.#formerId = last.id
      this.metadata = merged
      this.#beforeDenial = null
      this.errorCode = 0
      this.wasEverKnown = true
      return null
    }

    const errorCode =
      report === undefined ? ErrorCode.UNKNOWN_TOPIC_OR_PARTITION : report.errorCode || ErrorCode.LEADER_NOT_AVAILABLE
    const error = protocolError(errorCode)
    if (!DENIALS.includes(errorCode)) return new KafkaJSError(error, { cause: error })
    this.#beforeDenial = last?.id === ZERO_UUID ? null : last
    this.metadata = this.#dispute = null
    this.errorCode = errorCode
    // Waiting for a second broker must not use up a caller's retries.
    return isHearsay ? null : error
  }

  /**
   * An id not seen before is that of a topic created again, or of an earlier one that a stale broker remembers. Where a
   * majority can be had, the topic counts as without leaders until a second broker has said which.
   */
  #isHearsay(last: TopicMetadata | null, { topicId }: ReportedTopic, { nodeId, reachable }: Witness): boolean {
    const isNew = last !== null && isRecreated(last.id, topicId) && topicId !== this.#formerId
    if (!isNew || reachable.length < 3 || this.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) return false
    if (nodeId < 0) return true
    if (this.#claim?.topicId !== topicId) this.#claim = { topicId, nodeId }
    return this.#claim.nodeId === nodeId
  }

  #merge(last: TopicMetadata | null, report: ReportedTopic, witness: Witness, nowMs: number): TopicMetadata | null {
    const { brokers, trustsEpochs } = witness
    const isFormer = last !== null && report.topicId !== ZERO_UUID && report.topicId === this.#formerId
    const merged = isFormer
      ? { metadata: last, isStale: true, disputed: new Set(last.partitions.keys()) }
      : mergeTopic(last, report, brokers, trustsEpochs)
    if (merged === null) return null
    if (merged.isStale && !this.#isBelieved(merged.disputed, witness, nowMs)) return merged.metadata
    this.#dispute = null
    return merged.isStale ? (mergeTopic(null, report, brokers, trustsEpochs)?.metadata ?? null) : merged.metadata
  }

  /** One broker alone is believed only if it is the whole cluster. */
  #isBelieved(partitions: ReadonlySet<number>, { nodeId, brokers, reachable }: Witness, nowMs: number): boolean {
    const dispute = (this.#dispute ??= { sinceMs: nowMs, partitions, insisting: new Set() })
    dispute.partitions = partitions
    if (nowMs - dispute.sinceMs < DISPUTE_MS || nodeId < 0) return false
    const { insisting } = dispute
    insisting.add(nodeId)
    return insisting.size >= Math.min(2, brokers.size) && reachable.every((id) => insisting.has(id))
  }
}
