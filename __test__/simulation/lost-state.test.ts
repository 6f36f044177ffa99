// Brokers that have lost their state hand out the same producer ids again. No record may pass for another's duplicate.
import { MOMENT_MS, numbered, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const INVALID_PRODUCER_ID_MAPPING = 49

/** Empties the cluster, and returns a second producer, which is given the first producer's id. */
async function wipe({ cluster, newProducer, run }, clusterId = cluster.clusterId) {
  cluster.clusterId = clusterId
  for (const topic of Array.from(cluster.topics.keys())) cluster.recreateTopic(topic)
  cluster.coordinator.nextProducerId = 1000n
  cluster.resetConnections()
  const other = newProducer({})
  await run(other.connect())
  return other
}

for (const flavour of ['4.4', '3.9']) {
  for (const [how, clusterId, options] of [
    ['wiped', undefined, {}],
    ['replaced', 'new', { clusterId: 'any' }],
    ['replaced under a producer with transactions', 'new', { clusterId: 'any', transactionalId: 'shop' }],
  ] as const) {
    test(`on Kafka ${flavour}, an old and a new producer lose nothing on a cluster that was ${how}`, async (t) => {
      const simulation = await simulate(t, { world: { flavour }, ...options })
      const { run, send, stored } = simulation
      await run(send('first'))
      const via = await wipe(simulation, clusterId)
      for (const name of ['a', 'b']) await run(send(name, { via }))
      for (const name of numbered(8)) await run(send(name, Number(name) % 2 ? { via } : {}))
      t.deepEqual(stored(), ['a', 'b', ...numbered(8)])
    })

    test(`on Kafka ${flavour}, a batch in flight to a cluster that was ${how} is unknown, and not sent again`, async (t) => {
      const simulation = await simulate(t, { world: { flavour }, retryBackoffMs: 1000, ...options })
      const { world, cluster, run, send, failure, stored } = simulation
      await run(send('first'))
      cluster.intercept('Produce', (exchange) => exchange.drop())
      const call = send('payment')
      await world.advance(100)
      const via = await wipe(simulation, clusterId)
      for (const name of ['a', 'b']) await run(send(name, { via }))
      t.like(await failure(call), { outcome: 'unknown', reason: 'state-lost' })
      await run(send('next'))
      t.deepEqual(stored(), ['a', 'b', 'next'])
    })
  }
}

test('a topic that is first used after a wipe is not written under the old producer id', async (t) => {
  const simulation = await simulate(t, { world: { topics: { orders: 1, audit: 1 } } })
  const { run, send, stored } = simulation
  await run(send('first'))
  await run(send('other', { topic: 'audit', via: await wipe(simulation) }))
  await run(send('ours', { topic: 'audit' }))
  t.deepEqual(stored('audit'), ['other', 'ours'])
})

test.cold('a producer id that was never used does not outlive a wipe', async (t) => {
  const simulation = await simulate(t, { idempotent: true })
  const { run, send, stored } = simulation
  await run(send('other', { via: await wipe(simulation) }))
  await run(send('ours'))
  t.deepEqual(stored(), ['other', 'ours'])
})

test('without topic ids, an acknowledgement whose offset goes back is not believed', async (t) => {
  const simulation = await simulate(t, { world: { flavour: '2.4' } })
  const { world, run, send, failure, stored } = simulation
  await run(send('other', { via: await wipe(simulation) }))
  await run(send('first'))
  const via = await wipe(simulation)
  simulation.cluster.coordinator.nextProducerId = 1001n
  for (const name of ['a', 'b']) await run(send(name, { via }))
  simulation.cluster.coordinator.nextProducerId = 1002n
  await world.advance(MOMENT_MS)
  t.like(await failure(send('doubtful')), { outcome: 'unknown', reason: 'state-lost' })
  await run(send('next'))
  t.deepEqual(stored(), ['a', 'b', 'next'])
})

for (const idempotent of [undefined, true]) {
  test(`error 49 on plain sends takes a new producer id and rejects nothing, with idempotent: ${idempotent}`, async (t) => {
    const { cluster, run, all, send, sendApart, stored } = await simulate(t, { idempotent })
    await run(send('first'))
    const when = ({ batches }) => batches[0].producerId === 1000n
    const refuse = (exchange) => exchange.fail(INVALID_PRODUCER_ID_MAPPING).delay(200)
    cluster.intercept('Produce', refuse, { times: Infinity, when })
    await all(await sendApart(numbered(30)))
    t.deepEqual(stored(), ['first', ...numbered(30)])
  })
}
