// Connections that are slow to open, or that lead to a port that serves no clients.
import test from 'ava'
import { ALWAYS, simulate } from '../support/simulate.js'

/** A cluster of three, each of whose TLS handshakes takes this long. */
async function withHandshakesOf(t, handshakeMs, client = {}) {
  const scene = await simulate(t, {
    world: { brokers: 3, topics: { orders: 3 } },
    client: { ssl: true, ...client },
    connected: false,
  })
  const { world } = scene
  const { dial } = world.runtime
  world.runtime.dial = (options) =>
    dial({ ...options, onConnect: () => void world.sleep(handshakeMs).then(options.onConnect) })
  return scene
}

test('by default a handshake of 1.5 s costs one attempt, for all brokers and for good', async (t) => {
  const { cluster, logs, producer, run, all, send, stored } = await withHandshakesOf(t, 1500)
  await run(producer.connect())
  await all([0, 1, 2].map((partition) => send('a', { partition })))
  cluster.stopBroker(1, { failover: false })
  cluster.startBroker(1)
  await run(send('b'))
  t.deepEqual(stored(), ['a', 'b', 'a', 'a'])
  t.deepEqual(
    logs.filter((line) => line.includes('Connection timeout')),
    [
      'ERROR Connection timeout. broker-1.invalid:9092 accepted the connection, but did not finish the TLS handshake ' +
        'within 1000 ms. The next attempt gets 2000 ms',
    ],
  )
})

test("by default a handshake of 9 s connects within connect()'s retries", async (t) => {
  const { producer, run } = await withHandshakesOf(t, 9000)
  await run(producer.connect())
  t.is(producer.health().status, 'ok')
})

test('the default limit stops growing at 10 s', async (t) => {
  const { producer, failure } = await withHandshakesOf(t, 11_000)
  t.regex((await failure(producer.connect())).message, /within 10000 ms.*allow a longer "connectionTimeout"/)
})

test('an explicit connectionTimeout does not grow, and the error names it and not the listener', async (t) => {
  const { producer, failure } = await withHandshakesOf(t, 1500, { connectionTimeout: 1000 })
  const { message } = await failure(producer.connect())
  t.regex(message, /TLS handshake within 1000 ms.*allow a longer "connectionTimeout"/)
  t.notRegex(message, /listener/)
})

test("a controller's port is named as such, at once", async (t) => {
  const { world, cluster, producer, failure } = await simulate(t, { connected: false })
  const apiKeys = [1, 17, 18, 52, 53, 54, 62].map((apiKey) => ({ apiKey, minVersion: 0, maxVersion: 1 }))
  cluster.intercept('ApiVersions', (exchange) => Object.assign(exchange.apply().response, { apiKeys }), ALWAYS)
  const error = await failure(producer.connect())
  t.like(error, { name: 'KafkaJSServerDoesNotSupportApiKey', apiName: 'Metadata' })
  t.regex(error.message, /^broker-1.invalid:9092 is the listener of a KRaft controller/)
  t.true(world.nowMs < 100)
})
