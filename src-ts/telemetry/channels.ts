/** Every `node:diagnostics_channel` channel that kafkawire publishes on. Their names and contexts are public API. */
import { tracingChannel, type TracingChannel } from 'node:diagnostics_channel'
import type { MessageResult, WireProducer } from '../../index.js'
import type { RequestInfo } from '../network/contract.js'

export interface SendContext {
  /** What `kafka.producer()` returned, also for a call on one of its transactions. */
  producer: Pick<WireProducer, 'cluster'>
  clientId: string
  clusterId: string | null
  operation: 'send' | 'sendBatch' | 'produce' | 'write'
  transactional: boolean
  /** Not yet validated at `start`, where a subscriber may replace it with copies that carry more headers. */
  topicMessages: { topic: string; messages: readonly object[] }[]
  /** Set before the call settles: one per message, topic by topic, where `index` counts within the topic. */
  results?: MessageResult[]
}

export interface RequestContext extends RequestInfo {
  clientId: string
  result?: { responseBytes: number; durationMs: number; throttleMs: number }
  error?: Error
}

export const sendChannel = tracingChannel<unknown, SendContext>('kafkawire:send')
const requestChannel = tracingChannel<unknown, RequestContext>('kafkawire:request')

/** What a tracer that was written for KafkaJS records of a call, and `kafkawire/otel` must not record again. */
export type Coverage = 'nothing' | 'spans' | 'spans-and-metrics'

/** By producer. kafkajs/tracers.ts fills it. */
export const otherTracers = new WeakMap<object, (send: SendContext) => Coverage>()

/** A tracing channel has no `hasSubscribers` of its own before Node 20.13. */
function isHeard<Context extends object>(channel: TracingChannel<unknown, Context>): boolean {
  return (
    channel.start.hasSubscribers ||
    channel.end.hasSubscribers ||
    channel.asyncStart.hasSubscribers ||
    channel.asyncEnd.hasSubscribers ||
    channel.error.hasSubscribers
  )
}

export function isSendTraced(): boolean {
  return isHeard(sendChannel)
}

/** Publishes one producer's requests, in the order of events that `traceCallback` has. */
export class RequestTracer {
  private readonly inFlight = new Map<RequestInfo, RequestContext>()

  constructor(private readonly clientId: string) {}

  sent(request: RequestInfo): void {
    if (!isHeard(requestChannel)) return
    const { nodeId, broker, correlationId, apiName, apiKey, apiVersion, sentAt, sizeBytes } = request
    const { clientId } = this
    const context = { clientId, nodeId, broker, correlationId, apiName, apiKey, apiVersion, sentAt, sizeBytes }
    this.inFlight.set(request, context)
    requestChannel.start.publish(context)
    requestChannel.end.publish(context)
  }

  completed(request: RequestInfo, responseBytes: number, durationMs: number, throttleMs: number): void {
    const context = this.take(request)
    if (context === undefined) return
    context.result = { responseBytes, durationMs, throttleMs }
    this.finish(context)
  }

  failed(request: RequestInfo, error: Error): void {
    const context = this.take(request)
    if (context === undefined) return
    context.error = error
    requestChannel.error.publish(context)
    this.finish(context)
  }

  private take(request: RequestInfo): RequestContext | undefined {
    if (this.inFlight.size === 0) return undefined
    const context = this.inFlight.get(request)
    this.inFlight.delete(request)
    return context
  }

  private finish(context: RequestContext): void {
    requestChannel.asyncStart.publish(context)
    requestChannel.asyncEnd.publish(context)
  }
}
