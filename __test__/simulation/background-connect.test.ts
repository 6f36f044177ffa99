// A service starts while Kafka is down.
import test from 'ava'
import { numbered, simulate } from '../support/simulate.js'

async function whileKafkaIsDown(t, options = {}) {
  const simulation = await simulate(t, { connected: false, ...options })
  simulation.cluster.stopBroker(1, { failover: false })
  await simulation.producer.connect({ background: true })
  return simulation
}

for (const idempotent of [undefined, true]) {
  test(`sends are accepted while connecting, and written in order once Kafka is up, with idempotent: ${idempotent}`, async (t) => {
    const { world, cluster, producer, all, send, stored } = await whileKafkaIsDown(t, { idempotent })
    let connectCount = 0
    producer.on(producer.events.CONNECT, () => connectCount++)
    const calls = numbered(10).map((name) => send(name))
    await world.advance(40_000)
    const { status, reasons, connectError } = producer.health()
    t.deepEqual([status, reasons[0], connectCount], ['down', 'connecting', 0])
    t.regex(connectError, /ECONNREFUSED/)

    cluster.startBroker(1)
    await all(calls)
    await world.advance(1000)
    t.deepEqual([stored(), producer.health().status, connectCount], [numbered(10), 'ok', 1])
  })
}

test('a send waits for maxBlockMs, and the producer goes on trying for hours with nothing to send', async (t) => {
  const { world, cluster, producer, run, send, failure } = await whileKafkaIsDown(t)
  t.like(await failure(send('early')), { reason: 'metadata-timeout', outcome: 'not-written' })
  t.is(Math.round(world.nowMs / 1000), 60)
  await world.advance(2 * 3_600_000)
  cluster.startBroker(1)
  await world.advance(15_000)
  t.is(producer.health().status, 'ok')
  await t.notThrowsAsync(run(send('late')))
})

test('a plain connect() meanwhile follows the retry policy, and its failure does not stop the attempts', async (t) => {
  const { cluster, producer, run, send, failure } = await whileKafkaIsDown(t)
  t.is((await failure(producer.connect())).name, 'KafkaJSNumberOfRetriesExceeded')
  cluster.startBroker(1)
  await t.notThrowsAsync(run(send('a')))
})

test('the failure of a plain connect() that came first does not stop the attempts either', async (t) => {
  const { cluster, producer, run, send, failure } = await simulate(t, { connected: false })
  cluster.stopBroker(1, { failover: false })
  const plain = producer.connect()
  await producer.connect({ background: true })
  const call = send('a')
  t.is((await failure(plain)).name, 'KafkaJSNumberOfRetriesExceeded')
  cluster.startBroker(1)
  await t.notThrowsAsync(run(call))
})

test('disconnect() ends the attempts', async (t) => {
  const { world, producer, run } = await whileKafkaIsDown(t)
  await world.advance(5000)
  await run(producer.disconnect())
  t.deepEqual([producer.health().status, world.liveTimers, world.liveSockets], ['closed', 0, 0])
})

for (const [client, words] of [
  [{ brokers: [] }, /brokers array is empty/],
  [{ brokers: ['kafka://host'] }, /not a single "host:port"/],
  [{ sasl: { mechanism: 'ntlm' } }, /NTLM mechanism is not built in/],
  [{ ssl: { key: 'not a key' } }, /Invalid option "ssl"/],
] as const) {
  test(`${JSON.stringify(client)} is refused at once`, async (t) => {
    const { producer } = await simulate(t, { connected: false, client })
    await t.throwsAsync(producer.connect({ background: true }), { message: words })
    t.is(producer.health().status, 'closed')
  })
}
