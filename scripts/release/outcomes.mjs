// The account that ends a rehearsal: what passed, what failed, and what was skipped and why.
import { MissingPrerequisite } from '../../tools/kafka/programs.mjs'
import { heading } from '../lib/prepare.mjs'

export class Outcomes {
  #outcomes = []

  /** `check` resolves to what it showed. A missing prerequisite skips it, and any other error fails it. */
  async attempt(title, check) {
    heading(title)
    try {
      this.#note('ok', title, await check())
    } catch (error) {
      this.#note(error instanceof MissingPrerequisite ? 'SKIPPED' : 'FAILED', title, error.message)
    }
    console.log(this.#outcomes.at(-1).detail)
  }

  skip(title, reason) {
    this.#note('SKIPPED', title, reason)
  }

  #note(verdict, title, detail) {
    this.#outcomes.push({ verdict, title, detail })
  }

  /** Returns true if something passed and nothing failed. */
  report() {
    heading('Results')
    for (const { verdict, title, detail } of this.#outcomes) {
      console.log(`${verdict.padEnd(7)} ${title}: ${detail.split('\n')[0]}`)
    }
    const count = (wanted) => this.#outcomes.filter(({ verdict }) => verdict === wanted).length
    console.log(`\n${count('ok')} passed, ${count('FAILED')} failed, ${count('SKIPPED')} skipped`)
    return count('ok') > 0 && count('FAILED') === 0
  }
}
