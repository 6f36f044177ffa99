/**
 * The calls whose callers have not been told their outcome. A cohort counts the calls made between two flushes, so that
 * a flush waits for the calls before it and for none after. A failure is decided while queues are being changed, when
 * the user's code must not run, so its caller is told from here, a moment later.
 */
import type { SendFailure } from '../../index.js'
import { ENTRY_HEAP_BYTES } from '../accumulator/producer-batch.js'
import type { ProducerMemory } from '../accumulator/producer-memory.js'
import type { Runtime } from '../common/runtime.js'

/** An outage can fail a million calls at once. This many keep the event loop for a few milliseconds. */
export const FAILURES_PER_TURN = 1000
/** `RESOLVED.then(...)` queues a microtask. A test's fake timers replace `queueMicrotask` and `nextTick`, but not this. */
export const RESOLVED = Promise.resolve()

export interface FailedSend {
  /** Made when first read. Null for an abandoned call whose records have all been written since. */
  readonly error: SendFailure | null
  addHeldBytes(bytes: number): void
  /** Gives the caller the outcome, which runs the user's code. */
  tell(error: SendFailure | null): void
}

export interface IncompleteSendsOptions {
  memory: ProducerMemory
  runtime: Pick<Runtime, 'defer'>
  /** Called at once for each call that fails. */
  onFailure?(send: FailedSend): void
  /** Called with each failed call's error, just before the caller is told. */
  onTelling(error: SendFailure): void
}

export class Cohort {
  readonly sends: IncompleteSends
  openCount = 0
  /** Set by the flush that waits for this cohort. No call joins the cohort after that. */
  onSettled: (() => void) | null = null

  constructor(sends: IncompleteSends) {
    this.sends = sends
  }

  leave(): void {
    if (--this.openCount === 0 && this.onSettled !== null) this.onSettled()
  }
}

export class IncompleteSends {
  readonly memory: ProducerMemory
  /** New calls count themselves into this cohort. */
  current = new Cohort(this)
  /** How many flushes are waiting. */
  flushCount = 0
  readonly #options: IncompleteSendsOptions
  #earlier: Promise<unknown> = RESOLVED
  /** Calls that never reached a batch. Their memory is no longer counted, so nothing would bound this list unless all were told at once. */
  #unbatched: FailedSend[] = []
  /** The other failed calls, from `#toldCount` on. Their memory is counted until they are told, so that may take several turns. */
  #failed: (FailedSend | null)[] = []
  #toldCount = 0
  #isTellingDue = false
  #mustAwaitTurn = false

  constructor(options: IncompleteSendsOptions) {
    this.#options = options
    this.memory = options.memory
  }

  /** For a call that has reached a batch, or was abandoned. */
  failed(send: FailedSend): void {
    this.#tellSoon(send, false)
    send.addHeldBytes(ENTRY_HEAP_BYTES)
    this.#failed.push(send)
  }

  /**
   * For a call that never reached a batch. A caller who `mayRepeatAtOnce` hears only after the event loop has turned.
   * Sending again in a chain of microtasks would otherwise keep a full buffer from ever draining. Failures that
   * are told together with it wait too.
   */
  failedBeforeBatch(send: FailedSend, mayRepeatAtOnce: boolean): void {
    this.#tellSoon(send, mayRepeatAtOnce)
    this.#unbatched.push(send)
  }

  /** Resolves when every call made so far has settled, and its caller has heard. */
  async settled(): Promise<void> {
    const cohort = this.current
    if (cohort.openCount > 0) {
      const earlier = this.#earlier
      this.current = new Cohort(this)
      this.#earlier = new Promise<void>((resolve) => (cohort.onSettled = resolve)).then(() => earlier)
    }
    this.flushCount++
    await this.#earlier
    this.flushCount--
  }

  #tellSoon(send: FailedSend, isAfterTurn: boolean): void {
    this.#options.onFailure?.(send)
    this.#mustAwaitTurn ||= isAfterTurn
    if (this.#isTellingDue) return
    void RESOLVED.then(() => (this.#mustAwaitTurn ? this.#options.runtime.defer(this.#tell) : this.#tell()))
    this.#isTellingDue = true
  }

  readonly #tell = (): void => {
    const unbatched = this.#unbatched
    this.#unbatched = []
    this.#mustAwaitTurn = false
    const end = Math.min(this.#failed.length, this.#toldCount + FAILURES_PER_TURN)
    for (; this.#toldCount < end; this.#failed[this.#toldCount++] = null)
      this.#tellOne(this.#failed[this.#toldCount] as FailedSend)
    for (const send of unbatched) this.#tellOne(send)
    if (this.#toldCount * 2 >= this.#failed.length) {
      this.#failed = this.#failed.slice(this.#toldCount)
      this.#toldCount = 0
    }
    this.#isTellingDue = this.#failed.length + this.#unbatched.length > 0
    if (this.#isTellingDue) this.#options.runtime.defer(this.#tell)
  }

  #tellOne(send: FailedSend): void {
    const { error } = send
    if (error !== null) this.#options.onTelling(error)
    send.tell(error)
  }
}
