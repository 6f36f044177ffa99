/**
 * A duration with its percentiles, over the same two samples as a `Sensor`. A histogram takes 30 KB, so none is made
 * before the first value, and latencies are kept for the producer and its brokers but not for each topic.
 */
import { createHistogram, type RecordableHistogram } from 'node:perf_hooks'
import { SAMPLE_MS, Sensor } from './sensor.js'

/** Each suffix of a metric's name, with its percentile. */
export const PERCENTILES = Object.entries({ p50: 50, p95: 95, p99: 99, p999: 99.9 })

/** Node's histogram takes whole numbers from 1, so these count microseconds: up to 71 minutes, to within 1%. */
const RANGE = { highest: 2 ** 32 - 1, figures: 2 }
const GATHERED_COUNT = 64

interface Sample {
  readonly startMs: number
  readonly histogram: RecordableHistogram
}

export class Latency {
  readonly #sensor = new Sensor()
  #current: Sample | null = null
  #previous: Sample | null = null
  /** Values on their way to the current histogram. A lone call into it finds the CPU's caches cold (benchmark `service`). */
  readonly #gathered = new Uint32Array(GATHERED_COUNT)
  #gatheredCount = 0

  record(nowMs: number, durationMs: number): void {
    this.#sensor.record(nowMs, durationMs)
    if (this.#current === null || nowMs - this.#current.startMs >= SAMPLE_MS) {
      this.#flush()
      this.#previous = this.#current
      this.#current = { startMs: nowMs, histogram: createHistogram(RANGE) }
    }
    const micros = durationMs >= 0.001 ? Math.min(Math.round(durationMs * 1000), RANGE.highest) : 1
    this.#gathered[this.#gatheredCount++] = micros
    if (this.#gatheredCount === GATHERED_COUNT) this.#flush()
  }

  /** In milliseconds, as `<name>-avg`, `<name>-max`, `<name>-p50` and so on. All are 0 for an empty window. */
  read(name: string, nowMs: number): Record<string, number> {
    const { avg, max } = this.#sensor.read(nowMs)
    this.#flush()
    let merged: RecordableHistogram | undefined
    for (const sample of [this.#previous, this.#current]) {
      if (sample === null || nowMs - sample.startMs >= 2 * SAMPLE_MS) continue
      merged ??= createHistogram(RANGE)
      merged.add(sample.histogram)
    }
    // A histogram gives the top of a bucket, which can lie above every value in the bucket.
    const at = (percentile: number) => Math.min((merged?.percentile(percentile) ?? 0) / 1000, max)
    const percentiles = PERCENTILES.map(([suffix, percentile]) => [`${name}-${suffix}`, at(percentile)])
    return { [`${name}-avg`]: avg, [`${name}-max`]: max, ...Object.fromEntries(percentiles) }
  }

  #flush(): void {
    for (let i = 0; i < this.#gatheredCount; i++) this.#current?.histogram.record(this.#gathered[i])
    this.#gatheredCount = 0
  }
}
