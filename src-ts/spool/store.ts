/** The file as the user's thread sees it: each operation of worker.ts as a promise, and the latest totals. */
import { join } from 'node:path'
import { Worker } from 'node:worker_threads'
import type { Parcel, Operations, Reply, Request, Rows, Totals } from './contract.js'
import { closedError, SpoolError } from './errors.js'
import { readRecord, splitRecords, type StoredRecord } from './record.js'

/** Left alone, V8 lets a busy thread's garbage grow to over 100 MiB before it collects any. */
const RESOURCE_LIMITS = { maxYoungGenerationSizeMb: 12 }

export function recordsOf({ bytes, seqs, topics }: Rows): StoredRecord[] {
  return splitRecords(Buffer.from(bytes)).map((record, index) => readRecord(record, seqs[index], topics[index]))
}

export class Store {
  totals: Totals = { depth: 0, setAside: 0, bytes: 0, lastSeq: 0, oldest: null }
  /** Once set, every operation rejects with it: the file is closed or damaged, or its thread has died. */
  failure: SpoolError | null = null
  /** Called when the totals may have changed, and when `failure` is set. */
  onChange: () => void = () => {}
  readonly #worker: Worker
  readonly #asked: { resolve(result: never): void; reject(error: Error): void }[] = []

  constructor() {
    // The process's own flags can preload a tracer into the thread, or keep the thread from starting at all.
    this.#worker = new Worker(join(__dirname, 'worker.js'), {
      execArgv: ['--no-warnings'],
      env: {},
      resourceLimits: RESOURCE_LIMITS,
    })
    this.#worker.on('message', (reply: Reply) => this.#answered(reply))
    this.#worker.on('error', ({ message, code }: NodeJS.ErrnoException) => {
      const advice = code === 'MODULE_NOT_FOUND' ? '. If you bundle your program, mark kafkawire as external' : ''
      const failure = new SpoolError('io', `The spool's thread failed: ${message}${advice}`)
      for (const { reject } of this.#asked.splice(0)) reject(failure)
      this.#fail(failure)
    })
  }

  ask<Name extends keyof Operations>(
    name: Name,
    ...args: Parameters<Operations[Name]>
  ): Promise<ReturnType<Operations[Name]>> {
    if (this.failure !== null) return Promise.reject(this.failure)
    return new Promise((resolve, reject) => {
      this.#worker.postMessage({ name, args } satisfies Request, name === 'append' ? [(args[0] as Parcel).bytes] : [])
      this.#asked.push({ resolve, reject })
    })
  }

  /** Operations that were asked for before are done first. A close that fails loses nothing: the log stays. */
  async close(): Promise<void> {
    const closed = this.ask('close').catch(() => {})
    this.#fail(closedError())
    await closed
    await this.#worker.terminate()
    for (const { reject } of this.#asked.splice(0)) reject(closedError())
  }

  #answered(reply: Reply): void {
    const asked = this.#asked.shift()
    if ('reason' in reply) {
      const error = new SpoolError(reply.reason, reply.message)
      if (error.reason === 'damaged') this.#fail(error)
      return asked?.reject(error)
    }
    this.totals = reply.totals
    asked?.resolve(reply.result as never)
    this.onChange()
  }

  #fail(failure: SpoolError): void {
    this.failure ??= failure
    this.onChange()
  }
}
