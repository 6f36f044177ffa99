// A caller stops waiting, by a signal or by timeoutMs, in every way to send.
import { pipeline } from 'node:stream/promises'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const record = { topic: 'orders', value: 'a' }
const request = { topic: 'orders', messages: [{ value: 'a' }] }
const WAYS = {
  'send({ ... })': (producer, options) => producer.send({ ...request, ...options }),
  'send(request, { ... })': (producer, options) => producer.send(request, options),
  'sendBatch({ ... })': (producer, options) => producer.sendBatch({ topicMessages: [request], ...options }),
  'sendBatch(request, { ... })': (producer, options) => producer.sendBatch({ topicMessages: [request] }, options),
  'produce({ ... })': (producer, options) => producer.produce({ ...record, ...options }),
  'produce(record, { ... })': (producer, options) => producer.produce(record, options),
  'write({ ... })': (producer, options) =>
    new Promise((_, reject) => producer.write({ ...record, ...options }, reject)),
}

/** "first" is written, and then the broker stops. */
async function inAnOutage(t, options = {}) {
  const simulation = await simulate(t, options)
  await simulation.run(simulation.send('first'))
  simulation.cluster.stopBroker(1, { failover: false })
  await simulation.world.advance(MOMENT_MS)
  return simulation
}

for (const [way, sendWith] of Object.entries(WAYS)) {
  test(`${way} gives up at its signal and at its timeoutMs, and its record is never sent`, async (t) => {
    const { world, cluster, producer, run, send, failure, stored } = await inAnOutage(t)
    const controller = new AbortController()
    const aborted = sendWith(producer, { signal: controller.signal })
    controller.abort()
    t.like(await failure(aborted), { reason: 'aborted', outcome: 'not-written' })

    const startMs = world.nowMs
    const error = await failure(sendWith(producer, { timeoutMs: 750 }))
    t.like(error, { reason: 'aborted', outcome: 'not-written', stage: 'connection' })
    t.is(error.cause.name, 'TimeoutError')
    t.true(world.nowMs - startMs >= 750 && world.nowMs - startMs < 755, `${world.nowMs - startMs} ms`)
    cluster.startBroker(1)
    await run(send('next'))
    t.deepEqual(stored(), ['first', 'next'])
  })
}

test('with a signal in both places, either one aborts the call', async (t) => {
  const { producer, failure } = await inAnOutage(t)
  for (const aborted of [0, 1]) {
    const controllers = [new AbortController(), new AbortController()]
    const call = producer.send({ ...request, signal: controllers[0].signal }, { signal: controllers[1].signal })
    controllers[aborted].abort()
    t.is((await failure(call)).reason, 'aborted')
  }
})

test("a stream's timeoutMs holds for each of its messages", async (t) => {
  const { producer, failure } = await inAnOutage(t)
  const error = await failure(pipeline([{ value: 'a' }], producer.stream({ topic: 'orders', timeoutMs: 100 })))
  t.like(error, { reason: 'aborted', outcome: 'not-written' })
})

test('timeoutMs gives up on a record in flight as unknown, and on a wait for metadata as not written', async (t) => {
  const { cluster, run, send, failure } = await simulate(t)
  await run(send('first'))
  cluster.intercept('*', (exchange) => exchange.delay(1000), ALWAYS)
  t.like(await failure(send('a', { timeoutMs: 100 })), { outcome: 'unknown', stage: 'in-flight' })
  t.like(await failure(send('b', { topic: 'fresh', timeoutMs: 100 })), { outcome: 'not-written', stage: 'metadata' })
})

test('calls with different timeouts each end at their own, and those between them are written', async (t) => {
  const { world, cluster, all, send, stored } = await inAnOutage(t)
  const startMs = world.nowMs
  const timeouts = [900, 60_000, 300, '600', Infinity, 300]
  const calls = timeouts.map((timeoutMs, index) => send(`${index}`, { timeoutMs }))
  await world.advance(2000)
  t.deepEqual(
    calls.map(({ settledAtMs }) => settledAtMs && Math.round((settledAtMs - startMs) / 10) * 10),
    [900, undefined, 300, 600, undefined, 300],
  )
  cluster.startBroker(1)
  await all([calls[1], calls[4]])
  t.deepEqual(stored(), ['first', '1', '4'])
})

test('timeoutMs wakes nothing once its calls are written', async (t) => {
  const { world, all, send } = await simulate(t)
  await all(numbered(100).map((name) => send(name, { timeoutMs: 5000 })))
  await world.advance(1000)
  const { eventCount } = world.loop
  await world.advance(60_000)
  t.true(world.loop.eventCount - eventCount <= 1, `${world.loop.eventCount - eventCount} events`)
})

test('a timeoutMs that is no time is refused', async (t) => {
  const { send, failure } = await simulate(t)
  for (const timeoutMs of [-1, NaN, '5s', {}]) t.regex((await failure(send('a', { timeoutMs }))).message, /"timeoutMs"/)
})

test('calls that time out one by one in an outage do not each copy their compressed batch', async (t) => {
  const { world, cluster, store, run, send, stored } = await inAnOutage(t)
  const { select } = store
  let copiedCount = 0
  store.select = (handle, ranges) => ((copiedCount += ranges.length / 2), select(handle, ranges))
  const calls = numbered(2000).map((name, index) => send(padded(name, 500), { compression: 1, timeoutMs: 100 + index }))
  const last = send('last', { compression: 1 })
  await world.advance(3000)
  t.true(calls.every(({ state }) => state === 'rejected'))
  t.true(copiedCount <= 2000, `${copiedCount} records were copied`)
  cluster.startBroker(1)
  await run(last)
  t.deepEqual(stored(), ['first', 'last'])
})

test('one signal that aborts many calls tells them over several turns, and frees their memory', async (t) => {
  const { world, producer } = await inAnOutage(t)
  const controller = new AbortController()
  const turns = []
  const onAborted = () => turns.push(world.loop.eventCount)
  for (let i = 0; i < 10_000; i++) producer.write({ ...record, signal: controller.signal }, onAborted)
  controller.abort()
  await world.advance(MOMENT_MS)
  t.is(turns.length, 10_000)
  t.true(new Set(turns).size >= 10)
  t.is(producer.health().bufferedBytes, 0)
})

test("a message's own fields are not taken for a stream's options", async (t) => {
  const { producer, run, stored } = await simulate(t)
  const message = { value: 'a', signal: 'strong', timeoutMs: 0, timeout: 'never', acks: 'two', compression: 'jpeg' }
  await run(pipeline([message], producer.stream({ topic: 'orders' })))
  t.deepEqual(stored(), ['a'])
})

test('a call whose signal cannot be listened to fails, and holds up no later call', async (t) => {
  const { world, run, send, failure, stored } = await simulate(t)
  const signal = { aborted: false, addEventListener: () => JSON.parse('') }
  t.like(await failure(send('a', { signal })), { name: 'SyntaxError', outcome: 'not-written' })
  await run(send('b'))
  t.deepEqual(stored(), ['b'])
  t.true(world.nowMs < 1000, `${world.nowMs} ms`)
})
