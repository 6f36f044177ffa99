// What reaches Kafka from a spool, on the test cluster.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Kafka, logLevel } from 'kafkawire'
import { SPOOL_ID_HEADER } from 'kafkawire/spool'
import { TestCluster } from 'kafkawire/testing'
import { eventually } from '../support/eventually.js'
import { addAll, MODES, numbers, setUp, test } from './support.js'

const NOT_ENOUGH_REPLICAS = 19
const TOPIC_AUTHORIZATION_FAILED = 29
const INVALID_RECORD = 87

async function createTopic({ brokers }, topic, configs = {}) {
  const admin = new Kafka({ brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 }).admin()
  const configEntries = Object.entries(configs).map(([name, value]) => ({ name, value }))
  await admin.connect()
  await admin.createTopics({ topics: [{ topic, numPartitions: 1, configEntries }] })
  await admin.disconnect()
}

for (const [mode, options] of Object.entries(MODES)) {
  test(`${mode}: a record arrives after a restart as it was at add, with its id`, async (t) => {
    const { cluster, open, openOffline } = await setUp(t, { orders: 3 })
    const first = await openOffline(options)
    const value = Buffer.from([0, 255, 1])
    const headers = { é: 'ü', twice: ['a', null], empty: '', [SPOOL_ID_HEADER]: 'forwarded' }
    const startedAtMs = Date.now()
    const adding = [
      first.spool.add({ topic: 'orders', key: '', value, headers, partition: 2, timestamp: 1234 }),
      first.spool.add({ topic: 'orders', value: null, partition: 2 }),
    ]
    const endedAtMs = Date.now()
    value.fill(7)
    await first.spool.close()
    const ids = await Promise.all(adding)

    const { spool } = await open(options)
    await spool.drained()
    const [full, bare, ...others] = cluster.records('orders')
    t.deepEqual(others, [])
    t.like(full, { partition: 2, key: Buffer.alloc(0), value: Buffer.from([0, 255, 1]), timestamp: 1234 })
    t.deepEqual(full.headers, {
      é: Buffer.from('ü'),
      twice: [Buffer.from('a'), null],
      empty: Buffer.alloc(0),
      [SPOOL_ID_HEADER]: Buffer.from(ids[0]),
    })
    t.like(bare, { key: null, value: null, headers: { [SPOOL_ID_HEADER]: Buffer.from(ids[1]) } })
    t.true(bare.timestamp >= startedAtMs && bare.timestamp <= endedAtMs)
    t.like(spool.status(), { depth: 0, bytes: 0, oldestRecordAgeMs: 0, setAside: 0 })
  })

  test(`${mode}: records outlast many delivery timeouts, and arrive once and in order`, async (t) => {
    const { cluster, open, values } = await setUp(t)
    let failedCount = 0
    const interceptors = [{ onAcknowledgement: (error) => void (error && failedCount++) }]
    const { spool } = await open({ ...options, interceptors, deliveryTimeoutMs: 300, sendDefaults: { acks: 0 } })
    const withdraw = cluster.fail('Produce', NOT_ENOUGH_REPLICAS, { times: Infinity })
    for (let round = 0; round < 3; round++) {
      await addAll(spool, numbers(100, round * 100))
      const before = failedCount
      await eventually(() => failedCount > before && spool.status().stuck.length > 0)
    }
    t.like(spool.status(), { depth: 300, setAside: 0 })
    t.true(spool.status().oldestRecordAgeMs >= 300)
    withdraw()
    await spool.drained()
    // On a slow machine an attempt can expire in flight, and only transactions rule out the repeat.
    t.deepEqual(mode === 'plain' ? [...new Set(values())] : values(), numbers(300))
  })

  test(`${mode}: what Kafka refuses for good is set aside, and everything else arrives in order`, async (t) => {
    const { cluster, open, openOffline, values, logs } = await setUp(t)
    await createTopic(cluster, 'compacted', { 'cleanup.policy': 'compact', 'max.message.bytes': '20000' })
    const bad = {
      3: [{ key: null }, 'INVALID_RECORD'],
      4: [{ value: 'secret'.repeat(5000) }, 'MESSAGE_TOO_LARGE'],
      11: [{ timestamp: Date.now() + 86_400_000 }, 'INVALID_TIMESTAMP'],
      12: [{ partition: 9 }, 'unknown-partition'],
      19: [{ topic: 'no spaces' }, 'INVALID_TOPIC_EXCEPTION'],
    }
    const first = await openOffline(options)
    const adding = numbers(20).map((value) =>
      first.spool.add({ topic: 'compacted', key: 'k', value, ...bad[value]?.[0] }),
    )
    const ids = await Promise.all(adding)
    await first.producer.connect()
    await first.spool.drained()
    t.deepEqual(
      values('compacted'),
      numbers(20).filter((value) => !(value in bad)),
    )
    await first.spool.close()

    const { spool } = await open(options)
    t.like(spool.status(), { depth: 0, setAside: 5 })
    const listed = await Array.fromAsync(spool.listSetAside())
    t.deepEqual(
      Object.fromEntries(listed.map(({ id, error }) => [ids.indexOf(id), error.type])),
      Object.fromEntries(Object.entries(bad).map(([index, [, type]]) => [index, type])),
    )
    t.like(
      listed.find(({ id }) => id === ids[12]),
      { topic: 'compacted', key: Buffer.from('k'), value: Buffer.from('12'), partition: 9 },
    )
    t.is(logs.filter(({ log }) => /set aside/.test(log.message)).length, 5)
    t.notRegex(JSON.stringify(logs), /secret/)
  })

  test(`${mode}: close() waits for a send under way, so a restart repeats nothing`, async (t) => {
    const { cluster, open, values } = await setUp(t)
    const first = await open(options)
    cluster.delay('Produce', 300, { at: 'reply' })
    await addAll(first.spool, ['a'])
    await eventually(() => values('orders', { uncommitted: true }).length > 0)
    await first.spool.close({ timeoutMs: 60_000 })
    t.is(first.spool.status().depth, 0)
    await (await open(options)).spool.drained()
    t.deepEqual(values('orders', { uncommitted: true }), ['a'])
  })

  test(`${mode}: close() gives up on a silent broker, ends drained(), and keeps the records`, async (t) => {
    const { cluster, open, values } = await setUp(t)
    const first = await open(options)
    const withdraw = cluster.delay('Produce', 600_000, { at: 'reply' })
    await addAll(first.spool, ['a'])
    await eventually(() => values('orders', { uncommitted: true }).length > 0)
    const waiting = t.throwsAsync(first.spool.drained())
    await first.spool.close({ timeoutMs: 20 })
    t.like(await waiting, { name: 'SpoolError', reason: 'closed' })
    t.like(await t.throwsAsync(addAll(first.spool, ['b'])), { reason: 'closed' })
    await first.producer.disconnect({ timeoutMs: 0 })
    withdraw()

    await (await open(options)).spool.drained()
    t.deepEqual(values(), mode === 'plain' ? ['a', 'a'] : ['a'])
    t.is(new Set(cluster.records('orders').map(({ headers }) => String(headers[SPOOL_ID_HEADER]))).size, 1)
  })

  test(`${mode}: a file's records go to no other cluster, unless the producer follows any`, async (t) => {
    const { open, openOffline } = await setUp(t)
    const other = await TestCluster.start({ topics: { orders: 1 } })
    t.teardown(() => other.stop())
    const first = await open(options)
    await addAll(first.spool, ['a'])
    await first.spool.drained()
    await first.spool.close()

    const second = await openOffline(options, {}, other)
    await second.producer.connect()
    await addAll(second.spool, ['b'])
    await eventually(() => second.spool.status().stuck.length > 0)
    await second.producer.partitionsFor('orders')
    const clusterId = second.producer.cluster().clusterId
    t.regex(second.spool.status().stuck[0].error, new RegExp(`for the cluster \\S+, .* is ${clusterId}`))
    await second.spool.close()
    t.like(await t.throwsAsync(open({ ...options, clusterId }, {}, other)), { reason: 'other-cluster' })
    t.deepEqual(other.records('orders', { uncommitted: true }), [])

    await (await open({ ...options, clusterId: 'any' }, {}, other)).spool.drained()
    t.like(other.records('orders'), [{ value: Buffer.from('b') }])
  })
}

test('hooks and serializers run once, at add, and what a hook masks never reaches the disk', async (t) => {
  const { path, openOffline, values } = await setUp(t)
  const onSend = (record) => ({ ...record, value: { ...record.value, card: `*${record.value.card.slice(-2)}` } })
  const { spool, producer } = await openOffline({
    interceptors: [{ onSend }],
    valueSerializer: (v) => JSON.stringify(v),
  })
  await spool.add({ topic: 'orders', value: { card: '4111-1111' } })
  const onDisk = readdirSync(dirname(path)).map((name) => readFileSync(join(dirname(path), name), 'latin1'))
  t.regex(onDisk.join(), /"card":"\*11"/)
  t.notRegex(onDisk.join(), /4111-1111/)
  await producer.connect()
  await spool.drained()
  t.deepEqual(values(), ['{"card":"*11"}'])
})

test('records keep the order of the calls whichever serializer answers first, and one that throws fails alone', async (t) => {
  const { open, values } = await setUp(t)
  const valueSerializer = (value) =>
    sleep(50 - 10 * value).then(() => (value === '2' ? Promise.reject(new Error('no')) : value))
  const { spool } = await open({ valueSerializer })
  const outcomes = Promise.allSettled(numbers(5).map((value) => spool.add({ topic: 'orders', value })))
  await spool.drained()
  t.deepEqual(values(), ['0', '1', '3', '4'])
  t.like((await outcomes)[2], { status: 'rejected', reason: { message: 'no' } })
  await t.throwsAsync(spool.add({ value: '1' }), { message: /topic/i })
})

test('close() gives up on a serializer that never answers, and stores the calls behind it', async (t) => {
  const { openOffline } = await setUp(t)
  const { spool } = await openOffline({ valueSerializer: (value) => (value === 'a' ? new Promise(() => {}) : value) })
  const outcomes = Promise.allSettled(['a', 'b'].map((value) => spool.add({ topic: 'orders', value })))
  await spool.close({ timeoutMs: 10 })
  t.like(await outcomes, [{ reason: { reason: 'closed' } }, { status: 'fulfilled' }])
  t.is(spool.status().depth, 1)
})

test('a backlog of many chunks arrives once and in order on each partition, while more is added', async (t) => {
  const { cluster, openOffline } = await setUp(t, { orders: 3 })
  const { spool, producer } = await openOffline()
  const add = (value) => spool.add({ topic: 'orders', key: String(value % 50), value: value.padEnd(300) })
  await Promise.all(numbers(10_000).map(add))
  await producer.connect()
  await Promise.all(numbers(2000, 10_000).map(add))
  await spool.drained()
  const stored = cluster.records('orders').map(({ partition, value }) => [partition, Number(value)])
  t.is(new Set(stored.map(([, value]) => value)).size, 12_000)
  t.deepEqual(
    stored,
    stored.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]),
  )
  t.is(stored.length, 12_000)
})

test('after a call that was partly written, only the rest is sent again, to the same partitions', async (t) => {
  const { cluster, openOffline } = await setUp(t, { orders: 2 })
  let turn = 0
  const { spool, producer } = await openOffline({
    deliveryTimeoutMs: 1500,
    createPartitioner:
      () =>
      ({ message }) =>
        message.partition ?? turn++ % 2,
  })
  await addAll(spool, numbers(10))
  cluster.moveLeader('orders', 0, -1)
  await producer.connect()
  await eventually(() => spool.status().depth === 5)
  cluster.moveLeader('orders', 0, 1)
  await spool.drained()
  t.is(
    cluster
      .records('orders')
      .map(({ partition, value }) => `${partition}:${value}`)
      .join(' '),
    '0:0 0:2 0:4 0:6 0:8 1:1 1:3 1:5 1:7 1:9',
  )
})

test('a topic without a leader, or one that does not exist yet, holds up no other', async (t) => {
  const { cluster, open, values } = await setUp(t, { orders: 1, leaderless: 1 })
  cluster.moveLeader('leaderless', 0, -1)
  const { spool } = await open({ allowAutoTopicCreation: false })
  await addAll(spool, ['a', 'b'], { topic: 'leaderless' })
  await addAll(spool, ['c', 'd'], { topic: 'missing' })
  await addAll(spool, numbers(10))
  await eventually(() => spool.status().depth === 4 && spool.status().stuck.some(({ topic }) => topic === 'missing'))
  t.deepEqual(values(), numbers(10))
  t.is(await spool.drained({ signal: AbortSignal.timeout(10) }).catch(({ name }) => name), 'TimeoutError')

  cluster.moveLeader('leaderless', 0, 1)
  await createTopic(cluster, 'missing')
  await spool.drained()
  t.deepEqual([...values('leaderless'), ...values('missing')], ['a', 'b', 'c', 'd'])
})

test('a refusal that a permission can cure sets nothing aside, and is logged once', async (t) => {
  const { cluster, open, values, logs } = await setUp(t)
  const { spool } = await open()
  cluster.fail('Produce', TOPIC_AUTHORIZATION_FAILED, { times: 5 })
  await addAll(spool, ['a', 'b'])
  await spool.drained()
  t.deepEqual(values(), ['a', 'b'])
  t.is(logs.filter(({ log }) => /cannot deliver/.test(log.message)).length, 1)
})

test('a refusal that follows an attempt in doubt is no proof against a record, which is sent again', async (t) => {
  const { cluster, open, values } = await setUp(t)
  const { spool } = await open()
  cluster.drop('Produce')
  cluster.fail('Produce', INVALID_RECORD)
  await addAll(spool, ['a'])
  await spool.drained()
  t.deepEqual(values(), ['a'])
})

test('a record that was set aside can be retried under its id, or discarded', async (t) => {
  const { cluster, open, values } = await setUp(t)
  let isStrict = true
  const partitioner = ({ valueBytes }) => {
    if (isStrict && String(valueBytes) !== 'good') throw new RangeError('No partition for this')
    return 0
  }
  const { spool } = await open({ createPartitioner: () => partitioner })
  const [kept, dropped] = await addAll(spool, ['kept', 'dropped', 'good'])
  await spool.drained()
  t.like(await Array.fromAsync(spool.listSetAside()), [{ id: kept, error: { type: 'RangeError' } }, { id: dropped }])

  isStrict = false
  t.deepEqual(await Promise.all([spool.retry(kept), spool.discard(dropped)]), [true, true])
  t.deepEqual(await Promise.all([spool.retry(dropped), spool.discard(kept)]), [false, false])
  await spool.drained()
  t.deepEqual(values(), ['good', 'kept'])
  t.is(String(cluster.records('orders')[1].headers[SPOOL_ID_HEADER]), kept)
  t.like(spool.status(), { depth: 0, setAside: 0, bytes: 0 })
})
