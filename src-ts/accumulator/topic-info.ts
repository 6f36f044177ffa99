/** One topic in one accumulator: its partitions' queues, and the state of its built-in partitioner. */
import type { TrackedTopic } from '../metadata/tracked-topic.js'
import type { BuiltInPartitioner, TopicLoad } from '../partitioners/built-in.js'
import { PartitionQueue, type QueueChanges, type QueuedTopic } from './partition-queue.js'
import type { ProducerMemory } from './producer-memory.js'
import { UNASSIGNED, type RecordBuffer } from './record-buffer.js'

export class TopicInfo implements QueuedTopic, TopicLoad {
  readonly tracked: TrackedTopic
  readonly changes: QueueChanges
  readonly memory: ProducerMemory
  sharedBatchBytes: number
  sizeRefusal: QueuedTopic['sizeRefusal'] = null
  readonly #queues: PartitionQueue[] = []
  /** Null under a custom partitioner, which assigns every record before the topic sees it. */
  readonly #partitioner: BuiltInPartitioner | null

  constructor(
    tracked: TrackedTopic,
    changes: QueueChanges,
    memory: ProducerMemory,
    batchSize: number,
    createPartitioner: (load: TopicLoad) => BuiltInPartitioner | null,
  ) {
    this.tracked = tracked
    this.changes = changes
    this.memory = memory
    this.sharedBatchBytes = batchSize
    this.#partitioner = createPartitioner(this)
  }

  get partitionCount(): number {
    const { metadata } = this.tracked
    return metadata === null ? 0 : metadata.partitions.length
  }

  get available(): readonly number[] {
    return this.tracked.metadata?.available ?? []
  }

  /** The record's partition, which is chosen now, and only now, unless it has one. */
  partition(records: RecordBuffer, record: number): number {
    let partition = records.targetOf(record)
    if (partition !== UNASSIGNED || this.#partitioner === null) return partition
    partition = this.#partitioner.choose(
      records.bytes,
      records.startOf(record),
      records.keyLengthOf(record),
      records.bodyBytesOf(record),
    )
    records.setTarget(record, partition)
    return partition
  }

  queue(partition: number): PartitionQueue {
    const queues = this.#queues
    while (queues.length <= partition) queues.push(new PartitionQueue(this, queues.length))
    return queues[partition]
  }

  queueLength(partition: number): number {
    return partition < this.#queues.length ? this.#queues[partition].length : 0
  }

  leaderOf(partition: number): number {
    return this.tracked.metadata!.partitions[partition].leader
  }

  waitingSinceMs(partition: number): number {
    return this.queueLength(partition) > 0 ? this.#queues[partition].progressAtMs : Infinity
  }

  hasOpenBatch(partition: number): boolean {
    return partition < this.#queues.length && this.#queues[partition].openBatch !== null
  }
}
