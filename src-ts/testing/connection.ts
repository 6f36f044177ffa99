/**
 * A broker's end of one connection, over any transport. Like Kafka it takes one request at a time, and it still works
 * through those that had arrived when the client went away.
 */
import { decodeRequest, encodeResponse, FrameSplitter, peekRequestHeader } from '../protocol/frames.js'
import { Code } from './codes.js'
import { Exchange, type ExchangeConnection } from './exchange.js'
import { APIS, SERVICES } from './handlers/index.js'
import { SaslSession } from './sasl-session.js'
import type { ClusterState } from './state.js'
import { warnUnsupportedApi } from './unsupported.js'

/** What carries the connection's bytes. */
export interface Wire {
  write(bytes: Buffer): void
  /** Closes after what was written. */
  end(): void
  reset(): void
  /** `window` has changed from or to 0. */
  windowChanged(): void
}

/** The cluster, as its connections see it. */
interface ConnectionHost extends ClusterState {
  readonly connections: Set<BrokerConnection>
  readonly objections: string[]
  serve(exchange: Exchange): void
}

export class BrokerConnection implements ExchangeConnection {
  readonly session: SaslSession
  /** How many more bytes the broker will read. */
  window = Infinity
  repliesAreLost = false
  /** Its broker has stopped, and what it held will never be applied. */
  abandoned = false
  /** Whether the client can still be written to. */
  open = true
  private readonly splitter = new FrameSplitter()
  /** What a transport delivered beyond the window. */
  private unread: Buffer[] = []
  private readonly timers = new Set<() => void>()
  /** What is on its way to the client, oldest first. */
  private readonly onLink: (() => void)[] = []
  private busy = false
  private pumping = false
  private hungUp = false
  private activeAtMs: number

  constructor(
    readonly cluster: ConnectionHost,
    readonly nodeId: number,
    readonly id: number,
    private readonly wire: Wire,
  ) {
    this.session = new SaslSession(cluster.sasl, cluster.clock)
    this.activeAtMs = cluster.clock.monotonicMs()
  }

  /** Keeps the chunk. */
  receive(chunk: Buffer): void {
    if (this.hungUp) return
    if (chunk.length > this.window) this.unread.push(chunk.subarray(this.window))
    const taken = chunk.length > this.window ? chunk.subarray(0, this.window) : chunk
    this.window -= taken.length
    if (this.window === 0) this.wire.windowChanged()
    this.splitter.push(taken)
    this.pump()
  }

  /** The transport has closed. */
  clientLeft(): void {
    this.open = false
    this.pump()
  }

  setWindow(bytes: number): void {
    this.window = bytes
    for (const chunk of this.unread.splice(0)) this.receive(chunk)
    this.wire.windowChanged()
  }

  send(frame: Buffer): void {
    this.activeAtMs = this.cluster.clock.monotonicMs()
    if (this.open && !this.repliesAreLost) this.overLink(() => this.wire.write(frame))
  }

  /** The request under way is done with. */
  readNext(pauseMs: number): void {
    if (pauseMs > 0) return this.after(pauseMs, () => this.readNext(0))
    this.busy = false
    this.pump()
  }

  after(delayMs: number, callback: () => void): void {
    if (this.abandoned) return
    const cancel = this.cluster.clock.setTimer(delayMs, () => {
      this.timers.delete(cancel)
      callback()
    })
    this.timers.add(cancel)
  }

  close(): void {
    if (this.hangUp()) this.overLink(() => this.wire.end())
  }

  reset(): void {
    const wasOnLink = this.onLink.splice(0).length > 0
    if (this.hangUp() || wasOnLink) this.wire.reset()
  }

  abandon(): void {
    this.abandoned = true
    for (const cancel of this.timers) cancel()
    this.reset()
  }

  /** Each timer delivers the oldest arrival, so the order holds when the broker's `linkMs` changes. */
  private overLink(arrive: () => void): void {
    const { linkMs } = this.cluster.node(this.nodeId)
    if (linkMs === 0 && this.onLink.length === 0) return arrive()
    this.onLink.push(arrive)
    this.after(linkMs, () => this.onLink.shift()?.())
  }

  /** Discards the requests that wait. Returns whether the transport is still to be closed. */
  private hangUp(): boolean {
    const wasOpen = this.open
    this.open = false
    this.hungUp = true
    this.unread = []
    return wasOpen
  }

  private pump(): void {
    if (this.pumping) return
    this.pumping = true
    try {
      for (let frame = this.nextFrame(); frame; frame = this.nextFrame()) {
        const exchange = this.takeUp(frame)
        if (!exchange) continue
        this.busy = true
        this.cluster.serve(exchange)
      }
    } finally {
      this.pumping = false
    }
    if (!this.open && !this.busy && this.unread.length === 0) this.cluster.connections.delete(this)
  }

  private nextFrame(): Buffer | null {
    if (this.busy || this.hungUp) return null
    this.splitter.maxFrameBytes = this.cluster.behaviour.maxRequestBytes
    try {
      return this.splitter.next()
    } catch (error) {
      return this.object((error as Error).message)
    }
  }

  /** Null for a request that has been dealt with here. */
  private takeUp(frame: Buffer): Exchange | null {
    const { behaviour, clock } = this.cluster
    if (clock.monotonicMs() - this.activeAtMs > behaviour.maxIdleMs) {
      this.reset()
      return null
    }
    this.activeAtMs = clock.monotonicMs()
    try {
      const header = peekRequestHeader(frame)
      const service = SERVICES.get(header.apiKey)
      if (!service) return this.object(warnUnsupportedApi(header.apiKey))
      const objection = this.session.objectionTo(service.name)
      if (objection) return this.object(objection)
      if (header.apiVersion <= behaviour.maxVersions[service.name]) {
        return new Exchange(this, service, header, decodeRequest(service.api, frame) as never)
      }
      if (service.name !== 'ApiVersions') return this.object(`${service.name} ${header.apiVersion} is not advertised`)
      if (header.apiVersion > behaviour.resetsAboveApiVersions) this.reset()
      else this.refuseApiVersions(header.correlationId)
      return null
    } catch (error) {
      return this.object((error as Error).message)
    }
  }

  private refuseApiVersions(correlationId: number): void {
    const { maxVersions, release } = this.cluster.behaviour
    const range = { apiKey: APIS.ApiVersions.key, minVersion: 0, maxVersion: maxVersions.ApiVersions }
    const response = { errorCode: Code.UNSUPPORTED_VERSION, apiKeys: release >= 2.4 ? [range] : [] }
    this.send(Buffer.concat(encodeResponse(APIS.ApiVersions, 0, correlationId, response).chunks))
  }

  /** Kafka closes the connection without a word. Here a test can learn why. */
  private object(reason: string): null {
    this.cluster.objections.push(reason)
    this.close()
    return null
  }
}
