// What a transaction commits, what it refuses to, and how it stands beside plain sends.
import { POLICY_VIOLATION } from '../support/error-codes.js'
import { numbered, padded, simulate, stampOf } from '../support/simulate.js'
import { OFFSETS, inBothVersions, transacting } from '../support/transacting.js'
import { test } from '../support/virtual-test.js'

const ENDED = 'Cannot continue to use transaction once ended'

inBothVersions('records and offsets become visible together, at the commit', async (t, simulation) => {
  const { version, cluster, via, run, send, stored, committedOffset } = simulation
  await run(send(['a', 'b'], { via }))
  await run(via.sendOffsets(OFFSETS))
  t.deepEqual([stored(), committedOffset()], [[], undefined])
  t.is(await run(via.commit()), undefined)
  t.deepEqual([stored(), committedOffset()], [['a', 'b'], 7n])
  t.deepEqual(
    cluster.requests.filter(({ api }) => /Txn|^Produce$/.test(api)).map(({ api, version: v }) => `${api} ${v}`),
    version === 1
      ? ['AddPartitionsToTxn 3', 'Produce 11', 'AddOffsetsToTxn 4', 'TxnOffsetCommit 4', 'EndTxn 4']
      : ['Produce 13', 'TxnOffsetCommit 5', 'EndTxn 5'],
  )
  t.like(cluster.requestsOf('TxnOffsetCommit')[0].request, { memberId: '', generationId: -1 })
})

inBothVersions('aborted records and offsets stay invisible', async (t, { via, run, send, stored, ...simulation }) => {
  await run(send('a', { via }))
  await run(via.sendOffsets(OFFSETS))
  await run(via.abort())
  await simulation.commitNext('b')
  t.deepEqual([stored(), simulation.committedOffset()], [['b'], undefined])
})

inBothVersions(
  'the next transaction has the right epoch and sequence',
  async (t, { version, via, run, sent, commitNext }) => {
    await run(via.commit())
    await commitNext(['a', 'b'])
    await commitNext('c')
    t.deepEqual(sent().map(stampOf), ['0:0', version === 1 ? '0:2' : '1:0'])
  },
)

inBothVersions('an empty transaction sends nothing', async (t, { cluster, producer, via, run }) => {
  const before = cluster.requests.length
  await run(via.sendOffsets({ consumerGroupId: 'billing', topics: [] }))
  await run(via.send({ topic: 'orders', messages: [] }))
  await run(via.commit())
  await run((await run(producer.transaction())).abort())
  t.is(cluster.requests.length, before)
})

inBothVersions(
  'commit waits for sends and offsets that nobody awaited, even those that wait for memory',
  async (t, { via, run, watch, send, stored, committedOffset }) => {
    for (const name of numbered(30)) send(padded(name, 1000), { via })
    watch(via.sendOffsets(OFFSETS))
    await run(via.commit())
    t.deepEqual([stored(), committedOffset()], [numbered(30), 7n])
  },
  { bufferMemory: 5000, lingerMs: 100_000 },
)

for (const [how, fail] of Object.entries({
  'was too large to batch': ({ send, via }) => send(padded('huge', 20_000), { via }),
  'was refused by the broker': ({ cluster, send, via }) => {
    cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
    return send('b', { via })
  },
  'named an invalid topic': ({ send, via }) => send('b', { via, topic: 'no spaces' }),
  'named a partition that does not exist': ({ send, via }) => send('b', { via, partition: 9 }),
  'was aborted by its signal': ({ send, via }) => {
    const controller = new AbortController()
    const call = send('b', { via, signal: controller.signal })
    controller.abort()
    return call
  },
  'expired after it was written': ({ cluster, send, via }) => {
    cluster.intercept('Produce', (exchange) => exchange.apply().delay(6000))
    return send('b', { via })
  },
})) {
  inBothVersions(
    `commit rejects after an un-awaited send that ${how}, and abort clears the way`,
    async (t, simulation) => {
      const { via, run, send, failure, stored, commitNext, endings } = simulation
      await run(send('a', { via }))
      const call = fail(simulation)
      await failure(via.commit())
      t.is(call.state, 'rejected')
      t.deepEqual(endings(), [])
      await run(via.abort())
      await commitNext('c')
      t.deepEqual(stored(), ['c'])
    },
    { bufferMemory: 10_000, deliveryTimeoutMs: 5000 },
  )
}

inBothVersions('any send that rejects spoils the transaction: a debit never commits alone', async (t, simulation) => {
  const { producer, run, failure, stored, via: first } = simulation
  await run(first.abort())
  for (const credit of [
    {},
    { value: 42 },
    { value: 'a', signal: 'stop' },
    { value: 'a', topic: '' },
    { value: 'a', timeoutMs: -1 },
  ]) {
    const via = await run(producer.transaction())
    const calls = [via.produce({ topic: 'orders', value: 'debit' }), via.produce({ topic: 'orders', ...credit })]
    await run(Promise.allSettled(calls))
    t.like(await failure(via.commit()), { reason: 'transaction-aborted', outcome: 'not-written' })
    await run(via.abort())
  }
  t.deepEqual(stored(), [])
})

inBothVersions('after a failed send, further sends and offsets are refused unsent', async (t, simulation) => {
  const { cluster, via, send, sent, failure } = simulation
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
  await failure(send('a', { via }))
  t.is((await failure(send('b', { via }))).outcome, 'not-written')
  await failure(via.sendOffsets(OFFSETS))
  t.is(sent().length, 1)
})

inBothVersions(
  'abort fails what has not left, and waits for what has',
  async (t, { world, cluster, via, run, watch, send, failure, endings }) => {
    const holding = cluster.hold('Produce')
    const inFlight = send('a', { via })
    const held = await run(holding)
    const unsent = [send('b', { via }), send(padded('waiting', 9900), { via })]
    const abort = watch(via.abort())
    for (const call of unsent) t.like(await failure(call), { reason: 'transaction-aborted', outcome: 'not-written' })
    await world.advance(1000)
    t.deepEqual([abort.state, endings()], ['pending', []])
    held.release()
    await run(abort)
    t.not(inFlight.state, 'pending')
    t.like(cluster.batches('orders'), [{ fate: 'aborted' }])
  },
  { bufferMemory: 10_000, world: { brokers: 2, topics: { audit: 1, orders: 1 } } },
)

inBothVersions('a send on the producer itself is outside the transaction', async (t, simulation) => {
  const { cluster, via, run, all, send, stored } = simulation
  await all([send('inside', { via }), send('outside'), send('inside', { via })])
  const lingering = send('later')
  await run(via.abort())
  await run(lingering)
  t.deepEqual(stored(), ['outside', 'later'])
  for (const { request, batches } of cluster.requestsOf('Produce')) {
    t.true(batches.every(({ transactional }) => transactional === (request.transactionalId !== null)))
  }
  t.is(new Set(cluster.batches('orders').map(({ producerId }) => producerId)).size, 2)
})

inBothVersions(
  'a plain send that fails or hangs does not touch the commit',
  async (t, { cluster, via, run, send, failure, stored }) => {
    cluster.moveLeader('orders', 1, -1)
    const hanging = send('hanging', { partition: 1 })
    await failure(send('a', { topic: 'no spaces' }))
    send('inside', { via })
    await run(via.commit())
    t.deepEqual([stored(), hanging.state], [['inside'], 'pending'])
  },
  { world: { topics: { orders: 2 } } },
)

inBothVersions(
  'a batch that is too large is split inside a transaction too',
  async (t, { via, run, send, stored }) => {
    for (const name of numbered(10)) send(padded(name, 400), { via })
    await run(via.commit())
    t.deepEqual(stored(), numbered(10))
  },
  { world: { topics: { orders: { maxMessageBytes: 1000 } } } },
)

inBothVersions(
  'an invalid record fails every call of its batch, since all must be aborted anyway',
  async (t, simulation) => {
    const { cluster, via, send, sent, failure } = simulation
    cluster.intercept('Produce', (exchange) => exchange.fail(87))
    for (const call of [send('a', { via }), send('b', { via })]) t.is((await failure(call)).outcome, 'not-written')
    t.is(sent().length, 1)
  },
)

inBothVersions(
  'the group refuses the offsets of a stale member, which makes the transaction abortable',
  async (t, s) => {
    const { cluster, producer, via, run, failure, committedOffset } = s
    const group = cluster.openGroup('billing')
    const timeouts = { sessionTimeoutMs: 600_000, rebalanceTimeoutMs: 600_000 }
    group.promise('member')
    group.join({ memberId: 'member', protocolType: 'consumer', protocols: [], ...timeouts }, 'client')
    t.like(await failure(via.sendOffsets({ ...OFFSETS, memberId: 'member', generationId: 0 })), { code: 22 })
    await failure(via.commit())
    await run(via.abort())
    await run(producer.withTransaction((next) => next.sendOffsets({ ...OFFSETS, memberId: 'member', generationId: 1 })))
    t.is(committedOffset(), 7n)
  },
)

inBothVersions(
  'offsets are committed though one partition is refused at first, and a partition may be a string',
  async (t, { cluster, via, run, committedOffset }) => {
    cluster.intercept('TxnOffsetCommit', (exchange) => exchange.fail(14, (_, partition) => partition === 1))
    const partitions = ['0', '1'].map((partition) => ({ partition, offset: `1${partition}` }))
    await run(via.sendOffsets({ consumerGroupId: 'billing', topics: [{ topic: 'orders', partitions }] }))
    await run(via.commit())
    t.deepEqual([committedOffset(0), committedOffset(1)], [10n, 11n])
    t.is(cluster.requestsOf('TxnOffsetCommit').length, 2)
  },
  { world: { topics: { orders: 2 } } },
)

inBothVersions('disconnect() aborts an open transaction', async (t, { cluster, producer, via, run, send, failure }) => {
  await run(send('a', { via }))
  await run(producer.disconnect())
  t.like(cluster.batches('orders'), [{ fate: 'aborted' }])
  t.false(via.isActive())
  await failure(via.commit())
})

inBothVersions('disconnect() finishes a commit that is under way', async (t, { producer, via, all, send, stored }) => {
  await all([send('a', { via }), via.commit(), producer.disconnect()])
  t.deepEqual(stored(), ['a'])
})

inBothVersions(
  'a send that is refused during a disconnect rules out the commit',
  async (t, { producer, via, run, watch, send, failure, stored }) => {
    const accepted = send('a', { via })
    const closed = watch(producer.disconnect())
    const refused = send('b', { via })
    t.like(await failure(via.commit()), { outcome: 'not-written', reason: 'transaction-aborted' })
    await run(Promise.allSettled([accepted, refused, closed]))
    t.deepEqual(stored(), [])
  },
)

inBothVersions(
  'what follows an oversized record of a call is not sent',
  async (t, { via, run, send, failure, sent }) => {
    const error = await failure(send(['x'.repeat(2000), 'b'], { via }))
    await run(via.abort())
    t.is(error.outcome, 'not-written')
    t.deepEqual(
      sent().map((batch) => batch.recordCount),
      [2, 1],
    )
  },
  { world: { topics: { orders: { partitions: 1, maxMessageBytes: 1000 } } } },
)

inBothVersions(
  'a commit that waits for a call sends nothing of it after an oversized record',
  async (t, { cluster, via, run, watch, failure }) => {
    const topicMessages = [
      { topic: 'orders', messages: [{ value: 'x'.repeat(2000) }, { value: 'b' }] },
      { topic: 'audit', messages: [{ value: 'c' }] },
    ]
    const call = watch(via.sendBatch({ topicMessages }))
    t.like(await failure(via.commit()), { outcome: 'not-written' })
    t.like((await failure(call)).results, [{ outcome: 'not-written' }, { outcome: 'not-written' }])
    await run(via.abort())
    t.deepEqual(cluster.values('orders', { uncommitted: true }), [])
  },
  { world: { brokers: 2, topics: { orders: { maxMessageBytes: 1000 }, audit: 1 } }, maxInFlightRequests: 1 },
)

inBothVersions(
  'a disconnect while a batch is split again and again sends nothing that follows its oversized record',
  async (t, { world, cluster, producer, via, run, send, failure, sent }) => {
    const call = send(['x'.repeat(2000), 'b', 'c', 'd', 'e'], { via })
    await world.runUntilTrue(() => sent().length === 2)
    const disconnected = producer.disconnect()
    const refused = send('f', { via })
    t.like(await failure(via.commit()), { outcome: 'not-written' })
    await run(disconnected)
    t.like(await failure(refused), { reason: 'disconnected' })
    t.is((await failure(call)).outcome, 'not-written')
    t.deepEqual(cluster.values('orders', { uncommitted: true }), [])
  },
  { world: { topics: { orders: { maxMessageBytes: 1000 } } } },
)

test('a member id is an error on a broker that cannot check it', async (t) => {
  const { cluster, via, failure } = await transacting(t, '2.4')
  await failure(via.sendOffsets({ ...OFFSETS, memberId: 'member', generationId: 1 }))
  t.deepEqual(cluster.requestsOf('TxnOffsetCommit'), [])
})

test("calls in the wrong state are refused in KafkaJS's words, and change nothing", async (t) => {
  const { producer, via, newProducer, run, watch, send, failure, stored } = await transacting(t, '4.4')
  const refusal = async (promise) => (await failure(promise)).message
  t.is(await refusal(newProducer({}).transaction()), 'Must provide transactional id for transactional producer')
  t.regex(await refusal(producer.transaction()), /^There is already an ongoing transaction for this producer\./)
  send('a', { via })
  t.true(via.isActive())
  const commit = watch(via.commit())
  t.false(via.isActive())
  const [during, ...late] = [producer.transaction(), send('b', { via }), via.sendOffsets(OFFSETS), via.abort()].map(
    watch,
  )
  t.is(await refusal(during), 'Transaction state exception: Cannot call "beginTransaction" in state "COMMITTING"')
  for (const call of late) t.is(await refusal(call), ENDED)
  await run(commit)
  await run(producer.transaction())
  t.is(await refusal(via.commit()), ENDED)
  t.is(await refusal(send('c', { via })), ENDED)
  t.deepEqual(stored(), ['a'])
})

test('of two transaction() calls made at once, only one opens', async (t) => {
  const { producer, run } = await simulate(t, { transactionalId: 'id' })
  const results = await run(Promise.allSettled([producer.transaction(), producer.transaction()]))
  t.like(results, [{ status: 'fulfilled' }, { status: 'rejected' }])
})

test("withTransaction's callers take turns: each commits with its result, or aborts with its own error", async (t) => {
  const { producer, run, send, stored } = await simulate(t, { transactionalId: 'id' })
  const thrown = new Error('out of stock')
  const turns = numbered(4).map((value) =>
    producer.withTransaction(async (via) => {
      await send(value, { via })
      if (value === '1') throw thrown
      return value
    }),
  )
  const results = await run(Promise.allSettled(turns))
  t.deepEqual(
    results.map(({ value, reason }) => value ?? reason),
    ['0', thrown, '2', '3'],
  )
  t.deepEqual(stored(), ['0', '2', '3'])
})

for (const ending of ['commit', 'abort']) {
  for (const throws of [false, true]) {
    test(`withTransaction waits for the ${ending} that its work left under way${throws ? ' as it threw' : ''}`, async (t) => {
      const { producer, run, watch, send, stored } = await simulate(t, { transactionalId: 'id' })
      async function work(via) {
        await send('a', { via })
        watch(via[ending]())
        if (throws) throw new Error('too late')
      }
      const first = watch(producer.withTransaction(work))
      await run(producer.withTransaction((via) => send('next', { via })))
      t.is(first.state, throws ? 'rejected' : 'resolved')
      t.deepEqual(stored(), ending === 'commit' ? ['a', 'next'] : ['next'])
    })
  }
}

test('withTransaction aborts when the commit is refused for a send that its work ignored', async (t) => {
  const { producer, run, send, failure, stored } = await simulate(t, { transactionalId: 'id' })
  await failure(producer.withTransaction((via) => void [send('a', { via }), send('b', { via, partition: 9 })]))
  await run(producer.withTransaction((via) => send('c', { via })))
  t.deepEqual(stored(), ['c'])
})

test('withTransaction waits for its turn no longer than maxBlockMs', async (t) => {
  const { world, producer, run, watch, failure } = await simulate(t, { transactionalId: 'id', maxBlockMs: 1000 })
  const slow = watch(producer.withTransaction(() => world.sleep(5000)))
  t.is((await failure(producer.withTransaction(() => t.fail()))).reason, 'transaction-timeout')
  t.is(slow.state, 'pending')
  await run(slow)
  t.is(await run(producer.withTransaction(() => 'next')), 'next')
})

test("version 2: on a fast cluster, the next transaction's batch leaves the last one's markers 2 ms", async (t) => {
  const { cluster, via, run, send, commitNext } = await transacting(t, '4.4', { world: { latencyMs: [0.1, 0.1] } })
  await run(send('a', { via }))
  await run(via.commit())
  await commitNext('b')
  const gapMs = cluster.requestsOf('Produce').at(-1).atMs - cluster.requestsOf('EndTxn')[0].atMs
  t.true(gapMs > 1.5 && gapMs < 4, `${gapMs} ms`)
})
