// A reply may be as large as its request could need, and no larger.
import test from 'ava'
import { AddPartitionsToTxn, EndTxn, Metadata, SaslAuthenticate } from '../../src-ts/protocol/messages.js'
import { numbered, simulate } from '../support/simulate.js'
import { scriptedNetwork, send as ask } from '../support/wire/scripted-network.js'
import { apis, vectors } from '../support/wire/vectors.js'

const lengthOf = (sizeBytes) => Buffer.from(sizeBytes.toString(16).padStart(8, '0'), 'hex')
const many = (count, entry) => Array.from({ length: count }, () => entry)
const holder = { transactionalId: 'id', producerId: 1n, producerEpoch: 0 }

/** What the handler of one request is told of this reply. */
function outcomeOf(api, request, response) {
  const { socket, channel } = scriptedNetwork().connect()
  const call = ask(channel, api, request)
  socket.reply(response)
  return { response: call.responses[0], error: call.errors[0]?.message }
}

test('a 90 MB reply to a small request of any API is refused at its first four bytes', (t) => {
  for (const api of apis) {
    const { socket, channel } = scriptedNetwork().connect()
    const { value, version } = vectors.find((one) => one.api === api && one.side === 'request' && !one.full)
    const call = ask(channel, api, value, { version })
    socket.emit('data', lengthOf(90_000_000))
    t.regex(call.errors[0].message, new RegExp(`to ${api.name}: a frame claims 90000000 bytes`))
    t.true(socket.destroyed)
  }
})

test('a large reply to no request is refused', (t) => {
  const { socket } = scriptedNetwork().connect()
  socket.emit('data', lengthOf(2_000_000))
  t.true(socket.destroyed)
})

for (const [excess, spoil] of Object.entries<any>({
  '90 MB': (exchange) => exchange.garbleReply(() => lengthOf(90_000_000)),
  '5,000 topics': ({ response }) => response.responses.push(...many(5000, { name: '' })),
  '5,000 record errors': ({ response }) =>
    (response.responses[0].partitionResponses[0].recordErrors = many(5000, { batchIndex: 0 })),
  '5,000 brokers in a tagged field': ({ response }) =>
    (response.nodeEndpoints = many(5000, { nodeId: 1, host: '', port: 1 })),
})) {
  test(`a Produce reply of ${excess} for one record costs a connection, and the record is written once`, async (t) => {
    const { cluster, logs, run, send, stored } = await simulate(t)
    cluster.intercept('Produce', (exchange) => spoil(exchange.apply()))
    await run(send('a'))
    t.deepEqual(stored(), ['a'])
    t.regex(logs.join('\n'), /unreadable reply from \S+ to Produce: .*(the limit is|the request could need)/)
  })
}

test('a Produce reply may give an error for each of 10,000 records', async (t) => {
  const { cluster, send, failure } = await simulate(t)
  cluster.intercept('Produce', (exchange) => {
    const batchIndexErrorMessage = 'No key'.padEnd(300, '!')
    const recordErrors = numbered(10_000).map((_, batchIndex) => ({ batchIndex, batchIndexErrorMessage }))
    Object.assign(exchange.fail(87).response.responses[0].partitionResponses[0], { recordErrors })
  })
  t.like(await failure(send(numbered(10_000))), { code: 87, outcome: 'not-written' })
})

test('Metadata may list 250,000 partitions, but only if a topic was asked for', (t) => {
  const partitionsOf = (count) => ({ topics: [{ partitions: many(count, { partitionIndex: 0, leaderId: 1 }) }] })
  const orders = { topics: [{ name: 'orders' }] }
  t.is(outcomeOf(Metadata, orders, partitionsOf(250_000)).response.topics[0].partitions.length, 250_000)
  t.regex(outcomeOf(Metadata, orders, partitionsOf(270_000)).error, /270000 entries is more than the request/)
  t.regex(outcomeOf(Metadata, { topics: [] }, partitionsOf(20_000)).error, /20000 entries is more than the request/)
})

test("a transaction's reply may list as many partitions as its request did", (t) => {
  const asking = (count) => ({ ...holder, topics: [{ name: 'orders', partitions: many(count, 0) }] })
  const reply = { results: [{ name: 'orders', results: many(5000, { partitionIndex: 0 }) }] }
  t.is(outcomeOf(AddPartitionsToTxn, asking(5000), reply).response.results[0].results.length, 5000)
  t.regex(outcomeOf(AddPartitionsToTxn, asking(1), reply).error, /5000 entries is more than the request/)
})

test('a reply is judged by its own request, not by one ahead of it', (t) => {
  const { socket, channel } = scriptedNetwork().connect()
  const calls = [ask(channel, Metadata), ask(channel, EndTxn, { ...holder, committed: true })]
  socket.reply()
  socket.emit('data', lengthOf(2_000_000))
  t.like(calls, [{ responses: [{ errorCode: 0 }] }, { errors: [{ name: 'KafkaJSConnectionError' }] }])
})

test("a broker's error text is cut to 1,024 bytes, and the fields after it are still read", (t) => {
  const reply = { errorMessage: 'x'.repeat(30_000), sessionLifetimeMs: 7n }
  const { response } = outcomeOf(SaslAuthenticate, { authBytes: Buffer.alloc(0) }, reply)
  t.like(response, { errorMessage: 'x'.repeat(1024), sessionLifetimeMs: 7n })
})
