// Only a real refusal turns deduplication off, health() says so, and it comes back when the refusal ends.
import {
  NOT_ENOUGH_REPLICAS,
  POLICY_VIOLATION,
  REQUEST_TIMED_OUT,
  TOPIC_AUTHORIZATION_FAILED,
  UNKNOWN_SERVER_ERROR,
  UNSUPPORTED_FOR_MESSAGE_FORMAT,
} from '../support/error-codes.js'
import { LoginGate } from '../support/login-gate.js'
import { refuseSequences } from '../support/old-format.js'
import { ALWAYS, gapsBetween, numbered, simulate } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'

const OK = { status: 'ok', reasons: [] }
const NOT_DEDUPLICATED = { status: 'degraded', reasons: ['not-deduplicated'] }
const statusOf = (producer) => ({ status: producer.health().status, reasons: producer.health().reasons })
const isSequenced = ({ producerId }) => producerId >= 0n

async function expectDeduplication(t, { cluster, producer, run, send, stored }, topic = 'orders') {
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  await run(send('once', { topic }))
  t.deepEqual(
    stored(topic).filter((name) => name === 'once'),
    ['once'],
  )
  return statusOf(producer)
}

/** `prepare` changes the cluster before the producer first speaks to it. */
async function against(t, prepare, options = {}) {
  const simulation = await simulate(t, { ...options, connected: false })
  prepare(simulation.cluster)
  await simulation.run(simulation.producer.connect())
  return simulation
}

const refuseIds = (cluster) => (cluster.refusesProducerIds = true)

async function sendEverySecond({ world, run, send }, names) {
  for (const name of names) {
    await run(send(name))
    await world.advance(1000)
  }
}

test('a user who is granted Write after a refused send is deduplicated from the next batch on', async (t) => {
  const simulation = await against(t, refuseIds)
  const { cluster, send, failure } = simulation
  const grantWrite = cluster.intercept('Produce', (exchange) => exchange.fail(TOPIC_AUTHORIZATION_FAILED), ALWAYS)
  t.is((await failure(send('refused'))).outcome, 'not-written')
  grantWrite()
  cluster.refusesProducerIds = false
  t.deepEqual(await expectDeduplication(t, simulation), OK)
})

test('a user who is granted Write is deduplicated even if the first requests for an id then fail', async (t) => {
  const simulation = await against(t, refuseIds)
  const { cluster, send, failure } = simulation
  cluster.intercept('Produce', (exchange) => exchange.fail(TOPIC_AUTHORIZATION_FAILED))
  await failure(send('refused'))
  cluster.refusesProducerIds = false
  cluster.intercept('InitProducerId', (exchange) => exchange.reset())
  cluster.intercept('InitProducerId', (exchange) => exchange.fail(UNKNOWN_SERVER_ERROR))
  t.deepEqual(await expectDeduplication(t, simulation), OK)
})

for (const [refusal, prepare] of Object.entries({
  'refuses producer ids': refuseIds,
  'has no InitProducerId': (cluster) => (cluster.behaviour.maxVersions.InitProducerId = -1),
})) {
  test(`health() is degraded on a cluster that ${refusal}, with one warning however often it is asked`, async (t) => {
    const simulation = await against(t, prepare)
    await sendEverySecond(simulation, numbered(100))
    t.deepEqual(statusOf(simulation.producer), NOT_DEDUPLICATED)
    t.deepEqual(simulation.stored(), numbered(100))
    t.is(simulation.logs.length, 1, simulation.logs.join('\n'))
  })
}

for (const [fault, act] of Object.entries({
  'its reply is lost': (exchange) => exchange.apply().reset(),
  'it is written and then timed out': (exchange) => exchange.apply().fail(REQUEST_TIMED_OUT),
})) {
  test(`without a producer id, a batch fails as unknown when ${fault}, unless idempotent is false`, async (t) => {
    const { cluster, newProducer, run, send, failure, stored } = await against(t, refuseIds)
    cluster.intercept('Produce', act)
    t.like(await failure(send('once')), { outcome: 'unknown', reason: 'not-deduplicated' })
    const via = newProducer({ idempotent: false })
    await run(via.connect())
    cluster.intercept('Produce', act)
    await run(send('twice', { via }))
    t.deepEqual(stored(), ['once', 'twice', 'twice'])
  })
}

test('a producer that asked for no deduplication is healthy without it', async (t) => {
  const { producer, run, send } = await against(t, refuseIds, { idempotent: false })
  await run(send('a'))
  t.deepEqual(statusOf(producer), OK)
})

test('a refused id is asked for again about every 30 s, and used once it is given', async (t) => {
  const simulation = await against(t, refuseIds)
  const { cluster } = simulation
  await sendEverySecond(simulation, numbered(130))
  const gaps = gapsBetween(cluster.requestsOf('InitProducerId'))
  t.true(gaps.length >= 2 && gaps.every((gapMs) => gapMs > 20_000 && gapMs < 45_000), `gaps of ${gaps} ms`)
  cluster.refusesProducerIds = false
  await sendEverySecond(simulation, numbered(46))
  t.deepEqual(await expectDeduplication(t, simulation), OK)
})

test('sends do not wait for the routine repeat of a request for an id, nor fail with it', async (t) => {
  const { world, cluster, run, send } = await against(t, refuseIds)
  await run(send('first'))
  cluster.intercept('InitProducerId', (exchange) => exchange.fail(UNKNOWN_SERVER_ERROR), ALWAYS)
  for (const name of numbered(70)) {
    const call = send(name)
    await world.advance(1000)
    t.is(call.state, 'resolved')
  }
  t.true(cluster.requestsOf('InitProducerId').length > 1)
})

test('an id that comes while an unsequenced batch is being retried lets nothing overtake that batch', async (t) => {
  const simulation = await against(t, refuseIds, { batchSize: 0 })
  const { world, cluster, run, all, send, stored } = simulation
  await run(send('first'))
  const heal = cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS), ALWAYS)
  cluster.refusesProducerIds = false
  const calls = []
  for (const name of numbered(50)) {
    calls.push(send(name))
    await world.advance(1000)
  }
  heal()
  await all(calls)
  t.deepEqual(stored(), ['first', ...numbered(50)])
  t.deepEqual(await expectDeduplication(t, simulation), OK)
})

for (const [fault, act] of Object.entries({
  'error -1': (exchange) => exchange.fail(UNKNOWN_SERVER_ERROR),
  'an error that has no meaning there': (exchange) => exchange.fail(POLICY_VIOLATION),
  'a busy coordinator': (exchange) => exchange.fail(14),
  'a reset connection': (exchange) => exchange.reset(),
  'a reply without an id': (exchange) => (exchange.apply().response.producerId = -1n),
})) {
  test(`ten requests for an id that meet ${fault} do not turn deduplication off`, async (t) => {
    const simulation = await against(t, (cluster) => cluster.intercept('InitProducerId', act, { times: 10 }))
    t.deepEqual(await expectDeduplication(t, simulation), OK)
    t.true(simulation.sent().every(isSequenced))
  })
}

for (const side of ['brokersRefuse', 'providerThrows']) {
  test(`logins that fail while the id is awaited do not turn deduplication off (${side})`, async (t) => {
    const gate = new LoginGate()
    const options = { world: { sasl: gate.broker }, client: { sasl: gate.client } }
    const simulation = await simulate(t, { ...options, connected: false })
    const { world, cluster, producer, run, send, sent } = simulation
    await run(producer.connect())
    cluster.intercept('InitProducerId', (exchange) => {
      gate[side] = true
      void world.sleep(1500).then(() => (gate[side] = false))
      exchange.reset()
      cluster.resetConnections()
    })
    await run(send('first'))
    t.true(gate.failedCount > 0)
    t.deepEqual(await expectDeduplication(t, simulation), OK)
    t.true(sent().every(isSequenced))
  })
}

test('records for which no id ever comes expire unsent, and the requests for one are paced', async (t) => {
  const prepare = (cluster) => cluster.intercept('InitProducerId', (x) => x.fail(UNKNOWN_SERVER_ERROR), ALWAYS)
  const { cluster, send, failure, sent } = await against(t, prepare, { deliveryTimeoutMs: 20_000 })
  t.like(await failure(send('a')), { reason: 'delivery-timeout', outcome: 'not-written' })
  t.deepEqual(sent(), [])
  t.true(cluster.requestsOf('InitProducerId').length < 50)
})

/** "orders" keeps an old message format until `upgrade()`, and "audit" a new one. */
async function withOldFormat(t, options = {}) {
  const simulation = await simulate(t, { world: { flavour: '2.8', topics: { orders: 2, audit: 1 } }, ...options })
  const when = ({ batches }) => batches.some((batch) => batch.topic === 'orders' && isSequenced(batch))
  const refuse = (exchange) => refuseSequences(exchange, 'orders')
  return { ...simulation, upgrade: simulation.cluster.intercept('Produce', refuse, { ...ALWAYS, when }) }
}

test('a topic with an old message format is written without sequences, and other topics keep theirs', async (t) => {
  const simulation = await withOldFormat(t, { batchSize: 0, retry: { retries: 1 } })
  const { all, send, sent, stored, logs } = simulation
  const places = [{}, { partition: 1 }, { topic: 'audit' }]
  await all(numbered(5).flatMap((name) => places.map((place) => send(name, place))))
  t.deepEqual([stored(), stored('audit')], [[...numbered(5), ...numbered(5)], numbered(5)])
  t.is(logs.filter((line) => /duplicat/.test(line)).length, 1, logs.join('\n'))
  t.true(sent().every((batch) => batch.topic === 'orders' || isSequenced(batch)))
  await simulation.world.advance(1000)
  t.deepEqual(statusOf(simulation.producer), NOT_DEDUPLICATED)
})

test('a topic with an old message format keeps its order through retries', async (t) => {
  const { cluster, run, all, send, stored } = await withOldFormat(t, { batchSize: 0 })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS).delay(200))
  await all(numbered(5).map((name) => send(name)))
  t.deepEqual(stored(), ['first', ...numbered(5)])
})

test('a topic whose message format is upgraded is deduplicated again', async (t) => {
  const simulation = await withOldFormat(t)
  await sendEverySecond(simulation, numbered(70, 'old-'))
  simulation.upgrade()
  await sendEverySecond(simulation, numbered(330, 'new-'))
  t.deepEqual(simulation.stored(), [...numbered(70, 'old-'), ...numbered(330, 'new-')])
  t.deepEqual(await expectDeduplication(t, simulation), OK)
})

test('error 43 for batches that are pipelined loses and reorders none of them', async (t) => {
  const { cluster, run, all, send, sendApart, stored } = await simulate(t, { world: { flavour: '2.8' } })
  await run(send('first'))
  cluster.intercept('Produce', (exchange) => (refuseSequences(exchange, 'orders'), exchange.delay(200)), ALWAYS)
  await all(await sendApart(numbered(5)))
  t.deepEqual(stored(), ['first', ...numbered(5)])
})

test('with idempotent: true an old message format is an error', async (t) => {
  const { send, failure, sent } = await withOldFormat(t, { idempotent: true })
  const error = await failure(send('a'))
  t.deepEqual([error.code ?? error.cause.code, error.outcome], [UNSUPPORTED_FOR_MESSAGE_FORMAT, 'not-written'])
  t.true(sent().every(isSequenced))
})

test('a transaction never drops its sequences for an old message format', async (t) => {
  const { producer, send, failure, sent } = await withOldFormat(t, { transactionalId: 'checkout' })
  await failure(producer.withTransaction((via) => send('a', { via })))
  t.deepEqual(sent().map(isSequenced), [true])
})

test('error 43 for a batch without sequences is final', async (t) => {
  const { cluster, send, failure, sent } = await simulate(t)
  cluster.intercept('Produce', (exchange) => exchange.fail(UNSUPPORTED_FOR_MESSAGE_FORMAT), ALWAYS)
  const error = await failure(send('a'))
  t.deepEqual([error.code ?? error.cause.code, error.outcome], [UNSUPPORTED_FOR_MESSAGE_FORMAT, 'not-written'])
  t.deepEqual(sent().map(isSequenced), [true, false])
})

test('a batch that was refused without a sequence gets one, once an id is granted', async (t) => {
  const options = { connected: false, world: { topics: { orders: 2 } } }
  const { world, cluster, producer, run, send, stored } = await simulate(t, options)
  cluster.refusesProducerIds = true
  await run(producer.connect())
  const refuse = (exchange) => exchange.fail(NOT_ENOUGH_REPLICAS, (_topic, partition) => partition === 0)
  const heal = cluster.intercept('Produce', refuse, ALWAYS)
  const call = send('a')
  await world.advance(1000)
  cluster.refusesProducerIds = false
  await world.advance(31_000)
  await run(send('b', { partition: 1 }))
  await world.advance(1000)
  heal()
  cluster.intercept('Produce', (exchange) => exchange.apply().reset())
  await run(call)
  t.deepEqual(stored(), ['a', 'b'])
})
