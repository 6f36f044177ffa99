/**
 * Carries transactions through their coordinator, one request at a time. No step here has a timeout: a caller may
 * stop waiting, but a commit that was begun is never turned into an abort.
 */
import type { PartitionQueue } from '../accumulator/partition-queue.js'
import type { ProducerBatch, ProducerIdAndEpoch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { KafkaJSError, messageOf } from '../common/errors.js'
import { errorOf, finalFailure, refusal, type Failure } from '../common/failure.js'
import { ErrorCode as E, protocolError } from '../protocol/error-codes.js'
import { Produce } from '../protocol/messages.js'
import { verdictOf } from '../sender/produce-errors.js'
import type { ProducerIdSource } from '../sender/producer-id-source.js'
import { Sequences } from '../sender/sequences.js'
import { Coordinator, type Setback, type Errand } from './coordinator.js'
import * as requests from './requests.js'
import { TransactionState } from './state.js'
import { TransactionalId, type TransactionalIdOptions } from './transactional-id.js'

const FATAL: number[] = [
  E.INVALID_PRODUCER_EPOCH,
  E.PRODUCER_FENCED,
  E.INVALID_TXN_STATE,
  E.INVALID_PRODUCER_ID_MAPPING,
  E.INVALID_TRANSACTION_TIMEOUT,
  E.UNSUPPORTED_VERSION,
  E.UNSUPPORTED_FOR_MESSAGE_FORMAT,
  E.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  E.CLUSTER_AUTHORIZATION_FAILED,
]
/** A group's coordinator writes offsets as a leader writes records, so its refusals mean what they do for Produce. */
const ABORTABLE_ON_WRITE: number[] = [E.INVALID_PRODUCER_EPOCH, E.INVALID_TXN_STATE]
const ABORTABLE_ON_COMMIT: number[] = [E.TRANSACTION_ABORTABLE, E.UNKNOWN_PRODUCER_ID]

/**
 * In version 2, a broker sits on a Produce for 20 ms if it comes while the last transaction's markers are being
 * written. On a fast cluster they are done this long after that transaction's end was asked for (benchmark `transaction`).
 */
const MARKERS_MS = 2

/** The halves of a split batch have stamps before they are sent. */
function isUnsent(batch: ProducerBatch): boolean {
  return !batch.isFrozen || batch.sentCount === 0
}

export interface TransactionManagerOptions extends TransactionalIdOptions {
  accumulator: RecordAccumulator
  /** The transaction can no longer commit, so its calls that are not yet in batches must fail. */
  onSpoiled(failure: Failure): void
}

export class TransactionManager implements ProducerIdSource {
  readonly transactionalId: string
  readonly isAllOrNothing = true
  readonly sequences: Sequences
  readonly id: TransactionalId
  /** The latest transaction, over or not. */
  current: TransactionState | null = null
  readonly #options: TransactionManagerOptions
  readonly #groups = new Map<string, Coordinator>()
  #lastStep: Promise<unknown> = Promise.resolve()
  #onDrained: (() => void) | null = null
  #awaitsMarkers = false

  constructor(options: TransactionManagerOptions) {
    this.#options = options
    this.transactionalId = options.transactionalId
    this.id = new TransactionalId(options)
    this.sequences = new Sequences(options.accumulator, this)
    options.accumulator.onFailure((batch, failure) => this.#batchFailed(batch, failure))
  }

  /** Why a coordinator is being asked again, if one is. */
  get setback(): Setback | null {
    return [this.id.coordinator, ...this.#groups.values()].find(({ setback }) => setback !== null)?.setback ?? null
  }

  get maxProduceVersion(): number {
    return this.id.isVersion2 ? Produce.maxVersion : requests.VERSION_2_PRODUCE - 1
  }

  /** After `id.prepare()`, with no other transaction under way. */
  open(): TransactionState {
    return (this.current = new TransactionState(this.id.isVersion2))
  }

  /** What a transaction that cannot commit gives to its remaining sends, and to `commit()`. */
  failureOf({ cause }: TransactionState): Failure {
    if (this.id.fatalFailure !== null) return this.id.fatalFailure
    if (cause === null) return finalFailure('transaction-aborted', 'The transaction was aborted')
    const what = `The transaction cannot commit, because of an earlier failure (${messageOf(cause)})`
    return finalFailure('transaction-aborted', what, 'Call abort(), then begin another', cause)
  }

  spoil(transaction: TransactionState, cause: unknown): void {
    if (transaction.spoil(cause)) this.#options.scheduler.wake()
  }

  /** Before and after each drain: what a spoiled transaction has not sent is failed, and never sent. */
  poll(): void {
    if (this.current?.phase !== 'abortable') return
    const failure = this.failureOf(this.current)
    const { accumulator, onSpoiled } = this.#options
    onSpoiled(failure)
    accumulator.failBatches(failure, (batch) => isUnsent(batch) || this.id.fatalFailure !== null)
    if (!accumulator.hasBatches) this.#onDrained?.()
  }

  idFor(queue: PartitionQueue): ProducerIdAndEpoch | 'pending' {
    const transaction = this.current
    if (transaction?.phase !== 'open' || this.#awaitsMarkers) return 'pending'
    if (transaction.isVersion2 || transaction.added.has(queue)) return this.#holder
    if (transaction.toAdd.size === 0) this.#inTurn(() => this.#addPartitions(transaction)).catch(() => {})
    transaction.toAdd.add(queue)
    return 'pending'
  }

  endEpoch(id: ProducerIdAndEpoch): void {
    if (id !== this.id.holder || this.current === null) return
    this.distrustId('A topic of the transaction was deleted and created again')
  }

  /** The epoch cannot change within a transaction, so the answer is yes only from the next one on. */
  tryEndEpoch(id: ProducerIdAndEpoch): boolean {
    if (id !== this.id.holder) return true
    this.id.needsNewEpoch ||= this.id.canBumpEpoch
    return false
  }

  producerRefused(errorCode: number): void {
    this.id.giveUp(errorCode, 'take its records')
  }

  /** The brokers may know nothing of the open transaction, and may have given its producer id to someone else. */
  distrustId(sign: string): void {
    this.id.needsNewEpoch = true
    if (this.current !== null) this.spoil(this.current, new KafkaJSError(sign))
  }

  batchSent(): void {
    if (this.current?.isVersion2) this.current.isStarted = 'yes'
  }

  /** The lost request could still arrive during the next transaction, and a new epoch makes the leader refuse it. */
  batchUnanswered(): void {
    this.id.needsNewEpoch = true
  }

  #batchFailed(batch: ProducerBatch, failure: Failure): void {
    if (batch.stamp !== null) {
      this.id.needsNewEpoch = true
      // The batch's sequences can neither be reused nor left behind, since this broker gives out no new epoch.
      if (batch.mayBeWritten && !this.id.canBumpEpoch) this.id.fatalFailure ??= failure
    }
    if (this.current?.phase === 'open') this.spoil(this.current, errorOf(failure))
  }

  coordinatorOf(groupId: string): Coordinator {
    const group = this.#groups.get(groupId) ?? new Coordinator(this.#options, 'group', groupId)
    this.#groups.set(groupId, group)
    return group
  }

  /** A failure spoils the transaction, and is thrown. */
  sendOffsets(transaction: TransactionState, offsets: requests.GroupOffsets): Promise<void> {
    const { groupId } = offsets
    const group = this.coordinatorOf(groupId)
    return this.#inTurn(async () => {
      const { isVersion2 } = transaction
      if (!isVersion2) await this.#step(transaction, this.id.coordinator, requests.addOffsets(this.#holder, groupId))
      await this.#step(transaction, group, requests.commitOffsets(this.#holder, offsets, isVersion2))
    })
  }

  /** Every send of the transaction has settled. If this throws and the phase is `committing`, the outcome is unknown. */
  commit(transaction: TransactionState): Promise<void> {
    return this.#inTurn(async () => {
      if (transaction.phase === 'committed') return
      if (transaction.phase !== 'open' && transaction.phase !== 'committing') {
        throw errorOf(this.failureOf(transaction))
      }
      transaction.moveTo('committing')
      await this.#end(transaction, true)
      transaction.moveTo('committed')
    })
  }

  abort(transaction: TransactionState): Promise<void> {
    this.spoil(transaction, null)
    return this.#inTurn(async () => {
      if (transaction.phase === 'abortable') await this.#drained(transaction)
      if (transaction.phase === 'aborted') return
      transaction.moveTo('aborting')
      await this.#end(transaction, false)
      transaction.moveTo('aborted')
    })
  }

  /** The producer is closed, and its batches have been failed. */
  close(): void {
    this.#onDrained?.()
  }

  get #holder(): requests.Holder {
    return this.id.holder as requests.Holder
  }

  #inTurn<T>(step: () => Promise<T>): Promise<T> {
    const result = this.#lastStep.then(step)
    this.#lastStep = result.catch(() => {})
    return result
  }

  /** Fails the calls that still wait, and resolves when the batches that were sent are done. */
  async #drained(transaction: TransactionState): Promise<void> {
    this.#options.onSpoiled(this.failureOf(transaction))
    if (this.#options.accumulator.hasBatches) await new Promise<void>((resolve) => (this.#onDrained = resolve))
    this.#onDrained = null
  }

  async #addPartitions(transaction: TransactionState): Promise<void> {
    while (transaction.toAdd.size > 0) {
      const queues = [...transaction.toAdd]
      await this.#step(transaction, this.id.coordinator, requests.addPartitions(this.#holder, queues))
      for (const queue of queues) {
        transaction.toAdd.delete(queue)
        transaction.added.add(queue)
        queue.markChanged()
      }
      this.#options.scheduler.wake()
    }
  }

  /** A request that adds something to an open transaction. */
  async #step<Request, Response>(
    transaction: TransactionState,
    coordinator: Coordinator,
    errand: Errand<Request, Response>,
  ): Promise<void> {
    if (transaction.phase !== 'open') throw errorOf(this.failureOf(transaction))
    try {
      const { errorCode } = await coordinator.ask({
        ...errand,
        isWanted: () => transaction.phase === 'open',
        onOutcomeUnknown: (isUnanswered) => {
          transaction.mayHaveStarted()
          this.id.needsNewEpoch ||= isUnanswered
        },
      })
      if (errorCode === 0) return void (transaction.isStarted = 'yes')
      transaction.mayHaveStarted()
      if (coordinator !== this.id.coordinator && ABORTABLE_ON_WRITE.includes(errorCode)) {
        this.id.needsNewEpoch = true
        throw errorOf(
          refusal(protocolError(errorCode), "The group's coordinator refused the offsets", verdictOf(errorCode).advice),
        )
      }
      if (errorCode === E.UNKNOWN_PRODUCER_ID) this.id.needsNewEpoch = true
      const isFatal = FATAL.includes(errorCode) || (errorCode === E.UNKNOWN_PRODUCER_ID && !this.id.canBumpEpoch)
      throw isFatal ? errorOf(this.id.giveUp(errorCode, 'add to the transaction')) : protocolError(errorCode)
    } catch (error) {
      this.spoil(transaction, error)
      throw error
    }
  }

  async #end(transaction: TransactionState, commits: boolean): Promise<void> {
    const { id } = this
    if (id.fatalFailure !== null) throw errorOf(id.fatalFailure)
    if (transaction.isStarted !== 'no') {
      if (transaction.isVersion2) this.#pauseForMarkers()
      const { errorCode, response } = await id.coordinator.ask({
        ...requests.endTransaction(this.#holder, commits, transaction.isVersion2),
        onOutcomeUnknown(isUnanswered) {
          transaction.mayHaveEnded = true
          // In version 1 that copy could arrive late and end the next transaction, unless the epoch has moved on.
          id.needsNewEpoch ||= isUnanswered
        },
      })
      // A repeated abort may get -1 from Redpanda, which has nothing left to abort, or INVALID_TXN_STATE, if a late copy
      // of an InitProducerId made the coordinator forget the first attempt. A new epoch ends whatever there is.
      const isRepeatedAbort = transaction.mayHaveEnded && !commits && id.canBumpEpoch
      const isInvalidState = errorCode === E.INVALID_TXN_STATE
      const endsByNewEpoch = isRepeatedAbort && (isInvalidState || errorCode === E.UNKNOWN_SERVER_ERROR)
      const hadNothingToEnd = endsByNewEpoch || (isInvalidState && transaction.isStarted === 'maybe')
      id.needsNewEpoch ||= endsByNewEpoch
      if (errorCode !== 0 && !hadNothingToEnd) throw this.#endRefused(transaction, commits, errorCode)
      if (response !== null && response.producerId >= 0n && errorCode === 0) {
        id.adopt({ producerId: response.producerId, epoch: response.producerEpoch })
      }
    }
    if (!id.needsNewEpoch) return
    if (id.canBumpEpoch) id.prepare().catch(() => {})
    else {
      this.sequences.rewind()
      id.needsNewEpoch = false
    }
  }

  #pauseForMarkers(): void {
    this.#awaitsMarkers = true
    this.#options.scheduler.after(MARKERS_MS, () => {
      this.#awaitsMarkers = false
      this.#options.accumulator.markAllChanged()
    })
  }

  #endRefused(transaction: TransactionState, commits: boolean, errorCode: number): unknown {
    const step = commits ? 'commit' : 'abort'
    // In version 2 this is how a commit learns that the coordinator has timed the transaction out.
    const hasTimedOut = errorCode === E.INVALID_TXN_STATE && transaction.isVersion2
    // The timeout shows that it has not ended otherwise, since a commit that had gone through would be confirmed again.
    if (hasTimedOut) transaction.mayHaveEnded = false
    const isAbortable = ABORTABLE_ON_COMMIT.includes(errorCode) || hasTimedOut
    if (!isAbortable && !FATAL.includes(errorCode)) {
      // An unexplained error is neither a commit nor a refusal. Only asking again can tell.
      transaction.mayHaveEnded = true
      this.id.needsNewEpoch = true
      return errorOf(refusal(protocolError(errorCode), `The coordinator did not confirm the ${step}`, ''))
    }
    const canAbort = isAbortable && commits && !transaction.mayHaveEnded && this.id.canBumpEpoch
    const error = canAbort ? protocolError(errorCode) : errorOf(this.id.giveUp(errorCode, step))
    if (commits && !transaction.mayHaveEnded) {
      transaction.moveTo('abortable')
      transaction.cause = error
      this.id.needsNewEpoch = true
    }
    return error
  }
}
