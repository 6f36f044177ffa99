/**
 * Builds the parts of one session, and connects them. Plain sends have a lane of their own (an accumulator, a sender
 * and what fills them), and transactions a second. Both share the memory, the waiting calls, the metadata, the network
 * and the scheduler.
 */
import type { Logger, SendFailure } from '../../index.js'
import { Appender } from '../accumulator/appender.js'
import { BatchBlocks } from '../accumulator/batch-blocks.js'
import type { UserCodec } from '../accumulator/compressor.js'
import { ProducerMemory } from '../accumulator/producer-memory.js'
import { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { Slab } from '../accumulator/slab.js'
import type { BatchStore } from '../addon/batch-store.js'
import { abandon } from '../calls/abandon.js'
import { Cancellations } from '../calls/cancellations.js'
import { IncompleteSends, type FailedSend } from '../calls/incomplete-sends.js'
import type { Interceptors } from '../calls/interceptors.js'
import { Partitioning } from '../calls/partitioning.js'
import { RecordWriter } from '../calls/record-writer.js'
import { SendPath, type Gate } from '../calls/send-path.js'
import type { TraceSubject } from '../calls/tracing.js'
import { WaitingSends } from '../calls/waiting-sends.js'
import type { WriteFailures } from '../calls/write-failures.js'
import { bufferFull, type Failure } from '../common/failure.js'
import type { Runtime } from '../common/runtime.js'
import type { Scheduler } from '../common/scheduler.js'
import type { ClientSettings, ProducerSettings } from '../common/settings.js'
import { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import { MetadataUpdater } from '../metadata/updater.js'
import { NetworkClient } from '../network/client.js'
import { RequestQueue } from '../network/request-queue.js'
import { builtInOf } from '../partitioners/index.js'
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
  writeFailures: WriteFailures
  subject: TraceSubject
  userCodec(compression: number): UserCodec | null
}

export interface SessionListener {
  connectFailed(nodeId: number, error: Error): void
  metadataFetched(): void
  /** A caller is about to hear of this failure. */
  sendFailed(error: SendFailure): void
}

export interface Lane {
  readonly sender: Sender
  readonly cancellations: Cancellations
  /** The producer has one send path, and each transaction its own. `onFailure` hears of each call that fails on it. */
  createPath(gate: Gate, onFailure?: (send: FailedSend) => void): SendPath
}

export class Assembly {
  readonly logger: Logger
  readonly network: NetworkClient
  readonly requests: RequestQueue
  readonly metadata: ProducerMetadata
  readonly updater: MetadataUpdater
  readonly memory: ProducerMemory
  readonly slab: Slab
  readonly blocks: BatchBlocks
  readonly waiting: WaitingSends
  readonly writer: RecordWriter
  readonly inFlight: InFlightRequests
  readonly idempotentId: IdempotentProducerId
  readonly plain: Lane
  readonly transactional: (Lane & { readonly manager: TransactionManager }) | null
  /** For what concerns both lanes alike. */
  readonly senders: readonly Sender[]
  readonly #options: SessionOptions
  readonly #scheduler: Scheduler
  readonly #listener: SessionListener
  readonly #partitioning: Partitioning
  readonly #bufferFull: Failure

  constructor(options: SessionOptions, scheduler: Scheduler, listener: SessionListener) {
    const { client, settings, runtime, telemetry: observer, store } = options
    const { clusterId, maxInFlightRequests, connectionsMaxIdleMs, allowAutoTopicCreation, maxBlockMs } = settings
    const random = this.#random
    const logger = (this.logger = options.logger.namespace('Producer'))
    this.#options = options
    this.#scheduler = scheduler
    this.#listener = listener
    this.#bufferFull = bufferFullOf(settings)

    const network = (this.network = new NetworkClient({
      client,
      clusterId,
      maxInFlightRequests,
      connectionsMaxIdleMs,
      runtime,
      observer,
      logger: options.logger,
      nowMs: scheduler.nowMs,
      wake: scheduler.wake,
      onConnectFailure: (nodeId, error) => scheduler.guard(() => listener.connectFailed(nodeId, error)),
      onClusterReplaced: () => this.#clusterReplaced(),
    }))
    const requests = (this.requests = new RequestQueue(network, scheduler))
    const metadata = (this.metadata = new ProducerMetadata({
      settings,
      connectPolicy: client.retry,
      random,
      forget: (topic) => this.#forget(topic),
      onTopicLost: () => {
        this.idempotentId.discard()
        this.transactional?.manager.distrustId('A topic in use was deleted, or the brokers were wiped')
      },
    }))
    const onFetched = listener.metadataFetched
    this.updater = new MetadataUpdater({
      metadata,
      network,
      requests,
      scheduler,
      runtime,
      logger,
      allowAutoTopicCreation,
      onFetched,
    })
    this.inFlight = new InFlightRequests(network, metadata, observer, maxInFlightRequests)

    const memory = (this.memory = new ProducerMemory(settings))
    const slab = (this.slab = new Slab(store, memory))
    this.blocks = new BatchBlocks(store, slab)
    this.writer = new RecordWriter(settings)
    this.#partitioning = new Partitioning(settings, metadata)
    this.waiting = new WaitingSends({
      memory,
      slab,
      metadata,
      scheduler,
      observer,
      maxBlockMs,
      hasCustomPartitioner: this.#partitioning.isCustom,
      refuseForMemory: this.#refuseForMemory,
      obstacle: () => network.obstacle(null),
    })

    const accumulator = this.#createAccumulator()
    this.idempotentId = new IdempotentProducerId({
      settings,
      accumulator,
      requests,
      network,
      metadata,
      scheduler,
      logger,
      random,
    })
    this.plain = this.#createLane(accumulator, new Sequences(accumulator, this.idempotentId))
    this.transactional = this.#createTransactionalLane()
    this.senders = this.transactional === null ? [this.plain.sender] : [this.plain.sender, this.transactional.sender]
  }

  readonly #random = (): number => this.#options.runtime.random()

  readonly #refuseForMemory = (): Failure => {
    this.#options.telemetry.bufferExhausted(1)
    return this.#bufferFull
  }

  #createAccumulator(): RecordAccumulator {
    const { blocks, memory, slab, metadata } = this
    const { settings } = this.#options
    const options = {
      batchSize: settings.batchSize,
      keyless: settings.keyless,
      random: this.#random,
      nowMs: this.#scheduler.nowMs,
      rackOf: (nodeId: number) => metadata.brokers.get(nodeId)?.rack ?? null,
    }
    const createBuiltIn = builtInOf(settings.partitioner)
    return new RecordAccumulator({
      blocks,
      memory,
      slab,
      metadata,
      settings,
      createPartitioner: (load) => createBuiltIn?.(load, options) ?? null,
    })
  }

  #createTransactionalLane(): Assembly['transactional'] {
    const { transactionalId, transactionTimeoutMs, retryBackoffMs } = this.#options.settings
    if (transactionalId === null) return null
    const accumulator = this.#createAccumulator()
    const manager = new TransactionManager({
      transactionalId,
      transactionTimeoutMs,
      retryBackoffMs,
      accumulator,
      network: this.network,
      requests: this.requests,
      scheduler: this.#scheduler,
      observer: this.#options.telemetry,
      random: this.#random,
      onSpoiled: (failure) => this.waiting.failAll(failure, accumulator),
    })
    return { ...this.#createLane(accumulator, manager.sequences), manager }
  }

  #createLane(accumulator: RecordAccumulator, sequences: Sequences): Lane {
    const { blocks, slab, memory, inFlight, metadata, network, waiting, writer, logger } = this
    const {
      settings,
      runtime,
      telemetry: observer,
      store,
      userCodec,
      interceptors,
      writeFailures,
      subject,
    } = this.#options
    const scheduler = this.#scheduler
    const { nowMs, wake } = scheduler
    const random = this.#random
    const sender = new Sender({
      accumulator,
      sequences,
      blocks,
      slab,
      inFlight,
      metadata,
      network,
      scheduler,
      runtime,
      settings,
      observer,
      logger,
      random,
      userCodec,
    })
    const { holdupOf, isSilent } = sender
    const onGivenUp = (nodeId: number | null): void => network.callerGaveUp(nodeId)
    const cancellations = new Cancellations({
      nowMs,
      abandon: (sends, what, cause) =>
        abandon({ accumulator, waiting, scheduler, holdupOf, onGivenUp }, sends, what, cause),
    })
    const pathOptions = {
      accumulator,
      appender: new Appender({ accumulator, memory, slab, store, settings, nowMs, isSilent }),
      cancellations,
      interceptors,
      partitioning: this.#partitioning,
      slab,
      waiting,
      writer,
      writeFailures,
      settings,
      runtime,
      subject,
      refuseForMemory: this.#refuseForMemory,
      wake,
    }
    const onTelling = (error: SendFailure): void => this.#countFailed(error)
    const createPath: Lane['createPath'] = (gate, onFailure) =>
      new SendPath(pathOptions, gate, new IncompleteSends({ memory, runtime, onFailure, onTelling }))
    return { sender, cancellations, createPath }
  }

  /** The other cluster may have given the same producer id to someone else. */
  #clusterReplaced(): void {
    this.idempotentId.discard()
    for (const { sequences } of this.senders) sequences.loseAll()
    this.transactional?.manager.distrustId('Another cluster has taken over')
    this.metadata.requestUpdate()
  }

  #forget(topic: TrackedTopic): boolean {
    this.#options.telemetry.topicForgotten(topic.name)
    this.idempotentId.forget(topic)
    for (const { accumulator } of this.senders) accumulator.forget(topic.name)
    return this.senders.every(({ sequences }) => sequences.forget(topic))
  }

  #countFailed(error: SendFailure): void {
    const { results } = error
    let count = 0
    // The results come topic by topic.
    for (let i = 0; i < results.length; i++) {
      const { topic, outcome } = results[i]
      if (outcome !== 'written') count++
      if (count === 0 || results[i + 1]?.topic === topic) continue
      this.#options.telemetry.recordsFailed(this.metadata.isTracked(topic) ? topic : null, count)
      count = 0
    }
    this.#listener.sendFailed(error)
  }
}

function bufferFullOf({ bufferMemory, maxWaitingBytes }: ProducerSettings): Failure {
  if (maxWaitingBytes === 0) return bufferFull(`"bufferMemory" is ${bufferMemory}, and "maxWaitingBytes" is 0`)
  return bufferFull(`the sends that wait have reached "maxWaitingBytes" (${maxWaitingBytes})`)
}
