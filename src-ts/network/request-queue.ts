/**
 * Every request but Produce, as a promise: it waits for a connection with room, is built for the version that this
 * connection speaks, and is sent once. It is polled before the drain, so it goes ahead of Produce for a free slot.
 */
import { isRetriable, KafkaJSError, KafkaJSServerDoesNotSupportApiKey } from '../common/errors.js'
import type { Scheduler } from '../common/scheduler.js'
import type { Channel, Network } from './contract.js'
import type { Api } from '../protocol/api.js'
import { FindCoordinator, Metadata } from '../protocol/messages.js'

/** These only ask, so one that was hung up on for its version is repeated in an older one, at no cost in retries. */
const REPEATABLE = new Set([Metadata.key, FindCoordinator.key])

/** A question for any broker goes to another one too after this long, and then after twice as long each time. */
const ASK_ANOTHER_AFTER_MS = 250

export interface Question<Request, Response> {
  api: Api<Request, Response>
  maxVersion?: number
  /** Called just before the request is written. */
  build(version: number, channel: Channel): Request
}

export interface Reply<Response> {
  readonly response: Response
  /** Negative for a bootstrap address. */
  readonly nodeId: number
  readonly version: number
}

interface Unsent {
  /** Null for any broker. */
  readonly nodeId: number | null
  readonly question: object
  readonly send: (channel: Channel) => void
  readonly reject: (error: unknown) => void
}

export function unsupportedApi(api: Api<never, unknown>, broker: string): Error {
  return new KafkaJSServerDoesNotSupportApiKey(
    `The broker at ${broker} supports no version of ${api.name} that this producer can use. Kafka 2.1 or later does`,
    { apiKey: api.key, apiName: api.name },
  )
}

export class RequestQueue {
  readonly #network: Network
  readonly #scheduler: Scheduler
  readonly #unsent = new Set<Unsent>()
  #closedWith: Error | null = null

  constructor(network: Network, scheduler: Scheduler) {
    this.#network = network
    this.#scheduler = scheduler
  }

  get hasUnsent(): boolean {
    return this.#unsent.size > 0
  }

  get isClusterLost(): boolean {
    return this.#network.brokerStates().every(({ state }) => state === 'unreachable')
  }

  ask<Request, Response>(nodeId: number | null, question: Question<Request, Response>): Promise<Response> {
    if (this.#closedWith !== null) return Promise.reject(this.#closedWith)
    const { api, maxVersion, build } = question
    return new Promise((resolve, reject) => {
      const send = (channel: Channel): void => {
        const version = channel.versionOf(api, maxVersion)
        if (version < 0) throw unsupportedApi(api, channel.address)
        channel.send(api, version, build(version, channel), {
          onResponse: (response) => {
            // The newest version is tried again at once, lest one chance hang-up set the versions of a whole session.
            const isTrialDue = api.key === Metadata.key && channel.versionOf(api, maxVersion) > version
            if (isTrialDue && this.#closedWith === null) enqueue()
            else resolve(response as Response)
          },
          onFailure: (error) => {
            const hasSteppedDown = REPEATABLE.has(api.key) && channel.versionOf(api, maxVersion) < version
            if (hasSteppedDown && this.#closedWith === null) enqueue()
            else reject(error)
          },
        })
      }
      const enqueue = (): void => {
        this.#unsent.add({ nodeId, question, send, reject })
        this.#scheduler.wake()
      }
      enqueue()
    })
  }

  /**
   * For a question that any broker can answer, and that is harmless to repeat. While no answer comes, more brokers are
   * asked, so that a silent one holds nobody up. Rejects when every broker that was asked has failed.
   */
  askAny<Request, Response>(
    question: Question<Request, Response>,
    firstNodeId: number | null = null,
  ): Promise<Reply<Response>> {
    const asked = new Set<number | null>()
    const open = new Set<object>()
    let stopAsking: () => void
    const reply = new Promise<Reply<Response>>((resolve, reject) => {
      const attempt = (target: number | null): void => {
        const sent = { nodeId: -1, version: -1 }
        const build = (version: number, channel: Channel): Request => {
          Object.assign(sent, { nodeId: channel.nodeId, version })
          asked.add(channel.nodeId)
          return question.build(version, channel)
        }
        const copy = { ...question, build }
        asked.add(target)
        open.add(copy)
        this.ask(target, copy).then(
          (response) => resolve({ response, ...sent }),
          (error: unknown) => open.delete(copy) && open.size === 0 && reject(error),
        )
      }
      const askAnotherAfter = (delayMs: number): void => {
        stopAsking = this.#scheduler.after(delayMs, () => {
          const others = this.#network.brokerStates().filter(({ nodeId }) => nodeId >= 0 && !asked.has(nodeId))
          const other =
            others.find(({ state, inFlight }) => state === 'ready' && inFlight === 0) ??
            others.find(({ state }) => state === 'idle') ??
            others.find(({ state }) => state === 'ready')
          if (other !== undefined) attempt(other.nodeId)
          if (others.length > 0 && this.#closedWith === null) askAnotherAfter(2 * delayMs)
        })
      }
      attempt(firstNodeId)
      askAnotherAfter(ASK_ANOTHER_AFTER_MS)
    })
    return reply.finally(() => {
      stopAsking()
      for (const request of this.#unsent) if (open.has(request.question)) this.#unsent.delete(request)
    })
  }

  poll(): void {
    if (this.#unsent.size === 0) return
    for (const request of this.#unsent) {
      const { nodeId } = request
      const channel = nodeId === null ? this.#network.anyChannel() : this.#network.channelTo(nodeId)
      if (channel === null && (nodeId === null || this.#network.knows(nodeId))) continue
      this.#unsent.delete(request)
      try {
        if (channel === null) throw new KafkaJSError(`Broker ${nodeId} is no longer in the cluster`)
        request.send(channel)
      } catch (error) {
        request.reject(error)
      }
    }
  }

  /** A request for any broker fails only when no other is left to try. */
  connectFailed(nodeId: number, error: Error): void {
    const isHopeless = !isRetriable(error) || this.isClusterLost
    this.#rejectUnsent(error, (target) => (target === null ? isHopeless : target === nodeId))
  }

  #rejectUnsent(error: Error, isAffected: (nodeId: number | null) => boolean): void {
    for (const request of this.#unsent) {
      if (isAffected(request.nodeId) && this.#unsent.delete(request)) request.reject(error)
    }
  }

  close(error: Error): void {
    this.#closedWith = error
    this.#rejectUnsent(error, () => true)
  }
}
