/** Acts on how one attempt of one batch ended: it is acknowledged, retried, split, given a new sequence, or failed. */
import type { Logger } from '../../index.js'
import {
  Uncertainty,
  type Ack,
  type BatchEntry,
  type ProducerBatch,
  type Stamp,
} from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { exhaustion, finalFailure, refusal, type Failure } from '../common/failure.js'
import { PRODUCER_REMEMBERED_MS, SIZE_REFUSAL_MS } from '../common/times.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { PartitionResult } from '../protocol/client-produce.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import { HANG_UPS_TO_SPLIT } from './in-flight-requests.js'
import { verdictOf } from './produce-errors.js'
import type { Retries } from './retries.js'
import type { Sequences } from './sequences.js'

const NO_OFFSET: Ack = { baseOffset: -1, logAppendTime: '-1', logStartOffset: '-1' }
/** Where a batch's header holds its largest timestamp. */
const MAX_TIMESTAMP_OFFSET = 35
const MAX_BROKER_TEXT_LENGTH = 300
const TOPIC_UNKNOWN: number[] = [
  ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
  ErrorCode.UNKNOWN_TOPIC_ID,
  ErrorCode.INCONSISTENT_TOPIC_ID,
]

export interface BatchCompleterOptions {
  accumulator: RecordAccumulator
  sequences: Sequences
  retries: Retries
  metadata: ProducerMetadata
  observer: ProducerObserver
  logger: Logger
  /** Whether the user has turned deduplication off, and so prefers a possible duplicate to an unknown outcome. */
  allowsDuplicates: boolean
}

export class BatchCompleter {
  readonly #options: BatchCompleterOptions

  constructor(options: BatchCompleterOptions) {
    this.#options = options
  }

  /** The leader, `nodeId`, says that the batch is in its log. */
  acknowledged(batch: ProducerBatch, result: PartitionResult, nodeId: number, nowMs: number, realMs: number): void {
    const { accumulator, sequences } = this.#options
    const { queue, stamp } = batch
    if (stamp !== null) {
      const sequence = sequences.of(queue)
      if (sequence.goesBack(stamp, result.baseOffset)) {
        sequences.source.stateLost?.(stamp.id)
        sequence.lastAckedOffset = -1
        // A reply to a duplicate carries an append time. On a wiped cluster the original may be another producer's batch,
        // so a reply with an append time does not prove that these records are stored.
        if (result.logAppendTimeMs !== -1) return this.#failAsUnproven(batch)
      }
      sequence.prove(nodeId, batch.leaderEpoch, realMs)
      if (batch.whole !== null) {
        // A broker that holds the whole would refuse the sequence of its first part. That is no proof if retention,
        // or a long freeze of this process, may have made the broker forget the producer.
        const isRetained = result.logStartOffset === 0 || sequence.lastAckedOffset >= result.logStartOffset
        const isRemembered = isRetained && realMs - stamp.takenAtRealMs < PRODUCER_REMEMBERED_MS
        accumulator.resolveSplit(batch, isRemembered && result.errorCode === 0)
      }
      sequence.acknowledged(stamp, batch.recordCount, result.baseOffset)
    }
    queue.topic.tracked.acknowledged(queue.partition)
    this.written(batch, nowMs, result.errorCode === 0 ? ackOf(batch, result) : NO_OFFSET)
  }

  /** At `acks: 0`, a batch counts as written once the socket has taken it. */
  written(batch: ProducerBatch, nowMs: number, ack = NO_OFFSET): void {
    const { accumulator, observer } = this.#options
    const { queue, recordCount, wireBytes, sizeBytes, largestRecordBytes } = batch
    const queueTimeMs = batch.firstSentAtMs - batch.createdAtMs
    observer.batchWritten(queue.topic.tracked.name, recordCount, wireBytes, sizeBytes, largestRecordBytes, queueTimeMs)
    observer.batchAcknowledged(nowMs - batch.calledAtMs)
    accumulator.acknowledge(batch, ack, nowMs)
  }

  /** The request was lost, timed out, or answered without a word on this batch. */
  unanswered(batch: ProducerBatch, error: Error, nowMs: number): void {
    this.#noteUnanswered(batch)
    if (!this.#failIfUnrepeatable(batch, error)) this.#options.retries.attemptFailed(batch, error, nowMs)
  }

  /** The broker keeps closing the connection on a request larger than any that it has answered. The batch may be written. */
  hungUp(batch: ProducerBatch, error: Error, nowMs: number): void {
    const { accumulator } = this.#options
    if (batch.queue.first !== batch) return this.unanswered(batch, error, nowMs)
    this.#noteUnanswered(batch)
    if (batch.recordCount > 1 && batch.split !== 'rejoined') return this.#shrink(batch, nowMs)
    const where = `The leader of ${batch.queue} hung up ${HANG_UPS_TO_SPLIT} times on a batch of ${batch.wireBytes} bytes`
    const advice = "Send a smaller record, or raise the broker's socket.request.max.bytes"
    accumulator.fail(batch, refusal(error, where, advice, 'record-too-large'))
  }

  refused(batch: ProducerBatch, result: PartitionResult, nowMs: number): void {
    const { accumulator, sequences, metadata } = this.#options
    const { source } = sequences
    const { errorCode } = result
    const verdict = verdictOf(errorCode)
    const isRepeated = batch.retry.lastError !== null && Reflect.get(batch.retry.lastError, 'code') === errorCode
    const action = verdict.action === 'retry-once' ? (isRepeated ? 'bad-record' : 'retry') : verdict.action
    if (verdict.mayBeWritten)
      batch.raiseUncertainty(TOPIC_UNKNOWN.includes(errorCode) ? Uncertainty.TopicUnknown : Uncertainty.MayBeWritten)
    sequences.of(batch.queue).stopPipelining()
    if (action === 'reroute') metadata.requestUpdate()
    if (action === 'retry' || action === 'reroute') return this.#retry(batch, result, nowMs)

    const isSequenced = batch.stamp !== null
    // Event Hubs forgets a plain producer's id after a timeout, and says so with the code that a coordinator uses.
    const isIdForgotten = errorCode === ErrorCode.INVALID_PRODUCER_ID_MAPPING && source.transactionalId === null
    if ((action === 'resequence' || isIdForgotten) && isSequenced) return this.#resequence(batch, result, nowMs)
    if (
      action === 'no-sequences' &&
      isSequenced &&
      batch.whole === null &&
      source.sequencesRefused?.(batch.queue.topic)
    ) {
      batch.setStamp(null)
      return void this.#failIfUnrepeatable(batch, protocolError(errorCode))
    }
    const hasBadCall = action === 'bad-record' && batch.entries.length > 1 && !source.isAllOrNothing
    if (action === 'bad-record' && !source.isAllOrNothing && !batch.mayBeWritten) {
      const named = entriesNamedIn(batch, result)
      // What becomes of the batches in flight decides how this one may be cut. It stays queued, and goes again alone.
      if (named.size > 0 && batch.queue.inFlight > 0) return
      if (named.size > 0) return accumulator.failEntries(batch, named, failureOf(batch, result, false))
    }
    if (batch.split !== 'rejoined' && (hasBadCall || (action === 'shrink' && batch.recordCount > 1))) {
      // A split shows whether the batch was written only if no earlier batch is unsettled. Otherwise resend it whole first.
      if (isSequenced && batch.mayBeWritten && batch.queue.first !== batch) return
      return hasBadCall ? this.#split(batch) : this.#shrink(batch, nowMs)
    }

    const failure = failureOf(batch, result)
    // Only another producer with the same id can have raised a plain producer's epoch, or opened a transaction under it.
    const isIdShared = errorCode === ErrorCode.INVALID_PRODUCER_EPOCH || errorCode === ErrorCode.INVALID_TXN_STATE
    if (isIdShared && batch.stamp !== null) source.stateLost?.(batch.stamp.id)
    accumulator.fail(batch, failure)
    if (action === 'producer-refused' && isSequenced) source.producerRefused(errorCode, failure)
    if (errorCode === ErrorCode.TOPIC_AUTHORIZATION_FAILED) source.writeDenied?.()
  }

  #failAsUnproven(batch: ProducerBatch): void {
    const { accumulator, sequences } = this.#options
    const what = `The leader of ${batch.queue} answered with an earlier offset than before, so it has lost its log`
    const failure = finalFailure('state-lost', `${what}, and may have taken this batch for another producer's`)
    const sequence = sequences.of(batch.queue)
    batch.raiseUncertainty(Uncertainty.MayBeWritten)
    // The answers to the batches in flight behind it cannot be trusted either.
    accumulator.failBatches(failure, (each) => each === batch || each.isInFlight, [batch.queue])
    sequence.invalidation = {
      failure,
      oldestFailsFrom: Uncertainty.TopicUnknown,
      laterFailFrom: Uncertainty.TopicUnknown,
    }
    sequence.closeEpoch()
  }

  /** Where the cluster refuses sequences, a batch that may be written is not sent again. Returns whether it has failed. */
  #failIfUnrepeatable(batch: ProducerBatch, error: Error): boolean {
    const { accumulator, allowsDuplicates } = this.#options
    if (batch.stamp !== null || !batch.mayBeWritten || batch.options.acks !== -1 || allowsDuplicates) return false
    const what = `${error.message}. The cluster takes no sequence numbers for ${batch.queue}, so a retry could duplicate`
    const advice = 'See health() and the log for what it refuses, or set "idempotent": false to retry all the same'
    const last = { error, retryCount: batch.retry.failedAttempts, retryTime: batch.retry.backoffMs }
    accumulator.fail(batch, exhaustion('not-deduplicated', what, advice, last))
    return true
  }

  #noteUnanswered(batch: ProducerBatch): void {
    const { sequences, metadata } = this.#options
    batch.raiseUncertainty(Uncertainty.Unanswered)
    sequences.source.batchUnanswered?.()
    sequences.of(batch.queue).stopPipelining()
    metadata.requestUpdate()
  }

  #retry(batch: ProducerBatch, { errorCode }: PartitionResult, nowMs: number): void {
    const { logger, retries } = this.#options
    const error = retries.errorFor(errorCode, nowMs)
    if (this.#failIfUnrepeatable(batch, error)) return
    // A transaction that follows another closely is routinely asked to wait.
    const isNews = batch.retry.failedAttempts === 0 && errorCode !== ErrorCode.CONCURRENT_TRANSACTIONS
    logger[isNews ? 'warn' : 'debug']('A batch was refused and will be tried again if its limits allow', {
      topic: batch.queue.topic.tracked.name,
      partition: batch.queue.partition,
      error: error.type,
    })
    retries.attemptFailed(batch, error, nowMs)
  }

  #shrink(batch: ProducerBatch, nowMs: number): void {
    const { topic } = batch.queue
    const knownBytes =
      topic.sizeRefusal !== null && nowMs < topic.sizeRefusal.untilMs ? topic.sizeRefusal.wireBytes : Infinity
    topic.sizeRefusal = { wireBytes: Math.min(batch.wireBytes, knownBytes), untilMs: nowMs + SIZE_REFUSAL_MS }
    topic.sharedBatchBytes = Math.min(topic.sharedBatchBytes, batch.sizeBytes >> 1)
    this.#split(batch)
  }

  #split(batch: ProducerBatch): void {
    this.#options.observer.batchSplit()
    this.#options.accumulator.splitInHalf(batch)
  }

  #resequence(batch: ProducerBatch, result: PartitionResult, nowMs: number): void {
    const { accumulator, sequences, retries, logger } = this.#options
    const { queue } = batch
    const sequence = sequences.of(queue)
    // If an earlier batch is unsettled, this batch's sequence was refused only because the earlier one is missing.
    // The batch stays queued, and goes again without a backoff.
    if (queue.first !== batch || sequence.invalidation !== null) return
    const isStateLost = result.errorCode !== ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    // A `logStartOffset` of -1 means that the partition moved before the broker could read it, so the answer proves nothing.
    if (result.errorCode === ErrorCode.UNKNOWN_PRODUCER_ID && result.logStartOffset < 0)
      return this.#retry(batch, result, nowMs)
    // The whole may be in the log after all. Sent again unchanged, it is recognised as a duplicate.
    if (batch.whole !== null && !isStateLost) return accumulator.rejoin(batch)

    const failure = failureOf(batch, result)
    // A transaction has no new epoch to move to. It may start its sequences again only if retention has deleted all of its records.
    const keepsEpoch = sequences.source.isAllOrNothing
    if (keepsEpoch) {
      const wasRetained = !isStateLost || sequence.lastAckedOffset >= result.logStartOffset
      if (wasRetained) return accumulator.fail(batch, failure)
    }
    // OUT_OF_ORDER_SEQUENCE_NUMBER proves that no answered attempt of the oldest batch was written, and nothing about
    // later batches. A broker that does not know the producer proves nothing at all.
    const oldestFailsFrom = isStateLost ? Uncertainty.TopicUnknown : Uncertainty.Unanswered
    sequence.invalidation = { failure, oldestFailsFrom, laterFailFrom: Uncertainty.TopicUnknown, keepsEpoch }
    if (isStateLost || !sequence.hasGap) sequences.source.stateLost?.((batch.stamp as Stamp).id)
    // If we failed an earlier batch, the refusal was expected and this batch goes again at once. Otherwise back off.
    if (sequence.hasGap) return
    if (!isStateLost) {
      logger.warn('The broker expected another sequence number: it may have lost acknowledged records', {
        topic: queue.topic.tracked.name,
        partition: queue.partition,
      })
    }
    retries.attemptFailed(batch, retries.errorFor(result.errorCode, nowMs), nowMs)
  }
}

/**
 * Whether the reply's append time is only this batch's own largest timestamp, and must not be reported as the broker's.
 * Kafka answers a duplicate with that, also on a topic that does not stamp on append.
 */
function isOwnDuplicate(batch: ProducerBatch, { logAppendTimeMs }: PartitionResult): boolean {
  return batch.mayBeWritten && BigInt(logAppendTimeMs) === batch.bytes?.readBigInt64BE(MAX_TIMESTAMP_OFFSET)
}

function ackOf(batch: ProducerBatch, result: PartitionResult): Ack {
  const { baseOffset, logAppendTimeMs, logStartOffset } = result
  return {
    baseOffset,
    logAppendTime: logAppendTimeMs === -1 || isOwnDuplicate(batch, result) ? '-1' : `${logAppendTimeMs}`,
    logStartOffset: `${logStartOffset}`,
  }
}

/** The entries that hold the records which the broker's reply names as bad. */
function entriesNamedIn({ entries }: ProducerBatch, { recordErrors }: PartitionResult): Set<BatchEntry> {
  const badIndexes = new Set(recordErrors.map(({ batchIndex }) => batchIndex))
  const hasBadRecord = ({ index, count }: BatchEntry): boolean => {
    for (let at = index; at < index + count; at++) if (badIndexes.has(at)) return true
    return false
  }
  return new Set(entries.filter(hasBadRecord))
}

function failureOf(
  batch: ProducerBatch,
  { errorCode, errorMessage, recordErrors }: PartitionResult,
  isShared = batch.entries.length > 1 || batch.whole !== null,
): Failure {
  const said = recordErrors[0]?.batchIndexErrorMessage ?? errorMessage
  let where = `The leader of ${batch.queue} refused a batch of ${batch.wireBytes} bytes`
  if (said) where += `: ${said.slice(0, MAX_BROKER_TEXT_LENGTH)}`
  const { action, advice } = verdictOf(errorCode)
  if ((action === 'bad-record' || action === 'retry-once') && isShared)
    where += ' (the bad record may be of another call in the batch)'
  const error = protocolError(errorCode)
  // The code is retriable by its kind, and this is how KafkaJS says that retrying did not help.
  const last = { error, retryCount: batch.retry.failedAttempts, retryTime: batch.retry.backoffMs }
  if (action === 'retry-once') return exhaustion('retries-exhausted', `${error.message}. ${where}`, advice, last)
  return refusal(error, where, advice, errorCode === ErrorCode.PRODUCER_FENCED ? 'fenced' : null)
}
