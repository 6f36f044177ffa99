/** The two producer metrics of OpenTelemetry's messaging conventions and the spool's gauges, for `kafkawire/otel`. */
import * as otel from '@opentelemetry/api'
import type { BrokerNode } from '../../index.js'
import { openSpools } from '../common/open-spools.js'
import { observeSpools } from './otel-spools.js'

/** The buckets that the conventions advise, in seconds. */
const DURATION_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]

interface Instruments {
  provider: otel.MeterProvider
  /** False for the API's own provider, which discards everything. */
  isOn: boolean
  sentMessages: otel.Counter
  duration: otel.Histogram
  stopObserving(): void
}

/** What spans and both metrics have. A span knows neither the broker nor the error when it starts. */
export function operationAttributes(topic: string, broker?: BrokerNode | null, errorType?: string): otel.Attributes {
  const attributes: otel.Attributes = {
    'messaging.system': 'kafka',
    'messaging.operation.name': 'send',
    'messaging.operation.type': 'send',
    'messaging.destination.name': topic,
  }
  if (broker) {
    attributes['server.address'] = broker.host
    attributes['server.port'] = broker.port
  }
  if (errorType !== undefined) attributes['error.type'] = errorType
  return attributes
}

export class SendMetrics {
  readonly #given: otel.MeterProvider | undefined
  readonly #scope: { name: string; version: string }
  #instruments: Instruments | null = null
  /** Null once stopped. */
  #stopListening: (() => void) | null
  /** The SDK sorts and serializes the attributes of each `add`, so calls that settle together are added as one. */
  readonly #unreported = new Map<string, { attributes: otel.Attributes; count: number }>()

  constructor(provider: otel.MeterProvider | undefined, scope: { name: string; version: string }) {
    this.#given = provider
    this.#scope = scope
    // A spool that opens during an outage finishes no send, and that is when its gauges matter.
    this.#stopListening = openSpools.onEnter(this.#observe)
    if (openSpools.list().length > 0) this.#observe()
  }

  /** Whether anything would be recorded. */
  get isOn(): boolean {
    this.#observe()
    return this.#instruments?.isOn === true
  }

  /** Ends the gauges. Calls that have begun are still counted. */
  stop(): void {
    this.#stopListening?.()
    this.#stopListening = null
    this.#instruments?.stopObserving()
  }

  countSent(topic: string, partition: number, broker: BrokerNode | null, errorType: string | undefined): void {
    const key = `${topic} ${partition} ${broker?.host} ${broker?.port} ${errorType}`
    const series = this.#unreported.get(key)
    if (series !== undefined) return void series.count++
    const attributes = operationAttributes(topic, broker, errorType)
    attributes['messaging.destination.partition.id'] = String(partition)
    if (this.#unreported.size === 0) void Promise.resolve().then(this.#report).catch(this.#logError)
    this.#unreported.set(key, { attributes, count: 1 })
  }

  recordDuration(seconds: number, topic: string, broker: BrokerNode | null, errorType: string | undefined): void {
    this.#current().duration.record(seconds, operationAttributes(topic, broker, errorType))
  }

  readonly #observe = (): void => {
    try {
      this.#current()
    } catch (error) {
      this.#logError(error)
    }
  }

  readonly #report = (): void => {
    const counted = [...this.#unreported.values()]
    this.#unreported.clear()
    const { sentMessages } = this.#current()
    for (const { count, attributes } of counted) sentMessages.add(count, attributes)
  }

  readonly #logError = (error: unknown): void => otel.diag.error(`${this.#scope.name}: counting messages failed`, error)

  /** Unlike a tracer, a meter taken before the SDK registers its provider never records, so the provider is rechecked. */
  #current(): Instruments {
    const provider = this.#given ?? otel.metrics.getMeterProvider()
    if (this.#instruments?.provider === provider) return this.#instruments
    const meter = provider.getMeter(this.#scope.name, this.#scope.version)
    this.#instruments?.stopObserving()
    return (this.#instruments = {
      provider,
      isOn: meter !== otel.createNoopMeter(),
      stopObserving: this.#stopListening === null ? () => {} : observeSpools(meter),
      sentMessages: meter.createCounter('messaging.client.sent.messages', {
        description: 'Messages that the producer tried to send to a broker',
        unit: '{message}',
      }),
      duration: meter.createHistogram('messaging.client.operation.duration', {
        description: 'Time from a call to its outcome',
        unit: 's',
        advice: { explicitBucketBoundaries: DURATION_BUCKETS },
      }),
    })
  }
}
