/**
 * What real services add to a producer, by a job's `feature`. Each sets itself up, and may give the producer's
 * `options` and a `sendWith(producer)` in place of the adapter's own call. Each does as little of its own work as it
 * can, so that what is measured is the producer's part.
 */
import { startOpenTelemetry } from './spans.js'

const passThrough = (value) => value

export const FEATURES = {
  sendBatch: () => ({
    sendWith: (producer) => (topic, messages) => producer.sendBatch({ topicMessages: [{ topic, messages }] }),
  }),

  timeoutMs: () => ({
    sendWith: (producer) => (topic, messages) => producer.send({ topic, messages, timeoutMs: 10_000 }),
  }),

  signal() {
    const { signal } = new AbortController()
    return { sendWith: (producer) => (topic, messages) => producer.send({ topic, messages, signal }) }
  },

  serializer: () => ({ options: { valueSerializer: passThrough } }),

  partitioner() {
    const byLastCharacter = ({ message: { key }, partitionMetadata }) =>
      key.charCodeAt(key.length - 1) % partitionMetadata.length
    return { options: { createPartitioner: () => byLastCharacter } }
  },

  wrappedPartitioner({ library }) {
    function createPartitioner() {
      const byKey = library.Partitioners.DefaultPartitioner()
      return (args) => (args.message.key === 'priority' ? 0 : byKey(args))
    }
    return { options: { createPartitioner } }
  },

  interceptor() {
    const onSend = (record) => ({ ...record, headers: { ...record.headers, origin: 'checkout' } })
    return { options: { interceptors: [{ onSend }] } }
  },

  otel({ load }) {
    load('kafkawire/otel').instrument({ tracerProvider: startOpenTelemetry(load).tracerProvider })
  },

  otelMetrics({ load }) {
    load('kafkawire/otel').instrument(startOpenTelemetry(load))
  },

  transaction: ({ job }) => ({
    options: { transactionalId: job.topics[0], idempotent: true, maxInFlightRequests: 1 },
    sendWith: (producer) => async (topic, messages) => {
      const open = await producer.transaction()
      await open.send({ topic, messages })
      await open.commit()
    },
  }),
}
