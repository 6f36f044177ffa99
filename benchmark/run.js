/** `npm run benchmark`: builds, measures, prints, and after a full run writes the results into the docs. */
import { mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { installAndBuild } from '../scripts/lib/prepare.mjs'
import { readOptions, runCommand } from './options.js'
import { BENCHMARK, CACHE } from './paths.js'
import { choose, install } from './plan.js'
import { writePools } from './records.js'
import { describeMachine } from './report/figures.js'
import { publish } from './report/publish.js'
import { renderReport } from './report/tables.js'
import { ResultsFile, hasFailure, readResults } from './results-file.js'
import { estimateSeconds } from './timing.js'

async function main(options) {
  if (options.help) return console.log(readFileSync(join(BENCHMARK, 'README.md'), 'utf8'))
  if (options.render) return publish(readResults(options.render))

  options.out ??= join(CACHE, options.isFiltered && !options.resume ? 'last-run.json' : 'full-run.json')
  const file = new ResultsFile(options, {
    date: new Date().toISOString().slice(0, 10),
    commands: [options.command('npm run benchmark')],
    machine: describeMachine(),
    node: process.versions.node,
    rounds: options.rounds,
    seconds: options.seconds,
  })
  const { workloads, clients } = choose(options)
  mkdirSync(CACHE, { recursive: true })
  if (!options.skipBuild) await installAndBuild()
  const { field, runnable } = await install({ workloads, clients })
  Object.assign(file.run.clients, field)
  // A workload that is asked for by name is measured again.
  const left = runnable.filter((workload) => options.workloads || !file.has(workload))

  function onResults(workload, results, cluster) {
    file.run.broker ??= cluster.description
    file.add(workload, results)
  }
  // Loaded only now, as it needs the packages that the build installs.
  const { Session } = await import('./session.js')
  const pools = writePools(join(CACHE, 'records'))
  const session = new Session({ ...options, workloads: left, clients, pools, onResults })
  if (options.serve) return (await import('./serve.js')).serve(session, { workloads: left, clients, pools })

  const minutes = estimateSeconds(left, clients, options) / 60
  console.error(`This takes about ${minutes.toFixed(1)} minutes on an idle machine. Results go to ${options.out}.`)
  await session.run()
  console.log(`\n${renderReport(file.run)}`)
  if (file.run.workloads.some(hasFailure)) process.exitCode = 1
  if (!options.isFiltered) await publish(file.run)
}

await runCommand(() => main(readOptions(process.argv.slice(2))))
