/**
 * The one object that a producer and its network report to. It hands each report on to the events, the metrics and
 * the diagnostics channels. A report costs a few additions and one reading of the clock unless someone listens.
 */
import type { Logger, ProducerHealth, ProducerMetrics } from '../../index.js'
import type { NetworkObserver, RequestInfo } from '../network/contract.js'
import type { Runtime } from '../common/runtime.js'
import { RequestTracer } from './channels.js'
import type { Gauges, ProducerObserver, Wait } from './contract.js'
import { Events, PRODUCER_EVENTS, type EventName, type Listener } from './events.js'
import { healthOf, judge } from './health.js'
import { Metrics } from './metrics.js'
import type { PushHistory } from './push/pusher.js'

const PRODUCE_API_KEY = 0
const BATCH_HEADER_BYTES = 61

export interface TelemetryOptions {
  clientId: string
  logger: Logger
  runtime: Runtime
  gauges: () => Gauges
}

export class Telemetry implements ProducerObserver, NetworkObserver {
  readonly pushHistory: PushHistory
  private readonly clientId: string
  private readonly runtime: Runtime
  private readonly gauges: () => Gauges
  private readonly events: Events
  private readonly requestTracer: RequestTracer
  private readonly sensors = new Metrics()
  /** What the health listeners last heard, or what held when the first of them came. */
  private knownStatus: ProducerHealth['status'] = 'closed'

  constructor({ clientId, logger, runtime, gauges }: TelemetryOptions) {
    this.pushHistory = { baseline: { atMs: runtime.wallMs(), totals: new Map() } }
    this.clientId = clientId
    this.runtime = runtime
    this.gauges = gauges
    this.events = new Events(logger, runtime)
    this.requestTracer = new RequestTracer(clientId)
  }

  on(name: EventName, listener: Listener): () => void {
    if (name === 'producer.health' && !this.events.isHeard(name)) this.knownStatus = this.health().status
    return this.events.on(name, listener)
  }

  isHeard(name: EventName): boolean {
    return this.events.isHeard(name)
  }

  emit(name: EventName, payload?: unknown): void {
    this.events.emit(name, payload)
  }

  metrics(): ProducerMetrics {
    return this.sensors.snapshot(this.runtime.monotonicMs(), this.gauges())
  }

  health(): ProducerHealth {
    return healthOf(this.gauges())
  }

  checkHealth(): void {
    if (!this.events.isHeard('producer.health')) return
    if (judge(this.gauges()).status === this.knownStatus) return
    const health = this.health()
    this.knownStatus = health.status
    this.events.emit('producer.health', health)
  }

  produceSent(recordCount: number): void {
    this.sensors.recordsPerRequest.record(this.runtime.monotonicMs(), recordCount)
  }

  batchWritten(
    topic: string,
    recordCount: number,
    wireBytes: number,
    rawBytes: number,
    largestRecordBytes: number,
    queueTimeMs: number,
  ): void {
    const { sensors } = this
    const nowMs = this.runtime.monotonicMs()
    sensors.records.batchWritten(nowMs, recordCount, wireBytes, rawBytes)
    sensors.topic(topic).batchWritten(nowMs, recordCount, wireBytes, rawBytes)
    sensors.recordBytes.record(nowMs, rawBytes - BATCH_HEADER_BYTES, recordCount, largestRecordBytes)
    sensors.queueTimeMs.record(nowMs, queueTimeMs)
  }

  batchAcknowledged(latencyMs: number): void {
    this.sensors.sendLatencyMs.record(this.runtime.monotonicMs(), latencyMs)
  }

  batchRetried(topic: string, recordCount: number): void {
    const nowMs = this.runtime.monotonicMs()
    this.sensors.records.retried.record(nowMs, recordCount)
    this.sensors.topic(topic).retried.record(nowMs, recordCount)
  }

  batchSplit(): void {
    this.sensors.splits.record(this.runtime.monotonicMs(), 1)
  }

  recordsFailed(topic: string | null, recordCount: number): void {
    const nowMs = this.runtime.monotonicMs()
    this.sensors.records.failed.record(nowMs, recordCount)
    if (topic !== null) this.sensors.topic(topic).failed.record(nowMs, recordCount)
  }

  topicForgotten(topic: string): void {
    this.sensors.forgetTopic(topic)
  }

  bufferExhausted(callCount: number): void {
    this.sensors.exhaustions.record(this.runtime.monotonicMs(), callCount)
  }

  waited(what: Wait, durationMs: number): void {
    this.sensors.waitsMs[what].record(this.runtime.monotonicMs(), durationMs)
  }

  queueSizeChanged(broker: string, queueSize: number): void {
    if (!this.events.isHeard(PRODUCER_EVENTS.REQUEST_QUEUE_SIZE)) return
    this.events.emit(PRODUCER_EVENTS.REQUEST_QUEUE_SIZE, { broker, clientId: this.clientId, queueSize })
  }

  connectionOpened(): void {
    this.sensors.opened.record(this.runtime.monotonicMs(), 1)
  }

  connectionClosed(_nodeId: number, broker: string, failed: boolean): void {
    this.sensors.closed.record(this.runtime.monotonicMs(), 1)
    if (failed) this.queueSizeChanged(broker, 0)
  }

  authenticated(renewal: boolean, succeeded: boolean, durationMs: number): void {
    const sensors = renewal ? this.sensors.reauthentications : this.sensors.authentications
    sensors[succeeded ? 'successful' : 'failed'].record(this.runtime.monotonicMs(), durationMs)
  }

  requestSent(request: RequestInfo): void {
    const nowMs = this.runtime.monotonicMs()
    this.sensors.traffic.requestBytes.record(nowMs, request.sizeBytes)
    this.sensors.node(request.nodeId)?.requestBytes.record(nowMs, request.sizeBytes)
    this.requestTracer.sent(request)
  }

  requestCompleted(request: RequestInfo, responseBytes: number, durationMs: number, throttleMs: number): void {
    if (responseBytes > 0) this.recordResponse(request, responseBytes, durationMs, throttleMs)
    this.requestTracer.completed(request, responseBytes, durationMs, throttleMs)
    if (this.events.isHeard(PRODUCER_EVENTS.REQUEST)) {
      const payload = { ...this.describe(request), duration: Math.round(durationMs), size: responseBytes }
      this.events.emit(PRODUCER_EVENTS.REQUEST, payload)
    }
  }

  requestFailed(request: RequestInfo, error: Error, timedOut: boolean): void {
    this.requestTracer.failed(request, error)
    if (timedOut && this.events.isHeard(PRODUCER_EVENTS.REQUEST_TIMEOUT)) {
      this.events.emit(PRODUCER_EVENTS.REQUEST_TIMEOUT, this.describe(request))
    }
  }

  private recordResponse(request: RequestInfo, responseBytes: number, durationMs: number, throttleMs: number): void {
    const { sensors } = this
    const nowMs = this.runtime.monotonicMs()
    const node = sensors.node(request.nodeId)
    sensors.traffic.responseBytes.record(nowMs, responseBytes)
    node?.responseBytes.record(nowMs, responseBytes)
    if (request.apiKey !== PRODUCE_API_KEY) return
    sensors.traffic.latencyMs.record(nowMs, durationMs)
    node?.latencyMs.record(nowMs, durationMs)
    sensors.throttleMs.record(nowMs, throttleMs)
  }

  /** A request is built only when its connection has room for it, so it is never pending. */
  private describe({ broker, correlationId, apiName, apiKey, apiVersion, sentAt }: RequestInfo): object {
    return {
      broker,
      clientId: this.clientId,
      correlationId,
      createdAt: sentAt,
      sentAt,
      pendingDuration: 0,
      apiName: apiName === 'FindCoordinator' ? 'GroupCoordinator' : apiName,
      apiKey,
      apiVersion,
    }
  }
}
