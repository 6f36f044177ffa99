/** Turns the user's options into settings: every default, and every check that needs no broker. */
import type { Interceptor, KafkaConfig, Logger, Partitioner, Serializer, WireProducerConfig } from '../../index.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { builtInOf, Partitioners } from '../partitioners/index.js'
import {
  MAX_SEQUENCED_IN_FLIGHT,
  type ClientSettings,
  type KeylessSettings,
  type ProducerSettings,
  type SendOptions,
} from '../common/settings.js'
import { INT32_MAX, invalidOption, Options, tlsOption } from './options.js'
import { DEFAULT_RETRY, retryFields } from './retry.js'
import { checkProducerKeys } from './unknown-keys.js'

const MIB = 1024 * 1024
/** Room for a batch header and one small record. */
const MIN_BUFFER_BYTES = 128
const MAX_BATCH_BYTES = 1024 * MIB

const CODECS = 'CompressionTypes.None, .GZIP, .Snappy, .LZ4 or .ZSTD'

/** Java's ranges, by codec. zstd's is the widest, so it applies when the default codec has no levels. */
const ZSTD_LEVELS = { codec: 'zstd', min: -131072, max: 22 }
const LEVELS: Record<number, typeof ZSTD_LEVELS | undefined> = {
  1: { codec: 'gzip', min: -1, max: 9 },
  3: { codec: 'lz4', min: 1, max: 17 },
}

function requestTimeoutMs(client: Options): number {
  // KafkaJS does not look at a timeout that it does not enforce, so 0 is a way to say "none".
  const unused = Number(client.given('requestTimeout')) <= 0 && !client.flag('enforceRequestTimeout', true)
  return (unused ? undefined : client.kafkajsPositive('requestTimeout')) ?? 30000
}

export function clientSettings(config: KafkaConfig, logger?: Logger): ClientSettings {
  const options = new Options(config, logger)
  const { brokers, sasl } = config
  // The value stays out of the message: it may be a password.
  if (sasl && typeof sasl !== 'object') throw invalidOption('sasl', 'an object with a mechanism', `a ${typeof sasl}`)
  const connectionTimeoutMs = options.kafkajsPositive('connectionTimeout')
  return {
    brokers,
    // KafkaJS sends a null id as null, which a broker takes for the empty string.
    clientId: config.clientId === null ? '' : (options.text('clientId') ?? 'kafkajs'),
    ssl: tlsOption(options),
    sasl: sasl || null,
    socketFactory: options.callback<KafkaConfig['socketFactory']>('socketFactory') ?? null,
    connectionTimeoutMs: connectionTimeoutMs ?? 1000,
    maxConnectionTimeoutMs: connectionTimeoutMs ?? 10000,
    authenticationTimeoutMs: options.kafkajsNonNegative('authenticationTimeout') || 10000,
    reauthenticationThresholdMs: options.kafkajsNonNegative('reauthenticationThreshold') ?? 10000,
    requestTimeoutMs: requestTimeoutMs(options),
    enforceRequestTimeout: options.flag('enforceRequestTimeout', true),
    retry: { ...DEFAULT_RETRY, ...retryFields(options) },
  }
}

function sendDefaults(options: Options, idempotent: boolean | undefined): SendOptions {
  const defaults = options.nested('sendDefaults')
  const acks = defaults.integer('acks', -1, 1, '-1 (all: every in-sync replica), 1 (the leader) or 0 (nobody)') ?? -1
  if (idempotent && acks !== -1) throw defaults.invalid('acks', 'only -1 when "idempotent" is true')
  return {
    acks,
    timeoutMs: Math.ceil(defaults.durationMs('timeout', 0) ?? 30000),
    compression: defaults.integer('compression', 0, 4, CODECS) ?? 0,
  }
}

function compressionLevel(options: Options, compression: number): number | null {
  const { codec, min, max } = LEVELS[compression] ?? ZSTD_LEVELS
  return options.integer('compressionLevel', min, max, `a whole number from ${min} to ${max} for ${codec}`) ?? null
}

/** Java's way to say "never block" is 0, which here would fail every topic's first send: it waits for metadata. */
function maxBlockMs(options: Options): number {
  const ms = options.durationMs('maxBlockMs', 0) ?? 60000
  if (ms > 0) return ms
  throw options.invalid(
    'maxBlockMs',
    'a time above 0, since a first send waits for metadata ("maxWaitingBytes": 0 refuses to wait for memory)',
  )
}

function deliveryTimeoutMs(options: Options, lingerMs: number, client: Options): number {
  const given = options.durationMs('deliveryTimeoutMs', 1)
  if (given === undefined) return Math.max(120000, lingerMs + requestTimeoutMs(client))
  if (given > lingerMs) return given
  throw options.invalid('deliveryTimeoutMs', `a number of milliseconds above "lingerMs" (${lingerMs})`)
}

/** An empty environment variable must not quietly undo the pin. */
function clusterId(options: Options): string | null {
  const id = options.text('clusterId')?.trim() ?? null
  if (id === '') throw options.invalid('clusterId', 'the id of a cluster, or "any"')
  return id
}

function core(options: Options): ProducerSettings['core'] {
  const given = options.given('core') ?? 'auto'
  if (given === 'auto' || given === 'native' || given === 'portable') return given
  throw options.invalid('core', '"auto", "native" or "portable"')
}

function interceptors(options: Options): Interceptor<unknown, unknown>[] {
  const list = options.given('interceptors') ?? []
  if (!Array.isArray(list)) throw options.invalid('interceptors', 'an array')
  return Array.from(list, (interceptor: unknown, index) => {
    const name = `interceptors[${index}]`
    const entry = new Options({ [name]: interceptor }, undefined)
    const hooks = entry.nested(name)
    if (['onSend', 'onAcknowledgement', 'close'].filter((hook) => hooks.callback(hook)).length === 0) {
      throw entry.invalid(name, 'an object with onSend, onAcknowledgement or close')
    }
    return interceptor as Interceptor<unknown, unknown>
  })
}

function partitioner(options: Options): Partitioner {
  const create = options.callback<() => Partitioner>('createPartitioner') ?? Partitioners.DefaultPartitioner
  const created: unknown = create()
  if (typeof created === 'function') return created as Partitioner
  throw invalidOption(
    'createPartitioner',
    'a function that returns the partitioner',
    `one that returned ${typeof created}`,
  )
}

function keyless(options: Options, lingerMs: number): KeylessSettings {
  return {
    stickyBytes: options.bytes('stickyBytes', 1) ?? null,
    isAdaptive: options.given('adaptivePartitioning') === undefined || options.flag('adaptivePartitioning', true),
    rack: options.text('preferredRack')?.trim() || null,
    // 0 is Java's "never". A batch that lingers is not waiting for its broker.
    stalledAfterMs: (options.durationMs('availabilityTimeoutMs', 0) || Infinity) + lingerMs,
  }
}

/** A custom partitioner places every record itself, so these would be ignored. */
function checkKeyless(settings: ProducerSettings, options: Options): void {
  if (builtInOf(settings.partitioner) !== null) return
  const accepts = 'a value only beside one of the built-in Partitioners'
  if (settings.keyless.rack !== null) throw options.invalid('preferredRack', accepts)
  if (settings.keyless.stalledAfterMs !== Infinity) throw options.invalid('availabilityTimeoutMs', accepts)
}

function checkIdempotentRetries(retries: number, logger: Logger): void {
  if (retries < 1) {
    throw new KafkaJSNonRetriableError('Idempotent producer must allow retries to protect against transient errors')
  }
  if (retries < Number.MAX_SAFE_INTEGER) {
    logger.warn(`"retry.retries" is ${retries}, so the idempotent producer may give up before a failover has ended`)
  }
}

/** `rootLogger` gets the warnings about the producer's options, and about the client's unknown keys. */
export function producerSettings<K, V>(
  kafkaConfig: KafkaConfig,
  config: WireProducerConfig<K, V> | undefined,
  rootLogger: Logger,
): ProducerSettings {
  const logger = rootLogger.namespace('Producer')
  const client = new Options(kafkaConfig, undefined)
  const options = new Options(config, logger)

  // An empty environment variable must not turn deduplication off.
  const idempotent = (options.given('idempotent') ?? '') === '' ? undefined : options.flag('idempotent', false)
  const ownRetry = retryFields(options)
  const retry = { ...retryFields(client), ...ownRetry }
  // The client's count is shared with consumers and admins, so a delivery timeout chosen for this producer outranks it.
  const attemptsCap = options.given('deliveryTimeoutMs') === undefined ? retry.retries : ownRetry.retries
  if (idempotent && attemptsCap !== undefined) checkIdempotentRetries(attemptsCap, logger)

  const transactionalId = options.given('transactionalId') ? options.text('transactionalId')! : null
  const mayUseSequences = idempotent !== false || transactionalId !== null
  const maxInFlightRequests = options.kafkajsPositive('maxInFlightRequests') ?? MAX_SEQUENCED_IN_FLIGHT
  const lingerMs = options.durationMs('lingerMs', 0) ?? 0
  const bufferMemory = options.bytes('bufferMemory', MIN_BUFFER_BYTES) ?? 64 * MIB
  const defaults = sendDefaults(options, idempotent)

  const settings: ProducerSettings = {
    retry: { ...DEFAULT_RETRY, ...retry },
    retriesAreCapped: attemptsCap !== undefined,
    clusterId: clusterId(options),
    idempotent,
    transactionalId,
    // Without an id KafkaJS never uses this timeout, whatever it is.
    transactionTimeoutMs:
      (transactionalId === null ? undefined : options.kafkajsPositive('transactionTimeout')) ?? 60000,
    allowAutoTopicCreation: options.flag('allowAutoTopicCreation', true),
    metadataMaxAgeMs: options.kafkajsNonNegative('metadataMaxAge') ?? 300000,
    metadataMaxIdleMs: options.durationMs('metadataMaxIdleMs', 1) ?? 300000,
    maxInFlightRequests: Math.min(maxInFlightRequests, mayUseSequences ? MAX_SEQUENCED_IN_FLIGHT : Infinity),
    lingerMs,
    batchSize: Math.min(options.bytes('batchSize', 0, MAX_BATCH_BYTES) ?? 262144, bufferMemory),
    bufferMemory,
    maxBlockMs: maxBlockMs(options),
    maxWaitingBytes: options.bytes('maxWaitingBytes', 0) ?? 256 * MIB,
    deliveryTimeoutMs: deliveryTimeoutMs(options, lingerMs, client),
    deliveryRetries: options.integer('deliveryRetries', 0, INT32_MAX, 'a whole number, 0 or more') ?? Infinity,
    maxRequestSize: options.bytes('maxRequestSize', 1, INT32_MAX) ?? null,
    sendDefaults: defaults,
    compressionLevel: compressionLevel(options, defaults.compression),
    core: core(options),
    retryBackoffMs: options.durationMs('retryBackoffMs', 0) ?? 100,
    connectionsMaxIdleMs: options.durationMs('connectionsMaxIdleMs', 1) ?? 540000,
    enableMetricsPush: options.flag('enableMetricsPush', true),
    keySerializer: options.callback<Serializer<unknown>>('keySerializer') ?? null,
    valueSerializer: options.callback<Serializer<unknown>>('valueSerializer') ?? null,
    interceptors: interceptors(options),
    keyless: keyless(options, lingerMs),
    // Last, so that the user's code runs only once every value has passed.
    partitioner: partitioner(options),
  }
  checkKeyless(settings, options)
  checkProducerKeys(kafkaConfig, config ?? {}, settings, logger)
  return settings
}
