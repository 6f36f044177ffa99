/**
 * The bytes of one topic's waiting calls. They lie together in chunks, each counted whole until its last call has
 * left: a Buffer for each call would cost more than a small record does, or keep 8 KB of Node's shared pool alive.
 */
import type { ProducerMemory } from '../accumulator/producer-memory.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'

/** A new chunk is a quarter of the bytes that the topic has waiting, up to this size, so that little of it stays unused. */
const MAX_CHUNK_BYTES = 16 * 1024
const CHUNK_HEAP_BYTES = 256

interface Chunk {
  readonly bytes: Buffer
  usedBytes: number
  callCount: number
}

/** Where one call's records for the topic lie. */
export interface PackedPlace {
  readonly count: number
  chunk: Chunk | null
  offset: number
  sizeBytes: number
}

export class PackedRecords {
  heldBytes = 0
  readonly #memory: ProducerMemory
  #current: Chunk | null = null

  constructor(memory: ProducerMemory) {
    this.#memory = memory
  }

  /** Copies `place.count` records, from `from` on. */
  add(place: PackedPlace, records: RecordBuffer, from: number): void {
    const sizeBytes = records.packedBytes(from, place.count)
    let chunk = this.#current
    if (chunk === null || chunk.usedBytes + sizeBytes > chunk.bytes.length) {
      const callsPerChunk = Math.max(Math.floor(Math.min(this.heldBytes / 4, MAX_CHUNK_BYTES) / sizeBytes), 1)
      chunk = this.#current = { bytes: Buffer.allocUnsafeSlow(callsPerChunk * sizeBytes), usedBytes: 0, callCount: 0 }
      this.#count(chunk.bytes.length + CHUNK_HEAP_BYTES)
    }
    records.pack(from, place.count, chunk.bytes, chunk.usedBytes)
    place.chunk = chunk
    place.offset = chunk.usedBytes
    place.sizeBytes = sizeBytes
    chunk.usedBytes += sizeBytes
    chunk.callCount++
  }

  copyTo(records: RecordBuffer, { chunk, offset, sizeBytes, count }: PackedPlace): void {
    records.unpack((chunk as Chunk).bytes.subarray(offset, offset + sizeBytes), count)
  }

  remove(place: PackedPlace): void {
    const { chunk } = place
    place.chunk = null
    if (chunk === null || --chunk.callCount > 0) return
    if (chunk === this.#current) this.#current = null
    this.#count(-chunk.bytes.length - CHUNK_HEAP_BYTES)
  }

  #count(bytes: number): void {
    this.heldBytes += bytes
    this.#memory.heldBytes += bytes
  }
}
