/** `kafkawire/spool`: a queue on disk in front of a producer, so that records outlive an outage and a restart. */
import type { WireProducer } from './producer.js'
import type { Bytes, EncodedRecord, OutgoingMessage } from './records.js'

export interface SpoolOptions {
  /** The file, on a local disk. It is made if it is missing; its folder is not. */
  path: string
  /** The most that the records may come to, those set aside included. Default: 1 GiB. */
  maxBytes?: number
}

export interface SpoolStatus {
  /** How many records wait for Kafka. */
  depth: number
  /** What counts towards `maxBytes`. */
  bytes: number
  maxBytes: number
  /** Since the oldest waiting record was added; 0 when none waits. */
  oldestRecordAgeMs: number
  /** How many records Kafka has refused for good. */
  setAside: number
  /** Why the last attempt failed, for each topic that is being tried again. A null topic stands for all. */
  stuck: { topic: string | null; error: string }[]
}

export interface SetAsideRecord extends EncodedRecord {
  /** What `add` resolved with. */
  id: string
  /** `type` is Kafka's name for the error, such as `MESSAGE_TOO_LARGE`, or else the failure's `reason` or class. */
  error: { type: string; message: string }
}

/** What `openSpool` resolves with. No method uses `this`. */
export interface Spool<K = Bytes, V = Bytes> {
  /** Runs the producer's `onSend` hooks and serializers, and resolves with the record's id once it is synced to disk. */
  add(record: OutgoingMessage<K, V> & { topic: string }): Promise<string>
  /** Resolves when everything added before the call is in Kafka or set aside. The signal only ends the wait. */
  drained(options?: { signal?: AbortSignal }): Promise<void>
  status(): SpoolStatus
  /** The records that Kafka has refused for good, in the order of their refusal. */
  listSetAside(): AsyncIterable<SetAsideRecord>
  /** Puts a record that was set aside at the end of the queue. False if no such record is set aside. */
  retry(id: string): Promise<boolean>
  /** Deletes a record that was set aside. False if no such record is set aside. */
  discard(id: string): Promise<boolean>
  /**
   * Finishes the `add` calls that are open, gives serializers and sends up to `timeoutMs` (default: 5000), and lets go
   * of the file. What is left is sent after the next `openSpool`. The producer stays connected.
   */
  close(options?: { timeoutMs?: number }): Promise<void>
}

export type SpoolErrorReason =
  | 'unsupported-runtime'
  | 'locked'
  | 'damaged'
  | 'newer-format'
  | 'other-cluster'
  | 'full'
  | 'disk-full'
  | 'serializer-timeout'
  | 'io'
  | 'closed'

/** What the spool itself rejects with. A record that is invalid gets the producer's error. */
export class SpoolError extends Error {
  private constructor()
  readonly name: 'SpoolError'
  readonly reason: SpoolErrorReason
}

/** The header that holds each record's id, which is the same in a repeat. */
export const SPOOL_ID_HEADER: 'kafkawire-spool-id'

/** Opens the file and starts to send what it holds. The producer need not be connected. Needs Node 22.13 or later. */
export function openSpool<K = Bytes, V = Bytes>(
  producer: WireProducer<K, V>,
  options: SpoolOptions,
): Promise<Spool<K, V>>
