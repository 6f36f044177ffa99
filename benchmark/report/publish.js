/** Writes a run where readers find it: the raw results, the tables in the performance page, and the chart. */
import { readFileSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { UsageError } from '../options.js'
import { BENCHMARK, ROOT } from '../paths.js'
import { renderChart } from './chart.js'
import { renderPage } from './tables.js'

const START = '<!-- results:start -->'
const END = '<!-- results:end -->'

const LEAST_ROUNDS = 3

/** A base build is a private yardstick, of no use to a reader. */
function withoutBase(run) {
  const omit = (byClient) => Object.fromEntries(Object.entries(byClient).filter(([name]) => !name.startsWith('base')))
  const workloads = run.workloads.map((workload) => ({ ...workload, results: omit(workload.results) }))
  return { ...run, clients: omit(run.clients), workloads }
}

export async function publish(run) {
  if (!(run.rounds >= LEAST_ROUNDS)) throw new UsageError(`A published figure needs at least ${LEAST_ROUNDS} rounds.`)
  const results = withoutBase(run)
  // Formatted here, so that a run leaves the linters content.
  const prettier = await import('prettier')
  const pagePath = join(ROOT, 'docs', 'performance.md')
  const page = readFileSync(pagePath, 'utf8')
  const [start, end] = [page.indexOf(START), page.indexOf(END)]
  if (start === -1 || end < start) throw new Error(`${pagePath} needs the comments ${START} and ${END}.`)

  const chart = '![Records a second for each client on four workloads](benchmark.svg)'
  const files = {
    [join(BENCHMARK, 'results.json')]: JSON.stringify(results),
    [pagePath]: [page.slice(0, start) + START, chart, renderPage(results), page.slice(end)].join('\n\n'),
    [join(ROOT, 'docs', 'benchmark.svg')]: renderChart(results),
  }
  for (const [filepath, text] of Object.entries(files)) {
    const style = { ...(await prettier.resolveConfig(filepath)), filepath }
    writeFileSync(filepath, filepath.endsWith('.svg') ? text : await prettier.format(text, style))
    console.error(`Wrote ${relative(ROOT, filepath)}`)
  }
}
