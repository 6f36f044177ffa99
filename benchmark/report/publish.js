/** Writes a run where readers find it: the raw results, the tables in the performance page, and the chart. */
import { readFileSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { UsageError } from '../options.js'
import { BENCHMARK, ROOT } from '../paths.js'
import { renderChart } from './chart.js'
import { renderPage } from './tables.js'

const LEAST_ROUNDS = 3

/** A base build is a private yardstick, of no use to a reader. */
function withoutBase(run) {
  const omit = (byClient) => Object.fromEntries(Object.entries(byClient).filter(([name]) => !name.startsWith('base')))
  const workloads = run.workloads.map((workload) => ({ ...workload, results: omit(workload.results) }))
  return { ...run, clients: omit(run.clients), workloads }
}

/** Replaces what lies between the page's comments `name:start` and `name:end`, and writes the other `files`. */
async function write({ rounds }, name, tables, files) {
  if (!(rounds >= LEAST_ROUNDS)) throw new UsageError(`A published figure needs at least ${LEAST_ROUNDS} rounds.`)
  const pagePath = join(ROOT, 'docs', 'performance.md')
  const page = readFileSync(pagePath, 'utf8')
  const [opening, closing] = [`<!-- ${name}:start -->`, `<!-- ${name}:end -->`]
  const [start, end] = [page.indexOf(opening), page.indexOf(closing)]
  if (start === -1 || end < start) throw new UsageError(`${pagePath} needs the comments ${opening} and ${closing}.`)
  const newPage = [page.slice(0, start) + opening, tables, page.slice(end)].join('\n\n')

  // Formatted here, so that a run leaves the linters content.
  const prettier = await import('prettier')
  for (const [filepath, text] of Object.entries({ [pagePath]: newPage, ...files })) {
    const style = { ...(await prettier.resolveConfig(filepath)), filepath }
    writeFileSync(filepath, filepath.endsWith('.svg') ? text : await prettier.format(text, style))
    console.error(`Wrote ${relative(ROOT, filepath)}`)
  }
}

export function publish(run) {
  const results = withoutBase(run)
  const chart = '![Records a second for each client on four workloads](benchmark.svg)'
  return write(run, 'results', `${chart}\n\n${renderPage(results)}`, {
    [join(BENCHMARK, 'results.json')]: JSON.stringify(results),
    [join(ROOT, 'docs', 'benchmark.svg')]: renderChart(results),
  })
}

/** Here the base build is shown, as the setting that it stands for. */
export function publishService(run, render) {
  return write(run, 'service', render(run), { [join(BENCHMARK, 'service', 'results.json')]: JSON.stringify(run) })
}
