/** What is measured: each workload as plain data, which the drivers in all three languages read alike. */

const DEFAULTS = {
  /** A pool in records.js. */
  values: 'text',
  perCall: 1,
  openCalls: 1000,
  /** Records a second to offer, whatever the client does. At 0 the driver keeps `openCalls` calls open. */
  rate: 0,
  compression: 'none',
  keyed: true,
  headers: false,
  buffers: false,
  /** A name in drivers/node/features.js. */
  feature: undefined,
  topicCount: 1,
  partitions: 6,
  /** `kafka` or `null`. */
  broker: 'kafka',
  brokerCount: 1,
  /** `plain`, `tls`, or `proxy`, which adds `roundTripMs`. */
  listener: 'plain',
  roundTripMs: 0,
  /** A compiler warms up by the number of calls, and some workloads make few. */
  minWarmupSeconds: 0,
}

const NODE_PEERS = ['kafkajs', 'platformatic', 'confluent']
const FASTEST = ['kafkawire', 'java', 'franz-go']
/** Where a target is set against an earlier build, which runs if `--base` names one. */
const WITH_BASE = [...FASTEST, 'base']
const FIELD = [...FASTEST, ...NODE_PEERS]

const single = { title: '100 B, 1 a call, 1,000 calls open' }
const event = { title: '1 KB JSON and 3 headers, 1 a call, 1,000 open', values: 'orders', headers: true }
const bulk = { title: '100 B, 1,000 a call, 32 open', perCall: 1000, openCalls: 32 }
const serial = { title: '100 B, one awaited call at a time', openCalls: 1, minWarmupSeconds: 5 }
const json = { title: '1 KB JSON, 100 a call, 32 open', values: 'orders', perCall: 100, openCalls: 32 }
const compressed = (compression) => ({ ...json, title: `1 KB JSON, ${compression}`, compression })

const group = (name, shared, shapes) =>
  Object.entries(shapes).map(([workload, shape]) => ({ name: workload, group: name, ...DEFAULTS, ...shared, ...shape }))

const headline = group(
  'headline',
  { clients: FASTEST },
  {
    single: { ...single, clients: [...FIELD, 'kafkawire-write', 'kafkawire-portable'] },
    event: { ...event, clients: [...FIELD, 'kafkawire-portable'] },
    bulk: { ...bulk, clients: [...FIELD, 'kafkawire-portable'] },
    serial: { ...serial, clients: FIELD },
    json,
    'json-gzip': { ...compressed('gzip'), clients: FIELD },
    'json-lz4': compressed('lz4'),
    'json-zstd': compressed('zstd'),
    transaction: {
      ...serial,
      title: 'serial, a transaction for each message',
      feature: 'transaction',
      clients: ['kafkawire', 'kafkajs'],
    },
  },
)

const latency = group(
  'latency',
  { clients: FASTEST, minWarmupSeconds: 4 },
  {
    'latency-5k': { title: '100 B, 1 a call, 5,000 a second', rate: 5000, clients: [...FASTEST, 'kafkajs'] },
    'latency-50k': { title: '100 B, 1 a call, 50,000 a second', rate: 50_000 },
  },
)

const ceiling = group(
  'ceiling',
  { clients: FASTEST, broker: 'null' },
  {
    single: { ...single, clients: WITH_BASE },
    event: { ...event, clients: WITH_BASE },
    bulk: { ...bulk, clients: WITH_BASE },
    headers: { ...bulk, title: 'bulk, 3 headers a record', headers: true },
    large: { title: '100 KB, 1 a call, 64 open', values: 'large', openCalls: 64 },
    partitions: { ...bulk, title: 'bulk, 2,000 partitions', partitions: 2000 },
    open: { title: 'single, 100,000 calls open', openCalls: 100_000, clients: WITH_BASE },
  },
)

/** The working copy with one thing changed in its job. They take turns with the plain call in the same rounds. */
export const FEATURE_CLIENTS = {
  'kafkawire-sendBatch': { label: '`sendBatch`', job: { feature: 'sendBatch' } },
  'kafkawire-timeoutMs': { label: '`timeoutMs`', job: { feature: 'timeoutMs' } },
  'kafkawire-serializer': { label: 'a pass-through serializer', job: { feature: 'serializer' } },
  'kafkawire-partitioner': { label: 'a custom partitioner', job: { feature: 'partitioner' } },
  'kafkawire-signal': { label: 'a shared signal', job: { feature: 'signal' } },
  'kafkawire-interceptor': { label: 'an interceptor that adds a header', job: { feature: 'interceptor' } },
  'kafkawire-two': { label: 'two messages a call', job: { perCall: 2 } },
  'kafkawire-otel': { label: '`kafkawire/otel`, every span sampled', job: { feature: 'otel' } },
  'kafkawire-otel-metrics': { label: 'the same with its metrics', job: { feature: 'otelMetrics' } },
  'kafkawire-span': { label: 'that span alone, with no Kafka', job: { adapter: 'spanAlone' } },
}

const features = group(
  'features',
  { clients: ['kafkawire', 'base', ...Object.keys(FEATURE_CLIENTS)], broker: 'null' },
  { features: single },
)

/** Pacing must not slow callers who each await their send, since nothing more comes while their requests are held. */
const callers = group(
  'callers',
  { clients: ['kafkawire', 'base'] },
  Object.fromEntries(
    [1, 2, 10, 100].map((openCalls) => [`callers-${openCalls}`, { title: `100 B, ${openCalls} awaiting`, openCalls }]),
  ),
)

/** Each changes one thing, to show whether a fast path serves only the published shapes. */
const variations = group(
  'variations',
  { clients: ['kafkawire', 'franz-go'] },
  {
    'json-snappy': compressed('snappy'),
    'calls-of-10': { title: '100 B, 10 a call, 320 open', perCall: 10, openCalls: 320 },
    buffers: { ...bulk, title: 'bulk, keys and values as bytes', buffers: true },
    'non-ascii': { ...bulk, title: 'bulk, mixed scripts and emoji', values: 'unicode' },
    keyless: { ...bulk, title: 'bulk, no keys', keyed: false },
    topics: { ...bulk, title: 'bulk, 200 topics in turn', topicCount: 200, broker: 'null' },
    'wrapped-partitioner': {
      ...bulk,
      title: 'bulk, 1,000 partitions, a wrapped `DefaultPartitioner`',
      feature: 'wrappedPartitioner',
      partitions: 1000,
      broker: 'null',
    },
    tls: { ...json, title: 'json over TLS', listener: 'tls' },
    delay: { ...bulk, title: 'bulk, 20 ms round trip', listener: 'proxy', roundTripMs: 20 },
    'three-brokers': { ...json, title: 'json, three replicas', brokerCount: 3 },
    'latency-zstd': { ...compressed('zstd'), title: 'json, zstd, 50,000 a second', rate: 50_000 },
  },
)

/**
 * A JVM compiles what it has run often, and most of a broker's code runs once a request. A broker that has seen few
 * requests holds back the clients that send many small ones, as Java and franz-go do, and flatters those that do not.
 */
export const BROKER_WARMUP = { ...DEFAULTS, name: 'small requests', perCall: 6, openCalls: 1 }

/** A name can be here twice, once for each broker. */
export const PUBLISHED = [...headline, ...latency, ...ceiling, ...features]
export const WORKLOADS = [...PUBLISHED, ...callers, ...variations]

export const needsKafka = ({ listener, brokerCount, feature }) =>
  listener !== 'plain' || brokerCount > 1 || feature === 'transaction'
