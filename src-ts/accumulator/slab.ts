/**
 * The buffer into which every call writes its records, and from which wire-core moves them into their batches, many
 * in one native call. It is lent to one call at a time. If that move fails, no batch that may lack a record is ever sent.
 */
import type { BatchStore } from '../addon/batch-store.js'
import { thrownFailure } from '../common/failure.js'
import type { ProducerBatch } from './producer-batch.js'
import type { ProducerMemory } from './producer-memory.js'
import { RecordBuffer } from './record-buffer.js'

const MIB = 1024 * 1024
/** The slab's records are moved into their batches when it holds this much, while its bytes are still in the CPU's cache. */
const MOVE_AT_BYTES = 128 * 1024
const MOVE_AT_RECORDS = 2048
/** A slab that one huge call has grown beyond this is not kept. */
const MAX_KEPT_BYTES = 4 * MIB

export class Slab {
  readonly #store: BatchStore
  readonly #memory: ProducerMemory
  #records = new RecordBuffer(2 * MOVE_AT_BYTES, MOVE_AT_RECORDS)
  #isLent = false
  /** The batches that may have records in the slab. Each has the present generation in its `slabGeneration`. */
  #batches: ProducerBatch[] = []
  #generation = 1

  constructor(store: BatchStore, memory: ProducerMemory) {
    this.#store = store
    this.#memory = memory
  }

  get isLent(): boolean {
    return this.#isLent
  }

  /** The slab, or a private buffer for a call that a hook or a getter makes from inside another call. */
  borrow(): RecordBuffer {
    if (this.#isLent) return new RecordBuffer(256, 1)
    this.#isLent = true
    return this.#records
  }

  /** Only the slab's own records can be appended to batches. */
  is(records: RecordBuffer): boolean {
    return records === this.#records
  }

  /** Drops the borrower's records, unless the borrower has appended them to batches. */
  giveBack(records: RecordBuffer): void {
    if (records !== this.#records) return
    records.dropUnkept()
    this.#isLent = false
    const isFull = records.sizeBytes >= MOVE_AT_BYTES || records.count >= MOVE_AT_RECORDS
    if (isFull || records.bytes.length > MAX_KEPT_BYTES) this.#moveToBatches()
  }

  /** Takes the slab back from a call that overflowed the stack before it could return it. No call may be running. */
  reclaim(): void {
    if (this.#isLent) this.giveBack(this.#records)
  }

  /** The batch is about to be given records that lie in the slab. */
  willFill(batch: ProducerBatch): void {
    if (batch.slabGeneration === this.#generation) return
    this.#batches.push(batch)
    batch.slabGeneration = this.#generation
  }

  /** Brings all of the batch's records into its block. This must come before any other use of that block. */
  flushInto(batch: ProducerBatch): void {
    if (batch.slabGeneration === this.#generation) this.#moveToBatches()
  }

  #moveToBatches(): void {
    const records = this.#records
    const batches = this.#batches
    const { count } = records
    records.clear()
    this.#batches = []
    this.#generation++
    if (records.bytes.length > MAX_KEPT_BYTES) this.#records = new RecordBuffer(2 * MOVE_AT_BYTES, MOVE_AT_RECORDS)
    try {
      if (count > 0) this.#store.append(records.bytes, records.descriptors, 0, count)
    } catch (error) {
      // Nothing tells which records the store took before it failed, so none of these batches can be trusted.
      const failure = thrownFailure(error)
      for (const batch of batches) {
        batch.close()
        for (const entry of batch.entries) batch.withdraw(entry, failure)
      }
    }
    this.#dropIdleBlocksIfTight()
  }

  /** wire-core keeps blocks for reuse, which growing batches have just added to. They are freed once the buffer needs the room. */
  #dropIdleBlocksIfTight(): void {
    const { heldBytes, bufferMemory } = this.#memory
    if (heldBytes * 2 < bufferMemory) return
    const { idleBytes } = this.#store.stats()
    if (idleBytes > Math.max(bufferMemory - heldBytes, 0) + bufferMemory / 8 + MIB) this.#store.trim()
  }
}
