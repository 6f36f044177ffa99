/** The lifetime of batches' blocks in wire-core. No block is freed while a socket or a compression job can read it. */
import type { BatchStore } from '../addon/batch-store.js'
import type { ProducerBatch } from './producer-batch.js'
import type { Slab } from './slab.js'

export class BatchBlocks {
  readonly store: BatchStore
  readonly #slab: Slab
  #isClosed = false

  constructor(store: BatchStore, slab: Slab) {
    this.store = store
    this.#slab = slab
  }

  /** A socket or a compression job may read the batch's block until `removeReader`. */
  addReader(batch: ProducerBatch): void {
    batch.readers++
  }

  removeReader(batch: ProducerBatch): void {
    batch.readers--
    if (batch.isDone) this.freeIfUnread(batch)
  }

  /** For a batch that is done. If it still has readers, the last of them frees the block. */
  freeIfUnread(batch: ProducerBatch): void {
    if (batch.readers > 0) return
    // Records left in the slab would go to whichever batch gets this handle next.
    this.#slab.flushInto(batch)
    this.store.release(batch.handle)
    batch.freed()
    if (this.#isClosed) this.store.trim()
  }

  close(): void {
    this.#isClosed = true
    this.store.trim()
  }
}
