// Small requests are paced by default. What must never wait, does not.
import test from 'ava'
import { numbered, padded, simulate } from '../support/simulate.js'

const WORLD = { latencyMs: [0.1, 0.1], splitChance: 0, topics: { orders: 2 } }

/** Sends a record every millisecond, and returns the median time that they took. */
async function serve({ world, all, send }, count) {
  const startMs = world.nowMs
  const calls = []
  for (const name of numbered(count)) {
    calls.push(send(name))
    await world.advance(1)
  }
  await all(calls)
  return calls.map(({ settledAtMs }, index) => settledAtMs - startMs - index).toSorted((a, b) => a - b)[count >> 1]
}

/** The producer has learned that its broker takes 20 ms for each request, and has one in flight. */
async function owedAReply(t, options = {}) {
  const simulation = await simulate(t, { world: WORLD, ...options })
  const { world, cluster, producer, send } = simulation
  cluster.node(1).commitMs = 20
  await serve(simulation, 400)
  send('ahead')
  await world.advance(12)
  return { ...simulation, inFlight: () => producer.health().brokers[0].inFlight }
}

for (const [commitMs, linkMs, mostMs] of [
  [4, 0, 7],
  [0, 30, 35],
  [3, 10, 17],
]) {
  test(`with a commit of ${commitMs} ms and a link of ${linkMs} ms, the median send takes under ${mostMs} ms`, async (t) => {
    const simulation = await simulate(t, { world: WORLD })
    Object.assign(simulation.cluster.node(1), { commitMs, linkMs })
    await serve(simulation, 500)
    const medianMs = await serve(simulation, 500)
    t.true(medianMs < mostMs, `${medianMs} ms`)
    const learned = simulation.producer.metrics().nodes[1]
    t.true(Math.abs(learned['pacer-round-trip-time'] - commitMs - linkMs) < 1, JSON.stringify(learned))
    t.true(linkMs === 0 ? learned['pacer-window'] === 1 : learned['pacer-window'] >= 4, JSON.stringify(learned))
  })
}

test('a small send waits for the reply that the broker owes, and says so in its stage', async (t) => {
  const { send, failure, inFlight } = await owedAReply(t)
  t.like(await failure(send('held', { timeoutMs: 3 })), { stage: 'paced', outcome: 'not-written' })
  t.is(inFlight(), 1)
})

test('a send for a broker that owes nothing leaves at once', async (t) => {
  const { world, cluster, run, send } = await owedAReply(t)
  await world.advance(9)
  const startMs = world.nowMs
  await run(send('alone'))
  t.true(cluster.requestsOf('Produce').at(-1).atMs - startMs < 0.5)
})

for (const [what, { options, act }] of Object.entries<any>({
  'a full batch': { options: { batchSize: 1000 }, act: ({ send }) => send(padded('full', 1000)) },
  'a large request': { act: ({ send }) => send(padded('large', 70_000)) },
  'a flush': { act: ({ send, producer }) => (send('a'), producer.flush()) },
  'a disconnect': { act: ({ send, producer }) => (send('a'), producer.disconnect()) },
  'a batch whose lingerMs is over': { options: { lingerMs: 1 }, act: ({ send }) => send('a') },
})) {
  test(`${what} is not held back`, async (t) => {
    const simulation = await owedAReply(t, options)
    act(simulation)
    await simulation.world.advance(3)
    t.is(simulation.inFlight(), 2)
  })
}

test('a retry is not held back', async (t) => {
  const { world, cluster, run, send, inFlight } = await owedAReply(t, { retryBackoffMs: 5 })
  await world.advance(9)
  cluster.intercept('Produce', (exchange) => exchange.fail(19))
  const refused = send('refused', { partition: 1 })
  await world.advance(15)
  send('other')
  await world.advance(15)
  t.is(inFlight(), 2)
  await run(refused)
})

test('maxInFlightRequests stays the upper limit', async (t) => {
  const simulation = await simulate(t, { world: WORLD, maxInFlightRequests: 2 })
  simulation.cluster.node(1).linkMs = 30
  await serve(simulation, 300)
  const times = simulation.cluster.requestsOf('Produce').map(({ atMs }) => atMs)
  t.true(times.slice(2).every((atMs, index) => atMs - times[index] >= 30))
  t.is(simulation.producer.metrics().nodes[1]['pacer-window'], 2)
})
