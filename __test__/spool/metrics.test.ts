// A spool's figures in both exporters, while its producer has never been connected.
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { instrument } from 'kafkawire/otel'
import { registerMetrics } from 'kafkawire/prometheus'
import { Registry } from 'prom-client'
import { ROOT } from '../support/node-program.js'
import { addAll, setUp, test } from './support.js'

/** `read` gives the figures by name. `names` are those of the depth, set aside, bytes, limit and age, in that order. */
async function expectFigures(t, spool, read: () => Promise<Record<string, number>>, names: string[]) {
  await addAll(spool, ['a', 'b'])
  await sleep(30)
  const figures = await read()
  const [depth, setAside, bytes, limit, ageSeconds] = names.map((name) => figures[name])
  t.deepEqual([depth, setAside, bytes, limit], [2, 0, spool.status().bytes, 5000])
  t.true(bytes > 0 && ageSeconds >= 0.02 && ageSeconds <= spool.status().oldestRecordAgeMs / 1000)
  const page = readFileSync(join(ROOT, 'docs', 'outages.md'), 'utf8')
  for (const name of Object.keys(figures)) t.true(page.includes(`\`${name}\``), name)
}

test("Prometheus has the series of a producer's spool for as long as it is open", async (t) => {
  const { path, openOffline, createProducer } = await setUp(t)
  const { spool, producer } = await openOffline({}, { maxBytes: 5000 })
  const registry = new Registry()
  registerMetrics(producer, { registry, name: 'shop' })
  registerMetrics(createProducer(), { registry, name: 'other' })
  async function read() {
    const series = (await registry.getMetricsAsJSON()).filter(({ name }) => name.startsWith('kafkawire_spool_'))
    const points = series.flatMap(({ name, values }) => values.map((point) => ({ name, ...point })))
    for (const { labels } of points) t.deepEqual(labels, { producer: 'shop', path })
    return Object.fromEntries(points.map(({ name, value }) => [name.slice('kafkawire_spool_'.length), value]))
  }
  const names = ['records', 'set_aside_records', 'used_bytes', 'limit_bytes', 'oldest_record_age_seconds']
  await expectFigures(t, spool, read, names)
  await spool.close()
  t.deepEqual(await read(), {})
})

for (const isFirst of [true, false]) {
  test(`OpenTelemetry has a spool's gauges, if instrument() comes ${isFirst ? 'first' : 'last'}`, async (t) => {
    const { path, openOffline } = await setUp(t)
    const reader = new (class extends MetricReader {
      onForceFlush = async () => {}
      onShutdown = async () => {}
    })()
    const start = () => t.teardown(instrument({ meterProvider: new MeterProvider({ readers: [reader] }) }))
    if (isFirst) start()
    const { spool } = await openOffline({}, { maxBytes: 5000 })
    if (!isFirst) start()
    async function read() {
      const [{ metrics }] = (await reader.collect()).resourceMetrics.scopeMetrics
      for (const { dataPoints } of metrics) t.deepEqual(dataPoints[0].attributes, { 'file.path': path })
      const nameOf = ({ name }) => name.slice('kafkawire.spool.'.length)
      return Object.fromEntries(metrics.map(({ descriptor, dataPoints }) => [nameOf(descriptor), dataPoints[0].value]))
    }
    await expectFigures(t, spool, read, ['records', 'set_aside', 'usage', 'limit', 'oldest_record_age'])
  })
}
