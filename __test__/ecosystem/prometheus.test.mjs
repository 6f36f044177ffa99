// kafkawire/prometheus in applications that have the client library under its old name, its new name, both or neither.
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import test from 'ava'
import { Kafka } from 'kafkajs'

const [OLD, NEW] = ['prom-client', '@prometheus-io/client']
const INSTALLED = fileURLToPath(new URL('node_modules', import.meta.url))
const producer = new Kafka({ brokers: ['127.0.0.1:9092'] }).producer()

/** The `require` of an application with these libraries. */
function applicationWith(t, ...libraries) {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-prometheus-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  const placeOf = (name) => join(folder, 'node_modules', name)
  cpSync(join(INSTALLED, 'kafkajs'), placeOf('kafkawire'), { recursive: true })
  for (const name of ['kafkajs-upstream', ...libraries]) {
    mkdirSync(dirname(placeOf(name)), { recursive: true })
    symlinkSync(join(INSTALLED, name), placeOf(name), 'junction')
  }
  const require = createRequire(join(folder, 'index.js'))
  for (const name of libraries) require(name).register.clear()
  return require
}

const SERIES = /^kafkawire_health_status\{producer="default",status="closed"\} 1$/m

for (const name of [OLD, NEW]) {
  test.serial(`with ${name} alone, the metrics reach its global registry`, async (t) => {
    const require = applicationWith(t, name)
    require('kafkawire/prometheus').registerMetrics(producer)
    t.regex(await require(name).register.metrics(), SERIES)
  })

  test.serial(`with both, the call throws until it is given the registry of ${name}`, async (t) => {
    const require = applicationWith(t, OLD, NEW)
    const { registerMetrics } = require('kafkawire/prometheus')
    t.throws(() => registerMetrics(producer), { message: /both installed.*registry: register/ })
    registerMetrics(producer, { registry: require(name).register })
    t.regex(await require(name).register.metrics(), SERIES)
  })
}

test.serial('with neither, the error names both', (t) => {
  t.throws(() => applicationWith(t)('kafkawire/prometheus'), { message: /@prometheus-io\/client or prom-client/ })
})
