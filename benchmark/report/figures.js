/** From a client's result in a workload to figures: the measures, medians, paired ratios, and how they are written. */
import { availableParallelism, cpus, totalmem, type } from 'node:os'

const MEASURES = {
  rate: (round) => round.records / round.seconds,
  cpuMicros: (round) => (1e6 * round.cpuSeconds) / round.records,
  loopCpuMicros: (round) => (1e6 * (round.loopCpuSeconds ?? NaN)) / round.records,
  peakRssMb: (round) => round.peakRssBytes / 1e6,
}

/** The share of an offered rate that a client must reach for its delays to be those of that rate. */
const KEPT_UP = 0.9

/** A value for each round, of a measure above or a driver's own. None if the client failed or does not report it. */
function valuesOf(result, measure) {
  if (!result || result.error) return []
  const values = result.rounds.map(MEASURES[measure] ?? ((round) => round[measure]))
  return values.every(Number.isFinite) ? values : []
}

/** The median with its range, or undefined for no values. */
export function summarize(values) {
  if (values.length === 0) return undefined
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
  return { median: middle, low: sorted[0], high: sorted.at(-1) }
}

export const median = (result, measure) => summarize(valuesOf(result, measure))?.median

export const peakRssMb = (result) => summarize(valuesOf(result, 'peakRssMb'))?.high

/** Divides round by round, since the machine's speed drifts more between rounds than within one. */
export function pairedRatio(result, other, measure) {
  const [values, others] = [valuesOf(result, measure), valuesOf(other, measure)]
  return values.length === others.length ? summarize(values.map((value, round) => value / others[round])) : undefined
}

export const keptUp = (workload, result) => median(result, 'rate') >= KEPT_UP * workload.rate

export const located = ({ name, broker }) => (broker === 'null' ? `${name}, null broker` : name)

/** Three significant digits, or the whole number if that has more. */
export function format(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 }
  return value.toLocaleString('en-US', digits)
}

export function formatRatio(ratio) {
  if (!ratio) return ''
  const fixed = (value) => (ratio.median < 0.1 ? value.toPrecision(2) : value.toFixed(ratio.median < 10 ? 2 : 1))
  return `${fixed(ratio.median)} (${fixed(ratio.low)} to ${fixed(ratio.high)})`
}

/** One line of progress. */
export function describeResult(result) {
  if (result.error) return `FAILED: ${result.error}`
  const units = {
    rate: 'records/s',
    cpuMicros: 'µs each',
    loopCpuMicros: 'on the loop',
    p50Ms: 'ms p50',
    p99Ms: 'ms p99',
    loopP99Ms: 'ms loop delay',
    peakRssMb: 'MB peak',
    jitSeconds: 's compiling',
  }
  const figures = Object.entries(units)
    .filter(([measure]) => median(result, measure) !== undefined)
    .map(([measure, unit]) => `${format(median(result, measure))} ${unit}`)
  return [...figures, describeTuning(result)].filter(Boolean).join(', ')
}

/** Empty unless a trial found something better than no linger and a thread for each core. */
export function describeTuning({ tuning: { lingerMs, threads } }) {
  return [lingerMs > 0 && `linger ${lingerMs} ms`, threads > 0 && `${threads} thread`].filter(Boolean).join(', ')
}

export function describeMachine() {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`
  return `${availableParallelism()} cores of ${cpus()[0].model.trim()}, ${memory}, ${type()} ${process.arch}`
}
