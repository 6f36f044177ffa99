// What gives `npm test` its exit code and its last line.
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import test from 'ava'
import { ROOT, startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'

const AVA = join(ROOT, 'node_modules/ava/entrypoints/cli.mjs')

/** Runs ava on `tests`, after a suite that only exits with `exitCode`. */
async function runSuites(t, tests: string, exitCode = 0) {
  const cwd = temporaryFolder(t, {
    'package.json': '{}',
    'test.mjs': `import test from 'ava'\n${tests}`,
    'run.mjs': `import { Suites } from '${pathToFileURL(join(ROOT, 'scripts/lib/suites.mjs'))}'
      const suites = new Suites()
      await suites.run('Plain', [process.execPath, '-e', 'process.exit(${exitCode})'])
      await suites.runTap('Ava', [process.execPath, ${JSON.stringify(AVA)}, '--tap'], '.')
      process.exitCode = suites.report() ? 0 : 1`,
  })
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'), 'junction')
  const { code, output } = await startProgram(t, ['run.mjs'], { cwd }).ended
  const results = output.slice(output.indexOf('== Results'))
  return { code, results, lastLine: results.trim().split('\n').at(-1) }
}

const PASSES = "test('passes', (t) => { t.log('not ok 7 - no test'); t.pass() })\n"

test('a run in which every suite passes succeeds, and counts the skipped tests apart', async (t) => {
  const run = await runSuites(t, `${PASSES} test.skip('is skipped', (t) => t.pass())`)
  t.like(run, { code: 0, lastLine: '1 passed, 0 failed, 1 skipped' })
})

test('a failed test fails the run, and is named again at the end', async (t) => {
  const run = await runSuites(t, `${PASSES} test('keeps the order', (t) => t.fail())`)
  t.like(run, { code: 1, lastLine: '1 passed, 1 failed, 0 skipped' })
  t.regex(run.results, /FAILED Ava.*\n +keeps the order/)
})

test('a suite that fails without naming a test fails the run, though a later suite passes', async (t) => {
  const run = await runSuites(t, PASSES, 101)
  t.like(run, { code: 1, lastLine: '1 passed, 1 failed, 0 skipped' })
  t.regex(run.results, /Plain ended with code 101/)
})

test('a suite with no test fails the run', async (t) => {
  t.like(await runSuites(t, ''), { code: 1, lastLine: '0 passed, 1 failed, 0 skipped' })
})
