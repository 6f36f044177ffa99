// What follows once a producer has noticed that its brokers were wiped.
import test from 'ava'
import { restoreBackup } from '../support/backup.js'
import { UNKNOWN_SERVER_ERROR } from '../support/error-codes.js'
import { simulate } from '../support/simulate.js'

const REBOOTSTRAP_REQUIRED = 129

test('a producer that is granted its old id again does not reuse its sequences', async (t) => {
  // Without topic ids, only an offset that goes back shows the wipe, and by then the old id has been used.
  const { cluster, run, send, stored } = await simulate(t, { world: { flavour: 'redpanda', topics: { orders: 2 } } })
  await run(send('before'))
  cluster.wipe()
  await run(send('unaware', { partition: 1 }))
  await run(send('notices'))
  await run(send('after', { partition: 1 }))
  t.deepEqual(stored(), ['notices', 'unaware', 'after'])
})

test("a topic's new id is confirmed by a second broker, even if no call waits long enough for a retry", async (t) => {
  const { world, cluster, run, send, stored } = await simulate(t, {
    world: { brokers: 3 },
    maxBlockMs: 50,
    deliveryTimeoutMs: 40,
  })
  await run(send('before'))
  cluster.wipe()
  for (let attempt = 0; attempt < 10; attempt++) {
    await run(send('after').catch(() => {}))
    await world.advance(1000)
  }
  t.true(stored().includes('after'))
})

test('a producer that starts again from its bootstrap brokers, while it doubts their metadata, finds them', async (t) => {
  const { world, cluster, producer, run, send, stored } = await simulate(t, { world: { brokers: 3 }, connected: false })
  const backup = cluster.view()
  cluster.moveLeader('orders', 0)
  await run(producer.connect())
  await run(send('before'))
  restoreBackup(cluster, backup)
  const call = send('after')
  await world.advance(1000)
  cluster.intercept('Metadata', (exchange) => exchange.fail(REBOOTSTRAP_REQUIRED))
  await run(call)
  t.deepEqual(stored(), ['before', 'after'])
})

test('an answer that says nothing about the topics does not clear a new connection for the old producer id', async (t) => {
  const { cluster, run, send, newProducer, stored } = await simulate(t, { world: { flavour: '3.9' } })
  await run(send('before'))
  cluster.wipe()
  const via = newProducer({})
  await run(via.connect())
  await run(send('a', { via }))
  cluster.intercept('Metadata', (exchange) => exchange.fail(UNKNOWN_SERVER_ERROR), { times: 5 })
  await run(send('old'))
  await run(send('b', { via }))
  t.deepEqual(stored(), ['a', 'old', 'b'])
})

test('a new connection does not wait out the backoff that a leaderless partition has given to metadata', async (t) => {
  const { world, cluster, run, send } = await simulate(t, { world: { topics: { orders: 2 } } })
  await run(send('before'))
  cluster.moveLeader('orders', 1, -1)
  send('stuck', { partition: 1 })
  await world.advance(10_000)
  const asked = cluster.requestsOf('Metadata').length
  await world.runUntilTrue(() => cluster.requestsOf('Metadata').length > asked)
  await world.advance(30)
  cluster.resetConnections()
  await world.advance(30)
  const startMs = world.nowMs
  await run(send('healthy'))
  t.true(world.nowMs - startMs < 300, `it took ${world.nowMs - startMs} ms`)
})

test('a transaction on a cluster that was followed to begins with an epoch from that cluster', async (t) => {
  const options = { world: { flavour: '3.9' }, transactionalId: 'shop', clusterId: 'any' }
  const { cluster, producer, run, send, stored } = await simulate(t, options)
  const transact = (value) => run(producer.withTransaction((via) => send(value, { via })))
  await transact('before')
  cluster.wipe(cluster.newClusterId())
  await run(send('plain'))
  await transact('after')
  t.deepEqual(stored(), ['plain', 'after'])
})

test('a transaction does not reuse its sequences on an old cluster that another has stood in for', async (t) => {
  const options = { world: { flavour: '2.1' }, transactionalId: 'shop', clusterId: 'any' }
  const { cluster, producer, run, send, stored } = await simulate(t, options)
  const transact = (value) => run(producer.withTransaction((via) => send(value, { via })))
  await transact('before')
  // To the producer this is another cluster. Like one that comes back, it remembers the producer's sequences.
  cluster.clusterId = cluster.newClusterId()
  cluster.resetConnections()
  await run(send('plain'))
  await t.throwsAsync(transact('refused'))
  await transact('after')
  t.deepEqual(stored(), ['before', 'plain', 'after'])
})

test("a transaction's batch is not sent again to a wiped cluster, where its producer id may be another's", async (t) => {
  const { cluster, producer, run, send, failure, stored } = await simulate(t, {
    world: { flavour: '2.8' },
    transactionalId: 'shop',
  })
  const via = await run(producer.transaction())
  const held = cluster.hold('Produce')
  const payment = send('payment', { via })
  await run(held)
  cluster.wipe()
  t.like(await failure(payment), { outcome: 'unknown', reason: 'state-lost' })
  t.deepEqual(stored(), [])
})

test("an offset that goes back is not believed because another producer's batch has the same timestamp", async (t) => {
  const { cluster, producer, run, send, failure, newProducer, stored } = await simulate(t, {
    world: { flavour: '2.4' },
    retryBackoffMs: 1000,
  })
  const sendAtOneTime = (via, value) => via.send({ topic: 'orders', messages: [{ value, timestamp: '1000' }] })
  await run(send(['one', 'two', 'three'], { acks: 1 }))
  await run(send('before'))
  const held = cluster.hold('Produce')
  const payment = sendAtOneTime(producer, 'payment')
  await run(held)
  cluster.wipe()
  const other = newProducer({})
  await run(other.connect())
  for (const value of ['a', 'b']) await run(sendAtOneTime(other, value))
  t.like(await failure(payment), { outcome: 'unknown', reason: 'state-lost' })
  t.deepEqual(stored(), ['a', 'b'])
})
