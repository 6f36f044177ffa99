/** Calls of `write()` without a callback. The application hears only how many failed, from `flush()` or `disconnect()`. */
import type { SendFailure } from '../../../index.js'
import type { Audit } from './audit.js'
import { describeError, type Call } from './ledger.js'
import { messageOf, reuse } from './records.js'
import type { Scene } from './scene.js'

type Report = SendFailure & { failedCount: number; unknownCount: number }

export class SilentWrites {
  readonly #sceneOf: () => Scene
  readonly #calls: Call[] = []
  /** For each `flush()` and `disconnect()`: how many writes came before it, and how many failures were told by its end. */
  readonly #checkpoints: { what: string; writeCount: number; failedCount: number }[] = []
  #failedCount = 0
  #unknownCount = 0

  constructor(sceneOf: () => Scene) {
    this.#sceneOf = sceneOf
  }

  make(call: Call): Call {
    const scene = this.#sceneOf()
    const [entry] = call.entries
    const message = messageOf(scene, entry)
    this.#calls.push(call)
    scene.ledger.enter(call)
    scene.hooks.during(call, () => scene.producer.write({ topic: entry.topic, ...message, timeoutMs: call.timeoutMs }))
    reuse(message)
    return call
  }

  /** Returns the function to call with that method's error, or with null. */
  expectReport(what: string): (error: SendFailure | null) => void {
    const { ledger, plan } = this.#sceneOf()
    const writeCount = this.#calls.length
    return (error) => {
      if (error?.reason === 'write-failed') {
        ledger.count('silent writes reported')
        this.#failedCount += (error as Report).failedCount
        this.#unknownCount += (error as Report).unknownCount
        const hasCause = this.#calls.some(({ mayFail }) => mayFail) || ledger.cannotRetry(error.cause as SendFailure)
        if (plan.calm && !hasCause) ledger.violation('no failure without a cause', describeError(error))
      } else if (error) ledger.violation(`${what} resolves`, describeError(error))
      this.#checkpoints.push({ what, writeCount, failedCount: this.#failedCount })
    }
  }

  audit({ copies, lost }: Audit): void {
    const { ledger } = this.#sceneOf()
    const isAbsent = ({ entries: [entry] }: Call) => copies[entry.id].length === 0
    const hasFailed = (call: Call) => isAbsent(call) && call.acks !== 0 && !lost.has(call.entries[0])
    for (const { what, writeCount, failedCount } of this.#checkpoints) {
      const absentCount = this.#calls.slice(0, writeCount).filter(hasFailed).length
      if (absentCount <= failedCount) continue
      ledger.violation(
        'every failure is heard of',
        `${absentCount} writes before ${what} are absent, and ${failedCount} were reported`,
      )
    }
    const notWrittenCount = this.#failedCount - this.#unknownCount
    if (notWrittenCount > this.#calls.filter(isAbsent).length) {
      ledger.violation('not-written is absent', `${notWrittenCount} writes without a callback were reported so`)
    }
  }
}
