/** A child process that answers each line of input with a line of JSON, and ends when its input closes. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, readdirSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { killAtExit } from '../../tools/kafka/reaper.mjs'

export class LineProcess {
  #name
  #child
  #lines
  #closed

  constructor(name, [program, ...args]) {
    this.#name = name
    this.#child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] })
    killAtExit(this.#child)
    // A process that has died is reported by `read`.
    this.#child.stdin.on('error', () => {})
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]()
    this.#closed = once(this.#child, 'close')
  }

  async read() {
    for (;;) {
      const { value: line, done } = await this.#lines.next()
      if (done) throw new Error(`${this.#name} ended; its output is above.`)
      if (!line.includes('"level"')) return JSON.parse(line)
      // KafkaJS's logger, and ours, write to the same stream.
      console.error(line)
    }
  }

  ask(line = '') {
    this.#child.stdin.write(`${line}\n`)
    return this.read()
  }

  signal(name) {
    this.#child.kill(name)
  }

  /** Of the threads that it has now, to the nanosecond, where a JVM could tell its own only in ticks of 10 ms. */
  cpuSeconds() {
    const folder = `/proc/${this.#child.pid}/task`
    const nanoseconds = readdirSync(folder).map((thread) =>
      parseInt(readFileSync(`${folder}/${thread}/schedstat`, 'utf8')),
    )
    return nanoseconds.reduce((sum, each) => sum + each) / 1e9
  }

  async stop() {
    this.signal('SIGCONT')
    this.#child.stdin.end()
    await this.#closed
  }
}
