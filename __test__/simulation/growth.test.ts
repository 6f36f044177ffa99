// The work grows no faster than the job. The benchmark's probes measure the time that it takes.
import { TopicBacklog } from '../../src-ts/calls/topic-backlog.js'
import { numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const GZIP = 1
const PARTITION_COUNT = 1000

async function wide(t, brokers) {
  const simulation = await simulate(t, { world: { brokers, topics: { orders: PARTITION_COUNT } } })
  const toEach = (value) => numbered(PARTITION_COUNT).map((_, partition) => ({ value, partition }))
  const sendToEach = (value, rest = {}) =>
    simulation.run(simulation.producer.send({ topic: 'orders', messages: toEach(value), ...rest }))
  await sendToEach('first')
  simulation.cluster.requests.length = 0
  return { ...simulation, sendToEach }
}

for (const sizeBytes of [3900, 5000, 20_000]) {
  test.cold(`gzip batches of ${sizeBytes} bytes for a thousand partitions share a few requests`, async (t) => {
    const { cluster, sendToEach, sent } = await wide(t, 1)
    await sendToEach(padded('a', sizeBytes), { compression: GZIP })
    const { length } = cluster.requestsOf('Produce')
    // Uncompressed they would take a request for each megabyte.
    t.true(length <= 10 + (PARTITION_COUNT * sizeBytes) / 1_000_000, `${length} requests`)
    t.is(sent().length, PARTITION_COUNT)
  })
}

test.cold('when a third of the leaders move, a few requests bring each batch to its new one', async (t) => {
  const { cluster, sendToEach, sent, stored } = await wide(t, 3)
  for (let partition = 0; partition < PARTITION_COUNT; partition += 3) cluster.moveLeader('orders', partition)
  await sendToEach('a')
  t.is(stored().length, 2 * PARTITION_COUNT)
  t.is(sent().length, PARTITION_COUNT + Math.ceil(PARTITION_COUNT / 3))
  t.true(cluster.requests.length < 20, `${cluster.requests.length} requests`)
})

test.cold('a call of many topics that waits for one of them is not looked through once for each', async (t) => {
  const names = numbered(500, 'topic-')
  const world = { topics: Object.fromEntries(names.map((name) => [name, 1])), autoCreate: false }
  const { producer, failure } = await simulate(t, { world, maxBlockMs: 2000 })
  const { updateLookup } = TopicBacklog.prototype
  let visitCount = 0
  t.teardown(() => void Object.assign(TopicBacklog.prototype, { updateLookup }))
  TopicBacklog.prototype.updateLookup = function () {
    visitCount++
    updateLookup.call(this)
  }
  const topicMessages = [...names, 'missing'].map((topic) => ({ topic, messages: [{ value: 'a' }] }))
  t.like(await failure(producer.sendBatch({ topicMessages })), { reason: 'metadata-timeout' })
  t.true(visitCount >= names.length && visitCount < 20 * names.length, `${visitCount} visits`)
})
