// What the process really holds for a producer in an outage: heap after a collection, buffers, and the batch store.
import { tracingChannel } from 'node:diagnostics_channel'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import test from 'ava'
import { MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'

setFlagsFromString('--expose-gc')
const collect = runInNewContext('gc')

const MIB = 1024 * 1024
const LIMITS = { bufferMemory: 16 * MIB, maxWaitingBytes: 16 * MIB }
const BOUND_BYTES = 1.25 * 32 * MIB
const LEAST_BYTES = 10 * MIB
const ignore = () => {}

/** `expectHeld` bounds the growth since "first" was written. */
async function measured(t, options) {
  const simulation = await simulate(t, options)
  const { world, cluster, store, run, send } = simulation
  cluster.logsRequests = false
  await run(send('first'))
  async function heldBytes() {
    // A buffer's memory is freed some time after the collection that found it dead.
    for (let round = 0; round < 3; round++) {
      await world.advance(1)
      collect()
    }
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    const { usedBytes, idleBytes } = store.stats()
    return heapUsed + arrayBuffers + usedBytes + idleBytes
  }
  const startBytes = await heldBytes()
  /** `leastBytes` keeps a producer that refuses every send from passing. */
  async function expectHeld(boundBytes, leastBytes = -Infinity) {
    const bytes = (await heldBytes()) - startBytes
    const range = `${leastBytes / MIB} to ${boundBytes / MIB}`
    t.true(bytes <= boundBytes && bytes >= leastBytes, `${(bytes / MIB).toFixed(1)} MiB are held, not ${range}`)
  }
  return { ...simulation, expectHeld }
}

async function inAnOutage(t, options = {}) {
  const simulation = await measured(t, { ...LIMITS, ...options })
  simulation.cluster.stopBroker(1, { failover: false })
  await simulation.world.advance(MOMENT_MS)
  return simulation
}

test.serial('a writer that heeds write() holds at most 1.5 times bufferMemory', async (t) => {
  const { producer, expectHeld } = await inAnOutage(t)
  const value = padded('a', 100)
  let taken = 1
  while (producer.write({ topic: 'orders', value }, ignore)) taken++
  t.true(taken > 20_000, `${taken} records were taken`)
  await expectHeld(1.5 * 16 * MIB, 8 * MIB)
})

test.serial('an open call of one message holds at most 260 bytes of heap, its promise included', async (t) => {
  const { producer, all } = await inAnOutage(t, { bufferMemory: 64 * MIB })
  const calls = Array(100_000).fill(null)
  const heapBytes = () => (collect(), process.memoryUsage().heapUsed)
  const startBytes = heapBytes()
  for (let i = 0; i < calls.length; i++) calls[i] = producer.send({ topic: 'orders', messages: [{ value: 'a' }] })
  const bytes = (heapBytes() - startBytes) / calls.length
  t.true(bytes > 100 && bytes <= 260, `${bytes} bytes`)
  await all([Promise.allSettled(calls), producer.disconnect({ timeoutMs: 0 })])
})

const firstPartition = () => () => 0

for (const [load, { count, valueOf, headersOf, topic = 'orders', ...options }] of Object.entries<any>({
  'small sends': { count: 120_000, valueOf: () => Buffer.alloc(100) },
  'small sends that wait for metadata': { count: 60_000, valueOf: () => Buffer.alloc(100), topic: 'fresh' },
  'small sends with an interceptor': {
    count: 60_000,
    valueOf: () => Buffer.alloc(100),
    interceptors: [{ onSend: (record) => record, onAcknowledgement: ignore }],
  },
  'small sends with 30 headers and onAcknowledgement': {
    count: 20_000,
    valueOf: () => Buffer.alloc(100),
    headersOf: (made) => Object.fromEntries(numbered(30).map((name) => [`h${name}`, `value ${made} ${name}`])),
    interceptors: [{ onAcknowledgement: ignore }],
  },
  "small sends with a header from Node's shared pool, and onAcknowledgement": {
    count: 60_000,
    valueOf: () => (Buffer.allocUnsafe(4000), Buffer.from('value')),
    headersOf: () => ({ trace: Buffer.from('abc') }),
    interceptors: [{ onAcknowledgement: ignore }],
  },
  "small sends that wait for metadata, between other uses of Node's shared pool": {
    count: 60_000,
    valueOf: () => (Buffer.allocUnsafe(4000), Buffer.from('value')),
    topic: 'fresh',
  },
  "small sends from Node's shared pool that wait for metadata, with a custom partitioner": {
    count: 20_000,
    valueOf: () => (Buffer.allocUnsafe(4000), Buffer.from('value')),
    topic: 'fresh',
    createPartitioner: firstPartition,
  },
  'sends of 530 KB': { count: 200, valueOf: () => Buffer.alloc(530_000) },
  'sends of 530 KB with a custom partitioner': {
    count: 200,
    valueOf: () => Buffer.alloc(530_000),
    createPartitioner: firstPartition,
  },
  'sends of 530 KB that wait for metadata, with a custom partitioner': {
    count: 200,
    valueOf: () => Buffer.alloc(530_000),
    topic: 'fresh',
    createPartitioner: firstPartition,
  },
  'objects that an asynchronous serializer makes 50 KB of': {
    count: 2000,
    valueOf: () => ({}),
    valueSerializer: async () => Buffer.alloc(50_000),
  },
})) {
  test.serial(`unawaited ${load} hold at most 1.25 times the two limits`, async (t) => {
    const { world, producer, expectHeld } = await inAnOutage(t, options)
    let isRefused = false
    const onRefusal = () => (isRefused = true)
    for (let made = 1; made <= count && !isRefused; made++) {
      producer.send({ topic, messages: [{ value: valueOf(), headers: headersOf?.(made) }] }).catch(onRefusal)
      if (made % (count / 100) === 0) await world.advance(1)
    }
    await world.advance(MOMENT_MS)
    await expectHeld(BOUND_BYTES, LEAST_BYTES)
  })
}

test.serial('sends that keep being refused, 2,000 a turn, leave nothing behind', async (t) => {
  const { world, producer, expectHeld } = await inAnOutage(t)
  let refusedCount = 0
  const onRefusal = () => refusedCount++
  for (let turn = 0; turn < 80; turn++) {
    for (let i = 0; i < 2000; i++) producer.produce({ topic: 'orders', value: padded('a', 100) }).catch(onRefusal)
    await world.advance(0)
  }
  t.true(refusedCount > 60_000, `${refusedCount} have heard of their refusal`)
  await expectHeld(BOUND_BYTES, LEAST_BYTES)
})

test.serial('calls that time out among others that wait keep nothing of their errors', async (t) => {
  const { world, producer, expectHeld } = await inAnOutage(t)
  for (let made = 0; made < 50_000; made++) {
    producer.write({ topic: 'orders', value: 'a', timeoutMs: made % 5 < 2 ? 100 : undefined }, ignore)
    if (made % 5 === 0) await world.advance(1)
  }
  await world.advance(200)
  await expectHeld(BOUND_BYTES, LEAST_BYTES)
})

test.serial('calls whose signal has aborted already, 3,000 a turn, are all told before the next', async (t) => {
  const { world, producer } = await inAnOutage(t)
  const record = { topic: 'orders', value: 'a', signal: AbortSignal.abort() }
  let untoldCount = 0
  async function writeInTurns() {
    for (let turn = 0; turn < 10; turn++) {
      for (let i = 0; i < 3000; i++, untoldCount++) producer.write(record, () => untoldCount--)
      await new Promise((resolve) => world.runtime.defer(resolve))
    }
    return untoldCount
  }
  t.true((await world.runUntil(writeInTurns())) <= 3000)
})

test.serial("one serializer's answers are counted while another's never come", async (t) => {
  const hung = new Promise(ignore)
  const { world, producer, expectHeld } = await inAnOutage(t, {
    keySerializer: () => hung.then(ignore),
    valueSerializer: async (value) => (value === 'first' ? value : Buffer.alloc(100_000)),
  })
  for (let made = 0; made < 1000; made++)
    producer.send({ topic: 'orders', messages: [{ key: 'a', value: 1 }] }).catch(ignore)
  await world.advance(MOMENT_MS)
  await expectHeld(BOUND_BYTES, LEAST_BYTES)
})

test.serial('traced sends, whose messages are kept, hold at most 1.25 times the two limits', async (t) => {
  const subscriber = { start: ignore, end: ignore, asyncStart: ignore, asyncEnd: ignore, error: ignore }
  tracingChannel('kafkawire:send').subscribe(subscriber)
  t.teardown(() => tracingChannel('kafkawire:send').unsubscribe(subscriber))
  const { world, producer, expectHeld } = await inAnOutage(t)
  for (let made = 0; made < 400; made++)
    producer.send({ topic: 'orders', messages: [{ value: Buffer.alloc(100_000) }] }).catch(ignore)
  await world.advance(MOMENT_MS)
  await expectHeld(BOUND_BYTES, LEAST_BYTES)
})

test.serial('calls that are aborted while they wait hold nothing', async (t) => {
  const { world, producer, send, expectHeld } = await inAnOutage(t)
  for (let filler = 0; filler < 34; filler++) send(Buffer.alloc(500_000))
  for (let made = 0; made < 200; made++) {
    const controller = new AbortController()
    const messages = [{ value: Buffer.alloc(500_000) }]
    producer.send({ topic: 'orders', messages, signal: controller.signal }).catch(ignore)
    await world.advance(1)
    controller.abort()
  }
  await expectHeld(BOUND_BYTES, LEAST_BYTES)
})

for (const [ending, end] of Object.entries<any>({
  'they have been idle for some minutes': async ({ world, run, send }) => {
    for (let minute = 0; minute < 12; minute++) {
      await world.advance(60_000)
      await run(send('a'))
    }
  },
  'disconnect()': ({ producer, run }) => run(producer.disconnect()),
})) {
  test.serial(`thousands of refused topics are forgotten after ${ending}`, async (t) => {
    const simulation = await measured(t, {})
    const { producer, run, expectHeld } = simulation
    const refusalOf = (_, index) => producer.produce({ topic: `no spaces ${index}`, value: 'a' }).catch(ignore)
    await run(Promise.all(Array.from({ length: 5000 }, refusalOf)).then(ignore))
    await end(simulation)
    await expectHeld(2 * MIB)
  })
}
