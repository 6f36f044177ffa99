/** One call in `WaitingSends`: what is kept of it, when it may be appended, and the error for a wait that goes wrong. */
import type { AsyncResource } from 'node:async_hooks'
import type { Wait } from '../accumulator/appender.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import type { PackedRecords, RecordBuffer } from '../accumulator/record-buffer.js'
import { exhaustion, holdup, type Failure, type Holdup } from '../common/failure.js'
import type { SendOptions } from '../common/settings.js'
import { CHECK_TOPIC } from '../metadata/topic-failure.js'
import type { TopicMessages } from './arguments.js'
import type { CapturedMessages } from './capture.js'
import type { PendingSend } from './pending-send.js'
import type { LateRecords } from './record-writer.js'
import type { TopicSpan } from './results.js'
import type { TopicBacklog } from './topic-backlog.js'

export type Backlog = TopicBacklog<WaitingTopic>
export type AppendVerdict = 'appended' | 'lacks-partition' | 'abandoned' | Failure

/** The send path that a call came from, and returns to. */
export interface Destination {
  readonly accumulator: RecordAccumulator
  append(
    send: PendingSend,
    options: SendOptions,
    topics: readonly TopicMessages[],
    records: RecordBuffer,
    from: number,
    wait: Wait | null,
  ): AppendVerdict
}

/** A call's records for one topic, in that topic's backlog. */
export class WaitingTopic implements TopicSpan {
  readonly call: WaitingCall
  readonly backlog: Backlog
  readonly start: number
  readonly count: number
  /** How many lookups of the topic had failed when the call came. */
  readonly failedLookups: number
  /** The messages, if a custom partitioner has yet to see them. */
  captured: CapturedMessages | null
  /** Empty until the call's serializers have answered, and again once the records have left the backlog. */
  packed: PackedRecords = ''
  previous: WaitingTopic | null = null
  next: WaitingTopic | null = null
  #heldBytes = 0

  constructor(call: WaitingCall, backlog: Backlog, { start, count }: TopicSpan, captured: CapturedMessages | null) {
    this.call = call
    this.backlog = backlog
    this.start = start
    this.count = count
    this.failedLookups = backlog.topic.lookup.failures
    this.captured = captured
  }

  get topic(): string {
    return this.backlog.topic.name
  }

  /** Sets how much of what the call holds is counted for this topic's backlog. */
  setHeldBytes(bytes: number): void {
    this.backlog.heldBytes += bytes - this.#heldBytes
    this.#heldBytes = bytes
  }

  /**
   * Whether the topic has metadata and no earlier call. After a lookup, the calls in `lackingPartition` are tried first:
   * they are older, and their partition may exist by now.
   */
  get isAtFront(): boolean {
    const { backlog } = this
    return backlog.isReady && (!backlog.has(this) || (backlog.first === this && !backlog.hasNewLookup))
  }

  /**
   * True if later calls for this topic could be appended, were this call not ahead of them: they do not need the topics
   * that this call waits for, or this call waits for a partition that it alone may have named.
   */
  get isInTheWay(): boolean {
    const { length, hasUnrelatedCalls, lackingPartition } = this.backlog
    return length > 1 && (hasUnrelatedCalls || lackingPartition.has(this))
  }
}

export class WaitingCall implements Wait {
  readonly send: PendingSend
  readonly options: SendOptions
  readonly destination: Destination
  readonly sinceMs: number
  /** The async context in which a custom partitioner is to run. */
  readonly context: AsyncResource | null
  /** One for each topic whose records have yet to go. Empty once the wait is over. */
  topics: WaitingTopic[] = []
  /** Set until the call's serializers have answered. */
  late: LateRecords | null = null
  /** True once a call of several topics has waited `TOPICS_TOGETHER_MS`. Its ready topics may then go without the others. */
  isOverdue = false
  isAdmitted = false
  /** What the call holds for as long as it waits. */
  heldBytes = 0

  constructor(
    send: PendingSend,
    options: SendOptions,
    destination: Destination,
    sinceMs: number,
    context: AsyncResource | null,
  ) {
    this.send = send
    this.options = options
    this.destination = destination
    this.sinceMs = sinceMs
    this.context = context
  }

  /** Sets `heldBytes`, and the producer's count with it. */
  setHeldBytes(bytes: number): void {
    this.send.addHeldBytes(bytes - this.heldBytes)
    this.heldBytes = bytes
  }

  /** Whether the topics that are ready are to go on now, and leave the others for later. */
  get mustGoTopicByTopic(): boolean {
    return this.isOverdue && this.topics.some((waiting) => waiting.isAtFront && waiting.isInTheWay)
  }

  /** Calls with the same key have the same `holdup`, and can share one failure. */
  get holdupKey(): unknown {
    return this.topics.length === 1 && this.late === null ? this.topics[0].backlog : this
  }

  /** `obstacle` is what keeps the brokers from answering, if that is known. */
  holdup(obstacle: string | null): Holdup {
    const { topics } = this
    const subject = `The send to ${this.#topicNames()}`
    const isReady = topics.every(({ backlog }) => backlog.isReady)
    const isBehindSerializer = isReady && topics.some(({ backlog }) => backlog.first?.call.late)
    if (this.late !== null || isBehindSerializer) return holdup('serializer', subject, 'a serializer')
    const held = holdup('metadata', subject, isReady ? 'the metadata of a partition that is not known' : 'metadata')
    return obstacle === null ? held : { ...held, text: `${held.text}. ${obstacle}` }
  }

  timeout(obstacle: string | null, maxBlockMs: number): Failure {
    const limit = `"maxBlockMs" (${maxBlockMs} ms)`
    const held = this.holdup(obstacle)
    if (held.stage === 'serializer') {
      const what = `A serializer did not answer within ${limit}. ${held.text}`
      return { ...exhaustion('serializer-timeout', what, 'Check what it waits for, or raise that limit'), holdup: held }
    }
    const what = `The metadata of ${this.#topicNames()} did not come within ${limit}. ${held.text}`
    const error = this.topics.map(({ backlog }) => backlog.topic.lookup.lastError).find(Boolean) ?? null
    return {
      ...exhaustion('metadata-timeout', what, CHECK_TOPIC, { error, retryCount: 0, retryTime: 0 }),
      holdup: held,
    }
  }

  #topicNames(): string {
    return this.topics.map(({ topic }) => `"${topic}"`).join(', ')
  }
}
