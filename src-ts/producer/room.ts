/** Back-pressure: what `write()` returns, and when `waitForRoom()` resolves. */
import { ENTRY_HEAP_BYTES } from '../accumulator/producer-batch.js'
import type { ProducerMemory } from '../accumulator/producer-memory.js'
import { RESOLVED } from '../calls/incomplete-sends.js'
import type { PendingWrite } from '../calls/pending-record.js'
import type { WaitingSends } from '../calls/waiting-sends.js'

/** With the buffer full, `write()` stays true for healthy partitions that hold little, until those writes total this fraction of it. */
const ALLOWANCE_FRACTION = 1 / 32
/** How many microtasks a writer is given to make its next write, before the next writer is asked. */
const TICKS_PER_WRITER = 4

export class Room {
  readonly #memory: ProducerMemory
  readonly #waiting: WaitingSends
  readonly #wake: () => void
  /** Each resolves one call of `wait`, oldest first. */
  readonly #waiters = new Set<() => void>()
  /** The last write, if it was told to slow down and nobody has waited since. */
  #heldBack: PendingWrite | null = null
  #allowanceLeftBytes: number
  #isReleasing = false

  constructor(memory: ProducerMemory, waiting: WaitingSends, wake: () => void) {
    this.#memory = memory
    this.#waiting = waiting
    this.#wake = wake
    this.#allowanceLeftBytes = memory.bufferMemory * ALLOWANCE_FRACTION
  }

  get hasRoom(): boolean {
    return this.#memory.hasRoom && this.#waiting.hasRoom
  }

  get hasWaiters(): boolean {
    return this.#waiters.size > 0
  }

  /** Whether the writer may go on. */
  admits(write: PendingWrite): boolean {
    const mayGoOn = write.failure?.reason !== 'buffer-full' && (this.hasRoom || this.#takeAllowance(write))
    this.#heldBack = mayGoOn ? null : write
    return mayGoOn
  }

  /** Also resolves when the record that was held back has settled, since its partition may not be what fills the buffer. */
  wait(): Promise<void> {
    const write = this.#heldBack
    this.#heldBack = null
    return new Promise((resolve) => {
      this.#waiters.add(resolve)
      const settled = (): void => void (this.#waiters.delete(resolve) && resolve())
      if (write?.hasBeenTold === false && write.failure?.reason !== 'buffer-full')
        write.watch({ nextWatcher: null, settled }, ENTRY_HEAP_BYTES)
      // After a failure the writer waits for a turn of the event loop, so that its loop cannot freeze the process.
      if (write?.failure) this.#wake()
      else this.poll()
    })
  }

  poll(): void {
    if (this.#waiters.size > 0 && !this.#isReleasing && this.hasRoom) void this.#releaseInTurn()
  }

  close(): void {
    for (const resolve of this.#waiters) resolve()
    this.#waiters.clear()
  }

  /** One writer at a time, each with the chance to use the room: released together, they would overrun the limits. */
  async #releaseInTurn(): Promise<void> {
    this.#isReleasing = true
    for (const resolve of this.#waiters) {
      if (!this.hasRoom) break
      const { heldBytes } = this.#memory
      this.#waiters.delete(resolve)
      resolve()
      for (let tick = 0; tick < TICKS_PER_WRITER; tick++) await RESOLVED
      // The woken writer has not written yet and may still use the room, so no other is woken before the next poll.
      if (this.#memory.heldBytes === heldBytes) break
    }
    this.#isReleasing = false
    if (this.#waiters.size > 0 && this.hasRoom) this.#wake()
  }

  #takeAllowance(write: PendingWrite): boolean {
    const bytes = write.bodyBytes + 2 * ENTRY_HEAP_BYTES
    const littleBytes = (this.#memory.bufferMemory * ALLOWANCE_FRACTION) / 2
    if (bytes > this.#allowanceLeftBytes || write.batch?.queue.isHealthyWithin(littleBytes) !== true) return false
    this.#allowanceLeftBytes -= bytes
    write.watch({ nextWatcher: null, settled: () => void (this.#allowanceLeftBytes += bytes) }, 0)
    return true
  }
}
