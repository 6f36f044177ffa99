// Health, errors and the log name the cause of a lasting fault, and do not drown it.
import test from 'ava'
import { simulate } from '../support/simulate.js'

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
