/**
 * The life of one connection: dial, negotiate, authenticate, serve, renew the SASL session, close. It is used once; a
 * broker that is dialled again gets a new one.
 */
import { exponentialBackoffMs } from '../common/backoff.js'
import type { Api } from '../protocol/api.js'
import { Metadata, Produce, type MetadataResponse } from '../protocol/messages.js'
import type { Channel, NetworkOptions, RequestHandler, RequestInfo } from './contract.js'
import {
  type Circumstances,
  dialTimeoutError,
  lossError,
  setupTimeoutError,
  silenceHint,
  unfinishedLogin,
  unreadableReplyError,
} from './diagnosis.js'
import type { DroppedWatch } from './dropped-watch.js'
import type { FailureLog } from './failure-log.js'
import type { KnownCluster } from './known-cluster.js'
import type { Negotiator, VersionRanges } from './negotiation.js'
import { Pipeline } from './pipeline.js'
import { authenticate } from './sasl/authenticate.js'
import type { Session } from './sasl/session.js'
import type { StepDown } from './step-down.js'
import { Stopwatch } from './stopwatch.js'
import { Transport } from './transport.js'

const SETUP_TIMEOUT_MS = 10_000
const MAX_SETUP_TIMEOUT_MS = 30_000
/** For this long a connection that has just become ready takes one request, however short its session or idle time. */
const FRESH_MS = 100
/** A set-up takes several turns of the event loop. It gets this many more if its deadline is noticed late each time. */
const SPARE_TURNS = 10
const LATE_MS = 50
/** The Metadata version that KafkaJS sends, so that no old proxy hangs up on it. */
const CONFIRMING_VERSION = 6

/** `draining` waits for the requests in flight, since nothing may share the connection with `renewing`. */
export type Phase = 'dialling' | 'negotiating' | 'authenticating' | 'ready' | 'draining' | 'renewing' | 'closed'

/** What a connection is closed for, if that is more than a passing fault. */
export type Suspicion = 'version-too-new' | 'other-cluster' | 'bad-login' | 'dropped' | null

/** What all connections of one client share. */
export interface Shared {
  readonly options: NetworkOptions
  readonly negotiator: Negotiator
  readonly stepDown: StepDown
  readonly failureLog: FailureLog
  readonly knownCluster: KnownCluster
  lostConnections: number
  /** One promise for each socket that is not yet gone. */
  readonly sockets: Set<Promise<void>>
  /** Whether any broker has answered a request after the set-up. */
  hasWorked: boolean
  /** The time allowed for DNS, TCP and TLS. It is shared, since a link that is slow to one broker is slow to the next. */
  dialLimitMs: number
}

/** The broker that a connection leads to. */
export interface Endpoint {
  readonly nodeId: number
  readonly host: string
  readonly port: number
  readonly address: string
  /** Attempts in a row that did not become ready, and how many of them were lost during ApiVersions. */
  readonly failures: number
  readonly hangUps: number
  readonly hasBeenReady: boolean
  readonly droppedWatch: DroppedWatch
  onReady(): void
  /** Called before the requests in flight are failed. `error` is null if nothing went wrong. */
  onClosed(error: Error | null, phase: Phase, suspicion: Suspicion): void
}

/** The time allowed for the steps after TCP and TLS. `authenticationTimeout` can only lengthen it, as in KafkaJS. */
export function setupTimeoutMs({ client, runtime }: NetworkOptions, failures: number): number {
  const timeoutMs = exponentialBackoffMs(SETUP_TIMEOUT_MS, MAX_SETUP_TIMEOUT_MS, failures + 1, runtime.random)
  return client.authenticationTimeoutMs > SETUP_TIMEOUT_MS
    ? Math.max(timeoutMs, client.authenticationTimeoutMs)
    : timeoutMs
}

export class Connection implements Channel {
  readonly nodeId: number
  readonly address: string
  readonly #endpoint: Endpoint
  readonly #shared: Shared
  readonly #options: NetworkOptions
  readonly #transport: Transport
  readonly #pipeline: Pipeline
  readonly #idle: Stopwatch
  readonly #dialLimitMs: number
  #phase: Phase = 'dialling'
  /** When the step of the set-up or renewal that is under way fails. */
  #stepDeadlineMs: number
  #spareTurns = SPARE_TURNS
  #versions: VersionRanges = new Map()
  #session: Session | null = null
  /** Lets the renewal that is `draining` go on. */
  #onDrained: (() => void) | null = null
  #usedSinceReady = false
  #hasWorked = false
  #opening: Buffer | null = null

  constructor(endpoint: Endpoint, shared: Shared) {
    const { options } = shared
    this.nodeId = endpoint.nodeId
    this.address = endpoint.address
    this.#endpoint = endpoint
    this.#shared = shared
    this.#options = options
    this.#idle = new Stopwatch(options.runtime)
    this.#dialLimitMs = shared.dialLimitMs
    this.#stepDeadlineMs = options.nowMs() + this.#dialLimitMs
    this.#transport = new Transport(endpoint, options.client, options.runtime, {
      onConnect: () => this.#negotiate(),
      onData: (chunk) => {
        if (this.#phase === 'negotiating') this.#opening ??= chunk
        endpoint.droppedWatch.endSilence()
        this.#pipeline.receive(chunk)
      },
      onLost: (loss) => {
        const harmless = this.#phase === 'ready' && this.inFlight === 0
        const isHangUp = loss.kind !== 'timeout' && this.#pipeline.splitter.bufferedBytes === 0
        const willStepDown = isHangUp && shared.stepDown.hungUp(this.#pipeline.unanswered)
        this.#close(harmless ? null : lossError(loss, this.#circumstances()), willStepDown ? 'version-too-new' : null)
      },
    })
    const { gone } = this.#transport
    shared.sockets.add(gone)
    void gone.then(() => shared.sockets.delete(gone))
    const owner = {
      nodeId: this.nodeId,
      address: this.address,
      onProgress: (answered: RequestInfo | null, durationMs: number) => {
        this.#idle.restart()
        if (this.#phase === 'draining') options.wake()
        if (answered?.apiKey === Produce.key) endpoint.droppedWatch.produceAnswered(durationMs)
        if (answered) shared.stepDown.answered(answered)
        if (!answered || !this.#usedSinceReady || this.#hasWorked) return
        this.#hasWorked = shared.hasWorked = true
        shared.failureLog.worked(this.nodeId)
      },
      onUnreadable: (problem: string) =>
        this.#close(unreadableReplyError(problem, this.#opening, this.#circumstances())),
    }
    this.#pipeline = new Pipeline(owner, this.#transport, options)
  }

  /** Whether the set-up is over, even if the connection can take no request just now. */
  get isEstablished(): boolean {
    return this.#phase === 'ready' || this.#phase === 'draining' || this.#phase === 'renewing'
  }

  get inFlight(): number {
    return this.#pipeline.inFlight
  }

  get throttledUntilMs(): number {
    return this.#pipeline.throttledUntilMs
  }

  /** What the other side owes an answer to, as a sentence. Null if nothing, or if it has not been reached. */
  get silence(): string | null {
    const at = this.#circumstances()
    if (this.#phase === 'authenticating' || this.#phase === 'renewing') return unfinishedLogin(at)
    const [oldest] = this.#pipeline.unanswered
    return silenceHint(at) ?? (oldest ? `${this.address} has not answered ${oldest.apiName}` : null)
  }

  offers(apiKey: number): boolean {
    return this.isEstablished && this.#versions.has(apiKey)
  }

  versionOf(api: Api<never, unknown>, maxVersion = api.maxVersion): number {
    const range = this.#versions.get(api.key)
    if (!range) return -1
    const ceiling = Math.max(this.#shared.stepDown.ceiling(api.name), range.minVersion)
    const version = Math.min(maxVersion, api.maxVersion, range.maxVersion, ceiling)
    return version >= Math.max(api.minVersion, range.minVersion) ? version : -1
  }

  send<Request, Response>(
    api: Api<Request, Response>,
    version: number,
    request: Request,
    handler: RequestHandler<Response>,
    expectsResponse = true,
  ): void {
    const receiver = api.key === Metadata.key ? this.#checkingCluster(handler) : handler
    this.#pipeline.send(api, version, request, receiver, expectsResponse)
    this.#shared.stepDown.sent(api.name, version, request)
    if (this.#phase === 'ready') this.#usedSinceReady = true
  }

  /** Whether a request may be sent now. Asking closes a connection that is too old, or starts a renewal that is due. */
  prepare(nowMs: number): boolean {
    // A request that followed the others on a dropped connection would share their unknown outcome.
    if (this.#phase !== 'ready' || this.#endpoint.droppedWatch.leftMs < Infinity) return false
    const session = this.#isFresh() ? null : this.#session
    const hasEnded = session !== null && session.leftMs <= 0
    if (this.idleLeftMs() <= 0 || (hasEnded && this.inFlight === 0)) {
      this.close()
      return false
    }
    if (hasEnded || nowMs < this.throttledUntilMs) return false
    if (session?.isRenewalDue) this.#renew(session)
    return this.#phase === 'ready' && this.inFlight < this.#options.maxInFlightRequests
  }

  /** Silence means nothing if no reply is owed, or if the broker has announced a pause. */
  callerGaveUp(): void {
    const { nowMs, wake } = this.#options
    if (!this.isEstablished || this.#pipeline.unanswered.length === 0 || nowMs() < this.throttledUntilMs) return
    this.#endpoint.droppedWatch.callerGaveUp()
    wake()
  }

  /** Infinity unless the connection is idle. */
  idleLeftMs(): number {
    if (this.#phase !== 'ready' || this.inFlight > 0) return Infinity
    return Math.max(this.#options.connectionsMaxIdleMs, this.#usedSinceReady ? 0 : FRESH_MS) - this.#idle.elapsedMs()
  }

  poll(nowMs: number): number {
    const { droppedWatch } = this.#endpoint
    if (nowMs > this.#stepDeadlineMs + LATE_MS && this.#spareTurns-- > 0) this.#stepDeadlineMs = nowMs + LATE_MS
    if (nowMs >= this.#pipeline.deadlineMs) {
      this.#close(this.#pipeline.timeoutError())
    } else if (nowMs >= this.#stepDeadlineMs) {
      this.#close(this.#phase === 'dialling' ? this.#dialTimedOut() : setupTimeoutError(this.#circumstances()))
    } else if (droppedWatch.leftMs <= 0) {
      droppedWatch.replaced()
      const detail = `: its caller gave up, and ${this.address} has said nothing since. Replacing the connection`
      this.#close(this.#pipeline.timeoutError(detail), 'dropped')
    } else if (this.idleLeftMs() <= 0) {
      this.close()
    } else {
      this.#handOverIfDrained()
    }
    return Math.min(this.#pipeline.deadlineMs, this.#stepDeadlineMs, nowMs + droppedWatch.leftMs)
  }

  close(): void {
    this.#close(null)
  }

  /** A Metadata reply from the wrong cluster never reaches the caller, to whom the connection has simply failed. */
  #checkingCluster<Response>(handler: RequestHandler<Response>): RequestHandler<Response> {
    return {
      onResponse: (response) => {
        const error = response && this.#shared.knownCluster.check(response as unknown as MetadataResponse, this.address)
        if (!error) return handler.onResponse(response)
        this.#shared.negotiator.forgetAnswers()
        this.#close(error, 'other-cluster')
        handler.onFailure(error)
      },
      onFailure: (error) => handler.onFailure(error),
      onReleased: () => handler.onReleased?.(),
    }
  }

  #dialTimedOut(): Error {
    const doubledMs = Math.min(2 * this.#dialLimitMs, this.#options.client.maxConnectionTimeoutMs)
    const nextLimitMs = (this.#shared.dialLimitMs = Math.max(this.#shared.dialLimitMs, doubledMs))
    return dialTimeoutError(this.#circumstances(), this.#dialLimitMs, nextLimitMs)
  }

  #isFresh(): boolean {
    return !this.#usedSinceReady && this.#idle.elapsedMs() < FRESH_MS
  }

  #negotiate(): void {
    // A socketFactory may call onConnect more than once.
    if (this.#phase !== 'dialling') return
    this.#beginStep('negotiating')
    this.#options.observer.connectionOpened(this.nodeId)
    try {
      this.#shared.negotiator.negotiate(this, this.#endpoint.hangUps, (result) => {
        if (result instanceof Error) return this.#close(result)
        this.#versions = result
        this.#opening = null
        if (this.#options.client.sasl) void this.#logIn()
        else this.#confirmCluster()
      })
    } catch (error) {
      // The client id is too long to be encoded.
      this.#close(error as Error)
    }
  }

  #beginStep(phase: Phase): void {
    this.#phase = phase
    this.#stepDeadlineMs = this.#options.nowMs() + setupTimeoutMs(this.#options, this.#endpoint.failures)
  }

  async #logIn(): Promise<void> {
    this.#phase = 'authenticating'
    try {
      this.#session = await this.#authenticate()
    } catch (error) {
      return this.#close(error as Error, 'bad-login')
    }
    this.#shared.negotiator.checkIdentity(this, (error) => (error ? this.#close(error) : this.#confirmCluster()))
  }

  /** An address may have passed to another cluster. A bootstrap address, or a broker that cannot check that, is asked for its id. */
  #confirmCluster(): void {
    const { knownCluster, negotiator } = this.#shared
    const version = this.versionOf(Metadata, CONFIRMING_VERSION)
    const mustAsk = knownCluster.hasId && (this.nodeId < 0 || !negotiator.canCheck(this))
    if (!mustAsk || version < 0 || this.#phase === 'closed') return this.#becomeReady()
    this.send(Metadata, version, { topics: [] }, { onResponse: () => this.#becomeReady(), onFailure() {} })
  }

  /** The connection goes on serving until the mechanism has its credentials, which may take a while or fail. */
  #renew(session: Session): void {
    const isServing = (): boolean => this.#phase === 'ready' && this.#session === session
    let hasConnection = false
    const takeConnection = async (): Promise<void> => {
      if (!isServing()) throw new Error('The session no longer needs this renewal')
      hasConnection = true
      this.#phase = 'draining'
      await new Promise<void>((resolve) => {
        this.#onDrained = resolve
        this.#handOverIfDrained()
      })
    }
    session.renewalBegan()
    this.#authenticate(takeConnection, () => hasConnection || isServing()).then(
      (renewed) => {
        this.#session = renewed
        this.#becomeReady()
      },
      (error: Error) => {
        if (hasConnection) this.#close(error)
        else if (isServing()) this.#postponeRenewal(session, error)
      },
    )
  }

  #handOverIfDrained(): void {
    if (this.#phase !== 'draining' || this.inFlight > 0) return
    this.#beginStep('renewing')
    this.#onDrained?.()
  }

  #postponeRenewal(session: Session, error: Error): void {
    const { runtime, logger, client } = this.#options
    session.renewalFailed(runtime.random)
    const message = `Could not renew the SASL session, which serves for ${Math.max(Math.round(session.leftMs), 0)} ms more`
    logger.namespace('Connection')[session.failures === 1 ? 'warn' : 'debug'](`${message}: ${error.message}`, {
      broker: this.address,
      clientId: client.clientId,
    })
  }

  /** Tells the observer how the authentication ended, unless the connection has moved on without it. */
  async #authenticate(takeConnection?: () => Promise<void>, isAwaited = () => true): Promise<Session | null> {
    const { observer, nowMs } = this.#options
    const startedMs = nowMs()
    let succeeded = false
    try {
      const session = await authenticate(this, this.#endpoint, this.#options, takeConnection)
      succeeded = true
      return session
    } finally {
      if (this.#phase !== 'closed' && isAwaited()) {
        observer.authenticated(takeConnection !== undefined, succeeded, nowMs() - startedMs)
      }
    }
  }

  #becomeReady(): void {
    if (this.#phase === 'closed') return
    this.#phase = 'ready'
    this.#stepDeadlineMs = Infinity
    this.#usedSinceReady = false
    this.#idle.restart()
    this.#endpoint.onReady()
    this.#options.wake()
  }

  #close(error: Error | null, suspicion: Suspicion = null): void {
    const phase = this.#phase
    if (phase === 'closed') return
    const reason =
      error ?? lossError({ kind: 'ended' }, { ...this.#circumstances(), stage: 'working', midReply: false })
    this.#phase = 'closed'
    this.#stepDeadlineMs = Infinity
    this.#transport.close(error === null && this.#pipeline.hasUnconfirmedWrites)
    if (phase !== 'dialling') this.#options.observer.connectionClosed(this.nodeId, this.address, error !== null)
    this.#endpoint.onClosed(error, phase, suspicion)
    this.#pipeline.fail(reason)
    this.#onDrained?.()
    this.#options.wake()
  }

  #circumstances(): Circumstances {
    const { host, port, hasBeenReady } = this.#endpoint
    const phase = this.#phase
    const isSettingUp = phase === 'dialling' || phase === 'negotiating' || phase === 'authenticating'
    return {
      host,
      port,
      address: this.address,
      nodeId: this.nodeId,
      ssl: this.#options.client.ssl,
      usesSasl: Boolean(this.#options.client.sasl),
      stage: isSettingUp ? phase : this.#hasWorked ? 'working' : 'unproven',
      isAccepted: this.#transport.isAccepted,
      addressHasWorked: hasBeenReady,
      clusterHasWorked: this.#shared.hasWorked,
      midReply: this.#pipeline.splitter.bufferedBytes > 0,
    }
  }
}
