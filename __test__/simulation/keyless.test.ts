// Where a producer's options send the records that have no key.
import { fromProperties } from '../../src-ts/index.js'
import { ALWAYS, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const world = { brokers: 2, topics: { orders: 4 } }
const java = (...lines) => fromProperties(lines.join('\n'), { dialect: 'java' }).producer
const leadersOf = (cluster, results) => [
  ...new Set(results.map(({ partition }) => cluster.topic('orders').partitions[partition].leader)),
]
const produce = (producer, count) =>
  Array.from({ length: count }, () => producer.produce({ topic: 'orders', value: 'v'.repeat(500) }))

test("under a Java file, keyless records move on every 16 KiB as Java's do", async (t) => {
  const { producer, all } = await simulate(t, { world, ...java('acks=all') })
  const partitions = (await all(produce(producer, 400))).map(({ partition }) => partition)
  const moves = partitions.flatMap((partition, at) => (at > 0 && partition !== partitions[at - 1] ? [at] : []))
  t.true(moves.length >= 4, `${moves}`)
  // 33 records of 500 bytes and their framing are the first to reach 16,384. A draw may repeat its partition.
  t.deepEqual(
    moves.filter((at) => at % 33 !== 0),
    [],
  )
})

test('keyless records go to the leaders in the preferred rack, and elsewhere once it has none', async (t) => {
  const settings = java('client.rack=zone-2', 'partitioner.rack.aware=true')
  const { cluster, producer, run, all } = await simulate(t, { world, connected: false, ...settings })
  cluster.intercept(
    'Metadata',
    (exchange) => {
      const { response } = exchange.apply()
      response.brokers = response.brokers.map((broker) => ({ ...broker, rack: `zone-${broker.nodeId}` }))
    },
    ALWAYS,
  )
  await run(producer.connect())
  const produceAndList = async () => leadersOf(cluster, await all(produce(producer, 400)))
  t.deepEqual(await produceAndList(), [2])
  for (const partition of [0, 1, 2, 3]) cluster.moveLeader('orders', partition, 1)
  await produceAndList()
  const partitions = (await all(produce(producer, 800))).map(({ partition }) => partition)
  t.is(new Set(partitions).size, 4)
})

test('keyless records avoid a broker that has answered nothing for availabilityTimeoutMs, until it does', async (t) => {
  const simulation = await simulate(t, { world, availabilityTimeoutMs: 500 })
  const { cluster, producer, all } = simulation
  const held = cluster.hold('Produce', { nodeId: 2 })
  const early = produce(producer, 4)
  await simulation.world.advance(1000)
  // The round that is under way ends first.
  early.push(...produce(producer, 4))
  t.deepEqual(leadersOf(cluster, await all(produce(producer, 20))), [1])

  ;(await held).release()
  await all(early)
  t.deepEqual(leadersOf(cluster, await all(produce(producer, 20))).toSorted(), [1, 2])
})
