/** The user's options after checking, with every default filled in. */
import type { ConnectionOptions } from 'node:tls'
import type { Interceptor, KafkaConfig, Partitioner, Serializer } from '../../index.js'

/** KafkaJS's retry policy. */
export interface RetryPolicy {
  retries: number
  initialRetryTime: number
  maxRetryTime: number
  factor: number
  multiplier: number
}

export interface ClientSettings {
  /** As given: `connect()` is where a bad list is reported. */
  brokers: KafkaConfig['brokers']
  clientId: string
  ssl: ConnectionOptions | boolean | null
  /** The user's own object, read at each authentication so that credentials can rotate. */
  sasl: KafkaConfig['sasl'] | null
  socketFactory: KafkaConfig['socketFactory'] | null
  connectionTimeoutMs: number
  /** The limit doubles up to this each time that it is hit. The same as `connectionTimeoutMs` if the user gave that. */
  maxConnectionTimeoutMs: number
  authenticationTimeoutMs: number
  reauthenticationThresholdMs: number
  requestTimeoutMs: number
  enforceRequestTimeout: boolean
  retry: RetryPolicy
}

/** What KafkaJS lets each call choose. */
export interface SendOptions {
  readonly acks: number
  readonly timeoutMs: number
  readonly compression: number
}

/** 'auto' is the native core where the addon loads, and the portable one elsewhere. */
export type CoreChoice = 'auto' | 'native' | 'portable'

/** How the built-in partitioners place the records that they do not hash. */
export interface KeylessSettings {
  /** How much one partition gets before the next is drawn. Null is a batch, and leaves round robin as it is. */
  readonly stickyBytes: number | null
  /** Whether that draw favours short queues. */
  readonly isAdaptive: boolean
  /** Partitions that are led from this rack are preferred (KIP-1123). */
  readonly rack: string | null
  /** A partition is avoided once it has had records for this long and written none. Infinity unless it is set. */
  readonly stalledAfterMs: number
}

export interface ProducerSettings {
  /** What `createPartitioner()` returned. */
  partitioner: Partitioner
  keyless: KeylessSettings
  /** The producer's policy merged over the client's. */
  retry: RetryPolicy
  /** Whether `retry.retries` caps a batch's attempts: it is the producer's, or the client's with no `deliveryTimeoutMs`. */
  retriesAreCapped: boolean
  /** An id pins the cluster, 'any' follows the addresses to another, and null stays with the first that answers. */
  clusterId: string | null
  /** As given. When it is not set, sequences are used wherever the cluster allows them. */
  idempotent: boolean | undefined
  transactionalId: string | null
  transactionTimeoutMs: number
  allowAutoTopicCreation: boolean
  metadataMaxAgeMs: number
  metadataMaxIdleMs: number
  /** Per connection. At most 5 unless `idempotent` is false and there is no `transactionalId`. */
  maxInFlightRequests: number
  lingerMs: number
  batchSize: number
  bufferMemory: number
  maxBlockMs: number
  maxWaitingBytes: number
  deliveryTimeoutMs: number
  /** Java's `retries`: how often a batch that was sent may be sent again. Infinity unless it is set. */
  deliveryRetries: number
  maxRequestSize: number | null
  sendDefaults: SendOptions
  /** Null leaves each codec at Java's default. */
  compressionLevel: number | null
  core: CoreChoice
  retryBackoffMs: number
  connectionsMaxIdleMs: number
  enableMetricsPush: boolean
  keySerializer: Serializer<unknown> | null
  valueSerializer: Serializer<unknown> | null
  interceptors: readonly Interceptor<unknown, unknown>[]
}

/** The broker remembers this many of a producer's batches for each partition, and so can spot no older duplicate. */
export const MAX_SEQUENCED_IN_FLIGHT = 5
