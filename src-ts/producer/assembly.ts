/**
 * Builds the parts of one session, and connects them. Plain sends get an accumulator, a sender and a send path, and
 * transactions a second set. Both share the memory, the waiting calls, the metadata, the network and the scheduler.
 */
import type { Logger, SendFailure } from '../../index.js'
import { Appender } from '../accumulator/appender.js'
import { BufferPool } from '../accumulator/buffer-pool.js'
import type { UserCodec } from '../accumulator/compressor.js'
import { RecordAccumulator } from '../accumulator/record-accumulator.js'
import type { BatchStore } from '../addon/batch-store.js'
import type { Runtime } from '../common/runtime.js'
import type { Scheduler } from '../common/scheduler.js'
import type { ClientSettings, ProducerSettings } from '../common/settings.js'
import { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import { MetadataUpdater } from '../metadata/updater.js'
import { NetworkClient } from '../network/client.js'
import { RequestQueue } from '../network/request-queue.js'
import { builtInOf } from '../partitioners/index.js'
import { IncompleteSends, type FailedSend } from '../send/incomplete-sends.js'
import type { Interceptors } from '../send/interceptors.js'
import { Router } from '../send/router.js'
import type { SendPathOptions } from '../send/send-path.js'
import { Serializing } from '../send/serializing.js'
import type { TraceSubject } from '../send/tracing.js'
import { WaitingSends } from '../send/waiting-sends.js'
import { IdempotentProducerId } from '../sender/idempotent-producer-id.js'
import { InFlightRequests } from '../sender/in-flight-requests.js'
import { Sender } from '../sender/sender.js'
import { Sequences } from '../sender/sequences.js'
import type { Telemetry } from '../telemetry/telemetry.js'
import { TransactionManager } from '../transactions/transaction-manager.js'

export interface SessionOptions {
  client: ClientSettings
  settings: ProducerSettings
  runtime: Runtime
  logger: Logger
  telemetry: Telemetry
  store: BatchStore
  interceptors: Interceptors | null
  subject: TraceSubject
  userCodec(compression: number): UserCodec | null
}

export interface ClusterListener {
  connectFailed(nodeId: number, error: Error): void
  metadataFetched(): void
}

export class Assembly {
  readonly network: NetworkClient
  readonly requests: RequestQueue
  readonly metadata: ProducerMetadata
  readonly updater: MetadataUpdater
  readonly pool: BufferPool
  readonly waiting: WaitingSends
  readonly inFlight: InFlightRequests
  readonly idempotentId: IdempotentProducerId
  readonly plain: SendPathOptions
  readonly transactional: { path: SendPathOptions; manager: TransactionManager } | null = null
  readonly senders: Sender[] = []
  readonly #telemetry: Telemetry
  readonly #scheduler: Scheduler

  constructor(options: SessionOptions, scheduler: Scheduler, listener: ClusterListener) {
    const { client, settings, runtime, telemetry: observer, store, interceptors, subject, userCodec } = options
    const { nowMs, wake } = scheduler
    const logger = options.logger.namespace('Producer')
    const random = (): number => runtime.random()
    // Each part takes, by name, those of these that it uses.
    const basics = { settings, runtime, scheduler, observer, logger, random, nowMs, wake }
    this.#telemetry = observer
    this.#scheduler = scheduler

    const network = (this.network = new NetworkClient({
      ...basics,
      client,
      logger: options.logger,
      clusterId: settings.clusterId,
      maxInFlightRequests: settings.maxInFlightRequests,
      connectionsMaxIdleMs: settings.connectionsMaxIdleMs,
      onConnectFailure: (nodeId, error) => scheduler.guard(() => listener.connectFailed(nodeId, error)),
      onClusterReplaced: () => this.#clusterReplaced(),
    }))
    const requests = (this.requests = new RequestQueue(network, scheduler))
    const forget = (topic: TrackedTopic): boolean => this.#forget(topic)
    const metadata = (this.metadata = new ProducerMetadata({
      settings,
      connectPolicy: client.retry,
      random,
      forget,
      onTopicLost: () => this.idempotentId.discard(),
    }))
    const pool = (this.pool = new BufferPool(store, settings, () => metadata.brokers.size))
    const inFlight = (this.inFlight = new InFlightRequests(network, metadata, observer))
    const serializing = new Serializing(settings)
    const shared = { ...basics, network, requests, metadata, pool, inFlight, serializing }
    const { allowAutoTopicCreation, transactionalId, transactionTimeoutMs, retryBackoffMs, batchSize } = settings
    this.updater = new MetadataUpdater({ ...shared, allowAutoTopicCreation, onFetched: listener.metadataFetched })
    const waiting = (this.waiting = new WaitingSends({ ...shared, obstacle: () => network.obstacle(null) }))

    const createAccumulator = (): RecordAccumulator =>
      new RecordAccumulator({
        ...shared,
        batchSize,
        createPartitioner: (load) => builtInOf(settings.partitioner)?.(load, { batchSize, random }) ?? null,
        onUnblocked: (waitedMs) => observer.waited('bufferpool-wait', waitedMs),
      })

    /** The sender of an accumulator, and what a `SendPath` needs to fill it. */
    const createPath = (
      accumulator: RecordAccumulator,
      sequences: Sequences,
      onFailure?: (send: FailedSend) => unknown,
    ): SendPathOptions => {
      const sender = new Sender({ ...shared, accumulator, sequences, userCodec })
      const appender = new Appender(accumulator, pool, settings, nowMs)
      const router = new Router({ ...shared, accumulator, appender })
      const incomplete = new IncompleteSends({ runtime, onFailure, onTelling: (error) => this.#countFailed(error) })
      this.senders.push(sender)
      const { holdupOf } = sender
      return { ...shared, accumulator, appender, router, incomplete, waiting, interceptors, subject, holdupOf }
    }

    const accumulator = createAccumulator()
    this.idempotentId = new IdempotentProducerId({ ...shared, accumulator })
    this.plain = createPath(accumulator, new Sequences(accumulator, this.idempotentId))
    if (transactionalId === null) return

    const ofTransactions = createAccumulator()
    const manager = new TransactionManager({
      ...shared,
      transactionalId,
      transactionTimeoutMs,
      retryBackoffMs,
      accumulator: ofTransactions,
      onSpoiled: (failure) => waiting.failAll(failure, path.router),
    })
    const spoil = (send: FailedSend): unknown =>
      manager.current?.phase === 'open' && manager.spoil(manager.current, send.error)
    const path = createPath(ofTransactions, manager.sequences, spoil)
    this.transactional = { path, manager }
  }

  /** The other cluster may have given the same producer id to someone else. */
  #clusterReplaced(): void {
    this.idempotentId.discard()
    for (const { sequences } of this.senders) sequences.loseAll()
    this.transactional?.manager.clusterReplaced()
    this.metadata.requestUpdate()
  }

  #forget(topic: TrackedTopic): boolean {
    this.#telemetry.topicForgotten(topic.name)
    this.idempotentId.forget(topic)
    for (const { accumulator } of this.senders) accumulator.forget(topic.name)
    return this.senders.every(({ sequences }) => sequences.forget(topic))
  }

  #countFailed({ results }: SendFailure): void {
    const counts = new Map<string, number>()
    for (const { topic, outcome } of results) if (outcome !== 'written') counts.set(topic, (counts.get(topic) ?? 0) + 1)
    for (const [topic, count] of counts)
      this.#telemetry.recordsFailed(this.metadata.isTracked(topic) ? topic : null, count)
    // A backlog of failures holds writers back, so its end may be news.
    this.#scheduler.wake()
  }
}
