// What follows once a producer has noticed that its brokers were wiped.
import test from 'ava'
import { restoreBackup } from '../support/backup.js'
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
