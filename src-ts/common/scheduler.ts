/**
 * Owns the producer's one timer. Everything else says when it next has something to do, or asks to be woken, and is
 * polled at the end of that turn of the event loop: after pending input, and after the turn's sends have gathered.
 */
import type { Runtime } from './runtime.js'
import { SteadyClock } from './steady-clock.js'

export interface Scheduled {
  /** Returns when there is next work to do; Infinity for none. */
  poll(nowMs: number): number
  /** Whether a poll could find nothing to do that cannot wait for the next heartbeat. */
  isIdle?(): boolean
  /** A time to poll at even with no work under way. */
  idleDeadlineMs(): number
  /** Something threw that never should. */
  crash(error: unknown): void
}

interface Alarm {
  readonly atMs: number
  readonly ring: () => void
}

/** While there is work the clock is read this often, which bounds the real waiting that a stall can hide. */
const HEARTBEAT_MS = 500

export class Scheduler {
  readonly #runtime: Runtime
  readonly #scheduled: Scheduled
  readonly #clock: SteadyClock
  readonly #alarms = new Set<Alarm>()
  #isPollDue = false
  #isStopped = false
  #timerAtMs = Infinity
  #cancelTimer: (() => void) | null = null

  constructor(runtime: Runtime, scheduled: Scheduled) {
    this.#runtime = runtime
    this.#scheduled = scheduled
    this.#clock = new SteadyClock(() => runtime.monotonicMs())
  }

  readonly nowMs = (): number => this.#clock.nowMs()

  readonly wake = (): void => {
    if (this.#isPollDue) return
    this.#clock.expectBy(this.#clock.nowMs())
    this.#runtime.defer(this.#poll)
    // Last, since a caller whose stack runs out above must not leave the producer waiting for a poll that never comes.
    this.#isPollDue = true
  }

  /** For news that mostly leaves nothing to do, such as the reply to a service's only request (benchmark `service`). */
  wakeUnlessIdle(): void {
    if (!this.#isPollDue && (this.#timerAtMs > this.nowMs() + HEARTBEAT_MS || !this.#scheduled.isIdle?.())) this.wake()
  }

  /** For the few waits that are not a record's. Returns the function that cancels it. Stopping rings it early. */
  after(delayMs: number, ring: () => void): () => void {
    const alarm = { atMs: this.nowMs() + delayMs, ring }
    if (this.#isStopped) void Promise.resolve().then(() => this.#ring(Infinity))
    this.#alarms.add(alarm)
    this.wake()
    return () => void this.#alarms.delete(alarm)
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve))
  }

  /** Runs code that a socket has called, which must not throw into it. */
  guard(work: () => void): void {
    try {
      work()
    } catch (error) {
      this.#scheduled.crash(error)
    }
  }

  stop(): void {
    this.#isStopped = true
    this.#isPollDue = true
    this.#cancelTimer?.()
    this.#ring(Infinity)
  }

  readonly #poll = (): void => {
    if (this.#isStopped) return
    this.#isPollDue = false
    try {
      const nowMs = this.nowMs()
      const alarmAtMs = this.#ring(nowMs)
      this.#arm(Math.min(alarmAtMs, this.#scheduled.poll(nowMs)), nowMs)
    } catch (error) {
      this.#scheduled.crash(error)
    }
  }

  /** Returns when the next alarm is due. */
  #ring(nowMs: number): number {
    let nextAtMs = Infinity
    if (this.#alarms.size === 0) return nextAtMs
    for (const alarm of this.#alarms) {
      if (alarm.atMs > nowMs) nextAtMs = Math.min(nextAtMs, alarm.atMs)
      else if (this.#alarms.delete(alarm)) alarm.ring()
    }
    return nextAtMs
  }

  /** A timer that is set early enough is left alone, so that under load it is set twice a second and not each turn. */
  #arm(workAtMs: number, nowMs: number): void {
    if (this.#isStopped || this.#isPollDue) return
    const isIdle = workAtMs === Infinity
    const atMs = isIdle ? this.#scheduled.idleDeadlineMs() : Math.min(workAtMs, nowMs + HEARTBEAT_MS)
    if (atMs < this.#timerAtMs) {
      this.#cancelTimer?.()
      this.#timerAtMs = atMs
      this.#cancelTimer = this.#runtime.setTimer(atMs - nowMs, () => {
        this.#timerAtMs = Infinity
        this.wake()
      })
    }
    this.#clock.expectBy(isIdle ? Infinity : this.#timerAtMs)
  }
}
