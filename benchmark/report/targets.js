/** The project's own targets, judged against a run. They are printed and not published; what did not run is left out. */
import { format, formatRatio, located, median, pairedRatio, peakRssMb } from './figures.js'
import { section, table } from './markdown.js'

/** The least rate over each peer's. `base` stands for commit 7db9b2b, given with `--base`. */
const RATES = {
  kafka: {
    single: { java: 1, 'franz-go': 0.6 },
    event: { java: 1, 'franz-go': 0.9 },
    bulk: { java: 1, 'franz-go': 1.2 },
    serial: { java: 1, 'franz-go': 1.2 },
    json: { java: 1, 'franz-go': 1.2 },
    'json-gzip': { java: 1, 'franz-go': 1.05 },
    'json-lz4': { java: 1, 'franz-go': 1.3 },
    'json-zstd': { java: 1, 'franz-go': 1.4 },
  },
  null: {
    features: { base: 1.15 },
    single: { base: 1.15 },
    bulk: { 'franz-go': 1.3, base: 1 },
    headers: { 'franz-go': 1.1 },
    large: { 'franz-go': 1 },
    partitions: { 'franz-go': 1 },
    open: { base: 1.5 },
  },
}
/** For every other workload. */
const OVER_BASE = 0.95

/** The least rate of each of FEATURE_CLIENTS over the plain call's. */
const FEATURE_RATES = {
  'kafkawire-sendBatch': 0.9,
  'kafkawire-timeoutMs': 0.9,
  'kafkawire-serializer': 0.85,
  'kafkawire-partitioner': 0.8,
  'kafkawire-signal': 0.8,
  'kafkawire-interceptor': 0.55,
  'kafkawire-two': 1.3,
}
/** A traced call's CPU less the span's, in plain calls. */
const OTEL_SHARE = 2

const PEAK_RSS_MB = { kafka: { bulk: 120 }, null: {} }
const STORED_BYTES_OVER_JAVA = 1.05
const P99_OVER_FRANZ_GO = 1.25
const LOOP_DELAY_MS = 10

/** Each is what is measured, the target, the figure, and whether the target is met. */
function* verdictsOf({ name, broker, results }, clients) {
  const ours = results.kafkawire
  function* atLeast(what, ratio, least) {
    if (ratio) yield [what, `at least ${least}`, formatRatio(ratio), ratio.median >= least]
  }
  for (const [peer, least] of Object.entries({ base: OVER_BASE, ...RATES[broker][name] })) {
    yield* atLeast(`rate over ${clients[peer]?.label}`, pairedRatio(ours, results[peer], 'rate'), least)
  }
  for (const [feature, least] of Object.entries(FEATURE_RATES)) {
    yield* atLeast(`rate with ${clients[feature]?.label}`, pairedRatio(results[feature], ours, 'rate'), least)
  }
  const [traced, span, plain] = ['kafkawire-otel', 'kafkawire-span', 'kafkawire'].map((client) =>
    median(results[client], 'cpuMicros'),
  )
  const p99 = pairedRatio(ours, results['franz-go'], 'p99Ms')
  if (p99)
    yield ['p99 over franz-go', `at most ${P99_OVER_FRANZ_GO}`, formatRatio(p99), p99.median <= P99_OVER_FRANZ_GO]

  for (const [what, figure, most] of [
    ['bytes stored over Java', ours?.storedBytes / results.java?.storedBytes, STORED_BYTES_OVER_JAVA],
    ['CPU of a traced call less the span, in plain calls', (traced - span) / plain, OTEL_SHARE],
    ['peak RSS, MB', peakRssMb(ours), PEAK_RSS_MB[broker][name]],
    ['event-loop delay p99, ms', median(ours, 'loopP99Ms'), LOOP_DELAY_MS],
  ]) {
    if (most && Number.isFinite(figure)) yield [what, `at most ${most}`, format(figure), figure <= most]
  }
}

export function renderVerdicts({ workloads, clients }) {
  const rows = workloads.flatMap((workload) =>
    Array.from(verdictsOf(workload, clients), ([what, target, figure, isMet]) => {
      return [located(workload), what, target, figure, isMet ? 'met' : 'SHORT']
    }),
  )
  return section('Targets', table(['workload', 'measure', 'target', 'figure', 'verdict'], rows))
}
