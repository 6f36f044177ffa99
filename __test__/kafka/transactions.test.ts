// Transactions on a real broker, as Java's consumer sees them at each isolation level.
import test from 'ava'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTopic, isOlderThan, readTopic, uniqueName, withAdmin } from '../../tools/kafka/index.mjs'
import { messagesOf, textValues, useKafka } from '../support/kafka/producer-setup.js'
import { waitFor } from '../../tools/kafka/topics.mjs'

const { kafka, connect } = useKafka()

const committed = async (topic) =>
  textValues(await readTopic(kafka, topic, { isolation: 'read_committed', settled: true }))
const stored = async (topic) => textValues(await readTopic(kafka, topic))

async function setUp(t, topicOptions = {}) {
  const transactionalId = uniqueName()
  const topic = await createTopic(kafka, topicOptions)
  const producer = await connect(t, { transactionalId })
  const send = (sender, ...values) => sender.send({ topic, messages: messagesOf(...values) })
  return { transactionalId, topic, producer, send }
}

test('records in several topics and partitions become visible at the commit, not before', async (t) => {
  const { topic, producer, send } = await setUp(t)
  const other = await createTopic(kafka, { partitions: 3 })
  const transaction = await producer.transaction()
  await send(transaction, 'a', 'b')
  await transaction.send({
    topic: other,
    messages: [0, 1, 2].map((partition) => ({ partition, value: `p${partition}` })),
  })
  t.deepEqual(await stored(topic), ['a', 'b'])
  t.deepEqual(await readTopic(kafka, topic, { isolation: 'read_committed' }), [])

  await transaction.commit()
  t.false(transaction.isActive())
  t.deepEqual(await committed(topic), ['a', 'b'])
  t.deepEqual(await committed(other), ['p0', 'p1', 'p2'])
})

test("committedOffset() waits for another producer's open transaction, and ignores an aborted one", async (t) => {
  const { topic, producer } = await setUp(t)
  const reader = await connect(t, { transactionalId: uniqueName() })
  const groupId = uniqueName()
  const read = (asked = { groupId, topic, partition: 0 }) => reader.withTransaction((one) => one.committedOffset(asked))
  for (const [offset, end, expected] of [
    ['3', 'abort', null],
    ['5', 'commit', { offset: '5', metadata: 'at 5' }],
  ]) {
    const transaction = await producer.transaction()
    const partitions = [{ partition: 0, offset, metadata: `at ${offset}` }]
    await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic, partitions }] })
    // Before Kafka 2.5 a broker cannot be asked to wait.
    if (isOlderThan('2.5')) await transaction[end]().then(() => sleep(1000))
    const [answer] = await Promise.all([read(), sleep(500).then(() => transaction.isActive() && transaction[end]())])
    t.deepEqual(answer, expected)
  }
  await t.throwsAsync(read({ groupId, topic }), { message: /"partition"/ })
})

test('aborted records stay invisible, and the next transaction commits', async (t) => {
  const { topic, producer, send } = await setUp(t)
  const aborted = await producer.transaction()
  await send(aborted, 'aborted')
  await aborted.abort()
  await producer.withTransaction((transaction) => send(transaction, 'committed'))

  t.deepEqual(await stored(topic), ['aborted', 'committed'])
  t.deepEqual(await committed(topic), ['committed'])
})

test('back-to-back transactions, some empty and some aborted, each keep to their own records', async (t) => {
  const { topic, producer, send } = await setUp(t)
  const expected = []
  for (let round = 0; round < 30; round++) {
    const values = [`${round}a`, `${round}b`].slice(0, round % 3)
    const transaction = await producer.transaction()
    await Promise.all(values.map((value) => send(transaction, value)))
    if (round % 4 === 3) {
      await transaction.abort()
    } else {
      await transaction.commit()
      expected.push(...values)
    }
  }
  t.deepEqual(await committed(topic), expected)
})

for (const [attempt, act] of Object.entries({
  commit: (transaction) => transaction.commit(),
  'send and commit': async (transaction, send) => {
    await send(transaction, 'late').catch(() => {})
    await transaction.commit()
  },
})) {
  test(`a successor fences the producer: it cannot ${attempt}, nor take the id back`, async (t) => {
    const { transactionalId, topic, producer, send } = await setUp(t)
    const zombie = await producer.transaction()
    await send(zombie, 'zombie')
    const successor = await connect(t, { transactionalId })
    const rightful = await successor.transaction()
    await send(rightful, 'rightful')

    await t.throwsAsync(act(zombie, send))
    await zombie.abort().catch(() => {})
    const error = await t.throwsAsync(producer.withTransaction((transaction) => send(transaction, 'again')))
    t.like(error, { type: 'INVALID_PRODUCER_EPOCH', code: 47 })

    await rightful.commit()
    t.deepEqual(await committed(topic), ['rightful'])
  })
}

test("sendOffsets moves a group's offsets on a commit, and not on an abort", async (t) => {
  const { topic, producer, send } = await setUp(t, { partitions: 2 })
  const groupId = uniqueName()
  const sendOffset = (transaction, partition, offset) =>
    transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic, partitions: [{ partition, offset }] }] })
  async function groupOffsets(admin) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] })
    return partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => offset)
  }

  await producer.withTransaction(async (transaction) => {
    await send(transaction, 'output')
    await sendOffset(transaction, 0, '7')
  })
  const aborted = await producer.transaction()
  await sendOffset(aborted, 0, '99')
  await aborted.abort()
  // Offsets alone, and the partition as a string, as a KafkaJS consumer reports it.
  const last = await producer.transaction()
  await sendOffset(last, '1', '9007199254740993')
  t.deepEqual(await withAdmin(kafka, groupOffsets), ['7', '-1'])
  await last.commit()

  await waitFor(kafka, 'the last commit', async (admin) => (await groupOffsets(admin))[1] !== '-1')
  t.deepEqual(await withAdmin(kafka, groupOffsets), ['7', '9007199254740993'])
  t.deepEqual(await committed(topic), ['output'])
})

test('withTransaction commits and gives the result, or aborts and rethrows, one caller at a time', async (t) => {
  const { topic, producer, send } = await setUp(t)
  const failure = new Error('changed my mind')
  const outcomes = await Promise.allSettled(
    ['a', 'b', 'c'].map((name) =>
      producer.withTransaction(async (transaction) => {
        await send(transaction, `${name}1`)
        await send(transaction, `${name}2`)
        if (name === 'b') throw failure
        return name
      }),
    ),
  )

  t.deepEqual(
    outcomes.map(({ value, reason }) => value ?? reason),
    ['a', failure, 'c'],
  )
  t.deepEqual(await committed(topic), ['a1', 'a2', 'c1', 'c2'])
})

test('plain sends beside a transaction, to the same partition, survive its abort', async (t) => {
  const { topic, producer, send } = await setUp(t)
  await send(producer, 'before')
  const transaction = await producer.transaction()
  await Promise.all([send(transaction, 'inside'), send(producer, 'beside'), send(transaction, 'inside too')])
  await transaction.abort()
  await send(producer, 'after')

  t.is((await stored(topic)).length, 5)
  t.deepEqual(await committed(topic), ['before', 'beside', 'after'])
})

test('a commit waits for sends that were not awaited, even for their metadata', async (t) => {
  const { topic, producer, send } = await setUp(t)
  const transaction = await producer.transaction()
  const sends = [send(transaction, 'a'), send(transaction, 'b')]
  await transaction.commit()

  t.deepEqual(await committed(topic), ['a', 'b'])
  t.like(await Promise.all(sends), [[{ baseOffset: '0' }], [{ baseOffset: '1' }]])
})

for (const awaited of [true, false]) {
  test(`a commit is refused after a failed send that was ${awaited ? '' : 'not '}awaited`, async (t) => {
    const { topic, producer, send } = await setUp(t, { configs: { 'max.message.bytes': 10_000 } })
    const transaction = await producer.transaction()
    await send(transaction, 'half of the work')
    const failure = t.throwsAsync(send(transaction, 'x'.repeat(20_000)), { code: 10 })
    if (awaited) await failure

    await t.throwsAsync(transaction.commit())
    await failure
    await transaction.abort()
    await producer.withTransaction((next) => send(next, 'next'))
    t.deepEqual(await committed(topic), ['next'])
  })
}

test('disconnect() aborts an open transaction, so that readers do not wait for its timeout', async (t) => {
  const topic = await createTopic(kafka)
  // Longer than the reader is willing to wait.
  const producer = await connect(t, { transactionalId: uniqueName(), transactionTimeout: 600_000 })
  const transaction = await producer.transaction()
  await transaction.send({ topic, messages: messagesOf('abandoned') })
  await producer.disconnect()

  t.deepEqual(await stored(topic), ['abandoned'])
  t.deepEqual(await committed(topic), [])
})
