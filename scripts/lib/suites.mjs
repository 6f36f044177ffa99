// Runs test suites one after another. A suite's exit code is its verdict; the counts are only for the reader.
import { once } from 'node:events'
import { Parser } from 'tap-parser'
import { spawnProgram } from '../../tools/kafka/programs.mjs'
import { ROOT, heading } from './prepare.mjs'

export class Suites {
  #results = []

  /** For a runner with no structured report, such as stable cargo. Its own last lines give its counts. */
  run(title, command, cwd = ROOT) {
    return this.#run(title, command, cwd, null)
  }

  /** For a runner that prints the Test Anything Protocol. */
  runTap(title, command, cwd = ROOT) {
    return this.#run(title, command, cwd, new Parser())
  }

  async #run(title, [program, ...args], cwd, tap) {
    heading(title)
    const startedAt = Date.now()
    const tests = []
    const child = spawnProgram(program, args, { cwd, stdio: ['ignore', tap ? 'pipe' : 'inherit', 'inherit'] })
    if (tap) {
      child.stdout.pipe(tap.on('assert', (test) => tests.push(test)))
      child.stdout.pipe(process.stdout)
    }
    const [code, signal] = await once(child, 'close')

    const ran = tests.filter(({ skip, todo }) => !skip && !todo)
    const failures = ran.filter(({ ok }) => !ok).map(({ name }) => name)
    const passed = ran.length - failures.length
    if (code !== 0 && failures.length === 0) failures.push(`${title} ended with ${signal ?? `code ${code}`}`)
    const seconds = Math.round((Date.now() - startedAt) / 1000)
    this.#results.push({ title, seconds, failures, passed, skipped: tests.length - ran.length })
  }

  /** Ends the output with the line "N passed, N failed", and returns whether every suite passed. */
  report() {
    heading('Results')
    const total = { passed: 0, failed: 0, skipped: 0 }
    for (const { title, seconds, failures, passed, skipped } of this.#results) {
      console.log(`${failures.length > 0 ? 'FAILED' : 'ok    '} ${title}, in ${seconds} s`)
      for (const failure of failures) console.log(`         ${failure}`)
      total.passed += passed
      total.failed += failures.length
      total.skipped += skipped
    }
    console.log(`\n${total.passed} passed, ${total.failed} failed, ${total.skipped} skipped`)
    return total.failed === 0
  }
}
