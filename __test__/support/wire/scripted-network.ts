// A NetworkClient on sockets and clocks that the test moves by hand.
import { EventEmitter } from 'node:events'
import { setImmediate } from 'node:timers/promises'
import { createLogger, logLevel } from '../../../src-ts/common/logger.js'
import { NetworkClient } from '../../../src-ts/network/client.js'
import { decodeRequest, encodeResponse, FrameSplitter, peekRequestHeader } from '../../../src-ts/protocol/frames.js'
import { Metadata, Produce } from '../../../src-ts/protocol/messages.js'
import { Agenda } from '../virtual-loop.js'
import { apis } from './vectors.js'

export const apiKeys = apis.map(({ key, minVersion, maxVersion }) => ({ apiKey: key, minVersion, maxVersion }))

export const broker = (nodeId, host = `broker-${nodeId}`) => ({ nodeId, host, port: 9092 })

export const replyBytes = ({ api, apiVersion, correlationId }, response = {}, version = apiVersion) =>
  Buffer.concat(encodeResponse(api, version, correlationId, response).chunks)

/** Returns the function that is given a client's bytes, and gives back the requests that they complete. */
export function requestReader() {
  const splitter = new FrameSplitter()
  return (chunk) => {
    const requests = []
    splitter.push(Buffer.from(chunk))
    for (let frame; (frame = splitter.next());) {
      const header = peekRequestHeader(frame)
      const api = apis.find(({ key }) => key === header.apiKey)
      requests.push({ ...header, api, body: decodeRequest(api, frame) })
    }
    return requests
  }
}

export class ScriptedSocket extends EventEmitter {
  /** Those not yet answered. */
  requests = []
  chunks = []
  /** While this is an array, write callbacks wait in it. */
  stalled = null
  /** Whether `destroy` is followed by `close`. */
  closesAtOnce = true
  ended = false
  destroyed = false
  private read = requestReader()

  constructor(public options) {
    super()
  }

  write(chunk, callback) {
    this.chunks.push(chunk)
    this.requests.push(...this.read(chunk))
    if (callback && this.stalled) this.stalled.push(callback)
    else if (callback) process.nextTick(callback)
  }

  cork() {}
  uncork() {}

  end() {
    this.ended = true
  }

  destroy() {
    if (!this.destroyed && this.closesAtOnce) process.nextTick(() => this.emit('close'))
    this.destroyed = true
  }

  /** Answers the oldest request, and returns it. */
  reply(response = {}, version = undefined) {
    const request = this.requests.shift()
    this.emit('data', replyBytes(request, response, version))
    return request
  }

  /** Connects and answers ApiVersions. */
  accept(response = {}) {
    this.options.onConnect()
    return this.reply({ apiKeys, ...response })
  }

  refuse(code = 'ECONNREFUSED') {
    this.emit('error', Object.assign(new Error(`connect ${code}`), { code }))
  }
}

/** `client` and `options` override settings. With `real`, sockets are Node's own; the clocks never are. */
export function scriptedNetwork({ client = {}, real = false, ...options } = {}) {
  const timers = new Agenda()
  const world = {
    nowMs: 0,
    /** Time that only the wall clock has seen, as in a frozen process. */
    frozenMs: 0,
    random: 0.5,
    wakes: 0,
    timers,
    sockets: [],
    logs: [],
    events: [],
    connectFailures: [],
    network: null,

    get socket() {
      return world.sockets.at(-1)
    },

    poll: () => world.network.poll(world.nowMs),

    /** Lets promises and deferred callbacks run, then moves the clock and polls. */
    async advance(ms = 0) {
      await setImmediate()
      world.nowMs += ms
      for (let timer; (timer = timers.takeDue(world.nowMs));) timer()
      world.poll()
      await setImmediate()
    },

    /** Waits for real input or threads. */
    async until(check) {
      for (let result; ; await setImmediate()) if ((result = check())) return result
    },

    /** Makes a broker known and ready. */
    connect(nodeId = 1, response = {}) {
      world.network.addBroker(broker(nodeId))
      world.network.channelTo(nodeId)
      world.socket.accept(response)
      return { socket: world.socket, channel: world.network.channelTo(nodeId) }
    },
  }
  const record =
    (name) =>
    (...args) =>
      world.events.push([name, ...args])
  const dial = (dialOptions) => {
    world.sockets.push(new ScriptedSocket(dialOptions))
    return world.socket
  }
  world.network = new NetworkClient({
    client: {
      brokers: ['seed:9092'],
      clientId: 'test',
      ssl: null,
      sasl: null,
      socketFactory: null,
      connectionTimeoutMs: 1000,
      maxConnectionTimeoutMs: 1000,
      authenticationTimeoutMs: 10_000,
      reauthenticationThresholdMs: 10_000,
      requestTimeoutMs: 30_000,
      enforceRequestTimeout: true,
      ...client,
    },
    maxInFlightRequests: 5,
    connectionsMaxIdleMs: 540_000,
    runtime: {
      monotonicMs: () => world.nowMs,
      wallMs: () => 1_700_000_000_000 + world.nowMs + world.frozenMs,
      random: () => world.random,
      setTimer: (delayMs, callback) => timers.add(world.nowMs + delayMs, callback),
      defer: (callback) => process.nextTick(callback),
      dial: real ? undefined : dial,
    },
    logger: createLogger(logLevel.DEBUG, () => (entry) => world.logs.push(entry)),
    observer: new Proxy({}, { get: (_, name) => record(name) }),
    nowMs: () => world.nowMs,
    wake: () => world.wakes++,
    onConnectFailure: (nodeId, error) => world.connectFailures.push({ nodeId, error }),
    clusterId: null,
    onClusterReplaced() {},
    ...options,
  })
  return world
}

/** Sends a request, and returns the record of what its handler is told. */
export function send(channel, api = Metadata, request = {}, { version = channel.versionOf(api), reply = true } = {}) {
  const call = { responses: [], errors: [], releases: 0 }
  const handler = {
    onResponse: (response) => call.responses.push(response),
    onFailure: (error) => call.errors.push(error),
    onReleased: () => call.releases++,
  }
  channel.send(api, version, request, handler, reply)
  return call
}

export function produce(channel, { acks = -1, records = Buffer.alloc(10), version = 12 } = {}) {
  const request = { acks, timeoutMs: 1000, topicData: [{ name: 'orders', partitionData: [{ index: 0, records }] }] }
  return send(channel, Produce, request, { version, reply: acks !== 0 })
}
