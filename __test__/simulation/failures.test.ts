// When a call fails and when it is tried again, and what its error says about its records and about what to do.
import { getEventListeners } from 'node:events'
import { inspect } from 'node:util'
import { createLogger, logLevel } from '../../src-ts/common/logger.js'
import {
  DUPLICATE_SEQUENCE,
  NOT_ENOUGH_REPLICAS,
  NOT_LEADER,
  POLICY_VIOLATION,
  PRODUCER_FENCED,
  REQUEST_TIMED_OUT,
} from '../support/error-codes.js'
import { ALWAYS, gapsBetween, MOMENT_MS, numbered, padded, simulate, valuesIn } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const HOUR_MS = 3_600_000
const drop = (exchange) => exchange.drop()
const refuseWith = (code) => (exchange) => exchange.fail(code)

/** With "first" written, so that the metadata, the connection and the producer id are there. */
async function warmedUp(t, options?) {
  const simulation = await simulate(t, options)
  await simulation.run(simulation.send('first'))
  return simulation
}

for (const { codes, refreshes, outcome } of [
  { codes: [3, 5, 6, 9, 13, 56, 72, 74, 100, 103], refreshes: true, outcome: 'unknown' },
  { codes: [7, 20], refreshes: false, outcome: 'unknown' },
  { codes: [14, 15, 16, 19, 51, 75, 89], refreshes: false, outcome: 'not-written' },
]) {
  for (const code of codes) {
    const how = refreshes ? 'with fresh metadata' : 'on the same metadata'
    test(`error ${code} is retried ${how}, and is ${outcome} if it lasts to the deadline`, async (t) => {
      const { cluster, run, send, sent, failure, stored } = await warmedUp(t, { deliveryTimeoutMs: 2000 })
      const fetches = cluster.requestsOf('Metadata').length
      cluster.intercept('Produce', refuseWith(code))
      await run(send('a'))
      t.deepEqual(sent()[2].bytes, sent()[1].bytes)
      t.is(cluster.requestsOf('Metadata').length > fetches, refreshes)

      cluster.intercept('Produce', refuseWith(code), ALWAYS)
      const error = await failure(send('b'))
      t.like(error, { name: 'KafkaJSNumberOfRetriesExceeded', reason: 'delivery-timeout', outcome })
      t.true(error.cause.retriable)
      t.is((error.cause.cause ?? error.cause).code, code)
      t.deepEqual(stored(), ['first', 'a'])
    })
  }
}

for (const [codes, outcome, advice] of [
  [[10], 'not-written', /raise the topic's max\.message\.bytes/],
  [[18], 'not-written', /raise the topic's segment\.bytes/],
  [[29], 'not-written', /Grant this client Write on the topic/],
  [[31, 53], 'not-written', /Check this client's permissions/],
  [[32], 'not-written', /Give a timestamp within/],
  [[47, 48, 120], 'not-written', /In a transaction, abort/],
  [[76], 'not-written', /Choose a compression/],
  [[87], 'not-written', /Correct the record/],
  [[17, 21, 35, 42, 44], 'not-written', /The broker's log says more/],
  [[-1, 8], 'unknown', /The broker's log says more/],
] as const) {
  for (const code of codes) {
    test(`error ${code} fails its call at once as ${outcome}, with advice, and the next is written`, async (t) => {
      for (const idempotent of [undefined, true, false]) {
        const { cluster, run, send, sent, failure, stored } = await warmedUp(t, { idempotent })
        cluster.intercept('Produce', refuseWith(code))
        const error = await failure(send('a'))
        t.like(error, { name: 'KafkaJSProtocolError', code, outcome })
        t.deepEqual(error.results, [{ topic: 'orders', index: 0, partition: 0, outcome }])
        t.regex(error.message, /orders\[0\]/)
        t.regex(error.message, outcome === 'unknown' ? /may have been written/ : /Nothing of this call was written/)
        t.regex(error.message, advice)
        await run(send('b'))
        t.deepEqual(sent().flatMap(valuesIn), ['first', 'a', 'b'])
        t.deepEqual(stored(), ['first', 'b'])
      }
    })
  }
}

test('an error code from the future is unknown, and the next send is not taken for its duplicate', async (t) => {
  const { cluster, run, send, failure, stored } = await warmedUp(t)
  cluster.intercept('Produce', (exchange) => exchange.apply().fail(999))
  const error = await failure(send('a'))
  t.is(error.outcome, 'unknown')
  t.regex(error.message, /999/)
  await run(send('b'))
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('a duplicate sequence number is a success without an offset', async (t) => {
  const { cluster, producer, run, send, stored } = await warmedUp(t)
  cluster.intercept('Produce', (exchange) => exchange.apply().fail(DUPLICATE_SEQUENCE), { times: 2 })
  t.like(await run(send('a')), [{ errorCode: 0, baseOffset: '-1', logAppendTime: '-1' }])
  t.like(await run(producer.produce({ topic: 'orders', value: 'b' })), { offset: null })
  t.like(await run(send('c')), [{ baseOffset: '3' }])
  t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
})

test('a fenced idempotent producer fails every send, unsent, until it connects again', async (t) => {
  const { cluster, producer, run, send, sent, failure, stored } = await warmedUp(t, { idempotent: true, batchSize: 0 })
  cluster.intercept('Produce', refuseWith(PRODUCER_FENCED))
  const fenced = { type: 'INVALID_PRODUCER_EPOCH', reason: 'fenced', outcome: 'not-written' }
  for (const [value, topic] of [['a'], ['b'], ['c', 'audit']]) t.like(await failure(send(value, { topic })), fenced)
  t.deepEqual(sent().flatMap(valuesIn), ['first', 'a'])
  t.is(producer.health().status, 'down')
  await run(producer.disconnect())
  await run(producer.connect())
  await run(send('d'))
  t.deepEqual(stored(), ['first', 'd'])
})

test('a fenced producer that did not ask for idempotence goes on under a new id', async (t) => {
  const { cluster, run, send, failure } = await warmedUp(t)
  cluster.intercept('Produce', refuseWith(PRODUCER_FENCED))
  t.is((await failure(send('a'))).outcome, 'not-written')
  await run(send('b'))
  const [before, after] = cluster.batches('orders')
  t.not(before.producerId, after.producerId)
})

for (const idempotent of [undefined, true]) {
  test(`a producer id is asked for again after each retriable error, with idempotent: ${idempotent}`, async (t) => {
    const { cluster, producer, run, send, sent, logs } = await simulate(t, { connected: false, idempotent })
    for (const code of [7, 14, 15, 16, 51]) cluster.intercept('InitProducerId', refuseWith(code))
    await run(producer.connect())
    await run(send('a'))
    t.like(sent(), [{ producerEpoch: 0, baseSequence: 0 }])
    t.deepEqual(logs, [])
  })
}

test('a refusal after an attempt that may have been written is unknown', async (t) => {
  const { cluster, send, failure, stored } = await warmedUp(t)
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  cluster.intercept('Produce', refuseWith(POLICY_VIOLATION))
  t.like(await failure(send('a')), { code: POLICY_VIOLATION, outcome: 'unknown' })
  t.deepEqual(stored(), ['first', 'a'])
})

test('a call that fails in part says what became of each message, in the order given', async (t) => {
  const { cluster, producer, failure } = await warmedUp(t, { world: { topics: { orders: 3, audit: 1 } } })
  cluster.intercept('Produce', (exchange) => {
    const [, refused, unexplained] = exchange.apply().response.responses[0].partitionResponses
    refused.errorCode = POLICY_VIOLATION
    unexplained.errorCode = -1
  })
  const topicMessages = [
    { topic: 'orders', messages: [0, 1, 2, 0].map((partition) => ({ partition, value: 'a' })) },
    { topic: 'audit', messages: [{ value: 'b' }] },
  ]
  const error = await failure(producer.sendBatch({ topicMessages }))
  t.is(error.outcome, 'partial')
  t.regex(error.message, /error\.results says which/)
  t.deepEqual(error.results, [
    { topic: 'orders', index: 0, partition: 0, outcome: 'written', offset: '1' },
    { topic: 'orders', index: 1, partition: 1, outcome: 'not-written' },
    { topic: 'orders', index: 2, partition: 2, outcome: 'unknown' },
    { topic: 'orders', index: 3, partition: 0, outcome: 'written', offset: '2' },
    { topic: 'audit', index: 0, partition: 0, outcome: 'written', offset: '0' },
  ])
})

test('a call that has failed on one partition waits to hear of the others', async (t) => {
  const { world, cluster, producer, watch, failure } = await simulate(t, {
    world: { brokers: 2, topics: { orders: 2 } },
  })
  cluster.intercept('Produce', refuseWith(POLICY_VIOLATION), { nodeId: 1 })
  cluster.intercept('Produce', (exchange) => exchange.delay(2000), { nodeId: 2 })
  const call = watch(
    producer.send({ topic: 'orders', messages: [0, 1].map((partition) => ({ partition, value: 'a' })) }),
  )
  await world.advance(1000)
  t.is(call.state, 'pending')
  t.like((await failure(call)).results, [{ outcome: 'not-written' }, { outcome: 'written', offset: '0' }])
})

test('calls that fail together each get an error of their own', async (t) => {
  const { cluster, send, failure } = await warmedUp(t)
  cluster.intercept('Produce', refuseWith(POLICY_VIOLATION))
  const calls = [send('a'), send(['b', 'c'])]
  const errors = [await failure(calls[0]), await failure(calls[1])]
  t.not(errors[0], errors[1])
  t.deepEqual([errors[0].results.length, errors[1].results.length], [1, 2])
})

test('one invalid message refuses its whole call, and no call beside it', async (t) => {
  const { all, send, failure, stored } = await warmedUp(t)
  const calls = [send('a'), send(['b', 42, 'c']), send('d')]
  const error = await failure(calls[1])
  t.like(error, { name: 'TypeError', outcome: 'not-written' })
  t.is(error.results.filter(({ outcome }) => outcome === 'not-written').length, 3)
  await all([calls[0], calls[2]])
  t.deepEqual(stored(), ['first', 'a', 'd'])
})

for (const [state, outcome, awaited, stage] of [
  ['is in flight', 'unknown', /broker 1 \(broker-1\.invalid:9092\)/, (cluster) => cluster.intercept('Produce', drop)],
  [
    'has no connection',
    'not-written',
    /broker 1 .*The last error was: .*ECONNREFUSED/,
    (cluster) => cluster.stopBroker(1),
  ],
  ['has no producer id', 'not-written', /expired/, (cluster) => cluster.intercept('InitProducerId', drop)],
] as const) {
  test(`a batch that ${state} at deliveryTimeoutMs fails just then, as ${outcome}`, async (t) => {
    const { world, cluster, producer, run, send, failure } = await simulate(t, { deliveryTimeoutMs: 3000 })
    await run(producer.partitionsFor('orders'))
    await world.advance(MOMENT_MS)
    stage(cluster)
    await world.advance(MOMENT_MS)
    const startMs = world.nowMs
    const error = await failure(send('a'))
    t.is(Math.round((world.nowMs - startMs) / 10), 300)
    t.like(error, { name: 'KafkaJSNumberOfRetriesExceeded', reason: 'delivery-timeout', outcome })
    t.true(error.cause.retriable)
    t.regex(error.message, /orders\[0\] expired after 3000 ms.*allow a longer "deliveryTimeoutMs"/)
    t.regex(error.message, awaited)
  })
}

test.cold(
  'a batch without a leader expires unsent, and the wait for its metadata is not part of its time',
  async (t) => {
    const { world, cluster, send, failure } = await simulate(t, { deliveryTimeoutMs: 3000 })
    cluster.moveLeader('orders', 0, -1)
    cluster.intercept('Metadata', (exchange) => exchange.delay(2000), ALWAYS)
    const startMs = world.nowMs
    const error = await failure(send('a'))
    t.like(error, { reason: 'delivery-timeout', outcome: 'not-written' })
    t.regex(error.message, /waiting for the partition to have a leader/)
    t.is(Math.round((world.nowMs - startMs) / 100), 50)
  },
)

test('each batch has its own deadline, which holds even where requests never time out', async (t) => {
  const options = { client: { enforceRequestTimeout: false }, deliveryTimeoutMs: 3000, batchSize: 0 }
  const { world, cluster, send, failure } = await warmedUp(t, { ...options, maxInFlightRequests: 1 })
  cluster.intercept('Produce', drop)
  const calls = [send('a')]
  await world.advance(1000)
  calls.push(send('b'))
  t.is((await failure(calls[0])).outcome, 'unknown')
  t.is((await failure(calls[1])).outcome, 'not-written')
  t.is(Math.round((calls[1].settledAtMs - calls[0].settledAtMs) / 10), 100)
})

test('without retry.retries a batch is tried until its deadline, at waits that double up to a second', async (t) => {
  const { cluster, run, send, stored } = await simulate(t)
  cluster.intercept('Produce', refuseWith(NOT_ENOUGH_REPLICAS), { times: 100 })
  await run(send('a'))
  t.deepEqual(stored(), ['a'])
  for (const [index, gapMs] of gapsBetween(cluster.requestsOf('Produce')).entries()) {
    const baseMs = Math.min(100 * 2 ** index, 1000)
    t.true(gapMs >= 0.8 * baseMs && gapMs <= Math.min(1.2 * baseMs, 1000) + MOMENT_MS, `wait ${index} is ${gapMs} ms`)
  }
})

const RETRY = { retries: 3, initialRetryTime: 200, multiplier: 3, maxRetryTime: 1500, factor: 0 }

for (const [owner, options] of Object.entries({ producer: { retry: RETRY }, client: { client: { retry: RETRY } } })) {
  test(`the ${owner}'s retry.retries caps a batch's attempts, at that policy's waits`, async (t) => {
    const { cluster, send, failure } = await simulate(t, options)
    cluster.intercept('Produce', refuseWith(NOT_ENOUGH_REPLICAS), ALWAYS)
    const error = await failure(send('a'))
    t.like(error, { name: 'KafkaJSNumberOfRetriesExceeded', retryCount: 3, cause: { code: NOT_ENOUGH_REPLICAS } })
    t.like(error, { reason: 'retries-exhausted', outcome: 'not-written' })
    t.regex(error.message, /Raise "retry\.retries"/)
    t.deepEqual(
      gapsBetween(cluster.requestsOf('Produce')).map((gapMs) => Math.round(gapMs / 100)),
      [2, 6, 15],
    )
  })
}

test('failed connects count against retry.retries', async (t) => {
  const { world, cluster, send, failure } = await warmedUp(t, { retry: RETRY })
  cluster.stopBroker(1)
  await world.advance(MOMENT_MS)
  const error = await failure(send('a'))
  t.like(error, { reason: 'retries-exhausted', outcome: 'not-written', cause: { name: 'KafkaJSConnectionError' } })
  t.true(world.nowMs > 200 + 600 + 1500 && world.nowMs < 10_000)
})

test('retries: 0 sends once, and a lost reply is unknown', async (t) => {
  const { cluster, run, send, sent, failure, stored } = await warmedUp(t, { retry: { retries: 0 } })
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  t.like(await failure(send('a')), { reason: 'retries-exhausted', outcome: 'unknown' })
  await run(send('b'))
  t.deepEqual(sent().flatMap(valuesIn), ['first', 'a', 'b'])
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('the deadline holds however many retries are left', async (t) => {
  const { cluster, send, failure } = await warmedUp(t, { retry: { retries: 1000 }, deliveryTimeoutMs: 3000 })
  cluster.intercept('Produce', refuseWith(REQUEST_TIMED_OUT), ALWAYS)
  t.like(await failure(send('a')), { reason: 'delivery-timeout', outcome: 'unknown' })
})

test('a send, sendBatch or produce whose signal is already aborted sends nothing', async (t) => {
  const { world, producer, watch, send, sent, failure } = await warmedUp(t)
  const signal = AbortSignal.abort('too late')
  for (const call of [
    send('a', { signal }),
    watch(producer.sendBatch({ topicMessages: [{ topic: 'orders', messages: [{ value: 'b' }] }], signal })),
    watch(producer.produce({ topic: 'orders', value: 'c' }, { signal })),
  ]) {
    t.like(await failure(call), { reason: 'aborted', outcome: 'not-written', cause: 'too late' })
  }
  await world.advance(1000)
  t.deepEqual(sent().flatMap(valuesIn), ['first'])
})

for (const [place, { slowApi, ...options }] of Object.entries<any>({
  'waits for metadata': { slowApi: 'Metadata' },
  'waits for a producer id': { slowApi: 'InitProducerId' },
  'waits for memory': { slowApi: 'Produce', bufferMemory: 1500 },
  'lingers in a shared batch': { lingerMs: 1000 },
})) {
  const declare = slowApi === 'Metadata' ? test.cold : test
  declare(`an abort withdraws a call that ${place}, and those around it keep their order`, async (t) => {
    const { world, cluster, all, send, sent, failure } = await simulate(t, options)
    if (slowApi) cluster.intercept(slowApi, (exchange) => exchange.delay(1000))
    const controller = new AbortController()
    const before = send(padded('a', 1000))
    const call = send(padded('b', 1000), { signal: controller.signal })
    const after = send(padded('c', 1000))
    await world.advance(100)
    const abortedAtMs = world.nowMs
    controller.abort()
    const error = await failure(call)
    t.like(error, { reason: 'aborted', outcome: 'not-written', retriable: false })
    t.is(error.cause, controller.signal.reason)
    t.is(call.settledAtMs, abortedAtMs)
    t.like(await all([before, after]), [[{ baseOffset: '0' }], [{ baseOffset: '1' }]])
    t.deepEqual(sent().flatMap(valuesIn), ['a', 'c'])
  })
}

test('an abort withdraws a call whose batch is being compressed', async (t) => {
  const { world, all, send, sent, failure } = await warmedUp(t)
  const controller = new AbortController()
  const [before, call, after] = [undefined, controller.signal, undefined].map((signal, index) =>
    send(padded(index, 10_000), { compression: 1, signal }),
  )
  await world.advance(0)
  controller.abort()
  t.is((await failure(call)).outcome, 'not-written')
  await all([before, after])
  t.deepEqual(sent().flatMap(valuesIn), ['first', '0', '2'])
})

test('an abort leaves a batch that has been sent as it is, and the outcome unknown', async (t) => {
  const { world, cluster, run, send, sent, failure, stored } = await warmedUp(t)
  cluster.intercept('Produce', refuseWith(NOT_ENOUGH_REPLICAS))
  const controller = new AbortController()
  const [call, neighbour] = [send('a', { signal: controller.signal }), send('b')]
  await world.advance(MOMENT_MS)
  controller.abort()
  t.like(await failure(call), { reason: 'aborted', outcome: 'unknown' })
  t.like(await run(neighbour), [{ baseOffset: '2' }])
  t.deepEqual(sent()[2].bytes, sent()[1].bytes)
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test.cold('an aborted call tells its written, sent and withdrawn messages apart', async (t) => {
  const { world, cluster, producer, watch, failure, stored } = await simulate(t, {
    world: { brokers: 2, topics: { orders: 3 } },
  })
  cluster.intercept('Produce', (exchange) => exchange.delay(1000), { nodeId: 2 })
  cluster.moveLeader('orders', 2, -1)
  const controller = new AbortController()
  const messages = [0, 1, 2].map((partition) => ({ partition, value: `${partition}` }))
  const call = watch(producer.send({ topic: 'orders', messages, signal: controller.signal }))
  await world.advance(500)
  controller.abort()
  const results = [{ outcome: 'written', offset: '0' }, { outcome: 'unknown' }, { outcome: 'not-written' }]
  t.like(await failure(call), { reason: 'aborted', outcome: 'partial', results })
  cluster.moveLeader('orders', 2, 1)
  await world.advance(5000)
  t.deepEqual(stored(), ['0', '1'])
})

test('many calls put one listener on a shared signal, and none is left once they have settled', async (t) => {
  const { producer, all, send } = await warmedUp(t)
  const { signal } = new AbortController()
  const calls = [...numbered(100).map((value) => send(value, { signal })), producer.flush({ signal })]
  t.is(getEventListeners(signal, 'abort').length, 1)
  await all(calls)
  t.is(getEventListeners(signal, 'abort').length, 0)
})

test('an aborted flush() rejects at once, and the sends go on', async (t) => {
  const { world, cluster, producer, run, watch, send, failure, stored } = await warmedUp(t)
  cluster.intercept('Produce', (exchange) => exchange.delay(1000))
  const controller = new AbortController()
  const call = send('a')
  const flushed = watch(producer.flush({ signal: controller.signal }))
  await world.advance(100)
  controller.abort('enough')
  t.like(await failure(flushed), { reason: 'aborted', cause: 'enough' })
  t.like(await failure(producer.flush({ signal: controller.signal })), { reason: 'aborted', cause: 'enough' })
  t.is(call.state, 'pending')
  await run(call)
  t.deepEqual(stored(), ['first', 'a'])
})

test('a signal that is no AbortSignal is refused', async (t) => {
  const { producer, send, failure } = await simulate(t)
  const signal = new AbortController()
  t.regex((await failure(send('a', { signal }))).message, /"signal" must be an AbortSignal/)
  t.regex((await failure(producer.flush({ signal }))).message, /"signal" must be an AbortSignal/)
})

test('a blocked event loop at any moment from connect() to disconnect() times nothing out', async (t) => {
  for (let eventCount = 0, isOver = false; !isOver; eventCount++) {
    const options = { connected: false, client: { retry: { retries: 0 } }, bufferMemory: 1500 }
    const { world, producer, run, watch, send, sent, logs } = await simulate(t, options)
    const story = watch(
      producer
        .connect()
        .then(() => Promise.all([send(padded('a', 1000)), send(padded('b', 1000)), producer.disconnect()])),
    )
    await world.runUntilTrue(() => world.loop.eventCount >= eventCount || story.state !== 'pending')
    isOver = story.state !== 'pending'
    // Longer than every timeout, and shorter than a connection may be idle.
    world.stall(300_000)
    await run(story)
    t.deepEqual([sent().flatMap(valuesIn), logs], [['a', 'b'], []], `blocked after ${eventCount} events`)
  }
})

test('after an hour frozen, a queued record goes out on a new connection at its first attempt', async (t) => {
  const { world, run, send, logs, stored } = await warmedUp(t, { retry: { retries: 0 }, lingerMs: 100 })
  const call = send('a')
  await world.advance(MOMENT_MS)
  world.stall(HOUR_MS)
  await run(call)
  t.deepEqual([stored(), logs], [['first', 'a'], []])
})

test('a batch whose connection broke during a freeze is tried again, and written once', async (t) => {
  const { world, cluster, run, send, stored } = await warmedUp(t)
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  const call = send('a')
  await world.advance(0)
  world.stall(HOUR_MS)
  t.like(await run(call), [{ baseOffset: '1' }])
  t.deepEqual(stored(), ['first', 'a'])
})

test('a deadline still comes in a process that is blocked again and again', async (t) => {
  const { world, cluster, send, failure } = await warmedUp(t, { deliveryTimeoutMs: 10_000 })
  cluster.intercept('Produce', drop, ALWAYS)
  const call = send('a')
  for (let round = 0; round < 30; round++) {
    world.stall(2000)
    await world.advance(1)
  }
  t.is(call.state, 'rejected')
  t.is((await failure(call)).reason, 'delivery-timeout')
})

/** A second producer in the same world, whose log entries are kept whole and at every level. */
async function talkative(t, options) {
  const simulation = await simulate(t, { connected: false })
  const { newProducer, run } = simulation
  const entries = []
  const producer = newProducer(
    options,
    createLogger(logLevel.DEBUG, () => (entry) => entries.push(entry)),
  )
  await run(producer.connect())
  return { ...simulation, producer, entries }
}

for (const [fault, { options, act, change }] of Object.entries<any>({
  'a message without a value': { change: { value: undefined, card: 'classified' } },
  'a refusal': { act: refuseWith(POLICY_VIOLATION) },
  'a gap in the sequences': { act: refuseWith(45) },
  'a lost leader': { act: refuseWith(NOT_LEADER), options: { retry: { retries: 1 } } },
  'a silent broker': { act: drop },
  'a reply that echoes the request': {
    act: (exchange) =>
      exchange.garbleReply((frame) => Buffer.concat([frame.subarray(0, 8), exchange.batches[0].bytes])),
  },
  'a record that is too large': { options: { maxRequestSize: 100 } },
  'a missing partition': { change: { partition: 9 } },
  'a bad timestamp': { change: { timestamp: 'classified' } },
  'a value of the wrong type': { change: { value: { text: 'classified' } } },
})) {
  test(`no key, value or header shows in the error or the logs of ${fault}`, async (t) => {
    const { cluster, producer, failure, entries } = await talkative(t, options)
    if (act) cluster.intercept('Produce', act, ALWAYS)
    const message = { key: 'classified', value: 'classified', headers: { classified: 'classified' }, ...change }
    const error = await failure(producer.send({ topic: 'orders', messages: [message] }))
    producer.write({ topic: 'orders', ...message })
    const unheard = await failure(producer.flush())
    t.true(entries.some(({ log }) => log.message.includes('write() without a callback')))
    // As text, or as `inspect` shows a Buffer.
    t.notRegex(
      inspect([error, unheard, entries], { depth: Infinity, maxArrayLength: Infinity, showHidden: true }),
      /classified|63 6c 61 73 73/,
    )
  })
}

for (const [limit, options, leastMs] of [
  ['retries', { retry: { retries: 5, factor: 0, initialRetryTime: 300, multiplier: 2, maxRetryTime: 30_000 } }, 8000],
  ['deadline', { deliveryTimeoutMs: 10_000 }, 8000],
] as const) {
  test(`a call made late in an outage does not inherit the ${limit} of an earlier one`, async (t) => {
    const { world, cluster, run, send, failure } = await simulate(t, options)
    await run(send('first'))
    cluster.stopBroker(1)
    send('early')
    await world.advance(9000)
    const startMs = world.nowMs
    await failure(send('late'))
    t.true(world.nowMs - startMs > leastMs)
  })
}
