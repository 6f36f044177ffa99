// A record at a time: produce(), write(), waitForRoom() and stream(), and what a call captures and refuses.
import { finished, pipeline } from 'node:stream/promises'
import { readRecords } from '../../src-ts/testing/record-batch.js'
import { POLICY_VIOLATION } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const TWO_TOPICS = { orders: 1, audit: 1 }

const order = (value, fields = {}) => ({ topic: 'orders', value, ...fields })

/** Writes, heeding `false`, while the broker holds the first request. Gives the number of records written. */
async function fillByWriting({ cluster, producer, run }) {
  await run(producer.partitionsFor('orders'))
  const holding = cluster.hold('Produce')
  let count = 1
  while (producer.write(order(padded(count - 1, 1000)), () => {})) count++
  return { count, held: await run(holding) }
}

test('records that share a batch each get a receipt with their own offset, timestamp and sizes', async (t) => {
  const { world, producer, run, all, send, sent } = await simulate(t)
  await run(send('first'))
  const calledAtMs = world.runtime.wallMs()
  const receipts = await all([
    producer.produce(order('日本語', { key: 'é' })),
    producer.produce(order(null, { key: '', timestamp: '1234' })),
    producer.produce(order(new Uint8Array(5), { timestamp: new Date(5678) })),
  ])
  const place = { topic: 'orders', partition: 0 }
  t.deepEqual(receipts, [
    { ...place, offset: '1', timestamp: calledAtMs, serializedKeySize: 2, serializedValueSize: 9 },
    { ...place, offset: '2', timestamp: 1234, serializedKeySize: 0, serializedValueSize: -1 },
    { ...place, offset: '3', timestamp: 5678, serializedKeySize: -1, serializedValueSize: 5 },
  ])
  t.is(sent().length, 2)
})

test('a receipt names the partition and offset that hold its record, after a lost reply too', async (t) => {
  const { cluster, producer, all, sent } = await simulate(t, { world: { topics: { orders: 3 } } })
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  const receipts = await all(numbered(30).map((value) => producer.produce(order(value, { key: value }))))
  t.true(sent().length > 3)
  const byPlace = new Map(cluster.records('orders').map((one) => [`${one.partition}:${one.offset}`, String(one.value)]))
  t.is(byPlace.size, 30)
  t.deepEqual(
    receipts.map(({ partition, offset }) => byPlace.get(`${partition}:${offset}`)),
    numbered(30),
  )
})

test("a receipt has the broker's time if the topic stamps on append", async (t) => {
  const { world, producer, run } = await simulate(t, { world: { topics: { orders: { logAppendTime: true } } } })
  const calledAtMs = world.runtime.wallMs()
  const { timestamp } = await run(producer.produce(order('a', { timestamp: 1234 })))
  t.true(timestamp >= calledAtMs && timestamp <= world.runtime.wallMs())
})

test('with acks 0 a receipt has no offset', async (t) => {
  const { world, producer, run, stored } = await simulate(t, { sendDefaults: { acks: 0 } })
  t.like(await run(producer.produce(order('a'))), { topic: 'orders', partition: 0, offset: null })
  await world.advance(MOMENT_MS)
  t.deepEqual(stored(), ['a'])
})

test("a produce() that the broker refuses rejects with its one record's outcome", async (t) => {
  const { cluster, producer, failure } = await simulate(t)
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  const error = await failure(producer.produce(order('a')))
  t.like(error, { name: 'KafkaJSProtocolError', type: 'POLICY_VIOLATION', outcome: 'not-written' })
  t.deepEqual(error.results, [{ topic: 'orders', index: 0, outcome: 'not-written', partition: 0 }])
})

test('a signal withdraws its record from a shared batch, and the other receipts close the gap', async (t) => {
  const { producer, run, all, failure, stored } = await simulate(t, { lingerMs: 1000 })
  await run(producer.partitionsFor('orders'))
  const controller = new AbortController()
  const before = producer.produce(order('a'))
  const aborted = producer.produce(order('b'), { signal: controller.signal })
  const after = producer.produce(order('c'))
  controller.abort('no longer wanted')
  t.like(await failure(aborted), { reason: 'aborted', outcome: 'not-written', cause: 'no longer wanted' })
  t.like(await all([before, after]), [{ offset: '0' }, { offset: '1' }])
  t.deepEqual(stored(), ['a', 'c'])
})

test('every way to send shares one batch, in call order', async (t) => {
  const { producer, run, send, sent, stored } = await simulate(t)
  const stream = producer.stream({ topic: 'orders' })
  send('send')
  producer.write(order('write'))
  stream.end({ value: 'stream' })
  producer.produce(order('produce'))
  producer.sendBatch({ topicMessages: [{ topic: 'orders', messages: [{ value: 'sendBatch' }] }] })
  await run(producer.flush())
  t.deepEqual(stored(), ['send', 'write', 'stream', 'produce', 'sendBatch'])
  t.is(sent().length, 1)
})

test('write() calls back once for each record, in order, before flush() resolves', async (t) => {
  const { producer, run } = await simulate(t, { batchSize: 100 })
  const heard = []
  for (const value of numbered(50)) {
    t.true(producer.write(order(value), (error, { offset }) => heard.push([error, value, offset])))
  }
  await run(producer.flush())
  t.deepEqual(
    heard,
    numbered(50).map((value) => [null, value, value]),
  )
})

test('write() reports a bad record to its callback, and never before it has returned', async (t) => {
  const { world, producer, run, stored } = await simulate(t, { bufferMemory: 1000 })
  await run(producer.partitionsFor('orders'))
  const records = [undefined, { value: 'no topic' }, order(undefined), order(7), order(padded('huge', 2000))]
  const heard = []
  for (const record of records) producer.write(record, (error, receipt) => heard.push([error.outcome, receipt]))
  t.deepEqual(heard, [])
  await world.advance(MOMENT_MS)
  t.deepEqual(
    heard,
    records.map(() => ['not-written', undefined]),
  )
  t.deepEqual(stored(), [])
})

test('a callback that is not a function makes write() throw, and nothing is sent', async (t) => {
  const { world, producer, stored } = await simulate(t)
  t.throws(() => producer.write(order('a'), { acks: 1 }), { code: 'ERR_INVALID_ARG_TYPE' })
  await world.advance(1000)
  t.deepEqual(stored(), [])
})

test('a callback that throws or rejects is logged, and the rest of its batch still hears', async (t) => {
  const { producer, run, send, logs, stored } = await simulate(t)
  const heard = []
  producer.write(order('a'), () => {
    throw new Error('thrown')
  })
  producer.write(order('b'), () => Promise.reject(new Error('rejected')))
  producer.write(order('c'), (error, { offset }) => heard.push([error, offset]))
  await run(producer.flush())
  await run(send('next'))
  t.deepEqual(heard, [[null, '2']])
  t.deepEqual(logs, ['ERROR The callback of write() threw', 'ERROR The callback of write() threw'])
  t.deepEqual(stored(), ['a', 'b', 'c', 'next'])
})

for (const method of ['flush', 'disconnect']) {
  test(`failed writes without a callback reject the next ${method}(), with their count and first cause`, async (t) => {
    const { cluster, producer, run, failure, logs } = await simulate(t)
    producer.write(order('a'))
    await run(producer.flush())
    t.deepEqual(logs, [])
    cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION), ALWAYS)
    for (const name of numbered(1000)) producer.write(order(name))
    producer.write(order('heard'), () => {})
    const error = await failure(producer[method]())
    t.like(error, { reason: 'write-failed', failedCount: 1000, unknownCount: 0, cause: { code: POLICY_VIOLATION } })
    t.deepEqual(logs, ['ERROR A record given to write() without a callback has failed'])
    await t.notThrowsAsync(run(producer[method]()))
  })
}

test('a callback may write the next record', async (t) => {
  const { producer, run, stored } = await simulate(t)
  const writeFrom = (index, done) =>
    index === 20 ? done() : producer.write(order(`${index}`), () => writeFrom(index + 1, done))
  await run(new Promise((resolve) => writeFrom(0, resolve)))
  t.deepEqual(stored(), numbered(20))
})

test('write() returns false when the buffer is full, and has taken that record too', async (t) => {
  const simulation = await simulate(t, { bufferMemory: 10_000 })
  const { count, held } = await fillByWriting(simulation)
  // The fourth record is one byte too many for a block of 4 KiB. A block of 8 KiB and four calls fill the buffer.
  t.is(count, 4)
  held.release()
  await simulation.run(simulation.producer.flush())
  t.deepEqual(simulation.stored(), numbered(count))
})

test('records that wait for metadata count as buffered', async (t) => {
  const { producer, run, stored } = await simulate(t, { bufferMemory: 10_000 })
  const answers = numbered(10).map((name) => producer.write(order(padded(name, 1000))))
  t.deepEqual([answers[0], answers[9]], [true, false])
  await run(producer.flush())
  t.deepEqual(stored(), numbered(10))
})

test('waitForRoom() resolves at once while there is room, and for every waiter when room comes back', async (t) => {
  const simulation = await simulate(t, { bufferMemory: 10_000 })
  const { world, producer, all, watch } = simulation
  await producer.waitForRoom()
  const { held } = await fillByWriting(simulation)
  const waiters = [watch(producer.waitForRoom()), watch(producer.waitForRoom())]
  await world.advance(10_000)
  t.like(waiters, [{ state: 'pending' }, { state: 'pending' }])
  held.release()
  await all(waiters)
  t.true(producer.write(order('next')))
})

test('waitForRoom() resolves when room comes from records that failed', async (t) => {
  const simulation = await simulate(t, { bufferMemory: 10_000, deliveryTimeoutMs: 2000 })
  await fillByWriting(simulation)
  await simulation.run(simulation.producer.waitForRoom())
  t.deepEqual(simulation.stored(), [])
})

test('a disconnect() that gives up leaves nobody waiting for room', async (t) => {
  const simulation = await simulate(t, { bufferMemory: 10_000 })
  const { producer, run, watch } = simulation
  await fillByWriting(simulation)
  const waiter = watch(producer.waitForRoom())
  await run(producer.disconnect({ timeoutMs: 100 }))
  t.not(waiter.state, 'pending')
})

test('on a producer that is not connected, write() returns false and every way to send says why', async (t) => {
  const { producer, run, failure } = await simulate(t, { connected: false })
  const disconnected = { message: 'The producer is disconnected', reason: 'disconnected' }
  t.like(await run(new Promise((resolve) => t.false(producer.write(order('a'), resolve)))), disconnected)
  t.like(await failure(producer.waitForRoom()), disconnected)
  t.like(await failure(producer.produce(order('a'))), disconnected)
  t.like(await failure(pipeline([{ value: 'a' }], producer.stream({ topic: 'orders' }))), disconnected)
})

test('a stream finishes only when its last message is acknowledged', async (t) => {
  const { world, cluster, producer, run, watch, stored } = await simulate(t)
  const holding = cluster.hold('Produce')
  const piped = watch(pipeline([{ value: 'a' }, { value: 'b' }], producer.stream({ topic: 'orders' })))
  const held = await run(holding)
  await world.advance(10_000)
  t.is(piped.state, 'pending')
  held.release()
  await run(piped)
  t.deepEqual(stored(), ['a', 'b'])
})

test('a stream that ends, with messages or without, leaves the producer connected', async (t) => {
  const { producer, run, send, stored } = await simulate(t)
  await run(pipeline([], producer.stream({ topic: 'orders' })))
  await run(pipeline([{ value: 'a' }], producer.stream({ topic: 'orders' })))
  await run(send('next'))
  t.deepEqual(stored(), ['a', 'next'])
})

test("a stream sends each message's fields, to its own topic and with its own options", async (t) => {
  const { cluster, producer, run, sent } = await simulate(t, { world: { topics: { orders: 2, audit: 1 } } })
  const message = { topic: 'audit', key: 'k', value: 'v', partition: 1, timestamp: '1234', headers: { h: 'x' } }
  await run(pipeline([message], producer.stream({ topic: 'orders', acks: 1, timeout: 500, compression: 1 })))
  t.like(cluster.requestsOf('Produce')[0].request, { acks: 1, timeoutMs: 500 })
  t.like(sent(), [{ topic: 'orders', partition: 1, codec: 1 }])
  t.like(cluster.records('orders'), [{ key: Buffer.from('k'), value: Buffer.from('v'), timestamp: 1234 }])
})

test('a stream reads its source no faster than the broker takes it', async (t) => {
  const { world, cluster, producer, run, watch, stored } = await simulate(t, { bufferMemory: 10_000 })
  let readCount = 0
  function* source() {
    for (; readCount < 1000; readCount++) yield { value: padded(readCount, 1000) }
  }
  cluster.intercept('Produce', (exchange) => exchange.delay(20_000))
  const stream = producer.stream({ topic: 'orders' })
  const piped = watch(pipeline(source(), stream))
  await world.advance(10_000)
  t.true(readCount <= 11 + stream.writableHighWaterMark, `${readCount} were read`)
  await run(piped)
  t.deepEqual(stored(), numbered(1000))
})

test('two streams that share a small buffer both finish, each in order', async (t) => {
  const { producer, all, stored } = await simulate(t, { world: { topics: TWO_TOPICS }, bufferMemory: 10_000 })
  const messages = numbered(200).map((name) => ({ value: padded(name, 1000) }))
  await all(['orders', 'audit'].map((topic) => pipeline(messages, producer.stream({ topic }))))
  t.deepEqual([stored(), stored('audit')], [numbered(200), numbered(200)])
})

test("a broker's refusal destroys the stream and stops its source, and the producer goes on", async (t) => {
  const { cluster, producer, run, send, failure } = await simulate(t, { bufferMemory: 10_000 })
  let isStopped = false
  function* endless() {
    try {
      for (;;) yield { value: padded('order', 1000) }
    } finally {
      isStopped = true
    }
  }
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  const stream = producer.stream({ topic: 'orders' })
  t.like(await failure(pipeline(endless(), stream)), { type: 'POLICY_VIOLATION', outcome: 'not-written' })
  t.true(stream.destroyed && isStopped)
  await run(send('next'))
})

test('a stream whose records all fail after end() emits one error and does not finish', async (t) => {
  const { world, cluster, producer } = await simulate(t)
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION), ALWAYS)
  const stream = producer.stream({ topic: 'orders' })
  const events = []
  for (const name of ['error', 'finish', 'close']) stream.on(name, () => events.push(name))
  for (const value of numbered(5)) stream.write({ value })
  stream.end()
  await world.advance(1000)
  t.deepEqual(events, ['error', 'close'])
})

test('a stream refuses bare text and bytes, and still delivers what it had taken', async (t) => {
  const { producer, run, failure, stored } = await simulate(t)
  for (const bare of ['text', Buffer.from('bytes')]) {
    const error = await failure(pipeline([{ value: 'before' }, bare], producer.stream({ topic: 'orders' })))
    t.regex(error.message, /takes messages/)
  }
  await run(producer.flush())
  t.deepEqual(stored(), ['before', 'before'])
})

test('a stream that is waiting for room fails when the producer disconnects', async (t) => {
  const { world, cluster, producer, run, watch, failure } = await simulate(t, { bufferMemory: 10_000 })
  cluster.intercept('Produce', (exchange) => exchange.delay(5000))
  const stream = producer.stream({ topic: 'orders' })
  const ended = watch(finished(stream))
  for (const name of numbered(100)) stream.write({ value: padded(name, 1000) })
  stream.end()
  await world.advance(1000)
  await run(producer.disconnect())
  t.is((await failure(ended)).reason, 'disconnected')
})

test('"await using" delivers what lingers and disconnects, also when the block throws', async (t) => {
  const { world, newProducer, failure, stored } = await simulate(t, { connected: false, lingerMs: 60_000 })
  const created = newProducer()
  async function block() {
    await using producer = created
    await producer.connect()
    producer.write(order('a'))
    throw new Error('from the block')
  }
  t.is((await failure(block())).message, 'from the block')
  t.deepEqual(stored(), ['a'])
  t.true(world.nowMs < 1000)
  t.is(created.health().status, 'closed')
  t.is(world.liveSockets, 0)
})

const SITUATIONS = {
  'goes straight into a batch': ({ producer, run }) => run(producer.partitionsFor('orders')),
  'waits for metadata': () => {},
  'waits for memory': async ({ producer, run, send }) => {
    await run(producer.partitionsFor('orders'))
    send(padded('filler', 9900), { partition: 1 })
  },
}

for (const [situation, prepare] of Object.entries(SITUATIONS)) {
  test(`a call that ${situation} stores its messages as they were at the call`, async (t) => {
    const simulation = await simulate(t, { world: { topics: { orders: 2 } }, bufferMemory: 10_000 })
    const { cluster, producer, all } = simulation
    await prepare(simulation)
    const [key, value, header] = [Buffer.from('key'), new Uint8Array([1, 2]), Buffer.from('header')]
    const record = { topic: 'orders', key, value, headers: { h: [header] }, partition: 0, timestamp: new Date(1234) }
    const messages = [record]
    const calls = [producer.send({ topic: 'orders', messages }), producer.produce(record)]

    for (const bytes of [key, value, header]) bytes.fill(0)
    record.headers.h.push(header)
    record.timestamp.setTime(1)
    Object.assign(record, { topic: 'other', key: null, value: 'changed', partition: 1 })
    messages.push(record)

    await all(calls)
    const expected = {
      key: Buffer.from('key'),
      value: Buffer.from([1, 2]),
      headers: [['h', Buffer.from('header')]],
      timestamp: 1234,
    }
    const records = cluster.records('orders').filter(({ partition }) => partition === 0)
    t.is(records.length, 2)
    for (const { key, value, headers, timestamp } of records) t.deepEqual({ key, value, headers, timestamp }, expected)
  })

  test(`one invalid message rejects the whole of a call that ${situation}, and no other`, async (t) => {
    const simulation = await simulate(t, { world: { topics: { orders: 2, audit: 1 } }, bufferMemory: 10_000 })
    const { producer, all, send, stored } = simulation
    await prepare(simulation)
    const invalid = [
      [{ key: 'no value' }, 'KafkaJSNonRetriableError'],
      [{ value: 7 }, 'TypeError'],
      [{ key: {}, value: 'x' }, 'TypeError'],
      [{ value: 'x', headers: { h: ['fine', 7] } }, 'TypeError'],
      [{ value: 'x', timestamp: '2026-01-01' }, 'SyntaxError'],
      [{ value: 'x', timestamp: 1.5 }, 'RangeError'],
      [null, 'TypeError'],
    ] as const
    const calls = [send('before')]
    for (const [message, name] of invalid) {
      const topicMessages = [
        { topic: 'audit', messages: [{ value: 'valid' }] },
        { topic: 'orders', messages: [{ value: 'valid', partition: 0 }, message] },
      ]
      const error: any = await t.throwsAsync(producer.sendBatch({ topicMessages }))
      t.like(error, { name, outcome: 'not-written' })
      t.is(error.results.length, 3)
    }
    await all([...calls, send('after')])
    t.deepEqual([stored().filter((name) => name !== 'filler'), stored('audit')], [['before', 'after'], []])
  })
}

test('a record without a timestamp gets the time of its call, however long it waits', async (t) => {
  const { world, cluster, producer, run } = await simulate(t)
  cluster.intercept('Metadata', (exchange) => exchange.delay(5000))
  const calledAtMs = world.runtime.wallMs()
  t.like(await run(producer.produce(order('a'))), { timestamp: calledAtMs })
})

for (const limits of [{ maxWaitingBytes: 20_000 }, { maxWaitingBytes: 0, bufferMemory: 20_000 }]) {
  test(`a stream is never refused for memory, with ${JSON.stringify(limits)}`, async (t) => {
    const { producer, run, stored } = await simulate(t, limits)
    const messages = numbered(300).map((name) => ({ value: padded(name, 500) }))
    await run(pipeline(messages, producer.stream({ topic: 'orders' })))
    t.deepEqual(stored(), numbered(300))
  })
}

test("a stream reads a class's getters, and does not linger at its end", async (t) => {
  class Order {
    value = 'paid'
    get key() {
      return 'order-1'
    }
  }
  const { world, producer, run, sent } = await simulate(t, { lingerMs: 60_000 })
  await run(pipeline([new Order()], producer.stream({ topic: 'orders' })))
  t.is(String(readRecords(sent()[0].bytes)[0].key), 'order-1')
  t.true(world.nowMs < 1000)
})

test('a stream with bad options is refused when it is made', async (t) => {
  const { producer } = await simulate(t)
  t.throws(() => producer.stream(), { message: 'Invalid topic' })
  t.throws(() => producer.stream({ topic: 'orders', compression: 'gzip' }), { message: /"compression"/ })
  t.throws(() => producer.stream({ topic: 'orders', acks: 5 }), { code: 21 })
})

test('a topic whose name cannot be written in UTF-8 is refused at once', async (t) => {
  const { send, failure } = await simulate(t)
  t.like(await failure(send('a', { topic: '\ud800' })), { cause: { code: 17 } })
})

test("a record's own acks, timeout and compression are data, and a second argument's are options", async (t) => {
  const { cluster, producer, run } = await simulate(t)
  const row = order('a', { acks: 0, timeout: '5s', compression: 'none' })
  await run(producer.produce(row))
  producer.write(row)
  await run(producer.flush())
  await run(producer.produce(row, { acks: 1 }))
  t.deepEqual(
    cluster.requestsOf('Produce').map(({ request }) => request.acks),
    [-1, -1, 1],
  )
})
