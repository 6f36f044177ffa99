/**
 * The only way into a batch. Calls share batches, and one call's records for a partition stay in one batch unless they
 * exceed what a batch can ever hold. A call is taken or refused whole.
 */
import { BATCH, BATCH_HEADER_BYTES, blockBytesFor, DESCRIPTOR_INTS } from '../addon/batch-store.js'
import type { BatchStore } from '../addon/batch-store.js'
import type { ProducerSettings, SendOptions } from '../common/settings.js'
import type { PartitionQueue } from './partition-queue.js'
import {
  BATCH_HEAP_BYTES,
  ENTRY_HEAP_BYTES,
  MAX_RECORD_OVERHEAD_BYTES,
  ProducerBatch,
  type BatchEntry,
} from './producer-batch.js'
import type { ProducerMemory } from './producer-memory.js'
import type { RecordAccumulator } from './record-accumulator.js'
import { UNASSIGNED, type RecordBuffer } from './record-buffer.js'
import type { Slab } from './slab.js'
import type { TopicInfo } from './topic-info.js'

/** Brokers close the connection, without a word, on a request above 100 MiB. */
const MAX_BATCH_BYTES = 64 * 1024 * 1024
/** The scratch that one huge call has grown beyond this many records is not kept. */
const MAX_KEPT_SCRATCH = 65_536
/** V8 folds a constant of this module into the code, and loads an imported one each time (benchmark `single`). */
const [RECORD_INTS, TARGET, RECORD_OVERHEAD_BYTES] = [DESCRIPTOR_INTS, BATCH, MAX_RECORD_OVERHEAD_BYTES]

/** What the appender needs of a call. `PendingSend` implements it. */
export interface Call {
  /** What the call holds already, outside any batch. */
  readonly heldBytes: number
  /** The call has been admitted past the limits, with this much. */
  useHeadroom(bytes: number): void
  /** A new, empty entry, after all that the call has. */
  appendEntry(last: BatchEntry | null): BatchEntry
}

/** What the appender needs of a call that had to wait before it could be partitioned. */
export interface Wait {
  readonly sinceMs: number
  /** False if the call is to be measured against the memory limits again, now that its partitions are known. */
  readonly isAdmitted: boolean
}

export interface AppenderOptions {
  accumulator: RecordAccumulator
  memory: ProducerMemory
  slab: Slab
  store: BatchStore
  settings: Pick<ProducerSettings, 'maxRequestSize' | 'bufferMemory'>
  nowMs(): number
  /** Whether this broker has had batches waiting for it, and has long said nothing. */
  isSilent(nodeId: number): boolean
}

export class Appender {
  readonly #options: AppenderOptions
  readonly #maxBatchBytes: number
  /** Scratch, of which the first `#queueCount` are the present call's: topics as given, partitions ascending. */
  readonly #queues: PartitionQueue[] = []
  #queueCount = 0
  /** Where the present topic's queues begin. */
  #topicStart = 0
  /** By the record's index in the call. */
  readonly #queueOfRecord: PartitionQueue[] = []
  #callNumber = 0
  /** Some brokers refuse a whole batch over a negative timestamp, with an error that does not say so. */
  #needsOwnBatches = false
  /** Whether the present call comes above `bufferMemory`. Its batches then have `maxBlockMs` as one more deadline. */
  #isAboveBuffer = false

  constructor(options: AppenderOptions) {
    const { maxRequestSize, bufferMemory } = options.settings
    this.#options = options
    this.#maxBatchBytes = Math.min(maxRequestSize ?? Infinity, bufferMemory, MAX_BATCH_BYTES)
  }

  /** Begins a call. Each of its records is then noted, topic by topic, and the call appended. */
  begin(): void {
    this.#callNumber = (this.#callNumber + 1) & 0x3fffffff || 1
    this.#queueCount = this.#topicStart = 0
    this.#needsOwnBatches = false
  }

  /** The call's record with this index is for that queue. */
  note(index: number, queue: PartitionQueue, bodyBytes: number, timestampMs: number): void {
    if (queue.callNumber !== this.#callNumber) {
      queue.callNumber = this.#callNumber
      queue.callBytes = 0
      this.#queues[this.#queueCount++] = queue
    }
    queue.callBytes += bodyBytes + RECORD_OVERHEAD_BYTES
    this.#queueOfRecord[index] = queue
    if (timestampMs < 0) this.#needsOwnBatches = true
  }

  /** All of the call's records for this topic are noted. */
  endTopic(info: TopicInfo): void {
    if (this.#queueCount - this.#topicStart > 1) this.#sortQueues(info, this.#topicStart, this.#queueCount)
    this.#topicStart = this.#queueCount
  }

  /**
   * Appends the noted records, which are the slab's from `from` on. Returns false, having done nothing, if memory is
   * too full. If it throws, the records that did reach a batch are in the call's entries.
   */
  append(call: Call, options: SendOptions, records: RecordBuffer, from: number, wait: Wait | null): boolean {
    const { memory } = this.#options
    const { heldBytes } = call
    const hadRoom = memory.hadRoomBefore(heldBytes)
    this.#isAboveBuffer = !hadRoom && memory.isBufferFull
    if (!hadRoom && wait?.isAdmitted !== true && !this.#admit(call, options)) return false

    const waitedSinceMs = wait === null ? null : wait.sinceMs
    let entry: BatchEntry | null = null
    for (let i = 0; i < this.#queueCount; i++) {
      const batch = this.#batchFor(this.#queues[i], options, waitedSinceMs)
      batch.addEntry((entry = call.appendEntry(entry)))
      if (i === 0) batch.hookBytes += heldBytes
    }
    this.#fill(records, from, waitedSinceMs)
    if (this.#needsOwnBatches) for (let i = 0; i < this.#queueCount; i++) this.#queues[i].last?.close()
    return true
  }

  /** Where the call touches much of the topic, walking its partitions is cheaper than sorting (benchmark `bulk`). */
  #sortQueues(info: TopicInfo, from: number, to: number): void {
    const queues = this.#queues
    if ((to - from) * 16 < info.partitionCount) {
      const sorted = queues.slice(from, to).sort((a, b) => a.partition - b.partition)
      for (let i = from; i < to; i++) queues[i] = sorted[i - from]
      return
    }
    for (let partition = 0, i = from; i < to; partition++) {
      const queue = info.queue(partition)
      if (queue.callNumber === this.#callNumber) queues[i++] = queue
    }
  }

  /** Returns whether a call is taken although `write()` would say false. Past the two limits, each of its partitions must be healthy and hold little. */
  #admit(call: Call, options: SendOptions): boolean {
    const { memory, isSilent } = this.#options
    let neededBytes = 0
    for (let i = 0; i < this.#queueCount; i++) {
      const queue = this.#queues[i]
      neededBytes += ENTRY_HEAP_BYTES
      const batch = queue.openBatch
      if (batch !== null && this.#mayJoin(batch, options)) neededBytes += batch.growthFor(queue.callBytes)
      else neededBytes += blockBytesFor(BATCH_HEADER_BYTES + queue.callBytes) + BATCH_HEAP_BYTES
    }
    if (memory.fits(neededBytes)) return true
    const callBytes = neededBytes + call.heldBytes
    const mayHoldBytes = memory.headroomShareBytes - callBytes
    const isHealthy = (queue: PartitionQueue): boolean =>
      queue.isHealthyWithin(mayHoldBytes) && !isSilent(queue.leader?.leader ?? -1)
    if (!this.#queues.slice(0, this.#queueCount).every(isHealthy)) return false
    call.useHeadroom(callBytes)
    return true
  }

  /** Counts each record into its partition's last batch, and marks the record in the slab with that batch's handle. */
  #fill(records: RecordBuffer, from: number, waitedSinceMs: number | null): void {
    const { descriptors, count } = records
    const maxBytes = this.#maxBatchBytes - RECORD_OVERHEAD_BYTES
    let record = from
    records.keep()
    try {
      for (; record < count; record++) {
        const queue = this.#queueOfRecord[record - from]
        const bodyBytes = records.bodyBytesOf(record)
        let batch = queue.last as ProducerBatch
        let entry = batch.entries[batch.entries.length - 1]
        if (batch.sizeBytes + bodyBytes > maxBytes && entry.count > 0) {
          batch = this.#open(queue, batch.options, queue.callBytes, waitedSinceMs)
          batch.addEntry((entry = entry.insertEntryAfter()))
        }
        batch.addRecord(bodyBytes, records.timestampOf(record))
        entry.count++
        descriptors[record * RECORD_INTS + TARGET] = batch.handle
        queue.callBytes -= bodyBytes + RECORD_OVERHEAD_BYTES
      }
    } finally {
      // After a throw the rest still hold their partition, which wire-core would take for a batch's handle. The throw
      // may be a stack overflow, so this calls nothing.
      for (; record < count; record++) descriptors[record * RECORD_INTS + TARGET] = UNASSIGNED
    }
    if (this.#queueOfRecord.length > MAX_KEPT_SCRATCH) this.#queueOfRecord.length = 0
  }

  #batchFor(queue: PartitionQueue, options: SendOptions, waitedSinceMs: number | null): ProducerBatch {
    const batch = queue.openBatch
    if (batch !== null && this.#mayJoin(batch, options)) {
      if (waitedSinceMs !== null) batch.calledAtMs = Math.min(batch.calledAtMs, waitedSinceMs)
      this.#options.slab.willFill(batch)
      return batch
    }
    // A batch that follows a full one will likely fill too, and starting at that size saves growing by copying.
    const isAfterFull = batch !== null && this.#options.memory.hasRoom && !this.#hasSpace(batch)
    const likelyBytes = isAfterFull && batch.sizeBytes <= queue.topic.sharedBatchBytes ? batch.sizeBytes : 0
    return this.#open(queue, options, Math.max(likelyBytes - BATCH_HEADER_BYTES, queue.callBytes), waitedSinceMs)
  }

  #mayJoin(batch: ProducerBatch, options: SendOptions): boolean {
    if (this.#needsOwnBatches || !this.#hasSpace(batch)) return false
    if (this.#isAboveBuffer && !this.#options.accumulator.aboveBuffer.has(batch)) return false
    return batch.options === options || areEqual(batch.options, options)
  }

  #hasSpace({ queue, sizeBytes }: ProducerBatch): boolean {
    return sizeBytes + queue.callBytes <= Math.min(queue.topic.sharedBatchBytes, this.#maxBatchBytes)
  }

  #open(queue: PartitionQueue, options: SendOptions, recordBytes: number, waitedSinceMs: number | null): ProducerBatch {
    const { accumulator, slab, store, nowMs } = this.#options
    const expectedBytes = Math.min(BATCH_HEADER_BYTES + recordBytes, this.#maxBatchBytes)
    const batch = new ProducerBatch(queue, options, store.open(expectedBytes), expectedBytes, nowMs())
    if (waitedSinceMs !== null) batch.calledAtMs = waitedSinceMs
    accumulator.add(batch, this.#isAboveBuffer)
    slab.willFill(batch)
    return batch
  }
}

function areEqual(a: SendOptions, b: SendOptions): boolean {
  return a.acks === b.acks && a.compression === b.compression && a.timeoutMs === b.timeoutMs
}
