// Metrics go to a cluster that asks for them (KIP-714), and cost its sends nothing. kafka/metrics-push has the real broker.
import test from 'ava'
import { GetTelemetrySubscriptions, PushTelemetry } from '../../src-ts/protocol/telemetry-messages.js'
import { SERVICES } from '../../src-ts/testing/handlers/index.js'
import { ALWAYS, gapsBetween, MOMENT_MS, numbered, simulate } from '../support/simulate.js'

const APIS = [GetTelemetrySubscriptions, PushTelemetry]
const INSTANCE_ID = 'ab'.repeat(16)
const SENT = 'org.apache.kafka.producer.record.send.total'

// The test cluster has no receiver for metrics, so this file gives it one.
const subscriptions = new WeakMap<object, any>()
const handlers = {
  GetTelemetrySubscriptions: (_, { cluster }) => ({ ...subscriptions.get(cluster), clientInstanceId: INSTANCE_ID }),
  PushTelemetry: ({ subscriptionId }, { cluster, forced }) => ({
    errorCode: forced() || (subscriptionId === subscriptions.get(cluster).subscriptionId ? 0 : 117),
  }),
}
for (const api of APIS) SERVICES.set(api.key, { name: api.name, api, handle: handlers[api.name] } as any)

async function withReceiver(t, wanted = {}, options = {}) {
  const scene: any = await simulate(t, { ...options, connected: false })
  const { cluster } = scene
  const usual = { subscriptionId: 1, pushIntervalMs: 10_000, telemetryMaxBytes: 2 ** 20, deltaTemporality: true }
  const subscription = { ...usual, requestedMetrics: [SENT], ...wanted }
  subscriptions.set(cluster, subscription)
  for (const { name } of APIS) cluster.behaviour.maxVersions[name] = 0
  const offered = APIS.map(({ key }) => ({ apiKey: key, minVersion: 0, maxVersion: 0 }))
  cluster.intercept('ApiVersions', (exchange) => exchange.apply().response.apiKeys.push(...offered), ALWAYS)
  await scene.run(scene.producer.connect())
  const asks = () => cluster.requestsOf('GetTelemetrySubscriptions')
  return { ...scene, subscription, asks, pushes: () => cluster.requestsOf('PushTelemetry') }
}

/** The value of a push's one data point, which is the last field before the counter's two settings. */
const valueOf = ({ request: { metrics } }) => metrics.readDoubleLE(metrics.length - 12)

test('an idle producer pushes at the interval, with the id that it was given, and once more as it leaves', async (t) => {
  const { world, producer, run, asks, pushes } = await withReceiver(t)
  await world.advance(60_000)
  t.is(asks().length, 1)
  t.true(pushes()[0].atMs >= 5000 && pushes()[0].atMs <= 15_100)
  t.true(pushes().length >= 5 && gapsBetween(pushes()).every((ms) => ms >= 10_000 && ms < 10_100))
  t.like(pushes().at(-1).request, { clientInstanceId: INSTANCE_ID, terminating: false })
  await run(producer.disconnect())
  t.like(pushes().at(-1).request, { clientInstanceId: INSTANCE_ID, terminating: true })
})

test('the last push follows one that is still unanswered, and counts only what that one did not', async (t) => {
  const { world, cluster, producer, run, send, pushes } = await withReceiver(t)
  cluster.intercept('PushTelemetry', (exchange) => exchange.apply().delay(200))
  await run(send(numbered(3)))
  while (pushes().length === 0) await world.advance(10)
  await run(send(numbered(2)))
  await run(producer.disconnect())
  await world.advance(1000)
  t.deepEqual(pushes().map(valueOf), [3, 2])
  t.true(pushes().at(-1).request.terminating)
})

test('deltas add up to the total, through a refused push and a new session', async (t) => {
  const { world, cluster, producer, run, send, pushes } = await withReceiver(t)
  cluster.intercept('PushTelemetry', (exchange) => exchange.fail(89))
  for (const count of [1, 2, 4]) {
    await run(send(numbered(count)))
    await world.advance(16_000)
  }
  await run(send(numbered(8)))
  await run(producer.disconnect())
  await run(producer.connect())
  await run(send(numbered(16)))
  await world.advance(30_000)
  const accepted = pushes().filter(({ response }) => response.errorCode === 0)
  t.is(
    accepted.reduce((sum, push) => sum + valueOf(push), 0),
    31,
  )
})

test('a broker that wants totals gets totals', async (t) => {
  const { world, run, send, pushes } = await withReceiver(t, { deltaTemporality: false })
  await run(send(numbered(3)))
  await world.advance(30_000)
  t.deepEqual(pushes().slice(0, 2).map(valueOf), [3, 3])
})

test('with no subscription there is no extra connection or timer, and one made later is found in use', async (t) => {
  const none = { requestedMetrics: [], pushIntervalMs: 60_000 }
  const { world, run, send, subscription, asks, pushes } = await withReceiver(t, none)
  await run(send('a'))
  await world.advance(2000)
  t.deepEqual([world.liveSockets, world.liveTimers], [1, 1])
  Object.assign(subscription, { requestedMetrics: ['*'], pushIntervalMs: 1000 })
  await run(send('b'))
  await world.advance(200_000)
  t.deepEqual([asks().length, pushes().length], [1, 0])
  await run(send('c'))
  await world.advance(2000)
  t.true(pushes().length > 0)
})

test('a changed subscription is fetched, and a deleted one ends the pushes', async (t) => {
  const { world, subscription, pushes } = await withReceiver(t)
  await world.advance(20_000)
  Object.assign(subscription, { subscriptionId: 2, requestedMetrics: ['org.apache.kafka.producer.connection.'] })
  await world.advance(30_000)
  const { metrics } = pushes().at(-1).request
  t.deepEqual([metrics.includes('connection.creation.total'), metrics.includes(SENT)], [true, false])
  Object.assign(subscription, { subscriptionId: 3, requestedMetrics: [] })
  await world.advance(11_000)
  const count = pushes().length
  await world.advance(100_000)
  t.deepEqual([pushes().length, world.liveSockets], [count, 1])
})

test("the topics' metrics are left out of a push that they would make too large", async (t) => {
  const { world, run, send, subscription, pushes } = await withReceiver(t, { requestedMetrics: ['*'] })
  await run(send('a'))
  await world.advance(16_000)
  const whole = pushes().at(-1).request.metrics
  t.true(whole.includes('orders'))
  Object.assign(subscription, { subscriptionId: 2, telemetryMaxBytes: whole.length - 1 })
  await world.advance(30_000)
  const { metrics } = pushes().at(-1).request
  t.deepEqual([metrics.includes('orders'), metrics.includes(SENT)], [false, true])
})

for (const api of ['GetTelemetrySubscriptions', 'PushTelemetry']) {
  for (const [fault, act] of Object.entries<any>({
    'never answered': (exchange) => exchange.drop(),
    'hung up on': (exchange) => exchange.reset(),
    throttled: (exchange) => exchange.throttle(20_000),
    'answered with nonsense': (exchange) => exchange.garbleReply(),
  })) {
    test(`${api} that is ${fault} delays no send, nor shows in health or the log`, async (t) => {
      const { world, cluster, logs, producer, send } = await withReceiver(t, { pushIntervalMs: 100 })
      cluster.intercept(api, act, ALWAYS)
      for (const name of numbered(100)) {
        const call = send(name)
        await world.advance(3 * MOMENT_MS)
        t.deepEqual([call.state, producer.health().status], ['resolved', 'ok'])
        await world.advance(1000)
      }
      t.true(cluster.requestsOf(api).length > 0)
      t.true(cluster.requestsOf(api).length < 10)
      t.deepEqual(logs, [])
    })
  }
}

test('pushes go on after the broker has restarted', async (t) => {
  const { world, cluster, pushes } = await withReceiver(t)
  await world.advance(16_000)
  cluster.stopBroker(1)
  await world.advance(100_000)
  cluster.startBroker(1)
  const count = pushes().length
  await world.advance(60_000)
  t.true(pushes().length > count)
})

test('another cluster at the same address gets no metrics', async (t) => {
  const { world, cluster, pushes } = await withReceiver(t)
  await world.advance(16_000)
  const count = pushes().length
  cluster.stopBroker(1)
  cluster.clusterId = 'other'
  cluster.startBroker(1)
  await world.advance(100_000)
  t.is(pushes().length, count)
})

test('a push that the broker calls invalid is the last', async (t) => {
  const { world, cluster, run, send, pushes } = await withReceiver(t)
  cluster.intercept('PushTelemetry', (exchange) => exchange.fail(87))
  for (const name of numbered(5)) await run(send(name)).then(() => world.advance(200_000))
  t.is(pushes().length, 1)
})

test('enableMetricsPush: false asks for nothing', async (t) => {
  const { world, run, send, asks } = await withReceiver(t, {}, { enableMetricsPush: false })
  await run(send('a'))
  await world.advance(60_000)
  t.deepEqual(asks(), [])
})
