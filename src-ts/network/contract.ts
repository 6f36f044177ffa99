/** What the layers above see of the network, and what it asks of them. */
import type { ClusterMismatch, Logger } from '../../index.js'
import type { Api } from '../protocol/api.js'
import type { Runtime } from '../common/runtime.js'
import type { ClientSettings } from '../common/settings.js'

export interface BrokerAddress {
  readonly nodeId: number
  readonly host: string
  readonly port: number
}

/** No method is called from inside `send`. Exactly one of `onResponse` and `onFailure` is called, once. */
export interface RequestHandler<Response> {
  /** The request is sent from within a poll, and its handler asks for another if the reply calls for one. */
  readonly wakesByItself?: boolean
  /** Null for a request that expects no reply: a live socket has taken all of its bytes. */
  onResponse(response: Response | null): void
  /** The connection was lost or closed, or the request timed out. The broker may have acted on it, or may yet. */
  onFailure(error: Error): void
  /** Called once, before or after the others: no socket will read the request's bytes again. */
  onReleased?(): void
}

/** A connection that has negotiated versions, is authenticated and has room for a request. */
export interface Channel {
  /** Negative for a bootstrap address. */
  readonly nodeId: number
  /** `host:port` */
  readonly address: string
  /** The highest version that both sides speak, up to `maxVersion`; -1 if there is none. */
  versionOf(api: Api<never, unknown>, maxVersion?: number): number
  /** Writes at once. It throws only if the request cannot be encoded, and has then done nothing. */
  send<Request, Response>(
    api: Api<Request, Response>,
    version: number,
    request: Request,
    handler: RequestHandler<Response>,
    expectsResponse?: boolean,
  ): void
}

export interface Network {
  /** How many working connections have ended unasked. Brokers cannot be wiped or replaced without that. */
  readonly lostConnections: number
  /** Set while an address leads to another cluster than the producer's, with `text` saying so and what to do. */
  readonly otherCluster: { mismatch: ClusterMismatch; text: string } | null
  /** Replaces the known brokers. A connection whose node is gone or has moved is closed. */
  setBrokers(brokers: readonly BrokerAddress[], clusterId: string | null): void
  /** Adds or moves one broker, named by a leader hint or as a coordinator. */
  addBroker(broker: BrokerAddress): void
  /** False for a node that was never named, or that the last list of brokers or a rebootstrap has dropped. */
  knows(nodeId: number): boolean
  /** The node's connection if it can take a request now. Otherwise null, and it is dialled when backoff allows. */
  channelTo(nodeId: number): Channel | null
  /** The same for the least loaded broker, or for a bootstrap address while no broker is known or can be reached. */
  anyChannel(): Channel | null
  /** Forgets the known brokers, closes their connections and starts again from the bootstrap list. */
  rebootstrap(): void
  /** A finalized feature's level, from the ApiVersions reply with the highest feature epoch; 0 if absent. */
  featureLevel(name: string): number
  /** The `host:port` of a connected broker that offers this API; null if there is none. */
  brokerOffering(apiKey: number): string | null
  /** Every known broker, or the bootstrap addresses tried while none is known. */
  brokerStates(): BrokerState[]
  /**
   * For the error of a wait that has run out: what this node, or with null any broker, has not answered, or else why its
   * last connection failed. A sentence that names the address; null if nothing is known to be wrong.
   */
  obstacle(nodeId: number | null): string | null
  /** Until when this node, or with null any broker, has asked to be sent nothing (KIP-219). May be in the past. */
  throttledUntilMs(nodeId: number | null): number
  /**
   * A send was aborted or timed out while it waited for this node, or with null for any broker. A connection that owes
   * a reply and stays silent after that is replaced, since it may have been dropped.
   */
  callerGaveUp(nodeId: number | null): void
  /** Acts on the timeouts that have passed, and returns when to be polled next (Infinity for never). */
  poll(nowMs: number): number
  /** When a connection will have been idle for too long: a time to poll at, with no work under way until then. */
  idleDeadlineMs(): number
  /** Fails what is in flight, lets bytes that the sockets have taken leave, and resolves when no handle remains. */
  close(): Promise<void>
}

export interface BrokerState extends BrokerAddress {
  /** `unreachable`: the last attempt to connect failed, or a request timed out, and nothing has succeeded since. */
  readonly state: 'idle' | 'connecting' | 'ready' | 'unreachable'
  readonly inFlight: number
  /** Why it is `unreachable`: the broker answered, but refused the credentials, or none could be had. */
  readonly hasLoginFailed: boolean
}

export interface NetworkOptions {
  client: ClientSettings
  /** The option: an id, 'any', or null for the first cluster that answers. */
  clusterId: string | null
  maxInFlightRequests: number
  connectionsMaxIdleMs: number
  runtime: Runtime
  logger: Logger
  observer: NetworkObserver
  /** The clock of every timeout and backoff. It leaves out stalls of the process, unlike `runtime.monotonicMs`. */
  nowMs(): number
  /** Asks for a poll: a slot or a connection has become free, or a deadline has moved closer. Cheap to repeat. */
  wake(): void
  /**
   * A connection did not become ready; `nodeId` is negative for a bootstrap address or a bad `brokers` option. The
   * error's `retriable` is false when trying again cannot help. Never called from inside `channelTo` or `anyChannel`.
   */
  onConnectFailure(nodeId: number, error: Error): void
  /** From now on requests go to another cluster than before. */
  onClusterReplaced(): void
}

/** One request, from `requestSent` to its end. Times are on the wall clock. */
export interface RequestInfo {
  readonly nodeId: number
  readonly broker: string
  readonly correlationId: number
  readonly apiName: string
  readonly apiKey: number
  readonly apiVersion: number
  readonly sentAt: number
  readonly sizeBytes: number
}

/** Told of the network's work, for events and metrics. Its methods never throw. */
export interface NetworkObserver {
  connectionOpened(nodeId: number): void
  connectionClosed(nodeId: number, broker: string, failed: boolean): void
  authenticated(renewal: boolean, succeeded: boolean, durationMs: number): void
  requestSent(request: RequestInfo): void
  /** `responseBytes` is 0 for a request that expects no reply. */
  requestCompleted(request: RequestInfo, responseBytes: number, durationMs: number, throttleMs: number): void
  requestFailed(request: RequestInfo, error: Error, timedOut: boolean): void
}
