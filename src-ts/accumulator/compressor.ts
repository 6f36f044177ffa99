/**
 * Seals batches: at once where that is cheap, otherwise off the event loop, and through the user's codec if one is
 * registered. A batch keeps its place in its queue meanwhile, so the order in which jobs end does not matter.
 */
import { bytesOf, invalidType } from '../common/bytes.js'
import { thrownFailure } from '../common/failure.js'
import type { BatchBlocks } from './batch-blocks.js'
import type { PartitionQueue } from './partition-queue.js'
import type { ProducerBatch } from './producer-batch.js'
import type { RecordAccumulator } from './record-accumulator.js'
import type { Slab } from './slab.js'

/** A codec in the shape of KafkaJS's registry. */
export interface UserCodec {
  compress(encoder: { buffer: Buffer; size(): number }): unknown
}

export interface CompressorOptions {
  blocks: BatchBlocks
  slab: Slab
  accumulator: RecordAccumulator
  compressionLevel: number | null
  userCodec(compression: number): UserCodec | null
  wake(): void
}

/** By codec: the size up to which compressing takes about as long as handing the job to another thread. */
const INLINE_BYTES = [Infinity, 4 * 1024, 64 * 1024, 64 * 1024, 16 * 1024]
/** By codec: whether a level is one of the slow ones, which can cost a hundred times the default. */
const IS_SLOW_LEVEL: ((level: number) => boolean)[] = [
  () => false,
  (level) => level > 7,
  () => false,
  // As in Java, lz4's level 9 is its fast compressor, and every other level the thorough one.
  (level) => level !== 9,
  (level) => level > 5,
]
/** Bounds the memory used beside the limits, and leaves one thread of Node's pool to files and DNS. */
const MAX_JOBS = Math.min(Math.max((Number(process.env.UV_THREADPOOL_SIZE) || 4) - 1, 1), 16)
/** How far down a queue full batches are compressed before their turn. */
const LOOK_AHEAD_BATCHES = 8
/** The sender hears of compressed batches in groups of up to this much, uncompressed. Otherwise each would get a request of its own. */
const GROUP_BYTES = 2 * 1024 * 1024

export class Compressor {
  readonly #options: CompressorOptions
  readonly #inlineBytes: number[]
  /** Batches that wait for a thread, oldest first. An open one goes on taking records until its job starts. */
  readonly #queued = new Set<ProducerBatch>()
  #jobs = 0
  #finished: PartitionQueue[] = []
  #finishedBytes = 0

  constructor(options: CompressorOptions) {
    const level = options.compressionLevel
    this.#options = options
    this.#inlineBytes = INLINE_BYTES.map((bytes, codec) => (level !== null && IS_SLOW_LEVEL[codec](level) ? 0 : bytes))
  }

  /** Whether the batch is being compressed, or is in line for that. Its queue is marked as changed afterwards. */
  isCompressing(batch: ProducerBatch): boolean {
    return batch.phase === 'sealing' || (this.#queued.size > 0 && this.#queued.has(batch))
  }

  /** Returns whether the batch is sealed now. If not, its queue is marked as changed when it is worth asking again. */
  seal(batch: ProducerBatch): boolean {
    if (batch.phase === 'sealed') return true
    if (this.isCompressing(batch) || !this.#prepareToSeal(batch)) return false
    const { blocks, accumulator, compressionLevel, userCodec } = this.#options
    const { compression } = batch.options
    try {
      const codec = compression === 0 ? null : userCodec(compression)
      if (codec !== null) void this.#sealWith(codec, batch)
      else if (batch.sizeBytes <= this.#inlineBytes[compression]) {
        batch.sealed(blocks.store.seal(batch.handle, compression, compressionLevel))
        return true
      } else {
        this.#queued.add(batch)
        this.#startJobs()
      }
    } catch (error) {
      accumulator.fail(batch, thrownFailure(error))
    }
    return false
  }

  /** Starts on the queue's full batches while they wait for their turn. */
  sealAhead(queue: PartitionQueue): void {
    let batch = queue.first
    for (let i = 0; i < LOOK_AHEAD_BATCHES && batch !== null; i++) {
      const { next, phase, sizeBytes, options, withdrawals } = batch
      if (phase === 'closed' && withdrawals === null && sizeBytes > this.#inlineBytes[options.compression])
        this.seal(batch)
      batch = next
    }
  }

  /** Moves the batch's records out of the slab. Returns false if withdrawn records must be removed before it is sealed. */
  #prepareToSeal(batch: ProducerBatch): boolean {
    this.#options.slab.flushInto(batch)
    if (batch.withdrawals === null || batch.isFrozen) return true
    batch.queue.markChanged()
    return false
  }

  #startJobs(): void {
    for (const batch of this.#queued) {
      if (this.#jobs >= MAX_JOBS) return
      this.#queued.delete(batch)
      if (!batch.isDone && this.#prepareToSeal(batch)) void this.#sealOffThread(batch)
    }
  }

  async #sealOffThread(batch: ProducerBatch): Promise<void> {
    const { blocks, accumulator, compressionLevel, wake } = this.#options
    batch.beginSealing()
    blocks.addReader(batch)
    this.#jobs++
    try {
      batch.sealed(await blocks.store.sealOffThread(batch.handle, batch.options.compression, compressionLevel))
    } catch (error) {
      accumulator.fail(batch, thrownFailure(error))
    }
    this.#jobs--
    blocks.removeReader(batch)
    this.#finished.push(batch.queue)
    this.#finishedBytes += batch.sizeBytes
    this.#startJobs()
    if (this.#queued.size === 0 || this.#finishedBytes >= GROUP_BYTES) {
      for (const queue of this.#finished) queue.markChanged()
      this.#finished = []
      this.#finishedBytes = 0
    }
    wake()
  }

  /** The codec works on a copy, so one that never answers holds no memory of the producer's past the batch's deadline. */
  async #sealWith(codec: UserCodec, batch: ProducerBatch): Promise<void> {
    const { blocks, accumulator, wake } = this.#options
    batch.beginSealing()
    try {
      const buffer = blocks.store.copyRecords(batch.handle)
      // The user's code runs only once the sender has finished its round.
      const output = await Promise.resolve().then(() => codec.compress({ buffer, size: () => buffer.length }))
      const compressed = bytesOf(output)
      if (compressed === null) throw invalidType("The result of a codec's compress()", 'a Buffer', output)
      if (!batch.isDone) batch.sealed(blocks.store.sealWith(batch.handle, batch.options.compression, compressed))
    } catch (error) {
      accumulator.fail(batch, thrownFailure(error))
    }
    batch.queue.markChanged()
    wake()
  }
}
