/** The options of `kafka.producer()`. */
import type { CompressionTypes, ConsumerConfig, ProducerConfig } from 'kafkajs-upstream'
import type { Bytes, Interceptor, Partitioner, Serializer } from './records.js'

/** What each `send` may choose for itself. */
export interface SendOptions {
  /** -1 waits for every in-sync replica, 1 for the leader, 0 for nobody. */
  acks?: number
  /** How long the broker may wait for its replicas, in ms. */
  timeout?: number
  compression?: CompressionTypes
}

/** KafkaJS's producer options, and kafkawire's. A bad value makes `producer()` throw. */
export interface WireProducerConfig<K = Bytes, V = Bytes> extends Omit<ProducerConfig, 'createPartitioner'> {
  /** Called once. Default: `Partitioners.DefaultPartitioner`. */
  createPartitioner?: () => Partitioner
  /** The id of the only cluster to write to, or `'any'`. Default: the first cluster that answers. */
  clusterId?: string
  /** Keyless records move to another partition after this many bytes. Default: as the partitioner does. */
  stickyBytes?: number
  /** Whether such a move favours partitions with short queues. Default: true. */
  adaptivePartitioning?: boolean
  /** Keyless records go to partitions that are led from this `broker.rack`, while there are any. */
  preferredRack?: string
  /** Keyless records avoid a partition that has had records for this long and written none. Default: 0, never. */
  availabilityTimeoutMs?: number
  /** How long a batch waits for more records. Default: 0, the end of this turn of the event loop. */
  lingerMs?: number
  /** The uncompressed bytes at which a batch is full. Default: 262144. */
  batchSize?: number
  /** The memory, overhead included, at which `write()` returns false. Default: 64 MiB. */
  bufferMemory?: number
  /** How long a call may wait for metadata, a serializer and memory. Default: 60000. */
  maxBlockMs?: number
  /** How far unawaited calls may go past `bufferMemory`; beyond it a call rejects at once. Default: 256 MiB. */
  maxWaitingBytes?: number
  /** How long a batched record is tried before it fails. Default: 120000. */
  deliveryTimeoutMs?: number
  /** How often a batch that was sent is sent again, as Java's `retries`. Default: until `deliveryTimeoutMs`. */
  deliveryRetries?: number
  /** The most bytes in a request; a larger record is refused. Default: no limit on records. */
  maxRequestSize?: number
  /** For `produce`, `write`, and a `send` that does not say. Default: `acks` -1, `timeout` 30000, no compression. */
  sendDefaults?: SendOptions
  /** Default: the codec's default in Java. */
  compressionLevel?: number
  /** `'native'` makes a missing Rust addon an error. Default: `'auto'`, which warns and runs the portable core. */
  core?: 'auto' | 'native' | 'portable'
  /** How long an unused topic's metadata is kept. Default: 300000. */
  metadataMaxIdleMs?: number
  /** The first wait before a batch or a metadata request is tried again. Default: 100. */
  retryBackoffMs?: number
  /** How long an unused connection stays open. Default: 540000. */
  connectionsMaxIdleMs?: number
  /** Whether to push metrics to a cluster whose operator has subscribed to them (KIP-714). Default true. */
  enableMetricsPush?: boolean
  /** Default: strings, bytes and null pass through. */
  keySerializer?: Serializer<K>
  /** Default: strings, bytes and null pass through. */
  valueSerializer?: Serializer<V>
  interceptors?: readonly Interceptor<K, V>[]
}

export interface WireConsumerConfig extends ConsumerConfig {
  /** How often a running consumer looks for new topics that match its patterns. Default: never, as in KafkaJS. */
  patternRefreshMs?: number
}
