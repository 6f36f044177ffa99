/**
 * The one count of what a producer holds, and the rules for what more it may take. Batches add their blocks, and calls
 * their heap and their copies; whoever adds bytes takes the same bytes off again.
 *
 *   0 .......... bufferMemory .......... + maxWaitingBytes .... + headroom
 *     write() is true       write() is false              only partitions that hold little
 */
import type { ProducerSettings } from '../common/settings.js'

/** The headroom, as a fraction of the two limits together, and the least that it is: room for a few small calls with hooks. */
const HEADROOM_FRACTION = 1 / 16
const MIN_HEADROOM_BYTES = 64 * 1024
/** One partition may hold this fraction of the headroom that is still free. However many are stuck, some is always left. */
const FREE_HEADROOM_FRACTION = 1 / 4

export class ProducerMemory {
  heldBytes = 0
  /** The part of `heldBytes` that was admitted past the two limits. Each such call adds its bytes, until it ends. */
  headroomUsedBytes = 0
  readonly bufferMemory: number
  readonly maxWaitingBytes: number
  /** With `maxWaitingBytes: 0` writers are slowed at half the buffer, since each may have one more call on its way. */
  readonly #roomBytes: number
  readonly #limitBytes: number
  readonly #headroomBytes: number

  constructor({ bufferMemory, maxWaitingBytes }: Pick<ProducerSettings, 'bufferMemory' | 'maxWaitingBytes'>) {
    this.bufferMemory = bufferMemory
    this.maxWaitingBytes = maxWaitingBytes
    this.#roomBytes = maxWaitingBytes === 0 ? bufferMemory / 2 : bufferMemory
    this.#limitBytes = bufferMemory + maxWaitingBytes
    this.#headroomBytes = Math.max(this.#limitBytes * HEADROOM_FRACTION, MIN_HEADROOM_BYTES)
  }

  /** What `write()` returns. */
  get hasRoom(): boolean {
    return this.heldBytes < this.#roomBytes
  }

  get isBufferFull(): boolean {
    return this.heldBytes >= this.bufferMemory
  }

  /** Whether there was room before this call, which holds `ownBytes` already. Such a call is never refused, whatever its size. */
  hadRoomBefore(ownBytes: number): boolean {
    return this.heldBytes - ownBytes < this.#roomBytes
  }

  /** Whether this much more stays within `bufferMemory` plus `maxWaitingBytes`, and so needs no headroom. */
  fits(moreBytes: number): boolean {
    return this.heldBytes + moreBytes <= this.#limitBytes
  }

  /** The most that one partition, or one topic's waiting calls, may hold and still be let past the two limits. */
  get headroomShareBytes(): number {
    return (this.#headroomBytes - this.headroomUsedBytes) * FREE_HEADROOM_FRACTION
  }
}
