// Three tracers, by three ways to install kafkawire. Each must report what it reports of the same service on KafkaJS.
import { execFile } from 'node:child_process'
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import test from 'ava'
import { createTopic, startKafka, withAdmin } from '../../tools/kafka/index.mjs'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { startCollector } from './tracers/collector.mjs'

const HERE = fileURLToPath(new URL('.', import.meta.url))
const PNPM = join(HERE, 'node_modules', 'pnpm', 'bin', 'pnpm.cjs')
const work = mkdtempSync(join(tmpdir(), 'kafkawire-tracers-'))

const CONTROL = { name: 'kafkajs', installer: 'npm', folder: join(work, 'control') }
const ROUTES = {
  'the changed import': { name: 'kafkawire', installer: 'npm', folder: join(work, 'import') },
  'an npm alias': { name: 'kafkajs', installer: 'npm', folder: join(work, 'npm') },
  'a pnpm alias': { name: 'kafkajs', installer: 'pnpm', folder: join(work, 'pnpm') },
}

/** For each tracer: the id of the span that a record's headers name, the headers it adds, and how many spans it makes. */
const TRACERS = {
  'dd-trace': {
    spanIdOf: (headers) => headers.traceparent?.split('-')[2],
    headers: ['x-datadog-trace-id', 'dd-pathway-ctx-base64'],
    clusterIdAttribute: 'kafka.cluster_id',
    spanCount: 17,
  },
  OpenTelemetry: {
    spanIdOf: (headers) => headers.traceparent?.split('-')[2],
    headers: ['traceparent'],
    clusterIdAttribute: 'messaging.kafka.cluster.id',
    spanCount: 35,
  },
  Sentry: {
    spanIdOf: (headers) => headers['sentry-trace']?.split('-')[1],
    headers: ['sentry-trace', 'baggage'],
    spanCount: 31,
  },
}

/** What differs from one run to the next, or describes the process and not the span. */
const VOLATILE = /^(_dd\.|app\.|device\.|os\.|runtime-id|process_id|pathway\.hash|error\.stack|sentry\.segment\.id)/

let cluster
let clusterId

function install({ name, installer, folder }, source) {
  mkdirSync(folder)
  const dependencies = { [name]: source, '@opentelemetry/api': '1.9.1' }
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }))
  const common = ['install', '--ignore-scripts', '--prefer-offline']
  if (installer === 'npm') return runQuietly('npm', [...common, '--no-audit', '--no-fund'], { cwd: folder })
  const flags = ['--store-dir', join(work, 'store'), '--config.update-notifier=false']
  return runQuietly(process.execPath, [PNPM, ...common, ...flags], { cwd: folder })
}

test.before(async () => {
  await runQuietly('npm', ['pack', '--ignore-scripts', '--pack-destination', work], { cwd: join(HERE, '..', '..') })
  const tarball = `file:${join(work, readdirSync(work)[0])}`
  await Promise.all([install(CONTROL, '2.2.4'), ...Object.values(ROUTES).map((route) => install(route, tarball))])
  cluster = await startKafka()
  ;({ clusterId } = await withAdmin(cluster, (admin) => admin.describeCluster()))
})

test.after.always(async () => {
  await cluster?.stop()
  rmSync(work, { recursive: true })
})

/** One topic's spans, each with its parent's name and the records that carry it, in an order and with names that repeat. */
function describe(tracer, topic, { records, counts }, { spans, pathways }) {
  const { spanIdOf, clusterIdAttribute } = TRACERS[tracer]
  // A validation error quotes the message, with the ids in its headers.
  const unquoted = (_key, value) =>
    typeof value === 'string' ? value.replace(/: (\{"|the message at index).*/, '') : value
  const general = (value) => JSON.stringify(value, unquoted).replaceAll(topic, 'TOPIC')
  const sorted = (list) => list.map(general).toSorted().map(JSON.parse)
  const carriedBy = (id) => records.filter(({ headers }) => spanIdOf(headers) === id)
  const label = (span) => span && [span.name, ...carriedBy(span.id).map(({ value }) => value)].join(', ')
  const isOfTopic = (span) => span.name.includes(topic)
  const ofTopic = spans.filter((span) => isOfTopic(span) || spans.some((s) => s.parentId === span.id && isOfTopic(s)))
  const described = ofTopic.map((span) => ({
    span: label(span),
    parent: label(spans.find(({ id }) => id === span.parentId)),
    isOurs: span.scope === 'kafkawire',
    status: span.status,
    attributes: Object.fromEntries(
      Object.entries(span.attributes).filter(([key]) => !VOLATILE.test(key) && key !== clusterIdAttribute),
    ),
  }))
  return {
    traces: {
      spans: sorted(described.filter(({ isOurs }) => !isOurs)),
      headers: records.map(({ value, headers }) => [value, Object.keys(headers).toSorted()]),
      pathways: sorted([...new Set(pathways.filter((tags) => tags.includes(topic)))]),
    },
    // Kept apart, since KafkaJS does not know the id yet at a producer's first send, and kafkawire does.
    clusterIds: new Set(
      spans
        .filter(isOfTopic)
        .filter(({ scope }) => scope !== 'kafkawire')
        .map(({ attributes }) => attributes[clusterIdAttribute]),
    ),
    ownSpanCount: described.filter(({ isOurs }) => isOurs).length,
    counts,
  }
}

/** The service runs once for each topic: the second time with `kafkawire/otel` on. */
async function trace(tracer, { name, folder }, topicCount) {
  const topics = await Promise.all(Array.from({ length: topicCount }, () => createTopic(cluster, { partitions: 1 })))
  const collector = await startCollector()
  try {
    const { port, statsdPort } = collector
    const job = { tracer, collector: { port, statsdPort }, folder, name, brokers: cluster.brokers, topics }
    const args = ['--disable-warning=TimeoutNegativeWarning', join(HERE, 'tracers', 'service.cjs'), JSON.stringify(job)]
    // No variable of this machine may give a tracer another address.
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { env: {}, timeout: 150_000 })
    const runs = JSON.parse(stdout).map((printed, index) => describe(tracer, topics[index], printed, collector))
    return { runs, stderr }
  } finally {
    collector.stop()
  }
}

for (const [tracer, { headers, clusterIdAttribute, spanCount }] of Object.entries(TRACERS)) {
  let controlRun
  const control = async () => (await (controlRun ??= trace(tracer, CONTROL, 1))).runs[0]

  test.serial(`${tracer} traces KafkaJS, the control`, async (t) => {
    const { traces, clusterIds } = await control()
    t.is(traces.spans.length, spanCount)
    const consumed = traces.spans.find(({ parent }) => parent?.endsWith(', sendBatch'))
    t.truthy(consumed, "a consumer's span has the producer's as its parent")
    if (clusterIdAttribute) t.true(clusterIds.has(clusterId))
    for (const header of headers) t.true(traces.headers[0][1].includes(header), header)
    t.is(traces.pathways.length > 0, tracer === 'dd-trace')
  })

  for (const [route, installation] of Object.entries(ROUTES)) {
    test.serial(`${tracer} reports the same of kafkawire by ${route}, with kafkawire/otel off and on`, async (t) => {
      const [expected, { runs, stderr }] = await Promise.all([control(), trace(tracer, installation, 2)])
      t.is(stderr, '')
      t.is(runs.length, 2)
      for (const { traces, clusterIds } of runs) {
        t.deepEqual(traces, expected.traces)
        if (clusterIdAttribute) t.deepEqual([...clusterIds], [clusterId])
      }
      // dd-trace does not see the four sends in transactions, so kafkawire/otel traces those.
      t.is(runs[1].ownSpanCount, tracer === 'dd-trace' ? 4 : 0)
      const counter = tracer === 'OpenTelemetry' ? '@opentelemetry/instrumentation-kafkajs' : 'kafkawire'
      t.deepEqual(runs[1].counts, [[counter, 10]])
    })
  }
}
