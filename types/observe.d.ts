/** What a producer reports of the cluster and of itself. */

export interface BrokerNode {
  readonly nodeId: number
  readonly host: string
  readonly port: number
  readonly rack: string | null
}

/** One partition. Brokers are named by node id. */
export interface PartitionInfo {
  readonly topic: string
  readonly partition: number
  /** -1 for none. */
  readonly leader: number
  readonly replicas: readonly number[]
  readonly isr: readonly number[]
  readonly offlineReplicas: readonly number[]
}

/** The cluster as the producer last saw it. It never changes; a look-up of something unknown gives null or `[]`. */
export interface ClusterSnapshot {
  readonly clusterId: string | null
  readonly nodes: readonly BrokerNode[]
  readonly controller: BrokerNode | null
  /** True until a broker has described the cluster. */
  readonly isBootstrap: boolean
  /** Only the topics that this producer uses. */
  readonly topics: readonly string[]
  readonly unauthorizedTopics: readonly string[]
  readonly invalidTopics: readonly string[]
  readonly internalTopics: readonly string[]
  nodeById(nodeId: number): BrokerNode | null
  partitionsForTopic(topic: string): readonly PartitionInfo[]
  /** The topic's partitions that have a leader. */
  availablePartitionsForTopic(topic: string): readonly PartitionInfo[]
  /** The partitions that this broker leads. */
  partitionsForNode(nodeId: number): readonly PartitionInfo[]
  partition(topic: string, partition: number): PartitionInfo | null
  leaderFor(topic: string, partition: number): BrokerNode | null
}

/** Figures under the Java producer's metric names, such as `record-send-total`. */
export interface ProducerMetrics {
  producer: Record<string, number>
  /** By topic name. */
  topics: Record<string, Record<string, number>>
  /** By node id. */
  nodes: Record<string, Record<string, number>>
}

/** An address that leads to another cluster than the producer's. */
export interface ClusterMismatch {
  /** The id of the cluster that the producer writes to. */
  expected: string
  found: string
  /** `host:port` */
  broker: string
}

/** Fit for a readiness probe. */
export interface ProducerHealth {
  /**
   * `closed` when not connected; `down` when no broker answers or the producer is fenced; `degraded` while records are
   * being retried, wait for memory, have stalled or go without deduplication; otherwise `ok`, also when idle.
   */
  status: 'ok' | 'degraded' | 'down' | 'closed'
  /**
   * Why the status is not `ok`: `not-connected`, `connecting`, `fenced`, `other-cluster`, `brokers-unreachable`,
   * `authentication-failed`, `retrying`, `buffer-full`, `stalled` or `not-deduplicated`.
   */
  reasons: string[]
  /** With the reason `connecting`: what has kept a background `connect()` from succeeding. */
  connectError?: string
  /** With the reason `other-cluster`. */
  clusterMismatch?: ClusterMismatch
  /** What encodes the records: the Rust addon, or the TypeScript that stands in where that cannot be loaded. */
  core: 'native' | 'portable'
  bufferedBytes: number
  /** 0 when nothing is buffered. */
  oldestRecordAgeMs: number
  brokers: {
    nodeId: number
    host: string
    port: number
    state: 'idle' | 'connecting' | 'ready' | 'unreachable'
    /** Requests that await a reply. */
    inFlight: number
  }[]
}
