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

export class StallWatch {
  isStalled = false
  readonly #options: StallWatchOptions
  #checkedAtMs = -Infinity
  /** Since when every check has found work. Sends that are each aborted after a few seconds stall all the same. */
  #busySinceMs = 0
  #warnedAtMs = -Infinity
  #owesAllClear = false

  constructor(options: StallWatchOptions) {
    this.#options = options
  }

  /** The scheduler polls twice a second while there is work, so this needs no deadline of its own. */
  poll(nowMs: number): void {
    const sinceCheckMs = nowMs - this.#checkedAtMs
    if (sinceCheckMs < CHECK_EVERY_MS && !this.isStalled) return
    const { senders, waiting, logger } = this.#options
    const isBusy = waiting.oldest !== null || senders.some(({ accumulator }) => accumulator.active.size > 0)
    if (!isBusy || sinceCheckMs > 2 * CHECK_EVERY_MS) this.#busySinceMs = nowMs
    this.#checkedAtMs = nowMs

    const held = isBusy ? this.#findStalled(nowMs) : null
    this.isStalled = held !== null
    if (held === null) {
      if (this.#owesAllClear) logger.warn('The stall has cleared: no records are held up any more')
      this.#owesAllClear = false
    } else if (!this.#owesAllClear && nowMs - this.#warnedAtMs >= WARN_AT_MOST_EVERY_MS) {
      const { text, stage, broker } = held()
      logger.warn(`Sends have made no progress for ${STALLED_AFTER_MS / 1000} s. ${text}`, { stage, broker })
      this.#warnedAtMs = nowMs
      this.#owesAllClear = true
    }
  }

  #findStalled(nowMs: number): (() => Holdup) | null {
    const { senders, inFlight, waiting, lingerMs } = this.#options
    const limitMs = nowMs - STALLED_AFTER_MS - lingerMs
    const isAllStalled = Math.max(this.#busySinceMs, inFlight.lastAckAtMs) <= limitMs
    for (const { accumulator, holdupOf } of senders) {
      for (const { first, progressAtMs } of accumulator.active)
        if (first !== null && (isAllStalled || progressAtMs <= limitMs)) return () => holdupOf(first)
    }
    const { oldest } = waiting
    return oldest !== null && (isAllStalled || oldest.sinceMs <= limitMs) ? oldest.holdup : null
  }
}
