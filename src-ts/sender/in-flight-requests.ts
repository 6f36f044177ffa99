/** The Produce requests under way to each broker, and what each broker has shown that it answers. Both senders share it. */
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { Channel, Network } from '../network/contract.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import { Pacer } from './pacer.js'

/** Every broker takes a request of this size. Azure Event Hubs hangs up on one that is a little larger. */
export const SAFE_REQUEST_BYTES = 1_000_000
/** One hang-up may be chance. After this many, the size of the request is taken for the cause. */
export const HANG_UPS_TO_SPLIT = 3

export class BrokerTraffic {
  inFlight = 0
  readonly pacer: Pacer
  answeredAtMs = -Infinity
  /** When a request was last sent with none in flight. */
  busySinceMs = -Infinity
  /** The largest request that the broker is known to read. */
  acceptedBytes = SAFE_REQUEST_BYTES
  /** A request above `acceptedBytes` is in flight. No other is sent behind it, since a hang-up would lose that one too. */
  isProbingSizeLimit = false
  /** The broker has hung up on several batches that made a larger request together, so none is packed that large again. */
  hasHitSizeLimit = false
  /** The connection that was last used. */
  channel: Channel | null = null
  /** The network's `lostConnections` when that connection was first seen. */
  lostConnectionsBefore = 0
  /** Whether batches wait for the connection. */
  isCongested = false
  #hangUps = new WeakMap<ProducerBatch, number>()

  constructor(maxInFlightRequests: number) {
    this.pacer = new Pacer(maxInFlightRequests)
  }

  /** Returns whether the request is larger than any that the broker is known to read. */
  sent(sizeBytes: number, nowMs: number): boolean {
    if (this.inFlight++ === 0) this.busySinceMs = nowMs
    return (this.isProbingSizeLimit = sizeBytes > this.acceptedBytes)
  }

  /** Whether the broker has hung up on a request of this batch alone. Its retry waits for an empty connection, to isolate the cause. */
  hasHungUpOn(batch: ProducerBatch): boolean {
    return batch.sentCount > 0 && this.#hangUps.has(batch)
  }

  /** The broker has hung up on a request. Returns whether its one batch is by now taken to be too large. */
  hungUp(batches: readonly ProducerBatch[], sizeBytes: number, wasLarger: boolean): boolean {
    if (wasLarger && batches.length === 1) {
      const count = (this.#hangUps.get(batches[0]) ?? 0) + 1
      this.#hangUps.set(batches[0], count % HANG_UPS_TO_SPLIT)
      return count === HANG_UPS_TO_SPLIT
    }
    if (wasLarger) this.hasHitSizeLimit = true
    // The broker may have restarted with a lower limit.
    else if (sizeBytes > SAFE_REQUEST_BYTES) this.acceptedBytes = SAFE_REQUEST_BYTES
    // The broker hung up with no large request in flight, so size may not explain the earlier hang-ups either. Forget them.
    else if (!this.isProbingSizeLimit) this.#hangUps = new WeakMap()
    return false
  }

  ended(sizeBytes: number, isAnswered: boolean, nowMs: number): void {
    if (--this.inFlight === 0) this.isProbingSizeLimit = false
    if (!isAnswered) return
    this.answeredAtMs = nowMs
    this.acceptedBytes = Math.max(this.acceptedBytes, sizeBytes)
  }
}

export class InFlightRequests {
  /** When a broker last acknowledged a batch. */
  lastAckAtMs = -Infinity
  readonly #network: Network
  readonly #metadata: ProducerMetadata
  readonly #observer: ProducerObserver
  readonly #maxInFlightRequests: number
  readonly #brokers = new Map<number, BrokerTraffic>()

  constructor(network: Network, metadata: ProducerMetadata, observer: ProducerObserver, maxInFlightRequests: number) {
    this.#maxInFlightRequests = maxInFlightRequests
    this.#network = network
    this.#metadata = metadata
    this.#observer = observer
  }

  to(nodeId: number): BrokerTraffic {
    let traffic = this.#brokers.get(nodeId)
    if (traffic === undefined) this.#brokers.set(nodeId, (traffic = new BrokerTraffic(this.#maxInFlightRequests)))
    return traffic
  }

  /** What has been learned of each broker, by node id. */
  get pacers(): [number, Pacer][] {
    return Array.from(this.#brokers, ([nodeId, { pacer }]) => [nodeId, pacer])
  }

  /** The broker's connection, if it can take a Produce request now. */
  channelTo(nodeId: number): Channel | null {
    const traffic = this.to(nodeId)
    const last = traffic.channel
    let channel = traffic.isProbingSizeLimit ? null : this.#network.channelTo(nodeId)
    if (channel !== null && channel !== last) {
      traffic.channel = channel
      traffic.lostConnectionsBefore = this.#network.lostConnections
    }
    // The brokers may have been wiped while no connection was open, and have given our producer id to someone else.
    // Only metadata can show that, so a connection that follows a lost one carries no batch until an update has come.
    if (channel !== null && this.#metadata.lostConnectionsAtUpdate < traffic.lostConnectionsBefore) {
      if (channel !== last) this.#metadata.endUpdateBackoff()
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
