/** How the send path asks a built-in partitioner, with the key's bytes where they lie and no object per record. */
import type { KeylessSettings } from '../common/settings.js'

/** One topic as it is now. The producer keeps it current. */
export interface TopicLoad {
  readonly partitionCount: number
  /** The partitions that have a leader, ascending. */
  readonly available: readonly number[]
  /** How many of the partition's batches wait or are in flight. */
  queueLength(partition: number): number
  /** Whether the partition's last batch still takes records. */
  hasOpenBatch(partition: number): boolean
  /** The node id of a partition in `available`. */
  leaderOf(partition: number): number
  /** Since when the partition has had batches and written none. Infinity while it has none. */
  waitingSinceMs(partition: number): number
}

/** Chooses for one topic of one producer. It is not asked about a message that names its partition. */
export interface BuiltInPartitioner {
  /** `keyLength` is -1 for a null key. `sizeBytes` is about what the record will take in a batch. */
  choose(bytes: Uint8Array, keyStart: number, keyLength: number, sizeBytes: number): number
}

/** What a built-in partitioner is told by its producer. */
export interface BuiltInOptions {
  batchSize: number
  keyless: KeylessSettings
  random: () => number
  nowMs: () => number
  rackOf: (nodeId: number) => string | null
}

export type BuiltInFactory = (topic: TopicLoad, options: BuiltInOptions) => BuiltInPartitioner
