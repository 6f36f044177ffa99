/**
 * The producer id of plain sends. Its epoch is bumped locally (KIP-360). Unless the user asked for idempotence, nothing
 * here is fatal: where the cluster or a topic refuses sequences, batches go without, one at a time for each partition.
 * Such a batch is not retried once it may be written, and sequences are tried again from time to time. An error that
 * can pass does not count as a refusal.
 */
import type { Logger } from '../../index.js'
import type { PartitionQueue, QueuedTopic } from '../accumulator/partition-queue.js'
import type { ProducerIdAndEpoch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { policyBackoffMs, retryBackoffMs } from '../common/backoff.js'
import {
  isRetriable,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSProtocolError,
  KafkaJSServerDoesNotSupportApiKey,
} from '../common/errors.js'
import { refusal, type Failure } from '../common/failure.js'
import type { Scheduler } from '../common/scheduler.js'
import type { ProducerSettings, RetryPolicy } from '../common/settings.js'
import { ASK_FOR_SEQUENCES_AGAIN_MS } from '../common/times.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import type { Network } from '../network/contract.js'
import type { RequestQueue } from '../network/request-queue.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { InitProducerId, Produce } from '../protocol/messages.js'
import type { ProducerIdSource } from './producer-id-source.js'

const WITHOUT_SEQUENCES = 'a send whose reply is lost fails as unknown, since a retry could duplicate it'
const MAX_EPOCH = 32767

export interface IdempotentProducerIdOptions {
  settings: Pick<ProducerSettings, 'idempotent' | 'transactionTimeoutMs' | 'retryBackoffMs'>
  accumulator: RecordAccumulator
  requests: RequestQueue
  network: Pick<Network, 'lostConnections'>
  metadata: Pick<ProducerMetadata, 'knowsAnyTopic'>
  scheduler: Scheduler
  logger: Logger
  random(): number
}

export class IdempotentProducerId implements ProducerIdSource {
  readonly transactionalId = null
  readonly maxProduceVersion = Produce.maxVersion
  readonly isAllOrNothing = false
  /** Set when an idempotent producer is fenced. Every send fails with it from then on. */
  fatalFailure: Failure | null = null
  readonly #options: IdempotentProducerIdOptions
  #id: ProducerIdAndEpoch | null = null
  /** While the cluster refuses an id: when to ask again, and whether batches wait for that answer. */
  #refused: { askAtMs: number; mayHaveChanged: boolean } | null = null
  /** The topics whose message format has no sequences, each with when to try a sequenced batch again. */
  readonly #unsequencedTopics = new Map<TrackedTopic, number>()
  readonly #warnedOf = new WeakSet<TrackedTopic>()
  #lostConnectionsAtGrant = 0
  /** The last epoch used under each discarded id. A wiped cluster can grant the same id again, after taking batches under it. */
  readonly #lastEpochs = new Map<bigint, number>()
  #isAcquiring = false
  #failures = 0

  constructor(options: IdempotentProducerIdOptions) {
    this.#options = options
  }

  /** Whether some sends are not deduplicated, although the user did not turn that off. */
  get isDegraded(): boolean {
    return this.#refused !== null || this.#unsequencedTopics.size > 0
  }

  /** For `connect()`, which gets the id of a producer that asked for idempotence. */
  async acquire(policy: RetryPolicy): Promise<void> {
    const { scheduler, random } = this.#options
    for (let retryCount = 0, retryTime = 0; ; retryCount++) {
      try {
        return await this.#request()
      } catch (error) {
        if (!isRetriable(error)) throw error
        if (retryCount >= policy.retries) {
          throw new KafkaJSNumberOfRetriesExceeded(error as Error, { retryCount, retryTime })
        }
      }
      retryTime = policyBackoffMs(policy, retryCount + 1, random)
      await scheduler.sleep(retryTime)
    }
  }

  idFor({ topic }: PartitionQueue): ProducerIdAndEpoch | 'not-idempotent' | 'pending' {
    if (this.#unsequencedTopics.size > 0 && this.#goesUnsequenced(topic.tracked)) return 'not-idempotent'
    if (this.#id !== null) return this.#id
    const { settings, scheduler } = this.#options
    if (settings.idempotent === false) return 'not-idempotent'
    const refused = this.#refused
    const mustWait = refused === null || refused.mayHaveChanged
    if (!this.#isAcquiring && (mustWait || scheduler.nowMs() >= refused.askAtMs)) void this.#acquireForBatches()
    return mustWait ? 'pending' : 'not-idempotent'
  }

  endEpoch(id: ProducerIdAndEpoch): void {
    if (id !== this.#id) return
    if (id.epoch < MAX_EPOCH) this.#id = { producerId: id.producerId, epoch: id.epoch + 1 }
    else this.discard()
  }

  tryEndEpoch(id: ProducerIdAndEpoch): boolean {
    this.endEpoch(id)
    return true
  }

  forget(topic: TrackedTopic): void {
    this.#unsequencedTopics.delete(topic)
  }

  /** The next batch gets a new id. */
  discard(): void {
    if (this.#id !== null) this.#lastEpochs.set(this.#id.producerId, this.#id.epoch)
    this.#id = null
  }

  stateLost({ producerId }: ProducerIdAndEpoch): void {
    if (producerId === this.#id?.producerId) this.discard()
  }

  /** After a lost connection, only a topic known from before can show that the brokers were wiped. Without one, assume so. */
  poll(): void {
    const { network, metadata } = this.#options
    if (this.#lostConnectionsAtGrant !== network.lostConnections && !metadata.knowsAnyTopic) this.discard()
  }

  producerRefused(errorCode: number, failure: Failure): void {
    const { settings, accumulator } = this.#options
    this.discard()
    if (settings.idempotent !== true) return
    if (errorCode === ErrorCode.PRODUCER_FENCED) this.fatalFailure = failure
    accumulator.failBatches(failure, (batch) => !batch.isInFlight)
  }

  sequencesRefused({ tracked }: QueuedTopic): boolean {
    const { settings, scheduler, logger } = this.#options
    if (settings.idempotent === true) return false
    this.#unsequencedTopics.set(tracked, scheduler.nowMs() + ASK_FOR_SEQUENCES_AGAIN_MS)
    // The topic's partitions drop their sequences, and must not start from 0 again under an epoch that they have used.
    if (this.#id !== null) this.endEpoch(this.#id)
    if (this.#warnedOf.has(tracked)) return true
    this.#warnedOf.add(tracked)
    const advice = 'Raise its message.format.version to 0.11.0 or later'
    logger.warn(`The topic "${tracked.name}" cannot store sequence numbers, so ${WITHOUT_SEQUENCES}. ${advice}`)
    return true
  }

  /** Write permission on any topic also permits a producer id. If an operator now grants Write, ask for an id before the next batch. */
  writeDenied(): void {
    if (this.#refused !== null) this.#refused.mayHaveChanged = true
  }

  #goesUnsequenced(topic: TrackedTopic): boolean {
    const untilMs = this.#unsequencedTopics.get(topic)
    if (untilMs !== undefined && this.#options.scheduler.nowMs() < untilMs) return true
    this.#unsequencedTopics.delete(topic)
    return false
  }

  async #request(): Promise<void> {
    const { requests, settings, logger } = this.#options
    const { response } = await requests.askAny({
      api: InitProducerId,
      build: () => ({ transactionalId: null, transactionTimeoutMs: settings.transactionTimeoutMs }),
    })
    const { errorCode, producerId, producerEpoch } = response
    if (errorCode !== 0) throw protocolError(errorCode)
    const epoch = Math.max(producerEpoch, (this.#lastEpochs.get(producerId) ?? -1) + 1)
    if (producerId < 0n || producerEpoch < 0 || epoch > MAX_EPOCH) throw protocolError(ErrorCode.UNKNOWN_SERVER_ERROR)
    if (this.#refused !== null) logger.info('The cluster has granted a producer id, so retries are deduplicated again')
    this.#id ??= { producerId, epoch }
    this.#lostConnectionsAtGrant = this.#options.network.lostConnections
    this.#refused = null
    this.#failures = 0
  }

  /** One attempt, and the wait after it. The sender starts another for as long as a batch needs an id. */
  async #acquireForBatches(): Promise<void> {
    const { scheduler, settings, random, accumulator } = this.#options
    this.#isAcquiring = true
    try {
      await this.#request()
    } catch (error) {
      if (isRefusal(error)) this.#takeRefusal(error as Error)
      else {
        if (this.#refused?.mayHaveChanged !== false)
          for (const { first } of accumulator.active) first?.noteError(error as Error)
        await scheduler.sleep(retryBackoffMs(settings.retryBackoffMs, ++this.#failures, random))
      }
    }
    this.#isAcquiring = false
    accumulator.markAllChanged()
    scheduler.wake()
  }

  #takeRefusal(error: Error): void {
    const { settings, logger, accumulator, scheduler } = this.#options
    const advice = 'Grant this client the IdempotentWrite permission on the cluster'
    if (settings.idempotent === true) {
      const failure = refusal(error, 'The cluster refused a producer id', `${advice}, or leave "idempotent" unset`)
      return accumulator.failBatches(failure, (batch) => !batch.isFrozen)
    }
    if (this.#refused === null) {
      logger.warn(`The cluster refused a producer id, so ${WITHOUT_SEQUENCES}. ${advice}`, {
        error: error.message,
      })
    }
    this.#refused = { askAtMs: scheduler.nowMs() + ASK_FOR_SEQUENCES_AGAIN_MS, mayHaveChanged: false }
  }
}

function isRefusal(error: unknown): boolean {
  if (error instanceof KafkaJSServerDoesNotSupportApiKey) return true
  return error instanceof KafkaJSProtocolError && error.code === ErrorCode.CLUSTER_AUTHORIZATION_FAILED
}
