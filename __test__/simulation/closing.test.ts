// flush(), connect() and disconnect(): what each waits for, for how long, and that nothing is left behind.
import { POLICY_VIOLATION } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate, valuesIn } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const NEVER = new Promise(() => {})
const drop = (exchange) => exchange.drop()

function lifeEventsOf(producer) {
  const events = []
  for (const name of ['CONNECT', 'DISCONNECT']) producer.on(producer.events[name], () => events.push(name))
  return events
}

test('flush() has nothing to wait for before connect(), when idle, and after disconnect()', async (t) => {
  const { world, producer, run } = await simulate(t, { connected: false })
  for (const step of [producer.connect, producer.disconnect, async () => {}]) {
    const startMs = world.nowMs
    await run(producer.flush())
    t.is(world.nowMs, startMs)
    await run(step())
  }
})

test('flush() ends the lingering of earlier sends, and later ones linger again', async (t) => {
  const { world, producer, run, send, stored } = await simulate(t, { lingerMs: 10_000 })
  const call = send('a')
  await world.advance(1000)
  await run(producer.flush())
  t.is(call.state, 'resolved')
  t.true(world.nowMs < 2000)
  send('b')
  await world.advance(5000)
  t.deepEqual(stored(), ['a'])
})

test('flush() waits for sends that wait for metadata, a serializer or memory', async (t) => {
  const valueSerializer = (value) => world.sleep(200).then(() => value)
  const { world, cluster, producer, run, send, stored } = await simulate(t, { bufferMemory: 5000, valueSerializer })
  cluster.intercept('Metadata', (exchange) => exchange.delay(200))
  const calls = numbered(20).map((name) => send(padded(name, 1000)))
  await run(producer.flush())
  t.true(calls.every(({ state }) => state === 'resolved'))
  t.deepEqual(stored(), numbered(20))
})

test('flush() resolves though a send has failed, after its caller has heard', async (t) => {
  const { cluster, producer, run, send } = await simulate(t)
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  const call = send('a')
  t.is(await run(producer.flush().then(() => call.state)), 'rejected')
})

test('each flush() waits for all sends before it, and for none after', async (t) => {
  const { world, cluster, producer, run, all, watch, send } = await simulate(t, {
    world: { brokers: 3, topics: { orders: 3 } },
  })
  const holding = [1, 2].map((nodeId) => cluster.hold('Produce', { nodeId }))
  const flushes = [0, 2, 1].map((partition) => (send('a', { partition }), watch(producer.flush())))
  const [first, last] = await all(holding)
  await world.advance(1000)
  t.true(flushes.every(({ state }) => state === 'pending'))
  first.release()
  await all(flushes.slice(0, 2))
  await world.advance(1000)
  t.is(flushes[2].state, 'pending')
  last.release()
  await run(flushes[2])
})

test("flush() waits for a transaction's sends too, and leaves it open", async (t) => {
  const { producer, run, send, stored } = await simulate(t, { transactionalId: 'checkout', lingerMs: 10_000 })
  const via = await run(producer.transaction())
  const call = send('a', { via })
  await run(producer.flush())
  t.deepEqual([call.state, via.isActive(), stored()], ['resolved', true, []])
})

test('a send is refused, unsent, before connect() has finished and after disconnect()', async (t) => {
  const { producer, run, send, sent, failure } = await simulate(t, { connected: false })
  const calls = [send('before')]
  const connected = producer.connect()
  calls.push(send('during'))
  await run(connected)
  await run(producer.disconnect())
  calls.push(send('after'))
  for (const call of calls) {
    const expected = { message: 'The producer is disconnected', reason: 'disconnected', outcome: 'not-written' }
    t.like(await failure(call), { ...expected, retriable: true })
  }
  t.deepEqual(sent(), [])
})

test.cold('connect() and disconnect() may be repeated and overlap, and each call has its event', async (t) => {
  const { cluster, producer, run, all } = await simulate(t, { connected: false, idempotent: true })
  const events = lifeEventsOf(producer)
  await run(producer.disconnect())
  await all([producer.connect(), producer.connect()])
  await run(producer.connect())
  await all([producer.disconnect(), producer.disconnect()])
  t.deepEqual(events, ['DISCONNECT', 'CONNECT', 'CONNECT', 'CONNECT', 'DISCONNECT', 'DISCONNECT'])
  t.deepEqual([cluster.requestsOf('Metadata').length, cluster.requestsOf('InitProducerId').length], [1, 1])
})

test('a connect() that reaches no broker leaves nothing running, and a later one succeeds', async (t) => {
  const options = { connected: false, client: { retry: { retries: 2 } } }
  const { world, cluster, producer, run, send, failure, stored } = await simulate(t, options)
  cluster.stopBroker(1)
  const error = await failure(producer.connect())
  t.like(error, { name: 'KafkaJSNumberOfRetriesExceeded', retryCount: 2, cause: { name: 'KafkaJSConnectionError' } })
  t.deepEqual([world.liveTimers, world.liveSockets, producer.health().status], [0, 0, 'closed'])
  cluster.startBroker(1)
  await run(producer.connect())
  await run(send('a'))
  t.deepEqual(stored(), ['a'])
})

test("connect() to a silent broker gives up by the client's retry policy", async (t) => {
  const client = { requestTimeout: 1000, retry: { retries: 2 } }
  const { cluster, producer, failure } = await simulate(t, { connected: false, client })
  cluster.intercept('Metadata', (exchange) => exchange.drop(), ALWAYS)
  t.like(await failure(producer.connect()), { name: 'KafkaJSNumberOfRetriesExceeded', retryCount: 2 })
})

test('a connect() made during a disconnect() waits for it, and goes on under a new producer id', async (t) => {
  const { cluster, producer, run, all, send, stored } = await simulate(t)
  const events = lifeEventsOf(producer)
  cluster.intercept('Produce', (exchange) => exchange.delay(1000))
  await all([send('a'), producer.disconnect(), producer.connect()])
  await run(send('b'))
  t.deepEqual(events, ['DISCONNECT', 'CONNECT'])
  t.deepEqual(stored(), ['a', 'b'])
  const [before, after] = cluster.batches('orders')
  t.not(before.producerId, after.producerId)
})

test('a disconnect() overrules a connect() that still waits for an earlier one', async (t) => {
  const { world, producer, all, watch, failure } = await simulate(t)
  const [first, connected, second] = [producer.disconnect(), watch(producer.connect()), producer.disconnect()]
  await all([first, second])
  t.is((await failure(connected)).reason, 'disconnected')
  t.deepEqual([world.liveTimers, world.liveSockets, producer.health().status], [0, 0, 'closed'])
})

test('disconnect() delivers what lingers or waits for metadata or memory, and refuses anything new', async (t) => {
  const { world, producer, run, send, failure, stored } = await simulate(t, { bufferMemory: 5000, lingerMs: 10_000 })
  const calls = numbered(20).map((name) => send(padded(name, 1000)))
  const closed = producer.disconnect()
  const error = await failure(send('late'))
  t.like(error, { reason: 'disconnected', outcome: 'not-written', retriable: false })
  t.regex(error.message, /is disconnecting/)
  await run(closed)
  t.true(calls.every(({ state }) => state === 'resolved'))
  t.deepEqual(stored(), numbered(20))
  t.true(world.nowMs < 1000)
})

test('disconnect() follows a leader that moves meanwhile', async (t) => {
  const { cluster, producer, run, all, send, stored } = await simulate(t, { world: { brokers: 2 } })
  await run(send('a'))
  cluster.stopBroker(1)
  await all([send('b'), producer.disconnect()])
  t.deepEqual(stored(), ['a', 'b'])
})

test('disconnect() goes on while acknowledgements come, and gives up requestTimeout after the last', async (t) => {
  const options = { client: { requestTimeout: 1000 }, batchSize: 0, maxInFlightRequests: 1 }
  const { world, cluster, producer, run, send, failure, stored } = await simulate(t, options)
  cluster.intercept('Produce', (exchange) => exchange.delay(600), { times: 5 })
  cluster.intercept('Produce', drop, ALWAYS)
  const calls = numbered(7).map((value) => send(value))
  await run(producer.disconnect())
  t.deepEqual(stored(), numbered(5))
  t.is(Math.round((world.nowMs - calls[4].settledAtMs) / 10), 100)
  t.like(await failure(calls[5]), { reason: 'disconnected', outcome: 'unknown' })
  const unsent = await failure(calls[6])
  t.like(unsent, { reason: 'disconnected', outcome: 'not-written' })
  t.regex(unsent.message, /Give disconnect\(\) a longer "timeoutMs"/)
})

test('a timeoutMs above requestTimeout outlasts an outage, and is not waited out', async (t) => {
  const { world, cluster, producer, run, all, send, stored } = await simulate(t, { client: { requestTimeout: 1000 } })
  await run(send('a'))
  cluster.stopBroker(1)
  void world.sleep(5000).then(() => cluster.startBroker(1))
  await all([send('b'), producer.disconnect({ timeoutMs: 60_000 })])
  t.deepEqual(stored(), ['a', 'b'])
  t.true(world.nowMs < 10_000)
})

test('timeoutMs: 0 sends nothing more', async (t) => {
  const { world, producer, run, send, sent, failure } = await simulate(t)
  await run(send('a'))
  const call = send('b')
  await run(producer.disconnect({ timeoutMs: 0 }))
  t.like(await failure(call), { reason: 'disconnected', outcome: 'not-written' })
  await world.advance(1000)
  t.deepEqual(sent().flatMap(valuesIn), ['a'])
})

test('a second disconnect() can shorten the wait of the first, but not lengthen it', async (t) => {
  const { world, cluster, producer, all, send } = await simulate(t)
  cluster.intercept('Produce', drop)
  send('a')
  const startMs = world.nowMs
  await all([20_000, 1000, 10_000].map((timeoutMs) => producer.disconnect({ timeoutMs })))
  t.is(Math.round((world.nowMs - startMs) / 10), 100)
})

test('a bad timeoutMs is refused, and the producer stays connected', async (t) => {
  const { producer, run, send, failure, stored } = await simulate(t)
  for (const timeoutMs of [-1, NaN, 'soon']) {
    t.regex((await failure(producer.disconnect({ timeoutMs }))).message, /"timeoutMs"/)
  }
  await run(send('a'))
  t.deepEqual(stored(), ['a'])
})

test("a record's callback may flush and disconnect", async (t) => {
  const { producer, run, stored } = await simulate(t, { batchSize: 0 })
  const closed = new Promise((resolve) => {
    producer.write({ topic: 'orders', value: 'a' }, () =>
      resolve(Promise.all([producer.flush(), producer.disconnect()])),
    )
  })
  producer.write({ topic: 'orders', value: 'b' })
  await run(closed)
  t.deepEqual(stored(), ['a', 'b'])
})

async function committing({ producer, run, send }) {
  const via = await run(producer.transaction())
  await run(send('a', { via }))
  return { commit: via.commit() }
}

/** `silent` is the request that gets no answer. `start` names the promises that wait, and `ends` says how each ends. */
const WAITS = {
  'a dial': {
    options: { connected: false, world: { unreachable: new Set([1]) } },
    start: ({ producer }) => ({ connect: producer.connect() }),
    ends: { connect: 'rejected' },
  },
  "the broker's versions": {
    options: { connected: false },
    silent: 'ApiVersions',
    start: ({ producer }) => ({ connect: producer.connect() }),
    ends: { connect: 'rejected' },
  },
  'a brokers function': {
    options: { connected: false, client: { brokers: () => NEVER } },
    start: ({ producer }) => ({ connect: producer.connect() }),
    ends: { connect: 'rejected' },
  },
  'the producer id of connect()': {
    options: { connected: false, idempotent: true },
    silent: 'InitProducerId',
    start: ({ producer }) => ({ connect: producer.connect() }),
    ends: { connect: 'rejected' },
  },
  metadata: {
    silent: 'Metadata',
    start: ({ producer, send }) => ({ send: send('a'), lookUp: producer.partitionsFor('orders') }),
    ends: { send: 'not-written', lookUp: 'rejected' },
  },
  'a serializer': {
    options: { valueSerializer: () => NEVER },
    start: ({ send }) => ({ send: send('a') }),
    ends: { send: 'not-written' },
  },
  'a codec': {
    options: { codec: { compress: () => NEVER } },
    start: ({ send }) => ({ send: send('a', { compression: 2 }) }),
    ends: { send: 'not-written' },
  },
  memory: {
    options: { bufferMemory: 10_000 },
    silent: 'Produce',
    start: ({ producer, send }) => ({
      sent: send(padded('a', 9000)),
      waiting: send(padded('b', 9000)),
      room: producer.waitForRoom(),
      flush: producer.flush(),
    }),
    ends: { sent: 'unknown', waiting: 'not-written', room: 'resolved', flush: 'resolved' },
  },
  'the producer id of a send': {
    silent: 'InitProducerId',
    start: ({ send }) => ({ send: send('a') }),
    ends: { send: 'not-written' },
  },
  'a transaction coordinator': {
    options: { transactionalId: 'checkout' },
    silent: 'FindCoordinator',
    start: ({ producer }) => ({ begin: producer.transaction() }),
    ends: { begin: 'rejected' },
  },
  'the answer to a commit': {
    options: { transactionalId: 'checkout' },
    silent: 'EndTxn',
    start: committing,
    ends: { commit: 'unknown' },
  },
  'the answer to an abort': {
    options: { transactionalId: 'checkout' },
    silent: 'EndTxn',
    async start({ producer, run, send }) {
      const via = await run(producer.transaction())
      await run(send('a', { via }))
      return { abort: via.abort() }
    },
    ends: { abort: 'rejected' },
  },
}

for (const [awaited, { options, silent, start, ends }] of Object.entries<any>(WAITS)) {
  const declare = silent === 'Metadata' ? test.cold : test
  declare(`disconnect() returns by its timeout while waiting for ${awaited}, and leaves nothing behind`, async (t) => {
    const simulation = await simulate(t, options)
    const { world, cluster, producer, run, watch } = simulation
    if (silent) cluster.intercept(silent, drop, ALWAYS)
    const waits = Object.entries(await start(simulation)).map(([name, promise]) => [name, watch(promise)])
    await world.advance(MOMENT_MS)
    t.true(waits.every(([, { state }]) => state === 'pending'))

    const startMs = world.nowMs
    await run(producer.disconnect({ timeoutMs: 500 }))
    t.true(world.nowMs - startMs < 500 + MOMENT_MS)
    t.deepEqual([world.liveTimers, world.liveSockets], [0, 0])
    for (const [name, promise] of waits) {
      t.is(promise.state, ends[name] === 'resolved' ? 'resolved' : 'rejected', name)
      if (promise.state !== 'rejected') continue
      const { reason, outcome = 'rejected' } = await promise.catch((error) => error)
      t.deepEqual([reason, outcome], ['disconnected', ends[name]], name)
    }
  })
}

test('disconnect() without a timeout gives up on a silent coordinator after requestTimeout', async (t) => {
  const simulation = await simulate(t, { transactionalId: 'checkout', client: { requestTimeout: 1000 } })
  const { world, cluster, producer, run, watch, failure } = simulation
  cluster.intercept('EndTxn', drop, ALWAYS)
  const commit = watch((await committing(simulation)).commit)
  const startMs = world.nowMs
  await run(producer.disconnect())
  t.is(Math.round((world.nowMs - startMs) / 10), 100)
  t.like(await failure(commit), { reason: 'disconnected', outcome: 'unknown' })
})

test('connect() waits for an earlier disconnect() to close its interceptors', async (t) => {
  const events = []
  const interceptors = [{ close: () => world.sleep(50).then(() => events.push('closed')) }]
  const { world, producer, all } = await simulate(t, { interceptors })
  for (const name of [producer.events.CONNECT, producer.events.DISCONNECT]) producer.on(name, () => events.push(name))
  await all([producer.disconnect(), world.sleep(20).then(producer.connect)])
  t.deepEqual(events, ['closed', 'producer.disconnect', 'producer.connect'])
})

test('maxBlockMs does not limit connect(), nor the producer id that it fetches', async (t) => {
  const { world, cluster, producer, run } = await simulate(t, { connected: false, idempotent: true, maxBlockMs: 500 })
  cluster.intercept('*', (exchange) => exchange.delay(400), ALWAYS)
  await run(producer.connect())
  t.true(world.nowMs > 1200)
  t.is(cluster.requestsOf('InitProducerId').length, 1)
})
