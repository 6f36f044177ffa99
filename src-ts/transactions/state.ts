/** One transaction's state, with every legal change in one table. It touches no socket and reads no clock. */
import type { PartitionQueue } from '../accumulator/partition-queue.js'

/** `committing` and `aborting` last from the first EndTxn until its answer is known, however often it is sent. */
export type Phase = 'open' | 'abortable' | 'committing' | 'aborting' | 'committed' | 'aborted'

const NEXT: Record<Phase, readonly Phase[]> = {
  open: ['abortable', 'committing'],
  abortable: ['aborting'],
  committing: ['committed', 'abortable'],
  aborting: ['aborted'],
  committed: [],
  aborted: [],
}

export class TransactionState {
  /** KIP-890: brokers add partitions themselves, and each transaction ends with a new epoch. Fixed at the start. */
  readonly isVersion2: boolean
  #phase: Phase = 'open'
  /** Why it cannot commit. */
  cause: unknown = null
  /** In version 1, the partitions that the coordinator knows of, and those it has yet to be told. */
  readonly added = new Set<PartitionQueue>()
  readonly toAdd = new Set<PartitionQueue>()
  /** Whether the coordinator has anything to end. */
  isStarted: 'no' | 'maybe' | 'yes' = 'no'
  /** Whether an EndTxn may have taken effect without our learning so. */
  mayHaveEnded = false

  constructor(isVersion2: boolean) {
    this.isVersion2 = isVersion2
  }

  get phase(): Phase {
    return this.#phase
  }

  get isOver(): boolean {
    return NEXT[this.#phase].length === 0
  }

  /** Repeating the present phase is allowed: that is a call being tried again. */
  moveTo(phase: Phase): void {
    if (phase !== this.#phase && !NEXT[this.#phase].includes(phase)) {
      throw new Error(`A transaction cannot go from ${this.#phase} to ${phase}`)
    }
    this.#phase = phase
  }

  /** Rules out a commit. Returns false if the transaction was no longer open. */
  spoil(cause: unknown): boolean {
    if (this.#phase !== 'open') return false
    this.moveTo('abortable')
    this.cause = cause
    return true
  }

  mayHaveStarted(): void {
    if (this.isStarted === 'no') this.isStarted = 'maybe'
  }
}
