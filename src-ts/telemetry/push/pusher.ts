/** Asks a broker which metrics its operator wants, and pushes them at the interval that it gives (KIP-714). */
import type { ProducerMetrics } from '../../../index.js'
import { messageOf } from '../../common/errors.js'
import { SideConnection, type SideConnectionOptions } from '../../network/side-connection.js'
import { ErrorCode, protocolError } from '../../protocol/error-codes.js'
import { ZERO_UUID } from '../../protocol/schema.js'
import { GetTelemetrySubscriptions, PushTelemetry, type Subscription } from '../../protocol/telemetry-messages.js'
import { reportOf, type Baseline } from './report.js'

/** Kafka's own default and least interval. */
const DEFAULT_INTERVAL_MS = 300_000
const MIN_INTERVAL_MS = 100
/** The least time before a new connection is made, after a failure or an empty subscription. */
const RETRY_AFTER_MS = 30_000
/** The broker would refuse every later request for the same reason. */
const FINAL: unknown[] = [ErrorCode.INVALID_REQUEST, ErrorCode.INVALID_RECORD, ErrorCode.UNSUPPORTED_VERSION]
/** These leave the subscription as it is, and the next push may pass. */
const PASSING: number[] = [ErrorCode.THROTTLING_QUOTA_EXCEEDED, ErrorCode.TELEMETRY_TOO_LARGE]

/** What outlives a `disconnect()`, as the producer's counters do. */
export interface PushHistory {
  clientInstanceId?: string
  baseline: Baseline
}

export interface PusherOptions extends SideConnectionOptions {
  history: PushHistory
  transactionalId: string | null
  metrics(): ProducerMetrics
  clusterId(): string | null
  /** The address of a connected broker that takes metrics, if there is one. */
  findBroker(): string | null
}

function intervalOf({ pushIntervalMs }: Subscription): number {
  return pushIntervalMs > 0 ? Math.max(pushIntervalMs, MIN_INTERVAL_MS) : DEFAULT_INTERVAL_MS
}

export class Pusher {
  readonly #options: PusherOptions
  #address: string
  #connection: SideConnection | null = null
  /** The last that a broker gave, if it asks for any metric. */
  #subscription: Subscription | null = null
  /** What the push in flight has counted. A last push follows it, and must not count that again. */
  #inFlight: Baseline | null = null
  #closed: Promise<unknown> = Promise.resolve()
  #stopSleeping: (() => void) | null = null
  #isStopped = false

  constructor(options: PusherOptions, address: string) {
    this.#options = options
    this.#address = address
  }

  /** Pushes for as long as an operator subscribes. Then it resolves with the time to let pass before asking again. */
  async run(): Promise<number> {
    for (;;) {
      try {
        const subscription = await this.#subscribe()
        if (this.#subscription === null) return Math.max(intervalOf(subscription), RETRY_AFTER_MS)
        await this.#pushUntilChanged(subscription)
      } catch (error) {
        if (this.#isStopped) return Infinity
        this.#options.logger.namespace('Telemetry').debug(`Could not push metrics: ${messageOf(error)}`)
        const isFinal = FINAL.includes((error as { code?: unknown }).code)
        if (isFinal) this.#subscription = null
        if (this.#subscription === null) return isFinal ? Infinity : RETRY_AFTER_MS
        this.#hangUp()
        await this.#sleep(Math.max(intervalOf(this.#subscription), RETRY_AFTER_MS))
      } finally {
        if (this.#subscription === null) this.#hangUp()
      }
    }
  }

  /** Writes a last push, without waiting for its reply. Resolves when no socket remains. */
  async stop(): Promise<void> {
    const subscription = this.#isStopped ? null : this.#subscription
    this.#isStopped = true
    this.#stopSleeping?.()
    if (subscription !== null) {
      const { request, baseline } = this.#nextPush(subscription, true)
      if (this.#connection?.tell(PushTelemetry, request)) this.#options.history.baseline = baseline
    }
    this.#hangUp()
    await this.#closed
  }

  async #subscribe(): Promise<Subscription> {
    const { history } = this.#options
    const reply = await this.#connect().ask(GetTelemetrySubscriptions, { clientInstanceId: history.clientInstanceId })
    if (reply.errorCode !== ErrorCode.NONE) throw protocolError(reply.errorCode)
    if (reply.clientInstanceId !== ZERO_UUID) history.clientInstanceId = reply.clientInstanceId
    this.#subscription = reply.requestedMetrics.length > 0 ? reply : null
    return reply
  }

  /** The interval runs from each reply, since the broker refuses a push that comes early. */
  async #pushUntilChanged(subscription: Subscription): Promise<void> {
    const { history, runtime } = this.#options
    // Clients that start together must not push together.
    await this.#sleep(intervalOf(subscription) * (0.5 + runtime.random()))
    for (;;) {
      const connection = this.#connect()
      const { request, baseline } = this.#nextPush(subscription, false)
      this.#inFlight = baseline
      const { errorCode } = await connection.ask(PushTelemetry, request).finally(() => (this.#inFlight = null))
      if (errorCode === ErrorCode.UNKNOWN_SUBSCRIPTION_ID) return
      if (errorCode === ErrorCode.NONE) history.baseline = baseline
      else if (!PASSING.includes(errorCode)) throw protocolError(errorCode)
      await this.#sleep(intervalOf(subscription))
    }
  }

  #nextPush(subscription: Subscription, terminating: boolean) {
    const { history, metrics, runtime, transactionalId } = this.#options
    const resource: Record<string, string> = transactionalId === null ? {} : { transactional_id: transactionalId }
    const since = this.#inFlight ?? history.baseline
    const { payload, baseline } = reportOf(metrics(), subscription, resource, since, runtime.wallMs())
    const { clientInstanceId } = history
    const { subscriptionId } = subscription
    return { request: { clientInstanceId, subscriptionId, terminating, metrics: payload }, baseline }
  }

  /** An idle producer may have no connection, and then the last broker is tried again. */
  #connect(): SideConnection {
    if (this.#isStopped) throw new Error('The producer has disconnected')
    if (this.#connection !== null) return this.#connection
    this.#address = this.#options.findBroker() ?? this.#address
    return (this.#connection = new SideConnection(this.#options, this.#address, this.#options.clusterId()))
  }

  #hangUp(): void {
    if (this.#connection === null) return
    const before = this.#closed
    this.#closed = this.#connection.close().then(() => before)
    this.#connection = null
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      if (this.#isStopped) return resolve()
      const cancel = this.#options.runtime.setTimer(delayMs, resolve)
      this.#stopSleeping = () => resolve(cancel())
    })
  }
}
