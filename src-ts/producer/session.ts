/**
 * A producer from one `connect()` to its `disconnect()`. Connections, metadata, batches and producer ids live and end
 * with it, so connecting again starts clean. When it has closed, every call has settled and no handle remains.
 */
import type { ClusterSnapshot, Logger, PartitionInfo } from '../../index.js'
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
import type { IncompleteSends } from '../send/incomplete-sends.js'
import type { PendingSend } from '../send/pending-send.js'
import { SendPath, type Gate } from '../send/send-path.js'
import type { Gauges, Wait } from '../telemetry/contract.js'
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
  readonly #incomplete: IncompleteSends[]
  readonly #stallWatch: StallWatch
  readonly #turns: Assembly['senders']
  /** What the last `producer.cluster` event showed. */
  #announced: ClusterSnapshot | null = null
  #closedWith: Failure | null = null
  #connectByMs = 0
  #onClosed!: () => void
  readonly #closed = new Promise<void>((resolve) => (this.#onClosed = resolve))

  /** Opens nothing and sets no timer. */
  constructor(options: SessionOptions) {
    const scheduler = new Scheduler(options.runtime, {
      poll: (nowMs) => this.#poll(nowMs),
      idleDeadlineMs: () => parts.network.idleDeadlineMs(),
      crash: (error) => this.#crash(error),
    })
    const parts: Assembly = new Assembly(options, scheduler, {
      connectFailed: (nodeId, error) => this.#connectFailed(nodeId, error),
      metadataFetched: () => this.#metadataFetched(),
    })
    const { plain, transactional } = parts
    this.#options = options
    this.#scheduler = scheduler
    this.#parts = parts
    this.#incomplete = transactional === null ? [plain.incomplete] : [plain.incomplete, transactional.path.incomplete]
    this.logger = plain.logger
    this.sendPath = new SendPath(plain, this)
    this.transactor = transactional && new Transactor(this, transactional.manager, transactional.path)
    this.room = new Room((write) => this.#hasRoom(write), scheduler.wake)
    const { senders, inFlight, waiting } = parts
    this.#turns = [...senders]
    const { lingerMs } = options.settings
    this.#stallWatch = new StallWatch({ senders, inFlight, waiting, lingerMs, logger: this.logger })
  }

  get isOpen(): boolean {
    return this.state === 'open'
  }

  get cluster(): ClusterSnapshot {
    return this.#parts.metadata.snapshot
  }

  get clusterId(): string | null {
    return this.#parts.metadata.clusterId
  }

  /** Resolves when a broker has named the others. */
  async connect(): Promise<void> {
    const { brokerLookup } = this.#parts.metadata
    this.state = 'connecting'
    this.#connectByMs = this.#scheduler.nowMs() + this.#options.settings.maxBlockMs
    const error = await this.#awaitLookup(
      brokerLookup,
      (listener) => brokerLookup.listen(listener),
      () => this.#connectTimeout(),
    )
    if (error !== null) throw error
    if (this.state !== 'connecting') throw disconnectedError()
    this.state = 'open'
  }

  acquireProducerId(): Promise<void> {
    const what = `No broker gave a producer id within "maxBlockMs" (${this.#options.settings.maxBlockMs} ms)`
    const timeout = (): Failure => exhaustion('metadata-timeout', what, 'Check the health of the cluster')
    const acquired = this.#parts.idempotentId.acquire(this.#options.client.retry)
    return this.#within(acquired, timeout, this.#connectByMs - this.#scheduler.nowMs())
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
        return exhaustion('transaction-timeout', why, this.#advice('Check that the brokers can be reached'))
      })
    } finally {
      telemetry.waited(wait, this.#scheduler.nowMs() - startedAtMs)
    }
  }

  async flush(incomplete = this.#incomplete): Promise<void> {
    if (this.state !== 'new') this.#scheduler.wake()
    await Promise.all(incomplete.map((sends) => sends.settled()))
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
      const error = await this.#awaitLookup(
        topic.lookup,
        (listener) => metadata.listen(topic, listener),
        timeout,
        () => topic.metadata !== null,
      )
      if (error !== null) throw errorOf(lookupFailure(name, error))
    }
    return metadata.snapshot.partitionsForTopic(name)
  }

  gauges(): Gauges {
    const connected = this.state === 'open' || this.state === 'closing'
    return gaugesOf(this.#parts, this.#scheduler.nowMs(), connected, this.#stallWatch.isStalled)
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
      if (timeoutMs === null) this.#whenAcksStop(this.#scheduler.nowMs(), shutDown)
    }
    if (timeoutMs !== null) this.#scheduler.after(timeoutMs, shutDown)
    return this.#closed
  }

  /** Everything that the producer does of its own accord, in order. Returns when there is next something to do. */
  #poll(nowMs: number): number {
    if (this.state === 'closed') return Infinity
    const { network, requests, metadata, updater, waiting, senders, idempotentId, plain, transactional } = this.#parts
    plain.pool.poll(nowMs)
    let nextAtMs = waiting.poll(nowMs)
    metadata.sweep(nowMs)
    idempotentId.poll()
    if (idempotentId.fatalFailure !== null) {
      waiting.failAll(idempotentId.fatalFailure, plain.router)
      plain.accumulator.failBatches(idempotentId.fatalFailure, () => true)
    }
    network.poll(nowMs)
    // Metadata and the coordinators' requests go ahead of Produce for a connection's free slot.
    updater.poll(nowMs)
    requests.poll()
    transactional?.manager.poll()
    const ignoresLinger = !this.#hasRoom() || this.#incomplete.some(({ flushCount }) => flushCount > 0)
    // The senders take turns at going first, since they compete for the same connections.
    for (const sender of this.#turns.reverse()) nextAtMs = Math.min(nextAtMs, sender.poll(nowMs, ignoresLinger))
    transactional?.manager.poll()
    for (const { accumulator } of senders) {
      accumulator.report()
      accumulator.admitBlocked(nowMs)
      if (accumulator.hasChanges) this.#scheduler.wake()
    }
    this.room.poll()
    this.#stallWatch.poll(nowMs)
    this.#announceCluster()
    this.#options.telemetry.checkHealth()
    return Math.min(nextAtMs, updater.poll(nowMs), network.poll(nowMs))
  }

  #hasRoom(write?: PendingSend): boolean {
    const { pool, waiting, plain } = this.#parts
    const mayWait = waiting.hasRoom || (write !== undefined && waiting.isInShortLines(write))
    return pool.hasRoom && mayWait && !plain.incomplete.hasBacklog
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

  /** Resolves with null after an attempt that leaves the metadata known, or with the error at which the policy gives up. */
  #awaitLookup(
    lookup: Lookup,
    listen: (listener: () => void) => () => void,
    timeout: () => Failure,
    isKnown = () => lookup.lastError === null,
  ): Promise<Error | null> {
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
    return this.#within(ended, timeout).finally(stop)
  }

  /** Waits for up to `maxBlockMs`, and no longer than the session lasts. */
  #within<T>(work: Promise<T>, timeout: () => Failure, limitMs = this.#options.settings.maxBlockMs): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.#scheduler.after(limitMs, () => reject(errorOf(this.#closedWith ?? timeout())))
      work.then(resolve, reject).finally(cancel)
    })
  }

  /** A broker that has announced a throttle is not silent, so that time does not count. */
  #whenAcksStop(sinceMs: number, giveUp: () => void): void {
    const { inFlight, network } = this.#parts
    const quietSinceMs = Math.max(sinceMs, inFlight.lastAckAtMs, network.throttledUntilMs(null))
    const leftMs = quietSinceMs + this.#options.client.requestTimeoutMs - this.#scheduler.nowMs()
    if (leftMs <= 0 || this.state === 'closed') giveUp()
    else this.#scheduler.after(leftMs, () => this.#whenAcksStop(quietSinceMs, giveUp))
  }

  #shutDown(failure: Failure): void {
    if (this.state === 'closed') return
    this.state = 'closed'
    this.#closedWith = failure
    this.#release(failure).then(this.#onClosed, this.#onClosed)
  }

  async #release(failure: Failure): Promise<void> {
    const { network, requests, metadata, pool, waiting, senders, transactional } = this.#parts
    try {
      while (waiting.failSome(failure)) await new Promise<void>((resolve) => this.#options.runtime.defer(resolve))
      this.room.poll(true)
      requests.close(errorOf(failure))
      for (const { accumulator } of senders) accumulator.failBatches(failure, () => true)
      for (const { accumulator } of senders) accumulator.report()
      transactional?.manager.close()
    } finally {
      this.#scheduler.stop()
      await network.close()
    }
    pool.close()
    if (this.#incomplete.some((sends) => sends.isTelling)) await this.flush()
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

  #announceCluster(): void {
    const { telemetry } = this.#options
    if (!telemetry.isHeard('producer.cluster')) return
    const { cluster } = this
    if (cluster === this.#announced || cluster.isBootstrap) return
    this.#announced = cluster
    telemetry.emit('producer.cluster', cluster)
  }

  #connectTimeout(): Failure {
    const what = `Could not connect within "maxBlockMs" (${this.#options.settings.maxBlockMs} ms)`
    const last = { error: this.#parts.metadata.brokerLookup.lastError, retryCount: 0, retryTime: 0 }
    return exhaustion('metadata-timeout', what, this.#advice('Check "brokers", and that they can be reached'), last)
  }

  #advice(advice: string): string {
    const obstacle = this.#parts.network.obstacle(null)
    return obstacle === null ? advice : `${obstacle}. ${advice}`
  }
}
