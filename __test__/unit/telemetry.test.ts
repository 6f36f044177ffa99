import test from 'ava'
import { tracingChannel } from 'node:diagnostics_channel'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { isSendTraced } from '../../src-ts/telemetry/channels.js'
import { PRODUCER_EVENTS } from '../../src-ts/telemetry/events.js'
import { Telemetry } from '../../src-ts/telemetry/telemetry.js'
import { simulate } from '../support/simulate.js'

const broker = (nodeId, state, inFlight = 0) => ({ nodeId, host: 'kafka', port: 9092, state, inFlight })
const request = (fields = {}) => ({
  nodeId: 1,
  broker: 'kafka:9092',
  correlationId: 7,
  apiName: 'Produce',
  apiKey: 0,
  apiVersion: 9,
  sentAt: 1000,
  sizeBytes: 200,
  ...fields,
})

function setUp() {
  const world = { nowMs: 0, gaugeReads: 0, logged: [] }
  const gauges = {
    connected: true,
    fatalError: null,
    bufferMemory: 1000,
    bufferedBytes: 0,
    waitingCalls: 0,
    retrying: false,
    oldestRecordAgeMs: 0,
    metadataAgeMs: Infinity,
    brokers: [broker(1, 'ready', 2), broker(2, 'idle')],
  }
  const telemetry = new Telemetry({
    clientId: 'shop',
    logger: { error: (message) => world.logged.push(message) },
    runtime: { monotonicMs: () => world.nowMs, wallMs: () => 5000 },
    gauges() {
      world.gaugeReads++
      return gauges
    },
  })
  const heard = (name) => {
    const payloads = []
    telemetry.on(name, ({ payload }) => payloads.push(payload))
    return payloads
  }
  return { telemetry, world, gauges, heard }
}

/** Subscribes to a tracing channel until the test ends. */
function follow(t, name) {
  const seen = []
  const steps = ['start', 'end', 'error', 'asyncStart', 'asyncEnd']
  const handlers = Object.fromEntries(steps.map((step) => [step, (context) => seen.push({ step, context })]))
  const channel = tracingChannel(name)
  channel.subscribe(handlers)
  t.teardown(() => channel.unsubscribe(handlers))
  return seen
}

test("request events carry KafkaJS's payloads", (t) => {
  const { telemetry, heard } = setUp()
  const done = heard(PRODUCER_EVENTS.REQUEST)
  const timedOut = heard(PRODUCER_EVENTS.REQUEST_TIMEOUT)
  const queues = heard(PRODUCER_EVENTS.REQUEST_QUEUE_SIZE)
  const lookUp = request({ apiName: 'FindCoordinator', apiKey: 10 })
  telemetry.requestCompleted(lookUp, 48, 2.6, 0)
  telemetry.requestFailed(lookUp, new Error('reset'), false)
  telemetry.requestFailed(lookUp, new Error('late'), true)
  telemetry.queueSizeChanged('kafka:9092', 1)
  telemetry.connectionClosed(1, 'kafka:9092', false)
  telemetry.connectionClosed(1, 'kafka:9092', true)

  const source = { broker: 'kafka:9092', clientId: 'shop' }
  const times = { createdAt: 1000, sentAt: 1000, pendingDuration: 0 }
  const common = { ...source, ...times, correlationId: 7, apiName: 'GroupCoordinator', apiKey: 10, apiVersion: 9 }
  t.deepEqual(done, [{ ...common, duration: 3, size: 48 }])
  t.deepEqual(timedOut, [common])
  t.deepEqual(queues, [
    { ...source, queueSize: 1 },
    { ...source, queueSize: 0 },
  ])
})

test("an unknown event name gets KafkaJS's error", (t) => {
  t.throws(() => setUp().telemetry.on('connect', () => {}), {
    name: 'KafkaJSNonRetriableError',
    message:
      'Event name should be one of producer.events.CONNECT, producer.events.DISCONNECT, producer.events.REQUEST, ' +
      'producer.events.REQUEST_TIMEOUT, producer.events.REQUEST_QUEUE_SIZE',
  })
})

test('a listener that throws or rejects is logged, and the next one still hears', async (t) => {
  const { telemetry, world, heard } = setUp()
  telemetry.on('producer.connect', () => {
    throw null
  })
  telemetry.on('producer.connect', () => Promise.reject(new Error('later')))
  const payloads = heard('producer.connect')
  telemetry.emit('producer.connect')
  await nextTurn()
  t.deepEqual(payloads, [undefined])
  t.deepEqual(world.logged, ['Failed to execute listener: a thrown object', 'Failed to execute listener: later'])
})

test('removing a listener undoes one registration, however often it is called', (t) => {
  const { telemetry } = setUp()
  const events = []
  const listener = (event) => events.push(event)
  const remove = telemetry.on('producer.cluster', listener)
  telemetry.on('producer.cluster', listener)
  remove()
  remove()
  telemetry.emit('producer.cluster', 'a')
  telemetry.emit('producer.cluster', 'b')
  t.deepEqual(events, [
    { id: events[0].id, type: 'producer.cluster', timestamp: 5000, payload: 'a' },
    { id: events[0].id + 1, type: 'producer.cluster', timestamp: 5000, payload: 'b' },
  ])
})

test('every metric of a producer that has done nothing is a finite number', (t) => {
  const { producer } = setUp().telemetry.metrics()
  t.true(Object.values(producer).every(Number.isFinite))
  t.like(producer, { 'record-send-total': 0, 'buffer-available-bytes': 1000, 'requests-in-flight': 2 })
})

test('batches are counted for their topic and for the producer', (t) => {
  const { telemetry } = setUp()
  telemetry.batchWritten('orders', 10, 500, 1000, 120, 4)
  telemetry.batchWritten('__proto__', 1, 222, 222, 161, 2)
  telemetry.batchRetried('orders', 10)
  telemetry.recordsFailed('orders', 3)
  telemetry.waited('flush', 1.5)
  const { producer, topics } = telemetry.metrics()
  t.like(topics.orders, { 'record-send-total': 10, 'byte-total': 500, 'compression-rate': 0.5 })
  t.like(producer, {
    'record-send-total': 11,
    'record-retry-total': 10,
    'record-error-total': 3,
    'record-size-avg': 100,
    'record-size-max': 161,
    'batch-size-avg': 361,
    'record-queue-time-max': 4,
    'compression-rate-avg': 0.75,
    'flush-time-ns-total': 1_500_000,
  })
  t.deepEqual(Object.keys(topics), ['orders', '__proto__'])
})

test('latency counts answered Produce requests only, and a bootstrap address is no node', (t) => {
  const { telemetry } = setUp()
  for (const [sent, responseBytes, durationMs] of [
    [request({ nodeId: -1, apiKey: 3 }), 100, 900],
    [request(), 50, 8],
    [request(), 0, 0],
  ]) {
    telemetry.requestSent(sent)
    telemetry.requestCompleted(sent, responseBytes, durationMs, 0)
  }
  const { producer, nodes } = telemetry.metrics()
  t.like(producer, { 'request-total': 3, 'response-total': 2, 'incoming-byte-total': 150, 'request-latency-avg': 8 })
  t.deepEqual(Object.keys(nodes), ['1'])
  t.like(nodes[1], { 'request-total': 2, 'outgoing-byte-total': 400, 'response-total': 1, 'request-latency-max': 8 })
})

test('rates and maxima cover the last minute at most, while totals never fall', (t) => {
  const { telemetry, world } = setUp()
  for (let second = 0; second < 100; second++, world.nowMs += 1000) {
    telemetry.batchWritten('orders', 7, second === 0 ? 9000 : 100, 100, 10, 0)
    if (second === 0) t.like(telemetry.metrics().producer, { 'record-send-rate': 7 / 30, 'batch-size-max': 9000 })
  }
  t.like(telemetry.metrics().producer, { 'record-send-rate': 7, 'batch-size-max': 100, 'record-send-total': 700 })
  world.nowMs += 60_000
  t.like(telemetry.metrics().producer, { 'record-send-rate': 0, 'batch-size-max': 0, 'record-send-total': 700 })
})

test('percentiles are within 1% of the true ones, and cover the last minute at most', (t) => {
  const { telemetry, world } = setUp()
  const percentiles = (name, from = telemetry.metrics().producer) =>
    ['p50', 'p95', 'p99', 'p999'].map((suffix) => from[`${name}-${suffix}`])
  const areNear = (values, expected) => values.every((value, at) => Math.abs(value / expected[at] - 1) < 0.01)
  for (let ms = 1; ms <= 1000; ms++, world.nowMs += 50) {
    telemetry.batchAcknowledged(ms)
    telemetry.requestCompleted(request({ nodeId: 2 }), 50, ms / 1000, 0)
  }
  t.true(areNear(percentiles('send-latency'), [500, 950, 990, 999]))
  t.true(areNear(percentiles('request-latency', telemetry.metrics().nodes[2]), [0.5, 0.95, 0.99, 0.999]))
  world.nowMs += 15_000
  t.true(areNear(percentiles('send-latency'), [800, 980, 996, 1000]))
  world.nowMs += 30_000
  t.deepEqual(percentiles('send-latency'), [0, 0, 0, 0])
})

test('a latency of nothing, or of a day, is counted, and no percentile exceeds the maximum', (t) => {
  const { telemetry } = setUp()
  telemetry.batchAcknowledged(0)
  t.like(telemetry.metrics().producer, { 'send-latency-p999': 0, 'send-latency-max': 0 })
  telemetry.batchAcknowledged(86_400_000)
  t.true(telemetry.metrics().producer['send-latency-p999'] > 3_600_000)
})

test('health names the worst thing that is true, and every reason', (t) => {
  const cases = [
    [{}, 'ok', []],
    [{ brokers: [broker(1, 'unreachable'), broker(2, 'ready')] }, 'ok', []],
    [{ retrying: true, isBufferFull: true }, 'degraded', ['retrying', 'buffer-full']],
    [{ isStalled: true, lacksDeduplication: true }, 'degraded', ['stalled', 'not-deduplicated']],
    [{ retrying: true, brokers: [broker(1, 'unreachable')] }, 'down', ['brokers-unreachable', 'retrying']],
    [{ fatalError: new Error() }, 'down', ['fenced']],
    [{ connected: false, retrying: true }, 'closed', ['not-connected']],
  ]
  for (const [changes, status, reasons] of cases) {
    const { telemetry, gauges } = setUp()
    Object.assign(gauges, changes)
    t.like(telemetry.health(), { status })
    t.deepEqual(telemetry.health().reasons, reasons)
  }
})

test('health is worked out only for a listener, who hears of each change of status once', (t) => {
  const { telemetry, gauges, world, heard } = setUp()
  telemetry.checkHealth()
  t.is(world.gaugeReads, 0)
  const changes = heard('producer.health')
  for (const retrying of [false, true, true, false]) {
    gauges.retrying = retrying
    telemetry.checkHealth()
  }
  t.deepEqual(
    changes.map(({ status }) => status),
    ['degraded', 'ok'],
  )
})

test.serial('a send is traced once someone subscribes, and keeps its result or error', async (t) => {
  t.false(isSendTraced())
  const seen = follow(t, 'kafkawire:send')
  t.true(isSendTraced())
  const { run, send, failure } = await simulate(t)
  const result = await run(send('a'))
  const error = await failure(send(42))
  t.is(seen.map(({ step }) => step).join(), 'start,end,asyncStart,asyncEnd,start,end,error,asyncStart,asyncEnd')
  t.deepEqual(seen[3].context.result, result)
  t.is(seen[6].context.error, error)
})

test.serial("a subscriber that takes away a record's message fails that call, and flush() resolves", async (t) => {
  const { start } = tracingChannel('kafkawire:send')
  const empty = (context) => (context.topicMessages = [])
  start.subscribe(empty)
  t.teardown(() => start.unsubscribe(empty))
  const { producer, run, failure } = await simulate(t)
  const error = await failure(producer.produce({ topic: 'orders', value: 'a' }))
  t.like(error, { name: 'TypeError', outcome: 'not-written' })
  await run(producer.flush())
})

test.serial(
  'a request is traced with one context from start to end, unless it left before the subscriber came',
  (t) => {
    const { telemetry } = setUp()
    const [early, answered, lost] = [request(), request(), request({ correlationId: 8 })]
    const error = new Error('reset')
    telemetry.requestSent(early)
    const seen = follow(t, 'kafkawire:request')
    telemetry.requestSent(answered)
    telemetry.requestCompleted(early, 50, 1, 0)
    telemetry.requestCompleted(answered, 50, 3, 0)
    telemetry.requestSent(lost)
    telemetry.requestFailed(lost, error, false)
    t.is(seen.map(({ step }) => step).join(), 'start,end,asyncStart,asyncEnd,start,end,error,asyncStart,asyncEnd')
    t.deepEqual(
      [...new Set(seen.map(({ context }) => context))],
      [
        { ...answered, clientId: 'shop', result: { responseBytes: 50, durationMs: 3, throttleMs: 0 } },
        { ...lost, clientId: 'shop', error },
      ],
    )
  },
)
