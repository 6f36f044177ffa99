/**
 * Runs the user's interceptors, in order and once for each record. An `onSend` may be what masks a secret, so its
 * failure fails the call. What `onAcknowledgement` and `close` throw is logged.
 */
import { AsyncResource } from 'node:async_hooks'
import type { IHeaders, Interceptor, Logger, Receipt, SendFailure, SingleRecord } from '../../index.js'
import { offsetOf } from '../accumulator/producer-batch.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import { messageOf } from '../common/errors.js'
import { copyMessage } from '../common/message-copy.js'
import type { Runtime } from '../common/runtime.js'
import { checkValues, joinByTopic, topicMessages, type TopicMessages, type UserMessage } from './arguments.js'
import { captureHeaders, heldBytesOfHeaders } from './capture.js'
import type { PendingSend, SendWatcher } from './pending-send.js'
import { ackOf, whereaboutsOf } from './results.js'

/** The heap of a watcher with its async context, and of what it keeps for each record beside the headers. */
const WATCHER_HEAP_BYTES = 320
const RECORD_HEAP_BYTES = 160

type AnyRecord = SingleRecord<unknown, unknown>
type AnyInterceptor = Interceptor<unknown, unknown>

/** What `onAcknowledgement` is told of a record, beside where it went. The numbers are -1 until the record is staged. */
interface RecordFacts extends Pick<Receipt, 'timestamp' | 'serializedKeySize' | 'serializedValueSize'> {
  readonly headers: Readonly<IHeaders>
}

const NO_HEADERS: Readonly<IHeaders> = Object.freeze({})

export class Interceptors {
  readonly #all: readonly AnyInterceptor[]
  readonly #onSend: readonly AnyInterceptor[]
  readonly #onAcknowledgement: readonly AnyInterceptor[]
  readonly #logger: Logger

  constructor(interceptors: readonly AnyInterceptor[], logger: Logger) {
    this.#all = interceptors
    this.#onSend = interceptors.filter((each) => each.onSend)
    this.#onAcknowledgement = interceptors.filter((each) => each.onAcknowledgement)
    this.#logger = logger
  }

  /** Returns what `onSend` makes of the call's messages, which may now be for other topics. */
  onSend(given: TopicMessages[]): TopicMessages[] {
    if (this.#onSend.length === 0) return given
    checkValues(given)
    const runs: TopicMessages[] = []
    let run: AnyRecord[] | null = null
    for (const { topic, messages, count } of given) {
      for (let i = 0; i < count; i++) {
        const record = this.#intercept(topic, messages[i])
        if (run !== null && run[0].topic !== record.topic) runs.push(topicMessages(run[0].topic, run.splice(0)))
        if (run === null) run = [record]
        else run.push(record)
      }
    }
    if (run === null) return runs
    const last = topicMessages(run[0].topic, run)
    return runs.length === 0 ? [last] : joinByTopic([...runs, last])
  }

  /** Has `onAcknowledgement` called for each of these messages when the call settles, however invalid they are. */
  watch(send: PendingSend, topics: readonly TopicMessages[]): void {
    if (this.#onAcknowledgement.length === 0) return
    const facts: RecordFacts[] = []
    let heapBytes = WATCHER_HEAP_BYTES
    for (const { messages, count } of topics) {
      for (let i = 0; i < count; i++) {
        const headers = headersOf(messages[i])
        facts.push({ headers, timestamp: -1, serializedKeySize: -1, serializedValueSize: -1 })
        heapBytes += RECORD_HEAP_BYTES + (headers === NO_HEADERS ? 0 : heldBytesOfHeaders(headers))
      }
    }
    send.watch(new AcknowledgementWatcher(this, send, facts), heapBytes)
  }

  acknowledge(send: PendingSend, error: SendFailure | null, facts: readonly RecordFacts[]): void {
    let i = 0
    for (const { topic, partition, batch, indexInBatch } of whereaboutsOf(send.layout)) {
      const { headers, timestamp, serializedKeySize, serializedValueSize } = facts[i++]
      const ack = ackOf(batch)
      const offset = ack === null || ack.baseOffset < 0 ? null : offsetOf(ack, indexInBatch)
      const receipt = { topic, partition, offset, timestamp, serializedKeySize, serializedValueSize }
      if (ack !== null && ack.logAppendTime !== '-1') receipt.timestamp = Number(ack.logAppendTime)
      for (const interceptor of this.#onAcknowledgement) {
        this.#harmlessly('onAcknowledgement', () =>
          interceptor.onAcknowledgement?.(ack ? null : error, receipt, headers),
        )
      }
    }
  }

  /** Closes them in turn. Once the time is up, the rest are called and not waited for. */
  async close(runtime: Runtime, withinMs: number): Promise<void> {
    let cancel!: () => void
    const timeIsUp = new Promise<void>((resolve) => (cancel = runtime.setTimer(withinMs, resolve)))
    for (const interceptor of this.#all) {
      await Promise.race([this.#harmlessly('close', () => interceptor.close?.()), timeIsUp])
    }
    cancel()
  }

  /** Each interceptor gets a copy, so that it can change neither the caller's message nor one that another has kept. */
  #intercept(topic: string, message: UserMessage): AnyRecord {
    let record = message as AnyRecord
    for (let i = 0; i < this.#onSend.length; i++) {
      const given = copyMessage(record)
      given.topic = i === 0 ? topic : record.topic
      given.headers &&= captureHeaders(given.headers) as IHeaders
      record = this.#onSend[i].onSend?.(given) ?? given
      if (record instanceof Promise) record.catch(() => {})
      if (typeof record.topic !== 'string' || record.topic === '' || record.value === undefined) {
        throw new TypeError(
          "An interceptor's onSend must return a record with a topic and a value, or nothing, and cannot be async",
        )
      }
    }
    return record
  }

  /** Runs the hook and logs its failure. If the hook returns a promise, so does this, and that promise never rejects. */
  #harmlessly(hook: string, run: () => unknown): Promise<unknown> | undefined {
    try {
      const returned = run()
      return returned ? Promise.resolve(returned).catch((thrown: unknown) => this.#log(hook, thrown)) : undefined
    } catch (thrown) {
      return void this.#log(hook, thrown)
    }
  }

  #log(hook: string, thrown: unknown): void {
    this.#logger.error(`An interceptor's ${hook} failed, and was passed over`, { error: messageOf(thrown) })
  }
}

class AcknowledgementWatcher implements SendWatcher {
  nextWatcher: SendWatcher | null = null
  readonly #context = new AsyncResource('kafkawire.interceptor')
  readonly #interceptors: Interceptors
  readonly #send: PendingSend
  readonly #facts: readonly RecordFacts[]

  constructor(interceptors: Interceptors, send: PendingSend, facts: readonly RecordFacts[]) {
    this.#interceptors = interceptors
    this.#send = send
    this.#facts = facts
  }

  staged(records: RecordBuffer, from: number): void {
    for (let i = 0; i < this.#facts.length; i++) {
      const facts = this.#facts[i]
      facts.timestamp = records.timestampOf(from + i)
      facts.serializedKeySize = records.keyLengthOf(from + i)
      facts.serializedValueSize = records.valueLengthOf(from + i)
    }
  }

  settled(error: SendFailure | null): void {
    this.#context.runInAsyncScope(this.#interceptors.acknowledge, this.#interceptors, this.#send, error, this.#facts)
  }
}

/** Headers that cannot be read are reported when the record is written, so here they count as none. */
function headersOf(message: UserMessage): Readonly<IHeaders> {
  try {
    const headers = captureHeaders(message.headers)
    return typeof headers === 'object' && headers !== null ? Object.freeze(headers as IHeaders) : NO_HEADERS
  } catch {
    return NO_HEADERS
  }
}
