// What the test cluster can be told of a broker's speed and distance, and of losing its disks.
import test from 'ava'
import { batchOf, RawClient } from '../support/raw-client.js'
import { VirtualWorld } from '../support/virtual-world.js'

const batch = (value, stamp = {}) => batchOf([value], { timestamp: 1000, ...stamp })

function open() {
  const world = new VirtualWorld({ topics: { orders: 1 }, latencyMs: [0, 0], splitChance: 0 })
  const dial = () => new RawClient(world.cluster.brokers[0], world.runtime.dial)
  return { world, cluster: world.cluster, dial }
}

for (const [title, speed, expectedMs] of [
  ['a commit time holds up the next request on the connection', { commitMs: 3 }, [3, 6, 9]],
  ['a link delay holds up no other request', { linkMs: 30 }, [30, 30, 30]],
  ['a commit time and a link delay add up', { commitMs: 3, linkMs: 10 }, [13, 16, 19]],
] as const) {
  test(title, async (t) => {
    const { world, cluster, dial } = open()
    Object.assign(cluster.node(1), speed)
    const client = dial()
    const answeredAtMs = ['a', 'b', 'c'].map((value) => client.produce('orders', batch(value)).then(() => world.nowMs))
    t.deepEqual(await world.runUntil(Promise.all(answeredAtMs)), [...expectedMs])
  })
}

test('a wiped cluster keeps its id, loses its logs, and hands out the same producer id again', async (t) => {
  const { world, cluster, dial } = open()
  async function writeAsNewProducer(value) {
    const client = dial()
    const { producerId } = await world.runUntil(client.call('InitProducerId', 1, { transactionTimeoutMs: 1000 }))
    await world.runUntil(client.produce('orders', batch(value, { producerId, producerEpoch: 0, sequence: 0 })))
    return { producerId, clusterId: cluster.clusterId, topicId: cluster.topic('orders').id }
  }
  const before = await writeAsNewProducer('old')
  cluster.wipe()
  const after = await writeAsNewProducer('new')

  t.like(after, { producerId: before.producerId, clusterId: before.clusterId })
  t.not(after.topicId, before.topicId)
  t.deepEqual(cluster.values('orders'), ['new'])
})
