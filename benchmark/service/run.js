/** `npm run benchmark:service`: an HTTP handler that awaits one 1 KB event, under random arrivals. Linux only. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { installAndBuild } from '../../scripts/lib/prepare.mjs'
import { buildNullBroker, buildWithGo } from '../install.js'
import { UsageError, checkNames, readOptions, runCommand } from '../options.js'
import { BENCHMARK, CACHE } from '../paths.js'
import { writePools } from '../records.js'
import { describeMachine } from '../report/figures.js'
import { publishService } from '../report/publish.js'
import { readResults } from '../results-file.js'
import { defineClients } from './clients.js'
import { renderPage, renderReport } from './report.js'
import { SETTINGS } from './settings.js'

const FLAGS = 'settings clients rounds seconds warmup options node-flag base skip-build out render help'.split(' ')

function choose(options, clients) {
  checkNames('settings', options.settings, Object.keys(SETTINGS))
  checkNames('clients', options.clients, Object.keys(clients))
  const usual = Object.keys(clients).filter((name) => !clients[name].onlyIfNamed)
  const isChosen = (name) => name in clients && (options.clients?.includes(name) ?? true)
  const settings = Object.entries(SETTINGS)
    .map(([name, setting]) => ({ name, ...setting, clients: (setting.clients ?? usual).filter(isChosen) }))
    .filter(({ name, clients: names }) => names.length > 0 && (options.settings?.includes(name) ?? true))
  if (settings.length === 0) throw new UsageError('None of those clients runs in any of those settings.')
  return settings
}

async function main(options) {
  if (options.help) return console.log(readFileSync(join(BENCHMARK, 'README.md'), 'utf8'))
  if (options.render) return publishService(readResults(options.render), renderPage)
  if (process.platform !== 'linux') throw new UsageError("This benchmark reads each service's CPU time from Linux.")

  const clients = defineClients(options)
  const settings = choose(options, clients)
  const { rounds, seconds } = options
  const run = {
    date: new Date().toISOString().slice(0, 10),
    commands: [options.command('npm run benchmark:service')],
    machine: describeMachine(),
    node: process.versions.node,
    rounds,
    seconds,
    clients: {},
    settings: [],
  }
  mkdirSync(CACHE, { recursive: true })
  if (!options.skipBuild) await installAndBuild()
  // Loaded only now, as it needs the packages that the build installs.
  const { ARRIVALS, runOnCluster } = await import('./session.js')
  await Promise.all([buildNullBroker(), buildWithGo(ARRIVALS, './service/arrivals')])
  for (const [name, { label, install }] of Object.entries(clients)) {
    const isUsed = settings.some((setting) => setting.clients.includes(name))
    if (isUsed) run.clients[name] = { label, version: await install() }
  }

  const out = options.out ?? join(CACHE, 'service.json')
  function onResults({ name, title }, results, cluster) {
    run.broker ??= cluster.description
    run.settings.push({ name, title, results })
    writeFileSync(out, JSON.stringify(run))
  }
  const pools = writePools(join(CACHE, 'records'))
  for (const broker of new Set(settings.map((setting) => setting.broker))) {
    const sharing = settings.filter((setting) => setting.broker === broker)
    await runOnCluster(sharing, { ...options, clients, pools, onResults })
  }
  console.log(`\n${renderReport(run)}`)
  console.error(`The results are in ${out}.`)
}

await runCommand(() => main(readOptions(process.argv.slice(2), FLAGS)))
