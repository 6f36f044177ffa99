/** The settings that become the config of `kafka.producer()`. */
import type { WireProducerConfig } from '../../index.js'
import { LIBRDKAFKA_PARTITIONERS, Partitioners } from '../partitioners/index.js'
import { onlyInCode } from './leftovers.js'
import { INT32_MAX, withoutUndefined, type Source } from './source.js'

const ACKS = ['acks', 'request.required.acks']
const CODEC = ['compression.type', 'compression.codec']
const CODECS = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 }
const LINGER = ['linger.ms', 'queue.buffering.max.ms']
const RETRIES = ['retries', 'message.send.max.retries']

/** The largest `batchSize`. */
const MAX_BATCH_BYTES = 2 ** 30
/** Java's default `batch.size`, which is also how much its partitioner gives a partition at a time. */
const JAVA_BATCH_BYTES = 16384
/** librdkafka's default for `topic.metadata.refresh.interval.ms`. */
const LIBRDKAFKA_REFRESH_MS = 300_000

const JAVA_PARTITIONERS = new Map([
  ['org.apache.kafka.clients.producer.internals.defaultpartitioner', Partitioners.StickyPartitioner],
  ['org.apache.kafka.clients.producer.uniformstickypartitioner', Partitioners.UniformStickyPartitioner],
  ['org.apache.kafka.clients.producer.roundrobinpartitioner', Partitioners.RoundRobinPartitioner],
])

/** For a setting where 0 or -1 turns a limit off. */
function orUnlimited(value: number | undefined): number | undefined {
  return value !== undefined && value <= 0 ? INT32_MAX : value
}

/** librdkafka takes a fraction. `1.000` is refused, since it may mean a thousand. */
function readLinger(source: Source): number | undefined {
  const text = source.text(LINGER) ?? ''
  return source.dialect === 'librdkafka' && /^(\d+\.\d{1,2}|0?\.\d+)$/.test(text)
    ? Math.round(Number(text))
    : source.integer(LINGER)
}

/** `compressionLevel` has Java's scales. -1 is a level of zstd, and stands for the default of the others. */
function javaLevel(source: Source, compression: number | undefined): number | undefined {
  if (compression === CODECS.zstd) return source.integer('compression.zstd.level', -131072)
  if (compression !== CODECS.gzip && compression !== CODECS.lz4) return undefined
  const level = source.integer(compression === CODECS.gzip ? 'compression.gzip.level' : 'compression.lz4.level', -1)
  return level === -1 ? undefined : level
}

/** librdkafka hands its one level, from 0 to 12, to the codec's own library. */
function librdkafkaLevel(source: Source, compression: number | undefined): number | undefined {
  if (compression === undefined || compression === CODECS.none || compression === CODECS.snappy) return undefined
  const level = source.integer('compression.level', -1, 12) ?? -1
  if (level === -1) return undefined
  // zlib's 0 stores without compressing, which Java's scale lacks. zstd's 0 is its default.
  if (compression === CODECS.gzip) return Math.min(Math.max(level, 1), 9)
  if (compression === CODECS.zstd) return level || undefined
  // Below 3 is lz4's fast compressor. On Java's scale that is the default, 9, and all others are the slow one.
  if (level < 3) return undefined
  return level === 9 ? 8 : level
}

/** `metadata.max.age.ms` only bounds librdkafka's cache, so it can hasten a refresh but not put one off. */
function librdkafkaMetadataAge(source: Source): number | undefined {
  const refreshMs = orUnlimited(source.integer('topic.metadata.refresh.interval.ms', -1))
  const cacheMs = source.integer('metadata.max.age.ms')
  return cacheMs === undefined ? refreshMs : Math.min(cacheMs, refreshMs ?? LIBRDKAFKA_REFRESH_MS)
}

function javaPartitioner(source: Source): WireProducerConfig['createPartitioner'] {
  const className = source.text('partitioner.class')
  // Beside any class, `partitioner.ignore.keys` has no effect in Java.
  if (className === undefined) {
    const ignoresKeys = source.boolean('partitioner.ignore.keys')
    return ignoresKeys ? Partitioners.UniformStickyPartitioner : Partitioners.StickyPartitioner
  }
  return (
    JAVA_PARTITIONERS.get(className.toLowerCase()) ??
    source.refuse('partitioner.class', onlyInCode('createPartitioner'))
  )
}

/** Java applies these only without a `partitioner.class`, and the timeout only with adaptive partitioning. */
function javaKeyless(source: Source): WireProducerConfig {
  const stickyBytes = source.text('batch.size') === undefined ? JAVA_BATCH_BYTES : undefined
  if (source.text('partitioner.class') !== undefined) return { stickyBytes }
  const isAdaptive = source.boolean('partitioner.adaptive.partitioning.enable')
  return {
    stickyBytes,
    adaptivePartitioning: isAdaptive,
    availabilityTimeoutMs: isAdaptive === false ? undefined : source.integer('partitioner.availability.timeout.ms'),
    preferredRack: source.boolean('partitioner.rack.aware') ? source.required('client.rack') : undefined,
  }
}

/** Both clients let the longest wait cap the first. The growth of later waits has no option here. */
function readBackoff(source: Source): number | undefined {
  const [firstMs, longestMs] = [source.integer('retry.backoff.ms'), source.integer('retry.backoff.max.ms')]
  if (firstMs !== undefined && longestMs !== undefined && longestMs <= firstMs) return longestMs
  source.ignore('retry.backoff.max.ms')
  return firstMs
}

function javaOptions(source: Source, compression: number | undefined): WireProducerConfig {
  const idleMs = source.integer('connections.max.idle.ms', -1)
  const maxBlockMs = source.integer('max.block.ms')
  return {
    ...javaKeyless(source),
    createPartitioner: javaPartitioner(source),
    bufferMemory: source.integer('buffer.memory', 1, Number.MAX_SAFE_INTEGER),
    ...(maxBlockMs === 0 ? { maxWaitingBytes: 0 } : { maxBlockMs }),
    maxRequestSize: source.integer('max.request.size', 1),
    deliveryTimeoutMs: source.integer('delivery.timeout.ms', 1),
    metadataMaxAge: source.integer('metadata.max.age.ms'),
    metadataMaxIdleMs: source.integer('metadata.max.idle.ms', 1),
    compressionLevel: javaLevel(source, compression),
    // Only -1 is "never" in Java: with 0 an idle connection is closed at once.
    connectionsMaxIdleMs: idleMs === 0 ? 1 : orUnlimited(idleMs),
  }
}

function librdkafkaOptions(source: Source, compression: number | undefined): WireProducerConfig {
  const bufferKib = source.integer('queue.buffering.max.kbytes', 1)
  return {
    createPartitioner: source.choice('partitioner', LIBRDKAFKA_PARTITIONERS) ?? Partitioners.Crc32Partitioner,
    bufferMemory: bufferKib && bufferKib * 1024,
    maxRequestSize: source.integer('message.max.bytes', 1),
    deliveryTimeoutMs: orUnlimited(source.integer(['delivery.timeout.ms', 'message.timeout.ms'])),
    metadataMaxAge: librdkafkaMetadataAge(source),
    compressionLevel: librdkafkaLevel(source, compression),
    connectionsMaxIdleMs: orUnlimited(source.integer('connections.max.idle.ms', -1)),
  }
}

export function readProducer(source: Source): WireProducerConfig {
  const acks = source.choice(ACKS, { all: -1, '-1': -1, 0: 0, 1: 1 })
  const compression = source.choice(CODEC, CODECS)
  const sendDefaults = withoutUndefined({ acks, compression, timeout: source.integer('request.timeout.ms', 1) })
  const retries = source.integer(RETRIES)
  const transactionalId = source.text('transactional.id')
  const idempotent = source.boolean('enable.idempotence')

  if (idempotent || transactionalId !== undefined) {
    const cause = idempotent ? 'enable.idempotence' : 'transactional.id'
    if (idempotent === false) source.refuse('enable.idempotence', `must be true with ${cause}`)
    if (acks !== undefined && acks !== -1) source.refuse(ACKS, `must be all with ${cause}`)
    if (retries === 0) source.refuse(RETRIES, `must be more than 0 with ${cause}`)
  }

  return withoutUndefined({
    ...(source.dialect === 'java' ? javaOptions(source, compression) : librdkafkaOptions(source, compression)),
    allowAutoTopicCreation: source.boolean('allow.auto.create.topics'),
    enableMetricsPush: source.boolean('enable.metrics.push'),
    idempotent,
    transactionalId,
    transactionTimeout: source.integer('transaction.timeout.ms', 1),
    sendDefaults: Object.keys(sendDefaults).length > 0 ? sendDefaults : undefined,
    lingerMs: readLinger(source),
    batchSize: source.integer('batch.size', 0, MAX_BATCH_BYTES),
    maxInFlightRequests: source.integer(['max.in.flight.requests.per.connection', 'max.in.flight'], 1),
    deliveryRetries: retries === INT32_MAX ? undefined : retries,
    retryBackoffMs: readBackoff(source),
  })
}
