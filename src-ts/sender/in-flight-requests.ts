/** The Produce requests under way to each broker, and what each broker has shown that it answers. Both senders share it. */
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { Channel, Network } from '../network/contract.js'
import type { ProducerObserver } from '../telemetry/contract.js'

/** Every broker takes a request of this size. Azure Event Hubs hangs up on one that is a little larger. */
export const SAFE_REQUEST_BYTES = 1_000_000
/** One hang-up may be chance. After this many, the size of the request is taken for the cause. */
export const HANG_UPS_TO_SPLIT = 3

export class BrokerTraffic {
  inFlight = 0
  /** How many requests have ended, with or without an answer. */
  endedCount = 0
  answeredAtMs = -Infinity
  /** The largest request that the broker is known to read. */
  acceptedBytes = SAFE_REQUEST_BYTES
  /** A larger one is in flight. If the broker hangs up on it, whatever followed would be lost too, so nothing does. */
  isProbing = false
  /** The broker has hung up on several batches that made a larger request together, so none is packed that large again. */
  refusesLarge = false
  /** The connection that was last used. */
  channel: Channel | null = null
  /** The network's `lostConnections` when that connection was first seen. */
  lostConnectionsBefore = 0
  /** Whether batches wait for the connection. */
  isCongested = false
  #hangUps = new WeakMap<ProducerBatch, number>()

  /** Returns whether the request is a probe. */
  sent(sizeBytes: number): boolean {
    this.inFlight++
    return (this.isProbing = sizeBytes > this.acceptedBytes)
  }

  /** A large batch that was hung up on goes alone next time, so that another hang-up can be put down to it. */
  mustWaitToGoAlone(batch: ProducerBatch): boolean {
    return this.inFlight > 0 && this.#hangUps.has(batch)
  }

  /** The broker has hung up on a request. Returns whether its one batch is by now taken to be too large. */
  hungUp(batches: readonly ProducerBatch[], sizeBytes: number, wasProbe: boolean): boolean {
    if (wasProbe && batches.length === 1) {
      const count = (this.#hangUps.get(batches[0]) ?? 0) + 1
      this.#hangUps.set(batches[0], count % HANG_UPS_TO_SPLIT)
      return count === HANG_UPS_TO_SPLIT
    }
    if (wasProbe) this.refusesLarge = true
    // The broker may have restarted with a lower limit.
    else if (sizeBytes > SAFE_REQUEST_BYTES) this.acceptedBytes = SAFE_REQUEST_BYTES
    // With no large request about, size was not the cause, and may not have been before.
    else if (!this.isProbing) this.#hangUps = new WeakMap()
    return false
  }

  ended(sizeBytes: number, isAnswered: boolean, nowMs: number): void {
    this.endedCount++
    if (--this.inFlight === 0) this.isProbing = false
    if (!isAnswered) return
    this.answeredAtMs = nowMs
    this.acceptedBytes = Math.max(this.acceptedBytes, sizeBytes)
  }

  /** Whether the broker owes no answer, or has given one since then. */
  isResponsiveSince(sinceMs: number): boolean {
    return this.inFlight === 0 || this.answeredAtMs > sinceMs
  }
}

export class InFlightRequests {
  /** When a broker last acknowledged a batch. */
  lastAckAtMs = -Infinity
  readonly #network: Network
  readonly #metadata: ProducerMetadata
  readonly #observer: ProducerObserver
  readonly #brokers = new Map<number, BrokerTraffic>()

  constructor(network: Network, metadata: ProducerMetadata, observer: ProducerObserver) {
    this.#network = network
    this.#metadata = metadata
    this.#observer = observer
  }

  to(nodeId: number): BrokerTraffic {
    let traffic = this.#brokers.get(nodeId)
    if (traffic === undefined) this.#brokers.set(nodeId, (traffic = new BrokerTraffic()))
    return traffic
  }

  /** The broker's connection, if it can take a Produce request now. */
  channelTo(nodeId: number): Channel | null {
    const traffic = this.to(nodeId)
    const last = traffic.channel
    let channel = traffic.isProbing ? null : this.#network.channelTo(nodeId)
    if (channel !== null && channel !== last) {
      traffic.channel = channel
      traffic.lostConnectionsBefore = this.#network.lostConnections
    }
    // The brokers may have been wiped while no connection was open, and have given our producer id to someone else.
    // Only metadata can show that, so a connection that follows a lost one carries no batch until an update has come.
    if (channel !== null && this.#metadata.lostConnectionsAtUpdate < traffic.lostConnectionsBefore) {
      this.#metadata.requestUpdateOnce()
      channel = null
    }
    const isCongested = channel === null
    // An update for other topics, or a rebootstrap, can have dropped this leader from the brokers.
    if (isCongested && !this.#network.knows(nodeId)) this.#metadata.requestUpdate()
    if (last !== null && isCongested !== traffic.isCongested) {
      traffic.isCongested = isCongested
      this.#observer.queueSizeChanged(last.address, Number(isCongested))
    }
    return channel
  }
}
