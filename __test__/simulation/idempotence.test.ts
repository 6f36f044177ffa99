// Sequences, epochs and producer ids: the producer's own retries never lose, double or reorder a record.
import { PartitionSequence } from '../../src-ts/sender/partition-sequence.js'
import {
  NOT_ENOUGH_REPLICAS,
  NOT_LEADER,
  OUT_OF_ORDER,
  POLICY_VIOLATION,
  REQUEST_TIMED_OUT,
  UNKNOWN_PRODUCER,
} from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, simulate, fullStampOf, stampOf, valuesIn } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const carrying = (value) => (exchange) => exchange.batches.some((batch) => valuesIn(batch).includes(value))
const offsetsOf = (results) => results.map(([{ baseOffset }]) => baseOffset)

test.serial('sequences wrap at 2^31, also inside a batch, and order holds across a lost connection', async (t) => {
  // Two thousand million records cannot be sent first, so the partition starts near the end.
  const { restart } = PartitionSequence.prototype
  t.teardown(() => void (PartitionSequence.prototype.restart = restart))
  PartitionSequence.prototype.restart = function (identity) {
    restart.call(this, identity)
    this.take(identity, 2 ** 31 - 4)
  }
  const { cluster, run, all, send, sendApart, stored } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.dropReply())
  const calls = await sendApart(['a', 'b', ['c', 'd'], 'e', 'f'])
  t.is(cluster.batches('orders').length, 6)
  cluster.resetConnections()

  t.deepEqual(offsetsOf(await all([...calls, send('g')])), ['1', '2', '3', '5', '6', '7'])
  t.deepEqual(stored(), ['first', ...'abcdefg'])
  t.deepEqual(
    cluster.batches('orders').map(({ baseSequence }) => baseSequence),
    [2 ** 31 - 4, 2 ** 31 - 3, 2 ** 31 - 2, 2 ** 31 - 1, 1, 2, 3],
  )
})

test('nothing is produced before a producer id has come', async (t) => {
  const { world, cluster, producer, run, send, sent } = await simulate(t, { connected: false })
  const held = cluster.hold('InitProducerId')
  await run(producer.connect())
  const call = send('a')
  const request = await run(held)
  cluster.intercept('InitProducerId', (exchange) => exchange.drop(), ALWAYS)
  await world.advance(1000)
  t.is(request.request.transactionalId, null)
  t.deepEqual(sent(), [])
  request.release()
  await run(call)
  t.like(sent(), [{ producerId: 1000n, producerEpoch: 0, baseSequence: 0, transactional: false }])
})

test('each partition counts its sequences from 0, by records', async (t) => {
  const { cluster, run, send } = await simulate(t, { world: { topics: { orders: 2 } } })
  for (const values of [['a', 'b', 'c'], ['d'], ['e', 'f']]) await run(send(values))
  await run(send('g', { partition: 1 }))
  t.deepEqual(cluster.batches('orders', 0).map(stampOf), ['0:0', '0:3', '0:4'])
  t.deepEqual(cluster.batches('orders', 1).map(stampOf), ['0:0'])
})

test('a thousand sends made before any metadata get their own offsets in call order', async (t) => {
  const { all, send, stored } = await simulate(t, { batchSize: 200 })
  const values = numbered(1000)
  t.deepEqual(offsetsOf(await all(values.map((value) => send(value)))), values)
  t.deepEqual(stored(), values)
})

for (const [fault, act] of Object.entries({
  'is reset': (exchange) => exchange.apply().reset(),
  'falls silent': (exchange) => exchange.dropReply(),
  'closes in mid-reply': (exchange) => exchange.cutReply(),
  'garbles the reply': (exchange) => exchange.garbleReply(),
  'leaves the partition out of the reply': (exchange) => (exchange.apply().response.responses = []),
})) {
  test(`a batch is written once, and reports its offset, when the connection ${fault}`, async (t) => {
    const { cluster, run, send, sent, stored } = await simulate(t)
    await run(send('a'))
    cluster.intercept('Produce', act)
    t.like(await run(send('b')), [{ baseOffset: '1', logAppendTime: '-1' }])
    t.deepEqual(stored(), ['a', 'b'])
    t.is(sent().length, 3)
    t.deepEqual(sent()[2].bytes, sent()[1].bytes)
  })
}

test('no more than five batches of a partition are unanswered, whatever maxInFlightRequests says', async (t) => {
  const { cluster, run, all, send, sendApart, sent, stored } = await simulate(t, { maxInFlightRequests: 50 })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.dropReply())
  const calls = await sendApart(numbered(9))
  t.is(sent().length, 1 + 5)
  await all(calls)
  t.deepEqual(stored(), ['first', ...numbered(9)])
})

test('a sixth batch waits for the first, even when those between them are acknowledged', async (t) => {
  const { world, cluster, run, all, send, sendApart, sent, stored } = await simulate(t, { batchSize: 0 })
  await run(send('first'))
  const heal = cluster.intercept('Produce', (exchange) => exchange.apply().fail(REQUEST_TIMED_OUT), {
    ...ALWAYS,
    when: carrying('0'),
  })
  const calls = [...numbered(9).map((value) => send(value)), ...(await sendApart(['9']))]
  await world.advance(5000)
  t.false(sent().some((batch) => Number(valuesIn(batch)[0]) >= 5))
  heal()
  t.deepEqual(offsetsOf(await all(calls)), numbered(11).slice(1))
  t.deepEqual(stored(), ['first', ...numbered(10)])
})

test("a partition's second batch does not leave before its first is acknowledged", async (t) => {
  const { cluster, all, send, sent, stored } = await simulate(t, { batchSize: 0 })
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_LEADER).delay(200))
  await all(['a', 'b', 'c'].map((value) => send(value)))
  t.deepEqual(sent().flatMap(valuesIn), ['a', 'a', 'b', 'c'])
  t.deepEqual(stored(), ['a', 'b', 'c'])
})

for (const [event, happen] of Object.entries({
  'a change of leader': async ({ world, cluster, producer }) => {
    cluster.moveLeader('orders', 0)
    await world.advance(1500)
    await world.runUntil(producer.partitionsFor('orders'))
    await world.advance(MOMENT_MS)
  },
  'a long idle time': ({ world }) => world.advance(400_000),
})) {
  test(`after ${event} batches go one at a time again, so a broker that forgot cannot reorder them`, async (t) => {
    const simulation = await simulate(t, { world: { brokers: 2 }, batchSize: 0, metadataMaxAge: 1000 })
    const { cluster, run, all, send, stored } = simulation
    await run(send('first'))
    await happen(simulation)
    cluster.forgetProducers()
    const nodeId = cluster.partition('orders', 0).leader
    cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS).delay(200), { nodeId })
    await all(['a', 'b', 'c'].map((value) => send(value)))
    t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
  })
}

test('batches refused only because an earlier one failed are sent again unchanged, oldest first', async (t) => {
  const { cluster, run, all, send, sendApart, sent, stored, logs } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS).delay(200))
  await all(await sendApart(['a', 'b', 'c']))
  t.deepEqual(sent().map(stampOf), ['0:0', '0:1', '0:2', '0:3', '0:1', '0:2', '0:3'])
  t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
  t.false(logs.some((line) => /lost/.test(line)))
})

test('a batch that waits to be retried takes no new records', async (t) => {
  const { cluster, run, all, send, sendApart, sent } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS))
  await all(await sendApart(['a', 'b']))
  t.deepEqual(sent().map(valuesIn), [['first'], ['a'], ['a'], ['b']])
})

test('requests in flight to a leader that loses office end up with the new one, once and in order', async (t) => {
  const { cluster, run, all, send, sendApart, stored } = await simulate(t, { world: { brokers: 3 } })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.apply().hold())
  const calls = await sendApart(numbered(7))
  cluster.stopBroker(1)
  t.deepEqual(offsetsOf(await all(calls)), numbered(8).slice(1))
  t.deepEqual(stored(), ['first', ...numbered(7)])
})

test('a gap that the broker reports restarts the partition under a new producer id, with a warning', async (t) => {
  const { cluster, run, all, send, sendApart, stored, logs } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(OUT_OF_ORDER).delay(200))
  await all(await sendApart(['a', 'b', 'c']))
  t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
  t.deepEqual(cluster.batches('orders').map(fullStampOf), ['1000/0:0', '1001/0:0', '1001/0:1', '1001/0:2'])
  t.is(logs.filter((line) => /^WARN .*lost/.test(line)).length, 1, logs.join('\n'))
})

test('a batch refused for its sequence fails if a later one was written, and is not written after it', async (t) => {
  const { cluster, run, send, sendApart, failure, stored } = await simulate(t)
  await run(send('first'))
  cluster.forgetProducers()
  cluster.intercept('Produce', (exchange) => exchange.fail(OUT_OF_ORDER).delay(200))
  const [overtaken, later] = await sendApart(['a', 'b'])
  t.like(await failure(overtaken), { outcome: 'not-written', code: OUT_OF_ORDER })
  await run(later)
  await run(send('c'))
  t.deepEqual(stored(), ['first', 'b', 'c'])
})

test('a batch with an unanswered attempt is never stamped anew, since that copy can still arrive', async (t) => {
  const { cluster, run, send, sent, failure, stored } = await simulate(t)
  await run(send('first'))
  const held = cluster.hold('Produce')
  cluster.intercept('Produce', (exchange) => exchange.fail(OUT_OF_ORDER))
  t.is((await failure(send('a'))).outcome, 'unknown')
  ;(await held).release()
  await run(send('b'))
  t.deepEqual(stored(), ['first', 'a', 'b'])
  t.deepEqual(sent().map(fullStampOf), ['1000/0:0', '1000/0:1', '1000/0:1', '1001/0:0'])
})

test('UNKNOWN_PRODUCER_ID without a log start offset is retried unchanged', async (t) => {
  const { cluster, run, send, sent } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(UNKNOWN_PRODUCER))
  await run(send('a'))
  t.deepEqual(sent().map(stampOf), ['0:0', '0:1', '0:1'])
})

test('an old broker that has forgotten the producer gets the records again from sequence 0', async (t) => {
  const { cluster, run, all, send, stored } = await simulate(t, { world: { flavour: '2.4' }, batchSize: 0 })
  await run(send('first'))
  cluster.forgetProducers()
  await all(['a', 'b', 'c'].map((value) => send(value)))
  t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
  t.deepEqual(cluster.batches('orders').map(fullStampOf), ['1000/0:0', '1001/0:0', '1001/0:1', '1001/0:2'])
})

test('a batch that may be written is unknown, and not sent anew, once the broker has forgotten', async (t) => {
  const { cluster, run, send, failure, stored } = await simulate(t, { world: { flavour: '2.4' } })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => {
    exchange.apply().fail(REQUEST_TIMED_OUT)
    cluster.forgetProducers()
  })
  t.is((await failure(send('a'))).outcome, 'unknown')
  await run(send('b'))
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('the sequences of an expired batch go to no other, which the broker would take for a duplicate', async (t) => {
  const { cluster, run, send, failure, stored } = await simulate(t, { deliveryTimeoutMs: 5000 })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.apply().delay(8000))
  t.like(await failure(send(['a', 'b'])), { outcome: 'unknown', reason: 'delivery-timeout' })
  t.like(await run(send(['c', 'd'])), [{ baseOffset: '3' }])
  t.deepEqual(stored(), ['first', 'a', 'b', 'c', 'd'])
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '0:1', '1:0'])
})

test('batches behind a refused one are written under a new epoch', async (t) => {
  const { cluster, run, all, send, sendApart, failure, stored } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION).delay(200))
  const [refused, ...rest] = await sendApart(['a', 'b', 'c'])
  t.is((await failure(refused)).outcome, 'not-written')
  await all(rest)
  t.deepEqual(stored(), ['first', 'b', 'c'])
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '1:0', '1:1'])
})

test('a failed batch needs no new epoch if those behind it are written', async (t) => {
  const { cluster, run, send, sendApart, failure, stored } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.apply().fail(-1).delay(200))
  const [failed, later] = await sendApart(['a', 'b'])
  t.is((await failure(failed)).outcome, 'unknown')
  await run(later)
  await run(send('c'))
  t.deepEqual(stored(), ['first', 'a', 'b', 'c'])
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '0:1', '0:2', '0:3'])
})

test('after a bump an idle partition starts from 0, and an unanswered batch keeps its old stamp', async (t) => {
  const { cluster, run, all, send, stored, sent } = await simulate(t, { world: { brokers: 3, topics: { orders: 3 } } })
  await all([0, 1, 2].map((partition) => send('first', { partition })))
  cluster.intercept('Produce', (exchange) => exchange.dropReply(), { nodeId: 3 })
  cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION), { nodeId: 1 })
  const unanswered = send('unanswered', { partition: 2 })
  await run(send('refused', { partition: 0 }).catch(() => {}))
  await run(send('gap', { partition: 0 }))
  await all([unanswered, send('idle', { partition: 1 }), send('next', { partition: 2 })])

  const stampsSentTo = (index) => sent().flatMap((batch) => (batch.partition === index ? [stampOf(batch)] : []))
  t.deepEqual(stampsSentTo(0), ['0:0', '0:1', '1:0'])
  t.deepEqual(stampsSentTo(1), ['0:0', '1:0'])
  t.deepEqual(stampsSentTo(2), ['0:0', '0:1', '0:1', '1:0'])
  t.deepEqual(stored(), ['first', 'gap', 'first', 'idle', 'first', 'unanswered', 'next'])
})

test('a producer that runs out of epochs gets a new id', async (t) => {
  const { cluster, producer, run, send, stored } = await simulate(t, { connected: false })
  cluster.coordinator.firstEpoch = 32766
  await run(producer.connect())
  await run(send('first'))
  cluster.coordinator.firstEpoch = 0
  for (const value of ['a', 'b']) {
    cluster.intercept('Produce', (exchange) => exchange.fail(POLICY_VIOLATION))
    await run(send('refused').catch(() => {}))
    await run(send(value))
  }
  t.deepEqual(stored(), ['first', 'a', 'b'])
  t.like(cluster.batches('orders').at(-1), { producerId: 1001n, baseSequence: 0 })
  t.true(cluster.batches('orders').every(({ producerEpoch }) => producerEpoch >= 0))
})

test('producer ids and offsets above 2^53 keep every digit', async (t) => {
  const { cluster, producer, run, all, send, sent } = await simulate(t, { connected: false })
  cluster.coordinator.nextProducerId = 2n ** 62n + 1n
  await run(producer.connect())
  cluster.intercept('Produce', (exchange) => {
    exchange.apply().response.responses[0].partitionResponses[0].baseOffset = 2n ** 60n + 1n
  })
  t.deepEqual(offsetsOf(await all([send('a'), send('b')])), [`${2n ** 60n + 1n}`, `${2n ** 60n + 2n}`])
  t.is(sent()[0].producerId, 2n ** 62n + 1n)
})

test('error 6 is no proof that nothing was written', async (t) => {
  const { cluster, send, failure, stored } = await simulate(t)
  cluster.intercept('Produce', (exchange) => {
    exchange.apply()
    cluster.moveLeader('orders', 0, -1)
    exchange.fail(NOT_LEADER)
  })
  t.like(await failure(send('a')), { outcome: 'unknown', reason: 'delivery-timeout' })
  t.deepEqual(stored(), ['a'])
})

test('a batch that is compressed sooner does not overtake an earlier one', async (t) => {
  const { all, send, stored } = await simulate(t, { batchSize: 0 })
  const values = numbered(20).map((name, index) => name.padEnd(index % 3 ? 100_000 : 10, '.'))
  await all(values.map((value) => send(value, { compression: 1 })))
  t.deepEqual(stored(), numbered(20))
})

test('a batch that may be written is not stamped anew because the one before it is refused', async (t) => {
  const { cluster, run, send, sendApart, failure, stored } = await simulate(t)
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(19).delay(50))
  cluster.intercept('Produce', (exchange) => {
    cluster.forgetProducers()
    exchange.apply().fail(7)
  })
  const [a, b] = await sendApart(['a', 'b'])
  t.like(await failure(b), { outcome: 'unknown' })
  await run(a)
  t.deepEqual(stored().toSorted(), ['a', 'b', 'first'])
})

test("a plain producer whose id has another's open transaction takes a new id, and later sends are written", async (t) => {
  const INVALID_TXN_STATE = 48
  const { cluster, run, send, sent, failure, stored } = await simulate(t)
  await run(send('a'))
  cluster.intercept('Produce', (exchange) => exchange.fail(INVALID_TXN_STATE))
  t.like(await failure(send('b')), { code: INVALID_TXN_STATE, outcome: 'not-written' })
  await run(send('c'))
  t.deepEqual(stored(), ['a', 'c'])
  t.not(sent().at(-1).producerId, sent()[0].producerId)
})
