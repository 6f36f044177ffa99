/** Carries out the fetches that `ProducerMetadata` asks for, and starts again from the bootstrap list when lost. */
import type { Logger } from '../../index.js'
import { KafkaJSError } from '../common/errors.js'
import type { Runtime } from '../common/runtime.js'
import type { Scheduler } from '../common/scheduler.js'
import type { Network } from '../network/contract.js'
import type { RequestQueue } from '../network/request-queue.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { Metadata } from '../protocol/messages.js'
import type { Fetch, ProducerMetadata } from './producer-metadata.js'

/** Brokers that accept connections but give no metadata for this long are given up (KIP-1102). */
const REBOOTSTRAP_AFTER_MS = 300_000
/** Before this version brokers could report a stale epoch during a reassignment. */
const FIRST_VERSION_WITH_RELIABLE_EPOCHS = 9
/** A topic that is created on first use is reported as unknown once or twice. */
const ATTEMPTS_BEFORE_WARNING = 3
/** The answers that give a topic's id, or say that it is gone. */
const TELLS_OF_TOPIC: number[] = [ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.LEADER_NOT_AVAILABLE]

export interface UpdaterOptions {
  metadata: ProducerMetadata
  network: Network
  requests: RequestQueue
  scheduler: Scheduler
  runtime: Runtime
  logger: Logger
  allowAutoTopicCreation: boolean
  onFetched(): void
}

export class MetadataUpdater {
  readonly #options: UpdaterOptions
  #failingSinceMs: number | null = null
  #turn = 0

  constructor(options: UpdaterOptions) {
    this.#options = options
  }

  /** Returns when a fetch is next due. */
  poll(nowMs: number): number {
    const { metadata } = this.#options
    const fetch = metadata.dueAtMs() <= nowMs ? metadata.startFetch(nowMs) : null
    if (fetch !== null) void this.#fetch(fetch)
    return metadata.dueAtMs()
  }

  async #fetch(fetch: Fetch): Promise<void> {
    const { requests, metadata, network, scheduler, runtime, onFetched } = this.#options
    const request = {
      topics: fetch.topics.map(({ name }) => ({ name })),
      allowAutoTopicCreation: this.#options.allowAutoTopicCreation && fetch.isForRecords,
    }
    try {
      const firstNodeId = fetch.goesInTurn ? this.#nextInTurn(fetch) : null
      const { response, nodeId, version } = await requests.askAny({ api: Metadata, build: () => request }, firstNodeId)
      if (response.errorCode !== 0) throw protocolError(response.errorCode)
      if (response.brokers.length === 0) throw new KafkaJSError('The metadata that the broker sent lists no brokers')
      this.#failingSinceMs = null
      scheduler.guard(() => {
        const trustsEpochs = version >= FIRST_VERSION_WITH_RELIABLE_EPOCHS
        const couldShowWipe =
          fetch.isUpdate && response.topics.some(({ errorCode }) => TELLS_OF_TOPIC.includes(errorCode))
        if (couldShowWipe || !metadata.knowsAnyTopic) metadata.lostConnectionsAtUpdate = network.lostConnections
        metadata.fetched(
          response,
          { nodeId, trustsEpochs, reachable: this.#reachable() },
          scheduler.nowMs(),
          runtime.wallMs(),
        )
        network.setBrokers([...metadata.brokers.values()], response.clusterId)
        this.#warnOfMissingTopics(fetch)
        onFetched()
      })
    } catch (error) {
      scheduler.guard(() => this.#failed(error as Error))
    }
    scheduler.wake()
  }

  /** One broker cannot end a dispute, so then those that could not be reached before are tried again. */
  #nextInTurn({ topics }: Fetch): number | null {
    let nodeIds = this.#reachable()
    if (nodeIds.length < 2 && topics.some((topic) => topic.isDisputed))
      nodeIds = [...this.#options.metadata.brokers.keys()].filter((nodeId) => this.#options.network.knows(nodeId))
    return nodeIds.length === 0 ? null : nodeIds[this.#turn++ % nodeIds.length]
  }

  #reachable(): number[] {
    const states = this.#options.network.brokerStates()
    return states.filter(({ nodeId, state }) => nodeId >= 0 && state !== 'unreachable').map(({ nodeId }) => nodeId)
  }

  #failed(error: Error): void {
    const { metadata, network, scheduler } = this.#options
    const nowMs = scheduler.nowMs()
    metadata.fetchFailed(error, nowMs)
    this.#failingSinceMs ??= nowMs
    const isToldTo = Reflect.get(error, 'code') === ErrorCode.REBOOTSTRAP_REQUIRED
    if (!isToldTo && nowMs - this.#failingSinceMs < REBOOTSTRAP_AFTER_MS) return
    this.#failingSinceMs = nowMs
    network.rebootstrap()
  }

  #warnOfMissingTopics({ topics }: Fetch): void {
    const missing = topics.filter(
      ({ errorCode, lookup }) =>
        errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION &&
        lookup.isWanted &&
        lookup.streak === ATTEMPTS_BEFORE_WARNING,
    )
    if (missing.length === 0) return
    const others = missing.length > 1 ? `, nor do ${missing.length - 1} more` : ''
    this.#options.logger.warn(
      `The topic "${missing[0].name}" does not exist${others}. Sends wait for it: create it, or correct the name`,
      { topic: missing[0].name },
    )
  }
}
