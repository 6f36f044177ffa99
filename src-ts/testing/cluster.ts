/**
 * The test cluster with every control: `ClusterState`'s over topics and leaders, and here those over brokers,
 * connections and requests. It owns no socket; a transport calls `accept`. `TestCluster` is its public face.
 */
import type { ApiName } from './behaviour.js'
import { BrokerConnection, type Wire } from './connection.js'
import type { Exchange } from './exchange.js'
import { GroupOffsets } from './group-offsets.js'
import { ClusterState } from './state.js'

export interface Match<Name extends ApiName> {
  /** How many requests to take: 1 by default, and Infinity for all. */
  times?: number
  nodeId?: number
  when?(exchange: Exchange<Name>): boolean
}

interface Interceptor {
  timesLeft: number
  matches(exchange: Exchange): boolean
  act(exchange: Exchange): void
}

export class ScriptedCluster extends ClusterState {
  /** Every request that a broker has taken up while `logsRequests` was on, in order. */
  readonly requests: Exchange[] = []
  logsRequests = true
  /** Why brokers closed connections on clients that broke the protocol. */
  readonly objections: string[] = []
  /** Those that are open, or still have a request to finish. */
  readonly connections = new Set<BrokerConnection>()
  private readonly interceptors = new Set<Interceptor>()
  private acceptedCount = 0

  /** Null if that broker is stopped. */
  accept(nodeId: number, wire: Wire): BrokerConnection | null {
    if (!this.node(nodeId).running) return null
    const connection = new BrokerConnection(this, nodeId, ++this.acceptedCount, wire)
    this.connections.add(connection)
    return connection
  }

  /** A request goes to the oldest interceptor that matches it, and to no other. */
  serve(exchange: Exchange): void {
    if (this.logsRequests) this.requests.push(exchange)
    for (const interceptor of this.interceptors) {
      if (!interceptor.matches(exchange)) continue
      if (--interceptor.timesLeft <= 0) this.interceptors.delete(interceptor)
      interceptor.act(exchange)
      break
    }
    if (exchange.open) exchange.release()
  }

  /** Hands the next request of an API, or of any for '*', to `act`. Returns the function that withdraws it. */
  intercept<Name extends ApiName = ApiName>(
    api: Name | '*',
    act: (exchange: Exchange<Name>) => unknown,
    { times = 1, nodeId, when }: Match<Name> = {},
  ): () => void {
    const interceptor: Interceptor = {
      timesLeft: times,
      matches: (exchange) =>
        (api === '*' || exchange.api === api) &&
        (nodeId === undefined || exchange.nodeId === nodeId) &&
        (when?.(exchange as never) ?? true),
      act: act as Interceptor['act'],
    }
    this.interceptors.add(interceptor)
    return () => void this.interceptors.delete(interceptor)
  }

  /** Resolves with the next such request, held before it is applied. */
  hold<Name extends ApiName>(api: Name, match?: Omit<Match<Name>, 'times'>): Promise<Exchange<Name>> {
    return new Promise((resolve) => this.intercept(api, (exchange) => resolve(exchange.hold()), match))
  }

  clearInterceptors(): void {
    this.interceptors.clear()
  }

  requestsOf<Name extends ApiName>(api: Name): Exchange<Name>[] {
    return this.requests.filter((exchange) => exchange.api === api) as never
  }

  /** The present connections, of one broker or all, take this many more bytes and then none. New ones are unaffected. */
  pauseReading({ nodeId, afterBytes = 0 }: { nodeId?: number; afterBytes?: number } = {}): void {
    for (const connection of this.connectionsOf(nodeId)) connection.setWindow(afterBytes)
  }

  resumeReading(): void {
    for (const connection of this.connectionsOf()) connection.setWindow(Infinity)
  }

  resetConnections(nodeId?: number): void {
    for (const connection of this.connectionsOf(nodeId)) connection.reset()
  }

  /** Its connections are reset and what they held is lost. Without `failover` the others have not noticed yet. */
  stopBroker(nodeId: number, { failover = true } = {}): void {
    const broker = this.node(nodeId)
    broker.running = false
    this.dropConnections(nodeId)
    if (!failover) return
    broker.listed = false
    this.handOver(nodeId)
  }

  /** It takes whatever has no leader or coordinator. */
  startBroker(nodeId: number): void {
    const broker = this.node(nodeId)
    if (broker.running) return
    broker.running = broker.listed = true
    this.handOver(-1, nodeId)
  }

  /**
   * Every broker starts again on an empty disk, and the topics are created anew; their old logs go to `deletedTopics`.
   * Producer ids are handed out again from the first. With `newClusterId()`, another cluster has taken the addresses.
   */
  wipe(clusterId = this.clusterId): void {
    this.dropConnections()
    this.clusterId = clusterId
    this.coordinator = this.coordinator.afterWipe()
    this.offsets = new GroupOffsets()
    for (const group of this.groups.values()) group.stop()
    this.groups.clear()
    for (const name of Array.from(this.topics.keys())) this.recreateTopic(name)
    this.thawMetadata()
  }

  /** Stops every broker and timer. The logs can still be read. */
  async stop(): Promise<void> {
    for (const { nodeId } of this.nodes) this.stopBroker(nodeId, { failover: false })
    this.coordinator.stop()
    for (const group of this.groups.values()) group.stop()
  }

  private dropConnections(nodeId?: number): void {
    for (const connection of this.connectionsOf(nodeId)) {
      connection.abandon()
      this.connections.delete(connection)
    }
  }

  private connectionsOf(nodeId?: number): BrokerConnection[] {
    return [...this.connections].filter((connection) => nodeId === undefined || connection.nodeId === nodeId)
  }
}
