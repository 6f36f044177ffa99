/** `kafkawire/prometheus`: reads `metrics()` and `health()` when a registry is scraped, so a send pays nothing for it. */
import type * as PromClient from 'prom-client'
import type { RegisterOptions } from '../../types/prometheus.js'
import type { WireProducer } from '../../index.js'
import { openSpools } from '../common/open-spools.js'
import { FAMILIES, SPOOL_FAMILIES, type Family, type Point, type Snapshot } from './prometheus-series.js'

type Observed = Pick<WireProducer, 'metrics' | 'health'>
type Registry = NonNullable<RegisterOptions['registry']>

type Library = typeof PromClient

/** The library under its new name and its old one. A bundler takes a `require` as optional only inside a `try`. */
function loadLibraries(): Library[] {
  const libraries: Library[] = []
  const failures: unknown[] = []
  try {
    libraries.push(require('@prometheus-io/client') as Library)
  } catch (error) {
    failures.push(error)
  }
  try {
    libraries.push(require('prom-client') as Library)
  } catch (error) {
    failures.push(error)
  }
  if (libraries.length > 0) return libraries
  throw new AggregateError(failures, 'kafkawire/prometheus needs @prometheus-io/client or prom-client to be installed')
}

const libraries = loadLibraries()

function globalRegistry(): Registry {
  if (libraries.length === 1) return libraries[0].register
  throw new Error(
    '@prometheus-io/client and prom-client are both installed, and each has its own global registry. Name the one that you serve: registerMetrics(producer, { registry: register })',
  )
}

const nameOf = (family: Family) => `kafkawire_${family.name}`

const spoolsOf = (producer: Observed): Snapshot['spools'] =>
  openSpools.of(producer).map(({ path, status }) => ({ path, status: status() }))

/** A registry takes each metric's name once, so all of its producers share one set of metrics. */
class Exporter {
  readonly producers = new Map<string, Observed>()
  #snapshots: [name: string, Snapshot][] | null = null

  constructor(registry: Registry) {
    const { Counter, Gauge } = libraries.find((one) => registry instanceof one.Registry) ?? libraries[0]
    for (const family of [...FAMILIES, ...SPOOL_FAMILIES]) {
      const { help, labelNames, isLevel } = family
      const read = () => this.#pointsOf(family)
      const options = {
        name: nameOf(family),
        help,
        labelNames: ['producer', ...labelNames],
        aggregator: isLevel ? ('max' as const) : ('sum' as const),
        registers: [],
        collect(this: PromClient.Counter | PromClient.Gauge) {
          this.reset()
          for (const [labels, value] of read()) this.inc(labels, value)
        },
      }
      registry.registerMetric(family.name.endsWith('_total') ? new Counter(options) : new Gauge(options))
    }
  }

  #pointsOf(family: Family): Point[] {
    if (this.#snapshots === null) {
      // A registry collects all of its metrics in one turn of the event loop, and one snapshot serves them all.
      this.#snapshots = Array.from(this.producers, ([name, one]) => [
        name,
        { metrics: one.metrics(), health: one.health(), spools: spoolsOf(one) },
      ])
      void Promise.resolve().then(() => (this.#snapshots = null))
    }
    return this.#snapshots.flatMap(([producer, snapshot]) =>
      family.read(snapshot).map(([labels, value]): Point => [{ producer, ...labels }, value]),
    )
  }
}

const exporters = new WeakMap<Registry, Exporter>()

export function registerMetrics(producer: Observed, options?: RegisterOptions): () => void {
  const { registry = globalRegistry(), name = 'default' } = options ?? {}
  if (typeof producer?.metrics !== 'function' || typeof producer.health !== 'function') {
    throw new TypeError('registerMetrics() takes a producer that kafkawire made')
  }
  if (typeof registry?.registerMetric !== 'function')
    throw new TypeError('"registry" must be a Registry of @prometheus-io/client or prom-client')
  if (typeof name !== 'string' || name === '') throw new TypeError('"name" must be a string that is not empty')

  // Tests often empty a registry with `clear()`, which takes the exporter's metrics with it.
  const known = registry.getSingleMetric(nameOf(FAMILIES[0])) ? exporters.get(registry) : undefined
  const exporter = known ?? new Exporter(registry)
  exporters.set(registry, exporter)
  const { producers } = exporter
  if (producers.has(name)) {
    throw new Error(`The registry already has a producer named "${name}". Give each producer its own "name"`)
  }
  producers.set(name, producer)
  return () => void (producers.get(name) === producer && producers.delete(name))
}
