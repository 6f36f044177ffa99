/** A built-in partitioner behind KafkaJS's signature, for applications that call or wrap one. */
import type { Partitioner, PartitionMetadata } from '../../index.js'
import type { BuiltInPartitioner, BuiltInFactory, BuiltInOptions, TopicLoad } from './built-in.js'

/** A function called from outside cannot see its producer's options, so it has Java's defaults. */
export const WITHOUT_PRODUCER: BuiltInOptions = {
  batchSize: 16384,
  keyless: { stickyBytes: null, isAdaptive: true, rack: null, stalledAfterMs: Infinity },
  random: () => Math.random(),
  nowMs: () => 0,
  rackOf: () => null,
}
const RECORD_OVERHEAD_BYTES = 8
const NO_BYTES = new Uint8Array(0)

/** A topic as the caller describes it, which is without its queues. */
class DescribedTopic implements TopicLoad {
  partitions: readonly PartitionMetadata[] = []
  #available: readonly number[] = []
  /** What `#available` was made from: each entry's partition, or -1 if it had no leader. */
  #seen: number[] = []

  get partitionCount(): number {
    return this.partitions.length
  }

  /** Only keyless records need this. It is checked each time, since the caller may have changed the array in place. */
  get available(): readonly number[] {
    const { partitions } = this
    if (partitions.length !== this.#seen.length || partitions.some((each, at) => ledIdOf(each) !== this.#seen[at])) {
      this.#seen = partitions.map(ledIdOf)
      this.#available = this.#seen.filter((id) => id >= 0).sort((a, b) => a - b)
    }
    return this.#available
  }

  queueLength(): number {
    return 0
  }

  hasOpenBatch(): boolean {
    return false
  }

  leaderOf(partition: number): number {
    return this.partitions.find(({ partitionId }) => partitionId === partition)!.leader
  }

  waitingSinceMs(): number {
    return Infinity
  }
}

function ledIdOf({ leader, partitionId }: PartitionMetadata): number {
  return leader >= 0 ? partitionId : -1
}

function bytesOf(key: unknown): Uint8Array {
  if (ArrayBuffer.isView(key)) return new Uint8Array(key.buffer, key.byteOffset, key.byteLength)
  return Buffer.from(String(key))
}

function sizeOf(value: unknown): number {
  if (typeof value === 'string') return value.length
  return ArrayBuffer.isView(value) ? value.byteLength : 0
}

/** The key that the producer is asking a custom partitioner about, and its serialized bytes. */
let askedKey: unknown = null
let askedKeyBytes: Uint8Array | null = null

/** Calls a custom partitioner so that a built-in one inside it hashes the serialized key, however it is passed on. */
export function askCustom(partitioner: Partitioner, args: Parameters<Partitioner>[0]): unknown {
  askedKey = args.message.key
  askedKeyBytes = args.keyBytes
  try {
    return partitioner(args)
  } finally {
    askedKey = askedKeyBytes = null
  }
}

function keyBytesOf(key: unknown): Uint8Array | null {
  if (key === null || key === undefined) return null
  // A wrapper that passes a message with another key expects that key to be hashed.
  return key === askedKey ? askedKeyBytes : bytesOf(key)
}

export function toCallable(createBuiltIn: BuiltInFactory): Partitioner {
  const topics = new Map<string, { load: DescribedTopic; builtIn: BuiltInPartitioner }>()

  return (args) => {
    const { topic, partitionMetadata, message } = args
    if (message.partition !== null && message.partition !== undefined) return message.partition

    let known = topics.get(topic)
    const load = known?.load ?? new DescribedTopic()
    load.partitions = partitionMetadata
    if (known === undefined) {
      known = { load, builtIn: createBuiltIn(load, WITHOUT_PRODUCER) }
      topics.set(topic, known)
    }

    const key = keyBytesOf(message.key)
    const sizeBytes = RECORD_OVERHEAD_BYTES + sizeOf(key) + sizeOf(args.valueBytes ?? message.value)
    return known.builtIn.choose(key ?? NO_BYTES, 0, key?.length ?? -1, sizeBytes)
  }
}
