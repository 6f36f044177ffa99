/** `npm run probe`: runs each probe on the working copy, and on `--base` if given, and prints them side by side. */
import { installAndBuild } from '../../scripts/lib/prepare.mjs'
import { checkNames, readOptions, runCommand } from '../options.js'
import { ROOT } from '../paths.js'
import { PROBES } from './probes.js'
import { renderProbes } from './table.js'

function choose(words) {
  checkNames('probes', words, [...new Set(PROBES.flatMap(({ group, name }) => [group, name]))])
  return PROBES.filter(({ name, group }) => !words || words.includes(name) || words.includes(group))
}

async function main(options) {
  if (options.help) return console.log(renderProbes(PROBES.map((probe) => ({ probe, results: {} }))))
  const probes = choose(options.probes)
  if (!options.skipBuild) await installAndBuild()
  // Loaded only now, as it needs the build.
  const { runProbe } = await import('./host.js')
  const builds = { ...(options.base && { base: options.base }), kafkawire: ROOT }
  const runs = []
  for (const [index, probe] of probes.entries()) {
    console.error(`${index + 1}/${probes.length} ${probe.name}`)
    const results = {}
    for (const [name, checkout] of Object.entries(builds)) results[name] = await runProbe(probe, checkout, options)
    runs.push({ probe, results })
    // Each group is printed when it ends, so that a run which is cut short still gives figures.
    if (probes[index + 1]?.group === probe.group) continue
    console.log(`\n${renderProbes(runs.filter((run) => run.probe.group === probe.group))}\n`)
  }
  if (runs.some(({ results }) => results.kafkawire.error)) process.exitCode = 1
}

await runCommand(() => main(readOptions(process.argv.slice(2), ['probes', 'base', 'node-flag', 'skip-build', 'help'])))
