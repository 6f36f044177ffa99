// The two limits count all that an open call holds. Virtual time shows what is taken and refused, and no heap sizes.
import { pipeline } from 'node:stream/promises'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const MIB = 1024 * 1024
const countIn = (calls, wanted) => calls.filter(({ state }) => state === wanted).length

/** "first" is written, and then the broker stops. */
async function inAnOutage(t, options) {
  const simulation = await simulate(t, options)
  await simulation.run(simulation.send('first'))
  simulation.cluster.stopBroker(1, { failover: false })
  await simulation.world.advance(MOMENT_MS)
  return simulation
}

test('write() counts the heap of each open call, so empty records cannot pile up behind a few bytes each', async (t) => {
  const { producer } = await inAnOutage(t, { bufferMemory: MIB })
  let taken = 1
  while (producer.write({ topic: 'orders', value: '' }, () => {}) && taken < MIB) taken++
  // No call, with its callback, fits in less heap than this.
  t.true(taken < MIB / 64, `${taken} records were taken`)
  t.true(taken > MIB / 1024, `${taken} records were taken`)
})

test('unawaited empty sends are refused once their heap would pass the two limits', async (t) => {
  const { world, send } = await inAnOutage(t, { bufferMemory: MIB / 4, maxWaitingBytes: MIB / 4 })
  const calls = numbered(10_000).map(() => send(''))
  await world.advance(MOMENT_MS)
  const openCount = countIn(calls, 'pending')
  t.true(openCount < MIB / 2 / 64 && openCount > MIB / 2 / 1024, `${openCount} calls are open`)
})

for (const [kind, valueSerializer] of Object.entries({
  'an asynchronous': async ({ name }) => padded(name, 50_000),
  'a synchronous': ({ name }) => padded(name, 50_000),
})) {
  test(`what ${kind} serializer returns counts towards the limits, and the calls that are kept are written in order`, async (t) => {
    const options = { bufferMemory: MIB, maxWaitingBytes: 2 * MIB, valueSerializer }
    const { world, cluster, run, send, failure, stored } = await inAnOutage(t, options)
    const calls = numbered(400).map((name) => send({ name }))
    await world.advance(1000)
    const kept = numbered(400).filter((_, index) => calls[index].state === 'pending')
    t.true(kept.length * 50_000 <= 1.25 * 3 * MIB && kept.length * 50_000 > MIB, `${kept.length} calls are open`)
    t.like(await failure(calls.find(({ state }) => state === 'rejected')), {
      reason: 'buffer-full',
      outcome: 'not-written',
    })
    cluster.startBroker(1)
    await run(Promise.allSettled(calls))
    t.deepEqual(stored().slice(1), kept)
  })
}

test('a writer who heeds write() is not refused, however much an asynchronous serializer makes of its objects', async (t) => {
  const valueSerializer = ({ name }) => world.sleep(1).then(() => padded(name, 100_000))
  const options = { bufferMemory: MIB, maxWaitingBytes: MIB, valueSerializer }
  const { world, producer, run, stored } = await simulate(t, options)
  for (const name of numbered(80))
    if (!producer.write({ topic: 'orders', value: { name } })) await run(producer.waitForRoom())
  await run(producer.flush())
  t.deepEqual(stored(), numbered(80))
})

test('a stream that is destroyed while its message waits for room does not send that message', async (t) => {
  const { cluster, producer, run, send, stored } = await inAnOutage(t, { bufferMemory: MIB / 4, maxWaitingBytes: 0 })
  const filler = send(['a', 'b', 'c'].map((name) => padded(name, 150_000)))
  const stream = producer.stream({ topic: 'orders' })
  stream.write({ value: 'refused' })
  stream.destroy()
  cluster.startBroker(1)
  await run(filler.then(producer.waitForRoom).then(() => send('last')))
  t.deepEqual(stored(), ['first', 'a', 'b', 'c', 'last'])
})

test('calls whose serializer has not answered are limited by count', async (t) => {
  const options = { bufferMemory: MIB / 4, maxWaitingBytes: MIB / 4, valueSerializer: () => new Promise(() => {}) }
  const { world, send, failure } = await simulate(t, options)
  const calls = numbered(10_000).map((name) => send({ name }))
  await world.advance(MOMENT_MS)
  const openCount = countIn(calls, 'pending')
  t.true(openCount < MIB / 2 / 64 && openCount > MIB / 2 / 4096, `${openCount} calls are open`)
  t.is((await failure(calls.at(-1))).reason, 'buffer-full')
})

test('10,000 sends in one turn to an asynchronous serializer all succeed, though write() would say false', async (t) => {
  const options = { bufferMemory: 16 * MIB, maxWaitingBytes: 16 * MIB, valueSerializer: async ({ name }) => name }
  const { all, send, stored } = await simulate(t, options)
  await all(numbered(10_000).map((name) => send({ name })))
  t.deepEqual(stored(), numbered(10_000))
})

for (const [placing, createPartitioner] of Object.entries({ 'built-in': undefined, custom: () => () => 0 })) {
  for (const sizeBytes of [270_000, 530_000]) {
    test(`records of ${sizeBytes} bytes and a ${placing} partitioner keep pooled memory within 1.1 times the two limits`, async (t) => {
      const options = { bufferMemory: 16 * MIB, maxWaitingBytes: 4 * MIB, createPartitioner }
      const { world, cluster, store, run, send } = await simulate(t, options)
      await run(send('first'))
      cluster.pauseReading()
      const value = Buffer.alloc(sizeBytes)
      const calls = numbered(100).map(() => send([value]))
      await world.advance(1000)
      const { usedBytes, idleBytes } = store.stats()
      t.true(usedBytes + idleBytes <= 1.1 * 20 * MIB, `the pool holds ${usedBytes} + ${idleBytes} bytes`)
      const openBytes = countIn(calls, 'pending') * sizeBytes
      t.true(openBytes <= 20 * MIB && openBytes > 15 * MIB, `open calls have ${openBytes} bytes`)
    })
  }
}

test('calls that are aborted while they wait give their room back', async (t) => {
  const { world, cluster, all, send, failure, stored } = await inAnOutage(t, {
    bufferMemory: MIB,
    maxWaitingBytes: MIB,
  })
  const calls = [send(padded('filler', 900_000)), send(padded('head', 300_000))]
  for (const name of numbered(20)) {
    const controller = new AbortController()
    const call = send(padded(name, 300_000), { signal: controller.signal })
    await world.advance(1)
    controller.abort()
    t.is((await failure(call)).reason, 'aborted')
  }
  calls.push(send(padded('tail', 300_000)))
  cluster.startBroker(1)
  await all(calls)
  t.deepEqual(stored(), ['first', 'filler', 'head', 'tail'])
})

for (const [metadata, restMs] of Object.entries({ fresh: 0, 'older than metadataMaxAge': 301_000 })) {
  test(`a healthy broker takes a burst of small unawaited sends that is several times bufferMemory, with metadata that is ${metadata}`, async (t) => {
    const { world, run, all, send, stored } = await simulate(t, { bufferMemory: 16 * MIB, maxWaitingBytes: 64 * MIB })
    await run(send('first'))
    await world.advance(restMs)
    // The default limits take 900,000 such sends, and these limits are a quarter of the defaults.
    const names = numbered(900_000 / 4)
    await all(names.map((name) => send(padded(name, 100))))
    t.deepEqual(stored(), ['first', ...names])
  })
}

test('a burst that takes seconds in one turn is not mistaken for a stuck partition', async (t) => {
  const { world, run, all, send } = await simulate(t, { bufferMemory: 16 * MIB, maxWaitingBytes: 64 * MIB })
  await run(send('first'))
  const calls = numbered(900_000 / 4).map((name, index) => {
    if (index % 1600 === 0) world.stall(20)
    return send(padded(name, 100))
  })
  await t.notThrowsAsync(all(calls))
})

test('a full buffer that expires fails every call, and all of its room comes back', async (t) => {
  const { world, cluster, producer, run, send, stored } = await inAnOutage(t, {
    bufferMemory: MIB,
    deliveryTimeoutMs: 5000,
  })
  const reasons = []
  let taken = 1
  while (producer.write({ topic: 'orders', value: padded('a', 100) }, (error) => reasons.push(error?.reason))) taken++
  await world.advance(11_000)
  t.deepEqual([reasons.length, new Set(reasons)], [taken, new Set(['delivery-timeout'])])
  t.is(producer.health().bufferedBytes, 0)
  cluster.startBroker(1)
  await run(send(padded('large', 1_000_000)))
  t.deepEqual(stored(), ['first', 'large'])
})

const namesKept = (producer) => {
  const { topics, unauthorizedTopics, invalidTopics } = producer.cluster()
  return [...new Set([...topics, ...unauthorizedTopics, ...invalidTopics, ...Object.keys(producer.metrics().topics)])]
}

for (const [kind, prefix] of Object.entries({ idle: 'tenant-', unauthorized: 'secret-', invalid: 'no spaces ' })) {
  test(`${kind} topics are forgotten by metadata and metrics after metadataMaxIdleMs`, async (t) => {
    const { world, cluster, producer, run, send } = await simulate(t, {
      metadataMaxIdleMs: 10_000,
      metadataMaxAge: 5000,
    })
    cluster.intercept('Metadata', (exchange) => exchange.fail(29, (topic) => topic.startsWith('secret-')), ALWAYS)
    await run(Promise.allSettled(numbered(20, prefix).map((topic) => send('a', { topic }))))
    t.true(namesKept(producer).length >= 20)
    for (let step = 0; step < 10; step++) {
      await world.advance(6000)
      await run(send('a'))
    }
    t.deepEqual(namesKept(producer), ['orders'])
  })
}

test.cold('refused topics are forgotten even while lookups of new ones never pause', async (t) => {
  const { world, producer, send } = await simulate(t, { world: { latencyMs: [2, 3] }, retry: { retries: 0 } })
  for (const topic of numbered(1200, 'no spaces ')) {
    send('a', { topic })
    await world.advance(1)
  }
  const { length } = producer.cluster().invalidTopics
  t.true(length > 0 && length < 600, `${length} names are kept`)
})

test('a burst to a topic that is not known yet is taken as it would be for a known one', async (t) => {
  // The default limits take 400,000 such sends, and these limits are a 64th of the defaults.
  const { all, send, stored } = await simulate(t, { bufferMemory: MIB, maxWaitingBytes: 4 * MIB })
  await all(numbered(400_000 / 64).map((name) => send(padded(name, 10))))
  t.deepEqual(stored(), numbered(400_000 / 64))
})

const RECORD = { topic: 'orders', value: padded('a', 50_000) }
for (const [kind, writeFive] of Object.entries({
  async 'writers that wait for room first'(producer, errors) {
    for (let i = 0; i < 5; i++) {
      await producer.waitForRoom()
      producer.write(RECORD, (error) => error && errors.push(error.message))
    }
  },
  streams: (producer) => pipeline(Array(5).fill(RECORD), producer.stream({ topic: 'orders' })),
})) {
  test(`200 ${kind} are never refused on a healthy broker, though their records are many times the limits`, async (t) => {
    const { producer, run, all, stored } = await simulate(t, { bufferMemory: MIB, maxWaitingBytes: MIB })
    const errors = []
    await all(numbered(200).map(() => writeFive(producer, errors)))
    await run(producer.flush())
    t.deepEqual([errors, stored().length], [[], 1000])
  })
}

test('streams whose serializer is asynchronous all finish in order, however many start at once', async (t) => {
  const { producer, all, stored } = await simulate(t, {
    bufferMemory: 100_000,
    maxWaitingBytes: 100_000,
    valueSerializer: async (name) => padded(name, 10_000),
  })
  const namesOf = (stream) => numbered(3).map((index) => `${stream}-${index}`)
  const streams = numbered(100)
  const messagesOf = (stream) => namesOf(stream).map((value) => ({ value }))
  await all(streams.map((stream) => pipeline(messagesOf(stream), producer.stream({ topic: 'orders' }))))
  const names = stored()
  for (const stream of streams)
    t.deepEqual(
      names.filter((name) => name.startsWith(`${stream}-`)),
      namesOf(stream),
    )
})

test("a stream reports a buffer-full that its serializer met, and does not take it for its own record's", async (t) => {
  const refusal = Object.assign(new Error('Another send was refused'), { reason: 'buffer-full' })
  const { world, producer, failure } = await simulate(t, {
    valueSerializer: async (value) => {
      await world.sleep(5)
      if (value === 'a') throw refusal
      return value
    },
  })
  const error = await failure(pipeline([{ value: 'a' }, { value: 'b' }], producer.stream({ topic: 'orders' })))
  t.like(error, { takenCount: 2, results: [{ index: 0, outcome: 'not-written' }] })
})

test('writers that stop at false are never refused, however many have joined one by one', async (t) => {
  const { world, cluster, producer, run, all, stored } = await simulate(t, { bufferMemory: MIB, maxWaitingBytes: MIB })
  cluster.intercept('Produce', (exchange) => exchange.delay(5), ALWAYS)
  const errors = []
  async function writeFrom(startMs) {
    await world.sleep(startMs)
    await producer.waitForRoom()
    for (let i = 0; i < 20; i++) {
      if (!producer.write(RECORD, (error) => error && errors.push(error.message))) await producer.waitForRoom()
    }
  }
  await all(numbered(100).map((_, index) => writeFrom(index)))
  await run(producer.flush())
  t.deepEqual([errors, stored().length], [[], 2000])
})

test('with a full buffer, write() counts the headers of what it still takes for healthy partitions', async (t) => {
  const world = { topics: { orders: 200 } }
  const { cluster, producer, run, send } = await simulate(t, { world, bufferMemory: 8 * MIB, maxWaitingBytes: 2 * MIB })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.delay(100), ALWAYS)
  const errors = []
  const record = { topic: 'orders', value: 'a', headers: { large: padded('b', 50_000) } }
  let count = 1
  while (producer.write(record, (error) => error && errors.push(error.reason))) count++
  await run(producer.flush())
  t.true(count > 100, `${count} records were taken`)
  t.deepEqual(errors, [])
})
