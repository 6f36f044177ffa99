// A connection that was dropped without a word costs one caller its deadline, and a slow broker keeps its connection.
import { ALWAYS, numbered, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

/** The ways in which a caller gives up. Each sends one record, and resolves with whether that was acknowledged. */
const DEADLINES = {
  'a signal': async ({ world, send }, value, limitMs, place = {}) => {
    const controller = new AbortController()
    const call = send(value, { ...place, signal: controller.signal })
    await world.runUntil(Promise.race([call.catch(() => {}), world.sleep(limitMs)]))
    controller.abort()
    await world.runUntil(call.catch(() => {}))
    return call.state === 'resolved'
  },
  timeoutMs: async ({ world, send }, value, timeoutMs, place = {}) => {
    const call = send(value, { ...place, timeoutMs })
    await world.runUntil(call.catch(() => {}))
    return call.state === 'resolved'
  },
}

/** From now on the present connections swallow every request. */
function dropSilently(cluster) {
  const dropped = new Set(cluster.connections)
  const when = ({ connection }) => dropped.has(connection)
  cluster.intercept('*', (exchange) => exchange.drop(), { ...ALWAYS, when })
}

const connectionsUsed = (cluster) => new Set(cluster.requestsOf('Produce').map(({ connection }) => connection)).size

for (const [how, sendWithin] of Object.entries(DEADLINES)) {
  for (const [between, rest] of Object.entries<any>({
    'at once': () => {},
    'after a freeze': ({ world }) => world.stall(20_000),
  })) {
    test(`once a caller has given up by ${how}, a send ${between} gets a new connection`, async (t) => {
      const scene = await simulate(t)
      await scene.run(scene.send('first'))
      dropSilently(scene.cluster)
      const outcomes = []
      for (const name of numbered(4)) {
        rest(scene)
        outcomes.push(await sendWithin(scene, name, 5000))
      }
      t.deepEqual(outcomes, [false, true, true, true])
      t.deepEqual(
        scene.stored().filter((value) => value !== '0'),
        ['first', '1', '2', '3'],
      )
      t.regex(scene.logs.join('\n'), /^WARN .* has said nothing since. Replacing the connection$/)
    })
  }

  test(`the same holds if the caller who gave up by ${how} had no batch in flight yet`, async (t) => {
    for (const place of [{}, { topic: 'fresh' }]) {
      const scene = await simulate(t)
      await scene.run(scene.producer.partitionsFor('orders'))
      await scene.world.advance(1000)
      dropSilently(scene.cluster)
      t.deepEqual([await sendWithin(scene, 'a', 5000, place), await sendWithin(scene, 'b', 5000, place)], [false, true])
    }
  })

  for (const [brokerMs, limitMs] of [
    [400, 100],
    [6000, 5000],
    [12_000, 1000],
  ]) {
    test(`a broker that takes ${brokerMs} ms is dialled once more, though all give up by ${how} at ${limitMs}`, async (t) => {
      const scene = await simulate(t)
      const { world, cluster, run, send } = scene
      await run(send('first'))
      const heal = cluster.intercept('Produce', (exchange) => exchange.delay(brokerMs), ALWAYS)
      while (world.nowMs < 25_000) t.false(await sendWithin(scene, world.nowMs.toFixed(), limitMs))
      t.true(connectionsUsed(cluster) <= 2)
      heal()
      await run(send('last'))
      t.deepEqual(scene.stored(), [...new Set(scene.stored())])
    })
  }

  test(`giving up by ${how} on a healthy broker costs no connection`, async (t) => {
    const scene = await simulate(t, { world: { latencyMs: [20, 40] } })
    await scene.run(scene.send('first'))
    for (const name of numbered(100)) t.false(await sendWithin(scene, name, 10))
    await scene.world.advance(2000)
    t.deepEqual([connectionsUsed(scene.cluster), scene.logs], [1, []])
  })
}
