import { EventEmitter, once } from 'node:events'
import { connect, createServer, getDefaultAutoSelectFamily, setDefaultAutoSelectFamily } from 'node:net'
import { createServer as createTlsServer } from 'node:tls'
import test from 'ava'
import { serverNameOf } from '../../src-ts/network/dial.js'
import { ErrorCode } from '../../src-ts/protocol/error-codes.js'
import { EndTxn, Metadata, Produce } from '../../src-ts/protocol/messages.js'
import {
  apiKeys,
  broker,
  produce,
  replyBytes,
  requestReader,
  scriptedNetwork,
  send,
} from '../support/wire/scripted-network.js'

const hostsDialled = (world) => world.sockets.map(({ options }) => options.host)
const states = (world) => world.network.brokerStates().map(({ state }) => state)
const lastFailure = (world) => world.connectFailures.at(-1).error

test('requests are pipelined up to the limit and answered in order', async (t) => {
  const world = scriptedNetwork({ maxInFlightRequests: 2 })
  const { socket, channel } = world.connect()
  const calls = [send(channel), send(channel)]
  t.is(world.network.channelTo(1), null)

  world.wakes = 0
  socket.reply({ clusterId: 'first' })
  t.true(world.wakes > 0)
  t.is(world.network.channelTo(1), channel)
  socket.reply({ clusterId: 'second' })
  await world.advance()
  t.like(calls, [
    { responses: [{ clusterId: 'first' }], releases: 1 },
    { responses: [{ clusterId: 'second' }], releases: 1 },
  ])
  t.is(world.poll(), Infinity)
  t.deepEqual(world.logs, [])
})

test('a version is the highest that both sides speak', (t) => {
  const ranges = [
    { apiKey: Produce.key, minVersion: 0, maxVersion: 99 },
    { apiKey: Metadata.key, minVersion: 0, maxVersion: 1 },
    { apiKey: 32_767, minVersion: 0, maxVersion: 0 },
  ]
  const { channel } = scriptedNetwork().connect(1, { apiKeys: ranges })
  t.deepEqual([channel.versionOf(Produce), channel.versionOf(Produce, 11)], [13, 11])
  t.deepEqual([channel.versionOf(Metadata), channel.versionOf(EndTxn)], [-1, -1])
})

test('a request that cannot be encoded throws and leaves the connection as it was', (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  t.throws(() => send(channel, Produce, {}))
  t.is(world.poll(), Infinity)
  const call = send(channel)
  socket.reply()
  t.is(call.responses.length, 1)
})

test('bytes that a stalled socket holds are released only when it has closed', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  Object.assign(socket, { stalled: [], closesAtOnce: false })
  const records = Buffer.alloc(10_000)
  const call = produce(channel, { records })
  t.true(socket.chunks.includes(records))

  await world.advance(30_000)
  t.like(call, { errors: [{ name: 'KafkaJSRequestTimeoutError' }], releases: 0 })
  socket.emit('close')
  socket.stalled.forEach((callback) => callback())
  t.is(call.releases, 1)
})

test('a timeout closes the connection and fails all its requests', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  const first = produce(channel)
  await world.advance(10_000)
  const second = send(channel)
  t.is(world.poll(), 30_000)
  await world.advance(20_000)
  t.like(first.errors[0], { message: 'Request Produce(key: 0, version: 12) timed out', broker: 'broker-1:9092' })
  t.is(second.errors.length, 1)
  t.true(socket.destroyed)
  t.deepEqual(states(world), ['unreachable'])
  const timedOut = world.events.filter(([name]) => name === 'requestFailed').map((event) => event[3])
  t.deepEqual(timedOut, [true, false])
})

test('enforceRequestTimeout: false waits for ever', (t) => {
  const world = scriptedNetwork({ client: { enforceRequestTimeout: false } })
  send(world.connect().channel)
  t.is(world.poll(), Infinity)
})

test('a request without a reply counts as in flight until it is written', async (t) => {
  const world = scriptedNetwork({ maxInFlightRequests: 1 })
  const { socket, channel } = world.connect()
  socket.stalled = []
  const call = produce(channel, { acks: 0 })
  await world.advance()
  t.deepEqual([call.responses, world.network.channelTo(1)], [[], null])
  socket.stalled.pop()()
  t.deepEqual(call, { responses: [null], errors: [], releases: 1 })
  t.is(world.network.channelTo(1), channel)
})

test('a write that the end of the socket cuts short is not a success', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  socket.stalled = []
  const call = produce(channel, { acks: 0 })
  socket.destroy()
  socket.stalled.pop()()
  await world.advance()
  t.deepEqual([call.responses, call.errors.length], [[], 1])
})

test('replies to acks=0 are discarded', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  const calls = [produce(channel, { acks: 0 }), send(channel), produce(channel, { acks: 0 })]
  await world.advance()
  for (let i = 0; i < 3; i++) socket.reply({ clusterId: 'c' })
  t.like(calls, [{ responses: [null] }, { responses: [{ clusterId: 'c' }] }, { responses: [null] }])
  t.false(socket.destroyed)
})

test('a throttled connection pauses, and its requests get that much longer', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  produce(channel)
  produce(channel)
  socket.reply({ throttleTimeMs: 500 })
  t.is(world.poll(), 30_500)
  t.is(world.network.channelTo(1), null)
  t.is(world.poll(), 500)
  world.wakes = 0
  await world.advance(500)
  t.true(world.wakes > 0)
  t.is(world.network.channelTo(1), channel)
})

test('an old version is not paused for, since the broker has already waited', (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  produce(channel, { version: 5 })
  socket.reply({ throttleTimeMs: 500 })
  t.is(world.network.channelTo(1), channel)
})

for (const [fault, bytesFor, message] of [
  ['a wrong correlation id', (request) => replyBytes({ ...request, correlationId: 9 }), /correlation id is 9, not 1/],
  ['an impossible length', () => Buffer.from('7fffffff', 'hex'), /claims 2147483647 bytes/],
  ['a negative length', () => Buffer.from('ffffffff', 'hex'), /claims -1 bytes/],
  ['a body too short', () => Buffer.from('000000060000000100ff', 'hex'), /broker-1:9092 to Metadata: a field needs 4/],
  ['its end missing', (request) => replyBytes(request).subarray(0, 9), /^Closed connection in the middle of a reply$/],
]) {
  test(`a reply with ${fault} closes only that connection`, (t) => {
    const world = scriptedNetwork()
    const other = world.connect(2)
    const { socket, channel } = world.connect(1)
    const call = send(channel)
    socket.emit('data', bytesFor(socket.requests[0]))
    socket.emit('end')
    t.regex(call.errors[0].message, message)
    t.true(call.errors[0].retriable)
    t.deepEqual([socket.destroyed, other.socket.destroyed], [true, false])
  })
}

test('a close with nothing in flight is no error', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  socket.emit('end')
  t.deepEqual([world.logs, world.connectFailures, states(world), world.poll()], [[], [], ['idle'], Infinity])
  t.deepEqual(world.events.at(-1), ['connectionClosed', 1, 'broker-1:9092', false])

  const late = send(channel)
  t.deepEqual(late.errors, [])
  await world.advance()
  t.like(late, { errors: [{ message: 'Closed connection' }], releases: 1 })
})

test('reconnecting backs off from 50 ms to 1 s, and only while the broker is wanted', async (t) => {
  const world = scriptedNetwork()
  world.network.addBroker(broker(1))
  world.network.channelTo(1)
  const waits = []
  for (let i = 0; i < 7; i++) {
    world.socket.refuse()
    t.is(world.poll(), Infinity)
    world.network.channelTo(1)
    waits.push(world.poll() - world.nowMs)
    t.is(world.sockets.length, i + 1)
    await world.advance(waits.at(-1))
  }
  t.deepEqual(waits, [50, 100, 200, 400, 800, 1000, 1000])
  t.like(lastFailure(world), { name: 'KafkaJSConnectionError', code: 'ECONNREFUSED', broker: 'broker-1:9092' })
  t.regex(lastFailure(world).message, /^Connection error: connect ECONNREFUSED\. .*advertised\.listeners/)
  t.like(world.logs, [
    { namespace: 'Connection', label: 'ERROR', log: { retryCount: 0, retryTime: 50 } },
    { namespace: 'Connection', label: 'DEBUG', log: { retryCount: 1, retryTime: 100 } },
  ])
  t.deepEqual(states(world), ['unreachable'])
  world.socket.accept()
  t.deepEqual(states(world), ['ready'])
})

test('connectionTimeout covers the dial, and the setup timeout the rest', async (t) => {
  const world = scriptedNetwork()
  world.network.anyChannel()
  await world.advance(1000)
  t.is(lastFailure(world).message, 'Connection timeout')

  world.network.anyChannel()
  await world.advance(50)
  world.socket.options.onConnect()
  t.is(world.poll() - world.nowMs, 20_000)
  await world.advance(20_000)
  t.regex(
    lastFailure(world).message,
    /^Connection timeout\. seed:9092 accepted the connection, but did not answer ApiV/,
  )
  t.true(world.socket.destroyed)
})

test('a dial gets ten more turns of an event loop that is blocked past its timeout', async (t) => {
  const world = scriptedNetwork()
  world.network.anyChannel()
  for (let turn = 0; turn < 10; turn++) await world.advance(1100)
  t.deepEqual(world.connectFailures, [])
  await world.advance(1100)
  t.is(lastFailure(world).message, 'Connection timeout')
})

test('a refused ApiVersions is asked again in the version that the broker lists, or in version 0', (t) => {
  for (const [listed, version] of [
    [[{ apiKey: 18, minVersion: 0, maxVersion: 2 }], 2],
    [[], 0],
  ]) {
    const world = scriptedNetwork()
    world.network.anyChannel()
    world.socket.options.onConnect()
    t.is(world.socket.reply({ errorCode: ErrorCode.UNSUPPORTED_VERSION, apiKeys: listed }, 0).apiVersion, 3)
    t.is(world.socket.reply({ apiKeys }).apiVersion, version)
    t.truthy(world.network.anyChannel())
  }
})

test('a refusal of ApiVersions whose body cannot be read is asked again in version 0, without a word', (t) => {
  const world = scriptedNetwork()
  world.network.anyChannel()
  world.socket.options.onConnect()
  world.socket.requests.shift()
  // Length, correlation id and error 35, then a count of one byte where version 0 has four.
  world.socket.emit('data', Buffer.from('00000007' + '00000000' + '0023' + '01', 'hex'))
  t.is(world.socket.reply({ apiKeys }).apiVersion, 0)
  t.truthy(world.network.anyChannel())
  t.deepEqual([world.logs, world.sockets.length], [[], 1])
})

test('hang-ups on ApiVersions lead to version 0, unless the cluster has answered a higher one', async (t) => {
  const versionsTried = async (world) => {
    const versions = []
    world.network.addBroker(broker(2))
    for (let i = 0; i < 3; i++) {
      world.network.channelTo(2)
      world.socket.options.onConnect()
      versions.push(world.socket.requests[0].apiVersion)
      world.socket.refuse('ECONNRESET')
      await world.advance(1000)
    }
    return versions
  }
  t.deepEqual(await versionsTried(scriptedNetwork()), [3, 3, 0])
  const world = scriptedNetwork()
  world.connect(1)
  t.deepEqual(await versionsTried(world), [5, 3, 3])
})

test('a broker that is not the one expected sends the client back to the bootstrap list', (t) => {
  const world = scriptedNetwork()
  world.network.anyChannel()
  world.socket.accept()
  world.network.setBrokers([broker(1), broker(2)], 'cluster')
  world.network.channelTo(2)
  const { apiVersion, body } = world.socket.accept({ errorCode: ErrorCode.REBOOTSTRAP_REQUIRED })
  t.like({ apiVersion, ...body }, { apiVersion: 5, clusterId: 'cluster', nodeId: 2, clientSoftwareName: 'kafkawire' })
  t.like(lastFailure(world), { code: 129, retriable: true })
  t.is(world.network.channelTo(1), null)

  world.nowMs += 50
  world.network.anyChannel()
  t.deepEqual(hostsDialled(world), ['seed', 'broker-2', 'seed'])
  t.like(world.socket.accept().body, { clusterId: null, nodeId: -1 })
})

test('features come from the reply with the highest epoch', (t) => {
  const world = scriptedNetwork()
  const features = (finalizedFeaturesEpoch, maxVersionLevel) => ({
    finalizedFeaturesEpoch,
    finalizedFeatures: [{ name: 'transaction.version', maxVersionLevel, minVersionLevel: 0 }],
  })
  world.connect(1, features(9n, 2))
  world.connect(2, features(8n, 1))
  t.deepEqual([world.network.featureLevel('transaction.version'), world.network.featureLevel('other')], [2, 0])
})

test('seeds are tried in list order, wrapping round', async (t) => {
  const world = scriptedNetwork({ client: { brokers: ['a:1', '[::1]:2', ' c:3'] } })
  for (let i = 0; i < 4; i++) {
    world.network.anyChannel()
    await world.advance(i === 3 ? 50 : 0)
    world.socket.refuse()
  }
  t.deepEqual(hostsDialled(world), ['a', '::1', 'c', 'a'])
  t.like(world.connectFailures, [{ nodeId: -1 }, { nodeId: -2, error: { broker: '[::1]:2' } }, { nodeId: -3 }])
  t.deepEqual(states(world), ['unreachable', 'unreachable', 'unreachable'])
})

test('a brokers function is called for each new seed, and new addresses do not escape the backoff', async (t) => {
  let calls = 0
  const world = scriptedNetwork({ client: { brokers: async () => [`host-${++calls}:9092`] } })
  world.network.anyChannel()
  world.network.anyChannel()
  await world.advance()
  world.socket.refuse()
  world.network.anyChannel()
  await world.advance(49)
  t.deepEqual(hostsDialled(world), ['host-1'])
  await world.advance(1)
  t.deepEqual(hostsDialled(world), ['host-1', 'host-2'])
})

test('a bad brokers option is reported, later, as not worth retrying', async (t) => {
  for (const [brokers, name, problem] of [
    [null, 'KafkaJSNonRetriableError', 'brokers should not be null'],
    [[], 'KafkaJSNonRetriableError', 'brokers array is empty'],
    [['a:1', 7], 'KafkaJSNonRetriableError', 'broker at index 1 is invalid "number"'],
    [() => [''], 'KafkaJSNonRetriableError', 'broker at index 0 is invalid "string"'],
    ['a:1', 'KafkaJSNonRetriableError', 'brokers should be an array of "host:port" strings, not of type string'],
    [['u:pw@a:1'], 'KafkaJSConnectionError', 'broker at index 0 is not a single "host:port" or "[IPv6 address]:port"'],
  ]) {
    const world = scriptedNetwork({ client: { brokers } })
    world.network.anyChannel()
    t.deepEqual(world.connectFailures, [])
    await world.advance()
    t.like(lastFailure(world), { name, message: `Failed to connect: ${problem}`, retriable: false })
  }
})

test('a brokers function that never answers times out', async (t) => {
  const world = scriptedNetwork({ client: { brokers: () => new Promise(() => {}) } })
  world.network.anyChannel()
  await world.advance(world.poll())
  t.like(lastFailure(world), { message: 'Failed to connect: "config.brokers" did not answer in time', retriable: true })
})

test('the bootstrap connection serves until a broker is ready, and closes once idle', (t) => {
  const world = scriptedNetwork()
  world.network.anyChannel()
  const seed = world.socket
  seed.accept()
  world.network.setBrokers([broker(1)], 'cluster')
  const channel = world.network.anyChannel()
  t.is(channel.nodeId, -1)
  send(channel)
  world.socket.accept()
  t.is(world.network.anyChannel().nodeId, 1)
  world.poll()
  t.false(seed.destroyed)
  seed.reply()
  world.poll()
  t.true(seed.destroyed)
})

test('any request goes to the least loaded broker', (t) => {
  const world = scriptedNetwork()
  const channels = [1, 2, 3].map((nodeId) => world.connect(nodeId).channel)
  const chosen = (random) => Object.assign(world, { random }).network.anyChannel().nodeId
  t.deepEqual([chosen(0), chosen(0.5), chosen(0.9)], [1, 2, 3])
  for (const index of [0, 0, 1, 2, 2]) send(channels[index])
  t.deepEqual([chosen(0), chosen(0.5), chosen(0.9)], [2, 2, 2])
})

test('the bootstrap list is tried again when no known broker can be reached', (t) => {
  const world = scriptedNetwork()
  world.random = 0
  world.network.setBrokers([broker(1), broker(2)], 'cluster')
  for (let i = 0; i < 3; i++) {
    world.network.anyChannel()
    world.network.anyChannel()
    if (i < 2) world.socket.refuse()
  }
  t.deepEqual(hostsDialled(world), ['broker-1', 'broker-2', 'seed'])
  world.socket.accept()
  t.is(world.network.anyChannel().nodeId, -1)
})

test('a broker that has moved or gone loses its connection', (t) => {
  const world = scriptedNetwork()
  const connections = [1, 2, 3].map((nodeId) => world.connect(nodeId))
  const call = send(connections[1].channel)
  world.network.setBrokers([broker(1), broker(2, 'elsewhere')], 'cluster')
  t.like(connections, [
    { socket: { destroyed: false } },
    { socket: { destroyed: true } },
    { socket: { destroyed: true } },
  ])
  t.like(call.errors, [{ name: 'KafkaJSConnectionClosedError', retriable: true }])
  world.network.channelTo(2)
  t.is(world.socket.options.host, 'elsewhere')
})

test('an idle connection is closed without keeping a poll due', async (t) => {
  const world = scriptedNetwork()
  const { socket } = world.connect()
  t.deepEqual([world.poll(), world.network.idleDeadlineMs()], [Infinity, 540_000])
  await world.advance(540_000)
  t.deepEqual([socket.destroyed, world.network.idleDeadlineMs()], [true, Infinity])
})

test('a connection that grew old while the process was frozen is replaced before use', (t) => {
  const world = scriptedNetwork()
  const { socket } = world.connect()
  Object.assign(world, { nowMs: 100, frozenMs: 600_000 })
  t.is(world.network.channelTo(1), null)
  t.deepEqual([socket.destroyed, world.sockets.length], [true, 2])
})

test('a port that speaks TLS or HTTP, or wants SASL, is named as such', (t) => {
  const messageAfter = (act) => {
    const world = scriptedNetwork()
    world.network.anyChannel()
    world.socket.options.onConnect()
    act(world)
    return world.logs[0].log.message
  }
  const answer = (bytes) => (world) => world.socket.emit('data', bytes)
  t.regex(messageAfter(answer(Buffer.from('15030300020250', 'hex'))), /seed:9092 speaks TLS: set the ssl option/)
  t.regex(messageAfter(answer(Buffer.from('HTTP/1.1 400'))), /Check that seed:9092 is a Kafka listener/)
  const hangUpOnMetadata = (world) => {
    world.socket.reply({ apiKeys })
    // No older version is left to try.
    send(world.network.anyChannel(), Metadata, {}, { version: 6 })
    world.socket.emit('end')
  }
  t.regex(messageAfter(hangUpOnMetadata), /^Closed connection\. .*may need the sasl option/)
})

test('close fails what is in flight, and waits only a second for acks=0 bytes', async (t) => {
  const world = scriptedNetwork()
  const [awaited, unconfirmed] = [world.connect(1), world.connect(2)]
  const call = send(awaited.channel)
  produce(unconfirmed.channel, { acks: 0 })
  await world.advance()
  const closed = world.network.close()
  t.deepEqual([call.errors.length, awaited.socket.destroyed], [1, true])
  t.like(unconfirmed.socket, { ended: true, destroyed: false })
  await world.advance(1000)
  await closed
  t.deepEqual([unconfirmed.socket.destroyed, world.timers.size, world.network.anyChannel()], [true, 0, null])
})

test('a socketFactory socket needs only write, end, unref and on, and is given a copy', async (t) => {
  const events = new EventEmitter()
  const [kept, calls] = [[], []]
  const read = requestReader()
  const socketFactory = ({ onConnect }) => {
    onConnect()
    return {
      on: (name, listener) => void events.on(name, listener),
      end: () => calls.push('end'),
      unref: () => calls.push('unref'),
      write(bytes) {
        kept.push(bytes)
        for (const request of read(bytes))
          if (request.body.acks !== 0) events.emit('data', replyBytes(request, { apiKeys }))
      },
    }
  }
  const world = scriptedNetwork({ client: { socketFactory } })
  world.network.anyChannel()
  const channel = await world.until(() => world.network.anyChannel())
  const records = Buffer.alloc(10_000, 1)
  const sent = [produce(channel, { records }), produce(channel, { acks: 0 })]
  t.deepEqual(sent[0], { responses: [], errors: [], releases: 0 }, 'nothing is called from inside send')
  await world.advance()
  t.like(sent, [
    { responses: [{ throttleTimeMs: 0 }], releases: 1 },
    { responses: [null], releases: 1 },
  ])
  records.fill(2)
  t.true(kept[1].includes(Buffer.alloc(10_000, 1)))
  await world.network.close()
  t.deepEqual(calls, ['end', 'unref'])
})

test('a socketFactory that throws or returns nothing is a failed attempt', async (t) => {
  for (const [socketFactory, message] of [
    [() => JSON.parse('{'), /^Failed to connect: .*JSON/],
    [() => undefined, /^Failed to connect: socketFactory must return a socket$/],
  ]) {
    const world = scriptedNetwork({ client: { socketFactory } })
    world.network.anyChannel()
    t.deepEqual(world.connectFailures, [])
    await world.advance()
    t.regex(lastFailure(world).message, message)
    await world.network.close()
  }
})

/** A server on a real port that answers ApiVersions and then leaves the socket to `serve`. */
async function connectForReal(t, serve, client = {}) {
  const server = createServer((socket) => {
    t.teardown(() => socket.destroy())
    socket.on('error', () => {})
    socket.once('data', (chunk) => {
      socket.write(replyBytes(requestReader()(chunk)[0], { apiKeys }))
      serve(socket)
    })
  })
  t.teardown(() => server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  // The name may also stand for ::1, where nothing listens.
  const world = scriptedNetwork({ real: true, client: { brokers: [`localhost:${server.address().port}`], ...client } })
  return { world, channel: await world.until(() => world.network.anyChannel()) }
}

test('acks=0 bytes reach a real socket though the client closes at once', async (t) => {
  const read = requestReader()
  const received = []
  const { world, channel } = await connectForReal(t, (socket) =>
    socket.on('data', (chunk) => received.push(...read(chunk))),
  )
  const records = Buffer.alloc(4_000_000, 7)
  const call = produce(channel, { acks: 0, records })
  await world.until(() => call.responses.length)
  await world.network.close()
  t.true(received[0].body.topicData[0].partitionData[0].records.equals(records))
  t.is(world.timers.size, 0)
})

for (const [kind, client] of [
  ['our own socket', {}],
  [
    "a socketFactory's net.Socket",
    { socketFactory: ({ host, port, onConnect }) => connect({ host, port }, onConnect) },
  ],
]) {
  test(`close does not hang on a broker that has stopped reading ${kind}`, async (t) => {
    const { world, channel } = await connectForReal(t, (socket) => socket.pause(), client)
    const records = Buffer.alloc(32_000_000)
    // Windows takes one write of any size, so it is the last that stalls.
    const calls = [1, 2, 3].map(() => produce(channel, { acks: 0, records }))
    await world.advance()
    t.is(calls[2].releases, 0)
    const closed = world.network.close()
    await world.advance(1000)
    await closed
    t.deepEqual([calls[2].responses, calls[2].errors.length, calls[2].releases], [[], 1, 1])
  })
}

test("TLS names each broker's own host, and none for an IP address", async (t) => {
  const names = []
  // With no certificate the handshake fails, but only after the name has been seen.
  const server = createTlsServer({ SNICallback: (name, done) => done(null, void names.push(name)) })
  t.teardown(() => server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const world = scriptedNetwork({ real: true, client: { ssl: true } })
  for (const [nodeId, host] of ['127.0.0.1', 'localhost'].entries()) {
    world.network.addBroker({ nodeId, host, port: server.address().port })
    world.network.channelTo(nodeId)
    await world.until(() => world.connectFailures[nodeId])
  }
  t.deepEqual(names, ['localhost'])
})

test('SNI is given only what RFC 6066 allows', (t) => {
  for (const [host, name] of [
    ['broker.test.', 'broker.test'],
    ['Broker-1.TEST', 'broker-1.test'],
    ['bücher.test', 'xn--bcher-kva.test'],
    ['kafka_1', undefined],
    ['-broker.test', undefined],
    ['broker..test', undefined],
    [`${'a'.repeat(64)}.test`, undefined],
    ['127.0.0.1.', undefined],
    ['::1', undefined],
  ]) {
    t.is(serverNameOf(host), name, host)
  }
})

/** The port of a server that accepts connections and says nothing. */
async function silentPort(t) {
  const server = createServer((socket) => t.teardown(() => socket.on('error', () => {}).destroy()))
  t.teardown(() => server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { server, port: server.address().port }
}

test.serial("Node's own autoSelectFamily setting decides whether all of a name's addresses are tried", async (t) => {
  const before = getDefaultAutoSelectFamily()
  t.teardown(() => setDefaultAutoSelectFamily(before))
  for (const setting of [false, true]) {
    setDefaultAutoSelectFamily(setting)
    const asked = []
    // It never answers, so nothing is dialled.
    const lookup = (host, { all }) => void asked.push(Boolean(all))
    const world = scriptedNetwork({ real: true, client: { brokers: ['broker.test:9092'], ssl: { lookup } } })
    world.network.anyChannel()
    await world.until(() => asked.length)
    await world.network.close()
    t.deepEqual(asked, [setting])
  }
})

test('a server that accepts and never finishes the TLS handshake is named', async (t) => {
  const { server, port } = await silentPort(t)
  const world = scriptedNetwork({ real: true, client: { brokers: [`127.0.0.1:${port}`], ssl: true } })
  world.network.anyChannel()
  const [socket] = await once(server, 'connection')
  await once(socket, 'data')
  await world.advance(1000)
  t.regex(lastFailure(world).message, /^Connection timeout\. \S+ accepted the connection, but did not finish the TLS/)
})

test('a path in place of a certificate or key is named, but not quoted', async (t) => {
  const { port } = await silentPort(t)
  for (const name of ['cert', 'key', 'pfx']) {
    const ssl = { [name]: '/etc/kafka/secret.pem' }
    const world = scriptedNetwork({ real: true, client: { brokers: [`127.0.0.1:${port}`], ssl } })
    world.network.anyChannel()
    await world.advance()
    t.regex(lastFailure(world).message, new RegExp(`ssl.${name} takes the contents of a file, but looks like a path`))
    t.notRegex(lastFailure(world).message, /secret/)
  }
})

test('a TLS option that Node refuses is reported without its value', async (t) => {
  const world = scriptedNetwork({
    real: true,
    client: { brokers: ['127.0.0.1:9092'], ssl: { key: 'k', passphrase: 987_654_321 } },
  })
  world.network.anyChannel()
  await world.advance()
  t.regex(lastFailure(world).message, /^Failed to connect: .*passphrase/)
  t.notRegex(lastFailure(world).message, /987/)
})
