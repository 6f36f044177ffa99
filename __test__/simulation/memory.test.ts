// The memory budget: who waits and in what order, what is refused, and when bytes may be used again.
import { hasValidChecksum } from '../../src-ts/testing/record-batch.js'
import { OUT_OF_ORDER } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate, valuesIn } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const TWO_TOPICS = { orders: 1, audit: 1 }

/** A buffer of 10,000 bytes, with 9,000 of them held for a request that the broker holds. */
async function nearlyFull(t, options = {}) {
  const simulation = await simulate(t, { world: { topics: TWO_TOPICS }, bufferMemory: 10_000, ...options })
  const { cluster, producer, run, send } = simulation
  await run(producer.partitionsFor('audit'))
  const holding = cluster.hold('Produce')
  send(padded('filler', 7000))
  return { ...simulation, held: await run(holding) }
}

for (const [ending, end] of Object.entries({
  expires: ({ failure }, call) => failure(call),
  'is aborted by its signal': ({ failure }, call, controller) => (controller.abort(), failure(call)),
})) {
  test(`a batch that ${ending} in mid-write arrives as it was, whatever is sent next`, async (t) => {
    const simulation = await simulate(t, { world: { topics: TWO_TOPICS }, deliveryTimeoutMs: 2000 })
    const { world, cluster, store, run, all, send, sent, stored } = simulation
    await all([send('first'), send('first', { topic: 'audit' })])
    cluster.pauseReading({ afterBytes: 1000 })
    const controller = new AbortController()
    const call = send(padded('order', 50_000), { signal: controller.signal })
    await world.advance(MOMENT_MS)
    t.is((await end(simulation, call, controller)).outcome, 'unknown')
    t.is(store.stats().batches, 1)

    const next = send('x'.repeat(50_000), { topic: 'audit' })
    await world.advance(MOMENT_MS)
    cluster.resumeReading()
    await run(next)
    t.deepEqual(stored(), ['first', 'order'])
    t.deepEqual(stored('audit'), ['first', 'x'.repeat(50_000)])
    t.true(sent().every(({ bytes }) => hasValidChecksum(bytes)))
    t.is(store.stats().batches, 0)
  })
}

test('a batch that is stamped anew while a later one is in mid-write leaves both intact', async (t) => {
  const { world, cluster, run, all, send, sendApart, sent, stored } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => {
    cluster.pauseReading({ afterBytes: 20 })
    exchange.fail(OUT_OF_ORDER).delay(200)
  })
  const calls = await sendApart(['a', padded('b', 50_000)])
  await world.advance(5000)
  cluster.resumeReading()
  await all(calls)
  t.deepEqual(stored(), ['first', 'a', 'b'])
  t.true(sent().every(({ bytes }) => hasValidChecksum(bytes)))
})

test('disconnect() frees a batch in mid-write only once its socket has closed', async (t) => {
  const { world, cluster, store, producer, run, send, failure } = await simulate(t)
  await run(send('first'))
  cluster.pauseReading({ afterBytes: 1000 })
  const call = send(padded('order', 50_000))
  await world.advance(MOMENT_MS)
  const { release } = store
  const socketsAtRelease = []
  store.release = (handle) => (socketsAtRelease.push(world.liveSockets), release(handle))
  await run(producer.disconnect({ timeoutMs: 100 }))
  t.like(await failure(call), { outcome: 'unknown', reason: 'disconnected' })
  t.deepEqual(socketsAtRelease, [0])
})

test('an aborted transaction leaves the bytes of its batch in mid-write as they were', async (t) => {
  const options = { world: { topics: TWO_TOPICS }, transactionalId: 'checkout', deliveryTimeoutMs: 2000 }
  const { world, cluster, producer, run, all, watch, send, sent, failure, stored } = await simulate(t, options)
  await run(send('first', { topic: 'audit' }))
  const via = await run(producer.transaction())
  await run(send('first', { via }))
  cluster.pauseReading({ afterBytes: 1000 })
  const call = send(padded('order', 50_000), { via })
  await world.advance(MOMENT_MS)
  const abort = watch(via.abort())
  await failure(call)
  const next = send('x'.repeat(50_000), { topic: 'audit' })
  await world.advance(MOMENT_MS)
  cluster.resumeReading()
  await all([abort, next])
  t.deepEqual(
    sent()
      .filter(({ topic }) => topic === 'orders')
      .flatMap(valuesIn),
    ['first', 'order'],
  )
  t.deepEqual(stored(), [])
})

test('with a stalled broker, batches hold no more than bufferMemory, and all is delivered afterwards', async (t) => {
  const options = { world: { topics: { orders: 4 } }, bufferMemory: 100_000, batchSize: 4000 }
  const { world, cluster, store, producer, all, send, stored } = await simulate(t, options)
  cluster.intercept('Produce', (exchange) => exchange.delay(20_000))
  const calls = numbered(2000).map((name, index) => send(padded(name, 1000), { partition: index % 4 }))
  await world.advance(10_000)
  t.like(producer.health(), { status: 'degraded' })
  t.true(producer.health().bufferedBytes > 90_000)
  let mostBytes = 0
  await world.runUntilTrue(() => {
    mostBytes = Math.max(mostBytes, producer.health().bufferedBytes)
    // The store holds the waiting calls too, each once, in blocks that are no more than double their size.
    // Beside them are the batches of up to five answered requests, until the socket lets go of those.
    const pendingCount = calls.filter(({ state }) => state === 'pending').length
    t.true(store.stats().usedBytes <= 2048 * pendingCount + 5 * 4 * 4096)
    return calls.at(-1).state !== 'pending'
  })
  await all(calls)
  t.true(mostBytes <= 100_000)
  t.deepEqual(
    stored(),
    [0, 1, 2, 3].flatMap((partition) => numbered(2000).filter((_, at) => at % 4 === partition)),
  )
  t.is(producer.health().bufferedBytes, 0)
})

test('memory grows on demand, so a small buffer serves many partitions at once', async (t) => {
  const options = { world: { topics: { orders: 500 } }, bufferMemory: 1_000_000, maxWaitingBytes: 0 }
  const { cluster, producer, run, all, send } = await simulate(t, options)
  await run(producer.partitionsFor('orders'))
  await all(numbered(500).map((value, partition) => send(value, { partition })))
  t.is(cluster.requestsOf('Produce').length, 1)
})

test('a small send does not overtake a large one that waits for memory on its partition', async (t) => {
  const { world, all, send, sent, held, producer } = await nearlyFull(t)
  const calls = [send('open'), send(padded('large', 5000)), send('small')]
  await world.advance(1000)
  const { bufferedBytes } = producer.health()
  calls.push(send('later'))
  await world.advance(1000)
  t.is(producer.health().bufferedBytes, bufferedBytes)
  t.deepEqual(sent().flatMap(valuesIn), ['filler'])
  held.release()
  await all(calls)
  t.deepEqual(
    sent()
      .filter(({ topic }) => topic === 'orders')
      .flatMap(valuesIn),
    ['filler', 'open', 'large', 'small', 'later'],
  )
})

test('a large send is not starved by a stream of small ones', async (t) => {
  const { cluster, send, sendApart, all } = await simulate(t, { bufferMemory: 10_000 })
  cluster.intercept('Produce', (exchange) => exchange.delay(50), ALWAYS)
  const calls = await sendApart(numbered(5).map((name) => padded(name, 500)))
  const large = send(padded('large', 9500))
  calls.push(...(await sendApart(numbered(30).map((name) => padded(name, 500)))))
  t.is(large.state, 'resolved')
  t.like(await large, [{ baseOffset: '5' }])
  await all(calls)
})

test('a send that waits for memory fails after maxBlockMs, and the next in line goes on', async (t) => {
  const { world, run, send, failure, stored, held } = await nearlyFull(t, { maxBlockMs: 1000 })
  send(padded('last to fit', 500))
  await world.advance(MOMENT_MS)
  const startMs = world.nowMs
  const large = send(padded('large', 5000))
  await world.advance(500)
  const small = send('small')
  const error = await failure(large)
  t.like(error, { name: 'KafkaJSNumberOfRetriesExceeded', reason: 'buffer-full', outcome: 'not-written' })
  t.true(error.cause.retriable)
  t.is(Math.round((large.settledAtMs - startMs) / 10), 100)
  held.release()
  await run(small)
  t.deepEqual(stored(), ['filler', 'last to fit', 'small'])
})

test('the waits for metadata and for memory share one maxBlockMs', async (t) => {
  const world = { brokers: 2, topics: { orders: 1, audit: 1, late: 1 } }
  const simulation = await nearlyFull(t, { world, maxBlockMs: 1000 })
  const { cluster, send, failure } = simulation
  send(padded('last to fit', 500))
  cluster.intercept('Metadata', (exchange) => exchange.delay(600))
  const startMs = simulation.world.nowMs
  const call = send(padded('large', 5000), { topic: 'late' })
  t.is((await failure(call)).reason, 'buffer-full')
  t.is(Math.round((call.settledAtMs - startMs) / 10), 100)
})

test('past maxWaitingBytes a call is refused at once, and those that wait are unharmed', async (t) => {
  const { world, all, send, failure, stored, held } = await nearlyFull(t, { maxWaitingBytes: 10_000 })
  const waiting = [send(padded('a', 3000)), send(padded('b', 3000))]
  const startMs = world.nowMs
  t.like(await failure(send(padded('c', 3000))), { reason: 'buffer-full', outcome: 'not-written' })
  t.is(world.nowMs, startMs)
  held.release()
  await all(waiting)
  t.deepEqual(stored(), ['filler', 'a', 'b'])
})

test('empty messages count towards maxWaitingBytes', async (t) => {
  const { world, send } = await nearlyFull(t, { maxWaitingBytes: 8000 })
  const calls = numbered(5000).map(() => send(''))
  await world.advance(0)
  t.is(calls.at(-1).state, 'rejected')
})

test('a call larger than maxWaitingBytes may wait if it is the only one', async (t) => {
  const { world, run, send, stored, held } = await nearlyFull(t, { maxWaitingBytes: 100 })
  const call = send(padded('a', 5000))
  await world.advance(1000)
  held.release()
  await run(call)
  t.deepEqual(stored(), ['filler', 'a'])
})

test('maxWaitingBytes: 0 refuses whenever memory is full', async (t) => {
  const { world, send, failure } = await nearlyFull(t, { maxWaitingBytes: 0 })
  const startMs = world.nowMs
  t.is((await failure(send(padded('a', 5000)))).reason, 'buffer-full')
  t.is(world.nowMs, startMs)
})

test('maxWaitingBytes: 0 still waits for metadata', async (t) => {
  const { all, send, stored } = await simulate(t, { maxWaitingBytes: 0 })
  await all(numbered(10).map((value) => send(value)))
  t.deepEqual(stored(), numbered(10))
})

test('sends that wait for metadata are bounded too', async (t) => {
  const { world, cluster, send } = await simulate(t, { bufferMemory: 10_000, maxWaitingBytes: 10_000 })
  cluster.intercept('Metadata', (exchange) => exchange.drop(), ALWAYS)
  const calls = numbered(100).map((name) => send(padded(name, 1000)))
  await world.advance(0)
  const waiting = calls.filter(({ state }) => state === 'pending').length
  t.true(waiting > 0 && waiting <= 20, `${waiting} are waiting`)
})

test('a call larger than the whole buffer is sent piece by piece, in order', async (t) => {
  const { world, producer, send, stored } = await simulate(t, { bufferMemory: 10_000 })
  const calls = [send(numbered(200).map((name) => padded(name, 1000))), send('after')]
  await world.runUntilTrue(() => producer.health().bufferedBytes > 10_000 || calls[1].state !== 'pending')
  t.is(calls[1].state, 'resolved')
  t.like(await calls[0], [{ baseOffset: '0' }])
  t.deepEqual(stored(), [...numbered(200), 'after'])
})

test('a failed piece of a large call fails its later pieces, and the error says which are written', async (t) => {
  const { cluster, run, send, failure, stored } = await simulate(t, { bufferMemory: 10_000, batchSize: 2500 })
  cluster.intercept('Produce', () => {})
  cluster.intercept('Produce', (exchange) => exchange.fail(44))
  const call = send(numbered(50).map((name) => padded(name, 1000)))
  const after = send('after')
  const { outcome, results } = await failure(call)
  await run(after)
  const written = cluster.batches('orders')[0].recordCount
  t.is(outcome, 'partial')
  t.deepEqual(stored(), [...numbered(written), 'after'])
  t.deepEqual(
    results.map((result) => [result.index, result.outcome, result.offset]),
    numbered(50).map((name, index) => (index < written ? [index, 'written', name] : [index, 'not-written', undefined])),
  )
})

test('a failed piece leaves no hole on a broker that has forgotten the producer, and takes any sequence', async (t) => {
  const { cluster, run, send, failure, stored } = await simulate(t, { maxRequestSize: 10_000 })
  await run(send('first'))
  cluster.forgetProducers()
  cluster.intercept('Produce', (exchange) => exchange.fail(44))
  t.like(await failure(send(numbered(50).map((name) => padded(name, 1000)))), { outcome: 'not-written' })
  t.deepEqual(stored(), ['first'])
})

test('a record larger than bufferMemory fails at once, with nothing of its call sent', async (t) => {
  const { world, run, send, failure, stored } = await simulate(t, { bufferMemory: 10_000 })
  await run(send('first'))
  const startMs = world.nowMs
  const error = await failure(send(['small', padded('huge', 10_001)]))
  t.like(error, { reason: 'record-too-large', outcome: 'not-written', retriable: false })
  t.regex(error.message, /bufferMemory/)
  t.is(world.nowMs, startMs)
  await run(send('next'))
  t.deepEqual(stored(), ['first', 'next'])
})

test('someone waiting for memory ends the lingering of what fills it', async (t) => {
  const { world, send, stored } = await simulate(t, { bufferMemory: 10_000, lingerMs: 30_000 })
  send(padded('a', 6000))
  await world.advance(1000)
  t.deepEqual(stored(), [])
  send(padded('b', 2200))
  await world.advance(1000)
  t.deepEqual(stored(), ['a', 'b'])
})

test('compressing and splitting go on when the buffer is full', async (t) => {
  const world = { topics: { orders: { maxMessageBytes: 150 } } }
  const { all, send, stored } = await simulate(t, { world, bufferMemory: 20_000 })
  await all(numbered(200).map((name) => send(padded(name, 1000), { compression: 1 })))
  t.deepEqual(stored(), numbered(200))
})

test('the headers of the batches that a call is cut into count towards bufferMemory', async (t) => {
  const { producer, run, send, stored } = await simulate(t, { bufferMemory: 10_000, maxRequestSize: 200 })
  await run(send('first'))
  const call = send(numbered(78).map((name) => padded(name, 100)))
  t.true(producer.health().bufferedBytes <= 10_000)
  await run(call)
  t.is(stored().length, 79)
})
