/**
 * A connection for requests that no record may wait behind. Kafka serves a connection's requests one at a time, so
 * they get a client and a scheduler of their own, which share no state with the producer's and log only at DEBUG.
 */
import type { Logger } from '../../index.js'
import { KafkaJSError } from '../common/errors.js'
import type { Runtime } from '../common/runtime.js'
import { Scheduler } from '../common/scheduler.js'
import type { ClientSettings } from '../common/settings.js'
import type { Api } from '../protocol/api.js'
import { NetworkClient } from './client.js'
import type { NetworkObserver } from './contract.js'
import { RequestQueue } from './request-queue.js'

export interface SideConnectionOptions {
  client: ClientSettings
  runtime: Runtime
  logger: Logger
  connectionsMaxIdleMs: number
}

const ignore = (): void => {}
const UNOBSERVED: NetworkObserver = {
  connectionOpened: ignore,
  connectionClosed: ignore,
  authenticated: ignore,
  requestSent: ignore,
  requestCompleted: ignore,
  requestFailed: ignore,
}

function atDebugLevel(logger: Logger): Logger {
  const { debug } = logger
  return {
    ...logger,
    error: debug,
    warn: debug,
    info: debug,
    namespace: (name) => atDebugLevel(logger.namespace(name)),
  }
}

export class SideConnection {
  readonly #scheduler: Scheduler
  readonly #network: NetworkClient
  readonly #requests: RequestQueue

  /** Dials `address` at the first request, and sends nothing there unless it leads to the cluster of this id. */
  constructor(options: SideConnectionOptions, address: string, clusterId: string | null) {
    const { client, runtime, logger, connectionsMaxIdleMs } = options
    const { nowMs, wake } = (this.#scheduler = new Scheduler(runtime, {
      poll: (atMs) => {
        this.#requests.poll()
        return this.#network.poll(atMs)
      },
      idleDeadlineMs: () => this.#network.idleDeadlineMs(),
      crash: () => void this.close(),
    }))
    this.#network = new NetworkClient({
      client: { ...client, brokers: [address], enforceRequestTimeout: true },
      clusterId,
      // One that is asked, and one that is told behind it.
      maxInFlightRequests: 2,
      connectionsMaxIdleMs,
      runtime,
      logger: atDebugLevel(logger),
      observer: UNOBSERVED,
      nowMs,
      wake,
      onConnectFailure: (nodeId, error) => this.#requests.connectFailed(nodeId, error),
      onClusterReplaced: ignore,
    })
    this.#requests = new RequestQueue(this.#network, this.#scheduler)
  }

  ask<Request, Response>(api: Api<Request, Response>, request: Request): Promise<Response> {
    return this.#requests.ask(null, { api, build: () => request })
  }

  /** Writes a request whose reply nobody will wait for, if the connection is open. Returns whether it was. */
  tell<Request>(api: Api<Request, unknown>, request: Request): boolean {
    const isOpen = this.#network.brokerStates().some(({ state }) => state === 'ready')
    const channel = isOpen ? this.#network.anyChannel() : null
    const version = channel?.versionOf(api) ?? -1
    if (version >= 0) channel?.send(api, version, request, { onResponse: ignore, onFailure: ignore }, false)
    return version >= 0
  }

  close(): Promise<void> {
    this.#requests.close(new KafkaJSError('The connection was closed'))
    this.#scheduler.stop()
    return this.#network.close()
  }
}
