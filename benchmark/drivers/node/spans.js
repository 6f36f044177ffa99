/** OpenTelemetry's SDK, and the span of a send with no producer behind it: the part of tracing that is not ours. */
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'

/** As a service sets it up, with every span sampled, and exporters that discard. `load` is a checkout's `require`. */
export function startOpenTelemetry(load) {
  const { context, propagation } = load('@opentelemetry/api')
  const { AsyncLocalStorageContextManager } = load('@opentelemetry/context-async-hooks')
  const { ExportResultCode, W3CTraceContextPropagator } = load('@opentelemetry/core')
  const { MeterProvider, PeriodicExportingMetricReader } = load('@opentelemetry/sdk-metrics')
  const { BasicTracerProvider, BatchSpanProcessor } = load('@opentelemetry/sdk-trace-base')
  const exporter = {
    export: (_items, done) => done({ code: ExportResultCode.SUCCESS }),
    forceFlush: async () => {},
    shutdown: async () => {},
  }
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  propagation.setGlobalPropagator(new W3CTraceContextPropagator())
  return {
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] }),
    meterProvider: new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] }),
  }
}

/** An adapter that makes `kafkawire/otel`'s span and trace header for each call, and ends it in the next turn. */
export function spanAlone(job) {
  const load = createRequire(join(job.checkout, 'package.json'))
  const { SpanKind, context, propagation, trace } = load('@opentelemetry/api')
  const tracer = startOpenTelemetry(load).tracerProvider.getTracer('benchmark')
  let answered = null
  let offset = 0

  function send(topic, [{ key }]) {
    const attributes = {
      'messaging.system': 'kafka',
      'messaging.operation.name': 'send',
      'messaging.operation.type': 'send',
      'messaging.destination.name': topic,
    }
    const parent = context.active()
    const span = tracer.startSpan(`send ${topic}`, { kind: SpanKind.PRODUCER, attributes }, parent)
    span.setAttribute('messaging.client.id', 'kafkajs').setAttribute('messaging.kafka.cluster.id', 'null-broker')
    span.setAttribute('messaging.kafka.message.key', key)
    propagation.inject(trace.setSpan(parent, span), {})
    answered ??= nextTurn().then(() => (answered = null))
    return answered.then(() => {
      span.setAttribute('messaging.destination.partition.id', '0').setAttribute('messaging.kafka.offset', offset++)
      span.setAttribute('server.address', '127.0.0.1').setAttribute('server.port', 9092)
      span.end()
    })
  }
  return { message: (_topic, key, value) => ({ key, value }), send, close() {} }
}
