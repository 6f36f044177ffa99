// What lies between the producer and its cluster: old proxies, silent servers, and addresses that lead elsewhere.
import { ALWAYS, numbered, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const versionsOf = (cluster, api) => cluster.requestsOf(api).map(({ version }) => version)

/** Imitates a proxy that passes ApiVersions on, and hangs up on the versions above these. */
function hangUpAbove(cluster, limits) {
  for (const api of Object.keys(limits)) {
    cluster.intercept(api, (exchange) => exchange.version > limits[api] && exchange.reset(), ALWAYS)
  }
}

for (const limits of [
  { Metadata: 12 },
  { Metadata: 12, Produce: 9, InitProducerId: 4, EndTxn: 3, FindCoordinator: 4, TxnOffsetCommit: 3 },
  { Metadata: 6, Produce: 7, InitProducerId: 1, EndTxn: 1, FindCoordinator: 2, TxnOffsetCommit: 1 },
]) {
  test.cold(`behind a proxy that stops at ${JSON.stringify(limits)}, all works and one warning says why`, async (t) => {
    const { cluster, logs, producer, run, send, stored } = await simulate(t, {
      transactionalId: 'id',
      connected: false,
    })
    hangUpAbove(cluster, limits)
    await run(producer.connect())
    await run(send('plain'))
    const via = await run(producer.transaction())
    await run(send('committed', { via }))
    const topics = [{ topic: 'orders', partitions: [{ partition: 0, offset: '1' }] }]
    await run(via.sendOffsets({ consumerGroupId: 'billing', topics }))
    await run(via.commit())
    t.deepEqual(stored(), ['plain', 'committed'])
    t.is(logs.length, 1)
    t.regex(
      logs[0],
      new RegExp(`^WARN .* Metadata version 13 but hangs up on it, and answers version ${limits.Metadata}`),
    )
  })
}

test.cold('stepping down uses up no retry', async (t) => {
  const { cluster, producer, run, send, stored } = await simulate(t, {
    client: { retry: { retries: 0 } },
    connected: false,
  })
  hangUpAbove(cluster, { Metadata: 9 })
  await run(producer.connect())
  await run(send('a'))
  t.deepEqual(stored(), ['a'])
})

test('a proxy that lags only on Produce costs no record', async (t) => {
  const { cluster, logs, run, send, stored } = await simulate(t)
  hangUpAbove(cluster, { Produce: 12 })
  for (const value of numbered(4)) await run(send(value))
  t.deepEqual(stored(), numbered(4))
  t.deepEqual(versionsOf(cluster, 'Produce'), [13, 12, 13, 12, 12, 12])
  t.regex(logs.join('\n'), /^WARN .* Produce version 13 but hangs up on it.*$/)
})

test.cold('one hang-up at the start is not taken for an old proxy', async (t) => {
  const { cluster, logs, producer, run, send } = await simulate(t, { connected: false })
  cluster.intercept('Metadata', (exchange) => exchange.reset())
  await run(producer.connect())
  await run(send('a'))
  t.deepEqual([versionsOf(cluster, 'Metadata'), versionsOf(cluster, 'Produce'), logs], [[13, 12, 13, 13], [13], []])
})

test.cold('one hang-up at the start does not leave transactions on old versions', async (t) => {
  const { cluster, producer, run } = await simulate(t, { connected: false, transactionalId: 'id' })
  cluster.intercept('Metadata', (exchange) => exchange.reset())
  await run(producer.connect())
  await run(producer.transaction())
  t.deepEqual(versionsOf(cluster, 'InitProducerId'), [5])
})

test.cold('the newest versions come back once the proxy has been upgraded', async (t) => {
  const { world, cluster, producer, run, send } = await simulate(t, { connected: false })
  const limits = { Metadata: 12 }
  hangUpAbove(cluster, limits)
  await run(producer.connect())
  await run(send('a'))
  limits.Metadata = 13
  await world.advance(660_000)
  await run(send('b'))
  t.deepEqual(versionsOf(cluster, 'Produce'), [9, 13])
})

test.cold('hang-ups on every version end in the advice to log in', async (t) => {
  const { cluster, producer, failure } = await simulate(t, { connected: false })
  hangUpAbove(cluster, { Metadata: -1 })
  t.regex((await failure(producer.connect())).message, /may need the sasl option/)
})

test.cold('a brokers function that throws fails connect() at once, with an error that is retriable', async (t) => {
  const thrown = new Error('no answer from the registry')
  let calls = 0
  const brokers = () => (calls++, Promise.reject(thrown))
  const { producer, failure } = await simulate(t, { client: { brokers }, connected: false })
  const error = await failure(producer.connect())
  t.like(error, { name: 'KafkaJSConnectionError', retriable: true, cause: thrown })
  t.is(error.message, 'Failed to connect: "config.brokers" threw: no answer from the registry')
  t.is(calls, 1)
})

for (const maxBlockMs of [60_000, 5000]) {
  test.cold(
    `a server that accepts and never answers is named by connect(), with maxBlockMs ${maxBlockMs}`,
    async (t) => {
      const { cluster, producer, failure } = await simulate(t, { maxBlockMs, connected: false })
      cluster.intercept('ApiVersions', (exchange) => exchange.drop(), ALWAYS)
      t.regex((await failure(producer.connect())).message, /broker-1.invalid:9092 accepted the connection, but did not/)
    },
  )
}

test.cold('connect() says what else it waited for: Metadata, a login or the brokers function', async (t) => {
  const never = () => new Promise(() => {})
  const withToken = {
    world: { sasl: { mechanisms: ['OAUTHBEARER'], authenticate: () => ({ principal: 'shop' }) } },
    client: { sasl: { mechanism: 'oauthbearer', oauthBearerProvider: never } },
  }
  for (const [options, words] of [
    [{}, /Request Metadata.* timed out.*broker-1.invalid:9092/],
    [withToken, /broker-1.invalid:9092 was reached, but SASL did not finish/],
    [{ client: { brokers: never } }, /"config.brokers" did not answer in time/],
  ]) {
    const { cluster, producer, failure } = await simulate(t, { ...options, connected: false })
    cluster.intercept('Metadata', (exchange) => exchange.drop(), ALWAYS)
    const { message, cause } = await failure(producer.connect())
    t.regex(`${message} ${cause.broker}`, words)
  }
})

/** Broker 3 stands for another cluster: the known cluster no longer lists it, and its Metadata names only itself. */
async function withOtherCluster(t, seedIds, options = {}) {
  const seeds = { ids: [1] }
  const brokers = () => seeds.ids.map((id) => `broker-${id}.invalid:9092`)
  const scene = await simulate(t, { world: { brokers: 3 }, client: { brokers }, connected: false, ...options })
  const { cluster, producer, run, send } = scene
  const pretend = (exchange) => {
    const { response } = exchange.apply()
    const isOther = exchange.nodeId === 3
    response.brokers = response.brokers.filter(({ nodeId }) => (nodeId === 3) === isOther)
    if (isOther) response.clusterId = 'other'
  }
  cluster.intercept('Metadata', pretend, ALWAYS)
  await run(producer.connect())
  await run(send('before'))
  seeds.ids = seedIds
  return { ...scene, warnings: () => scene.logs.filter((line) => /^WARN .*From now on records go/.test(line)) }
}

for (const seedIds of [[3], [3, 1]]) {
  test.cold(
    `seeds ${seedIds}: the known cluster is waited for through a restart, though 3 leads to another`,
    async (t) => {
      const { world, cluster, logs, producer, run, send, warnings } = await withOtherCluster(t, seedIds)
      for (const id of [1, 2]) cluster.stopBroker(id)
      const call = send('during')
      await world.advance(25_000)
      t.like(producer.cluster(), { clusterId: cluster.clusterId })
      t.true(logs.some((line) => line.includes(`now leads to the cluster other, not to ${cluster.clusterId}`)))
      cluster.startBroker(1)
      cluster.moveLeader('orders', 0, 1)
      await run(call)
      t.deepEqual([...new Set(cluster.requestsOf('Produce').map(({ nodeId }) => nodeId))], [1])
      t.deepEqual(warnings(), [])
    },
  )
}

test.cold(
  'a rebootstrap finds the known cluster at its own addresses when the only seed leads to another',
  async (t) => {
    const { world, cluster, producer, run, send, warnings } = await withOtherCluster(t, [3])
    cluster.intercept('ApiVersions', (exchange) => exchange.fail(129))
    cluster.intercept('Produce', (exchange) => exchange.reset())
    const startedMs = world.nowMs
    await run(send('after'))
    t.true(world.nowMs - startedMs < 5000)
    t.true(cluster.requestsOf('Metadata').some(({ nodeId }) => nodeId === 3))
    t.deepEqual([producer.cluster().clusterId, warnings()], [cluster.clusterId, []])
  },
)

test.cold("clusterId: 'any' follows another cluster after 30 s without the known one, and names both", async (t) => {
  const { world, cluster, producer, run, send, warnings } = await withOtherCluster(t, [3], { clusterId: 'any' })
  for (const id of [1, 2]) cluster.stopBroker(id)
  await world.advance(100)
  const call = send('after')
  await world.advance(29_000)
  t.deepEqual([call.state, warnings()], ['pending', []])
  await run(call)
  t.is(producer.cluster().clusterId, 'other')
  t.is(warnings().length, 1)
  t.true(warnings()[0].includes(`cluster other, not to ${cluster.clusterId}`))
})

test.cold('another cluster is never followed by default, and the error and health() name both', async (t) => {
  const { world, cluster, producer, run, send, failure, stored } = await withOtherCluster(t, [3])
  for (const id of [1, 2]) cluster.stopBroker(id)
  await world.advance(100)
  const error = await failure(send('astray'))
  t.like(error, { reason: 'delivery-timeout', outcome: 'not-written' })
  t.true(error.message.includes(`cluster other, not to ${cluster.clusterId}`), error.message)
  t.regex(error.message, /recreated a development cluster/)
  t.like(producer.health(), { status: 'down', clusterMismatch: { expected: cluster.clusterId, found: 'other' } })
  t.false(cluster.requestsOf('InitProducerId').some(({ nodeId }) => nodeId === 3))

  cluster.startBroker(1)
  cluster.moveLeader('orders', 0, 1)
  await run(send('after'))
  await world.advance(1000)
  t.deepEqual([stored(), producer.health().status], [['before', 'after'], 'ok'])
})

for (const flavour of ['4.4', '3.9']) {
  test(`on Kafka ${flavour}, a cluster that was made anew gets records only after disconnect() and connect()`, async (t) => {
    const { cluster, producer, run, send, failure, stored } = await simulate(t, { world: { flavour } })
    await run(send('a'))
    cluster.clusterId = 'new'
    cluster.resetConnections()
    t.regex((await failure(send('held'))).message, /now leads to the cluster new/)
    await run(producer.disconnect().then(producer.connect))
    await run(send('b'))
    t.deepEqual(stored(), ['a', 'b'])
  })
}

test.cold('a pinned clusterId holds from the first connect', async (t) => {
  const { cluster, newProducer, run, send, failure } = await simulate(t, { connected: false })
  const { message } = await failure(newProducer({ clusterId: 'payments' }).connect())
  t.true(message.includes(`cluster ${cluster.clusterId}, not to payments`), message)
  const via = newProducer({ clusterId: cluster.clusterId })
  await run(via.connect())
  await t.notThrowsAsync(run(send('a', { via })))
})

test("clusterId: 'any' follows a cluster that was made anew at the same addresses at once", async (t) => {
  const { world, cluster, logs, producer, run, send } = await simulate(t, { clusterId: 'any' })
  await run(send('a'))
  const [oldId, startedMs] = [cluster.clusterId, world.nowMs]
  cluster.stopBroker(1)
  await world.advance(100)
  cluster.clusterId = 'new'
  cluster.startBroker(1)
  await run(send('b'))
  t.is(producer.cluster().clusterId, 'new')
  t.true(world.nowMs - startedMs < 5000)
  t.true(logs.some((line) => line.startsWith('WARN') && line.includes(`cluster new, not to ${oldId}`)))
})

test('on a SASL listener, a broker is asked after the login whether it is the one meant', async (t) => {
  const { cluster, run, send } = await simulate(t, {
    world: { sasl: { mechanisms: ['PLAIN'], authenticate: () => ({ principal: 'shop' }) } },
    client: { sasl: { mechanism: 'plain', username: 'shop', password: 'made-up' } },
  })
  await run(send('a'))
  const { connection } = cluster.requestsOf('Produce')[0]
  const asked = cluster.requestsOf('ApiVersions').filter((exchange) => exchange.connection === connection)
  t.is(asked.length, 2)
  t.like(asked[1].request, { clusterId: cluster.clusterId, nodeId: 1 })
})

for (const [when, partitions] of Object.entries({ 'after a reconnect': [0, 1], 'at first use': [1] })) {
  test(`an older broker of another cluster at a leader's address gets no record, ${when}`, async (t) => {
    const world = { brokers: 2, flavour: '3.9', topics: { orders: 2 } }
    const client = { brokers: ['broker-2.invalid:9092'] }
    const { cluster, logs, run, send, failure, stored } = await simulate(t, {
      world,
      client,
      deliveryTimeoutMs: 10_000,
    })
    for (const partition of partitions) await run(send('first', { partition }))
    const pretend = (exchange) => {
      const { response } = exchange.apply()
      Object.assign(response, { clusterId: 'other', brokers: response.brokers.slice(0, 1) })
    }
    cluster.intercept('Metadata', pretend, { ...ALWAYS, nodeId: 1 })
    cluster.resetConnections(1)
    await failure(send('astray'))
    t.false(stored().includes('astray'))
    t.true(logs.some((line) => line.includes('now leads to the cluster other')))
  })
}

test('an address that leads to the wrong broker cuts off no request to the others', async (t) => {
  const { world, cluster, run, all, send, stored } = await simulate(t, { world: { brokers: 3, topics: { orders: 3 } } })
  await all([0, 1, 2].map((partition) => send('first', { partition })))
  const when = ({ request }) => typeof request.clusterId === 'string'
  const heal = cluster.intercept('ApiVersions', (exchange) => exchange.fail(129), { ...ALWAYS, nodeId: 3, when })
  cluster.intercept('Produce', (exchange) => exchange.apply().delay(150), ALWAYS)
  cluster.resetConnections(3)
  await world.advance(50)
  const stuck = send('stuck', { partition: 2 })
  for (const name of numbered(10)) {
    const call = send(name, { partition: 1, acks: 1 })
    await world.advance(500)
    t.is(call.state, 'resolved')
  }
  heal()
  await run(stuck)
  t.deepEqual(stored(), ['first', 'first', ...numbered(10), 'first', 'stuck'])
})
