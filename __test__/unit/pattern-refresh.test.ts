// The consumer's `patternRefreshMs`, on the test cluster.
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'
import { eventually } from '../support/eventually.js'

async function start(t, topics = { 'orders-eu': 1 }) {
  const cluster = await LoopbackCluster.start({ topics })
  t.teardown(() => cluster.stop())
  const warnings = []
  const logCreator = () => (entry) => warnings.push(entry.log.message)
  const config = { logLevel: logLevel.WARN, logCreator, connectionTimeout: 10_000, retry: { initialRetryTime: 10 } }
  const kafka = new Kafka({ brokers: cluster.brokers, ...config })
  const producer = kafka.producer()
  t.teardown(() => producer.disconnect())
  await producer.connect()
  const read = []
  const lookCount = () => cluster.requestsOf('Metadata').filter(({ request }) => !request.topics?.length).length
  return {
    cluster,
    producer,
    warnings,
    read,
    async send(topic, value, partition = 0) {
      if (!cluster.topics.has(topic)) cluster.createTopic(topic, { partitions: 2 })
      await producer.produce({ topic, value, partition })
    },
    async looks(count) {
      const wanted = lookCount() + count
      await eventually(() => lookCount() >= wanted)
    },
    async consume({ fromBeginning = true, ...options } = { patternRefreshMs: 50 }, afterRead = () => {}) {
      const consumer = kafka.consumer({ groupId: 'g', heartbeatInterval: 50, maxWaitTimeInMs: 50, ...options })
      t.teardown(() => consumer.disconnect())
      await consumer.connect()
      await consumer.subscribe({ topics: [/^orders-/g], fromBeginning })
      await consumer.run({
        eachMessage: async ({ message }) => void (read.push(`${message.value}`), await afterRead()),
      })
      return consumer
    },
  }
}

const quietly = (ms = 400) => new Promise((resolve) => setTimeout(resolve, ms))

test('new topics that match are read from their start, with no record read twice and no needless restart', async (t) => {
  const { cluster, consume, send, read, looks } = await start(t)
  await send('orders-eu', 'eu')
  await consume()
  await eventually(() => read.length === 1)
  await send('refunds', 'refund')
  await looks(6)
  t.is(cluster.requestsOf('LeaveGroup').length, 0)
  await Promise.all([send('orders-us', 'us'), send('orders-uk', 'uk')])
  await eventually(() => read.length >= 3)
  await looks(6)
  t.deepEqual(read.toSorted(), ['eu', 'uk', 'us'])
})

test('without fromBeginning, a topic found later is read from the time of the subscription', async (t) => {
  const { cluster, producer, consume, send, read } = await start(t)
  await send('orders-eu', 'before the subscription')
  await quietly(5)
  const consumer = await consume({ patternRefreshMs: '50', fromBeginning: false })
  // No look is made meanwhile, so the records are there before the find.
  consumer.pause([{ topic: 'orders-eu' }])
  cluster.createTopic('orders-us', { partitions: 2 })
  for (const partition of [0, 1])
    await producer.produce({ topic: 'orders-us', partition, value: 'old', timestamp: '1' })
  const values = Array.from({ length: 10 }, (_, index) => `${index}`)
  for (const value of values) await send('orders-us', value)
  consumer.resume([{ topic: 'orders-eu' }])
  await eventually(() => read.includes('9'))
  await send('orders-us', 'last', 1)
  await eventually(() => read.includes('last'))
  t.deepEqual(read, [...values, 'last'])
})

test('a record that comes during the restart is read, though its partition has no committed offset', async (t) => {
  const { cluster, consume, send, read } = await start(t)
  await consume({ patternRefreshMs: 50, fromBeginning: false })
  const held = cluster.hold('JoinGroup')
  cluster.createTopic('orders-us', { partitions: 1 })
  const rejoin = await held
  await send('orders-eu', 'eu')
  rejoin.release()
  await eventually(() => read.length > 0)
  t.deepEqual(read, ['eu'])
})

test('with an interval of Infinity no look is made', async (t) => {
  const { consume, send, read } = await start(t)
  await consume({ patternRefreshMs: Infinity })
  await send('orders-us', 'us')
  await quietly()
  t.deepEqual(read, [])
})

test('without the option a pattern is matched once', async (t) => {
  const { consume, send, read } = await start(t)
  await consume({})
  await send('orders-us', 'us')
  await quietly()
  await send('orders-eu', 'eu')
  await eventually(() => read.length > 0)
  t.deepEqual(read, ['eu'])
})

test('two replicas whose pattern matched nothing share a new topic', async (t) => {
  const { consume, send, read } = await start(t, {})
  await Promise.all([consume(), consume({ patternRefreshMs: 700 })])
  await Promise.all([send('orders-us', 'a', 0), send('orders-us', 'b', 1)])
  await eventually(() => new Set(read).size === 2)
  t.deepEqual([...new Set(read)].toSorted(), ['a', 'b'])
})

test('the restart waits while a partition is paused', async (t) => {
  const { consume, send, read } = await start(t)
  const consumer = await consume()
  consumer.pause([{ topic: 'orders-eu' }])
  await Promise.all([send('orders-eu', 'eu'), send('orders-us', 'us')])
  await quietly()
  t.deepEqual(read, [])
  consumer.resume([{ topic: 'orders-eu' }])
  await eventually(() => read.includes('eu') && read.includes('us'))
})

test('a look that fails is logged, and the next one finds the topic', async (t) => {
  const { cluster, consume, send, read, warnings } = await start(t)
  await consume()
  const when = ({ request }) => !request.topics?.length
  const withdraw = cluster.intercept('Metadata', (exchange) => exchange.reset(), { when, times: Infinity })
  await eventually(() => warnings.some((text) => text.startsWith('Could not subscribe')))
  withdraw()
  await send('orders-us', 'us')
  await eventually(() => read.length > 0)
  t.deepEqual(read, ['us'])
})

test('a disconnect in the middle of a restart leaves no member and makes no more requests', async (t) => {
  const { cluster, consume, send } = await start(t)
  for (const request of ['LeaveGroup', 'JoinGroup']) {
    const consumer = await consume()
    const held = cluster.hold(request)
    await send(`orders-${request}`, 'new')
    const exchange = await held
    const disconnected = consumer.disconnect()
    exchange.release()
    await disconnected
    const requestCount = cluster.requests.length
    await quietly()
    t.deepEqual([cluster.groups.get('g').state, cluster.requests.length], ['Empty', requestCount])
  }
})

test('a consumer that crashes for good while it stops is not run again', async (t) => {
  const { cluster, consume, send, read } = await start(t)
  const consumer = await consume({ patternRefreshMs: 50, retry: { restartOnFailure: async () => false } }, async () => {
    await send('orders-us', 'us')
    await quietly(1000) // The restart begins, and waits for this handler.
    throw new TypeError('a bug')
  })
  const crashed = new Promise((resolve) => consumer.on(consumer.events.CRASH, resolve))
  await send('orders-eu', 'eu')
  await crashed
  await quietly()
  t.deepEqual([read, cluster.requestsOf('SyncGroup').length], [['eu'], 1])
})

test('a bad interval or subscription is refused', async (t) => {
  const kafka = new Kafka({ brokers: ['127.0.0.1:9092'] })
  for (const patternRefreshMs of [0, 0.5, -1, 'often', NaN]) {
    t.throws(() => kafka.consumer({ groupId: 'g', patternRefreshMs }), { message: /Invalid option "patternRefreshMs"/ })
  }
  const consumer = kafka.consumer({ groupId: 'g', patternRefreshMs: 1000 })
  await t.throwsAsync(consumer.subscribe({}), { message: 'Missing required argument "topics"' })
  await t.throwsAsync(consumer.subscribe({ topics: [7] }), { message: /has to be a String or a RegExp/ })
})
