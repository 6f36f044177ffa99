/**
 * Decides when one broker gets its next small request. Kafka serves a connection's requests one at a time, so several
 * in flight hide distance, but otherwise only wait behind each other. The pacer learns two times from the requests:
 * - `roundTripMs`: how long a request takes with none ahead of it;
 * - `serviceMs`: how much of that the broker is busy, which shows as the gap between the replies to two close requests.
 *
 * As many requests as fit into one round trip may be in flight, evenly spaced. That keeps the broker busy and builds
 * no queue there, while records gather here into fewer requests. It touches no socket and reads no clock.
 */
import { PACER_PROBE_MS } from '../common/times.js'

/** A request of this size has little to gain by waiting for more records, and its time says nothing of a small one's. */
export const LARGE_REQUEST_BYTES = 64 * 1024
/** A request that is slower than `roundTripMs` by this factor has queued at the broker. One that is faster by it shows a shorter trip. */
const QUEUED_FACTOR = 1.25
/** After this many slow requests in a row the round trip itself may have grown, so requests go one at a time to measure it. */
const QUEUED_BEFORE_REMEASURING = 8
const SAMPLE_COUNT = 5

/** The median of the last few samples: one slow reply, or one stall of the event loop, does not move it. */
class RecentMedian {
  value = 0
  readonly #samples: number[] = []
  #addedCount = 0

  add(sample: number): void {
    const samples = this.#samples
    samples[this.#addedCount++ % SAMPLE_COUNT] = sample
    // Ranks by counting, since this runs for every request and a sort would allocate.
    const rank = (samples.length - 1) >> 1
    let median = Infinity
    for (const candidate of samples) {
      let atMost = 0
      for (const other of samples) if (other <= candidate) atMost++
      if (atMost > rank && candidate < median) median = candidate
    }
    this.value = median
  }
}

export interface PacedRequest {
  readonly sentAtMs: number
  /** How long after the previous request this request was sent. Infinity if no other was in flight. */
  readonly behindMs: number
  readonly isLarge: boolean
  /** False for a large request, and for any request behind one. */
  readonly isTypical: boolean
}

export class Pacer {
  readonly #maxInFlight: number
  readonly #roundTrip = new RecentMedian()
  readonly #service = new RecentMedian()
  #inFlight = 0
  #largeInFlight = 0
  #lastSentAtMs = -Infinity
  /** NaN unless the last request that ended was answered in the ordinary way. */
  #lastReplyAtMs = NaN
  #queuedStreak = 0
  #probeAtMs = -Infinity

  constructor(maxInFlight: number) {
    this.#maxInFlight = maxInFlight
  }

  /** 0 until it is learned, as is `serviceMs`. */
  get roundTripMs(): number {
    return this.#roundTrip.value
  }

  get serviceMs(): number {
    return this.#service.value
  }

  /** How many small requests may be in flight. */
  get window(): number {
    if (this.#queuedStreak >= QUEUED_BEFORE_REMEASURING) return 1
    const fitting = this.serviceMs > 0 ? Math.floor(this.roundTripMs / this.serviceMs) : Infinity
    return Math.max(Math.min(fitting, this.#maxInFlight), 1)
  }

  /** When the next small request may leave; Infinity if only after a reply. */
  nextRequestAtMs(nowMs: number): number {
    if (this.#inFlight === 0) return nowMs
    const { window } = this
    // Only two requests close together can show that the broker has become quicker, so now and then one is let through.
    const isProbeDue = nowMs >= this.#probeAtMs && nowMs - this.#lastSentAtMs <= this.serviceMs / 2
    if (isProbeDue && window < this.#maxInFlight && this.#queuedStreak < QUEUED_BEFORE_REMEASURING) return nowMs
    return this.#inFlight >= window ? Infinity : this.#lastSentAtMs + this.roundTripMs / window
  }

  sent(sizeBytes: number, nowMs: number): PacedRequest {
    const behindMs = this.#inFlight++ === 0 ? Infinity : nowMs - this.#lastSentAtMs
    const isLarge = sizeBytes >= LARGE_REQUEST_BYTES
    if (isLarge) this.#largeInFlight++
    if (behindMs <= this.serviceMs / 2) this.#probeAtMs = nowMs + PACER_PROBE_MS
    this.#lastSentAtMs = nowMs
    return { sentAtMs: nowMs, behindMs, isLarge, isTypical: this.#largeInFlight === 0 }
  }

  /** `isOrdinary` is false for a request that was lost, throttled, or expected no reply. */
  ended(request: PacedRequest, isOrdinary: boolean, nowMs: number): void {
    const gapMs = nowMs - this.#lastReplyAtMs
    this.#inFlight--
    if (request.isLarge) this.#largeInFlight--
    this.#lastReplyAtMs = isOrdinary ? nowMs : NaN
    if (isOrdinary && request.isTypical) this.#learn(request.behindMs, nowMs - request.sentAtMs, gapMs, nowMs)
  }

  #learn(behindMs: number, latencyMs: number, gapMs: number, nowMs: number): void {
    const wasAlone = behindMs === Infinity
    if (wasAlone || latencyMs * QUEUED_FACTOR < this.roundTripMs) this.#roundTrip.add(latencyMs)
    const seemsQueued = latencyMs > this.roundTripMs * QUEUED_FACTOR
    this.#queuedStreak = seemsQueued ? this.#queuedStreak + 1 : 0
    if (wasAlone || Number.isNaN(gapMs) || !(seemsQueued || behindMs < this.serviceMs)) return
    // A probe that finds the broker much quicker is repeated at once, until the median has followed or refuted it.
    if (gapMs < this.serviceMs * 0.6) this.#probeAtMs = nowMs
    this.#service.add(gapMs)
  }
}
