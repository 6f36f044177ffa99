/**
 * A producer from one `connect()` to its `disconnect()`. Connections, metadata, batches and producer ids live and end
 * with it, so connecting again starts clean. When it has closed, every call has settled and no handle remains.
 */
import type { ClusterSnapshot, Logger, PartitionInfo, SendFailure } from '../../index.js'
import {
  KafkaJSError,
  KafkaJSNonRetriableError,
  KafkaJSServerDoesNotSupportApiKey,
  isRetriable,
  messageOf,
} from '../common/errors.js'
import { disconnectedError, errorOf, exhaustion, finalFailure, type Failure } from '../common/failure.js'
import { Scheduler } from '../common/scheduler.js'
import type { Lookup } from '../metadata/lookup.js'
import { CHECK_TOPIC, lookupFailure, unaskableFailure } from '../metadata/topic-failure.js'
import { ErrorCode } from '../protocol/error-codes.js'
import type { Gate, SendPath } from '../calls/send-path.js'
import type { Gauges, Wait } from '../telemetry/contract.js'
import { MetricsPush } from '../telemetry/push/metrics-push.js'
import { Assembly, type SessionOptions } from './assembly.js'
import { gaugesOf } from './gauges.js'
import { Room } from './room.js'
import { StallWatch } from './stall-watch.js'
import { Transactor } from './transactor.js'

/** A broker that answers so will do so again, whereas a refused login or a failed token provider can pass. */
const LASTING_CODES: unknown[] = [
  ErrorCode.UNSUPPORTED_SASL_MECHANISM,
  ErrorCode.ILLEGAL_SASL_STATE,
  ErrorCode.UNSUPPORTED_VERSION,
]

/** How often a `disconnect()` looks whether acknowledgements have stopped. */
const CLOSING_CHECK_MS = 100

export class Session implements Gate {
  readonly isTransactional = false
  readonly sendPath: SendPath
  readonly transactor: Transactor | null
  readonly room: Room
  readonly logger: Logger
  state: 'new' | 'connecting' | 'open' | 'closing' | 'closed' = 'new'
  readonly #options: SessionOptions
  readonly #scheduler: Scheduler
  readonly #parts: Assembly
  readonly #stallWatch: StallWatch
  readonly #metricsPush: MetricsPush | null
  /** The senders take turns at going first, since they compete for the same connections. */
  #transactionsGoFirst = false
  /** What the last `producer.cluster` event showed. */
  #announced: ClusterSnapshot | null = null
  #closedWith: Failure | null = null
  /** Set while a background `connect()` has yet to succeed. */
  #stopConnecting: (() => void) | null = null
  /** How many records a `disconnect()` has given up on, by outcome. */
  readonly #givenUp = { 'not-written': 0, unknown: 0, written: 0 }
  #onClosed!: () => void
  readonly #closed = new Promise<void>((resolve) => (this.#onClosed = resolve))

  /** Opens nothing and sets no timer. */
  constructor(options: SessionOptions) {
    const scheduler = new Scheduler(options.runtime, {
      poll: (nowMs) => this.#poll(nowMs),
      isIdle: () => this.#isIdle(),
      idleDeadlineMs: () => parts.network.idleDeadlineMs(),
      crash: (error) => this.#crash(error),
    })
    const parts: Assembly = new Assembly(options, scheduler, {
      connectFailed: (nodeId, error) => this.#connectFailed(nodeId, error),
      metadataFetched: () => this.#metadataFetched(),
      sendFailed: (error) => this.#sendFailed(error),
    })
    const { plain, transactional } = parts
    this.#options = options
    this.#scheduler = scheduler
    this.#parts = parts
    this.logger = parts.logger
    this.sendPath = plain.createPath(this)
    this.transactor = transactional && new Transactor(this, transactional.manager, transactional)
    const { senders, inFlight, waiting, memory } = parts
    this.room = new Room(memory, waiting, scheduler.wake)
    const { lingerMs } = options.settings
    this.#stallWatch = new StallWatch({ senders, inFlight, waiting, lingerMs, logger: this.logger })
    this.#metricsPush = options.settings.enableMetricsPush ? this.#createMetricsPush() : null
  }

  get isOpen(): boolean {
    return this.state === 'open'
  }

  get writer(): Assembly['writer'] {
    return this.#parts.writer
  }

  get cluster(): ClusterSnapshot {
    return this.#parts.metadata.snapshot
  }

  get clusterId(): string | null {
    return this.#parts.metadata.clusterId
  }

  /** Whether calls are accepted already, though no broker has answered yet. */
  get isConnectingInBackground(): boolean {
    return this.#stopConnecting !== null
  }

  /** Resolves when a broker has named the others. The client's `retry` policy alone limits that. */
  async connect(): Promise<void> {
    const { brokerLookup } = this.#parts.metadata
    if (this.state === 'new') this.state = 'connecting'
    const wait = this.#awaitLookup(brokerLookup, (listener) => brokerLookup.listen(listener))
    const error = await this.#untilClosed(wait.ended).finally(wait.stop)
    if (error !== null) throw error
    if (this.state === 'connecting') this.state = 'open'
    if (this.state !== 'open') throw disconnectedError()
    this.#metricsPush?.poll(this.#scheduler.nowMs())
  }

  /** Accepts calls from now on, and keeps trying to reach a broker. */
  connectInBackground(onConnected: () => void): void {
    const { brokerLookup } = this.#parts.metadata
    this.state = 'open'
    this.#stopConnecting = brokerLookup.listen(() => {
      if (brokerLookup.lastError !== null) return
      this.#stopConnecting?.()
      this.#stopConnecting = null
      this.#scheduler.after(0, () => this.state === 'open' && onConnected())
    })
    this.#scheduler.wake()
  }

  acquireProducerId(): Promise<void> {
    return this.#untilClosed(this.#parts.idempotentId.acquire(this.#options.client.retry))
  }

  checkOpen(): void {
    if (this.state === 'open') return
    if (this.state !== 'closing') throw disconnectedError()
    const message = "The producer is disconnecting; therefore, it can't safely accept messages anymore"
    throw Object.assign(new KafkaJSNonRetriableError(message), { reason: 'disconnected' })
  }

  /** Waits for a step of a transaction for up to `maxBlockMs`. The step itself goes on. */
  async withinMaxBlock<T>(wait: Wait, what: string, step: Promise<T>): Promise<T> {
    const { settings, telemetry } = this.#options
    const startedAtMs = this.#scheduler.nowMs()
    try {
      return await this.#within(step, () => {
        const why = `${what} did not finish within "maxBlockMs" (${settings.maxBlockMs} ms)`
        const setback = this.#parts.transactional?.manager.setback
        const advice = setback?.text ?? this.#advice('Check that the brokers can be reached')
        const last = { error: setback?.error ?? null, retryCount: 0, retryTime: 0 }
        return exhaustion('transaction-timeout', why, advice, last)
      })
    } finally {
      telemetry.waited(wait, this.#scheduler.nowMs() - startedAtMs)
    }
  }

  async flush(): Promise<void> {
    const ofTransaction = this.transactor?.sendPath
    await Promise.all([this.flushPath(this.sendPath), ofTransaction && this.flushPath(ofTransaction)])
  }

  flushPath(path: SendPath): Promise<void> {
    if (this.state !== 'new') this.#scheduler.wake()
    // No poll will come to do this.
    if (this.state === 'closed') path.failInterrupted()
    return path.incomplete.settled()
  }

  async partitionsFor(name: string): Promise<readonly PartitionInfo[]> {
    const { settings, runtime } = this.#options
    const { metadata } = this.#parts
    const unaskable = unaskableFailure(name)
    if (unaskable !== null) throw errorOf(unaskable)
    const topic = metadata.track(name, this.#scheduler.nowMs())
    if (topic.metadata === null || runtime.wallMs() >= topic.freshUntilWallMs) {
      const what = `The metadata of "${name}" did not come within "maxBlockMs" (${settings.maxBlockMs} ms)`
      const timeout = (): Failure => exhaustion('metadata-timeout', what, this.#advice(CHECK_TOPIC))
      const isKnown = (): boolean => topic.metadata !== null
      const wait = this.#awaitLookup(topic.lookup, (listener) => metadata.listen(topic, listener), isKnown)
      const error = await this.#within(wait.ended, timeout).finally(wait.stop)
      if (error !== null) throw errorOf(lookupFailure(name, error))
    }
    return metadata.snapshot.partitionsForTopic(name)
  }

  gauges(): Gauges {
    const connected = this.state === 'open' || this.state === 'closing'
    const { network, metadata } = this.#parts
    const connecting = this.isConnectingInBackground
      ? (network.obstacle(null) ?? metadata.brokerLookup.lastError?.message ?? 'No broker has answered yet')
      : null
    return gaugesOf(this.#parts, this.#scheduler.nowMs(), {
      connected,
      connecting,
      isStalled: this.#stallWatch.isStalled,
    })
  }

  /** Delivers what was accepted and ends the transaction, then closes. A second call can only shorten the wait. */
  close(timeoutMs: number | null): Promise<void> {
    const failure = finalFailure(
      'disconnected',
      'The producer was disconnected before this could finish',
      'Give disconnect() a longer "timeoutMs" to wait longer',
    )
    const shutDown = (): void => this.#shutDown(failure)
    if (this.state === 'new' || this.state === 'connecting') shutDown()
    if (this.state === 'open') {
      this.state = 'closing'
      const done = this.flush().then(() => this.transactor?.conclude())
      done.then(shutDown, shutDown)
      if (timeoutMs === null) this.#whenAcksStop(shutDown)
    }
    if (timeoutMs !== null) this.#scheduler.after(timeoutMs, shutDown)
    return this.#closed
  }

  /** Everything that the producer does of its own accord, in order. Returns when there is next something to do. */
  #poll(nowMs: number): number {
    if (this.state === 'closed') return Infinity
    const { network, requests, metadata, updater, slab, waiting, idempotentId, plain, transactional } = this.#parts
    const ofTransaction = this.transactor?.sendPath
    slab.reclaim()
    this.sendPath.failInterrupted()
    ofTransaction?.failInterrupted()
    // Before anything is sent, so that a call whose time is up is still not written.
    let nextAtMs = Math.min(plain.cancellations.poll(nowMs), transactional?.cancellations.poll(nowMs) ?? Infinity)
    nextAtMs = Math.min(nextAtMs, waiting.poll(nowMs))
    metadata.sweep(nowMs)
    idempotentId.poll()
    if (idempotentId.fatalFailure !== null) {
      waiting.failAll(idempotentId.fatalFailure, plain.sender.accumulator)
      plain.sender.accumulator.failBatches(idempotentId.fatalFailure, () => true)
    }
    network.poll(nowMs)
    // Metadata and the coordinators' requests go ahead of Produce for a connection's free slot.
    updater.poll(nowMs)
    requests.poll()
    const isFlushing = this.sendPath.incomplete.flushCount + (ofTransaction?.incomplete.flushCount ?? 0) > 0
    nextAtMs = Math.min(nextAtMs, this.#pollSenders(nowMs, isFlushing || !this.#parts.memory.hasRoom))
    this.room.poll()
    this.#stallWatch.poll(nowMs)
    if (this.state === 'open' && !this.isConnectingInBackground) this.#metricsPush?.poll(nowMs)
    this.#announceCluster()
    this.#options.telemetry.checkHealth()
    return Math.min(nextAtMs, updater.poll(nowMs), network.poll(nowMs))
  }

  #isIdle(): boolean {
    const { plain, transactional, requests } = this.#parts
    const hasWork = plain.sender.accumulator.hasBatches || transactional?.manager.current?.isOver === false
    const isAwaited = requests.hasUnsent || this.room.hasWaiters || this.#stallWatch.isStalled
    return !hasWork && !isAwaited && !this.#options.telemetry.isHeard('producer.health')
  }

  #pollSenders(nowMs: number, isUrgent: boolean): number {
    const { plain, transactional, senders } = this.#parts
    let nextAtMs = Infinity
    transactional?.manager.poll()
    this.#transactionsGoFirst = !this.#transactionsGoFirst
    if (transactional !== null && this.#transactionsGoFirst) nextAtMs = transactional.sender.poll(nowMs, isUrgent)
    nextAtMs = Math.min(nextAtMs, plain.sender.poll(nowMs, isUrgent))
    if (transactional !== null && !this.#transactionsGoFirst)
      nextAtMs = Math.min(nextAtMs, transactional.sender.poll(nowMs, isUrgent))
    transactional?.manager.poll()
    for (const { accumulator } of senders) {
      accumulator.report()
      if (accumulator.hasChanges) this.#scheduler.wake()
    }
    return nextAtMs
  }

  #sendFailed({ reason, results }: SendFailure): void {
    // The call is about to give its memory back, which a writer may be waiting for.
    this.#scheduler.wake()
    if (this.state === 'closed' && reason === 'disconnected')
      for (const { outcome } of results) this.#givenUp[outcome]++
  }

  #logGivenUp(): void {
    const { 'not-written': notWritten, unknown } = this.#givenUp
    if (notWritten + unknown === 0) return
    const counts = `${notWritten} not written, and ${unknown} unknown, which may have been written`
    this.logger.error(`The producer has disconnected and given up on records: ${counts}`, { notWritten, unknown })
  }

  #connectFailed(nodeId: number, cause: Error): void {
    const { requests, senders } = this.#parts
    const isLasting =
      cause instanceof KafkaJSServerDoesNotSupportApiKey || LASTING_CODES.includes(Reflect.get(cause, 'code'))
    // Once the cluster has worked, the settings are known to be right, and records outlast whatever can pass.
    const mayPass = this.state !== 'connecting' && !isLasting && !isRetriable(cause)
    const error = mayPass ? new KafkaJSError(cause, { cause }) : cause
    requests.connectFailed(nodeId, error)
    const isClusterLost = isRetriable(error) && requests.isClusterLost
    for (const sender of senders) sender.connectFailed(isClusterLost ? null : nodeId, error, this.#scheduler.nowMs())
    this.#scheduler.wake()
  }

  #metadataFetched(): void {
    const { metadata, requests, senders } = this.#parts
    // A bootstrap address answered. Asking goes on until a broker does, since health is down until then.
    if (requests.isClusterLost) metadata.requestUpdate()
    for (const sender of senders) sender.metadataFetched(this.#scheduler.nowMs())
  }

  /** `ended` resolves with null after an attempt that leaves the metadata known, or with the error at which the policy gives up. */
  #awaitLookup(
    lookup: Lookup,
    listen: (listener: () => void) => () => void,
    isKnown = () => lookup.lastError === null,
  ): { ended: Promise<Error | null>; stop(): void } {
    const { failures } = lookup
    let stop!: () => void
    const ended = new Promise<Error | null>((resolve) => {
      stop = listen(() => {
        const error = isKnown() ? null : lookup.verdictSince(failures)
        if (error === null && !isKnown()) return
        stop()
        resolve(error)
      })
    })
    return { ended, stop }
  }

  #untilClosed<T>(work: Promise<T>): Promise<T> {
    return this.#within(work, () => this.#closedWith as Failure, Infinity)
  }

  /** Waits for up to `maxBlockMs`, and no longer than the session lasts. */
  #within<T>(work: Promise<T>, timeout: () => Failure, limitMs = this.#options.settings.maxBlockMs): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.#scheduler.after(limitMs, () => reject(errorOf(this.#closedWith ?? timeout())))
      work.then(resolve, reject).finally(cancel)
    })
  }

  /**
   * Gives up after `requestTimeout` without an acknowledgement. Time in which a broker has asked for silence does not
   * count, up to the time in which any record would have expired.
   */
  #whenAcksStop(giveUp: () => void): void {
    const { inFlight, network } = this.#parts
    const { client, settings } = this.#options
    let checkedAtMs = this.#scheduler.nowMs()
    let sinceMs = checkedAtMs
    let throttledMs = 0
    const check = (): void => {
      const nowMs = this.#scheduler.nowMs()
      if (inFlight.lastAckAtMs > sinceMs) [sinceMs, throttledMs] = [inFlight.lastAckAtMs, 0]
      if (network.throttledUntilMs(null) > nowMs) throttledMs += nowMs - checkedAtMs
      checkedAtMs = nowMs
      const leftMs = sinceMs + client.requestTimeoutMs + Math.min(throttledMs, settings.deliveryTimeoutMs) - nowMs
      if (leftMs <= 0 || this.state === 'closed') giveUp()
      else this.#scheduler.after(Math.min(leftMs, CLOSING_CHECK_MS), check)
    }
    check()
  }

  #shutDown(failure: Failure): void {
    if (this.state === 'closed') return
    this.state = 'closed'
    this.#closedWith = failure
    this.#release(failure).then(this.#onClosed, this.#onClosed)
  }

  async #release(failure: Failure): Promise<void> {
    const { network, requests, metadata, blocks, waiting, senders, transactional } = this.#parts
    try {
      while (waiting.failSome(failure)) await new Promise<void>((resolve) => this.#options.runtime.defer(resolve))
      this.#stopConnecting?.()
      this.room.close()
      requests.close(errorOf(failure))
      for (const { accumulator } of senders) accumulator.failBatches(failure, () => true)
      for (const { accumulator } of senders) accumulator.report()
      transactional?.manager.close()
    } finally {
      this.#scheduler.stop()
      await Promise.all([this.#metricsPush?.stop(), network.close()])
    }
    blocks.close()
    await this.flush()
    this.#logGivenUp()
    waiting.poll(this.#scheduler.nowMs())
    metadata.close()
  }

  /** A fault of ours must not take the user's process down, nor leave a call hanging. */
  #crash(error: unknown): void {
    this.logger.error('The producer met an internal error and has disconnected', {
      error: messageOf(error),
      stack: (error as Error | null)?.stack,
    })
    const what = `The producer met an internal error and has disconnected: ${messageOf(error)}`
    this.#shutDown(finalFailure('disconnected', what, 'Connect again, and please report this', error))
    this.#options.telemetry.checkHealth()
  }

  #createMetricsPush(): MetricsPush {
    const { client, settings, runtime, logger, telemetry } = this.#options
    const { transactionalId, connectionsMaxIdleMs } = settings
    return new MetricsPush(this.#parts.network, this.#scheduler.nowMs, {
      client,
      runtime,
      logger,
      transactionalId,
      connectionsMaxIdleMs,
      history: telemetry.pushHistory,
      metrics: () => telemetry.metrics(),
      clusterId: () => this.clusterId,
    })
  }

  #announceCluster(): void {
    const { telemetry } = this.#options
    if (!telemetry.isHeard('producer.cluster')) return
    const { cluster } = this
    if (cluster === this.#announced || cluster.isBootstrap) return
    this.#announced = cluster
    telemetry.emit('producer.cluster', cluster)
  }

  #advice(advice: string): string {
    const obstacle = this.#parts.network.obstacle(null)
    return obstacle === null ? advice : `${obstacle}. ${advice}`
  }
}
