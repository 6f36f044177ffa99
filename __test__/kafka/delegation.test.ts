// `consumer()` and `admin()`, which are KafkaJS's, working together with our producer, codecs and errors.
import test from 'ava'
import encodeRecord from 'kafkajs-upstream/src/protocol/recordBatch/record/v0'
import {
  CompressionCodecs,
  CompressionTypes,
  Kafka,
  KafkaJSError,
  KafkaJSProtocolError,
  logLevel,
} from '../../src-ts/index.js'
import { createTopic, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'

let cluster
test.before(async () => {
  cluster = await startKafka()
})
test.after.always(() => cluster?.stop())

const client = () => new Kafka({ brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })

async function connected(t, subject) {
  t.teardown(() => subject.disconnect())
  await subject.connect()
  return subject
}

async function subscribed(t, kafka, topic, groupId = uniqueName()) {
  const consumer = await connected(t, kafka.consumer({ groupId, maxWaitTimeInMs: 100 }))
  await consumer.subscribe({ topic, fromBeginning: true })
  return consumer
}

/** Runs the consumer until `eachBatch` returns true; a crash rejects. */
function consume(consumer, eachBatch, options = {}) {
  return new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error))
    const run = async (payload) => void ((await eachBatch(payload)) && resolve())
    consumer.run({ ...options, eachBatch: run }).catch(reject)
  })
}

test.serial('the consumer reads every codec, as our producer and as the broker write it', async (t) => {
  const kafka = client()
  const producer = await connected(t, kafka.producer())
  const large = 'many blocks '.repeat(20_000)
  const ours = await createTopic(cluster)
  for (const [key, compression] of Object.entries(CompressionTypes)) {
    await producer.send({ topic: ours, compression, messages: [{ key, value: large }] })
  }
  const consumer = await subscribed(t, kafka, ours)
  for (const key of ['snappy', 'lz4', 'zstd']) {
    const topic = await createTopic(cluster, { configs: { 'compression.type': key } })
    await producer.send({ topic, messages: [{ key, value: large }] })
    await consumer.subscribe({ topic, fromBeginning: true })
  }
  const read = {}
  await consume(consumer, ({ batch }) => {
    for (const { key, value } of batch.messages) read[key] = `${value}` === large
    return Object.keys(read).length === 8
  })
  t.deepEqual(read, {
    None: true,
    GZIP: true,
    Snappy: true,
    LZ4: true,
    ZSTD: true,
    snappy: true,
    lz4: true,
    zstd: true,
  })
})

test.serial(
  '480 MiB that fit one fetch on the wire come in several, with every record once and in order',
  async (t) => {
    const kafka = client()
    const topic = await createTopic(cluster, { partitions: 2 })
    const producer = await connected(t, kafka.producer())
    const value = Buffer.alloc(30 * 2 ** 20)
    for (let index = 0; index < 16; index++) {
      await producer.send({ topic, compression: CompressionTypes.ZSTD, messages: [{ partition: index % 2, value }] })
    }
    const consumer = await subscribed(t, kafka, topic)
    const countByFetch = []
    consumer.on(consumer.events.FETCH, () => countByFetch.push(0))
    const offsets = [[], []]
    await consume(consumer, ({ batch }) => {
      countByFetch[countByFetch.length - 1] += batch.messages.length
      offsets[batch.partition].push(...batch.messages.map(({ offset }) => offset))
      return offsets.flat().length >= 16
    })
    t.deepEqual(offsets, [[...'01234567'], [...'01234567']])
    t.deepEqual(countByFetch.filter(Boolean), [8, 8])
  },
)

test.serial(
  'a batch that decompresses to more than 256 MiB stops the consumer, with an error that says so',
  async (t) => {
    const kafka = client()
    const topic = await createTopic(cluster)
    const producer = await connected(t, kafka.producer())
    // The producer makes no batch so large, so a codec swaps in 257 records of 1 MiB, in one frame: Kafka 2.1
    // cannot read a batch of several.
    const native = CompressionCodecs[CompressionTypes.ZSTD]
    const value = Buffer.alloc(2 ** 20)
    const records = Array.from({ length: 257 }, (_, offsetDelta) => encodeRecord({ offsetDelta, value }).buffer)
    const frame = await native().compress({ buffer: Buffer.concat(records) })
    CompressionCodecs[CompressionTypes.ZSTD] = () => ({ compress: () => frame })
    await producer
      .send({ topic, compression: CompressionTypes.ZSTD, messages: records.map(() => ({ value: '' })) })
      .finally(() => (CompressionCodecs[CompressionTypes.ZSTD] = native))

    const consumer = await subscribed(t, kafka, topic)
    const error = await t.throwsAsync(
      consume(consumer, () => true),
      { instanceOf: KafkaJSError, message: /ZSTD.*268435456/ },
    )
    t.false(error.retriable)
  },
)

test.serial('consume, transform and produce is exactly once across an abort and a restart', async (t) => {
  const [input, output] = [await createTopic(cluster, { partitions: 2 }), await createTopic(cluster)]
  const [consumerGroupId, transactionalId] = [uniqueName(), uniqueName()]
  const numbers = Array.from({ length: 40 }, (_, n) => n)
  const source = await connected(t, client().producer())
  await source.send({ topic: input, messages: numbers.map((n) => ({ value: `${n}` })) })

  let committed = 0
  /** One life of the application. It takes five messages a transaction, and stops by aborting one or at the end. */
  async function live(abortAt) {
    const kafka = client()
    const producer = await connected(t, kafka.producer({ transactionalId }))
    const consumer = await subscribed(t, kafka, input, consumerGroupId)
    let stopped = false
    async function eachBatch({ batch, resolveOffset, uncommittedOffsets }) {
      for (let start = 0; start < batch.messages.length && !stopped; start += 5) {
        const messages = batch.messages.slice(start, start + 5)
        const transaction = await producer.transaction()
        await transaction.send({ topic: output, messages: messages.map(({ value }) => ({ value: `${2 * value}` })) })
        resolveOffset(messages.at(-1).offset)
        await transaction.sendOffsets({ consumerGroupId, ...uncommittedOffsets() })
        t.deepEqual(uncommittedOffsets(), { topics: [] })
        if (committed === abortAt) {
          await transaction.abort()
          stopped = true
        } else {
          await transaction.commit()
          committed += messages.length
        }
      }
      return stopped || committed >= numbers.length
    }
    await consume(consumer, eachBatch, { autoCommit: false, eachBatchAutoResolve: false })
    await consumer.disconnect()
  }
  await live(15)
  await live(null)

  const stored = await readTopic(cluster, output, { isolation: 'read_committed', settled: true })
  t.deepEqual(
    stored.map(({ value }) => Number(value)).toSorted((a, b) => a - b),
    numbers.map((n) => 2 * n),
  )
  t.is((await readTopic(cluster, output)).length, 45)
})

test.serial('the admin works, and its errors are the exported classes', async (t) => {
  const topic = await createTopic(cluster, { partitions: 2 })
  const admin = await connected(t, client().admin())
  const { topics } = await admin.fetchTopicMetadata({ topics: [topic] })
  t.is(topics[0].partitions.length, 2)
  await t.throwsAsync(admin.createPartitions({ topicPartitions: [{ topic, count: 1 }] }), {
    instanceOf: KafkaJSProtocolError,
  })
})
