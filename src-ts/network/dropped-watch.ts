/**
 * Judges whether a broker's connection was dropped without a word, as by a NAT or while the process was frozen. The
 * request timeout finds that out too, but only after many callers with shorter deadlines have failed.
 *
 * A slow broker looks the same, and a new connection only sets it back. So the broker gets twice as long as its last
 * Produce request took, and a replacement must answer a Produce request before it can be replaced in turn.
 */
import type { Runtime } from '../common/runtime.js'
import { Stopwatch } from './stopwatch.js'

/** A caller may give up just after its request has left, and a healthy broker answers within this. */
const MIN_PATIENCE_MS = 250
/** For a broker that is quick and slow by turns. */
const MIN_REPLACEMENT_GAP_MS = 10_000

export class DroppedWatch {
  readonly #runtime: Runtime
  /** Runs from when a caller gave up, until the connection says something or closes. It counts frozen time too. */
  #silence: Stopwatch | null = null
  #sinceReplacement: Stopwatch | null = null
  #patienceMs = MIN_PATIENCE_MS

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** How much longer the connection may stay silent. Infinity unless a caller has given up on it. */
  get leftMs(): number {
    return this.#silence === null ? Infinity : this.#patienceMs - this.#silence.elapsedMs()
  }

  callerGaveUp(): void {
    if ((this.#sinceReplacement?.elapsedMs() ?? Infinity) < MIN_REPLACEMENT_GAP_MS) return
    this.#silence ??= new Stopwatch(this.#runtime)
  }

  endSilence(): void {
    this.#silence = null
  }

  produceAnswered(durationMs: number): void {
    this.#patienceMs = Math.max(MIN_PATIENCE_MS, 2 * durationMs)
  }

  replaced(): void {
    this.#sinceReplacement = new Stopwatch(this.#runtime)
    this.#patienceMs = Infinity
  }
}
