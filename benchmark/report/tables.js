/** The results as Markdown: the tables of the performance page, and after them those that only a run prints. */
import { describeTuning, format, formatRatio, keptUp, located, median, pairedRatio, peakRssMb } from './figures.js'
import { captioned, paragraphs, section, table } from './markdown.js'
import { renderVerdicts } from './targets.js'

const RATE_CAPTION =
  "Thousands of records a second. In brackets, the producer's CPU microseconds per record: all threads, then for Node " +
  "clients the event loop's part."
const SIZE_CAPTION = 'The highest RSS of any round, in MB. In brackets, the bytes that Kafka stored for each record.'
const RATIO_CAPTION = "kafkawire's records a second over each peer's: the median of the paired rounds, and their range."

/** The workloads whose memory and stored size the page shows. */
const SIZED = { kafka: ['single', 'bulk', 'json-gzip', 'json-lz4', 'json-zstd'], null: ['partitions', 'open'] }

const titled = ({ name, title }) => `${name}: ${title}`

const formatKnown = (...values) =>
  values
    .filter((value) => value !== undefined)
    .map(format)
    .join(' / ')

function speed(result) {
  const cpu = formatKnown(median(result, 'cpuMicros'), median(result, 'loopCpuMicros'))
  return `${format(median(result, 'rate') / 1000)} (${cpu})`
}

function latency(result, workload) {
  const delays = formatKnown(median(result, 'p50Ms'), median(result, 'p99Ms'))
  const loopDelay = formatKnown(median(result, 'loopP99Ms'))
  return `${delays}${loopDelay && ` (${loopDelay})`}${keptUp(workload, result) ? '' : ', fell behind'}`
}

function size(result) {
  const storedBytes = formatKnown(result.storedBytes)
  return `${formatKnown(peakRssMb(result)) || 'n/a'}${storedBytes && ` (${storedBytes})`}`
}

/** A row for each workload and a column for each client. `describe` makes a cell from the client's result. */
function clientTable(clients, workloads, label, describe) {
  const cell = (workload, result) => (!result ? '' : result.error ? 'failed' : describe(result, workload))
  return table(
    ['workload', ...Object.values(clients).map((client) => client.label)],
    workloads.map((workload) => [
      label(workload),
      ...Object.keys(clients).map((name) => cell(workload, workload.results[name])),
    ]),
  )
}

const isPeer = (name) => !/^(kafkawire|base)/.test(name)

function ratioTable(clients, workloads) {
  const peers = Object.keys(clients).filter(isPeer)
  return table(
    ['workload', ...peers.map((name) => `over ${clients[name].label}`)],
    workloads.map(({ name, results }) => [
      name,
      ...peers.map((peer) => formatRatio(pairedRatio(results.kafkawire, results[peer], 'rate'))),
    ]),
  )
}

function featureTable(clients, { results }) {
  const rows = Object.entries(results).map(([name, result]) => [
    name === 'kafkawire' ? 'the plain call' : clients[name].label,
    result.error ? 'failed' : speed(result),
    name === 'kafkawire' ? '' : formatRatio(pairedRatio(result, results.kafkawire, 'rate')),
  ])
  return table(['100 B, 1 a call, 1,000 calls open', 'rate (CPU)', 'over the plain call'], rows)
}

function baseTable(workloads) {
  const measures = ['rate', 'cpuMicros', 'loopCpuMicros', 'peakRssMb', 'p99Ms']
  const rows = workloads.flatMap((workload) =>
    ['', '-write'].map((api) => {
      const [ours, base] = [workload.results[`kafkawire${api}`], workload.results[`base${api}`]]
      const ratios = measures.map((measure) => formatRatio(pairedRatio(ours, base, measure)))
      return [located(workload) + (api && ', write()'), ...ratios]
    }),
  )
  return table(['workload', 'records a second', 'CPU per record', 'on the event loop', 'peak RSS', 'p99 latency'], rows)
}

function failureTable(clients, workloads) {
  const rows = workloads.flatMap((workload) =>
    Object.entries(workload.results)
      .filter(([, { error }]) => error)
      .map(([name, { error }]) => [located(workload), clients[name].label, error]),
  )
  return table(['workload', 'client', 'error'], rows)
}

/** `isListed` picks the clients whose versions are given. */
export function describeRun({ commands, date, rounds, seconds, machine, broker, node, clients }, isListed) {
  const versions = Object.entries(clients)
    .filter(([name]) => isListed(name))
    .map(([, { label, version, missing }]) => (missing ? `${label} is missing (${missing})` : `${label} ${version}`))
  return [
    `- **Run:** \`${commands.join('`, then `')}\` on ${date}; medians of ${rounds} interleaved rounds of ${seconds} s`,
    `- **Machine:** ${machine}, shared by the producer and the broker`,
    ...(broker ? [`- **Broker:** ${broker}`] : []),
    `- **Clients:** Node ${node}; ${versions.join('; ')}`,
  ].join('\n')
}

/** What docs/performance.md shows. */
export function renderPage(run) {
  const { clients, workloads } = run
  const features = workloads.find(({ name }) => name === 'features')
  const paced = workloads.filter(({ rate }) => rate > 0)
  const saturated = workloads.filter(({ group, rate }) => group !== 'features' && rate === 0)
  const sized = saturated.filter(({ name, broker }) => SIZED[broker].includes(name))
  function rates(broker) {
    const chosen = saturated.filter((workload) => workload.broker === broker)
    return paragraphs(
      captioned(RATE_CAPTION, clientTable(clients, chosen, titled, speed)),
      captioned(RATIO_CAPTION, ratioTable(clients, chosen)),
    )
  }
  return paragraphs(
    describeRun(run, (name) => !/^(kafkawire|base)-/.test(name)),
    section('On Kafka', rates('kafka')),
    section('On a broker that stores nothing', rates('null')),
    section(
      'Latency',
      captioned(
        "Milliseconds from when a send was due until it was acknowledged, p50 / p99. In brackets, the event loop's delay at p99.",
        clientTable(clients, paced, titled, latency),
      ),
    ),
    section(
      'What a feature costs',
      captioned(
        'Thousands of records a second and CPU microseconds per record, on the broker that stores nothing.',
        features && featureTable(clients, features),
      ),
    ),
    section('Memory and size', captioned(SIZE_CAPTION, clientTable(clients, sized, located, size))),
    section('Failed runs', captioned('These give no figure.', failureTable(clients, workloads))),
  )
}

/** The page's tables, and then what is of use only to someone who is tuning. */
export function renderReport(run) {
  const { clients, workloads } = run
  const sized = workloads.filter(({ group }) => group !== 'features' && group !== 'callers')
  const details = paragraphs(
    section('Memory and size, every workload', captioned(SIZE_CAPTION, clientTable(clients, sized, located, size))),
    section("The peers' best settings", clientTable(clients, workloads, located, describeTuning)),
    section('Against the base build', captioned("The working copy's figure over the base's.", baseTable(workloads))),
    renderVerdicts(run),
  )
  return paragraphs(renderPage(run), '## Not on the performance page', details)
}
