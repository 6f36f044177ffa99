/** `kafkawire/prometheus`: a producer's metrics and health in a registry of `@prometheus-io/client` or `prom-client`. */
import type { WireProducer } from './producer.js'

export interface RegisterOptions {
  /** A `Registry` of either package. Default: the global one, unless both packages are installed. */
  registry?: { registerMetric(metric: object): void; getSingleMetric(name: string): unknown }
  /** The value of the `producer` label, which tells apart the producers of one registry. Default: `'default'`. */
  name?: string
}

/** Adds the producer's series, which are read at each scrape. Returns the function that takes them out again. */
export function registerMetrics(
  producer: Pick<WireProducer, 'metrics' | 'health'>,
  options?: RegisterOptions,
): () => void
