/** Checks a call's arguments, in KafkaJS's order and with its words where it has any. No error quotes a message. */
import { UNASSIGNED } from '../accumulator/record-buffer.js'
import type { TopicInfo } from '../accumulator/topic-info.js'
import { invalidType } from '../common/bytes.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import type { UserMessage } from '../common/message-copy.js'
import type { SendOptions } from '../common/settings.js'
import { INT32_MAX, toNumber } from '../config/options.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'

export type { UserMessage }

/** A call's messages for one topic. `count` is fixed at the call, whatever a hook does to the array. */
export interface TopicMessages {
  readonly topic: string
  readonly messages: readonly UserMessage[]
  readonly count: number
  /** The index of its first message among all of the call's. */
  start: number
  /** Set once the topic is found to have metadata. */
  info: TopicInfo | null
}

/** What a call may be given beside its messages. */
export interface CallOptions {
  acks?: unknown
  timeout?: unknown
  compression?: unknown
  signal?: unknown
  timeoutMs?: unknown
  encoded?: unknown
}

/** Stands for a `partition` that is not a whole number, 0 or more. It fails the call later, unless a custom partitioner overrides it. */
export const IMPOSSIBLE_PARTITION = INT32_MAX
const MAX_NAMED_FIELDS = 10
const MAX_FIELD_NAME_LENGTH = 40

export function topicMessages(topic: string, messages: readonly UserMessage[]): TopicMessages {
  return { topic, messages, count: Array.isArray(messages) ? messages.length : 0, start: 0, info: null }
}

/** The argument of `sendBatch`. One in the shape of another method's must not pass for a call with nothing to send. */
export function topicsOfBatch(request: { topicMessages?: unknown }): TopicMessages[] {
  const entries = request.topicMessages
  if (Array.isArray(entries)) {
    const topics = Array<TopicMessages>(entries.length)
    for (let i = 0; i < topics.length; i++) topics[i] = topicMessages(entries[i]?.topic, entries[i]?.messages)
    return topics
  }
  if (entries !== undefined && entries !== null) throw invalidType('"topicMessages"', 'an array', entries)
  const isEmpty = typeof request === 'object' && Object.keys(request).every((name) => name in NO_OPTIONS)
  if (isEmpty && !(Symbol.iterator in request) && !('then' in request) && !('messages' in request)) return []
  throw new KafkaJSNonRetriableError(
    'sendBatch() takes { topicMessages: [{ topic, messages }] }, and got no "topicMessages"',
  )
}

export const NO_OPTIONS: CallOptions & { topicMessages?: unknown } = {
  topicMessages: undefined,
  acks: undefined,
  timeout: undefined,
  compression: undefined,
  signal: undefined,
  timeoutMs: undefined,
  encoded: undefined,
}

/** A record may be a spread row of data, whose own `acks` or `timeout` must not change how it is sent. */
export function optionsOfRecord({ signal, timeoutMs }: CallOptions): CallOptions {
  return signal === undefined && timeoutMs === undefined ? NO_OPTIONS : { signal, timeoutMs }
}

/** Options may stand beside the messages, as in KafkaJS, or in a second argument, which then wins. */
export function mergeOptions(first: CallOptions, second: CallOptions): CallOptions {
  const [a, b] = [checkSignal(first.signal), checkSignal(second.signal)]
  return {
    acks: second.acks ?? first.acks,
    timeout: second.timeout ?? first.timeout,
    compression: second.compression ?? first.compression,
    signal: a !== null && b !== null && a !== b ? AbortSignal.any([a, b]) : (a ?? b),
    timeoutMs: second.timeoutMs ?? first.timeoutMs,
  }
}

export function checkSignal(signal: unknown): AbortSignal | null {
  if (signal === null || signal === undefined) return null
  const { aborted, addEventListener } = signal as Partial<AbortSignal>
  if (typeof aborted === 'boolean' && typeof addEventListener === 'function') return signal as AbortSignal
  throw invalidType('"signal"', 'an AbortSignal', signal)
}

/** Null for a call without a deadline of its own. */
export function checkTimeoutMs(given: unknown): number | null {
  if (given === undefined || given === null) return null
  const timeoutMs = toNumber(given)
  if (timeoutMs >= 0) return timeoutMs > INT32_MAX ? null : timeoutMs
  throw new KafkaJSNonRetriableError('Invalid "timeoutMs": it takes a number of milliseconds, 0 or more')
}

function toInteger(value: unknown): number {
  const number = toNumber(value)
  return Number.isInteger(number) ? number : NaN
}

export function toPartition(value: unknown): number {
  const partition = toInteger(value)
  return partition >= 0 && partition < INT32_MAX ? partition : IMPOSSIBLE_PARTITION
}

/** A message's own `partition`, which may be absent. */
export function givenPartition(value: unknown): number {
  return value === undefined || value === null ? UNASSIGNED : toPartition(value)
}

export function checkTopic(topic: unknown): void {
  if (typeof topic !== 'string' || topic === '') throw new KafkaJSNonRetriableError('Invalid topic')
}

/** Returns `last`, the previous call's options, if this call's are the same. That spares an object, and lets a batch compare options by identity. */
export function readOptions(given: CallOptions, defaults: SendOptions, last: SendOptions): SendOptions {
  const { acks = defaults.acks, timeout = defaults.timeoutMs, compression = defaults.compression } = given
  if (acks === last.acks && timeout === last.timeoutMs && compression === last.compression) return last
  const options = {
    acks: toInteger(acks ?? defaults.acks),
    timeoutMs: Math.min(Math.ceil(Number(timeout ?? defaults.timeoutMs)), INT32_MAX),
    compression: toInteger(compression ?? defaults.compression),
  }
  if (!(options.timeoutMs >= 0)) {
    throw new KafkaJSNonRetriableError('Invalid "timeout": it takes a number of milliseconds, 0 or more')
  }
  if (!(options.compression >= 0 && options.compression <= 4)) {
    const names = 'CompressionTypes.None, .GZIP, .Snappy, .LZ4 or .ZSTD'
    throw new KafkaJSNonRetriableError(`Invalid "compression": it takes one of CompressionTypes. Write ${names}`)
  }
  return options
}

/** For an `acks` other than -1. Throws unless it is 0 or 1 and the producer does not need every replica. */
export function checkAcks(acks: number, needsAll: boolean): void {
  if (Number.isNaN(acks) || (!needsAll && acks !== 0 && acks !== 1)) {
    const error = protocolError(ErrorCode.INVALID_REQUIRED_ACKS)
    error.message += '. Write "acks": -1 for all in-sync replicas, 1 for the leader, or 0 for nobody'
    throw error
  }
  if (needsAll) {
    throw new KafkaJSNonRetriableError(
      "Not requiring ack for all messages invalidates the idempotent producer's EoS guarantees",
    )
  }
}

export function checkMessagesArray({ topic, messages }: TopicMessages): void {
  if (Array.isArray(messages)) return
  const shown = messages ? typeof messages : String(messages)
  throw new KafkaJSNonRetriableError(`Invalid messages array [${shown}] for topic "${topic}"`)
}

/** One entry for each topic that has messages, in the order of first appearance. */
export function joinByTopic(topics: TopicMessages[]): TopicMessages[] {
  if (topics.length === 1 && topics[0].count > 0) return topics
  const byTopic = new Map<string, UserMessage[]>()
  for (const { topic, messages, count } of topics) {
    if (count > 0 && !byTopic.has(topic)) byTopic.set(topic, [])
    const joined = byTopic.get(topic)
    for (let i = 0; i < count; i++) joined?.push(messages[i])
  }
  let start = 0
  return Array.from(byTopic, ([topic, messages]) => {
    const joined = topicMessages(topic, messages)
    joined.start = start
    start += joined.count
    return joined
  })
}

/** KafkaJS reports a missing value ahead of any other fault in a call. */
export function checkValues(topics: readonly TopicMessages[]): void {
  for (const { topic, messages, count } of topics) {
    for (let index = 0; index < count; index++) {
      const message = messages[index]
      if (typeof message !== 'object' || message === null || message.value === undefined)
        throw missingValue(topic, message, index)
    }
  }
}

/** Names the message's fields, which shows a misspelt `value`, and never their content. */
export function missingValue(topic: string, message: UserMessage, index: number): Error {
  if (typeof message !== 'object' || message === null) return invalidType('A message', 'an object', message)
  const names = ArrayBuffer.isView(message) ? [] : Object.keys(message)
  // The keys of a payload that was given in place of a message may be data too, so only plain names are shown.
  const shown = names.filter((name) => name.length <= MAX_FIELD_NAME_LENGTH && /^[a-z_]+$/i.test(name))
  const fields = shown.length === 0 ? 'no named fields' : `the fields ${shown.slice(0, MAX_NAMED_FIELDS).join(', ')}`
  return new KafkaJSNonRetriableError(
    `Invalid message without value for topic "${topic}": the message at index ${index} has ${fields}`,
  )
}

export function toTimestamp(timestamp: unknown, wallMs: number): number {
  if (timestamp === undefined || timestamp === null || timestamp === 0) return checkClock(wallMs)
  const expected = 'A message timestamp must be a whole number of milliseconds since the epoch'
  if (typeof timestamp === 'string' && !/^\s*-?\d+\s*$/.test(timestamp)) {
    throw new (timestamp === '' ? Error : SyntaxError)(`${expected}, such as String(Date.now())`)
  }
  const ms = Number(timestamp)
  if (!Number.isSafeInteger(ms)) throw new RangeError(expected)
  return ms
}

/** A test may have stubbed `Date.now`, and wire-core would refuse every caller's records over one such timestamp. */
function checkClock(wallMs: number): number {
  if (Number.isSafeInteger(wallMs)) return wallMs
  if (Number.isSafeInteger(Math.floor(wallMs))) return Math.floor(wallMs)
  throw new RangeError('Date.now() did not return a number of milliseconds, so the message has no timestamp')
}
