// sendOffsets with a consumer's offsets, on the test cluster, where a rebalance or a lost reply can be put at a chosen moment.
import test from 'ava'
import kafkajs from 'kafkajs-upstream'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'
import { eventually } from '../support/eventually.js'

const nextOffset = (topic, partition, { offset }) => [
  { topic, partitions: [{ partition, offset: `${BigInt(offset) + 1n}` }] },
]

/** KafkaJS's fetcher for broker 2 rejoins by itself when it meets stale metadata, whatever handlers are running. */
async function rejoin(cluster, replica) {
  cluster.intercept('Fetch', (exchange) => exchange.fail(6), { nodeId: 2 })
  await eventually(() => replica.joinCount === 2)
}

/** A service that copies "orders" to "ledger". Partition 0 of "orders" is on broker 1, and partition 1 on broker 2. */
async function start(t, options = {}) {
  const cluster = await LoopbackCluster.start({ brokers: 2, topics: { orders: 2, ledger: 1 }, ...options })
  t.teardown(() => cluster.stop())
  const client = () => new Kafka({ brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })
  async function connected(made) {
    t.teardown(() => made.disconnect())
    await made.connect()
    return made
  }
  const shop = await connected(client().producer())
  const order = (values, partition = 0) =>
    shop.send({ topic: 'orders', messages: values.map((value) => ({ value, partition })) })

  /** With `byGroupId` it is written as for KafkaJS, which knows only `consumerGroupId`. */
  async function replica(transactionalId, { byGroupId = false, ...producerOptions } = {}) {
    const kafka = client()
    const producer = await connected(kafka.producer({ transactionalId, ...producerOptions }))
    const timing = { heartbeatInterval: 50, maxWaitTimeInMs: 50, retry: { initialRetryTime: 20 } }
    const consumer = await connected(kafka.consumer({ groupId: 'g', ...timing }))
    await consumer.subscribe({ topics: ['orders'], fromBeginning: true })
    const made = {
      producer,
      consumer,
      joinCount: 0,
      errors: [],
      copy: ({ topic, partition }, messages, beforeOffsets = () => {}) =>
        producer
          .withTransaction(async (transaction) => {
            await transaction.send({ topic: 'ledger', messages: messages.map(({ value }) => ({ value })) })
            await beforeOffsets()
            const topics = nextOffset(topic, partition, messages.at(-1))
            await transaction.sendOffsets(byGroupId ? { consumerGroupId: 'g', topics } : { consumer, topics })
          })
          .catch((error) => {
            made.errors.push(error)
            throw error
          }),
      run: (eachBatch = ({ batch }) => made.copy(batch, batch.messages)) =>
        consumer.run({ autoCommit: false, partitionsConsumedConcurrently: 2, eachBatch }),
    }
    consumer.on(consumer.events.GROUP_JOIN, () => made.joinCount++)
    return made
  }
  /** The ledger, once the group has committed this offset of partition 0. */
  async function ledgerAt(offset) {
    await eventually(() => cluster.offsets.committed('g', 'orders', 0)?.offset === BigInt(offset))
    return cluster.values('ledger')
  }
  return { cluster, order, replica, ledgerAt }
}

for (const form of ['consumer', 'consumerGroupId']) {
  const byGroupId = form === 'consumerGroupId'

  test(`${form}: each message can have a transaction of its own, from the middle of a stored batch`, async (t) => {
    const { cluster, order, replica, ledgerAt } = await start(t)
    await order(['a', 'b', 'c'])
    cluster.offsets.commit({ groupId: 'g', topic: 'orders', partition: 0, offset: 1n, metadata: null })
    const { consumer, copy, errors } = await replica('one', { byGroupId })
    await consumer.run({ autoCommit: false, eachMessage: (payload) => copy(payload, [payload.message]) })
    t.deepEqual([await ledgerAt(3), errors], [['b', 'c'], []])
    t.like(cluster.requestsOf('TxnOffsetCommit')[0].request, { groupId: 'g', generationId: 1 })
  })

  test(`${form}: a handler that throws after its commit does not have its records copied twice`, async (t) => {
    const { order, replica, ledgerAt } = await start(t)
    const one = await replica('one', { byGroupId })
    await order(['a', 'b'])
    let hasThrown = false
    await one.run(async ({ batch }) => {
      await one.copy(batch, batch.messages)
      if (hasThrown) return
      hasThrown = true
      throw new Error('after the commit')
    })
    await eventually(() => one.joinCount === 2)
    await order(['c'])
    t.deepEqual(await ledgerAt(3), ['a', 'b', 'c'])
    t.like(one.errors, [{ type: 'ILLEGAL_GENERATION', code: 22 }])
  })

  test(`${form}: records whose transaction was aborted after its offsets were sent are copied again`, async (t) => {
    const { order, replica, ledgerAt } = await start(t)
    const one = await replica('one', { byGroupId })
    await order(['a', 'b'])
    let hasFailed = false
    await one.run(async ({ batch }) => {
      if (hasFailed) return one.copy(batch, batch.messages)
      hasFailed = true
      await one.producer.withTransaction(async (transaction) => {
        await transaction.sendOffsets({ consumer: one.consumer, topics: nextOffset('orders', 0, batch.messages[1]) })
        throw new Error('before the commit')
      })
    })
    t.deepEqual(await ledgerAt(2), ['a', 'b'])
  })

  test(`${form}: a handler that outlasts a rejoin is refused, though its consumer is in the present generation`, async (t) => {
    const { cluster, order, replica, ledgerAt } = await start(t)
    const one = await replica('one', { byGroupId })
    await order(['a'])
    await one.run(({ batch }) => one.copy(batch, batch.messages, () => one.joinCount > 1 || rejoin(cluster, one)))
    t.deepEqual(await ledgerAt(1), ['a'])
    t.regex(one.errors[0].message, /orders\[0\] date from before a rebalance/)
  })

  test(`${form}: a handler that swallows its refusal skips no record`, async (t) => {
    const { cluster, order, replica, ledgerAt } = await start(t)
    const one = await replica('one', { byGroupId })
    await order(['a'])
    await one.run(({ batch }) =>
      one.copy(batch, batch.messages, () => one.joinCount > 1 || rejoin(cluster, one)).catch(() => {}),
    )
    await eventually(() => one.errors.length > 0)
    await order(['b'])
    t.deepEqual(await ledgerAt(2), ['a', 'b'])
  })

  test(`${form}: records that the application seeks back to are copied again`, async (t) => {
    const { order, replica, ledgerAt, cluster } = await start(t)
    const one = await replica('one', { byGroupId })
    await order(['a', 'b'])
    await one.run()
    await ledgerAt(2)
    one.consumer.seek({ topic: 'orders', partition: 0, offset: '1' })
    await eventually(() => cluster.requestsOf('EndTxn').length === 2)
    t.deepEqual([cluster.values('ledger'), one.errors], [['a', 'b', 'b'], []])
  })
}

/** A service whose handler only collects records, which `flush` then copies in one transaction. */
async function startCollecting(t, options = {}) {
  const started = await start(t, options)
  const one = await started.replica('one', { byGroupId: true })
  const collected = []
  await started.order(['a', 'b'])
  await one.run(async ({ batch }) => void collected.push(...batch.messages))
  await eventually(() => collected.length === 2)
  const flush = () => one.copy({ topic: 'orders', partition: 0 }, collected.splice(0))
  return { ...started, one, collected, flush }
}

test('offsets sent after the handler has returned name the member too', async (t) => {
  const { cluster, flush, ledgerAt } = await startCollecting(t)
  await flush()
  t.deepEqual(await ledgerAt(2), ['a', 'b'])
  t.like(cluster.requestsOf('TxnOffsetCommit')[0].request, { generationId: 1 })
})

test('records collected before a rejoin are refused, and then read again', async (t) => {
  const { cluster, one, collected, flush, ledgerAt } = await startCollecting(t)
  await rejoin(cluster, one)
  await eventually(() => collected.length === 4)
  await t.throwsAsync(flush(), { code: 22 })
  await eventually(() => collected.length === 2)
  await flush()
  t.deepEqual(await ledgerAt(2), ['a', 'b'])
})

test('records collected by a consumer that has left its group are refused', async (t) => {
  const { one, flush } = await startCollecting(t)
  await one.consumer.stop()
  await t.throwsAsync(flush(), { code: 22, message: /orders\[0\] has stopped/ })
})

test('on Kafka 2.1, which cannot check a member, consumerGroupId commits without one', async (t) => {
  const { flush, ledgerAt } = await startCollecting(t, { flavour: '2.1' })
  await flush()
  t.deepEqual(await ledgerAt(2), ['a', 'b'])
})

test('a consumer that also commits by itself is named too', async (t) => {
  const { cluster, order, replica, ledgerAt } = await start(t)
  const { consumer, copy } = await replica('one', { byGroupId: true })
  await order(['a', 'b'])
  await consumer.run({ eachMessage: (payload) => copy(payload, [payload.message]) })
  t.deepEqual(await ledgerAt(2), ['a', 'b'])
  t.like(cluster.requestsOf('TxnOffsetCommit')[1].request, { generationId: 1 })
})

test('an invalid argument leaves a transaction that cannot commit', async (t) => {
  const { cluster, replica } = await start(t)
  const { producer } = await replica('one')
  const withPartition = (one) => ({ consumerGroupId: 'g', topics: [{ topic: 'orders', partitions: [one] }] })
  for (const [given, message] of [
    [undefined, 'Missing consumerGroupId'],
    [{ topics: [] }, 'Missing consumerGroupId'],
    [{ consumerGroupId: 'g' }, 'Missing offset topics'],
    [{ consumerGroupId: 'g', topics: [], generationId: 'one' }, /"generationId" must be/],
    [withPartition({ partition: 0, offset: 'NaN' }), /not a whole number/],
    [withPartition({ partition: 0, offset: '1', metadata: 1 }), /"metadata" must be/],
  ]) {
    const work = async (transaction) => {
      await transaction.send({ topic: 'ledger', messages: [{ value: 'output' }] })
      await t.throwsAsync(transaction.sendOffsets(given), { message })
    }
    t.like(await t.throwsAsync(producer.withTransaction(work)), { reason: 'transaction-aborted' })
  }
  t.deepEqual(cluster.values('ledger'), [])
})

test("a partition waits for a dead replica's transaction to time out, while the others go on", async (t) => {
  const { cluster, order, replica, ledgerAt } = await start(t)
  await Promise.all([order(['a'], 0), order(['b'], 1)])
  const dead = await (await replica('dead', { transactionTimeout: 600_000 })).producer.transaction()
  await dead.sendOffsets({ consumerGroupId: 'g', topics: nextOffset('orders', 0, { offset: 0 }) })
  const one = await replica('one')
  await one.run()
  const refused = () =>
    cluster.requestsOf('OffsetFetch').filter(({ response }) => response?.topics[0].partitions[0].errorCode === 88)
  await eventually(() => cluster.values('ledger').length > 0 && refused().length > 1)
  t.deepEqual(cluster.values('ledger'), ['b'])
  cluster.coordinator.timeOut('dead')
  t.deepEqual([await ledgerAt(1), one.joinCount], [['b', 'a'], 1])
})

test('a call that cannot be made safe says why, and leaves a transaction that cannot commit', async (t) => {
  const { cluster, order, replica } = await start(t)
  const { producer, consumer } = await replica('one')
  const topics = nextOffset('orders', 0, { offset: 0 })
  async function refusalOf(offsets) {
    const transaction = await producer.transaction()
    const { message } = await t.throwsAsync(transaction.sendOffsets(offsets))
    await t.throwsAsync(transaction.commit())
    await transaction.abort()
    return message
  }
  const foreign = new kafkajs.Kafka({ brokers: cluster.brokers }).consumer({ groupId: 'g' })
  t.regex(await refusalOf({ consumer: foreign, topics }), /"consumer" must be one that kafkawire made/)
  t.regex(await refusalOf({ consumer, topics: [{ topic: 'orders' }] }), /"topics" must be/)
  t.regex(await refusalOf({ consumer, topics }), /inside eachBatch or eachMessage/)
  await order(['a'])
  const withAutoCommit = new Promise((resolve) => {
    consumer.run({ eachBatch: async () => resolve(await refusalOf({ consumer, topics })) })
  })
  t.regex(await withAutoCommit, /autoCommit: false/)
  t.true(cluster.requestsOf('OffsetFetch').every(({ version }) => version === 4))
})

test('on Kafka 2.1 the consumer still reads, and sendOffsets names the version that it needs', async (t) => {
  const { order, replica } = await start(t, { flavour: '2.1' })
  const one = await replica('one')
  await order(['a'])
  await one.run(({ batch }) => one.copy(batch, batch.messages).catch(() => {}))
  await eventually(() => one.errors.length > 0)
  t.regex(one.errors[0].message, /needs Kafka 2\.5/)
})
