// A batch that the broker refuses is split, so that a record which is too large or invalid fails only its own call.
import { MESSAGE_TOO_LARGE } from '../support/error-codes.js'
import { ALWAYS, MOMENT_MS, numbered, padded, simulate, stampOf, valuesIn } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const limitedTo = (maxMessageBytes) => ({ topics: { orders: { maxMessageBytes } } })

test('a batch that is too large is split until only the oversized record fails, and flush waits for it all', async (t) => {
  const { cluster, store, producer, run, watch, failure, stored } = await simulate(t, { world: limitedTo(1000) })
  const calls = numbered(60).map((name, index) => {
    const message = { value: padded(name, index === 31 ? 2000 : 100), timestamp: 1000 + index, headers: { name } }
    return watch(producer.send({ topic: 'orders', messages: [message] }))
  })
  await run(producer.flush())
  t.deepEqual(
    calls.map(({ state }) => state),
    numbered(60).map((name) => (name === '31' ? 'rejected' : 'resolved')),
  )
  t.like(await failure(calls[31]), { name: 'KafkaJSProtocolError', type: 'MESSAGE_TOO_LARGE', outcome: 'not-written' })
  t.deepEqual(stored(), numbered(60).toSpliced(31, 1))
  t.deepEqual(
    cluster.records('orders').map(({ timestamp, headers }) => `${timestamp - 1000} ${headers.join()}`),
    stored().map((name) => `${name} name,${name}`),
  )
  t.like(await calls[59], [{ baseOffset: '58' }])
  t.like(store.stats(), { batches: 0, usedBytes: 0 })
  t.is(producer.health().bufferedBytes, 0)
})

test('error 10 that arrives after its batch has expired splits and frees nothing', async (t) => {
  const { world, cluster, store, producer, run, send, sent, failure, stored } = await simulate(t, {
    deliveryTimeoutMs: 2000,
  })
  cluster.intercept('Produce', (exchange) => exchange.fail(MESSAGE_TOO_LARGE).delay(5000))
  for (const call of [send('a'), send('b')]) t.is((await failure(call)).reason, 'delivery-timeout')
  await world.advance(5000)
  await run(send('c'))
  t.deepEqual(sent().map(valuesIn), [['a', 'b'], ['c']])
  t.deepEqual(stored(), ['c'])
  t.is(store.stats().batches, 0)
  t.is(producer.health().bufferedBytes, 0)
})

test('a split keeps the sequences of the batches in flight behind it valid', async (t) => {
  const { world, cluster, run, all, send, sendApart, stored } = await simulate(t, { world: limitedTo(1000) })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.delay(200))
  const calls = numbered(4).map((name) => send(padded(name, 400)))
  await world.advance(MOMENT_MS)
  await all([...calls, ...(await sendApart(['a', 'b']))])
  t.deepEqual(stored(), ['first', ...numbered(4), 'a', 'b'])
  t.deepEqual(cluster.batches('orders').map(stampOf), ['0:0', '0:1', '0:3', '0:5', '0:6'])
})

test('a call that the broker finds too large is cut into batches, in order, at no cost in retries', async (t) => {
  const { run, send, stored } = await simulate(t, { world: limitedTo(1000), retry: { retries: 0 } })
  t.like(await run(send(numbered(50).map((name) => padded(name, 300)))), [{ baseOffset: '0' }])
  t.deepEqual(stored(), numbered(50))
})

test("an oversized record inside a call fails it from there on, and others' calls go through", async (t) => {
  const { run, send, failure, stored } = await simulate(t, { world: limitedTo(1000) })
  const call = send([padded('a', 600), padded('b', 600), padded('huge', 2000), padded('c', 600)])
  const after = send('after')
  const { outcome, results } = await failure(call)
  await run(after)
  t.is(outcome, 'partial')
  t.deepEqual(
    results.map((result) => result.outcome),
    ['written', 'written', 'not-written', 'not-written'],
  )
  t.deepEqual(stored(), ['a', 'b', 'after'])
})

for (const code of [10, 18, 32, 87]) {
  test(`error ${code} for one caller's record in a shared batch fails only that call`, async (t) => {
    const { cluster, all, send, failure, sent, stored } = await simulate(t)
    const when = ({ batches }) => valuesIn(batches[0]).includes('bad')
    cluster.intercept('Produce', (exchange) => exchange.fail(code), { ...ALWAYS, when })
    const [before, bad, ...after] = [send(['a', 'b', 'c']), send('bad'), send(['d', 'e']), send('f')]
    t.like(await failure(bad), { code, outcome: 'not-written' })
    t.like(await all([before, ...after]), [[{ baseOffset: '0' }], [{ baseOffset: '3' }], [{ baseOffset: '5' }]])
    t.deepEqual(stored(), [...'abcdef'])
    t.true(sent().every((batch) => /^(abc)?(bad)?(de)?f?$/.test(valuesIn(batch).join(''))))
  })

  test(`error ${code} after an attempt that was written doubles nothing: the whole is sent again, and recognised`, async (t) => {
    const { cluster, all, send, stored } = await simulate(t)
    cluster.intercept('Produce', (exchange) => exchange.apply().reset())
    cluster.intercept('Produce', (exchange) => exchange.fail(code))
    t.like(await all([send('a'), send('b')]), [[{ baseOffset: '0' }], [{ baseOffset: '1' }]])
    t.deepEqual(stored(), ['a', 'b'])
  })
}

test("an invalid record fails its whole call, in the broker's words", async (t) => {
  const world = { topics: { orders: { compacted: true } } }
  const { producer, run, watch, send, failure, stored } = await simulate(t, { world })
  const messages = [{ key: 'k', value: 'keyed' }, { value: 'keyless' }]
  const [call, other] = [watch(producer.send({ topic: 'orders', messages })), send('other', { key: 'k' })]
  const error = await failure(call)
  t.like(error, { type: 'INVALID_RECORD', outcome: 'not-written' })
  t.regex(error.message, /A compacted topic needs a key/)
  await run(other)
  t.deepEqual(stored(), ['other'])
})

test("with every tenth call's record refused by name, the others cost a few requests and not one each", async (t) => {
  const world = { topics: { orders: { compacted: true } }, latencyMs: [5, 5] }
  const { cluster, run, send, stored } = await simulate(t, { world, deliveryTimeoutMs: 10_000, batchSize: 8000 })
  const isBad = (name) => Number(name) % 10 === 0
  const calls = numbered(2000).map((name) => send(name, { key: isBad(name) ? null : name }))
  const results = await run(Promise.allSettled(calls))
  t.deepEqual(
    stored(),
    numbered(2000).filter((name) => !isBad(name)),
  )
  t.deepEqual(
    results.map(({ value, reason }) => value?.[0].baseOffset ?? `${reason.code} ${reason.outcome}`),
    numbered(2000).map((name, index) => (isBad(name) ? '87 not-written' : `${index - Math.ceil(index / 10)}`)),
  )
  t.true(cluster.requestsOf('Produce').length < 20, `${cluster.requestsOf('Produce').length} requests`)
})

test('a size that the broker has refused is not offered again by the next large call, until a minute has passed', async (t) => {
  const { world, cluster, run, send, sent, stored } = await simulate(t, {
    world: { topics: { orders: { maxMessageBytes: 10_000 } } },
  })
  const values = numbered(300).map((name) => padded(name, 1000))
  async function wireBytesOfCall() {
    const before = sent().length
    await run(send(values))
    return sent()
      .slice(before)
      .reduce((sum, { bytes }) => sum + bytes.length, 0)
  }
  t.true((await wireBytesOfCall()) < 3.3 * 300_000)
  t.true((await wireBytesOfCall()) < 1.1 * 300_000)
  t.deepEqual(stored(), [...numbered(300), ...numbered(300)])
  cluster.topic('orders').config.maxMessageBytes = 1_000_000
  await world.advance(61_000)
  await wireBytesOfCall()
  t.is(sent().at(-1).recordCount, 300)
})

test('the rest of a batch with bad records keep their sequences while an unanswered batch follows', async (t) => {
  const { world, cluster, producer, run, watch, send, sent, stored } = await simulate(t)
  await run(send('first'))
  let requestCount = 0
  cluster.intercept('Produce', (exchange) => (requestCount++ === 0 ? exchange.delay(50) : exchange.reset()), {
    times: 2,
  })
  const farAhead = Date.UTC(2100, 0)
  const calls = ['a', 'bad', 'b', 'worse', 'c'].map((value) =>
    watch(
      producer.send({ topic: 'orders', messages: [{ value, timestamp: value.length > 1 ? farAhead : undefined }] }),
    ),
  )
  await world.advance(MOMENT_MS)
  const later = send('later')
  await run(producer.flush())

  const owners = new Map()
  for (const batch of sent()) {
    valuesIn(batch).forEach((value, index) => {
      const sequence = `${batch.producerEpoch}:${batch.baseSequence + index}`
      t.is(owners.get(sequence) ?? value, value, sequence)
      owners.set(sequence, value)
    })
  }
  t.deepEqual(stored().slice(0, 4), ['first', 'a', 'b', 'c'])
  t.is(calls.map(({ state }) => state).join(), 'resolved,rejected,resolved,rejected,resolved')
  t.not(later.state, 'pending')
})
