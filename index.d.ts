/**
 * The public typings. KafkaJS's names are re-exported from KafkaJS itself, so they keep their exact shapes; what is
 * declared here and in `types/` is what kafkawire adds.
 */
import type * as kafkajs from 'kafkajs-upstream'
import type { WireConsumerConfig, WireProducerConfig } from './types/config.js'
import type { WireProducer, WireUnlessMocked } from './types/producer.js'
import type { Bytes } from './types/records.js'

export * from 'kafkajs-upstream'
export * from './types/errors.js'
export type { WireConsumerConfig, WireProducerConfig } from './types/config.js'
export type {
  BrokerNode,
  ClusterMismatch,
  ClusterSnapshot,
  PartitionInfo,
  ProducerHealth,
  ProducerMetrics,
} from './types/observe.js'
export type { CallOptions, WireProducer, WireTransaction } from './types/producer.js'
export type {
  EncodedRecord,
  Interceptor,
  OutgoingMessage,
  Partitioner,
  Receipt,
  Serializer,
  SingleRecord,
} from './types/records.js'

/** A client's settings. It opens nothing: each producer, consumer and admin has connections of its own. */
export class Kafka {
  constructor(config: kafkajs.KafkaConfig)
  /**
   * Makes a producer, or throws if an option is wrong. `K` and `V` are what the serializers take; leave out the third
   * type parameter, which lets a mock that returns a plain `Producer` stand in for a `Kafka`.
   */
  producer<K = Bytes, V = Bytes, Mocked = never>(
    config?: WireProducerConfig<K, V>,
  ): WireUnlessMocked<Mocked, WireProducer<K, V>, kafkajs.Producer>
  producer(config?: WireProducerConfig): kafkajs.Producer
  /** KafkaJS 2.2.4's own consumer. It shares this client's logger, error classes and codecs. */
  consumer(config: WireConsumerConfig): kafkajs.Consumer
  /** KafkaJS 2.2.4's own admin client. */
  admin(config?: kafkajs.AdminConfig): kafkajs.Admin
  logger(): kafkajs.Logger
}

/** Values for the `createPartitioner` option. */
export const Partitioners: typeof kafkajs.Partitioners & {
  /** Java's default: murmur2 for keys; keyless records stay on a partition for a batch and avoid slow brokers. */
  StickyPartitioner: kafkajs.ICustomPartitioner
  /** Sticky for every record: keys are ignored. */
  UniformStickyPartitioner: kafkajs.ICustomPartitioner
  /** The next partition for every record: keys are ignored. */
  RoundRobinPartitioner: kafkajs.ICustomPartitioner
  /** Places keys where librdkafka does by default. */
  Crc32Partitioner: kafkajs.ICustomPartitioner
}

type BuiltInSerializer<T> = (data: T, context?: unknown) => string | Uint8Array | null

/** Values for `keySerializer` and `valueSerializer`. They write Java's bytes where Java has a match; null stays null. */
export const Serializers: {
  /** UTF-8. */
  readonly string: BuiltInSerializer<string>
  readonly bytes: BuiltInSerializer<Uint8Array>
  /** `JSON.stringify`, as UTF-8. */
  readonly json: BuiltInSerializer<unknown>
  /** The UUID's text form. */
  readonly uuid: BuiltInSerializer<string>
  /** 16 bits, big-endian. */
  readonly short: BuiltInSerializer<number>
  /** 32 bits, big-endian. */
  readonly integer: BuiltInSerializer<number>
  /** 64 bits, big-endian, from a BigInt or a safe integer. */
  readonly long: BuiltInSerializer<bigint | number>
  /** IEEE 754 single precision, big-endian. */
  readonly float: BuiltInSerializer<number>
  /** IEEE 754 double precision, big-endian. */
  readonly double: BuiltInSerializer<number>
  /** One byte. */
  readonly boolean: BuiltInSerializer<boolean>
}

/**
 * Turns a Java `.properties` file or librdkafka's settings into configs, with that client's placement of keys.
 * `source` is the file's text or bytes, or an object. A setting for security, placement or delivery
 * that cannot be applied throws.
 */
export function fromProperties(
  source: string | Uint8Array | Readonly<Record<string, unknown>>,
  options?: {
    dialect?: 'java' | 'librdkafka'
    /** Settings that replace the source's. Null removes a key. */
    overrides?: Readonly<Record<string, unknown>>
  },
): {
  /** For `new Kafka()`. Add `brokers` if the settings name none. */
  client: kafkajs.KafkaConfig
  /** For `kafka.producer()`. */
  producer: Omit<WireProducerConfig, 'keySerializer' | 'valueSerializer' | 'interceptors'>
  /** The keys that have no effect here. */
  ignored: string[]
}
