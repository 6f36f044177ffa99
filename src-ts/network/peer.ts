/** One broker or bootstrap address: its connection, if it has one, and when it may be dialled again. */
import { exponentialBackoffMs } from '../common/backoff.js'
import { KafkaJSConnectionError, KafkaJSRequestTimeoutError } from '../common/errors.js'
import { Connection, type Endpoint, type Phase, type Shared, type Suspicion } from './connection.js'
import type { BrokerAddress, BrokerState } from './contract.js'
import { DroppedWatch } from './dropped-watch.js'

const RECONNECT_BACKOFF_MS = 50
const MAX_RECONNECT_BACKOFF_MS = 1000

/** Logs a failed attempt, and returns when the next may be made. */
export function backOff(
  { options, failureLog }: Shared,
  { nodeId, address }: { nodeId: number; address?: string },
  error: Error,
  failures: number,
): number {
  const { random } = options.runtime
  const retryTime = exponentialBackoffMs(RECONNECT_BACKOFF_MS, MAX_RECONNECT_BACKOFF_MS, failures, random)
  failureLog.failed(nodeId, error, { broker: address, retryCount: failures - 1, retryTime })
  return options.nowMs() + retryTime
}

export class Peer implements Endpoint {
  readonly nodeId: number
  readonly host: string
  readonly port: number
  readonly address: string
  readonly droppedWatch: DroppedWatch
  connection: Connection | null = null
  failures = 0
  hangUps = 0
  hasBeenReady = false
  /** The last attempt to connect failed, led to another cluster or timed out on a request, and none has succeeded since. */
  isUnreachable = false
  /** Someone asked for a connection during a backoff or a throttle, and must be woken at its end. */
  isWanted = false
  lastDialMs = -Infinity
  #retryAtMs = -Infinity
  /** Why the last attempt to connect failed. Null once one has succeeded. */
  #lastError: Error | null = null
  #hasLoginFailed = false
  readonly #shared: Shared
  readonly #onConnectFailure: (peer: Peer, error: Error) => void

  constructor(
    { nodeId, host, port }: BrokerAddress,
    shared: Shared,
    onConnectFailure: (peer: Peer, error: Error) => void,
  ) {
    this.nodeId = nodeId
    this.host = host
    this.port = port
    this.address = host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
    this.droppedWatch = new DroppedWatch(shared.options.runtime)
    this.#shared = shared
    this.#onConnectFailure = onConnectFailure
  }

  /** The end of the backoff or the throttle. */
  get availableAtMs(): number {
    return this.connection ? this.connection.throttledUntilMs : this.#retryAtMs
  }

  get state(): BrokerState {
    const { nodeId, host, port, connection } = this
    const waiting = this.isUnreachable ? 'unreachable' : connection ? 'connecting' : 'idle'
    return {
      nodeId,
      host,
      port,
      state: connection?.isEstablished ? 'ready' : waiting,
      inFlight: connection?.inFlight ?? 0,
      hasLoginFailed: this.#hasLoginFailed,
    }
  }

  get obstacle(): string | null {
    return this.connection?.silence ?? this.#lastError?.message ?? null
  }

  /** The connection, if it can take a request now. */
  usableConnection(nowMs: number): Connection | null {
    return this.connection?.prepare(nowMs) ? this.connection : null
  }

  /** Dials now if that is needed and allowed, or else arranges to go on when the wait is over. */
  want(nowMs: number): void {
    if (nowMs >= this.availableAtMs) return this.#dialIfClosed(nowMs)
    if (this.isWanted) return
    this.isWanted = true
    this.#shared.options.wake()
  }

  poll(nowMs: number): number {
    if (this.isWanted && nowMs >= this.availableAtMs) {
      this.isWanted = false
      this.#dialIfClosed(nowMs)
      this.#shared.options.wake()
    }
    const deadlineMs = this.connection?.poll(nowMs) ?? Infinity
    return this.isWanted ? Math.min(deadlineMs, this.availableAtMs) : deadlineMs
  }

  inheritBackoff(predecessor: Peer): void {
    this.failures = predecessor.failures
    this.#retryAtMs = predecessor.#retryAtMs
  }

  close(): void {
    const { connection } = this
    this.isWanted = false
    this.connection = null
    connection?.close()
  }

  onReady(): void {
    this.failures = this.hangUps = 0
    this.isUnreachable = this.#hasLoginFailed = false
    this.hasBeenReady = true
    this.#lastError = null
  }

  onClosed(error: Error | null, phase: Phase, suspicion: Suspicion): void {
    const { options } = this.#shared
    const extra = { broker: this.address, clientId: options.client.clientId }
    const hadWorked = phase === 'ready' || phase === 'draining' || phase === 'renewing'
    if (hadWorked && this.connection !== null) this.#shared.lostConnections++
    this.connection = null
    this.droppedWatch.endSilence()
    if (!error) {
      // Only a broker that hangs up as soon as it is dialled is held back by this.
      this.#retryAtMs = this.lastDialMs + RECONNECT_BACKOFF_MS
    } else if (suspicion === 'dropped') {
      // Nothing speaks against the broker itself, so it is dialled again at once.
      options.logger.namespace('Connection').warn(error.message, extra)
    } else if (phase === 'renewing') {
      // A new connection may well succeed, for one if the principal has changed, and will report it if not.
      options.logger
        .namespace('Connection')
        .debug(`Replacing a connection whose session was not renewed: ${error.message}`, extra)
    } else if (suspicion === 'version-too-new' && phase === 'ready') {
      // `StepDown` warns if the version proves to be the cause. Any other cause is logged when the versions run out.
      options.logger.namespace('Connection').debug(error.message, extra)
      this.#retryAtMs = options.nowMs() + RECONNECT_BACKOFF_MS
    } else if (phase === 'ready' || phase === 'draining') {
      this.isUnreachable = error instanceof KafkaJSRequestTimeoutError || suspicion === 'other-cluster'
      this.#retryAtMs = backOff(this.#shared, this, error, 1)
    } else {
      if (phase === 'negotiating' && error instanceof KafkaJSConnectionError) this.hangUps++
      this.isUnreachable = true
      this.#hasLoginFailed = suspicion === 'bad-login'
      this.#lastError = error
      this.#retryAtMs = backOff(this.#shared, this, error, ++this.failures)
      this.#onConnectFailure(this, error)
    }
  }

  #dialIfClosed(nowMs: number): void {
    if (this.connection) return
    this.isWanted = false
    this.lastDialMs = nowMs
    this.connection = new Connection(this, this.#shared)
    this.#shared.options.wake()
  }
}
