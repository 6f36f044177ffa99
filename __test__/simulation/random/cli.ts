/** `npm run simulate`: runs a range of seeds, or replays one with its trace. */
import { parseArgs } from 'node:util'
import { planOf } from './scene.js'
import { simulate } from './simulate.js'

const USAGE = `npm run simulate -- [--seeds 1000] [--from 1] [--keep-going] [--counts]
npm run simulate -- --lost-state  skips the seeds that neither wipe nor replace the cluster
npm run simulate -- --seed 42     replays one seed and prints its trace`

function readArguments() {
  const { values } = parseArgs({
    options: {
      seed: { type: 'string' },
      seeds: { type: 'string', default: '1000' },
      from: { type: 'string', default: '1' },
      'keep-going': { type: 'boolean' },
      'lost-state': { type: 'boolean' },
      counts: { type: 'boolean' },
    },
  })
  const whole = (name: 'seed' | 'seeds' | 'from') => {
    if (/^[1-9]\d{0,8}$/.test(values[name] ?? '')) return Number(values[name])
    throw new Error(`--${name} takes a whole number from 1, not "${values[name]}"`)
  }
  const replays = values.seed !== undefined
  return { ...values, replays, from: whole(replays ? 'seed' : 'from'), seeds: replays ? 1 : whole('seeds') }
}

async function main(options: ReturnType<typeof readArguments>): Promise<void> {
  const totals = new Map<string, number>()
  let ran = 0
  let failed = 0
  while (ran < options.seeds && (failed === 0 || options['keep-going'])) {
    const seed = options.from + ran++
    if (options['lost-state'] && !planOf(seed).losesState) continue
    const { failure, counts } = await simulate(seed, options.replays ? console.log : undefined)
    for (const [what, count] of counts) totals.set(what, (totals.get(what) ?? 0) + count)
    if (failure) console.log(failure)
    if (failure) failed++
    if (ran % 1000 === 0 && ran < options.seeds) console.log(`${ran} of ${options.seeds} seeds run`)
  }
  if (options.counts) for (const what of [...totals.keys()].toSorted()) console.log(`${what}: ${totals.get(what)}`)
  console.log(`Seeds ${options.from} to ${options.from + ran - 1}: ${failed === 0 ? 'all clean' : `${failed} failed`}`)
  process.exitCode = failed === 0 ? 0 : 1
}

try {
  void main(readArguments())
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`)
  process.exitCode = 2
}
