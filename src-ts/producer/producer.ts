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
import { onAbort } from '../calls/abort-listener.js'
import { checkSignal, checkTimeoutMs, checkTopic, type CallOptions } from '../calls/arguments.js'
import { Interceptors } from '../calls/interceptors.js'
import type { SendPath } from '../calls/send-path.js'
import { WriteFailures } from '../calls/write-failures.js'
import { PRODUCER_EVENTS } from '../telemetry/events.js'
import type { SessionOptions } from './assembly.js'
import { KafkaProducer } from './kafka-producer.js'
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

type Request = Parameters<SendPath['send']>[1]

/** Node 20 has the symbol from 20.5 on, under this registered name. */
const ASYNC_DISPOSE: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')

export function createProducer<K, V>(options: ProducerOptions): WireProducer<K, V> {
  const { client, settings, userCodec, runtime = systemRuntime } = options
  const logger = options.logger.namespace('Producer')
  const interceptors = settings.interceptors.length === 0 ? null : new Interceptors(settings.interceptors, logger)
  const writeFailures = new WriteFailures(logger, runtime)
  const core: KafkaProducer = new KafkaProducer({
    client,
    settings,
    logger: options.logger,
    userCodec,
    runtime,
    store: options.store ?? chooseBatchStore(settings.core, logger),
    interceptors,
    writeFailures,
    subject: { clientId: client.clientId, producer: () => producer, clusterId: () => core.session.clusterId },
  })
  const { telemetry } = core

  /** Not async, since `Room` gives each writer only a few microtasks to go on. */
  function waitForRoom(): Promise<void> {
    try {
      return core.open().room.wait()
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async function flush(given?: { signal?: unknown }): Promise<void> {
    const signal = checkSignal(given?.signal)
    const aborted = (): Error => errorOf(finalFailure('aborted', 'The flush was aborted', '', signal?.reason))
    if (signal?.aborted) throw aborted()
    const startedAtMs = runtime.monotonicMs()
    await new Promise<void>((resolve, reject) => {
      const stopListening = signal && onAbort(signal, () => reject(aborted()))
      void core.flush().then(resolve).finally(stopListening)
    })
    telemetry.waited('flush', runtime.monotonicMs() - startedAtMs)
    writeFailures.throwIfAny()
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
      send: (request: Request, more?: CallOptions) => sendPath.send('send', request, more),
      sendBatch: (request: Request, more?: CallOptions) => sendPath.send('sendBatch', request, more),
      produce: (record, given) => sendPath.produce(record, given),
      async sendOffsets(given): Promise<void> {
        options.onOffsetsSent(await transaction.sendOffsets(given as UserOffsets, options.offsetsOfConsumer))
      },
      committedOffset: (asked) => transaction.committedOffset(asked),
      commit: () => transaction.commit(),
      abort: () => transaction.abort(),
      isActive: () => transaction.isActive,
    }
  }

  const producer: WireProducer<K, V> = {
    connect: (given?: unknown) => core.connect(given),
    disconnect: (given) => core.disconnect(given),
    [ASYNC_DISPOSE]: () => core.disconnect(undefined),
    isIdempotent: () => settings.idempotent ?? false,
    events: { ...PRODUCER_EVENTS },
    on: telemetry.on.bind(telemetry),
    logger: () => logger,
    send: (request: Request, more?: CallOptions) => core.session.sendPath.send('send', request, more),
    sendBatch: (request: Request, more?: CallOptions) => core.session.sendPath.send('sendBatch', request, more),
    produce: (record, given) => core.session.sendPath.produce(record, given),
    write(record, callback) {
      const { session } = core
      const send = session.sendPath.write(record, callback)
      return session.isOpen && session.room.admits(send)
    },
    encode(record) {
      const { encode } = require('../calls/encode.js') as typeof import('../calls/encode.js')
      return encode(record, interceptors, core.session.writer, runtime.wallMs())
    },
    options: Object.freeze({ clusterId: settings.clusterId, transactionalId: settings.transactionalId }),
    waitForRoom,
    flush,
    stream(streamOptions) {
      const { topic = '', acks, timeout, compression, timeoutMs } = streamOptions ?? {}
      checkTopic(topic)
      const given = { acks, timeout, compression, timeoutMs: checkTimeoutMs(timeoutMs) }
      // An invalid option throws here, and not at the first message.
      core.session.sendPath.readOptions(given)
      const { ProducerStream } = require('./stream.js') as typeof import('./stream.js')
      return new ProducerStream(topic, {
        write(record, callback) {
          const { session } = core
          const send = session.sendPath.write(record, callback, given)
          return { send, mayGoOn: session.isOpen && session.room.admits(send) }
        },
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
