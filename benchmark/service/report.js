/** The service's results as Markdown: the tables of the performance page, and the verdicts on the targets. */
import { format, median } from '../report/figures.js'
import { captioned, paragraphs, section, table } from '../report/markdown.js'
import { describeRun } from '../report/tables.js'
import { FIXED } from './clients.js'

/** The most that the default may take over the best of our fixed settings, and over a ready-made frame. */
const OVER_BEST = { p50Ms: 1.2, p99Ms: 1.3 }
const OVER_FRAME = 1.4

function latency(result) {
  const lag = result.rounds.some(({ fellBehind }) => fellBehind) ? ', fell behind' : ''
  return `${format(median(result, 'p50Ms'))} / ${format(median(result, 'p99Ms'))}${lag}`
}

const cost = (result) =>
  `${median(result, 'addedMicros').toFixed(0)} (${median(result, 'recordsPerRequest').toFixed(1)})`

/** A row for each client and a column for each setting. */
function clientTable(clients, settings, describe, ...moreRows) {
  const rows = Object.entries(clients).map(([name, { label }]) => [
    label,
    ...settings.map(({ results }) => (results[name] ? describe(results[name]) : '')),
  ])
  return table(['client', ...settings.map(({ title }) => title)], [...rows, ...moreRows])
}

export function renderPage(run) {
  const { clients, settings } = run
  const bare = ({ results: { kafkawire } }) => (kafkawire ? median(kafkawire, 'bareMicros').toFixed(0) : '')
  return paragraphs(
    describeRun(run, (name) => ['kafkawire', 'kafkajs', 'java', 'franz-go'].includes(name)),
    captioned(
      'Milliseconds from when an HTTP request was due until its answer, p50 / p99.',
      clientTable(
        clients,
        settings.filter(({ name }) => name !== 'cpu'),
        latency,
      ),
    ),
    captioned(
      'CPU microseconds that the send adds to each HTTP request. In brackets, the records in each Produce request.',
      clientTable(clients, settings, cost, ['the Node service without Kafka', ...settings.map(bare)]),
    ),
  )
}

function* verdictsOf({ name, results }) {
  const bounds = name === 'cpu' ? { addedMicros: OVER_FRAME } : OVER_BEST
  const rivals = (name === 'cpu' ? ['frame'] : FIXED).filter((rival) => results[rival])
  if (!results.kafkawire || rivals.length === 0) return
  for (const [measure, most] of Object.entries(bounds)) {
    const [best] = rivals.toSorted((one, other) => median(results[one], measure) - median(results[other], measure))
    const ratio = median(results.kafkawire, measure) / median(results[best], measure)
    yield [name, `${measure} over ${best}`, `at most ${most}`, ratio.toFixed(2), ratio <= most ? 'met' : 'SHORT']
  }
}

export function renderReport(run) {
  const rows = run.settings.flatMap((setting) => [...verdictsOf(setting)])
  return paragraphs(
    renderPage(run),
    section('Targets', table(['setting', 'measure', 'target', 'figure', 'verdict'], rows)),
  )
}
