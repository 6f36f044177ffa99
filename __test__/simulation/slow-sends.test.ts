// A send that is slow says where it waits: in health(), in the log, and in the error that ends it.
import { createLogger, logLevel } from '../../src-ts/common/logger.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

/** orders[1] is on broker 2. */
const WORLD = { brokers: 2, topics: { orders: 2 } }
const BROKER = /broker 2|broker-2\.invalid/i
const PARTITION = /orders\[1\]/

/** A producer whose every line at INFO and above is kept with its fields. No request times out within a minute. */
async function observed(t, { world = {}, ...options }: any = {}) {
  const client = { requestTimeout: 60_000, connectionTimeout: 60_000 }
  const simulation = await simulate(t, { world: { ...WORLD, ...world }, client, connected: false })
  const lines = []
  const keep = ({ label, log: { timestamp: _timestamp, ...log } }) => lines.push(`${label} ${JSON.stringify(log)}`)
  const producer = simulation.newProducer(
    options,
    createLogger(logLevel.INFO, () => keep),
  )
  await simulation.run(producer.connect())
  const send = (value, rest = {}) => simulation.send(value, { via: producer, partition: 1, ...rest })
  await simulation.run(send('first'))
  lines.length = 0
  return { ...simulation, producer, send, lines, isStalled: () => producer.health().reasons.includes('stalled') }
}

test('after about 10 s without progress health() is degraded, one warning says where, and one line that it cleared', async (t) => {
  const { world, cluster, producer, run, send, lines } = await observed(t)
  const holding = cluster.hold('Produce')
  const call = send('secret')
  await world.advance(8000)
  t.deepEqual([producer.health().status, lines], ['ok', []])
  await world.advance(5000)
  t.like(producer.health(), { status: 'degraded', reasons: ['stalled'] })
  t.is(lines.length, 1, lines.join('\n'))
  for (const pattern of [/^WARN/, BROKER, /in.flight/i]) t.regex(lines[0], pattern)
  t.notRegex(lines[0], /secret/)
  await world.advance(15_000)
  t.is(lines.length, 1, lines.join('\n'))

  ;(await holding).release()
  await run(call)
  await world.advance(2000)
  t.is(producer.health().status, 'ok')
  t.is(lines.length, 2, lines.join('\n'))
})

test('a stall shows though each caller gives up after 5 s', async (t) => {
  const { world, cluster, send, failure, lines, isStalled } = await observed(t)
  cluster.intercept('Produce', (exchange) => exchange.drop(), ALWAYS)
  for (const name of numbered(5)) {
    const controller = new AbortController()
    const call = send(name, { signal: controller.signal })
    await world.advance(5000)
    controller.abort()
    t.regex((await failure(call)).message, BROKER)
  }
  t.true(isStalled())
  t.is(lines.filter((line) => line.includes('no progress')).length, 1, lines.join('\n'))
})

test('a stall on one broker shows while another goes on acknowledging', async (t) => {
  const { world, cluster, run, send, lines, isStalled } = await observed(t)
  cluster.intercept('Produce', (exchange) => exchange.drop(), { ...ALWAYS, nodeId: 2 })
  send('stuck')
  for (const name of numbered(13)) {
    await run(send(name, { partition: 0 }))
    await world.advance(1000)
  }
  t.true(isStalled())
  t.regex(lines.join('\n'), BROKER)
})

test('a stall ends when its records expire', async (t) => {
  const { world, cluster, send, failure, isStalled } = await observed(t, { deliveryTimeoutMs: 15_000 })
  cluster.intercept('Produce', (exchange) => exchange.delay(16_000))
  const call = send('a')
  await world.advance(13_000)
  t.true(isStalled())
  await failure(call)
  await world.advance(3000)
  t.false(isStalled())
})

for (const [situation, { story, ...options }] of Object.entries<any>({
  'a send after a long rest': { story: async ({ world, send }) => (await world.advance(60_000), [send('a')]) },
  'a long lingerMs': { lingerMs: 20_000, story: ({ send }) => [send('a')] },
  'a backlog that keeps moving': {
    batchSize: 0,
    story: ({ cluster, send }) => {
      cluster.intercept('Produce', (exchange) => exchange.delay(1000), ALWAYS)
      return numbered(25).map((name) => send(name))
    },
  },
  'a frozen process': { story: ({ world, send }) => [send('a'), world.stall(60_000)] },
})) {
  test(`${situation} is no stall`, async (t) => {
    const simulation = await observed(t, options)
    const calls = await story(simulation)
    for (let step = 0; step < 60; step++) {
      t.false(simulation.isStalled())
      await simulation.world.advance(500)
    }
    await simulation.all(calls)
    t.deepEqual(simulation.lines, [])
  })
}

/** Each brings a send to a halt. Until it has its metadata and its bytes, a record has no partition and no broker. */
const STAGES = {
  metadata: {
    names: [/fresh/, /metadata/i],
    place: { topic: 'fresh' },
    halt: ({ cluster }) => cluster.intercept('Metadata', (exchange) => exchange.drop(), ALWAYS),
  },
  serializer: {
    names: [/orders/, /serializer/i],
    options: { valueSerializer: (value) => (value === 'first' ? value : new Promise(() => {})) },
  },
  memory: {
    names: [PARTITION, BROKER, /memory/i],
    options: { bufferMemory: 10_000, deliveryTimeoutMs: 20_000 },
    halt: ({ cluster, send }) => (cluster.intercept('Produce', (exchange) => exchange.drop()), send(padded('a', 9000))),
  },
  connection: {
    names: [PARTITION, BROKER, /connect/i],
    halt: ({ world, cluster }) => (world.network.unreachable.add(2), cluster.resetConnections(2)),
  },
  'in flight': {
    names: [PARTITION, BROKER, /in.flight/i],
    halt: ({ cluster }) => cluster.intercept('Produce', (exchange) => exchange.drop()),
  },
  throttled: {
    names: [PARTITION, BROKER, /throttl/i],
    halt: ({ cluster, send }) => (cluster.intercept('Produce', (exchange) => exchange.throttle(20_000)), send('a')),
  },
}

for (const [stage, { names, place, options, halt }] of Object.entries<any>(STAGES)) {
  for (const ending of ['an abort', 'a timeout']) {
    test(`${ending} at the stage "${stage}" says where the send waited`, async (t) => {
      const simulation = await observed(t, { maxBlockMs: 5000, deliveryTimeoutMs: 5000, ...options })
      const { world, send, failure } = simulation
      halt?.(simulation)
      await world.advance(MOMENT_MS)
      const controller = new AbortController()
      const call = send(padded('secret', 5000), { ...place, signal: controller.signal })
      await world.advance(2000)
      if (ending === 'an abort') controller.abort()
      const { reason, message } = await failure(call)
      t.regex(reason, ending === 'an abort' ? /^aborted$/ : /timeout|buffer-full/)
      for (const name of names) t.regex(message, name)
      t.notRegex(message, /secret/)
    })
  }
}

for (const ending of ['an abort', 'a timeout']) {
  test(`${ending} in line for a compression thread gives the stage "compression"`, async (t) => {
    const options = { world: { topics: { orders: 20 } }, deliveryTimeoutMs: 5000 }
    const { world, store, send, failure } = await observed(t, options)
    const { sealOffThread } = store
    let release
    const busy = new Promise((resolve) => (release = resolve))
    store.sealOffThread = (...job) => busy.then(() => sealOffThread(...job))
    const controller = ending === 'an abort' ? new AbortController() : null
    // More batches than there can be threads.
    const calls = numbered(20).map((name, partition) =>
      send(padded(name, 10_000), { partition, compression: 1, signal: controller?.signal }),
    )
    await world.advance(2000)
    controller?.abort()
    for (const call of calls) t.is((await failure(call)).stage, 'compression')
    release()
    await world.advance(1000)
  })
}

test('retries that run out for a missing topic give the stage "metadata"', async (t) => {
  const { send, failure } = await observed(t, { world: { autoCreate: false } })
  const error = await failure(send('a', { topic: 'missing', partition: 0 }))
  t.like(error, { reason: 'retries-exhausted', stage: 'metadata' })
})

test('retries that run out in an outage give the stage "connection", and the broker', async (t) => {
  const { world, cluster, send, failure } = await observed(t, { retry: { retries: 2 } })
  cluster.stopBroker(2, { failover: false })
  await world.advance(MOMENT_MS)
  const error = await failure(send('a'))
  t.like(error, { reason: 'retries-exhausted', stage: 'connection' })
  t.regex(error.broker, BROKER)
})

test('a wait for a topic that does not exist is warned of early, and once', async (t) => {
  const { world, send, failure, lines } = await observed(t, { world: { autoCreate: false } })
  const calls = numbered(5).map((name) => send(name, { topic: 'missing', partition: 0 }))
  const warnings = () => lines.filter((line) => /^WARN.*missing/.test(line))
  await world.advance(4000)
  t.is(calls[0].state, 'pending')
  t.is(warnings().length, 1, lines.join('\n'))
  await world.advance(4000)
  t.is(warnings().length, 1, lines.join('\n'))
  await failure(calls[0])
})

test('a topic that is created on first use is no cause for a warning', async (t) => {
  const { run, send, lines } = await observed(t)
  await run(send('a', { topic: 'fresh', partition: 0 }))
  t.deepEqual(
    lines.filter((line) => !line.startsWith('INFO')),
    [],
  )
})

for (const [setUp, options] of Object.entries({
  'no hook': {},
  'a serializer': { valueSerializer: async (value) => value },
  'an interceptor': { interceptors: [{ onSend: (record) => record }] },
})) {
  test(`with ${setUp}, a bad header is named, and its value is not shown`, async (t) => {
    const { producer, failure } = await simulate(t, options)
    const good = { origin: 'checkout' }
    for (const headers of [
      { ...good, 'retry-count': 31_337 },
      { ...good, 'retry-count': ['1', { pin: 31_337 }] },
      new Map<string, unknown>([['retry-count', 31_337]]),
    ]) {
      const { message, outcome } = await failure(producer.produce({ topic: 'orders', value: 'a', headers }))
      t.regex(message, /retry-count/)
      t.notRegex(message, /origin|31337/)
      t.is(outcome, 'not-written')
    }
  })
}

test('health recovers with nothing to send, after a request times out whose batch had expired in flight', async (t) => {
  const { world, cluster, producer, run, send, failure } = await simulate(t, { deliveryTimeoutMs: 10_000 })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.drop())
  await failure(send('a'))
  await world.advance(60_000)
  t.like(producer.health(), { status: 'ok', reasons: [] })
})
