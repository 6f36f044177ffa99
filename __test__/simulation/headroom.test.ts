// Past both memory limits: who is let into the headroom that is kept for healthy partitions, and what they may hold.
import { ALWAYS, MOMENT_MS, numbered, padded } from '../support/simulate.js'
import { MIB, ORDERS_1, warmedUp, WORLD } from '../support/warmed-up.js'
import { test } from '../support/virtual-test.js'

test("what hooks keep for a stuck partition's calls counts against its share of the headroom", async (t) => {
  const options = { interceptors: [{ onAcknowledgement() {} }], bufferMemory: 10_000, maxWaitingBytes: 0 }
  const { world, cluster, producer } = await warmedUp(t, options)
  cluster.intercept('Produce', (exchange) => exchange.drop(), ALWAYS)
  // Each call keeps over 4 KB for these headers, and puts a twentieth of that into its batch.
  const headers = Object.fromEntries(numbered(40).map((name) => [name, '']))
  let keptCount = 100
  for (const value of numbered(100))
    producer.send({ topic: 'audit', messages: [{ value, headers }] }).catch(() => keptCount--)
  await world.advance(MOMENT_MS)
  // Two calls fill the buffer, and a partition may hold a quarter of the 64 KiB of headroom.
  t.true(keptCount >= 2 && keptCount <= 3, `${keptCount} calls were kept`)
})

test('one larger call is taken beside many small ones, while a stuck partition fills the limits', async (t) => {
  const { world, cluster, all, send, flood } = await warmedUp(t, { interceptors: [{ onAcknowledgement() {} }] })
  cluster.moveLeader('orders', 1, -1)
  flood(ORDERS_1)
  await world.advance(MOMENT_MS)
  await t.notThrowsAsync(all([...numbered(10).map((name) => send(name)), send(numbered(30))]))
})

const WIDE = { world: { ...WORLD, topics: { ...WORLD.topics, wide: 100 } } }
function silenceWide(cluster) {
  for (let partition = 0; partition < 100; partition++) cluster.moveLeader('wide', partition, 2)
  cluster.intercept('Produce', (exchange) => exchange.drop(), { ...ALWAYS, nodeId: 2 })
}

for (const [silence, strike] of Object.entries({
  'owes a reply': () => {},
  'never finishes a handshake': (cluster) => {
    cluster.intercept('*', (exchange) => exchange.drop(), { ...ALWAYS, nodeId: 2 })
    cluster.resetConnections(2)
  },
})) {
  test.cold(`the partitions of a broker that ${silence}, flooded in turn, leave room for a healthy one`, async (t) => {
    const { world, cluster, producer, run, send, flood, resolvesPromptly } = await warmedUp(t, WIDE)
    silenceWide(cluster)
    await run(producer.partitionsFor('wide'))
    strike(cluster)
    flood(ORDERS_1)
    await world.advance(1500)
    for (let partition = 0; partition < 100; partition++) {
      for (const name of numbered(100)) send(name, { topic: 'wide', partition })
    }
    await resolvesPromptly(send(padded('healthy', 5000)))
  })
}

test('a call of many new topics gets one share of the headroom, not one for each', async (t) => {
  const { cluster, producer, failure, send, flood, resolvesPromptly } = await warmedUp(t)
  cluster.moveLeader('orders', 1, -1)
  flood(ORDERS_1)
  const messages = [{ value: padded('a', 10_000) }]
  const topicMessages = numbered(50).map((name) => ({ topic: `missing-${name}`, messages }))
  t.is((await failure(producer.sendBatch({ topicMessages }))).reason, 'buffer-full')
  await resolvesPromptly(send('healthy'))
})

test.cold('calls that time out in the headroom leave none of their bytes behind', async (t) => {
  const { world, cluster, producer, store, run, send, flood } = await warmedUp(t, WIDE)
  silenceWide(cluster)
  await run(producer.partitionsFor('wide'))
  flood(ORDERS_1)
  await world.advance(MOMENT_MS)
  const startBytes = store.stats().usedBytes
  for (let partition = 0; partition < 40; partition++) {
    send(padded('large', 10_000), { topic: 'wide', partition, timeoutMs: 1 })
    for (const name of numbered(2)) send(name, { topic: 'wide', partition })
    await world.advance(5)
  }
  const grownBytes = store.stats().usedBytes - startBytes
  t.true(grownBytes > 0 && grownBytes <= (2 * MIB) / 16, `${grownBytes} bytes more are held`)
})

test('the wait for a serializer counts towards maxBlockMs for a call of several messages too', async (t) => {
  const valueSerializer = (value) => (value === 'slow' ? world.sleep(4500).then(() => value) : value)
  const { world, cluster, failure, send } = await warmedUp(t, { maxBlockMs: 5000, valueSerializer })
  cluster.moveLeader('orders', 1, -1)
  cluster.moveLeader('sick', 0, -1)
  for (const name of numbered(2)) send(padded(name, 700_000), ORDERS_1)
  const startMs = world.nowMs
  t.is((await failure(send(['slow', 'slow'], { topic: 'sick' }))).reason, 'buffer-full')
  t.true(world.nowMs - startMs < 5500, `it took ${world.nowMs - startMs} ms`)
})

test.cold(
  'calls that grow when they are spread over a new topic are bounded, and leave room for a healthy one',
  async (t) => {
    const { world, cluster, producer, watch, send, resolvesPromptly } = await warmedUp(t, WIDE)
    silenceWide(cluster)
    const messages = numbered(100).map((_, partition) => ({ value: 'a', partition }))
    const calls = numbered(350).map(() => watch(producer.send({ topic: 'wide', messages })))
    await world.advance(200)
    // Each holds 4 KB while it waits, and 26 KB in batches. Only those that came while the buffer had room are kept.
    const keptCount = calls.filter(({ state }) => state === 'pending').length
    t.true(keptCount > 100 && keptCount < 300, `${keptCount} calls were kept`)
    await resolvesPromptly(send('healthy'))
  },
)

test('a tiny buffer that a stuck partition has filled takes a send with hooks for another', async (t) => {
  const hooks = { interceptors: [{ onAcknowledgement() {} }], valueSerializer: async (value) => value }
  for (let sizeBytes = 100; sizeBytes <= 1000; sizeBytes += 50) {
    const options = { ...hooks, bufferMemory: 10_000, maxWaitingBytes: 0 }
    const { world, cluster, send, resolvesPromptly } = await warmedUp(t, options)
    cluster.moveLeader('audit', 0, -1)
    for (const name of numbered(100)) send(padded(name, sizeBytes), { topic: 'audit' })
    await world.advance(1000)
    await resolvesPromptly(send('healthy'))
  }
})
