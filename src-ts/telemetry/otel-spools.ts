/** The gauges of every open spool, for `kafkawire/otel`. The conventions have none for a queue in a client. */
import type * as otel from '@opentelemetry/api'
import type { SpoolStatus } from '../../types/spool.js'
import { openSpools } from '../common/open-spools.js'

const GAUGES: [name: string, unit: string, description: string, read: (status: SpoolStatus) => number][] = [
  ['records', '{message}', 'Records on disk that wait for Kafka', ({ depth }) => depth],
  ['set_aside', '{message}', 'Records on disk that Kafka has refused for good', ({ setAside }) => setAside],
  ['usage', 'By', 'What counts towards the maxBytes option', ({ bytes }) => bytes],
  ['limit', 'By', 'The maxBytes option', ({ maxBytes }) => maxBytes],
  ['oldest_record_age', 's', 'How long the oldest record on disk has waited', (one) => one.oldestRecordAgeMs / 1000],
]

/** Returns the function that ends it. */
export function observeSpools(meter: otel.Meter): () => void {
  const gauges = GAUGES.map(([name, unit, description]) =>
    meter.createObservableGauge(`kafkawire.spool.${name}`, { unit, description }),
  )
  function observe(result: otel.BatchObservableResult): void {
    for (const spool of openSpools.list()) {
      const status = spool.status()
      GAUGES.forEach(([, , , read], index) => result.observe(gauges[index], read(status), { 'file.path': spool.path }))
    }
  }
  meter.addBatchObservableCallback(observe, gauges)
  return () => meter.removeBatchObservableCallback(observe, gauges)
}
