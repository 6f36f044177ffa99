/**
 * `kafkawire/otel`: turns the send channel into spans and metrics by OpenTelemetry's messaging conventions. It sees
 * messages before they are validated, and leaves whatever is malformed as it is for the producer to refuse.
 */
import * as otel from '@opentelemetry/api'
import { performance } from 'node:perf_hooks'
import type { BrokerNode, ClusterSnapshot, MessageResult } from '../../index.js'
import type { InstrumentOptions } from '../../types/otel.js'
import { carrierOf, isRecord, type Message } from './carrier.js'
import { otherTracers, sendChannel, type SendContext } from './channels.js'
import { operationAttributes, SendMetrics } from './otel-metrics.js'

const { name: SCOPE, version: VERSION } = require('../../package.json') as { name: string; version: string }

/** One call's messages for one topic. */
interface TopicCall {
  readonly topic: string
  /** Empty if another tracer makes the spans. */
  readonly spans: otel.Span[]
}

interface OpenCall {
  readonly startMs: number
  readonly topics: TopicCall[]
}

/** An instrumentation keeps its `OpenCall` on the context, under a symbol of its own. */
type TracedSend = SendContext & { error?: unknown; [key: symbol]: OpenCall | undefined }

/** Our own reason, else the broker's error type, else the class. */
function errorTypeOf(error: unknown): string {
  const { reason, type, name } = Object(error) as Record<string, unknown>
  return [reason, type, name].find((word) => typeof word === 'string') ?? '_OTHER'
}

/**
 * Whether a call failed because a broker refused its records, which were therefore sent. In a transaction the same
 * errors also come from the coordinator, before anything is sent, and the conventions forbid counting those.
 */
function wasRefusedByBroker({ error, transactional }: TracedSend): boolean {
  const { name, reason } = Object(error) as Record<string, unknown>
  return name === 'KafkaJSProtocolError' && reason === undefined && !transactional
}

function endSpan(span: otel.Span, result: MessageResult | undefined, broker: BrokerNode | null, errorType?: string) {
  if (span.isRecording()) {
    const { partition, offset } = result ?? {}
    if (partition !== undefined) span.setAttribute('messaging.destination.partition.id', String(partition))
    if (offset !== undefined) span.setAttribute('messaging.kafka.offset', Number(offset))
    if (broker !== null) span.setAttribute('server.address', broker.host).setAttribute('server.port', broker.port)
    // The status has no description, since an error from the user's own hooks may quote the message.
    if (errorType) span.setAttribute('error.type', errorType).setStatus({ code: otel.SpanStatusCode.ERROR })
  }
  span.end()
}

/** A `sendBatch` may name a topic twice. Its results list each topic once. */
function joined(calls: TopicCall[]): TopicCall[] {
  if (calls.length < 2) return calls
  const byTopic = new Map<string, TopicCall>()
  for (const { topic, spans } of calls) {
    if (!byTopic.has(topic)) byTopic.set(topic, { topic, spans: [] })
    for (const span of spans) byTopic.get(topic)?.spans.push(span)
  }
  return [...byTopic.values()]
}

/** Null if the results are all of one topic, as nearly every call's are. They come topic by topic. */
function groupedByTopic(results: MessageResult[]): Map<string, MessageResult[]> | null {
  if (results[0]?.topic === results[results.length - 1]?.topic) return null
  const byTopic = new Map<string, MessageResult[]>()
  for (const result of results) {
    if (!byTopic.has(result.topic)) byTopic.set(result.topic, [])
    byTopic.get(result.topic)?.push(result)
  }
  return byTopic
}

function leaderOf(cluster: ClusterSnapshot, result: MessageResult | undefined): BrokerNode | null {
  return result?.partition === undefined ? null : cluster.leaderFor(result.topic, result.partition)
}

function logHookError(error: unknown): void {
  otel.diag.error(`${SCOPE}: "producerHook" threw`, error)
}

/** Node rethrows a subscriber's error as an uncaught exception. */
function guarded<Argument>(work: (argument: Argument) => void): (argument: unknown) => void {
  return (argument) => {
    try {
      work(argument as Argument)
    } catch (error) {
      otel.diag.error(`${SCOPE}: tracing a send failed`, error)
    }
  }
}

class Instrumentation {
  readonly #tracer: otel.Tracer
  readonly #metrics: SendMetrics
  readonly #hook: InstrumentOptions['producerHook']
  readonly #key = Symbol('kafkawire/otel')
  #openCount = 0
  #isStopped = false

  readonly #onStart = guarded((send: TracedSend) => this.#begin(send))
  readonly #onSettled = guarded((send: TracedSend) => this.#finish(send))

  constructor(options: InstrumentOptions) {
    this.#tracer = (options.tracerProvider ?? otel.trace).getTracer(SCOPE, VERSION)
    this.#metrics = new SendMetrics(options.meterProvider, { name: SCOPE, version: VERSION })
    this.#hook = options.producerHook
    sendChannel.start.subscribe(this.#onStart)
    sendChannel.error.subscribe(this.#onSettled)
    sendChannel.asyncStart.subscribe(this.#onSettled)
  }

  /** Spans that have begun still end. */
  stop(): void {
    this.#isStopped = true
    this.#metrics.stop()
    sendChannel.start.unsubscribe(this.#onStart)
    if (this.#openCount > 0) return
    sendChannel.error.unsubscribe(this.#onSettled)
    sendChannel.asyncStart.unsubscribe(this.#onSettled)
  }

  #begin(send: TracedSend): void {
    const covered = otherTracers.get(send.producer)?.(send) ?? 'nothing'
    if (covered === 'spans-and-metrics') return
    const topics: TopicCall[] = []
    send[this.#key] = { startMs: performance.now(), topics }
    this.#openCount++
    const parent = otel.context.active()
    send.topicMessages = send.topicMessages.map((entry) => {
      if (typeof entry?.topic !== 'string' || !Array.isArray(entry.messages)) return entry
      const { topic, messages } = entry
      const spans: otel.Span[] = []
      if (messages.length > 0) topics.push({ topic, spans })
      if (covered === 'spans') return entry
      return { topic, messages: messages.map((message) => this.#trace(send, parent, topic, message, spans)) }
    })
  }

  /** Returns a copy of the message that carries the new span's context. */
  #trace(send: SendContext, parent: otel.Context, topic: string, message: Message, spans: otel.Span[]): Message {
    if (!isRecord(message)) return message
    // The SDK copies these several times, so they are only what a sampler needs. An unsampled span gets no more.
    const attributes = operationAttributes(topic)
    const span = this.#tracer.startSpan(`send ${topic}`, { kind: otel.SpanKind.PRODUCER, attributes }, parent)
    spans.push(span)
    const carrier = carrierOf(message)
    if (span.isRecording()) {
      const { key, value } = carrier ?? message
      span.setAttribute('messaging.client.id', send.clientId)
      if (send.clusterId !== null) span.setAttribute('messaging.kafka.cluster.id', send.clusterId)
      if (typeof key === 'string' || typeof key === 'number' || typeof key === 'bigint') {
        span.setAttribute('messaging.kafka.message.key', String(key))
      }
      if (value === null) span.setAttribute('messaging.kafka.message.tombstone', true)
    }
    try {
      const returned: unknown = this.#hook?.(span, { topic, message })
      if (returned instanceof Promise) returned.catch(logHookError)
    } catch (error) {
      logHookError(error)
    }
    if (carrier === null) return message
    otel.propagation.inject(otel.trace.setSpan(parent, span), carrier.headers)
    return carrier
  }

  #finish(send: TracedSend): void {
    const call = send[this.#key]
    if (call === undefined) return
    send[this.#key] = undefined
    this.#openCount--
    if (this.#isStopped) this.stop()

    const { results: all = [] } = send
    const failure = 'error' in send ? errorTypeOf(send.error) : undefined
    const cluster = send.producer.cluster()
    const isMetered = this.#metrics.isOn
    const seconds = isMetered ? (performance.now() - call.startMs) / 1000 : 0
    if (isMetered) this.#countSent(all, cluster, failure, failure !== undefined && wasRefusedByBroker(send))
    const byTopic = groupedByTopic(all)
    for (const { topic, spans } of joined(call.topics)) {
      const results = byTopic?.get(topic) ?? (topic === all[0]?.topic ? all : [])
      // Once an interceptor has moved a message to another topic, positions no longer say which result is whose.
      const isAligned = results.length === spans.length
      for (let index = 0; index < spans.length; index++) {
        const result = isAligned ? results[index] : undefined
        endSpan(spans[index], result, leaderOf(cluster, result), result?.outcome === 'written' ? undefined : failure)
      }
      if (isMetered) this.#recordDuration(seconds, topic, results, cluster, failure)
    }
  }

  #countSent(
    results: MessageResult[],
    cluster: ClusterSnapshot,
    failure: string | undefined,
    wasRefused: boolean,
  ): void {
    for (const result of results) {
      const { topic, partition, outcome } = result
      if (partition === undefined || (outcome === 'not-written' && !wasRefused)) continue
      this.#metrics.countSent(topic, partition, leaderOf(cluster, result), outcome === 'written' ? undefined : failure)
    }
  }

  #recordDuration(
    seconds: number,
    topic: string,
    results: MessageResult[],
    cluster: ClusterSnapshot,
    failure?: string,
  ): void {
    const leader = leaderOf(cluster, results[0])
    const onlyLeader = results.every((result) => leaderOf(cluster, result) === leader) ? leader : null
    const isWritten = results.length > 0 && results.every(({ outcome }) => outcome === 'written')
    this.#metrics.recordDuration(seconds, topic, onlyLeader, isWritten ? undefined : failure)
  }
}

let latest: Instrumentation | null = null

export function instrument(options: InstrumentOptions = {}): () => void {
  latest?.stop()
  const instrumentation = (latest = new Instrumentation(options))
  return () => instrumentation.stop()
}
