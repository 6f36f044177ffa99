/** The known brokers and the choice among them. It keeps no timer for its work: `poll` says when to call again. */
import { KafkaJSProtocolError } from '../common/errors.js'
import { ErrorCode } from '../protocol/error-codes.js'
import { Bootstrap } from './bootstrap.js'
import type { Connection, Shared } from './connection.js'
import type { BrokerAddress, BrokerState, Channel, Network, NetworkOptions } from './contract.js'
import { FailureLog } from './failure-log.js'
import { KnownCluster } from './known-cluster.js'
import { Negotiator } from './negotiation.js'
import { Peer } from './peer.js'
import { StepDown } from './step-down.js'

export class NetworkClient implements Network {
  readonly #options: NetworkOptions
  readonly #shared: Shared
  readonly #bootstrap: Bootstrap
  #peers = new Map<number, Peer>()
  /** When an `anyChannel` that found nothing may find something, if no other event comes first. */
  #anyWantedAtMs = Infinity
  #isClosed = false

  constructor(options: NetworkOptions) {
    this.#options = options
    const logger = options.logger.namespace('Connection')
    const nowMs = (): number => options.nowMs()
    this.#shared = {
      options,
      negotiator: new Negotiator(),
      stepDown: new StepDown(logger, nowMs),
      failureLog: new FailureLog(options),
      knownCluster: new KnownCluster(logger, options),
      sockets: new Set(),
      hasWorked: false,
      dialLimitMs: options.client.connectionTimeoutMs,
      lostConnections: 0,
    }
    this.#bootstrap = new Bootstrap(this.#shared)
  }

  get lostConnections(): number {
    return this.#shared.lostConnections
  }

  get otherCluster(): Network['otherCluster'] {
    const { mismatch, obstacle } = this.#shared.knownCluster
    return mismatch && { mismatch, text: obstacle as string }
  }

  setBrokers(brokers: readonly BrokerAddress[], clusterId: string | null): void {
    if (this.#isClosed) return
    this.#shared.negotiator.setClusterId(clusterId)
    const before = this.#peers
    this.#peers = new Map(brokers.map((broker) => [broker.nodeId, this.#peerFor(broker)]))
    for (const peer of before.values()) if (this.#peers.get(peer.nodeId) !== peer) peer.close()
  }

  addBroker(broker: BrokerAddress): void {
    if (this.#isClosed) return
    const before = this.#peers.get(broker.nodeId)
    const peer = this.#peerFor(broker)
    this.#peers.set(broker.nodeId, peer)
    if (before !== peer) before?.close()
  }

  knows(nodeId: number): boolean {
    return this.#peers.has(nodeId)
  }

  channelTo(nodeId: number): Channel | null {
    const peer = this.#peers.get(nodeId)
    if (!peer) return null
    const nowMs = this.#options.nowMs()
    const connection = peer.usableConnection(nowMs)
    if (!connection) peer.want(nowMs)
    return connection
  }

  anyChannel(): Channel | null {
    if (this.#isClosed) return null
    const nowMs = this.#options.nowMs()
    const peers = [...this.#peers.values()]
    if (peers.length > 1) peers.push(...peers.splice(0, Math.floor(this.#options.runtime.random() * peers.length)))

    let connection = leastLoaded(peers, nowMs)
    if (!connection) {
      nextToDial(peers, nowMs)?.want(nowMs)
      // Until a known broker is ready, the bootstrap connection serves.
      connection = this.#bootstrap.current?.usableConnection(nowMs) ?? null
    }
    if (connection) this.#anyWantedAtMs = Infinity
    else this.#awaitAny(peers, nowMs)
    return connection
  }

  rebootstrap(): void {
    this.#bootstrap.restart()
    this.setBrokers([], null)
    this.#options.wake()
  }

  featureLevel(name: string): number {
    return this.#shared.negotiator.featureLevel(name)
  }

  brokerOffering(apiKey: number): string | null {
    const peers = [...this.#peers.values(), this.#bootstrap.current]
    const offering = peers.filter((peer) => peer?.connection?.offers(apiKey))
    return offering.length === 0
      ? null
      : offering[Math.floor(this.#shared.options.runtime.random() * offering.length)]!.address
  }

  brokerStates(): BrokerState[] {
    return (this.#peers.size > 0 ? [...this.#peers.values()] : this.#bootstrap.tried).map((peer) => peer.state)
  }

  obstacle(nodeId: number | null): string | null {
    if (this.otherCluster !== null) return this.otherCluster.text
    if (nodeId !== null) return this.#peers.get(nodeId)?.obstacle ?? null
    return [...this.#peers.values(), this.#bootstrap].find(({ obstacle }) => obstacle)?.obstacle ?? null
  }

  throttledUntilMs(nodeId: number | null): number {
    const peers = nodeId === null ? [...this.#peers.values()] : [this.#peers.get(nodeId)]
    return Math.max(...peers.map((peer) => peer?.connection?.throttledUntilMs ?? -Infinity))
  }

  callerGaveUp(nodeId: number | null): void {
    const peers = nodeId === null ? [...this.#peers.values(), this.#bootstrap.current] : [this.#peers.get(nodeId)]
    for (const peer of peers) peer?.connection?.callerGaveUp()
  }

  poll(nowMs: number): number {
    if (nowMs >= this.#anyWantedAtMs) {
      this.#anyWantedAtMs = Infinity
      this.anyChannel()
      this.#options.wake()
    }
    let deadlineMs = this.#anyWantedAtMs
    let hasBroker = false
    for (const peer of this.#peers.values()) {
      deadlineMs = Math.min(deadlineMs, peer.poll(nowMs))
      if (peer.connection?.isEstablished) hasBroker = true
    }
    if (hasBroker && !this.#bootstrap.current?.connection?.inFlight) this.#bootstrap.stop()
    return Math.min(deadlineMs, this.#bootstrap.poll(nowMs))
  }

  idleDeadlineMs(): number {
    let leftMs = this.#bootstrap.current?.connection?.idleLeftMs() ?? Infinity
    for (const { connection } of this.#peers.values()) leftMs = Math.min(leftMs, connection?.idleLeftMs() ?? Infinity)
    return this.#options.nowMs() + Math.max(Math.ceil(leftMs), 0)
  }

  async close(): Promise<void> {
    const peers = this.#peers
    this.#isClosed = true
    this.#peers = new Map()
    this.#anyWantedAtMs = Infinity
    this.#bootstrap.stop()
    for (const peer of peers.values()) peer.close()
    await Promise.all(this.#shared.sockets)
  }

  #peerFor(broker: BrokerAddress): Peer {
    const known = this.#peers.get(broker.nodeId)
    if (known?.host === broker.host && known.port === broker.port) return known
    return new Peer(broker, this.#shared, (peer, error) => {
      const isMisled = error instanceof KafkaJSProtocolError && error.code === ErrorCode.REBOOTSTRAP_REQUIRED
      // Another broker can correct the address too, and starting again would cut off the requests that it has.
      if (isMisled && ![...this.#peers.values()].some(({ connection }) => connection)) this.rebootstrap()
      this.#options.onConnectFailure(peer.nodeId, error)
    })
  }

  /**
   * When no known broker can be reached, the bootstrap list is tried as well as they. They are not forgotten, since it
   * may be they that come back.
   */
  #awaitAny(peers: Peer[], nowMs: number): void {
    let atMs = peers.every((peer) => peer.isUnreachable) ? this.#bootstrap.want(nowMs) : Infinity
    for (const peer of [...peers, this.#bootstrap.current]) {
      if (peer && peer.availableAtMs > nowMs) atMs = Math.min(atMs, peer.availableAtMs)
    }
    if (atMs < this.#anyWantedAtMs) this.#options.wake()
    this.#anyWantedAtMs = atMs
  }
}

function leastLoaded(peers: Peer[], nowMs: number): Connection | null {
  let best: Connection | null = null
  for (const peer of peers) {
    const connection = peer.usableConnection(nowMs)
    if (connection?.inFlight === 0) return connection
    if (connection && (!best || connection.inFlight < best.inFlight)) best = connection
  }
  return best
}

/** The one tried longest ago, unless an attempt is under way. An attempt on a broker that has been failing may not end soon. */
function nextToDial(peers: Peer[], nowMs: number): Peer | null {
  let best: Peer | null = null
  for (const peer of peers) {
    if (peer.connection) {
      if (!peer.connection.isEstablished && !peer.isUnreachable) return null
    } else if (nowMs >= peer.availableAtMs && (!best || peer.lastDialMs < best.lastDialMs)) {
      best = peer
    }
  }
  return best
}
