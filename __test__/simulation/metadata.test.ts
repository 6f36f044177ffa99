// What the producer asks of the cluster and when, whom it believes, and the view that it gives the user.
import { IncompleteSends } from '../../src-ts/calls/incomplete-sends.js'
import { NOT_LEADER, TOPIC_AUTHORIZATION_FAILED } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, gapsBetween, numbered, simulate, fullStampOf, stampOf } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const TWO_TOPICS = { orders: 1, audit: 1 }

const topicsAsked = (cluster) =>
  cluster.requestsOf('Metadata').map(({ request }) => request.topics?.map(({ name }) => name).toSorted())
const only = (wanted) => (topic) => topic === wanted

test.cold('connect() asks for the brokers only, and each new topic is asked for once, by itself', async (t) => {
  const { cluster, all, send } = await simulate(t, { world: { topics: TWO_TOPICS } })
  for (const topic of ['orders', 'audit', 'orders']) await all([send('a', { topic }), send('b', { topic })])
  t.deepEqual(topicsAsked(cluster), [[], ['orders'], ['audit']])
})

test.cold(
  'one metadata request is in flight at a time unless it is slow, and a topic that came meanwhile gets the next',
  async (t) => {
    const { world, cluster, all, send } = await simulate(t, { world: { brokers: 3, topics: TWO_TOPICS } })
    cluster.intercept('Metadata', (exchange) => exchange.delay(200))
    const first = send('a')
    await world.advance(100)
    await all([first, send('b', { topic: 'audit' })])
    const [, slow, next] = cluster.requestsOf('Metadata')
    t.true(next.atMs - slow.atMs >= 200 && next.atMs - slow.atMs < 200 + MOMENT_MS)
  },
)

test.cold('metadata older than metadataMaxAge is refreshed by a send, and shows new partitions', async (t) => {
  const options = { world: { topics: TWO_TOPICS }, metadataMaxAge: 10_000 }
  const { world, cluster, producer, run, send, sendApart } = await simulate(t, options)
  await run(send('a'))
  await world.advance(6000)
  await run(send('a', { topic: 'audit' }))
  cluster.addPartitions('orders', 2)
  await world.advance(6000)
  await sendApart(['b'])
  t.is(cluster.requestsOf('Metadata').length, 4)
  t.is(producer.cluster().partitionsForTopic('orders').length, 3)
})

test('an idle topic is dropped, and starts a new epoch when it is used again', async (t) => {
  const options = { world: { topics: TWO_TOPICS }, metadataMaxAge: 5000, metadataMaxIdleMs: 10_000 }
  const { world, cluster, producer, run, send, stored } = await simulate(t, options)
  await run(send('a'))
  for (let step = 0; step < 4; step++) {
    await world.advance(6000)
    await run(send('a', { topic: 'audit' }))
  }
  await world.advance(MOMENT_MS)
  t.deepEqual([topicsAsked(cluster).at(-1), producer.cluster().topics], [['audit'], ['audit']])
  await run(send('b'))
  t.deepEqual(stored(), ['a', 'b'])
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '1:0'])
})

test('batches wait for a leader, with paced refreshes, however idle their topic is', async (t) => {
  const { world, cluster, run, send, stored } = await simulate(t, { metadataMaxIdleMs: 5000 })
  cluster.moveLeader('orders', 0, -1)
  const call = send('a')
  await world.advance(60_000)
  const gaps = gapsBetween(cluster.requestsOf('Metadata').slice(2))
  t.true(gaps.every((gapMs) => gapMs >= 80 && gapMs < 1200 + MOMENT_MS))
  t.true(gaps.length > 45 && gaps.length < 80, `${gaps.length} refreshes`)
  cluster.moveLeader('orders', 0, 1)
  await run(call)
  t.deepEqual(stored(), ['a'])
})

test.cold('a leader that is missing from the broker list counts as none', async (t) => {
  const { world, cluster, run, send, sent } = await simulate(t, { world: { brokers: 2, topics: { orders: 2 } } })
  cluster.node(2).listed = false
  const call = send('a', { partition: 1 })
  await world.advance(5000)
  t.deepEqual(sent(), [])
  cluster.node(2).listed = true
  t.like(await run(call), [{ partition: 1 }])
})

test('a reply with no brokers is not believed', async (t) => {
  const { cluster, producer, run, send } = await simulate(t)
  const nodeCounts = []
  producer.on('producer.cluster', ({ payload }) => nodeCounts.push(payload.nodes.length))
  cluster.intercept('Metadata', (exchange) => (exchange.apply().response.brokers = []))
  await run(send('a'))
  t.deepEqual(new Set(nodeCounts), new Set([1]))
})

test('a leader hint with a newer epoch is followed at once, and metadata is refreshed all the same', async (t) => {
  const { world, cluster, run, send } = await simulate(t, { world: { brokers: 2 }, retryBackoffMs: 1000 })
  await run(send('a'))
  cluster.freezeMetadata()
  cluster.moveLeader('orders', 0)
  const startMs = world.nowMs
  await run(send('b'))
  t.true(world.nowMs - startMs < 100)
  await world.advance(5000)
  t.true(cluster.requestsOf('Metadata').length > 2)
  await run(send('c'))
  t.deepEqual(
    cluster.requestsOf('Produce').map(({ nodeId }) => nodeId),
    [1, 1, 2, 2],
  )
})

test('a leader hint at the known epoch does not lift the backoff', async (t) => {
  const { cluster, run, send } = await simulate(t)
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_LEADER), { times: 8 })
  await run(send('a'))
  const [attemptGaps, refreshGaps] = [cluster.requestsOf('Produce'), cluster.requestsOf('Metadata').slice(2)].map(
    gapsBetween,
  )
  t.is(attemptGaps.length, 8)
  t.true(refreshGaps.length >= 3, `${refreshGaps.length} gaps between refreshes`)
  t.true(Math.min(...attemptGaps, ...refreshGaps) >= 80)
})

test.cold('older leader epochs are ignored, until the topic is created again under a new id', async (t) => {
  const options = { world: { brokers: 2 }, metadataMaxAge: 1000 }
  const { world, cluster, producer, run, send, sendApart, stored } = await simulate(t, options)
  const older = cluster.view()
  cluster.moveLeader('orders', 0)
  await run(send('a'))
  cluster.freezeMetadata(undefined, older)
  await world.advance(2000)
  await sendApart(['b', 'c'])
  t.true(cluster.requestsOf('Metadata').length > 2)
  t.deepEqual(
    cluster.requestsOf('Produce').map(({ nodeId }) => nodeId),
    [2, 2, 2],
  )

  cluster.thawMetadata()
  cluster.recreateTopic('orders')
  cluster.partition('orders', 0).leader = 1
  await run(send('d'))
  t.is(producer.cluster().leaderFor('orders', 0).nodeId, 1)
  await run(send('e'))
  t.deepEqual(stored(), ['d', 'e'])
})

test('a topic that is seen to be created again starts its sequences from 0, under a new producer id', async (t) => {
  const { world, cluster, producer, run, send } = await simulate(t, { metadataMaxAge: 1000 })
  await run(send('a'))
  cluster.recreateTopic('orders')
  await world.advance(2000)
  await run(producer.partitionsFor('orders'))
  await world.advance(MOMENT_MS)
  await run(send('b'))
  t.deepEqual(cluster.batches('orders').map(fullStampOf), ['1001/0:0'])
})

for (const flavour of ['2.1', '2.4', '3.9']) {
  test(`on Kafka ${flavour} a topic that is created again on another broker is found`, async (t) => {
    const { cluster, run, send, failure, stored } = await simulate(t, { world: { flavour, brokers: 2 } })
    cluster.moveLeader('orders', 0, 1)
    await run(send('a'))
    cluster.recreateTopic('orders')
    t.like(cluster.partition('orders', 0), { leader: 2, leaderEpoch: 0 })
    // The old leader's error 6 may hide a write, which a broker with a new log cannot rule out.
    t.is((await failure(send('doubtful'))).outcome, 'unknown')
    await run(send('b'))
    t.deepEqual(stored(), ['b'])
  })
}

test('a stale broker that reports fewer partitions fails no batch', async (t) => {
  const { world, cluster, run, send } = await simulate(t)
  const smaller = cluster.view()
  cluster.addPartitions('orders', 1)
  await run(send('a', { partition: 1 }))
  cluster.freezeMetadata(undefined, smaller)
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_LEADER))
  const call = send('b', { partition: 1 })
  await world.advance(3000)
  cluster.thawMetadata()
  t.like(await run(call), [{ baseOffset: '1' }])
})

test('a topic that is being created is waited for', async (t) => {
  const { cluster, run, send, stored } = await simulate(t)
  cluster.intercept('Metadata', (exchange) => exchange.fail(5), { times: 2 })
  await run(send('a', { topic: 'fresh' }))
  t.deepEqual(stored('fresh'), ['a'])
})

test('a missing topic fails when its retries run out, and holds up no other topic meanwhile', async (t) => {
  const retry = { retries: 3, initialRetryTime: 300, multiplier: 2 }
  const { cluster, run, send, failure } = await simulate(t, { allowAutoTopicCreation: false, client: { retry } })
  const missing = send('a', { topic: 'missing' })
  await run(send('b'))
  t.is(missing.state, 'pending')
  t.like(await failure(missing), {
    name: 'KafkaJSNumberOfRetriesExceeded',
    retryCount: 3,
    outcome: 'not-written',
    cause: { type: 'UNKNOWN_TOPIC_OR_PARTITION' },
  })
  t.false(cluster.topics.has('missing'))
})

test('the wait for metadata ends at maxBlockMs, and nothing is asked after it', async (t) => {
  const options = { world: { autoCreate: false }, maxBlockMs: 2000, client: { retry: { retries: 1000 } } }
  const { world, cluster, send, failure } = await simulate(t, options)
  const startMs = world.nowMs
  t.like(await failure(send('a', { topic: 'missing' })), { reason: 'metadata-timeout', cause: { code: 3 } })
  t.is(Math.round((world.nowMs - startMs) / 10), 200)
  await world.advance(2000)
  const asked = cluster.requestsOf('Metadata').length
  await world.advance(60_000)
  t.is(cluster.requestsOf('Metadata').length, asked)
})

for (const [ending, { count, end, record = { topic: 'missing' }, ...options }] of Object.entries<any>({
  'their retries run out': { count: 4000 },
  'their partition stays missing': { count: 4000, record: { topic: 'orders', partition: 99 } },
  'maxBlockMs passes': { count: 4000, maxBlockMs: 2000 },
  'the producer disconnects': { count: 25_000, end: (producer) => producer.disconnect({ timeoutMs: 0 }) },
})) {
  test.cold.serial(
    `many calls that wait for metadata are failed over several turns of the loop when ${ending}`,
    async (t) => {
      const { world, producer, run } = await simulate(t, { world: { autoCreate: false }, ...options })
      // Callers hear over several turns in any case, so this counts where each failure is decided.
      const countByTurn = new Map<number, number>()
      const { failedBeforeBatch } = IncompleteSends.prototype
      t.teardown(() => void (IncompleteSends.prototype.failedBeforeBatch = failedBeforeBatch))
      IncompleteSends.prototype.failedBeforeBatch = function (...given) {
        countByTurn.set(world.loop.eventCount, (countByTurn.get(world.loop.eventCount) ?? 0) + 1)
        failedBeforeBatch.apply(this, given)
      }
      let heardCount = 0
      for (let made = 0; made < count; made++) producer.write({ ...record, value: 'a' }, () => heardCount++)
      await world.advance(MOMENT_MS)
      if (end) await run(end(producer))
      await world.runUntilTrue(() => heardCount === count)
      const counts = [...countByTurn.values()]
      t.true(counts.length >= 3 && Math.max(...counts) <= count / 2, `the turns failed ${counts.join(', ')} calls`)
    },
  )
}

test.cold('an invalid or unauthorized topic fails at once, fails no other, and is asked for again later', async (t) => {
  const { cluster, producer, run, send, failure, stored } = await simulate(t, { world: { topics: TWO_TOPICS } })
  const allow = cluster.intercept('Metadata', (x) => x.fail(TOPIC_AUTHORIZATION_FAILED, only('audit')), ALWAYS)
  const [denied, invalid, fine] = [send('a', { topic: 'audit' }), send('a', { topic: 'no spaces' }), send('a')]
  t.like(await failure(denied), { name: 'KafkaJSNonRetriableError', outcome: 'not-written', cause: { code: 29 } })
  t.like(await failure(invalid), { name: 'KafkaJSNonRetriableError', cause: { code: 17 } })
  t.is(cluster.requestsOf('Metadata').length, 2)
  t.like(producer.cluster(), { unauthorizedTopics: ['audit'], invalidTopics: ['no spaces'] })
  await run(fine)
  allow()
  await run(send('b', { topic: 'audit' }))
  t.deepEqual([stored('audit'), producer.cluster().unauthorizedTopics], [['b'], []])
})

test('a call across topics sends nothing if one of them is refused', async (t) => {
  const { world, producer, failure, sent } = await simulate(t)
  const topicMessages = ['orders', 'no spaces'].map((topic) => ({ topic, messages: [{ value: 'a' }] }))
  t.is((await failure(producer.sendBatch({ topicMessages }))).outcome, 'not-written')
  await world.advance(1000)
  t.deepEqual(sent(), [])
})

test('a send does not overtake an earlier call that shares its topic and waits for another', async (t) => {
  const { producer, run, all, send, stored } = await simulate(t)
  await run(send('first'))
  const topicMessages = ['fresh', 'orders'].map((topic) => ({ topic, messages: [{ value: 'a' }] }))
  await all([producer.sendBatch({ topicMessages }), send('b')])
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('a call that waits for one topic goes on though its other topic is missing for a moment', async (t) => {
  const options = { world: { topics: TWO_TOPICS, autoCreate: false } }
  const { world, cluster, producer, run, all, watch, send, stored } = await simulate(t, options)
  await all([send('first'), send('first', { topic: 'audit' })])
  const topicMessages = ['orders', 'late'].map((topic) => ({ topic, messages: [{ value: 'a' }] }))
  const call = watch(producer.sendBatch({ topicMessages }))
  await world.advance(MOMENT_MS)
  cluster.deleteTopic('orders')
  // This refusal brings a refresh of every topic, which finds "orders" gone.
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_LEADER))
  await run(send('b', { topic: 'audit' }))
  await world.advance(300)
  cluster.createTopic('orders')
  cluster.createTopic('late')
  await run(call)
  t.deepEqual([stored(), stored('late')], [['a'], ['a']])
})

test('a partition beyond the known count is found by a refresh, without being overtaken', async (t) => {
  const { cluster, run, all, send, stored } = await simulate(t)
  await run(send('first'))
  cluster.addPartitions('orders', 1)
  await all([send('a', { partition: 1 }), send('b', { partition: '1' })])
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('a partition that does not exist is refused after the refreshes of the retry policy', async (t) => {
  const { cluster, run, send, failure } = await simulate(t, { client: { retry: { retries: 3 } } })
  await run(send('first'))
  t.like(await failure(send('a', { partition: 99 })), { reason: 'unknown-partition', outcome: 'not-written' })
  const refreshCount = cluster.requestsOf('Metadata').length - 2
  t.true(refreshCount >= 3 && refreshCount <= 5, `${refreshCount} refreshes`)
  t.is((await failure(send('a', { partition: -1 }))).outcome, 'not-written')
})

test('connections are made only to brokers that are needed', async (t) => {
  const { cluster, run, send } = await simulate(t, { world: { brokers: 9, topics: { orders: 9 } } })
  await run(send('a', { partition: 1 }))
  // The seed, one broker to take over from it, and the leader.
  t.true(new Set(cluster.requests.map(({ nodeId }) => nodeId)).size <= 3)
})

test('a leader is followed to a new address', async (t) => {
  const { cluster, run, send, stored } = await simulate(t, { world: { brokers: 2, topics: { orders: 2 } } })
  await run(send('a', { partition: 1 }))
  cluster.node(2).host = 'moved.invalid'
  cluster.resetConnections(2)
  await run(send('b', { partition: 1 }))
  t.deepEqual(stored(), ['a', 'b'])
})

test('when every known broker is gone the seeds are asked for again, and batches and sequences survive', async (t) => {
  const client = { brokers: () => simulation.cluster.brokers }
  const simulation = await simulate(t, { world: { brokers: 2 }, client, connected: false })
  const { cluster, producer, run, send } = simulation
  await run(producer.connect())
  await run(send('a'))
  for (const node of cluster.nodes) node.host = `new-${node.host}`
  cluster.resetConnections()
  await run(send('b'))
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '0:1'])
})

test.cold('a broker that asks for a new bootstrap gets one', async (t) => {
  const { cluster, run, send } = await simulate(t)
  cluster.intercept('Metadata', (exchange) => exchange.fail(129))
  await run(send('a'))
  const [, refused, next] = cluster.requestsOf('Metadata')
  t.not(next.connection.id, refused.connection.id)
})

test('metadata goes ahead of waiting batches for a free slot', async (t) => {
  const options = { world: { topics: TWO_TOPICS }, maxInFlightRequests: 1, batchSize: 0 }
  const { world, cluster, run, all, send } = await simulate(t, options)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.delay(100), ALWAYS)
  const calls = numbered(50).map((value) => send(value))
  await world.advance(250)
  await run(send('a', { topic: 'audit' }))
  t.is(calls[10].state, 'pending')
  await all(calls)
})

test.cold('cluster() is a frozen view that later updates leave as it was', async (t) => {
  const simulation = await simulate(t, { world: { brokers: 2, topics: { orders: 3 } }, connected: false })
  const { cluster, producer, run, send } = simulation
  t.like(producer.cluster(), { isBootstrap: true, clusterId: null, controller: null })
  await run(producer.connect())
  const connected = producer.cluster()
  cluster.moveLeader('orders', 2, -1)
  await run(send('a'))
  const view = producer.cluster()
  const indexes = (partitions) => partitions.map(({ partition }) => partition)

  t.deepEqual([connected.topics, view.topics], [[], ['orders']])
  t.like(view, { isBootstrap: false, clusterId: cluster.clusterId, controller: { nodeId: 1 } })
  t.deepEqual(view.nodeById(2), { nodeId: 2, host: 'broker-2.invalid', port: 9092, rack: null })
  t.deepEqual(indexes(view.partitionsForTopic('orders')), [0, 1, 2])
  t.deepEqual(indexes(view.availablePartitionsForTopic('orders')), [0, 1])
  t.deepEqual(indexes(view.partitionsForNode(2)), [1])
  t.is(view.leaderFor('orders', 1), view.nodeById(2))
  t.deepEqual([view.leaderFor('orders', 2), view.nodeById(9), view.partition('other', 0)], [null, null, null])
  t.deepEqual(view.partitionsForTopic('other'), [])
  const partition = view.partition('orders', 0)
  for (const part of [view, view.nodes, view.nodes[0], view.topics, partition, partition.isr]) {
    t.true(Object.isFrozen(part))
  }
})

test('partitionsFor() describes a topic and warms it, or rejects as a send would', async (t) => {
  const { cluster, producer, run, send, failure } = await simulate(t, { world: { brokers: 2, topics: { orders: 2 } } })
  const shared = { topic: 'orders', replicas: [1, 2], isr: [1, 2], offlineReplicas: [] }
  t.deepEqual(await run(producer.partitionsFor('orders')), [
    { ...shared, partition: 0, leader: 1 },
    { ...shared, partition: 1, leader: 2 },
  ])
  await run(send('a'))
  t.is(cluster.requestsOf('Metadata').length, 2)
  t.like(await failure(producer.partitionsFor('no spaces')), { cause: { code: 17 } })
  t.is((await failure(producer.partitionsFor(''))).message, 'Invalid topic')
})

test('the cluster event carries each new view, until its listener is removed', async (t) => {
  const options = { world: { brokers: 2, flavour: '2.8' }, connected: false }
  const { world, cluster, producer, run, send } = await simulate(t, options)
  const views = []
  const remove = producer.on('producer.cluster', ({ payload }) => views.push(payload))
  await run(producer.connect())
  await run(send('a'))
  cluster.moveLeader('orders', 0)
  await run(send('b'))
  t.is(views.at(-1), producer.cluster())
  remove()
  cluster.moveLeader('orders', 0)
  await run(send('c'))
  await world.advance(1000)
  t.deepEqual(
    views.map((view) => view.leaderFor('orders', 0)?.nodeId),
    [undefined, 1, 2],
  )
})

test.cold('an error in between does not make a stale broker believed', async (t) => {
  const options = { world: { topics: { orders: 2 } }, metadataMaxAge: 1000 }
  const { world, cluster, producer, run } = await simulate(t, options)
  const before = cluster.view()
  cluster.addPartitions('orders', 4)
  await run(producer.partitionsFor('orders'))
  cluster.freezeMetadata(undefined, before)
  cluster.intercept('Metadata', (exchange) => exchange.fail(5))
  await world.advance(2000)
  t.is((await run(producer.partitionsFor('orders'))).length, 6)
})
