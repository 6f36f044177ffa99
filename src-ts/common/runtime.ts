/**
 * Everything that the producer takes from the world: time, randomness and sockets. It is handed in, so that a seed
 * replays a whole run. The real one keeps real time, whenever a test framework installs its fake timers.
 */
import type { Socket } from 'node:net'
import { performance } from 'node:perf_hooks'
import type { ConnectionOptions } from 'node:tls'
import { realTimers } from './real-timers.js'
import { MAX_TIMER_MS } from './times.js'

export interface DialOptions {
  host: string
  port: number
  ssl: ConnectionOptions | boolean | null
  onConnect: () => void
}

export interface Runtime {
  monotonicMs(): number
  /** Milliseconds since the epoch. */
  wallMs(): number
  /** Uniform in [0, 1). */
  random(): number
  /** Returns the function that cancels the timer. */
  setTimer(delayMs: number, callback: () => void): () => void
  /** Runs the callback at the end of this turn of the event loop, after pending input has been read. */
  defer(callback: () => void): void
  /** Replaces TCP and TLS. Its sockets must be done with written bytes when they call the write's callback. */
  dial?: (options: DialOptions) => Socket
}

/** Sinon puts its fake `now` on the object itself, which leaves the real one on the prototype. */
const monotonicMs = ((Object.getPrototypeOf(performance) as typeof performance).now ?? performance.now).bind(
  performance,
)

export const systemRuntime: Runtime = {
  monotonicMs,
  wallMs: () => Date.now(),
  random: Math.random,
  setTimer: (delayMs, callback) => realTimers().set(Math.min(Math.max(Math.ceil(delayMs), 1), MAX_TIMER_MS), callback),
  defer: (callback) => realTimers().defer(callback),
}
