/** Failures of `write()` that no callback hears of. They are kept for the next `flush()` or `disconnect()` to reject with. */
import type { Logger, SendFailure } from '../../index.js'
import { KafkaJSNonRetriableError, messageOf } from '../common/errors.js'
import type { Runtime } from '../common/runtime.js'
import { WRITE_FAILURE_LOG_MS } from '../common/times.js'

export class WriteFailures {
  readonly #logger: Logger
  readonly #runtime: Pick<Runtime, 'monotonicMs'>
  #first: SendFailure | null = null
  #count = 0
  #unknownCount = 0
  #loggedAtMs = -Infinity

  constructor(logger: Logger, runtime: Pick<Runtime, 'monotonicMs'>) {
    this.#logger = logger
    this.#runtime = runtime
  }

  add(error: SendFailure): void {
    const { name, reason, outcome, results } = error
    this.#first ??= error
    this.#count++
    if (outcome === 'unknown') this.#unknownCount++
    const nowMs = this.#runtime.monotonicMs()
    if (nowMs - this.#loggedAtMs < WRITE_FAILURE_LOG_MS) return
    this.#loggedAtMs = nowMs
    // The message is left out: an error from the user's own serializer may quote the payload.
    const type = Reflect.get(error, 'type') as unknown
    const extra = { error: name, type, reason, outcome, topic: results[0]?.topic, failedCount: this.#count }
    this.#logger.error('A record given to write() without a callback has failed', extra)
  }

  callbackThrew(thrown: unknown): void {
    this.#logger.error('The callback of write() threw', { error: messageOf(thrown) })
  }

  /** Throws if any have failed since the last time. */
  throwIfAny(): void {
    const [cause, failedCount, unknownCount] = [this.#first, this.#count, this.#unknownCount]
    if (cause === null) return
    this.#first = null
    this.#count = this.#unknownCount = 0
    const what = `${failedCount} of the records given to write() without a callback failed`
    const message = `${what}, of which ${unknownCount} may have been written. The first failure: ${messageOf(cause)}`
    throw Object.assign(new KafkaJSNonRetriableError(message, { cause }), {
      reason: 'write-failed',
      failedCount,
      unknownCount,
    })
  }
}
