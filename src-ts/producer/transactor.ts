/** Gives out one transaction at a time. A new one first sees the last to its end, so that no failure leaves it stuck. */
import { KafkaJSNonRetriableError, messageOf } from '../common/errors.js'
import type { SendPath } from '../calls/send-path.js'
import type { TransactionManager } from '../transactions/transaction-manager.js'
import type { Lane } from './assembly.js'
import { Transaction, type TransactionHost } from './transaction.js'

export class Transactor {
  readonly #session: TransactionHost
  readonly #manager: TransactionManager
  readonly #lane: Lane
  #last: Transaction | null = null
  #isBeginning = false
  /** Settles when the latest caller of `run` has had its turn. */
  #lastTurn: Promise<unknown> = Promise.resolve()

  constructor(session: TransactionHost, manager: TransactionManager, lane: Lane) {
    this.#session = session
    this.#manager = manager
    this.#lane = lane
  }

  /** Of the latest transaction. */
  get sendPath(): SendPath | null {
    return this.#last?.sendPath ?? null
  }

  async begin(): Promise<Transaction> {
    if (this.#isBeginning || this.#last?.isActive) {
      throw new KafkaJSNonRetriableError(
        'There is already an ongoing transaction for this producer. Please end the transaction before beginning another.',
      )
    }
    if (this.#last?.ending) {
      throw new KafkaJSNonRetriableError(
        `Transaction state exception: Cannot call "beginTransaction" in state "${this.#last.ending.state}"`,
      )
    }
    this.#isBeginning = true
    try {
      const ready = this.conclude().then(() => this.#manager.id.prepare())
      await this.#session.withinMaxBlock('txn-begin', 'transaction()', ready)
      this.#session.checkOpen()
      return (this.#last = new Transaction(this.#session, this.#manager, this.#lane))
    } finally {
      this.#isBeginning = false
    }
  }

  /** `withTransaction`. */
  async run<Result>(work: (transaction: Transaction) => Result | PromiseLike<Result>): Promise<Result> {
    const turn = this.#lastTurn
    let leave!: () => void
    const left = new Promise<void>((resolve) => (leave = resolve))
    this.#lastTurn = turn.then(() => left)
    try {
      await this.#session.withinMaxBlock('txn-begin', 'The wait for earlier calls of withTransaction()', turn)
      this.#session.checkOpen()
      return await this.#commitOrAbort(await this.begin(), work)
    } finally {
      leave()
    }
  }

  async conclude(): Promise<void> {
    await this.#last?.conclude()
  }

  async #commitOrAbort<Result>(
    transaction: Transaction,
    work: (transaction: Transaction) => Result | PromiseLike<Result>,
  ): Promise<Result> {
    try {
      const result = await work(transaction)
      // The work, or a hook that it ran, may have begun a commit or an abort and not waited for it.
      if (!transaction.isConcluded) await (transaction.ending?.step ?? transaction.commit())
      return result
    } catch (error) {
      if (transaction.ending !== null) await transaction.ending.step.catch(() => {})
      if (transaction.mayAbort) {
        await transaction.abort().catch((abortError: unknown) => {
          this.#session.logger.error('Could not abort a transaction', { error: messageOf(abortError) })
        })
      }
      throw error
    }
  }
}
