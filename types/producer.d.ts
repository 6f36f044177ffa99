/** The producer and its transactions: KafkaJS's, with more methods and with typed keys and values. */
import type { Writable } from 'node:stream'
import type {
  Consumer,
  InstrumentationEvent,
  Message,
  Offsets,
  Producer,
  ProducerBatch,
  ProducerRecord,
  RecordMetadata,
  Transaction,
} from 'kafkajs-upstream'
import type { SendOptions } from './config.js'
import type { SendFailure } from './errors.js'
import type { ClusterSnapshot, PartitionInfo, ProducerHealth, ProducerMetrics } from './observe.js'
import type { Bytes, EncodedRecord, OutgoingMessage, Receipt, TypedMessage } from './records.js'

/**
 * `Wire` at a call, where `Mocked` keeps its default of `never`. When TypeScript checks a mock against an overloaded
 * method it erases type parameters, which gives `Plain`: a mock needs only what KafkaJS has.
 */
export type WireUnlessMocked<Mocked, Wire, Plain> = [Mocked] extends [never] ? Wire : Plain

interface Abortable {
  /** Aborting rejects the call at once. Records that were not yet sent are withdrawn. */
  signal?: AbortSignal
}

interface Cancellable extends Abortable {
  /** Gives up after this long, as an abort does but at almost no cost. KafkaJS's `timeout` is the broker's wait for replicas. */
  timeoutMs?: number
}

/** These may stand beside the messages, or in a second argument. */
export type CallOptions = SendOptions & Cancellable

/** For records that `encode()` has made: the interceptors' `onSend` and the serializers do not run again. */
type Encoded = CallOptions & { encoded: true }
type OutgoingRecord<K, V> = OutgoingMessage<K, V> & { topic: string } & Cancellable

interface TopicMessages<K, V> {
  topic: string
  messages: readonly OutgoingMessage<K, V>[]
}

type TypedRecord<K, V> = TopicMessages<K, V> & CallOptions
type TypedBatch<K, V> = { topicMessages?: readonly TopicMessages<K, V>[] } & CallOptions
type PlainIfUntyped<K, V, Plain, Typed> = Message extends TypedMessage<K, V> ? Plain : Typed

/**
 * Calls use the middle overloads. The first cannot be called, and keeps a typed producer assignable to
 * KafkaJS's. Spies and wrappers infer from the last, so it is KafkaJS's own where the types allow.
 */
interface Sender<K, V> {
  send(this: never, record: ProducerRecord): Promise<RecordMetadata[]>
  /** Resolves with one entry for each partition written to. The messages are captured before it returns. */
  send(
    record: TypedRecord<K, V> | (TypedRecord<Bytes, Bytes> & Encoded),
    options?: CallOptions,
  ): Promise<RecordMetadata[]>
  send(record: PlainIfUntyped<K, V, ProducerRecord, TypedRecord<K, V>>): Promise<RecordMetadata[]>
  sendBatch(this: never, batch: ProducerBatch): Promise<RecordMetadata[]>
  /** `send`, for several topics. */
  sendBatch(
    batch: TypedBatch<K, V> | (TypedBatch<Bytes, Bytes> & Encoded),
    options?: CallOptions,
  ): Promise<RecordMetadata[]>
  sendBatch(batch: PlainIfUntyped<K, V, ProducerBatch, TypedBatch<K, V>>): Promise<RecordMetadata[]>
  produce(record: OutgoingRecord<Bytes, Bytes>, options: Encoded): Promise<Receipt>
  /** Sends one record, and resolves with its own offset. */
  produce(record: OutgoingRecord<K, V>, options?: CallOptions): Promise<Receipt>
}

/** `await using`, for the compilers that know it. */
type Disposable = SymbolConstructor extends { asyncDispose: infer Key }
  ? Record<Key & symbol, () => Promise<void>>
  : object

interface WireEvents {
  /** The cluster view has changed. Returns the function that removes the listener. */
  (eventName: 'producer.cluster', listener: (event: InstrumentationEvent<ClusterSnapshot>) => void): () => void
  /** The health status has changed. Returns the function that removes the listener. */
  (eventName: 'producer.health', listener: (event: InstrumentationEvent<ProducerHealth>) => void): () => void
}

/** What `kafka.producer()` returns. No method uses `this`. */
export interface WireProducer<K = Bytes, V = Bytes>
  extends Sender<K, V>, Disposable, Pick<Producer, 'isIdempotent' | 'events' | 'logger'> {
  /** With `background`, resolves at once and keeps trying until `disconnect()`. Sends are accepted meanwhile. */
  connect(options?: { background?: boolean }): Promise<void>
  /** The options that say where records go, as given. */
  readonly options: { readonly clusterId: string | null; readonly transactionalId: string | null }
  /** Runs `onSend` and the serializers on a record, and sends nothing. Send the result with `encoded: true`. */
  encode(record: OutgoingMessage<K, V> & { topic: string }): Promise<EncodedRecord>
  on: WireEvents & Producer['on']
  /**
   * Delivers what was accepted, aborts an open transaction and closes. It gives up after `timeoutMs`, or after
   * `requestTimeout` with no acknowledgement; what is left rejects with its outcome.
   */
  disconnect(options?: { timeoutMs?: number }): Promise<void>
  /**
   * Sends one record, and makes no promise. False means "taken, but slow down": await
   * `waitForRoom()`. The callback is never called synchronously; it has a receipt only if `error` is null.
   */
  write(record: OutgoingRecord<K, V>, callback?: (error: SendFailure | null, receipt: Receipt) => void): boolean
  /** Resolves when `write` would return true again; rejects if not connected. */
  waitForRoom(): Promise<void>
  /** Resolves when everything accepted before the call has been written or has failed. It rejects, as `disconnect()` does,
   * if a `write()` without a callback has failed since the last of either. */
  flush(options?: Abortable): Promise<void>
  /** An object stream that takes messages. It finishes when all are acknowledged; a failure destroys it. */
  stream(options: { topic: string; timeoutMs?: number } & SendOptions): Writable
  /** Begins a transaction. `send` on the producer itself stays outside it. */
  transaction<Mocked = never>(): Promise<WireUnlessMocked<Mocked, WireTransaction<K, V>, Transaction>>
  transaction(): Promise<Transaction>
  /** Runs `work` in a transaction and commits, or aborts if it throws. Callers take turns, within `maxBlockMs`. */
  withTransaction<Result>(work: (transaction: WireTransaction<K, V>) => Result | PromiseLike<Result>): Promise<Result>
  /** The topic's partitions. It fetches their metadata, so that a later send need not. */
  partitionsFor(topic: string): Promise<readonly PartitionInfo[]>
  cluster(): ClusterSnapshot
  metrics(): ProducerMetrics
  health(): ProducerHealth
}

export interface GroupPartition {
  groupId: string
  topic: string
  partition: number
}

export interface CommittedOffset {
  offset: string
  metadata: string
}

/** What `producer.transaction()` resolves with. A send that fails in it leaves `abort()` as the only way on. */
export interface WireTransaction<K = Bytes, V = Bytes>
  extends Sender<K, V>, Pick<Transaction, 'commit' | 'abort' | 'isActive'> {
  /**
   * Commits the offset of the records that `consumer` is handling, unless it has lost their partition. Call it inside
   * a handler of `consumer.run({ autoCommit: false })`, and let the handler throw what it rejects with.
   */
  sendOffsets(offsets: Offsets & { consumer: Consumer }): Promise<void>
  /**
   * Commits a consumer group's offsets with the transaction. The group refuses a member that has lost its partitions
   * (KIP-447). Unless named here, the member is the consumer of the same `Kafka` object that read those partitions.
   */
  sendOffsets(
    offsets: Offsets & { consumerGroupId: string; memberId?: string; generationId?: number; groupInstanceId?: string },
  ): Promise<void>
  /**
   * What earlier transactions have committed for a group's partition, or null. It waits for any that is still open and
   * may change the answer, so call it before this transaction's own `sendOffsets`.
   */
  committedOffset(partition: GroupPartition): Promise<CommittedOffset | null>
}
