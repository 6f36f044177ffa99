/**
 * Starts pushing metrics when a broker offers that, which Kafka does only if it has a receiver for them. It sets no
 * timer: without a subscription, the broker is asked again when the producer next has work of its own.
 */
import type { Network } from '../../network/contract.js'
import type { Pusher, PusherOptions } from './pusher.js'

const GET_TELEMETRY_SUBSCRIPTIONS_KEY = 71
/** Looking through the brokers is too much to do for every request. */
const LOOK_EVERY_MS = 1000

export class MetricsPush {
  readonly #options: PusherOptions
  #pusher: Pusher | null = null
  readonly #nowMs: () => number
  /** Infinity while the pusher runs. */
  #dueAtMs = -Infinity
  #isStopped = false

  constructor(network: Network, nowMs: () => number, options: Omit<PusherOptions, 'findBroker'>) {
    this.#nowMs = nowMs
    this.#options = { ...options, findBroker: () => network.brokerOffering(GET_TELEMETRY_SUBSCRIPTIONS_KEY) }
  }

  poll(nowMs: number): void {
    if (nowMs < this.#dueAtMs || this.#isStopped) return
    const address = this.#options.findBroker()
    this.#dueAtMs = address === null ? nowMs + LOOK_EVERY_MS : Infinity
    if (address === null) return
    this.#pusher ??= new (require('./pusher.js') as typeof import('./pusher.js')).Pusher(this.#options, address)
    void this.#pusher.run().then((restMs) => (this.#dueAtMs = this.#nowMs() + restMs))
  }

  async stop(): Promise<void> {
    this.#isStopped = true
    await this.#pusher?.stop()
  }
}
