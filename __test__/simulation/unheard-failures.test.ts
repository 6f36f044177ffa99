// No failure goes unheard, and none is told in a way that invites a duplicate.
import { pipeline } from 'node:stream/promises'
import { Serializers } from '../../src-ts/calls/built-in-serializers.js'
import { createLogger, logLevel } from '../../src-ts/common/logger.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

test("sendBatch refuses an argument in another method's shape, and takes one with nothing to send", async (t) => {
  const { producer, run, failure } = await simulate(t)
  const entry = { topic: 'orders', messages: [{ value: 'a' }] }
  const wrong = [[entry], entry, { topicMessage: [entry] }, new Set([entry]), Promise.resolve({}), 'orders']
  for (const argument of wrong) t.regex((await failure(producer.sendBatch(argument))).message, /"topicMessages"/)
  for (const empty of [{}, { acks: 1 }, { topicMessages: [] }]) t.deepEqual(await run(producer.sendBatch(empty)), [])
})

for (const [refuser, options] of Object.entries({
  'the broker': { world: { topics: { orders: { maxMessageBytes: 10_000 } } } },
  'the producer': { maxRequestSize: 10_000 },
})) {
  test(`a stream one of whose messages ${refuser} refuses says which, and that the others are written`, async (t) => {
    const { producer, failure, stored } = await simulate(t, options)
    const messages = numbered(1000).map((name, index) => ({ value: padded(name, index === 499 ? 20_000 : 0) }))
    const error = await failure(pipeline(messages, producer.stream({ topic: 'orders' })))
    t.like(error, { outcome: 'partial', results: [{ index: 499, outcome: 'not-written' }] })
    t.is(error.results.length, 1)
    t.deepEqual(stored(), numbered(error.takenCount).toSpliced(499, 1))
  })
}

test('a program whose log goes to Kafka through write() comes to rest after disconnect()', async (t) => {
  const { world, newProducer, run } = await simulate(t, { connected: false })
  let lineCount = 0
  const toKafka = () => (entry) => {
    if (++lineCount < 100) producer.write({ topic: 'orders', value: entry.log.message })
  }
  const producer = newProducer({}, createLogger(logLevel.ERROR, toKafka))
  await run(producer.connect().then(producer.disconnect))
  producer.logger().error('shutting down')
  await world.advance(10_000)
  t.is(lineCount, 2)
  await t.throwsAsync(run(producer.flush()))
})

test('a second disconnect() reports a write() that came after the first', async (t) => {
  const { producer, run, failure } = await simulate(t)
  await run(producer.disconnect())
  producer.write({ topic: 'orders', value: 'late' })
  t.like(await failure(producer.disconnect()), { reason: 'write-failed', failedCount: 1 })
})

test('a flush() reports a write() that was refused just before connect() began again', async (t) => {
  const { producer, run, failure } = await simulate(t)
  await run(producer.disconnect())
  producer.write({ topic: 'orders', value: 'early' })
  const connected = producer.connect()
  t.like(await failure(producer.flush()), { reason: 'write-failed', failedCount: 1 })
  await run(connected)
})

test('a disconnect() that gives up logs how many records were not written, and how many are unknown', async (t) => {
  const { world, cluster, producer, run, send, logs } = await simulate(t, { maxInFlightRequests: 1 })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.drop(), ALWAYS)
  send(numbered(3))
  await world.advance(MOMENT_MS)
  for (const name of numbered(2500)) send(name)
  await run(producer.disconnect({ timeoutMs: 100 }))
  t.is(logs.length, 1, logs.join('\n'))
  t.regex(logs[0], /^ERROR .*2500 not written, and 3 unknown/)
})

for (const throttleMs of [1, 5000]) {
  test(`disconnect() gives up on a transaction without a coordinator, under throttles of ${throttleMs} ms`, async (t) => {
    const { world, cluster, producer, run, send } = await simulate(t, { transactionalId: 'shop' })
    await run(send('a', { via: await run(producer.transaction()) }))
    for (const api of ['EndTxn', 'FindCoordinator'])
      cluster.intercept(api, (exchange) => exchange.fail(15).throttle(throttleMs), ALWAYS)
    const startMs = world.nowMs
    await run(producer.disconnect())
    t.true(world.nowMs - startMs < (throttleMs === 1 ? 32_000 : 151_000), `${world.nowMs - startMs} ms`)
  })
}

test('the error for a message without a value names its index and fields, and nothing that they hold', async (t) => {
  const { producer, failure } = await simulate(t)
  const bad = { key: 'card-4111', valeu: Buffer.alloc(1 << 20), headers: { authorization: 'Bearer abc' } }
  const { message } = await failure(producer.send({ topic: 'orders', messages: [{ value: 'a' }, bad] }))
  t.is(
    message,
    'Invalid message without value for topic "orders": the message at index 1 has the fields key, valeu, headers',
  )
})

test("acks: 'all' and compression: 'gzip' on a call say what to write", async (t) => {
  const { send, failure } = await simulate(t)
  t.regex((await failure(send('a', { acks: 'all' }))).message, /Write "acks": -1/)
  t.regex((await failure(send('a', { compression: 'gzip' }))).message, /\.GZIP/)
})

test('Serializers.json refuses what it would write as an empty object', async (t) => {
  const { producer, run, failure, stored } = await simulate(t, { valueSerializer: Serializers.json })
  const produce = (value) => producer.produce({ topic: 'orders', value })
  for (const value of [Promise.resolve(1), { user: Promise.resolve(1) }, [new Map([[1, 2]])], new Set([1])])
    t.regex((await failure(produce(value))).message, /cannot write a (Promise|Map)/)
  await run(produce({ empty: {}, text: '{}' }))
  t.deepEqual(stored(), ['{"empty":{},"text":"{}"}'])
})

test('headers given as an array of pairs are stored as those pairs, in order', async (t) => {
  const { cluster, producer, run } = await simulate(t)
  const headers = [
    ['trace', 'abc'],
    ['7', null],
    ['trace', 'def'],
  ]
  await run(producer.produce({ topic: 'orders', value: 'a', headers }))
  t.deepEqual(
    cluster.records('orders')[0].headers.map(([name, value]) => [name, value && `${value}`]),
    headers,
  )
})
