/**
 * Runs the system's Kerberos library, through npm's `kerberos`, in a child process. The library takes its keytab and
 * ticket cache only from environment variables, which in the application's process would also decide who its other
 * clients and children sign in as. And a call to a silent KDC cannot be cancelled, but a process can be ended.
 */
import type { ChildProcess } from 'node:child_process'
import { KafkaJSError } from '../common/errors.js'
import { MAX_TIMER_MS } from '../common/times.js'

/** Logins come in bursts. Within one, the process and the tickets that it holds are shared. */
const IDLE_MS = 60_000
/** Set in the child. A single-file executable ignores `-e` and runs its application, which must not start another. */
export const CHILD_MARK = 'KAFKAWIRE_KERBEROS_CHILD'

/** Text and not a file, so that it survives bundling. `login` numbers a security context, and `close` frees it. */
const PROGRAM = `
const contexts = new Map()
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'))
process.on('message', async ({ login, method, args }) => {
  if (method === 'close') return contexts.delete(login)
  try {
    if (method === 'open') contexts.set(login, await require(process.argv[1]).initializeClient(...args))
    const context = contexts.get(login)
    const token = method === 'open' ? '' : await context[method](...args)
    process.send({ login, token: token ?? '', isComplete: context.contextComplete })
  } catch (error) {
    process.send({ login, error: error.message })
  }
})`

export interface GssResult {
  /** In base64, as the library takes and gives all bytes. */
  token: string
  /** Whether the broker has proved who it is. */
  isComplete: boolean
}

/** Calls the library for one login, one call at a time. A plain `Error` holds the library's own words. */
export type GssCall = (method: 'open' | 'step' | 'unwrap' | 'wrap', ...args: unknown[]) => Promise<GssResult>

type Answer = GssResult & { login: number; error?: string }

/** One child process, and the calls that await its answers, by login. */
interface Helper {
  child: ChildProcess
  waiting: Map<number, { resolve(result: GssResult): void; reject(error: Error): void }>
  idleTimer: NodeJS.Timeout
  /** Why the process has ended. */
  failure: Error | null
}

export class GssProcess {
  readonly #libraryPath: string
  readonly #environment: NodeJS.ProcessEnv
  readonly #timeoutMs: number
  #helper: Helper | null = null
  #logins = 0

  constructor(libraryPath: string, environment: NodeJS.ProcessEnv, timeoutMs: number) {
    this.#libraryPath = libraryPath
    this.#environment = environment
    this.#timeoutMs = timeoutMs
  }

  /** Gives `work` a security context of its own, and frees that afterwards. */
  async withContext(work: (call: GssCall) => Promise<void>): Promise<void> {
    if (this.#helper?.failure !== null) this.#helper = this.#start()
    const [helper, login] = [this.#helper, ++this.#logins]
    try {
      await work((method, ...args) => this.#call(helper, { login, method, args }))
    } finally {
      if (helper.failure === null) helper.child.send({ login, method: 'close' })
    }
  }

  /** Only this timer keeps the application alive, so an idle child never does. */
  #call(helper: Helper, request: { login: number; method: string; args: unknown[] }): Promise<GssResult> {
    if (helper.failure !== null) return Promise.reject(helper.failure)
    const problem = `gave no answer within ${this.#timeoutMs} ms. Check that the KDC can be reached`
    const timer = setTimeout(() => end(helper, problem), this.#timeoutMs)
    helper.idleTimer.refresh()
    return new Promise<GssResult>((resolve, reject) => {
      helper.waiting.set(request.login, { resolve, reject })
      helper.child.send(request)
    }).finally(() => {
      clearTimeout(timer)
      helper.waiting.delete(request.login)
    })
  }

  #start(): Helper {
    const { spawn } = require('node:child_process') as typeof import('node:child_process')
    const env = {
      ...process.env,
      ...this.#environment,
      [CHILD_MARK]: '1',
      ELECTRON_RUN_AS_NODE: '1',
      // The application's tracer or debugger is not for this process.
      NODE_OPTIONS: '',
      // One call at a time, so that logins do not race to refill the ticket cache.
      UV_THREADPOOL_SIZE: '1',
    }
    const child = spawn(process.execPath, ['-e', PROGRAM, this.#libraryPath], {
      env,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      windowsHide: true,
    })
    const idleTimer = setTimeout(
      () => end(helper, 'was idle'),
      Math.min(IDLE_MS + this.#timeoutMs, MAX_TIMER_MS),
    ).unref()
    const helper: Helper = { child, waiting: new Map(), idleTimer, failure: null }
    child.on('message', ({ login, error, ...result }: Answer) => {
      const call = helper.waiting.get(login)
      if (error === undefined) call?.resolve(result)
      else call?.reject(new Error(error))
    })
    child.on('error', (error) => end(helper, `could not be used: ${error.message}`))
    child.on('exit', (code, signal) => end(helper, `ended with ${signal ?? `code ${code}`}`))
    // A process that could not be started, for want of file descriptors, has no channel. Its `error` event follows.
    if (!child.connected) end(helper, 'could not be started')
    child.unref()
    child.channel?.unref()
    return helper
  }
}

function end(helper: Helper, problem: string): void {
  helper.failure ??= new KafkaJSError(`The process that runs Kerberos ${problem}`, { retriable: true })
  clearTimeout(helper.idleTimer)
  if (helper.child.pid !== undefined) helper.child.kill('SIGKILL')
  for (const { reject } of helper.waiting.values()) reject(helper.failure)
}
