/**
 * The object that `kafka.producer()` returns. As in KafkaJS it is plain, and none of its methods uses `this` or calls
 * another through it, so they can be destructured, spied on and wrapped. It outlives the sessions that do the work.
 */
import type { WireProducer, WireTransaction } from '../../index.js'
import type { BatchStore } from '../addon/batch-store.js'
import { chooseBatchStore } from '../addon/choose-core.js'
import { invalidType } from '../common/bytes.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { errorOf, finalFailure } from '../common/failure.js'
import { systemRuntime, type Runtime } from '../common/runtime.js'
import { Interceptors } from '../send/interceptors.js'
import { checkTopic, type UserOptions } from '../send/message.js'
import type { RecordCallback } from '../send/pending-record.js'
import type { SendPath, UserRecord } from '../send/send-path.js'
import { checkSignal, onAbort } from '../send/signal.js'
import { PRODUCER_EVENTS } from '../telemetry/events.js'
import type { SessionOptions } from './assembly.js'
import { KafkaProducer } from './kafka-producer.js'
import { createStream } from './stream.js'
import type { Transaction, UserOffsets } from './transaction.js'
import type { Transactor } from './transactor.js'

export interface ProducerOptions extends Pick<SessionOptions, 'client' | 'settings' | 'logger' | 'userCodec'> {
  /** The group's coordinator has accepted these offsets into a transaction. */
  onOffsetsSent(offsets: UserOffsets): void
  /** Adds to `sendOffsets`' argument the member id and generation of the consumer that read them. Throws to refuse. */
  offsetsOfConsumer?(given: UserOffsets): UserOffsets
  /** A simulation hands in its own. */
  runtime?: Runtime
  store?: BatchStore
}

type Argument<Method extends 'send' | 'sendBatch' | 'produce'> = Parameters<SendPath[Method]>[0]

/** Node 20 has the symbol from 20.5 on, under this registered name. */
const ASYNC_DISPOSE: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')

export function createProducer<K, V>(options: ProducerOptions): WireProducer<K, V> {
  const { client, settings, userCodec, runtime = systemRuntime } = options
  const logger = options.logger.namespace('Producer')
  const core: KafkaProducer = new KafkaProducer({
    client,
    settings,
    logger: options.logger,
    userCodec,
    runtime,
    store: options.store ?? chooseBatchStore(settings.core, logger),
    interceptors: settings.interceptors.length === 0 ? null : new Interceptors(settings.interceptors, logger),
    subject: { clientId: client.clientId, producer: () => producer, clusterId: () => core.session.clusterId },
  })
  const { telemetry } = core

  function write(record: UserRecord, callback?: RecordCallback, given?: UserOptions): boolean {
    const { session } = core
    const send = session.sendPath.write(record, callback, given)
    return session.isOpen && session.room.admits(send)
  }

  const waitForRoom = async (): Promise<void> => core.open().room.wait()

  async function flush(given?: { signal?: unknown }): Promise<void> {
    const signal = checkSignal(given?.signal)
    const aborted = (): Error => errorOf(finalFailure('aborted', 'The flush was aborted', '', signal?.reason))
    if (signal?.aborted) throw aborted()
    const startedAtMs = runtime.monotonicMs()
    await new Promise<void>((resolve, reject) => {
      const stopListening = signal && onAbort(signal, () => reject(aborted()))
      void core.session.flush().then(resolve).finally(stopListening)
    })
    telemetry.waited('flush', runtime.monotonicMs() - startedAtMs)
  }

  function transactor(): Transactor {
    if (settings.transactionalId === null) {
      throw new KafkaJSNonRetriableError('Must provide transactional id for transactional producer')
    }
    return core.open().transactor as Transactor
  }

  function handleOf(transaction: Transaction): WireTransaction<K, V> {
    const { sendPath } = transaction
    return {
      send: (request: Argument<'send'>) => sendPath.send(request),
      sendBatch: (request: Argument<'sendBatch'>) => sendPath.sendBatch(request),
      produce: (record, given) => sendPath.produce(record, given),
      async sendOffsets(given): Promise<void> {
        options.onOffsetsSent(await transaction.sendOffsets(given as UserOffsets, options.offsetsOfConsumer))
      },
      commit: () => transaction.commit(),
      abort: () => transaction.abort(),
      isActive: () => transaction.isActive,
    }
  }

  const producer: WireProducer<K, V> = {
    connect: () => core.connect(),
    disconnect: (given) => core.disconnect(given),
    [ASYNC_DISPOSE]: () => core.disconnect(undefined),
    isIdempotent: () => settings.idempotent ?? false,
    events: { ...PRODUCER_EVENTS },
    on: telemetry.on.bind(telemetry),
    logger: () => logger,
    send: (request: Argument<'send'>) => core.session.sendPath.send(request),
    sendBatch: (request: Argument<'sendBatch'>) => core.session.sendPath.sendBatch(request),
    produce: (record, given) => core.session.sendPath.produce(record, given),
    write: (record, callback) => write(record, callback),
    waitForRoom,
    flush,
    stream(streamOptions) {
      const { topic = '', acks, timeout, compression } = streamOptions ?? {}
      const given = { acks, timeout, compression }
      checkTopic(topic)
      core.session.sendPath.readOptions(given)
      return createStream(topic, {
        write: (record, callback) => write(record, callback, given),
        waitForRoom,
        hurry: () => void core.session.flush(),
      })
    },
    transaction: async () => handleOf(await transactor().begin()),
    async withTransaction(work) {
      if (typeof work !== 'function') throw invalidType('The argument of withTransaction()', 'a function', work)
      return transactor().run((transaction) => work(handleOf(transaction)))
    },
    async partitionsFor(topic) {
      checkTopic(topic)
      return core.open().partitionsFor(topic)
    },
    cluster: () => core.session.cluster,
    metrics: () => telemetry.metrics(),
    health: () => telemetry.health(),
  }
  return producer
}
