/** Each Node client, set up for a job, behind one face: `message` builds its message, `send` makes one call. */
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { FEATURES } from './features.js'
import { spanAlone } from './spans.js'

const require = createRequire(import.meta.url)

const CODECS = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 }

const tlsOptions = (job) => (job.caFile ? { ca: readFileSync(job.caFile) } : undefined)

const kafkaJsMessage = (_topic, key, value, headers) => (headers ? { key, value, headers } : { key, value })

/** KafkaJS, or the kafkawire in `job.checkout`, at their defaults: both wait for all replicas. */
async function kafkaJsApi(job) {
  const load = job.checkout ? createRequire(join(job.checkout, 'package.json')) : require
  const library = load(job.checkout ? 'kafkawire' : 'kafkajs')
  const { Kafka, Partitioners, logLevel } = library
  const kafka = new Kafka({ brokers: job.brokers, ssl: tlsOptions(job), logLevel: logLevel.WARN })
  const compression = CODECS[job.compression]
  const feature = FEATURES[job.feature]?.({ library, load, job }) ?? {}
  const producer = kafka.producer({
    createPartitioner: Partitioners.DefaultPartitioner,
    // Where `write()` gets its codec from.
    sendDefaults: { compression },
    ...feature.options,
    ...job.producerOptions,
  })
  await producer.connect()
  return {
    producer,
    message: kafkaJsMessage,
    send: feature.sendWith?.(producer) ?? ((topic, messages) => producer.send({ topic, messages, compression })),
    close: () => producer.disconnect(),
  }
}

/** Not idempotent, since that would hold it to one request in flight. */
async function platformatic(job) {
  const { Producer, stringSerializers } = await import('@platformatic/kafka')
  const producer = new Producer({
    clientId: 'benchmark',
    bootstrapBrokers: job.brokers,
    tls: tlsOptions(job),
    serializers: job.buffers ? undefined : stringSerializers,
    compression: job.compression,
    // A call waits behind every other open call, which under load takes longer than the default allows.
    timeout: 30_000,
  })
  return {
    message: (topic, key, value, headers) => (headers ? { topic, key, value, headers } : { topic, key, value }),
    send: (_topic, messages) => producer.send({ messages, acks: -1 }),
    close: () => producer.close(),
  }
}

async function confluent(job, lingerMs) {
  const { Kafka } = require('@confluentinc/kafka-javascript').KafkaJS
  const producer = new Kafka().producer({
    'bootstrap.servers': job.brokers.join(),
    ...(job.caFile && { 'security.protocol': 'ssl', 'ssl.ca.location': job.caFile }),
    acks: -1,
    'enable.idempotence': true,
    'compression.codec': job.compression,
    'linger.ms': lingerMs,
    'socket.nagle.disable': true,
    'queue.buffering.max.messages': 1_000_000,
    partitioner: 'murmur2_random',
    log_level: 3,
  })
  await producer.connect()
  return {
    message: kafkaJsMessage,
    send: (topic, messages) => producer.send({ topic, messages }),
    close: () => producer.disconnect(),
  }
}

export const ADAPTERS = { kafkaJsApi, platformatic, confluent, spanAlone }
