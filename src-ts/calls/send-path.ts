/**
 * The one way that every call takes, for the producer or for one transaction: Java's `doSend`. A call is checked,
 * intercepted, serialized into the slab, partitioned and appended to batches, all before it returns, and each feature
 * is one `if` along the way. A call that cannot be partitioned yet goes to `WaitingSends`, and comes back at `append`.
 */
import type { Receipt, RecordMetadata } from '../../index.js'
import type { Appender, Wait } from '../accumulator/appender.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import type { Slab } from '../accumulator/slab.js'
import { invalidType } from '../common/bytes.js'
import { finalFailure, type Failure } from '../common/failure.js'
import type { Runtime } from '../common/runtime.js'
import type { ProducerSettings, SendOptions } from '../common/settings.js'
import { isSendTraced, type SendContext } from '../telemetry/channels.js'
import {
  NO_OPTIONS,
  checkAcks,
  checkMessagesArray,
  checkSignal,
  checkTimeoutMs,
  checkTopic,
  checkValues,
  joinByTopic,
  mergeOptions,
  optionsOfRecord,
  readOptions,
  topicMessages,
  topicsOfBatch,
  type CallOptions,
  type TopicMessages,
  type UserMessage,
} from './arguments.js'
import { ABORTED, type Cancellations } from './cancellations.js'
import { RESOLVED, type IncompleteSends } from './incomplete-sends.js'
import type { Interceptors } from './interceptors.js'
import type { Partitioning } from './partitioning.js'
import { PendingRecord, PendingWrite, type RecordCallback } from './pending-record.js'
import { PendingSend } from './pending-send.js'
import type { RecordWriter } from './record-writer.js'
import { spansOf } from './results.js'
import { traced, type TraceSubject } from './tracing.js'
import type { AppendVerdict, Destination } from './waiting-call.js'
import type { WaitingSends } from './waiting-sends.js'
import type { WriteFailures } from './write-failures.js'

export type UserRecord = UserMessage & CallOptions & { topic: string }
/** The first argument of any way to send. */
type Request = CallOptions & UserMessage & { topic?: string; messages?: unknown; topicMessages?: unknown }
type Operation = SendContext['operation']

/** Decides whether a path takes calls: the session for plain sends, or a transaction for its own. */
export interface Gate {
  readonly isTransactional: boolean
  /** Whether calls are accepted now. */
  readonly isOpen: boolean
  /** If calls are not accepted, throws the error that says why. */
  checkOpen(): void
}

export interface SendPathOptions {
  accumulator: RecordAccumulator
  appender: Appender
  cancellations: Cancellations
  interceptors: Interceptors | null
  partitioning: Partitioning
  slab: Slab
  waiting: WaitingSends
  writer: RecordWriter
  writeFailures: WriteFailures
  settings: Pick<ProducerSettings, 'sendDefaults' | 'idempotent'>
  runtime: Pick<Runtime, 'wallMs'>
  subject: TraceSubject
  /** Counts a call that memory has no room for, and gives its failure. */
  refuseForMemory(): Failure
  wake(): void
}

const NO_TOPICS: TopicMessages[] = []

export class SendPath implements Destination {
  readonly accumulator: RecordAccumulator
  readonly incomplete: IncompleteSends
  readonly #options: SendPathOptions
  readonly #gate: Gate
  readonly #defaults: SendOptions
  readonly #needsAllAcks: boolean
  #lastOptions: SendOptions
  /** The calls during which the stack overflowed, with too little left even to fail them; and the topics and error of each. */
  readonly #interrupted = { sends: [] as PendingSend[], topics: [] as TopicMessages[][], errors: [] as unknown[] }

  constructor(options: SendPathOptions, gate: Gate, incomplete: IncompleteSends) {
    const { sendDefaults, idempotent } = options.settings
    this.accumulator = options.accumulator
    this.incomplete = incomplete
    this.#options = options
    this.#gate = gate
    this.#defaults = gate.isTransactional ? { ...sendDefaults, acks: -1 } : sendDefaults
    this.#lastOptions = this.#defaults
    this.#needsAllAcks = gate.isTransactional || idempotent === true
  }

  send(operation: 'send' | 'sendBatch', request: Request | undefined, more?: CallOptions): Promise<RecordMetadata[]> {
    const send = new PendingSend()
    const promise = send.promise<RecordMetadata[]>()
    this.#begin(send, operation, request, more)
    return promise
  }

  produce(record: UserRecord, more?: CallOptions): Promise<Receipt> {
    const send = new PendingRecord()
    const promise = send.promise<Receipt>()
    this.#begin(send, 'produce', record, more)
    return promise
  }

  /** Returns the call, which has failed already if it was refused. With a stream's `more`, no option is read from the record. */
  write(record: UserRecord, callback: RecordCallback | null = null, more?: CallOptions): PendingWrite {
    if (callback !== null && typeof callback !== 'function')
      throw invalidType('The callback of write()', 'a function', callback)
    const send = new PendingWrite(callback, this.#options.writeFailures)
    this.#begin(send, 'write', record, more)
    return send
  }

  /** Fails the calls that a stack overflow interrupted. The session calls this at its next poll, on a fresh stack. */
  failInterrupted(): void {
    const { sends, topics, errors } = this.#interrupted
    while (sends.length > 0) failWithThrown(sends.pop() as PendingSend, topics.pop() as TopicMessages[], errors.pop())
  }

  /** The call's `acks`, `timeout` and `compression`, with their defaults. Throws if any of them is invalid. */
  readOptions(given: CallOptions): SendOptions {
    const options = readOptions(given, this.#defaults, this.#lastOptions)
    if (options.acks !== -1) checkAcks(options.acks, this.#needsAllAcks)
    return (this.#lastOptions = options)
  }

  /** Partitions the slab's records from `from` on, and appends them. It throws what a partitioner or the store throws. */
  append(
    send: PendingSend,
    options: SendOptions,
    topics: readonly TopicMessages[],
    records: RecordBuffer,
    from: number,
    wait: Wait | null,
  ): AppendVerdict {
    const { partitioning, appender, refuseForMemory } = this.#options
    const verdict = partitioning.assign(appender, send, topics, records, from)
    // A custom partitioner may have aborted the call's signal.
    if (!send.isOpen) return 'abandoned'
    if (verdict !== 'ready') return verdict
    if (appender.append(send, options, records, from, wait)) return 'appended'
    if (send.partitionOf(topics[0].start) === undefined) send.keepPartitions(topics[0], records, from)
    return refuseForMemory()
  }

  /** Reads the call's topics and options out of whichever shape its method takes. */
  #begin(send: PendingSend, operation: Operation, first: Request | undefined, more: CallOptions | undefined): void {
    let topics = NO_TOPICS
    this.#options.wake()
    // Before any hook runs, so that a commit or a flush made by a hook waits for this call.
    send.enter(this.incomplete)
    try {
      const request: Request = first ?? NO_OPTIONS
      const isRecord = operation === 'produce' || operation === 'write'
      if (operation === 'sendBatch') topics = topicsOfBatch(request)
      else topics = [topicMessages(request.topic as string, isRecord ? [request] : (request.messages as UserMessage[]))]
      let given = isRecord ? optionsOfRecord(request) : request
      if (more !== undefined && more !== null) given = operation === 'write' ? more : mergeOptions(given, more)
      // A record's own fields may come from anywhere, and must not be able to turn off a hook that masks secrets.
      const isEncoded = more?.encoded === true || (!isRecord && request.encoded === true)
      if (!isSendTraced()) this.#send(send, topics, given, isEncoded)
      else this.#sendTraced(send, operation, topics, given, isEncoded)
    } catch (error) {
      try {
        failWithThrown(send, topics, error)
      } catch {
        // The caller's stack has run out. Until a later turn no function can be called, nor even an object literal made.
        const interrupted = this.#interrupted
        const at = interrupted.sends.length
        interrupted.sends[at] = send
        interrupted.topics[at] = topics
        interrupted.errors[at] = error
      }
    }
  }

  #sendTraced(
    send: PendingSend,
    operation: Operation,
    topics: TopicMessages[],
    given: CallOptions,
    isEncoded: boolean,
  ): void {
    const proceed = (replaced: TopicMessages[]): void => {
      if (send instanceof PendingRecord && (replaced.length !== 1 || replaced[0].count !== 1))
        throw new TypeError(`A subscriber of "kafkawire:send" must leave ${operation}() its one message`)
      this.#send(send, replaced, given, isEncoded)
    }
    traced(this.#options.subject, operation, this.#gate.isTransactional, send, topics, proceed)
  }

  #send(send: PendingSend, givenTopics: TopicMessages[], given: CallOptions, isEncoded: boolean): void {
    const { interceptors, cancellations, runtime } = this.#options
    let topics = givenTopics
    let isWatched = false
    try {
      const options = this.#check(topics, given)
      const signal = checkSignal(given.signal)
      const timeoutMs = checkTimeoutMs(given.timeoutMs)
      topics = joinByTopic(topics)
      if (interceptors !== null) {
        if (!isEncoded) topics = interceptors.onSend(topics)
        interceptors.watch(send, topics)
        isWatched = true
      }
      // The caller never hears from inside its own call.
      if (topics.length === 0) return void RESOLVED.then(() => send.placed())
      if (signal !== null && signal.aborted)
        return send.fail(finalFailure('aborted', ABORTED, '', signal.reason), topics)
      const wallMs = runtime.wallMs()
      this.#write(send, options, topics, wallMs, isEncoded)
      if (signal !== null && send.isOpen) cancellations.addSignal(send, signal)
      if (timeoutMs !== null && send.isOpen) cancellations.addTimeout(send, timeoutMs, wallMs)
    } catch (error) {
      topics = joinByTopic(topics)
      if (!isWatched) interceptors?.watch(send, topics)
      failWithThrown(send, topics, error)
    }
  }

  /** In KafkaJS's order: an ended transaction says so before it looks at the arguments, and a closed producer after. */
  #check(topics: TopicMessages[], given: CallOptions): SendOptions {
    const gate = this.#gate
    if (gate.isTransactional) gate.checkOpen()
    for (let at = 0; at < topics.length; at++) checkTopic(topics[at].topic)
    const options = this.readOptions(given)
    for (let at = 0; at < topics.length; at++) checkMessagesArray(topics[at])
    if (!gate.isOpen) {
      checkValues(topics)
      gate.checkOpen()
    }
    return options
  }

  #write(send: PendingSend, options: SendOptions, topics: TopicMessages[], wallMs: number, isEncoded: boolean): void {
    const { slab, writer, waiting } = this.#options
    const records = slab.borrow()
    const from = records.count
    try {
      const late = writer.write(records, topics, wallMs, isEncoded)
      if (late === null) send.staged(records, from)
      // A call that a hook makes from inside another call has no slab. It waits, since the outer call may be appending.
      const mayGo = late === null && slab.is(records) && this.#findTopics(topics, wallMs)
      const verdict = mayGo ? this.append(send, options, topics, records, from, null) : null
      if (verdict === 'appended') return send.placed()
      if (verdict !== null && typeof verdict === 'object') return send.fail(verdict, topics)
      waiting.add(send, options, this, topics, wallMs, late ?? { records, from })
    } finally {
      slab.giveBack(records)
    }
    waiting.limitRefreshWaits()
  }

  /** Returns whether every topic has metadata that is fresh enough, and no earlier call that waits. */
  #findTopics(topics: TopicMessages[], wallMs: number): boolean {
    for (let at = 0; at < topics.length; at++) {
      const { topic } = topics[at]
      const info = (topics[at].info = this.accumulator.topicInfo(topic))
      if (info === null || wallMs >= info.tracked.freshUntilWallMs || this.#options.waiting.hasCallsAhead(topic))
        return false
    }
    return true
  }
}

function failWithThrown(send: PendingSend, topics: TopicMessages[], thrown: unknown): void {
  if (!send.isOpen) return
  send.setTopics(spansOf(joinByTopic(topics)))
  send.failWithThrown(thrown)
}
