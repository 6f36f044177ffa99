/** Asks a transaction or group coordinator until it gives a final answer, and finds it again whenever it has moved. */
import { retryBackoffMs } from '../common/backoff.js'
import { isRetriable, messageOf } from '../common/errors.js'
import type { Scheduler } from '../common/scheduler.js'
import type { Network } from '../network/contract.js'
import type { Question, RequestQueue } from '../network/request-queue.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { FindCoordinator } from '../protocol/messages.js'
import { verdictOf } from '../sender/produce-errors.js'

export interface Errand<Request, Response> extends Question<Request, Response> {
  errorCodeOf(response: Response): number
  /** An attempt may have taken effect, and may still if it `isUnanswered`. Another attempt follows. */
  onOutcomeUnknown?(isUnanswered: boolean): void
  /** Asked before each retry. If not, the last error is thrown. */
  isWanted?(): boolean
}

/** `response` is null if the coordinator could not even be looked up. */
export type Answer<Response> = { errorCode: number; response: Response | null }

const KEY_TYPES = { group: 0, transaction: 1 }
/** The brokers' settings for the topic that a coordinator lives on. The defaults need three brokers. */
const LOG_SETTINGS = {
  group: '"offsets.topic.replication.factor"',
  transaction: '"transaction.state.log.replication.factor" and "transaction.state.log.min.isr"',
}
const MOVED: number[] = [ErrorCode.COORDINATOR_NOT_AVAILABLE, ErrorCode.NOT_COORDINATOR, ErrorCode.REQUEST_TIMED_OUT]
/** The previous transaction's markers are being written, which takes a few milliseconds. */
const CONCURRENT_BACKOFF_MS = 10

export function isRetriableCode(errorCode: number): boolean {
  const { action } = verdictOf(errorCode)
  return action === 'retry' || action === 'retry-once' || action === 'reroute'
}

/** Why a coordinator has given no final answer yet, for the error of a wait that has run out. */
export interface Setback {
  readonly error: Error
  readonly text: string
}

export interface CoordinatorOptions {
  network: Network
  requests: RequestQueue
  scheduler: Scheduler
  retryBackoffMs: number
  random(): number
}

export class Coordinator {
  /** What the last attempt met, while another follows. */
  setback: Setback | null = null
  readonly #options: CoordinatorOptions
  readonly #type: keyof typeof KEY_TYPES
  readonly #key: string
  #node: { nodeId: number; host: string; port: number } | null = null

  constructor(options: CoordinatorOptions, type: keyof typeof KEY_TYPES, key: string) {
    this.#options = options
    this.#type = type
    this.#key = key
  }

  /** Throws only what no retry can cure, such as the producer's close. */
  async ask<Request, Response>(errand: Errand<Request, Response>): Promise<Answer<Response>> {
    try {
      return await this.#askUntilFinal(errand)
    } finally {
      this.setback = null
    }
  }

  async #askUntilFinal<Request, Response>(errand: Errand<Request, Response>): Promise<Answer<Response>> {
    const { scheduler, random } = this.#options
    for (let failures = 1; ; failures++) {
      let initialMs = this.#options.retryBackoffMs
      let setback: Setback
      try {
        const answer = await this.#attempt(errand)
        if (!isRetriableCode(answer.errorCode)) return answer
        if (MOVED.includes(answer.errorCode)) this.#node = null
        if (answer.errorCode === ErrorCode.CONCURRENT_TRANSACTIONS) initialMs = CONCURRENT_BACKOFF_MS
        else if (answer.response !== null) errand.onOutcomeUnknown?.(false)
        setback = this.#refusal(answer)
      } catch (error) {
        this.#node = null
        if (!isRetriable(error)) throw error
        const text = `The last error on the way to ${this.#name} was: ${messageOf(error)}`
        setback = { error: error as Error, text }
      }
      this.setback = setback
      await scheduler.sleep(retryBackoffMs(initialMs, failures, random))
      if (errand.isWanted?.() === false) throw setback.error
    }
  }

  get #name(): string {
    return `the ${this.#type} coordinator of "${this.#key}"`
  }

  #refusal({ errorCode, response }: Answer<unknown>): Setback {
    const error = protocolError(errorCode)
    if (response !== null)
      return { error, text: `The last answer of ${this.#name} was ${error.type}: ${error.message}` }
    const text = `The brokers answer, but cannot name ${this.#name}: ${error.type}`
    if (errorCode !== ErrorCode.COORDINATOR_NOT_AVAILABLE) return { error, text }
    const brokerCount = this.#options.network.brokerStates().length
    const advice =
      `They do so while the coordinator's internal topic is offline, or cannot be created for want of brokers. ` +
      `This cluster has ${brokerCount}: compare that with the brokers' ${LOG_SETTINGS[this.#type]}`
    return { error, text: `${text}. ${advice}` }
  }

  async #attempt<Request, Response>(errand: Errand<Request, Response>): Promise<Answer<Response>> {
    const { requests, network } = this.#options
    if (this.#node === null) {
      const { errorCode, nodeId, host, port } = await this.#find()
      if (errorCode !== 0 || nodeId < 0) {
        return { errorCode: errorCode || ErrorCode.COORDINATOR_NOT_AVAILABLE, response: null }
      }
      this.#node = { nodeId, host, port }
      network.addBroker(this.#node)
    }

    let wasSent = false
    try {
      const response = await requests.ask(this.#node.nodeId, {
        ...errand,
        build(version, channel) {
          const request = errand.build(version, channel)
          wasSent = true
          return request
        },
      })
      return { errorCode: errand.errorCodeOf(response), response }
    } catch (error) {
      if (wasSent) errand.onOutcomeUnknown?.(true)
      throw error
    }
  }

  async #find(): Promise<{ errorCode: number; nodeId: number; host: string; port: number }> {
    const { response } = await this.#options.requests.askAny({
      api: FindCoordinator,
      build: () => ({ key: this.#key, keyType: KEY_TYPES[this.#type], coordinatorKeys: [this.#key] }),
    })
    return response.coordinators[0] ?? response
  }
}
