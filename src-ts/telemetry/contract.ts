/** What the producer tells its telemetry, and what telemetry reads back when someone asks. Nothing here is per record. */
import type { ClusterMismatch, ProducerHealth } from '../../index.js'
import type { BrokerState } from '../network/contract.js'

export interface ProducerObserver {
  /** A Produce request left, with this many records. */
  produceSent(recordCount: number): void
  /** `queueTimeMs` runs from the batch's creation to its first attempt. Both sizes include the batch header. */
  batchWritten(
    topic: string,
    recordCount: number,
    wireBytes: number,
    rawBytes: number,
    largestRecordBytes: number,
    queueTimeMs: number,
  ): void
  /** From the call that made the batch's oldest record to the acknowledgement, with every wait and retry between. */
  batchAcknowledged(latencyMs: number): void
  batchRetried(topic: string, recordCount: number): void
  batchSplit(): void
  /** Null for a name that the producer does not track, which gets no metrics of its own. */
  recordsFailed(topic: string | null, recordCount: number): void
  topicForgotten(topic: string): void
  /** So many calls were refused, or gave up, for want of memory. */
  bufferExhausted(callCount: number): void
  waited(what: Wait, durationMs: number): void
  /** Batches for this broker started (1) or stopped (0) waiting for room on its connection. */
  queueSizeChanged(broker: string, queueSize: number): void
}

export type Wait =
  | 'bufferpool-wait'
  | 'metadata-wait'
  | 'flush'
  | 'txn-init'
  | 'txn-begin'
  | 'txn-send-offsets'
  | 'txn-commit'
  | 'txn-abort'

/** The producer at this moment. `waitingCalls` and `oldestRecordAgeMs` take a scan, and are computed when read. */
export interface Gauges {
  connected: boolean
  /** While a background `connect()` has yet to succeed: what is in its way, as far as that is known. */
  connecting: string | null
  /** Fenced, or otherwise unable to send until it is replaced. */
  fatalError: Error | null
  clusterMismatch: ClusterMismatch | null
  bufferMemory: number
  bufferedBytes: number
  core: ProducerHealth['core']
  isBufferFull: boolean
  /** Whether some records have made no progress for many seconds. */
  isStalled: boolean
  /** Whether some sends go without the deduplication that the user did not turn off. */
  lacksDeduplication: boolean
  /** Calls waiting for memory. */
  waitingCalls: number
  /** Whether a batch has failed an attempt, has no leader or cannot reach it, and is still being tried. */
  retrying: boolean
  oldestRecordAgeMs: number
  metadataAgeMs: number
  brokers: BrokerState[]
  /** What each broker's pacer has learned, by node id. */
  pacers: [number, { roundTripMs: number; serviceMs: number; window: number }][]
}
