// A partition, topic or broker that is stuck stops its own records, and no others.
import { NOT_ENOUGH_REPLICAS } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { LIMITS, MIB, ORDERS_1, warmedUp, WORLD } from '../support/warmed-up.js'
import { test } from '../support/virtual-test.js'

const refusing = (cluster, topic, partition) =>
  cluster.intercept(
    'Produce',
    (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS, (name, index) => name === topic && index === partition),
    ALWAYS,
  )

/** Each makes one place stuck, and returns the function that mends it. */
const SICKNESSES = {
  'a partition without a leader': {
    place: ORDERS_1,
    strike: (cluster) => (cluster.moveLeader('orders', 1, -1), () => cluster.moveLeader('orders', 1, 2)),
  },
  'a partition whose broker is down': {
    place: ORDERS_1,
    strike: (cluster) => (cluster.stopBroker(2, { failover: false }), () => cluster.startBroker(2)),
  },
  'a partition whose broker never answers': {
    place: ORDERS_1,
    strike: (cluster) => cluster.intercept('*', (exchange) => exchange.drop(), { ...ALWAYS, nodeId: 2 }),
  },
  'a partition that lacks replicas, on the same broker': {
    place: ORDERS_1,
    strike: (cluster) => (cluster.moveLeader('orders', 1, 1), refusing(cluster, 'orders', 1)),
  },
  'a deleted topic': {
    place: { topic: 'sick' },
    strike: (cluster) => (cluster.deleteTopic('sick'), () => cluster.createTopic('sick')),
  },
  'a missing topic': {
    place: { topic: 'missing' },
    strike: (cluster) => () => cluster.createTopic('missing'),
  },
}

for (const [sickness, { place, strike }] of Object.entries(SICKNESSES)) {
  test(`a flood for ${sickness} delays no small send elsewhere, and what it kept is written in order`, async (t) => {
    const { world, cluster, run, send, flood, resolvesPromptly, stored } = await warmedUp(t)
    const mend = strike(cluster)
    const calls = flood(place)
    for (const healthy of [{}, { topic: 'audit' }, {}]) await resolvesPromptly(send('healthy', healthy))
    t.true(calls.some(({ state }) => state === 'pending'))
    t.is(calls.at(-1).state, 'rejected')

    mend()
    await run(Promise.allSettled(calls))
    await world.advance(MOMENT_MS)
    const written = numbered(calls.length).filter((_, index) => calls[index].state === 'resolved')
    t.true(written.length > 50, `${written.length} calls were written`)
    t.deepEqual(
      stored(place.topic).filter((name) => /^\d/.test(name)),
      written,
    )
  })

  test(`a writer that fills the buffer for ${sickness} does not make write() false elsewhere`, async (t) => {
    const { world, cluster, producer, stored } = await warmedUp(t)
    strike(cluster)
    let taken = 1
    while (producer.write({ ...place, value: padded('a', 10_000) }, () => {}) && taken < 1000) taken++
    t.true(taken < 1000)
    await world.advance(2000)
    t.true(producer.write({ topic: 'audit', value: 'healthy' }, () => {}))
    await world.advance(1000)
    t.deepEqual(stored('audit'), ['first', 'healthy'])
  })

  test(`a stream to a healthy topic finishes beside a flood for ${sickness}`, async (t) => {
    const { world, cluster, producer, flood, stored } = await warmedUp(t)
    strike(cluster)
    flood(place)
    const stream = producer.stream({ topic: 'audit' }).on('error', () => {})
    for (const name of numbered(300)) stream.write({ value: padded(name, 1000) })
    stream.end()
    await world.advance(3000)
    t.true(stream.writableFinished)
    t.deepEqual(stored('audit'), ['first', ...numbered(300)])
  })
}

for (const [traffic, sizeBytes] of Object.entries({ 'small calls': 500, 'calls of a third of the buffer': 350_000 })) {
  test(`${traffic} that keep coming for a stuck partition never take the last of the room`, async (t) => {
    const { cluster, send, resolvesPromptly } = await warmedUp(t, { bufferMemory: MIB, maxWaitingBytes: MIB / 4 })
    cluster.moveLeader('orders', 1, -1)
    for (let round = 0; round < 4; round++) {
      for (const name of numbered(Math.ceil(MIB / 2 / sizeBytes))) send(padded(name, sizeBytes), ORDERS_1)
      await resolvesPromptly(send(padded('healthy', 1000), { topic: 'audit' }))
    }
  })
}

test('many stuck partitions together leave room for a healthy one', async (t) => {
  const { cluster, producer, run, send, resolvesPromptly } = await warmedUp(t)
  cluster.createTopic('wide', 200)
  for (let partition = 0; partition < 200; partition++) cluster.moveLeader('wide', partition, -1)
  await run(producer.partitionsFor('wide'))
  for (let index = 0; index < 1600; index++) send(padded(index, 2500), { topic: 'wide', partition: index % 200 })
  await resolvesPromptly(send('healthy'))
})

test('many partitions that lack replicas leave room for a healthy one on the same broker', async (t) => {
  const options = { world: { topics: { orders: 1, sick: 400 } }, ...LIMITS }
  const { world, cluster, run, all, send, stored } = await simulate(t, options)
  await all([send('first'), send('first', { topic: 'sick' })])
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS, (topic) => topic === 'sick'), ALWAYS)
  for (let index = 0; index < 8000; index++) send(padded(index, 1000), { topic: 'sick', partition: (index * 7) % 400 })
  await world.advance(3000)
  await run(send(padded('healthy', 1000)))
  t.deepEqual(stored(), ['first', 'healthy'])
})

for (const [awaited, { topic, ...options }] of Object.entries<any>({
  'a serializer': { topic: 'audit', valueSerializer: async (value) => value },
  "a new topic's metadata": { topic: 'fresh' },
})) {
  test(`beside a flood for a silent broker, several small sends can wait at once for ${awaited}`, async (t) => {
    // The reserve grows with the limits, and below these it is too small for three calls that are not yet serialized.
    const limits = { bufferMemory: 4 * MIB, maxWaitingBytes: 4 * MIB }
    const { world, cluster, all, send, stored } = await warmedUp(t, { ...limits, ...options })
    cluster.createTopic('fresh')
    cluster.moveLeader('fresh', 0, 1)
    cluster.intercept('*', (exchange) => exchange.drop(), { ...ALWAYS, nodeId: 2 })
    // Ever smaller calls take whatever room is left.
    for (const sizeBytes of [100_000, 10_000, 200]) {
      let call
      do {
        call = send(padded('stuck', sizeBytes), ORDERS_1)
        await world.advance(1)
      } while (call.state === 'pending')
    }
    await world.advance(3000)
    await all(['a', 'b', 'c'].map((value) => send(value, { topic })))
    t.deepEqual(stored(topic).slice(-3), ['a', 'b', 'c'])
  })
}

test('a thousand unserialized calls for a missing topic do not make write() false elsewhere', async (t) => {
  const { world, producer, run, send } = await simulate(t, { world: WORLD, valueSerializer: (value) => value })
  await run(send('first'))
  for (const name of numbered(1000)) send(name, { topic: 'missing' })
  await world.advance(1000)
  t.true(producer.write({ topic: 'orders', value: 'healthy' }))
})

test('many missing topics together leave room for a healthy one', async (t) => {
  const { send, resolvesPromptly } = await warmedUp(t)
  for (let index = 0; index < 400; index++) send(padded(index, 10_000), { topic: `missing-${index % 40}` })
  await resolvesPromptly(send('healthy'))
})

test('a topic that is first used while another partition is flooded gets its metadata and its room', async (t) => {
  const { cluster, send, flood, resolvesPromptly } = await warmedUp(t)
  cluster.moveLeader('orders', 1, -1)
  flood(ORDERS_1)
  cluster.createTopic('fresh')
  await resolvesPromptly(send('healthy', { topic: 'fresh' }))
})

test('with maxWaitingBytes: 0 a stuck partition is refused before a healthy one is', async (t) => {
  const { world, cluster, send, flood, resolvesPromptly } = await warmedUp(t, { maxWaitingBytes: 0 })
  cluster.moveLeader('orders', 1, -1)
  flood(ORDERS_1, 1000)
  await world.advance(1000)
  await resolvesPromptly(send(padded('healthy', 1000)))
})

test("a transaction's flood for a stuck partition delays no plain send, nor a plain flood a transaction", async (t) => {
  for (const floodsInside of [true, false]) {
    const { cluster, producer, run, send, flood, resolvesPromptly } = await warmedUp(t, { transactionalId: 'checkout' })
    const transaction = await run(producer.transaction())
    cluster.moveLeader('orders', 1, -1)
    flood({ ...ORDERS_1, via: floodsInside ? transaction : producer })
    await resolvesPromptly(send('healthy', { via: floodsInside ? producer : transaction }))
  }
})

test('a call that spans a stuck partition sends its healthy share, holds up no later call, and ends partial', async (t) => {
  const options = { maxWaitingBytes: 16 * MIB, maxBlockMs: 5000 }
  const { cluster, producer, watch, send, flood, resolvesPromptly, failure, stored } = await warmedUp(t, options)
  cluster.moveLeader('orders', 1, -1)
  flood(ORDERS_1)
  const messages = [0, 1].map((partition) => ({ partition, value: padded('spanning', 20_000) }))
  const spanning = watch(producer.send({ topic: 'orders', messages }))
  await resolvesPromptly(send('later'))
  t.deepEqual(stored(), ['first', 'spanning', 'later', 'first'])
  t.like(await failure(spanning), {
    reason: 'buffer-full',
    outcome: 'partial',
    results: [{ outcome: 'written', offset: '1' }, { outcome: 'not-written' }],
  })
})

test('calls that span a stuck partition and a healthy one keep their order on both', async (t) => {
  const { world, cluster, producer, all, watch, stored } = await warmedUp(t, { maxWaitingBytes: 16 * MIB })
  cluster.moveLeader('orders', 1, -1)
  const partitionsOf = (index) => [[0], [1], [0, 1], [1, 0, 1]][index % 4]
  const calls = numbered(200).map((name, index) => {
    const messages = partitionsOf(index).map((partition) => ({
      partition,
      value: padded(name, index % 7 ? 10 : 60_000),
    }))
    return watch(producer.send({ topic: 'orders', messages }))
  })
  const sentTo = (wanted) =>
    numbered(200).flatMap((name, index) =>
      partitionsOf(index)
        .filter((one) => one === wanted)
        .map(() => name),
    )
  await world.advance(5000)
  t.deepEqual(stored(), ['first', ...sentTo(0), 'first'])
  cluster.moveLeader('orders', 1, 2)
  await all(calls)
  t.deepEqual(stored(), ['first', ...sentTo(0), 'first', ...sentTo(1)])
})

test('a large call is not starved by small ones that keep coming for other partitions', async (t) => {
  const { world, cluster, all, send } = await warmedUp(t, { maxWaitingBytes: 16 * MIB })
  cluster.intercept('Produce', (exchange) => exchange.delay(50), ALWAYS)
  const calls = []
  let large
  for (let step = 0; step < 100; step++) {
    calls.push(send(padded(step, 50_000), step % 2 ? ORDERS_1 : { topic: 'sick' }))
    if (step === 10) large = send(padded('large', 1_000_000))
    await world.advance(MOMENT_MS)
  }
  t.is(large.state, 'resolved')
  await all(calls)
})

test('a large call that cannot fit beside a stuck partition holds up no small send elsewhere', async (t) => {
  const { world, cluster, send, resolvesPromptly } = await warmedUp(t, { maxWaitingBytes: 16 * MIB })
  cluster.moveLeader('orders', 1, -1)
  send(padded('stuck', 400_000), ORDERS_1)
  await world.advance(MOMENT_MS)
  send(padded('large', 900_000), { topic: 'audit' })
  await resolvesPromptly(send('healthy'))
})

test('one partition that is slow but moving can use nearly the whole buffer', async (t) => {
  const { world, cluster, producer, all, flood } = await warmedUp(t, { maxWaitingBytes: 16 * MIB, batchSize: 50_000 })
  cluster.intercept('Produce', (exchange) => exchange.delay(100), ALWAYS)
  const calls = flood({})
  let mostBytes = 0
  for (let step = 0; step < 50; step++) {
    await world.advance(20)
    mostBytes = Math.max(mostBytes, producer.health().bufferedBytes)
  }
  t.true(mostBytes > 0.8 * MIB && mostBytes <= MIB, `${mostBytes} bytes were buffered`)
  await all(calls)
})

for (const [silence, strike] of Object.entries({
  'answers nothing': ({ cluster }, nodeId) =>
    cluster.intercept('*', (exchange) => exchange.drop(), { ...ALWAYS, nodeId }),
  'cannot be dialled': ({ world, cluster }, nodeId) => (
    world.network.unreachable.add(nodeId),
    cluster.pauseReading({ nodeId })
  ),
})) {
  for (const nodeId of [1, 2, 3]) {
    const healthy = nodeId === 1 ? ORDERS_1 : {}

    test(`known leaders are used while metadata is too old and broker ${nodeId} ${silence}`, async (t) => {
      for (let seed = 1; seed <= 4; seed++) {
        const simulation = await warmedUp(t, { world: { ...WORLD, seed }, metadataMaxAge: 5000 })
        strike(simulation, nodeId)
        await simulation.world.advance(6000)
        for (const name of numbered(3)) await simulation.resolvesPromptly(simulation.send(name, healthy))
      }
    })

    test(`a new topic's metadata comes from another broker while broker ${nodeId} ${silence}`, async (t) => {
      for (let seed = 1; seed <= 4; seed++) {
        const simulation = await warmedUp(t, { world: { ...WORLD, seed } })
        const { world, cluster, send } = simulation
        strike(simulation, nodeId)
        cluster.createTopic('fresh')
        cluster.moveLeader('fresh', 0, (nodeId % 3) + 1)
        const call = send('a', { topic: 'fresh' })
        await world.advance(3000)
        t.is(call.state, 'resolved', `seed ${seed}`)
      }
    })
  }
}

test("a caller's hooks wait only a moment for a refresh of metadata that is known", async (t) => {
  let placedCount = 0
  const createPartitioner =
    () =>
    ({ message }) => (placedCount++, message.partition)
  const options = { metadataMaxAge: 5000, valueSerializer: async (value) => value, createPartitioner }
  const { world, cluster, send } = await warmedUp(t, options)
  cluster.intercept('Metadata', (exchange) => exchange.delay(20_000), ALWAYS)
  await world.advance(6000)
  placedCount = 0
  send('healthy')
  await world.advance(300)
  t.is(placedCount, 1)
})

for (const [way, sendOnce] of Object.entries({
  send: (producer, value) => producer.send({ topic: 'orders', messages: [{ value, partition: 0 }] }),
  produce: (producer, value) => producer.produce({ topic: 'orders', value, partition: 0 }),
  'an invalid send, and send': (producer, value) => {
    producer.send({ topic: '', messages: [] }).catch(() => {})
    return producer.send({ topic: 'orders', messages: [{ value, partition: 0 }] })
  },
  write: (producer, value) =>
    new Promise((resolve, reject) =>
      producer.write({ topic: 'orders', value, partition: 0 }, (error) => (error ? reject(error) : resolve(null))),
    ),
})) {
  for (const maxWaitingBytes of [0, 10_000]) {
    test(`${way}() again at once on buffer-full lets the event loop turn, with maxWaitingBytes: ${maxWaitingBytes}`, async (t) => {
      const { world, cluster, producer, all, sendApart } = await warmedUp(t, { maxWaitingBytes })
      // A reply that is late keeps the buffer full, and a second call then takes the one place among those that wait.
      cluster.intercept('Produce', (exchange) => exchange.delay(200))
      const fillers = await sendApart(numbered(maxWaitingBytes === 0 ? 1 : 2).map((name) => padded(name, 700_000)))
      const eventsAtRefusal = []
      async function insist() {
        while (eventsAtRefusal.length < 20) {
          const error = await sendOnce(producer, padded('again', 700_000)).then(
            () => null,
            (thrown) => thrown,
          )
          if (error?.reason !== 'buffer-full') return
          eventsAtRefusal.push(world.loop.eventCount)
        }
      }
      await all([insist(), ...fillers])
      t.true(eventsAtRefusal.length > 0)
      t.deepEqual(eventsAtRefusal, [...new Set(eventsAtRefusal)])
    })
  }
}

test('a writer to a healthy topic goes on beside a full buffer, though the broker refuses its record', async (t) => {
  const { world, cluster, producer, watch, resolvesPromptly } = await warmedUp(t, { maxWaitingBytes: 16 * MIB })
  cluster.topic('orders').config.maxMessageBytes = 5000
  refusing(cluster, 'sick', 0)
  for (const name of numbered(150)) producer.write({ topic: 'sick', value: padded(name, 10_000) }, () => {})
  await world.advance(2000)
  t.false(producer.write({ topic: 'orders', value: padded('too large', 100_000) }, () => {}))
  await resolvesPromptly(watch(producer.waitForRoom()))
})
