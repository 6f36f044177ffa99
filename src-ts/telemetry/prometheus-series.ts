/**
 * What `kafkawire/prometheus` exports, and where each figure comes from. Names follow Prometheus: base units, `_total`
 * on counters alone, and no rates, which are the query's job.
 */
import type { ProducerHealth, ProducerMetrics } from '../../index.js'
import type { SpoolStatus } from '../../types/spool.js'
import { PERCENTILES } from './latency.js'

export interface Snapshot {
  metrics: ProducerMetrics
  health: ProducerHealth
  /** The producer's open spools. */
  spools: { path: string; status: SpoolStatus }[]
}

export type Point = [labels: Record<string, string>, value: number]

export interface Family {
  /** After `kafkawire_`. */
  name: string
  help: string
  /** Beside `producer`. */
  labelNames: string[]
  /** Set if the values of several processes do not add up, so that prom-client's cluster mode takes the highest. */
  isLevel?: boolean
  read(snapshot: Snapshot): Point[]
}

type Source = Pick<Family, 'labelNames' | 'read' | 'isLevel'>

const STATUSES = ['ok', 'degraded', 'down', 'closed']
const WAIT_SUFFIX = '-time-ns-total'

const single = (read: (snapshot: Snapshot) => number): Source => ({
  labelNames: [],
  read: (from) => [[{}, read(from)]],
})
const ofProducer = (javaName: string) => single(({ metrics }) => metrics.producer[javaName])
const inSeconds = (javaName: string) => single(({ metrics }) => metrics.producer[javaName] / 1000)
const level = (source: Source): Source => ({ ...source, isLevel: true })

const ofTopics = (javaName: string): Source => ({
  labelNames: ['topic'],
  read: ({ metrics }) => Object.entries(metrics.topics).map(([topic, figures]) => [{ topic }, figures[javaName]]),
})

const ofBrokers = (javaName: string): Source => ({
  labelNames: ['broker'],
  read: ({ metrics }) => Object.entries(metrics.nodes).map(([broker, figures]) => [{ broker }, figures[javaName]]),
})

const ofConnections = (read: (broker: ProducerHealth['brokers'][number]) => number): Source => ({
  labelNames: ['broker'],
  read: ({ health }) =>
    health.brokers.filter(({ nodeId }) => nodeId >= 0).map((one) => [{ broker: `${one.nodeId}` }, read(one)]),
})

const ofSpools = (read: (status: SpoolStatus) => number): Source => ({
  labelNames: ['path'],
  read: ({ spools }) => spools.map(({ path, status }) => [{ path }, read(status)]),
})

/** An empty window gives no point, since a 0 would draw an idle or stuck producer as a fast one. */
function percentilesOf(figures: Record<string, number>, name: string, labels = {}): Point[] {
  if (figures[`${name}-max`] === 0) return []
  return PERCENTILES.map(([suffix, percentile]) => [
    { ...labels, percentile: `${percentile}` },
    figures[`${name}-${suffix}`] / 1000,
  ])
}

const family = (name: string, help: string, source: Source): Family => ({ name, help, ...source })

export const FAMILIES: Family[] = [
  family('health_status', '1 for the present status of health(), and 0 for the others', {
    labelNames: ['status'],
    read: ({ health }) => STATUSES.map((status) => [{ status }, Number(status === health.status)]),
  }),
  family('send_latency_seconds', 'From a call to its acknowledgement, in the last 30 to 60 seconds', {
    labelNames: ['percentile'],
    isLevel: true,
    read: ({ metrics }) => percentilesOf(metrics.producer, 'send-latency'),
  }),
  family(
    'oldest_record_age_seconds',
    'How long the oldest unacknowledged record has waited',
    level(single(({ health }) => health.oldestRecordAgeMs / 1000)),
  ),
  family('wait_seconds_total', 'Time that calls waited for memory, metadata, a flush or a step of a transaction', {
    labelNames: ['wait'],
    read: ({ metrics }) =>
      Object.entries(metrics.producer)
        .filter(([name]) => name.endsWith(WAIT_SUFFIX))
        .map(([name, ns]) => [{ wait: name.slice(0, -WAIT_SUFFIX.length) }, ns / 1e9]),
  }),

  family('records_sent_total', 'Records acknowledged', ofTopics('record-send-total')),
  family('records_retried_total', 'Records tried again', ofTopics('record-retry-total')),
  family('records_failed_total', 'Records that failed', ofTopics('record-error-total')),
  family('sent_bytes_total', 'Bytes of acknowledged batches, after compression', ofTopics('byte-total')),
  family(
    'compression_ratio',
    "A recent batch's size after compression over its size before",
    level(ofTopics('compression-rate')),
  ),
  family(
    'average_batch_size_bytes',
    'The size of a recent batch, after compression',
    level(ofProducer('batch-size-avg')),
  ),

  family('request_latency_seconds', 'From a Produce request to its reply, in the last 30 to 60 seconds', {
    labelNames: ['broker', 'percentile'],
    isLevel: true,
    read: ({ metrics }) =>
      Object.entries(metrics.nodes).flatMap(([broker, figures]) =>
        percentilesOf(figures, 'request-latency', { broker }),
      ),
  }),
  family('requests_total', 'Requests of every kind', ofBrokers('request-total')),
  family('request_bytes_total', 'Bytes of requests', ofBrokers('outgoing-byte-total')),
  family('response_bytes_total', 'Bytes of replies', ofBrokers('incoming-byte-total')),
  family(
    'requests_in_flight',
    'Requests that await a reply',
    ofConnections(({ inFlight }) => inFlight),
  ),
  family(
    'broker_unreachable',
    '1 if the last attempt to reach the broker failed',
    ofConnections(({ state }) => Number(state === 'unreachable')),
  ),
  family(
    'max_throttle_seconds',
    "The longest recent delay that a broker's quota imposed",
    level(inSeconds('produce-throttle-time-max')),
  ),
  family('connections', 'Open connections', ofProducer('connection-count')),
  family('connections_opened_total', 'Connections opened', ofProducer('connection-creation-total')),
  family(
    'authentication_failures_total',
    'Failed SASL exchanges, renewals included',
    single(
      ({ metrics: { producer } }) =>
        producer['failed-authentication-total'] + producer['failed-reauthentication-total'],
    ),
  ),
  family('metadata_age_seconds', 'Time since the last metadata reply', level(ofProducer('metadata-age'))),

  family(
    'buffer_used_bytes',
    'Memory that unacknowledged records hold',
    single(({ health }) => health.bufferedBytes),
  ),
  family('buffer_limit_bytes', 'The bufferMemory option', ofProducer('buffer-total-bytes')),
  family('buffer_waiting_calls', 'Calls that wait for memory', ofProducer('waiting-threads')),
  family('buffer_exhausted_total', 'Calls that failed for want of memory', ofProducer('buffer-exhausted-total')),
]

export const SPOOL_FAMILIES: Family[] = [
  family(
    'spool_records',
    'Records on disk that wait for Kafka',
    ofSpools(({ depth }) => depth),
  ),
  family(
    'spool_set_aside_records',
    'Records on disk that Kafka has refused for good',
    ofSpools(({ setAside }) => setAside),
  ),
  family(
    'spool_used_bytes',
    'What counts towards the maxBytes option',
    ofSpools(({ bytes }) => bytes),
  ),
  family(
    'spool_limit_bytes',
    'The maxBytes option',
    ofSpools(({ maxBytes }) => maxBytes),
  ),
  family(
    'spool_oldest_record_age_seconds',
    'How long the oldest record on disk has waited',
    level(ofSpools(({ oldestRecordAgeMs }) => oldestRecordAgeMs / 1000)),
  ),
]
