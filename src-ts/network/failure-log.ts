/** Logs failed connections. An outage repeats a failure every second, so a repeat is an error only once a minute. */
import type { NetworkOptions } from './contract.js'

const REMIND_AFTER_MS = 60_000

export class FailureLog {
  readonly #options: NetworkOptions
  /** By node id: the failures that were logged as errors in the minute from `sinceMs`. */
  readonly #logged = new Map<number, { sinceMs: number; causes: Set<string> }>()

  constructor(options: NetworkOptions) {
    this.#options = options
  }

  failed(nodeId: number, error: Error, extra: { broker?: string; retryCount: number; retryTime: number }): void {
    const { client, logger, nowMs } = this.#options
    let logged = this.#logged.get(nodeId)
    if (logged === undefined || nowMs() - logged.sinceMs >= REMIND_AFTER_MS) {
      this.#logged.set(nodeId, (logged = { sinceMs: nowMs(), causes: new Set() }))
    }
    // Each attempt may name another IP address or time limit.
    const cause = error.message.replace(/\d+/g, '')
    const level = logged.causes.has(cause) ? 'debug' : 'error'
    logged.causes.add(cause)
    logger.namespace('Connection')[level](error.message, { ...extra, clientId: client.clientId })
  }

  /** The node has served a request, so its next failure is news. */
  worked(nodeId: number): void {
    this.#logged.delete(nodeId)
  }
}
