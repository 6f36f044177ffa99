// The same scripts through KafkaJS and kafkawire, comparing what the caller sees and what the broker stores.
// Where they are meant to differ, the test states both sides, as the table in docs/migration.md does.
import net from 'node:net'
import { gzipSync } from 'node:zlib'
import test from 'ava'
import kafkajs from 'kafkajs-upstream'
import * as kafkawire from '../../src-ts/index.js'
import { createTopic, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'
import { waitFor } from '../../tools/kafka/topics.mjs'

let cluster
test.before(async () => {
  cluster = await startKafka()
})
test.after.always(() => cluster?.stop())

const text = (bytes) => bytes?.toString() ?? null
const byPartition = (results) => results.toSorted((a, b) => a.partition - b.partition)
const classOf = (error) => ({ name: error.name, type: error.type, code: error.code, retriable: error.retriable })
const exactly = (error) => ({ ...classOf(error), message: error.message })

async function rejection(promise) {
  let result
  try {
    result = await promise
  } catch (error) {
    return error
  }
  throw new Error(`Expected a rejection, but got ${JSON.stringify(result)}`)
}

/** Runs the script on a topic of its own. Names are made neutral, so that two runs can be compared. */
async function run(library, script, { partitions = 1, configs, read = {}, withTimestamps = false } = {}) {
  const topic = await createTopic(cluster, { partitions, configs })
  const producers = []
  function create(config = {}, clientConfig = {}) {
    const base = { brokers: cluster.brokers, logLevel: library.logLevel.NOTHING, connectionTimeout: 10_000 }
    producers.push(new library.Kafka({ ...base, ...clientConfig }).producer(config))
    return producers.at(-1)
  }
  async function connect(config?, clientConfig?) {
    const producer = create(config, clientConfig)
    await producer.connect()
    return producer
  }
  try {
    const seen = await script({ library, topic, create, connect })
    const records = await readTopic(cluster, topic, read)
    return {
      seen: JSON.parse(JSON.stringify(seen ?? null).replaceAll(topic, 'TOPIC')),
      stored: records.map((record) => (withTimestamps ? record : { ...record, timestamp: undefined })),
      values: records.map(({ value }) => text(value)),
    }
  } finally {
    for (const producer of producers) await producer.disconnect()
  }
}

async function both(script, options?) {
  return { theirs: await run(kafkajs, script, options), ours: await run(kafkawire, script, options) }
}

/** `count` is how many records must be stored, so that two runs cannot agree by both doing nothing. */
function same(title, count, script, options?) {
  test.serial(title, async (t) => {
    const { theirs, ours } = await both(script, options)
    t.deepEqual(ours, theirs)
    t.is(ours.stored.length, count)
  })
}

same('keys, values and headers of every kind are stored alike, with the same result', 7, async ({ topic, connect }) => {
  const messages = [
    { value: 'no key' },
    { key: null, value: null },
    { key: '', value: '' },
    { key: Buffer.from([0, 255]), value: Buffer.alloc(0) },
    { key: '日本語', value: '😀 \ud800' },
    { value: 'x'.repeat(200_000), unknownField: true },
    { value: 'headers', headers: { b: 'text', a: Buffer.from([1]), many: ['1', Buffer.from('2')], none: [], 7: '' } },
  ]
  return (await connect()).send({ topic, messages: messages.map(Object.freeze) })
})

same(
  'timestamps may be digits, numbers, Dates or BigInts',
  6,
  async ({ topic, connect }) => {
    const producer = await connect()
    for (const timestamp of ['1700000000000', 1700000000001, new Date(1700000000002), 1700000000003n, '0', '-1']) {
      await producer.send({ topic, messages: [{ value: 'v', timestamp }] })
    }
  },
  { withTimestamps: true },
)

for (const name of ['DefaultPartitioner', 'LegacyPartitioner']) {
  same(
    `${name} puts each key in the same partition`,
    302,
    async ({ library, topic, connect }) => {
      const keys = ['', Buffer.from('80ff7f0001', 'hex'), ...Array.from({ length: 300 }, (_, n) => `é${n ** 3}`)]
      const producer = await connect({ createPartitioner: library.Partitioners[name] })
      return byPartition(await producer.send({ topic, messages: keys.map((key) => ({ key, value: 'v' })) }))
    },
    { partitions: 7 },
  )
}

test.serial('keyless messages go round robin in both', async (t) => {
  const { theirs, ours } = await both(
    async ({ topic, connect }) => {
      await (await connect()).send({ topic, messages: Array.from({ length: 9 }, () => ({ value: 'v' })) })
    },
    { partitions: 3 },
  )
  t.deepEqual(ours, theirs)
  t.is(ours.stored.map(({ partition }) => partition).join(''), '000111222')
})

same(
  'a custom partitioner sees the same arguments, also for a message that names its partition',
  2,
  async ({ topic, connect }) => {
    const messages = [
      { value: 'a', tenant: 2 },
      { value: 'b', tenant: 1, partition: 0 },
    ]
    const calls = []
    const createPartitioner = () => (args) => {
      const partitions = args.partitionMetadata.toSorted((a, b) => a.partitionId - b.partitionId)
      calls.push([args.topic, messages.indexOf(args.message), partitions.map((entry) => Object.keys(entry).toSorted())])
      return args.message.tenant
    }
    await (await connect({ createPartitioner })).send({ topic, messages })
    return calls
  },
  { partitions: 3 },
)

same(
  'sendBatch joins entries for one topic, and a partition may be a string',
  4,
  async ({ topic, connect }) => {
    const { sendBatch, send } = await connect()
    const topicMessages = [
      {
        topic,
        messages: [
          { value: 'a', partition: 1 },
          { value: 'b', partition: '0' },
        ],
      },
      { topic, messages: [{ value: 'c', partition: 1 }] },
    ]
    return [
      byPartition(await sendBatch({ topicMessages })),
      await send({ topic, messages: [{ value: 'd', partition: 1 }] }),
      await send({ topic, messages: [] }),
      await sendBatch({}),
    ]
  },
  { partitions: 2 },
)

same(
  'acks and gzip are chosen by each call',
  3,
  async ({ library, topic, connect }) => {
    const producer = await connect()
    const results = []
    for (const options of [{ acks: 1, timeout: 5000 }, { compression: library.CompressionTypes.GZIP }, { acks: 0 }]) {
      results.push(await producer.send({ topic, messages: [{ value: 'v' }], ...options }))
    }
    return results
  },
  { read: { atLeast: 3 } },
)

same(
  'a topic that stamps on append reports its time',
  1,
  async ({ topic, connect }) => {
    const [{ logAppendTime }] = await (await connect()).send({ topic, messages: [{ value: 'v', timestamp: '5' }] })
    return [typeof logAppendTime, Number(logAppendTime) > 5]
  },
  { configs: { 'message.timestamp.type': 'LogAppendTime' } },
)

same(
  'a replaced codec is called with the same records, and its throw rejects the call',
  1,
  async ({ library, topic, connect }) => {
    const { CompressionCodecs } = library
    const producer = await connect()
    const send = () => producer.send({ topic, compression: 1, messages: [{ key: 'k', value: 'v', timestamp: '5' }] })
    const [stock, inputs] = [CompressionCodecs[1], []]
    try {
      CompressionCodecs[1] = () => ({
        async compress(encoder) {
          inputs.push([encoder.buffer.toString('hex'), encoder.size()])
          if (inputs.length > 1) throw new RangeError('codec broke')
          return gzipSync(encoder.buffer)
        },
      })
      return [await send(), exactly(await rejection(send())), inputs]
    } finally {
      CompressionCodecs[1] = stock
    }
  },
)

same('an invalid call rejects with the same words, and stores nothing', 0, async ({ topic, create, connect }) => {
  const producer = await connect({ idempotent: true })
  const good = { value: 'v' }
  const calls = [
    () => producer.send({ messages: [good] }),
    () => producer.send({ topic, messages: [good], acks: 1 }),
    () => producer.send({ topic }),
    () => producer.send({ topic, messages: [good, { key: 'k' }] }),
    () =>
      producer.sendBatch({
        topicMessages: [
          { topic, messages: [good] },
          { topic: '', messages: [good] },
        ],
      }),
    () => producer.transaction(),
    () => create().send({ topic, messages: [] }),
    async () => create({ idempotent: true, retry: { retries: 0 } }),
    async () => producer.on('producer.typo', () => {}),
    ...[null, [], [7]].map((brokers) => () => connect({}, { brokers })),
  ]
  const errors = []
  for (const call of calls) errors.push(exactly(await rejection(call())))
  // After the colon KafkaJS quotes the message, where kafkawire names only its fields.
  return errors.map((error) => ({ ...error, message: error.message.replace(/(without value for topic \S+):.*/, '$1') }))
})

same('a message of the wrong type is a TypeError, and nothing is stringified', 0, async ({ topic, connect }) => {
  const producer = await connect()
  const errors = []
  for (const message of [
    { value: 7 },
    { value: { a: 1 } },
    { key: true, value: 'v' },
    { value: 'v', headers: { a: 7 } },
  ]) {
    const { name, code } = await rejection(producer.send({ topic, messages: [{ value: 'good' }, message] }))
    errors.push([name, code])
  }
  return errors
})

test.serial("a refusal has KafkaJS's class and code, and its message begins with KafkaJS's words", async (t) => {
  const { theirs, ours } = await both(
    async ({ topic, connect }) => {
      const retry = { retries: 1, initialRetryTime: 10 }
      const producer = await connect({ allowAutoTopicCreation: false }, { retry })
      const errors = []
      for (const call of [
        { topic, messages: [{ key: 'k', value: Buffer.alloc(5000) }] },
        { topic, messages: [{ value: 'a compacted topic wants keys' }] },
        { topic: 'no spaces allowed', messages: [{ value: 'v' }] },
        { topic: `${topic}-missing`, messages: [{ value: 'v' }] },
      ]) {
        const error = await rejection(producer.send(call))
        const isKafkaJSError = error instanceof kafkajs.KafkaJSError
        errors.push({ ...exactly(error), isKafkaJSError, cause: error.cause && classOf(error.cause) })
      }
      return errors
    },
    { configs: { 'max.message.bytes': 1000, 'cleanup.policy': 'compact' } },
  )
  t.deepEqual(
    ours.seen.map((error, n) => ({ ...error, message: error.message.slice(0, theirs.seen[n].message.length) })),
    theirs.seen,
  )
})

same('a topic is created by the first send to it', 0, async ({ topic, connect }) => {
  return (await connect()).send({ topic: `${topic}-new`, messages: [{ value: 'v', partition: 0 }] })
})

same('connect() gives up on a port that drops every connection', 0, async ({ create }) => {
  const server = net.createServer((socket) => socket.once('data', () => socket.end()))
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve))
  try {
    const brokers = [`127.0.0.1:${server.address().port}`]
    const error = await rejection(create({}, { brokers, retry: { retries: 2, initialRetryTime: 10 } }).connect())
    return [classOf(error), error.retryCount, error.cause instanceof kafkajs.KafkaJSConnectionError]
  } finally {
    server.close()
  }
})

same('a brokers function that throws fails connect() with a retriable error', 0, async ({ connect }) => {
  return exactly(await rejection(connect({}, { brokers: () => Promise.reject(new Error('no list')) })))
})

same('brokers may be a function, and socketFactory makes every socket', 1, async ({ topic, connect }) => {
  const shapes = new Set()
  function socketFactory(args) {
    shapes.add([Object.keys(args).toSorted(), typeof args.port, args.ssl].join())
    return net.connect(args.port, args.host, args.onConnect)
  }
  const producer = await connect({}, { brokers: async () => cluster.brokers, socketFactory })
  return [await producer.send({ topic, messages: [{ value: 'v' }] }), [...shapes]]
})

same('options that came from the environment as strings work', 1, async ({ topic, connect }) => {
  const producer = await connect(
    { maxInFlightRequests: '1', metadataMaxAge: null, retry: { retries: Infinity } },
    { connectionTimeout: '5000', ssl: false, sasl: null, clientId: null },
  )
  return producer.send({ topic, messages: [{ value: 'v' }] })
})

same('the producer has the same members, and send does not go through sendBatch', 1, async ({ topic, connect }) => {
  const producer = await connect()
  const names = 'connect disconnect send sendBatch transaction on events isIdempotent logger'.split(' ')
  const members = names.map((name) => {
    const { writable, enumerable, configurable, value } = Object.getOwnPropertyDescriptor(producer, name)
    return [name, typeof value, writable, enumerable, configurable]
  })
  producer.sendBatch = () => Promise.reject(new Error('send called sendBatch'))
  const copy = { ...producer }
  await copy.send({ topic, messages: [{ value: 'v' }] })
  return [members, copy.events, copy.isIdempotent(), Object.keys(copy.logger())]
})

same(
  'connect and disconnect may be repeated, with the same events and nothing logged',
  1,
  async ({ library, topic, create }) => {
    const seen = []
    const logCreator = () => (entry) => seen.push(entry.log.message)
    const createPartitioner = library.Partitioners.DefaultPartitioner
    const producer = create({ createPartitioner }, { logLevel: library.logLevel.INFO, logCreator })
    const note = (event) => seen.push([event.type, Object.keys(event).toSorted(), event.payload === undefined])
    producer.on(producer.events.CONNECT, note)
    const remove = producer.on(producer.events.DISCONNECT, note)
    const send = () => producer.send({ topic, messages: [{ value: 'v' }] }).catch(exactly)
    seen.push(await producer.disconnect())
    await Promise.all([producer.connect(), producer.connect()])
    seen.push(await send())
    const closing = producer.disconnect()
    seen.push(await send())
    await closing
    seen.push(await send())
    remove()
    await producer.disconnect()
    return seen
  },
)

same('a request event has the same fields', 1, async ({ topic, create }) => {
  const producer = create({}, { clientId: 'billing' })
  const payloads = new Map()
  producer.on(producer.events.REQUEST, ({ payload }) => payloads.set(payload.apiName, payload))
  await producer.connect()
  await producer.send({ topic, messages: [{ value: 'v' }] })
  return ['ApiVersions', 'Metadata', 'Produce'].map((name) => {
    const payload = payloads.get(name)
    const types = Object.keys(payload).map((key) => `${key}: ${typeof payload[key]}`)
    return [types.toSorted(), payload.apiKey, payload.clientId, /^.+:\d+$/.test(payload.broker), payload.size > 0]
  })
})

const COMMITTED = { read: { isolation: 'read_committed', settled: true } }

same(
  'commit and abort show the same records to a reader, and a plain send is outside the transaction',
  2,
  async ({ topic, connect }) => {
    const producer = await connect({ transactionalId: uniqueName() })
    const first = await producer.transaction()
    const seen = [await first.send({ topic, messages: [{ value: 'aborted', partition: 0 }] }), first.isActive()]
    await producer.send({ topic, messages: [{ value: 'plain', partition: 0 }] })
    seen.push(exactly(await rejection(producer.transaction())), await first.abort(), first.isActive())
    const second = await producer.transaction()
    await second.sendBatch({ topicMessages: [{ topic, messages: [{ value: 'committed', partition: 1 }] }] })
    const committing = second.commit()
    seen.push(second.isActive(), exactly(await rejection(producer.transaction())), await committing)
    for (const method of ['send', 'sendBatch', 'sendOffsets', 'commit', 'abort']) {
      seen.push(exactly(await rejection(second[method]({ topic, messages: [], topicMessages: [] }))))
    }
    return seen
  },
  { partitions: 2, ...COMMITTED },
)

same('sendOffsets checks its fields and commits the offset as given', 0, async ({ topic, connect }) => {
  const groupId = uniqueName()
  async function committed(admin) {
    await admin.describeCluster() // It looks for a coordinator only among the brokers that it knows.
    return (await admin.fetchOffsets({ groupId, topics: [topic] }))[0].partitions[0].offset
  }
  // KafkaJS fails if the group coordinator is still starting.
  await waitFor(cluster, 'the group coordinator', committed)
  const topics = [{ topic, partitions: [{ partition: '0', offset: '42' }] }]
  const begin = async () => (await connect({ transactionalId: uniqueName() })).transaction()
  const errors = [
    exactly(await rejection((await begin()).sendOffsets({ topics }))),
    exactly(await rejection((await begin()).sendOffsets({ consumerGroupId: groupId }))),
  ]
  const transaction = await begin()
  await transaction.sendOffsets({ consumerGroupId: groupId, topics })
  await transaction.commit()
  // The commit resolves before its marker reaches the group.
  await waitFor(cluster, 'the offset', async (admin) => (await committed(admin)) === '42')
  return errors
})

same(
  'a fenced producer sees INVALID_PRODUCER_EPOCH',
  0,
  async ({ topic, connect }) => {
    const transactionalId = uniqueName()
    const old = await (await connect({ transactionalId })).transaction()
    await old.send({ topic, messages: [{ value: 'zombie' }] })
    await (await connect({ transactionalId })).transaction()
    return classOf(await rejection(old.commit()))
  },
  COMMITTED,
)

/** The outcomes are the values stored and what the script returned. */
function differs(title, expected, script, options?) {
  test.serial(`unlike KafkaJS, ${title}`, async (t) => {
    const { theirs, ours } = await both(script, options)
    t.deepEqual({ theirs: [theirs.values, theirs.seen], ours: [ours.values, ours.seen] }, expected)
  })
}

const outcome = (promise) =>
  promise.then(
    () => 'resolved',
    () => 'rejected',
  )

differs(
  'a partition that does not exist rejects the call',
  { theirs: [[], ['resolved', 'resolved', 'resolved']], ours: [[], ['rejected', 'rejected', 'rejected']] },
  async ({ topic, connect }) => {
    const [plain, late] = [await connect(), await connect({ createPartitioner: () => async () => 0 })]
    return [
      await outcome(plain.send({ topic, messages: [{ value: 'v', partition: 99 }] })),
      await outcome(plain.send({ topic, messages: [{ value: 'v', partition: -1 }] })),
      await outcome(late.send({ topic, messages: [{ value: 'v' }] })),
    ]
  },
)

differs(
  'what is stored is what the messages held at the call',
  { theirs: [['bb', 'later'], null], ours: [['aa', 'first'], null] },
  async ({ topic, connect }) => {
    const messages = [{ value: Buffer.from('aa') }, { value: 'first' }]
    const sent = (await connect()).send({ topic, messages })
    messages[0].value.fill('b')
    messages[1].value = 'later'
    await sent
  },
)

differs(
  'a Uint8Array is stored as its bytes',
  { theirs: [['7'], null], ours: [['\x07'], null] },
  async ({ topic, connect }) => {
    await (await connect()).send({ topic, messages: [{ value: Uint8Array.of(7) }] })
  },
)

test.serial('unlike KafkaJS, headers given as a Map or as Headers are stored', async (t) => {
  const { theirs, ours } = await both(async ({ topic, connect }) => {
    const messages = [new Map([['a', 'b']]), new Headers({ a: 'b' })].map((headers) => ({ value: 'v', headers }))
    await (await connect()).send({ topic, messages })
  })
  const [dropped, kept] = [theirs, ours].map(({ stored }) => stored.map(({ headers }) => headers))
  const header = { key: 'a', value: Buffer.from('b') }
  t.deepEqual(dropped, [[], []])
  t.deepEqual(kept, [[header], [header]])
})

differs(
  'null and undefined in headers, and null for compression, are accepted',
  { theirs: [[], Array(3).fill('rejected')], ours: [['a', 'b', 'c'], Array(3).fill('resolved')] },
  async ({ topic, connect }) => {
    const { send } = await connect()
    return [
      await outcome(send({ topic, messages: [{ value: 'a', headers: null }] })),
      await outcome(send({ topic, messages: [{ value: 'b', headers: { skipped: undefined, empty: null } }] })),
      await outcome(send({ topic, messages: [{ value: 'c' }], compression: null })),
    ]
  },
)

differs(
  "a call larger than the broker's limit is stored in pieces",
  { theirs: [[], 'rejected'], ours: [['a', 'b', 'c'], 'resolved'] },
  async ({ topic, connect }) => {
    const messages = ['a', 'b', 'c'].map((value) => ({ key: Buffer.alloc(600), value }))
    return outcome((await connect()).send({ topic, messages }))
  },
  { configs: { 'max.message.bytes': 1000 } },
)

differs(
  'a commit after a failed send is refused, and the transaction can be aborted',
  { theirs: [['first half'], ['resolved', 'rejected']], ours: [[], ['rejected', 'resolved']] },
  async ({ topic, connect }) => {
    const transaction = await (await connect({ transactionalId: uniqueName() })).transaction()
    await transaction.send({ topic, messages: [{ value: 'first half' }] })
    await rejection(transaction.send({ topic, messages: [{ value: Buffer.alloc(5000) }] }))
    return [await outcome(transaction.commit()), await outcome(transaction.abort())]
  },
  { configs: { 'max.message.bytes': 1000 }, ...COMMITTED },
)

differs(
  'a listener that throws does not fail connect()',
  { theirs: [[], 'rejected'], ours: [[], 'resolved'] },
  ({ create }) => {
    const producer = create()
    producer.on(producer.events.CONNECT, () => {
      throw new Error('listener broke')
    })
    return outcome(producer.connect())
  },
)
