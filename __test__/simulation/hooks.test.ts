// The application's code on the send path: serializers, interceptors and custom partitioners.
import { Partitioners } from '../../src-ts/partitioners/index.js'
import { Serializers } from '../../src-ts/calls/built-in-serializers.js'
import { readRecords } from '../../src-ts/testing/record-batch.js'
import { POLICY_VIOLATION } from '../support/error-codes.js'
import { MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const TWO_TOPICS = { orders: 1, audit: 1 }

const order = (value, fields = {}) => ({ topic: 'orders', value, ...fields })
const recordsIn = (batches) => batches.flatMap(({ bytes }) => readRecords(bytes))
const headersOf = ({ headers }) => Object.fromEntries(headers.map(([name, value]) => [name, String(value)]))
const raise = (thrown) => {
  throw thrown
}

/** An asynchronous serializer whose answers the test gives, by value. */
function manualSerializer() {
  const asked = new Map()
  const serializer = (value) =>
    new Promise((resolve, reject) => asked.set(value, { answer: () => resolve(value), reject }))
  return { asked, serializer }
}

test("the serializers' bytes are what is stored and measured", async (t) => {
  const { producer, run, sent } = await simulate(t, {
    keySerializer: Serializers.integer,
    valueSerializer: ({ cents }, { topic }) => `${topic}:${cents}`,
  })
  const receipt = await run(producer.produce(order({ cents: 1999 }, { key: 258 })))
  t.like(receipt, { serializedKeySize: 4, serializedValueSize: 11 })
  t.like(recordsIn(sent()), [{ key: Buffer.of(0, 0, 1, 2), value: Buffer.from('orders:1999') }])
})

test('a key is placed by its serialized bytes', async (t) => {
  const world = { topics: { orders: 12 } }
  const { producer, run } = await simulate(t, { world, keySerializer: ({ id }) => `user:${id}` })
  t.like(await run(producer.produce(order('a', { key: { id: 12345 } }))), { partition: 8 })
})

test('null never reaches a serializer, other falsy data does, and a serializer may answer null', async (t) => {
  const seen = []
  const serializer = (data) => (seen.push(data), data === '' ? null : String(data))
  const { producer, run, sent } = await simulate(t, { keySerializer: serializer, valueSerializer: serializer })
  const messages = [{ value: null }, { key: null, value: 0 }, { key: false, value: '' }]
  await run(producer.send({ topic: 'orders', messages }))
  t.deepEqual(seen, [0, false, ''])
  t.like(recordsIn(sent()), [
    { key: null, value: null },
    { key: null, value: Buffer.from('0') },
    { key: Buffer.from('false'), value: null },
  ])
})

test("headers that a serializer adds are stored, and the caller's stay as they were", async (t) => {
  const valueSerializer = async (value, { headers }) => {
    await Promise.resolve()
    headers.schema = value
    return value
  }
  const { producer, run, sent } = await simulate(t, { valueSerializer })
  const headers = { origin: 'checkout' }
  await run(producer.send({ topic: 'orders', messages: [{ value: 'a', headers }, { value: 'b' }] }))
  t.deepEqual(recordsIn(sent()).map(headersOf), [{ origin: 'checkout', schema: 'a' }, { schema: 'b' }])
  t.deepEqual(headers, { origin: 'checkout' })
})

test('a serializer may write every result into the same buffer', async (t) => {
  const scratch = Buffer.alloc(1)
  const { all, send, stored } = await simulate(t, { valueSerializer: (value) => scratch.fill(value) })
  await all([send(['a', 'b']), send('c')])
  t.deepEqual(stored(), ['a', 'b', 'c'])
})

test('a built-in serializer stores an object as it was at the call', async (t) => {
  const { all, send, stored } = await simulate(t, { valueSerializer: Serializers.json })
  const reused = { id: 0 }
  await all([1, 2].map((id) => send(Object.assign(reused, { id }))))
  t.deepEqual(stored(), ['{"id":1}', '{"id":2}'])
})

test('bytes and headers that wait for a serializer are captured at the call', async (t) => {
  const { producer, run, sent } = await simulate(t, { valueSerializer: async (bytes) => bytes })
  const record = order(Buffer.from('value'), { key: Buffer.from('key'), headers: { h: Buffer.from('header') } }) as any
  const call = producer.produce(record)
  for (const bytes of [record.key, record.value, record.headers.h]) bytes.fill(0)
  await run(call)
  t.like(recordsIn(sent()), [{ key: Buffer.from('key'), value: Buffer.from('value') }])
  t.deepEqual(recordsIn(sent()).map(headersOf), [{ h: 'header' }])
})

test('asynchronous serializers run at once, and calls are stored in call order', async (t) => {
  const { asked, serializer } = manualSerializer()
  const { world, all, send, stored } = await simulate(t, { valueSerializer: serializer })
  const calls = [send(['a', 'b']), send('c'), send('d')]
  await world.advance(MOMENT_MS)
  t.deepEqual([...asked.keys()], ['a', 'b', 'c', 'd'])
  for (const value of ['d', 'c', 'b']) asked.get(value).answer()
  await world.advance(1000)
  t.deepEqual(stored(), [])
  asked.get('a').answer()
  await all(calls)
  t.deepEqual(stored(), ['a', 'b', 'c', 'd'])
})

test('a call that is serialized at once waits for earlier ones on its own topic only', async (t) => {
  const { asked, serializer } = manualSerializer()
  const valueSerializer = (value) => (value === 'slow' ? serializer(value) : value)
  const { world, all, send, stored } = await simulate(t, { world: { topics: TWO_TOPICS }, valueSerializer })
  const calls = [send('slow'), send('quick'), send('elsewhere', { topic: 'audit' })]
  await world.advance(1000)
  t.deepEqual([stored(), stored('audit')], [[], ['elsewhere']])
  asked.get('slow').answer()
  await all(calls)
  t.deepEqual(stored(), ['slow', 'quick'])
})

for (const [fault, misbehave] of Object.entries({ throws: raise, rejects: (error) => Promise.reject(error) })) {
  test(`a serializer that ${fault} fails its whole call with that error, and no other`, async (t) => {
    const thrown = new RangeError('no such schema')
    const valueSerializer = (value) => (value === 'bad' ? misbehave(thrown) : value)
    const { all, send, failure, stored } = await simulate(t, { valueSerializer })
    const [before, failed, after] = [send('before'), send(['good', 'bad', 'bad']), send('after')]
    const error = await failure(failed)
    t.is(error, thrown)
    t.is(error.outcome, 'not-written')
    await all([before, after])
    t.deepEqual(stored(), ['before', 'after'])
  })
}

test('calls that fail with one thrown object each get an error with their own results', async (t) => {
  const thrown = new RangeError('registry is down')
  const { send, failure } = await simulate(t, { valueSerializer: () => Promise.reject(thrown) })
  const calls = [send('a'), send(['b', 'c'])]
  const errors = [await failure(calls[0]), await failure(calls[1])]
  t.true(errors.every((error) => error instanceof RangeError && error.message === thrown.message))
  t.deepEqual([errors[0].results.length, errors[1].results.length], [1, 2])
})

test('a serializer that throws what is not an error still fails its call with one', async (t) => {
  const { send, failure } = await simulate(t, { valueSerializer: ({ thrown }) => raise(thrown) })
  for (const thrown of ['text', undefined, Object.freeze(new Error('frozen'))]) {
    const error = await failure(send({ thrown }))
    t.true(error instanceof Error)
    t.is(error.outcome, 'not-written')
  }
})

test("a serializer's result that is not text, bytes or null fails the call, naming the serializer", async (t) => {
  const { send, failure, stored } = await simulate(t, { valueSerializer: ({ result }) => result })
  for (const result of [undefined, 7, {}, Promise.resolve(undefined)]) {
    const error = await failure(send({ result }))
    t.like(error, { code: 'ERR_INVALID_ARG_TYPE', outcome: 'not-written' })
    t.regex(error.message, /value serializer/)
  }
  t.deepEqual(stored(), [])
})

test('a serializer that does not answer fails its call at maxBlockMs, for good', async (t) => {
  const { asked, serializer } = manualSerializer()
  const valueSerializer = (value) => (value === 'stuck' ? serializer(value) : value)
  const { world, run, send, failure, stored } = await simulate(t, { valueSerializer, maxBlockMs: 1000 })
  const startMs = world.nowMs
  const stuck = send('stuck')
  await world.advance(500)
  const next = send('next')
  t.like(await failure(stuck), { reason: 'serializer-timeout', outcome: 'not-written' })
  t.is(Math.round((stuck.settledAtMs - startMs) / 10), 100)
  await run(next)
  asked.get('stuck').answer()
  await world.advance(1000)
  t.deepEqual(stored(), ['next'])
})

test('a signal or a disconnect() that gives up ends the wait for a serializer', async (t) => {
  const { asked, serializer } = manualSerializer()
  const { world, producer, run, send, failure } = await simulate(t, { valueSerializer: serializer })
  const controller = new AbortController()
  const [aborted, left] = [send('aborted', { signal: controller.signal }), send('left')]
  await world.advance(MOMENT_MS)
  controller.abort()
  t.like(await failure(aborted), { reason: 'aborted', outcome: 'not-written' })
  await run(producer.disconnect({ timeoutMs: 100 }))
  t.like(await failure(left), { reason: 'disconnected', outcome: 'not-written' })
  // Neither late answer may become an unhandled rejection, or wake the closed producer.
  asked.get('aborted').reject(new Error('late'))
  asked.get('left').answer()
  await world.advance(1000)
})

for (const wait of ['flush', 'disconnect']) {
  test(`${wait}() waits for a call that is still being serialized`, async (t) => {
    const valueSerializer = (value) => world.sleep(5000).then(() => value)
    const { world, producer, run, send, stored } = await simulate(t, { valueSerializer })
    send('a')
    await run(producer[wait]())
    t.deepEqual(stored(), ['a'])
  })
}

test.cold(
  'serializers run before the metadata has come and the partitioner after, and the size that is checked is the serialized one',
  async (t) => {
    const steps = []
    const step = (name, result?) => (steps.push(name), result)
    const { cluster, producer, run, failure } = await simulate(t, {
      interceptors: [{ onSend: () => step('onSend'), onAcknowledgement: () => step('onAcknowledgement') }],
      keySerializer: (key) => step('key', key),
      valueSerializer: (sizeBytes) => step('value', padded('', sizeBytes)),
      createPartitioner: () => () => step('partition', 0),
      maxRequestSize: 1000,
    })
    cluster.intercept('Metadata', () => step('metadata'))
    cluster.intercept('Produce', () => step('broker'))
    await run(producer.produce(order(10, { key: 'k' })).then(() => step('caller')))
    const preparation = ['key', 'value', 'partition']
    t.deepEqual(steps.splice(0), [
      'onSend',
      'key',
      'value',
      'metadata',
      'partition',
      'broker',
      'onAcknowledgement',
      'caller',
    ])
    t.is((await failure(producer.produce(order(2000, { key: 'k' })))).reason, 'record-too-large')
    t.deepEqual(steps, ['onSend', ...preparation, 'onAcknowledgement'])
  },
)

test("each onSend gets the last one's result, and the caller's message stays as it was", async (t) => {
  const interceptors = [
    { onSend: (record) => ({ ...record, value: `${record.value} returned` }) },
    { onSend: (record) => void (record.headers.changed = 'in place') },
    { onSend: (record) => ({ ...record, value: `${record.value} ${record.headers.changed}` }) },
  ]
  const { producer, run, sent, stored } = await simulate(t, { interceptors })
  const record = order('a', { headers: {} })
  await run(producer.produce(record))
  t.deepEqual(stored(), ['a returned in place'])
  t.deepEqual(recordsIn(sent()).map(headersOf), [{ changed: 'in place' }])
  t.deepEqual(record, order('a', { headers: {} }))
})

for (const [fault, onSend] of Object.entries<any>({
  throws: () => raise(new Error('cannot mask')),
  'is async': async (record) => ({ ...record, value: 'masked' }),
  rejects: async () => raise(new Error('cannot mask')),
  'returns no topic': () => ({ value: 'masked' }),
  'drops the value': ({ topic }) => ({ topic }),
})) {
  test(`an onSend that ${fault} fails its whole call, and the unmasked record is not written`, async (t) => {
    const heard = []
    const masker = {
      onSend: (record) => (record.value === 'card' ? onSend(record) : record),
      onAcknowledgement: (error) => heard.push(error?.outcome ?? 'written'),
    }
    const { run, send, failure, stored } = await simulate(t, { interceptors: [masker] })
    t.is((await failure(send(['harmless', 'card']))).outcome, 'not-written')
    await run(send('next'))
    t.deepEqual([stored(), heard], [['next'], ['not-written', 'not-written', 'written']])
  })
}

test('onAcknowledgement hears of a message without a value, and of one sent while disconnected', async (t) => {
  const heard = []
  const interceptors = [
    { onAcknowledgement: (error, { topic }, headers) => heard.push([error.outcome, topic, headers]) },
  ]
  const { producer, run, failure } = await simulate(t, { interceptors })
  await failure(producer.produce({ topic: 'orders', headers: { id: '1' } }))
  await run(producer.disconnect())
  await failure(producer.produce(order('a')))
  t.deepEqual(heard, [
    ['not-written', 'orders', { id: '1' }],
    ['not-written', 'orders', {}],
  ])
})

test('onSend may move a record to another topic, and the result says so', async (t) => {
  const onSend = (record) => (record.value === 'moved' ? { ...record, topic: 'audit' } : record)
  const options = { world: { topics: TWO_TOPICS }, interceptors: [{ onSend }] }
  const { producer, run, send, stored } = await simulate(t, options)
  t.like(await run(send(['a', 'moved', 'b'])), [{ topicName: 'orders' }, { topicName: 'audit' }])
  t.like(await run(producer.produce(order('moved'))), { topic: 'audit', offset: '1' })
  t.deepEqual(stored(), ['a', 'b'])
})

test('interceptors are called as methods, for every way to send and in transactions', async (t) => {
  class Counter {
    sent = []
    acknowledged = 0
    onSend({ value }) {
      this.sent.push(value)
    }
    onAcknowledgement() {
      this.acknowledged++
    }
  }
  const counter = new Counter()
  const { producer, run, send } = await simulate(t, { interceptors: [counter], transactionalId: 'checkout' })
  send('send')
  producer.sendBatch({ topicMessages: [{ topic: 'orders', messages: [{ value: 'sendBatch' }] }] })
  producer.produce(order('produce'))
  producer.write(order('write'))
  producer.stream({ topic: 'orders' }).end({ value: 'stream' })
  await run(producer.withTransaction((transaction) => transaction.produce(order('transaction'))))
  await run(producer.flush())
  t.like(counter, { sent: ['send', 'sendBatch', 'produce', 'write', 'stream', 'transaction'], acknowledged: 6 })
})

test('onAcknowledgement hears once of each record, with its receipt and read-only headers, despite a retry', async (t) => {
  const heard = []
  const interceptors = [{ onAcknowledgement: (...args) => heard.push(args) }]
  const { cluster, producer, run } = await simulate(t, { world: { topics: { orders: 2 } }, interceptors })
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  const messages = [1, 0, 1].map((partition, at) => ({
    value: padded('', at),
    partition,
    timestamp: 1000 + at,
    headers: { at: `${at}` },
  }))
  await run(producer.send({ topic: 'orders', messages }))
  const expected = (at, partition, offset) => [
    null,
    { topic: 'orders', partition, offset, timestamp: 1000 + at, serializedKeySize: -1, serializedValueSize: at },
    { at: `${at}` },
  ]
  t.deepEqual(heard, [expected(0, 1, '0'), expected(1, 0, '0'), expected(2, 1, '1')])
  t.true(Object.isFrozen(heard[0][2]))
})

test('when a call fails in part, onAcknowledgement gets the error for the failed records only', async (t) => {
  const heard = []
  const interceptors = [{ onAcknowledgement: (error, { topic, offset }) => heard.push([topic, offset, error]) }]
  const world = { topics: { orders: 1, audit: { maxMessageBytes: 100 } } }
  const { producer, failure } = await simulate(t, { world, interceptors })
  const topicMessages = ['orders', 'audit'].map((topic) => ({ topic, messages: [{ value: padded('a', 200) }] }))
  const error = await failure(producer.sendBatch({ topicMessages }))
  t.is(error.outcome, 'partial')
  t.deepEqual(heard, [
    ['orders', '0', null],
    ['audit', null, error],
  ])
})

test.cold('every record that onSend has seen reaches onAcknowledgement, wherever it fails', async (t) => {
  const heard = []
  const { cluster, producer, failure } = await simulate(t, {
    interceptors: [{ onAcknowledgement: (error, { partition, offset }) => heard.push({ error, partition, offset }) }],
    valueSerializer: (value) => (value === 'unserializable' ? raise(new Error(value)) : value),
    createPartitioner: () => (args) => (args.message.value === 'unplaceable' ? raise(new Error('unplaceable')) : 0),
    maxRequestSize: 1000,
  })
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  for (const [record, partition, options] of [
    [order('a', { topic: 'not a legal name' }), -1],
    [order('a'), -1, { signal: AbortSignal.abort() }],
    [order('unserializable'), -1],
    [order('a', { key: 7 }), -1],
    [order('unplaceable'), -1],
    [order(padded('huge', 2000)), 0],
    [order('refused'), 0],
  ]) {
    const error = await failure(producer.produce(record, options))
    t.deepEqual(heard.splice(0), [{ error, partition, offset: null }])
  }
})

test('an onAcknowledgement that throws or rejects keeps nothing from the next one or the caller', async (t) => {
  const offsets = []
  const interceptors = [
    { onAcknowledgement: () => raise(new Error('thrown')) },
    { onAcknowledgement: () => Promise.reject(new Error('rejected')) },
    { onAcknowledgement: (_error, { offset }) => offsets.push(offset) },
  ]
  const { run, send, logs } = await simulate(t, { interceptors })
  t.like(await run(send(['a', 'b'])), [{ baseOffset: '0' }])
  t.deepEqual(offsets, ['0', '1'])
  t.deepEqual(logs, Array(4).fill("ERROR An interceptor's onAcknowledgement failed, and was passed over"))
})

test('onAcknowledgement may send a failed record elsewhere', async (t) => {
  const onAcknowledgement = (error) => error && producer.write({ topic: 'audit', value: error.type })
  const options = { world: { topics: TWO_TOPICS }, interceptors: [{ onAcknowledgement }] }
  const { cluster, producer, run, send, failure, stored } = await simulate(t, options)
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  await failure(send('a'))
  await run(producer.flush())
  t.deepEqual(stored('audit'), ['POLICY_VIOLATION'])
})

test('close runs in order at each disconnect(), after the last acknowledgement, and a throw is passed over', async (t) => {
  const steps = []
  const interceptors = [
    { onAcknowledgement: () => steps.push('acknowledged'), close: () => raise(new Error('thrown')) },
    { close: () => world.sleep(100).then(() => steps.push('slow')) },
    { close: () => steps.push('last') },
  ]
  const { world, producer, run, send, logs } = await simulate(t, { interceptors })
  for (const value of numbered(2)) {
    await run(producer.connect())
    send(value)
    await run(producer.disconnect())
    t.deepEqual(steps.splice(0), ['acknowledged', 'slow', 'last'])
    t.deepEqual(logs.splice(0), ["ERROR An interceptor's close failed, and was passed over"])
  }
})

test("a partitioner gets the caller's message, the serialized bytes and the cluster", async (t) => {
  const seen = []
  const { producer, run } = await simulate(t, {
    world: { brokers: 2, topics: { orders: 3 } },
    keySerializer: Serializers.short,
    valueSerializer: Serializers.json,
    createPartitioner: () => (args) => (seen.push(args), 2),
  })
  const messages = [{ key: 258, value: { id: 1 }, tenant: 'acme' }, { value: null }]
  await run(producer.send({ topic: 'orders', messages }))
  t.like(seen, [
    { topic: 'orders', keyBytes: Buffer.of(1, 2), valueBytes: Buffer.from('{"id":1}') },
    { topic: 'orders', keyBytes: null, valueBytes: null },
  ])
  const [{ message, partitionMetadata, cluster }] = seen
  t.is(message, messages[0])
  t.is(cluster.nodes.length, 2)
  t.is(partitionMetadata.length, 3)
  for (const { partitionId, leader } of partitionMetadata) t.is(cluster.leaderFor('orders', partitionId).nodeId, leader)
})

test("a partitioner's answer is final, even for a message that names a partition", async (t) => {
  const options = { world: { topics: { orders: 3 } }, createPartitioner: () => (args) => args.message.value }
  const { producer, all } = await simulate(t, options)
  const calls = [order('1', { partition: 0 }), order('2', { partition: 99 })].map((one) => producer.produce(one))
  t.like(await all(calls), [{ partition: 1 }, { partition: 2 }])
})

test('a partitioner may keep or overwrite its bytes without changing a record', async (t) => {
  const kept = []
  const partitioner = ({ keyBytes, valueBytes }) => (kept.push(keyBytes), valueBytes.fill('!'), 0)
  const { run, send, stored } = await simulate(t, { createPartitioner: () => partitioner })
  for (const value of ['a', 'b']) await run(send(value, { key: value }))
  t.deepEqual(stored(), ['a', 'b'])
  t.deepEqual(kept.map(String), ['a', 'b'])
})

test('a partitioner sees a reused message as it was at each call', async (t) => {
  const options = { world: { topics: { orders: 3 } }, createPartitioner: () => (args) => args.message.shard }
  const { producer, all } = await simulate(t, options)
  const reused = order('a')
  const calls = [2, 0, 1].map((shard) => producer.produce(Object.assign(reused, { shard })))
  t.like(await all(calls), [{ partition: 2 }, { partition: 0 }, { partition: 1 }])
})

test('a partitioner that throws fails its whole call with that error, and no other', async (t) => {
  const thrown = new RangeError('no such tenant')
  const createPartitioner = () => (args) => (args.message.value === 'bad' ? raise(thrown) : 0)
  const { all, send, failure, stored } = await simulate(t, { createPartitioner })
  const [before, failed, after] = [send('before'), send(['good', 'bad']), send('after')]
  const error = await failure(failed)
  t.is(error, thrown)
  t.is(error.outcome, 'not-written')
  await all([before, after])
  t.deepEqual(stored(), ['before', 'after'])
})

test('an answer that is no partition of the topic fails the whole call', async (t) => {
  const createPartitioner = () => (args) => args.message.answer()
  const { producer, failure, stored } = await simulate(t, { createPartitioner })
  const answers = [undefined, null, NaN, -1, 0.5, '', 'first', {}, 1, 2 ** 32].map((answer) => () => answer)
  for (const answer of [...answers, async () => 0, async () => raise(new Error('rejected'))]) {
    const messages = [
      { value: 'good', answer: () => 0 },
      { value: 'bad', answer },
    ]
    const error = await failure(producer.send({ topic: 'orders', messages }))
    t.like(error, { reason: 'unknown-partition', outcome: 'not-written' })
  }
  t.deepEqual(stored(), [])
})

for (const [hook, optionsOf] of Object.entries({
  'a partitioner': (see) => ({ createPartitioner: () => (args) => (see(args.message.value), 0) }),
  'a serializer': (see) => ({ valueSerializer: (value) => (see(value), value) }),
  onSend: (see) => ({ interceptors: [{ onSend: ({ value }) => void see(value) }] }),
})) {
  test(`${hook} may send, and every record is stored intact and once`, async (t) => {
    const nested = []
    const see = (value) => {
      if (!value.startsWith('outer')) return
      // Large enough to outgrow the slab that holds the outer call.
      nested.push(send(padded(`inner of ${value}`, 500_000), { topic: 'audit' }), send(`beside ${value}`))
    }
    const { run, all, send, stored } = await simulate(t, { world: { topics: TWO_TOPICS }, ...optionsOf(see) })
    const [{ baseOffset }] = await run(send(['outer 1', 'outer 2']))
    await all(nested)
    const orders = stored()
    t.deepEqual(orders.splice(Number(baseOffset), 2), ['outer 1', 'outer 2'])
    t.deepEqual(orders, ['beside outer 1', 'beside outer 2'])
    t.deepEqual(stored('audit'), ['inner of outer 1', 'inner of outer 2'])
  })
}

const sendReusing = (producer, reused = {}) =>
  [1, 2, 3].map((id) => producer.produce(order(Object.assign(reused, { id }))))
const THREE_IDS = ['{"id":1}', '{"id":2}', '{"id":3}']

test("a built-in serializer runs at the call, also beside one of the user's", async (t) => {
  const { producer, all, stored } = await simulate(t, { keySerializer: String, valueSerializer: Serializers.json })
  await all(sendReusing(producer))
  t.deepEqual(stored(), THREE_IDS)
})

for (const [kind, valueSerializer] of [
  ['synchronous', (value) => JSON.stringify(value)],
  ['asynchronous', async (value) => JSON.stringify(value)],
]) {
  test(`a ${kind} serializer stores a reused object as it was at each call`, async (t) => {
    const { producer, all, stored } = await simulate(t, { valueSerializer })
    await all(sendReusing(producer))
    t.deepEqual(stored(), THREE_IDS)
  })

  test(`a ${kind} serializer runs at the call when metadata is stale, which is refreshed all the same`, async (t) => {
    const { world, cluster, producer, run, all, stored } = await simulate(t, { valueSerializer, metadataMaxAge: 200 })
    await run(producer.partitionsFor('orders'))
    await world.advance(300)
    const askedCount = cluster.requestsOf('Metadata').length
    await all(sendReusing(producer))
    t.deepEqual(stored(), THREE_IDS)
    t.is(cluster.requestsOf('Metadata').length, askedCount + 1)
  })
}

test('bytes of every kind are captured at the call', async (t) => {
  const { producer, all, stored } = await simulate(t, { keySerializer: String })
  const bytes = new Uint8Array([97, 98])
  const kinds = [bytes, bytes.buffer, new DataView(bytes.buffer), new Uint16Array(bytes.buffer)]
  const calls = kinds.map((value) => producer.produce(order(value)))
  bytes.fill(122)
  await all(calls)
  t.deepEqual(stored(), ['ab', 'ab', 'ab', 'ab'])
})

test('an invalid message is refused though its serializer is asynchronous', async (t) => {
  const { producer, failure, stored } = await simulate(t, { valueSerializer: async (value) => value })
  for (const fields of [{ headers: { retries: 1 } }, { headers: 'none' }, { key: 7 }]) {
    t.like(await failure(producer.produce(order('a', fields))), { code: 'ERR_INVALID_ARG_TYPE' })
  }
  t.deepEqual(stored(), [])
})

test('a call behind one whose serializer never answers goes on when that one fails', async (t) => {
  const valueSerializer = (value) => (value === 'stuck' ? new Promise(() => {}) : value)
  const { producer, run, send, failure, stored } = await simulate(t, { valueSerializer, maxBlockMs: 400 })
  await run(producer.partitionsFor('orders'))
  const [stuck, behind] = [send('stuck'), send('b')]
  t.like(await failure(stuck), { reason: 'serializer-timeout' })
  await run(behind)
  t.deepEqual(stored(), ['b'])
})

test('back-pressure counts the calls that wait for a serializer, since their size is unknown', async (t) => {
  const { producer, run, stored } = await simulate(t, { valueSerializer: async ({ text }) => text })
  let takenCount = 1
  while (producer.write(order({ text: 'a' }))) takenCount++
  t.is(takenCount, 32)
  await run(producer.waitForRoom().then(producer.flush))
  t.is(stored().length, 32)
})

test('a wrapped built-in partitioner places a serialized key where the bare one does', async (t) => {
  const world = { topics: { orders: 12 } }
  const { newProducer, run, all } = await simulate(t, { world, connected: false })
  async function partitionsWith(createPartitioner) {
    const producer = newProducer({ keySerializer: Serializers.json, createPartitioner })
    await run(producer.connect())
    const receipts = await all(numbered(8).map((id) => producer.produce(order('a', { key: { id } }))))
    return receipts.map(({ partition }) => partition)
  }
  const inner = Partitioners.DefaultPartitioner()
  const wrapper = ({ topic, partitionMetadata, message }) =>
    inner({ topic, partitionMetadata, message: { ...message } })
  t.deepEqual(await partitionsWith(() => wrapper), await partitionsWith(Partitioners.DefaultPartitioner))
})

test('an interceptor that never closes holds up neither disconnect() nor the next one', async (t) => {
  let isClosed = false
  const interceptors = [{ close: () => new Promise(() => {}) }, { close: () => void (isClosed = true) }]
  const { world, producer, run } = await simulate(t, { interceptors })
  const startMs = world.nowMs
  await run(producer.disconnect({ timeoutMs: '100' }))
  t.true(isClosed)
  t.true(world.nowMs - startMs <= 102)
})
