/** `connect()` and `disconnect()`, which may be repeated and may overlap, and the session that lies between them. */
import { disconnectedError } from '../common/failure.js'
import { Options } from '../config/options.js'
import { PRODUCER_EVENTS } from '../telemetry/events.js'
import { Telemetry } from '../telemetry/telemetry.js'
import type { SessionOptions } from './assembly.js'
import type { Session } from './session.js'

export class KafkaProducer {
  readonly telemetry: Telemetry
  readonly #options: SessionOptions
  #session: Session | null = null
  /** Resolves when the session before this one has told its callers. A closed session still refuses calls, a turn later. */
  #earlierCalls: Promise<void> | null = null
  #connected: Promise<void> = Promise.resolve()
  #hasProducerId: Promise<void> | null = null
  /** Settles when every `disconnect` so far has ended. Null while none is under way. */
  #disconnecting: Promise<unknown> | null = null

  constructor(options: Omit<SessionOptions, 'telemetry'>) {
    const { client, logger, runtime } = options
    this.telemetry = new Telemetry({
      clientId: client.clientId,
      logger: logger.namespace('Producer'),
      runtime,
      gauges: () => this.session.gauges(),
    })
    this.#options = { ...options, telemetry: this.telemetry }
  }

  /** The latest, which may be closed or not yet connected. */
  get session(): Session {
    return (this.#session ??= this.#createSession())
  }

  /** Throws unless calls are being accepted. */
  open(): Session {
    this.session.checkOpen()
    return this.session
  }

  async connect(given: unknown): Promise<void> {
    const isBackground = new Options(given, this.#options.logger).flag('background', false)
    if (this.#disconnecting !== null) {
      await this.#disconnecting
      // Another `disconnect` came after this call.
      if (this.#disconnecting !== null) throw disconnectedError()
    }
    if (this.#session?.state === 'closed') {
      this.#earlierCalls = this.flush()
      this.#session = null
    }
    const { session } = this
    if (isBackground && (session.state === 'new' || session.state === 'connecting')) {
      const { checkClient } = require('../network/preflight.js') as typeof import('../network/preflight.js')
      checkClient(this.#options.client, this.#options.logger)
      this.#connected = Promise.resolve()
      this.#hasProducerId = null
      session.connectInBackground(() => this.telemetry.emit(PRODUCER_EVENTS.CONNECT))
      return this.telemetry.checkHealth()
    }
    if (isBackground) return
    // The producer goes on trying in the background, whatever comes of this call.
    if (session.isConnectingInBackground) return session.connect()
    if (session.state === 'new') {
      this.#connected = session.connect()
      this.#hasProducerId = null
    }
    try {
      await this.#connected
      this.telemetry.emit(PRODUCER_EVENTS.CONNECT)
      this.telemetry.checkHealth()
      if (this.#options.settings.idempotent === true) await (this.#hasProducerId ??= session.acquireProducerId())
    } catch (error) {
      // A background connect() that came meanwhile goes on trying, and keeps the sends that it has accepted.
      if (!session.isConnectingInBackground) await session.close(session.state === 'closing' ? null : 0)
      this.telemetry.checkHealth()
      throw error
    }
  }

  /** Resolves when every call made so far has settled, and its caller has heard. */
  async flush(): Promise<void> {
    await Promise.all([this.#earlierCalls, this.#session?.flush()])
  }

  async disconnect(given: unknown): Promise<void> {
    const timeoutMs = new Options(given, this.#options.logger).durationMs('timeoutMs', 0)
    const closed = this.#close(timeoutMs)
    const allClosed = Promise.allSettled([this.#disconnecting, closed]).then(() => {
      if (this.#disconnecting === allClosed) this.#disconnecting = null
    })
    this.#disconnecting = allClosed
    await closed
    this.#options.writeFailures.throwIfAny()
  }

  /** Most of the package lies behind this, so a program that never uses its producer does not load it. */
  #createSession(): Session {
    const loaded = require('./session.js') as { Session: typeof Session }
    return new loaded.Session(this.#options)
  }

  async #close(timeoutMs: number | undefined): Promise<void> {
    const { client, runtime, interceptors } = this.#options
    const startedAtMs = runtime.monotonicMs()
    await this.#session?.close(timeoutMs ?? null)
    // A session that had closed before may have refused a write() since, which this disconnect() is to report.
    await this.flush()
    const leftMs = timeoutMs === undefined ? client.requestTimeoutMs : startedAtMs + timeoutMs - runtime.monotonicMs()
    await interceptors?.close(runtime, leftMs)
    this.telemetry.emit(PRODUCER_EVENTS.DISCONNECT)
    this.telemetry.checkHealth()
  }
}
