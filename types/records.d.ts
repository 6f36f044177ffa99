/** Records, their receipts, and the user's code that sees them on their way. */
import type { IHeaders, PartitionerArgs } from 'kafkajs-upstream'
import type { SendFailure } from './errors.js'
import type { ClusterSnapshot } from './observe.js'

/** A key or value that needs no serializer. A string is written as UTF-8. */
export type Bytes = string | Uint8Array

type HeaderValue = Bytes | null | undefined | readonly (Bytes | null)[]

/** KafkaJS's `Message`, with the key and value that the serializers take. */
export interface TypedMessage<K, V> {
  key?: K | null
  /** Null is a tombstone. */
  value: V | null
  partition?: number
  /** An array repeats its header, and an undefined value leaves it out. */
  headers?: Record<string, HeaderValue>
  /** Milliseconds since the epoch; by default the time of the call. */
  timestamp?: string | number | bigint | Date
}

/** One message and its topic. */
export interface SingleRecord<K = Bytes, V = Bytes> extends TypedMessage<K, V> {
  topic: string
}

/** A message as it is given to a send, where the headers may also be a `Map`, a `Headers` or an array of pairs. */
export interface OutgoingMessage<K, V> extends Omit<TypedMessage<K, V>, 'headers' | 'partition'> {
  partition?: number | null
  headers?: Record<string, HeaderValue> | Iterable<readonly [name: string, value: HeaderValue]>
}

/** What `producer.encode()` makes of a record: its bytes after the interceptors and serializers. */
export interface EncodedRecord {
  topic: string
  key: Buffer | null
  value: Buffer | null
  headers: [name: string, value: Buffer | null][]
  /** Null unless the record names one. */
  partition: number | null
  timestamp: number
}

/** Where one record was written. */
export interface Receipt {
  topic: string
  partition: number
  /** Null when the broker does not say, as with `acks: 0`. */
  offset: string | null
  /** The record's own, or the broker's if the topic stamps on append. */
  timestamp: number
  /** In bytes; -1 for null. */
  serializedKeySize: number
  /** In bytes; -1 for null. */
  serializedValueSize: number
}

/**
 * Turns a key or value into bytes; null never reaches it. It may add to `headers`, which is a copy. If it returns a
 * promise, calls still reach the log in order. A throw or a rejection fails only the call that it came from. It is
 * called before the send returns; what it reads of `data` after an `await` is whatever `data` holds by then.
 */
export type Serializer<T> = (
  data: T,
  context: { topic: string; headers: IHeaders },
) => Bytes | null | PromiseLike<Bytes | null>

/** Sees every record, in the order of the `interceptors` option. */
export interface Interceptor<K = Bytes, V = Bytes> {
  /** Runs before the serializers. A record that it returns replaces the one it was given. A throw or a promise fails the call. */
  onSend?(record: SingleRecord<K, V>): SingleRecord<K, V> | void
  /**
   * Runs once for each record, before its caller hears. After a failure the receipt's `offset` is null, and its
   * `partition` is -1 if none was chosen.
   */
  onAcknowledgement?(error: SendFailure | null, receipt: Receipt, headers: Readonly<IHeaders>): void
  /** Runs at each `disconnect()`. */
  close?(): void | Promise<void>
}

/** What `createPartitioner()` returns. It is asked once for each message, and its answer is final. */
export type Partitioner = (
  args: PartitionerArgs & {
    /** The serialized key. */
    keyBytes: Buffer | null
    /** The serialized value. */
    valueBytes: Buffer | null
    cluster: ClusterSnapshot
  },
) => number
