// Health, errors and the log name the cause of a lasting fault, and do not drown it.
import test from 'ava'
import { ALWAYS, simulate } from '../support/simulate.js'

/** A producer that has written to each broker, and whose password the cluster then stops taking. */
async function withStalePassword(t, options = {}) {
  const account = { isStale: false }
  const authenticate = () => {
    if (account.isStale) throw new Error('Invalid username or password')
    return { principal: 'shop' }
  }
  const scene = await simulate(t, {
    world: { brokers: 2, topics: { orders: 2 }, sasl: { mechanisms: ['PLAIN'], authenticate } },
    client: { sasl: { mechanism: 'plain', username: 'shop', password: 'made-up' } },
    ...options,
  })
  await scene.all([0, 1].map((partition) => scene.send('first', { partition })))
  account.isStale = true
  return { ...scene, account }
}

test('a stale password is down for authentication, not for unreachable brokers, until it works again', async (t) => {
  const { world, cluster, producer, run, send, account } = await withStalePassword(t)
  cluster.resetConnections()
  const call = send('a')
  await world.advance(5000)
  t.like(producer.health(), { status: 'down', reasons: ['authentication-failed', 'retrying'] })
  account.isStale = false
  await run(call)
  t.like(producer.health(), { status: 'ok', reasons: [] })
})

test('a stale password is degraded while one broker keeps its old connection', async (t) => {
  const { world, cluster, producer, send } = await withStalePassword(t)
  cluster.resetConnections(1)
  send('a')
  await world.advance(5000)
  t.like(producer.health(), { status: 'degraded', reasons: ['authentication-failed', 'retrying'] })
})

test('brokers that go down after refusing a login are unreachable', async (t) => {
  const { world, cluster, producer, send } = await withStalePassword(t)
  cluster.resetConnections()
  send('a')
  await world.advance(3000)
  for (const id of [1, 2]) cluster.stopBroker(id, { failover: false })
  await world.advance(5000)
  t.deepEqual(producer.health().reasons, ['brokers-unreachable', 'retrying'])
})

test("an outage of 330 s costs an idle producer's log one error a minute for each address", async (t) => {
  const { world, cluster, logs, producer, run, send } = await simulate(t, { metadataMaxAge: 1000 })
  await run(send('a'))
  cluster.intercept('Metadata', () => cluster.stopBroker(1))
  await world.advance(2000)
  producer.partitionsFor('orders').catch(() => {})
  await world.advance(330_000)
  t.like(producer.health(), { status: 'down' })
  t.true(logs.length >= 6 && logs.length <= 14, logs.join('\n'))
  t.regex(logs.at(-1), /^ERROR Connection error: connect ECONNREFUSED/)
})

test('another cause, and the same cause in a new outage, are logged at once', async (t) => {
  const { world, cluster, logs, run, send, account } = await withStalePassword(t)
  const linesDuring = async (outage) => {
    logs.length = 0
    outage()
    await world.advance(3000)
    return logs.join('\n')
  }
  const stop = () => (cluster.stopBroker(1, { failover: false }), send('a'))
  t.regex(await linesDuring(stop), /ECONNREFUSED/)
  t.regex(await linesDuring(() => cluster.startBroker(1)), /Invalid username or password/)
  account.isStale = false
  await run(send('b'))
  t.regex(await linesDuring(stop), /ECONNREFUSED/)
})

test('a send that a stale password holds up has the stage "authentication", and no all-clear follows', async (t) => {
  const { world, cluster, logs, run, send, failure, account } = await withStalePassword(t, {
    deliveryTimeoutMs: 15_000,
  })
  const allClears = () => logs.filter((line) => line.includes('has cleared'))
  cluster.resetConnections(1)
  for (const name of ['a', 'b']) {
    const error = await failure(send(name))
    t.like(error, { stage: 'authentication', broker: 'broker-1.invalid:9092' })
    t.regex(error.message, /Invalid username or password/)
    await run(send('elsewhere', { partition: 1 }))
    await world.advance(3000)
  }
  t.regex(logs.join('\n'), /no progress for 10 s.*stage: authentication/)
  t.deepEqual(allClears(), [])
  account.isStale = false
  await run(send('c'))
  await world.advance(2000)
  t.is(allClears().length, 1)
})

test('transaction() names the replication factor when the brokers have no coordinator to give', async (t) => {
  const { cluster, producer, failure } = await simulate(t, { transactionalId: 'id' })
  cluster.intercept('FindCoordinator', (exchange) => exchange.fail(15), ALWAYS)
  const error = await failure(producer.transaction())
  t.like(error, { reason: 'transaction-timeout', cause: { type: 'GROUP_COORDINATOR_NOT_AVAILABLE', code: 15 } })
  t.regex(error.message, /This cluster has 1: .*"transaction.state.log.replication.factor"/)
  t.notRegex(error.message, /can be reached/)
})

test("sendOffsets() names the group's coordinator and the offsets topic", async (t) => {
  const { cluster, producer, run, failure } = await simulate(t, { transactionalId: 'id' })
  const transaction = await run(producer.transaction())
  const heal = cluster.intercept('FindCoordinator', (exchange) => exchange.fail(15), ALWAYS)
  const topics = [{ topic: 'orders', partitions: [{ partition: 0, offset: '1' }] }]
  const { message } = await failure(transaction.sendOffsets({ consumerGroupId: 'billing', topics }))
  t.regex(message, /group coordinator of "billing".*"offsets.topic.replication.factor"/)
  heal()
})

test("commit() gives the coordinator's last answer", async (t) => {
  const { cluster, producer, run, send, failure } = await simulate(t, { transactionalId: 'id' })
  const via = await run(producer.transaction())
  await run(send('a', { via }))
  const heal = cluster.intercept('EndTxn', (exchange) => exchange.fail(14), ALWAYS)
  t.regex((await failure(via.commit())).message, /last answer of the transaction coordinator .*LOAD_IN_PROGRESS/)
  heal()
})
