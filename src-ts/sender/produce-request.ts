/**
 * One Produce request and its reply, which ends the attempt of each of its batches. Results are matched through the
 * names and ids that were sent, since metadata may have changed by then.
 */
import type { BatchBlocks } from '../accumulator/batch-blocks.js'
import type { QueuedTopic } from '../accumulator/partition-queue.js'
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { KafkaJSError, KafkaJSRequestTimeoutError } from '../common/errors.js'
import type { Runtime } from '../common/runtime.js'
import type { Scheduler } from '../common/scheduler.js'
import type { LeaderHint, ProducerMetadata } from '../metadata/producer-metadata.js'
import type { Channel, Network, RequestHandler } from '../network/contract.js'
import {
  ClientProduce,
  FIRST_VERSION_WITH_TOPIC_IDS,
  type PartitionResult,
  type ProduceResponse,
} from '../protocol/client-produce.js'
import { ErrorCode } from '../protocol/error-codes.js'
import { ZERO_UUID } from '../protocol/messages.js'
import { INLINE_BYTES } from '../protocol/writer.js'
import type { BatchCompleter } from './complete-batch.js'
import type { InFlightRequests } from './in-flight-requests.js'
import type { PacedRequest } from './pacer.js'

interface TopicData {
  readonly queued: QueuedTopic
  readonly name: string
  readonly topicId: string
  readonly partitionData: { index: number; records: Buffer; batch: ProducerBatch }[]
}

export interface ProduceRequestOptions {
  accumulator: RecordAccumulator
  completer: BatchCompleter
  inFlight: InFlightRequests
  blocks: BatchBlocks
  metadata: ProducerMetadata
  network: Network
  scheduler: Scheduler
  runtime: Runtime
}

/** The highest version that the connection and all of these batches' topics allow; -1 if there is none. */
export function produceVersion(channel: Channel, maxVersion: number, batches: readonly ProducerBatch[]): number {
  const hasIds = batches.every(({ queue }) => queue.topic.tracked.metadata?.id !== ZERO_UUID)
  return channel.versionOf(ClientProduce, hasIds ? maxVersion : Math.min(maxVersion, FIRST_VERSION_WITH_TOPIC_IDS - 1))
}

export class ProduceRequest implements RequestHandler<ProduceResponse> {
  readonly wakesByItself = true
  /** Unset if every batch is small enough to be copied into the request. */
  onReleased: (() => void) | undefined = undefined
  readonly #options: ProduceRequestOptions
  readonly #channel: Channel
  readonly #version: number
  readonly #batches: readonly ProducerBatch[]
  readonly #topics: TopicData[] = []
  /** Of the batches alone. */
  readonly #sizeBytes: number = 0
  /** Whether it is larger than any request that the broker is known to read. */
  #isLarger = false
  #paced: PacedRequest | null = null

  /** The batches have begun their attempt, are of different partitions, and agree on `acks` and `timeout`. */
  constructor(options: ProduceRequestOptions, channel: Channel, version: number, batches: readonly ProducerBatch[]) {
    this.#options = options
    this.#channel = channel
    this.#version = version
    this.#batches = batches
    let byTopic: Map<QueuedTopic, TopicData> | null = null
    let data: TopicData | undefined
    for (const batch of batches) {
      const { topic, partition } = batch.queue
      if (data?.queued !== topic) {
        // Most requests are for one topic, and need no map.
        if (data !== undefined) byTopic ??= new Map([[data.queued, data]])
        data = byTopic?.get(topic) ?? this.#addTopic(topic)
        byTopic?.set(topic, data)
      }
      data.partitionData.push({ index: partition, records: batch.bytes as Buffer, batch })
      this.#sizeBytes += batch.wireBytes
      if (!isLent(batch)) continue
      options.blocks.addReader(batch)
      this.onReleased ??= () => this.#released()
    }
  }

  send(transactionalId: string | null, nowMs: number): void {
    const { acks, timeoutMs } = this.#batches[0].options
    const request = { transactionalId, acks, timeoutMs, topicData: this.#topics }
    const traffic = this.#options.inFlight.to(this.#channel.nodeId)
    this.#isLarger = traffic.sent(this.#sizeBytes, nowMs)
    this.#paced = traffic.pacer.sent(this.#sizeBytes, nowMs)
    this.#channel.send(ClientProduce, this.#version, request, this, acks !== 0)
  }

  /** The response is null at `acks: 0`. */
  onResponse(response: ProduceResponse | null): void {
    const { completer, inFlight } = this.#options
    this.#end(response, (nowMs) => {
      if (response !== null) return this.#complete(response, nowMs)
      inFlight.lastAckAtMs = nowMs
      for (const batch of this.#batches) if (batch.endAttempt()) completer.written(batch, nowMs)
    })
  }

  onFailure(error: Error): void {
    const { completer, inFlight, metadata } = this.#options
    const traffic = inFlight.to(this.#channel.nodeId)
    const isHangUp = !(error instanceof KafkaJSRequestTimeoutError)
    const isTooLarge = isHangUp && traffic.hungUp(this.#batches, this.#sizeBytes, this.#isLarger)
    // Also if every batch has expired meanwhile: only an answer can tell that the cluster is back.
    metadata.requestUpdate()
    this.#end(null, (nowMs) => {
      for (const batch of this.#batches)
        if (batch.endAttempt()) completer[isTooLarge ? 'hungUp' : 'unanswered'](batch, error, nowMs)
    })
  }

  /** No socket will read the lent batches' memory again. */
  #released(): void {
    const { scheduler, blocks } = this.#options
    scheduler.guard(() => {
      for (const batch of this.#batches) {
        if (!isLent(batch)) continue
        blocks.removeReader(batch)
        if (batch.isInFlight) continue
        // The batch's memory is free now, or the batch may get a new stamp.
        batch.queue.markChanged()
        scheduler.wake()
      }
    })
  }

  #addTopic(queued: QueuedTopic): TopicData {
    const { name, metadata } = queued.tracked
    const data = { queued, name, topicId: metadata?.id ?? ZERO_UUID, partitionData: [] }
    this.#topics.push(data)
    return data
  }

  #end(response: ProduceResponse | null, complete: (nowMs: number) => void): void {
    const { scheduler, accumulator, inFlight } = this.#options
    scheduler.guard(() => {
      const nowMs = scheduler.nowMs()
      const traffic = inFlight.to(this.#channel.nodeId)
      traffic.ended(this.#sizeBytes, response !== null, nowMs)
      traffic.pacer.ended(this.#paced as PacedRequest, response?.throttleTimeMs === 0, nowMs)
      complete(nowMs)
      accumulator.report()
    })
    if (response === null) scheduler.wake()
    else scheduler.wakeUnlessIdle()
  }

  #complete({ responses, nodeEndpoints }: ProduceResponse, nowMs: number): void {
    const { completer, inFlight, metadata, network, runtime } = this.#options
    const { nodeId, address } = this.#channel
    const realMs = runtime.monotonicMs()
    let results: ReturnType<typeof resultsByTopic> | null = null
    for (let at = 0; at < this.#topics.length; at++) {
      const topic = this.#topics[at]
      const key = this.#version >= FIRST_VERSION_WITH_TOPIC_IDS ? topic.topicId : topic.name
      // A reply in the order of its request is read by position. Kafka keeps that order only for a few partitions.
      const inOrder = responses[at]?.key === key ? responses[at].partitionResponses : []
      let position = 0
      let hints: LeaderHint[] | null = null
      for (const { index: partition, batch } of topic.partitionData) {
        let result: PartitionResult | undefined = inOrder[position++]
        if (result?.index !== partition) result = (results ??= resultsByTopic(responses)).get(key)?.get(partition)
        if (!batch.endAttempt()) continue
        if (result === undefined) {
          completer.unanswered(batch, new KafkaJSError(`The reply of ${address} says nothing of ${batch.queue}`), nowMs)
        } else if (isWritten(batch, result)) {
          inFlight.lastAckAtMs = nowMs
          completer.acknowledged(batch, result, nodeId, nowMs, realMs)
        } else {
          const { leaderId, leaderEpoch } = result.currentLeader
          const leader = nodeEndpoints.find((node) => node.nodeId === leaderId) ?? metadata.brokers.get(leaderId)
          hints ??= []
          if (leader !== undefined) hints.push({ partition, leader, leaderEpoch })
          completer.refused(batch, result, nowMs)
        }
      }
      if (hints === null) continue
      for (const leader of metadata.hint(topic.queued.tracked, hints)) network.addBroker(leader)
    }
  }
}

function resultsByTopic(responses: ProduceResponse['responses']): Map<string, Map<number, PartitionResult>> {
  const byTopic = new Map<string, Map<number, PartitionResult>>()
  for (const topic of responses) {
    const byPartition = byTopic.get(topic.key) ?? new Map<number, PartitionResult>()
    byTopic.set(topic.key, byPartition)
    for (const result of topic.partitionResponses) byPartition.set(result.index, result)
  }
  return byTopic
}

/** Whether the socket reads the batch from its own block. */
function isLent({ wireBytes }: ProducerBatch): boolean {
  return wireBytes >= INLINE_BYTES
}

function isWritten({ stamp }: ProducerBatch, { errorCode }: PartitionResult): boolean {
  return errorCode === 0 || (errorCode === ErrorCode.DUPLICATE_SEQUENCE_NUMBER && stamp !== null)
}
