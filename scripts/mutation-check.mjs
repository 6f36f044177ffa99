// `npm run mutation-check`: shows that the simulation can fail. Each rule of the table is broken in a temporary copy of
// the source, and some seed that is clean without that change must then report the violation that the table names.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { MUTATIONS } from './lib/mutations.mjs'

const ROOT = fileURLToPath(new URL('..', import.meta.url))
const SIMULATE = ['--import', 'tsx', '__test__/simulation/random/cli.ts']
const USAGE = 'npm run mutation-check -- [--seeds 3000] [--only <part of a title>]'

function choose() {
  const options = { seeds: { type: 'string', default: '3000' }, only: { type: 'string', default: '' } }
  const { seeds, only } = parseArgs({ options }).values
  if (!/^[1-9]\d{0,8}$/.test(seeds)) throw new Error(`--seeds takes a whole number from 1, not "${seeds}"`)
  const chosen = MUTATIONS.filter(({ title }) => title.includes(only))
  if (chosen.length === 0) throw new Error(`No mutation's title contains "${only}"`)
  return { seeds, mutations: chosen.map((mutation) => ({ ...mutation, source: mutatedSource(mutation) })) }
}

function mutatedSource({ title, file, text, replacement }) {
  const parts = readFileSync(join(ROOT, file), 'utf8').split(text)
  if (parts.length === 2) return parts.join(replacement)
  throw new Error(`${file} has the text for "${title}" ${parts.length - 1} times. Correct scripts/lib/mutations.mjs`)
}

function isClean(seed) {
  return spawnSync(process.execPath, [...SIMULATE, '--seed', seed], { cwd: ROOT, stdio: 'ignore' }).status === 0
}

/** The first seed that catches the mutation in this copy, with what it reported; null if none does. */
async function findCatch(folder, { violation, flags = [] }, seeds) {
  const args = [...SIMULATE, '--seeds', seeds, '--keep-going', ...flags]
  const child = spawn(process.execPath, args, { cwd: folder, stdio: ['ignore', 'pipe', 'inherit'] })
  const closed = once(child, 'close')
  let seed = null
  try {
    for await (const line of createInterface({ input: child.stdout })) {
      seed = /^Seed (\d+) failed/.exec(line)?.[1] ?? seed
      if (seed === null || !violation.test(line.trim())) continue
      if (isClean(seed)) return { seed, report: line.trim() }
      seed = null
    }
    return null
  } finally {
    child.kill()
    child.stdout.destroy()
    await closed
  }
}

async function check(mutation, seeds) {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-mutation-'))
  try {
    for (const name of ['src-ts', '__test__', 'package.json', 'tsconfig.json']) {
      cpSync(join(ROOT, name), join(folder, name), {
        recursive: true,
        filter: (path) => !path.endsWith('node_modules'),
      })
    }
    for (const name of ['node_modules', 'native']) symlinkSync(join(ROOT, name), join(folder, name), 'junction')
    writeFileSync(join(folder, mutation.file), mutation.source)
    return await findCatch(folder, mutation, seeds)
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}

try {
  const { seeds, mutations } = choose()
  for (const mutation of mutations) {
    const caught = await check(mutation, seeds)
    if (caught) console.log(`Caught by seed ${caught.seed}: ${mutation.title}\n  ${caught.report}`)
    else console.log(`NOT CAUGHT by seeds 1 to ${seeds}: ${mutation.title}`)
    if (!caught) process.exitCode = 1
  }
} catch (error) {
  console.error(`${error.message}\n${USAGE}`)
  process.exitCode = 2
}
