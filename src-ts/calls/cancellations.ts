/**
 * A call's `signal` and `timeoutMs`. Calls that share a signal, or whose time ends in the same millisecond, form one
 * group, so that a call costs one small object and no listener, closure or timer.
 */
import { Deadlines } from '../common/deadlines.js'
import { LinkedList } from '../common/linked-list.js'
import { onAbort } from './abort-listener.js'
import type { PendingSend, SendWatcher } from './pending-send.js'

/** A group's first call is charged for the group, with its signal and listener or its deadline. Later calls pay for a `Member`. */
const MEMBER_HEAP_BYTES = 64
const GROUP_HEAP_BYTES = 1024

export const ABORTED = 'The send was aborted'

class Member implements SendWatcher {
  nextWatcher: SendWatcher | null = null
  previous: Member | null = null
  next: Member | null = null

  constructor(
    readonly send: PendingSend,
    readonly group: Group,
  ) {}

  settled(): void {
    this.group.remove(this)
    if (this.group.length === 0) this.group.close()
  }
}

/** The calls that one signal or one deadline would end. `close` is called when the last of them has settled. */
class Group extends LinkedList<Member> {
  close: () => void = () => {}

  add(send: PendingSend): void {
    const member = new Member(send, this)
    send.watch(member, this.length === 0 ? GROUP_HEAP_BYTES : MEMBER_HEAP_BYTES)
    this.insert(member)
  }

  get sends(): PendingSend[] {
    return this.toArray().map(({ send }) => send)
  }
}

export interface CancellationsOptions {
  nowMs(): number
  /** Abandons those of the calls that are still open. `what` begins their error's message. */
  abandon(sends: readonly PendingSend[], what: string, cause: unknown): void
}

export class Cancellations {
  readonly #options: CancellationsOptions
  readonly #bySignal = new WeakMap<AbortSignal, Group>()
  readonly #byDeadline = new Map<number, Group>()
  /** The keys of `#byDeadline`, in order. */
  readonly #deadlines = new Deadlines<number>()
  /** The last call's group, which spares a burst of calls the look-up and a second reading of the clock (benchmark `features`). */
  #last: { group: Group; timeoutMs: number; wallMs: number } | null = null

  constructor(options: CancellationsOptions) {
    this.#options = options
  }

  addSignal(send: PendingSend, signal: AbortSignal): void {
    if (signal.aborted) this.#aborted([send], signal)
    else (this.#bySignal.get(signal) ?? this.#listenTo(signal)).add(send)
  }

  /** `wallMs` is only compared, to tell that no time has passed since the last call. */
  addTimeout(send: PendingSend, timeoutMs: number, wallMs: number): void {
    const last = this.#last
    if (last !== null && last.wallMs === wallMs && last.timeoutMs === timeoutMs) return last.group.add(send)
    const atMs = Math.ceil(this.#options.nowMs() + timeoutMs)
    const group = this.#byDeadline.get(atMs) ?? this.#addDeadline(atMs)
    this.#last = { group, timeoutMs, wallMs }
    group.add(send)
  }

  /** Abandons the calls whose time is up, and returns when the next are due. */
  poll(nowMs: number): number {
    // A test's fake `Date.now()` can stand still while real time passes.
    this.#last = null
    for (let atMs; (atMs = this.#deadlines.takeDue(nowMs)) !== null;) {
      const { sends } = this.#byDeadline.get(atMs) as Group
      this.#byDeadline.delete(atMs)
      const what = 'The send was given up at its "timeoutMs"'
      this.#options.abandon(sends, what, new DOMException(what, 'TimeoutError'))
    }
    return this.#deadlines.nextAtMs
  }

  #aborted(sends: readonly PendingSend[], signal: AbortSignal): void {
    this.#options.abandon(sends, ABORTED, signal.reason)
  }

  #listenTo(signal: AbortSignal): Group {
    const group = new Group()
    const stopListening = onAbort(signal, () => this.#aborted(group.sends, signal))
    group.close = () => {
      this.#bySignal.delete(signal)
      stopListening()
    }
    this.#bySignal.set(signal, group)
    return group
  }

  #addDeadline(atMs: number): Group {
    const group = new Group()
    group.close = () => {
      this.#last = null
      if (this.#byDeadline.get(atMs) !== group) return
      this.#byDeadline.delete(atMs)
      this.#deadlines.remove(atMs)
    }
    this.#byDeadline.set(atMs, group)
    this.#deadlines.add(atMs, atMs)
    return group
  }
}
