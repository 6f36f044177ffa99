/** Notices records that have made no progress for many seconds, long before any timeout does, and says where they wait. */
import type { Logger } from '../../index.js'
import type { Holdup } from '../common/failure.js'
import type { WaitingSends } from '../calls/waiting-sends.js'
import type { InFlightRequests } from '../sender/in-flight-requests.js'
import type { Sender } from '../sender/sender.js'

const STALLED_AFTER_MS = 10_000
const CHECK_EVERY_MS = 1000
const WARN_AT_MOST_EVERY_MS = 60_000

export interface StallWatchOptions {
  senders: readonly Sender[]
  inFlight: InFlightRequests
  waiting: WaitingSends
  logger: Logger
  lingerMs: number
}

interface Stall {
  holdup(): Holdup
  /** Whether records have got through since. A stall also ends when its records fail, and that is no recovery. */
  hasCleared(): boolean
}

export class StallWatch {
  isStalled = false
  readonly #options: StallWatchOptions
  #checkedAtMs = -Infinity
  /** Since when every check has found work. Sends that are each aborted after a few seconds stall all the same. */
  #busySinceMs = 0
  #warnedAtMs = -Infinity
  /** The stall that was last warned of, as it was last seen, until it has cleared. */
  #uncleared: Stall | null = null
  #hasWarnedOfThisStall = false

  constructor(options: StallWatchOptions) {
    this.#options = options
  }

  /** The scheduler polls twice a second while there is work, so this needs no deadline of its own. */
  poll(nowMs: number): void {
    if (nowMs - this.#checkedAtMs >= CHECK_EVERY_MS || this.isStalled) this.#check(nowMs)
    if (this.isStalled || !this.#uncleared?.hasCleared()) return
    this.#uncleared = null
    this.#options.logger.warn('The stall has cleared: records are being written again')
  }

  #check(nowMs: number): void {
    const { senders, waiting, logger } = this.#options
    const isBusy = waiting.oldest !== null || senders.some(({ accumulator }) => accumulator.hasBatches)
    if (!isBusy || nowMs - this.#checkedAtMs > 2 * CHECK_EVERY_MS) this.#busySinceMs = nowMs
    this.#checkedAtMs = nowMs

    const stall = isBusy ? this.#findStalled(nowMs) : null
    this.isStalled = stall !== null
    this.#hasWarnedOfThisStall &&= this.isStalled
    if (stall === null) return
    if (!this.#hasWarnedOfThisStall && nowMs - this.#warnedAtMs >= WARN_AT_MOST_EVERY_MS) {
      const { text, stage, broker } = stall.holdup()
      logger.warn(`Sends have made no progress for ${STALLED_AFTER_MS / 1000} s. ${text}`, { stage, broker })
      this.#warnedAtMs = nowMs
      this.#hasWarnedOfThisStall = true
    }
    if (this.#hasWarnedOfThisStall || this.#uncleared !== null) this.#uncleared = stall
  }

  #findStalled(nowMs: number): Stall | null {
    const { senders, inFlight, waiting, lingerMs } = this.#options
    const limitMs = nowMs - STALLED_AFTER_MS - lingerMs
    const isAllStalled = Math.max(this.#busySinceMs, inFlight.lastAckAtMs) <= limitMs
    for (const { accumulator, holdupOf } of senders) {
      const queue = accumulator.findActive(({ progressAtMs }) => isAllStalled || progressAtMs <= limitMs)
      const first = queue?.first
      if (first) return { holdup: () => holdupOf(first), hasCleared: () => queue.writtenAtMs >= nowMs }
    }
    const { oldest } = waiting
    if (oldest === null || (!isAllStalled && oldest.sinceMs > limitMs)) return null
    // A waiting call has no partition to watch, and other topics' acknowledgements say nothing of its own.
    return { holdup: oldest.holdup, hasCleared: () => isAllStalled && inFlight.lastAckAtMs >= nowMs }
  }
}
