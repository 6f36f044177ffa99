/** What the application asked for and what it was told, and the checks that can be made as each call settles. */
import type { MessageResult, SendFailure } from '../../../index.js'
import type { VirtualWorld } from '../../support/virtual-world.js'
import type { Plan } from './plan.js'

export interface Entry {
  /** Rises in call order, and is written into the record. */
  id: number
  call: Call
  topic: string
  key: string | null
  value: string | null
  headers: [name: string, value: string][]
  /** What the tracer and the interceptor have put after `headers`. */
  addedHeaders: Map<string, string>
  timestamp: number | undefined
  /** Where it has to go, if the application decided that. */
  partition: number | undefined
  /** What the custom partitioner returned for it. */
  chosenPartition?: number
  flaw: Flaw | undefined
  told: Pick<MessageResult, 'outcome' | 'partition' | 'offset'> | null
}

export type Flaw = 'invalid' | 'oversized' | 'keyless' | 'future' | 'no-partition' | 'unserializable' | 'unmaskable'

/** The flaws for which the producer itself must refuse the whole call. */
export const STOPS_CALL: (Flaw | undefined)[] = ['invalid', 'unserializable', 'unmaskable']

export interface Session {
  startMs: number
  clusterId: string | null
}

export interface Call {
  id: number
  session: Session
  /** A `silent write` has no callback. */
  method: 'send' | 'sendBatch' | 'produce' | 'write' | 'silent write' | 'stream'
  timeoutMs?: number
  /** A stream's message that it took only after later calls were made, among which it then has no fixed place. */
  wasOvertaken?: boolean
  /** The call whose hook made this one, before that call had returned. Which of the two comes first is left open. */
  nestedIn: Call | null
  entries: Entry[]
  acks: number
  compression: number
  transaction: TransactionEntry | null
  /** The application itself gave it a reason to fail. */
  mayFail: boolean
  startMs: number
  settled: { atMs: number; event: number; order: number } | null
  error: SendFailure | null
  /** What `send` and `sendBatch` resolved with. */
  reply: { topicName: string; partition: number; baseOffset?: string }[] | null
}

/** Whether the application hears of this call by itself. */
export function isAnswered({ method }: Call): boolean {
  return method !== 'stream' && method !== 'silent write'
}

export interface TransactionEntry {
  id: number
  calls: Call[]
  startMs: number
  endMs: number
  offsets: 'none' | 'asked' | 'sent'
  told: 'not-committed' | 'unknown' | 'committed'
  mayFail: boolean
}

/** Timers round up to a millisecond, and a deadline can hang on a few of them. */
const SLACK_MS = 10
/** A producer cannot tell when a stall began, only when it last read the clock. */
const UNSEEN_BEFORE_STALL_MS = 500

export class Ledger {
  readonly entries: Entry[] = []
  readonly calls: Call[] = []
  /** The messages of each stream. */
  readonly streams: Entry[][] = []
  readonly transactions: TransactionEntry[] = []
  readonly violations: string[] = []
  /** How often each thing happened, to show that the runs reach what they are meant to. */
  readonly counts = new Map<string, number>()
  /** Descriptions of whatever has not settled. */
  readonly pending = new Set<{ what: string }>()
  private settledCount = 0
  private stalledMs = 0

  constructor(
    private readonly world: VirtualWorld,
    private readonly plan: Plan,
    private readonly print: ((line: string) => void) | undefined,
  ) {}

  trace(describe: () => string): void {
    this.print?.(`${this.world.nowMs.toFixed(2).padStart(10)}  ${describe()}`)
  }

  count(what: string, times = 1): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + times)
  }

  violation(rule: string, detail: string): void {
    this.violations.push(`${rule}: ${detail}`)
    this.trace(() => `VIOLATION ${rule}: ${detail}`)
  }

  stall(ms: number): void {
    this.stalledMs += ms + UNSEEN_BEFORE_STALL_MS
    this.world.stall(ms)
  }

  /** Starts a wait that must end within the bound, stalls aside. Returns the function that ends it. */
  expectWithin(what: string, boundMs: number): () => void {
    const wait = { what }
    const startMs = this.world.nowMs - this.stalledMs
    this.pending.add(wait)
    return () => {
      if (!this.pending.delete(wait)) this.violation('settles once', `${what} settled again`)
      const tookMs = this.world.nowMs - this.stalledMs - startMs
      if (tookMs > boundMs + SLACK_MS) this.violation('settles in time', `${what} took ${tookMs} ms of ${boundMs}`)
    }
  }

  /** Runs one of the producer's other methods. Resolves with its error, or with null. */
  async attempt(what: string, boundMs: number, method: () => Promise<unknown>): Promise<SendFailure | null> {
    this.trace(() => `app    ${what}`)
    const end = this.expectWithin(what, boundMs)
    const error = await method().then(
      () => null,
      (thrown: SendFailure) => thrown,
    )
    end()
    this.trace(() => `app    ${what} ${error ? `failed: ${describeError(error)}` : 'resolved'}`)
    return error
  }

  /** By itself, for a call that is not answered. */
  enter(call: Call): void {
    this.calls.push(call)
    call.transaction?.calls.push(call)
    this.trace(() => `app    ${describeCall(call)}`)
  }

  /** Returns the function to call when it settles, after `told` or `reply` has been filled in for a success. */
  open(call: Call): (error: SendFailure | null) => void {
    const { maxBlockMs, deliveryTimeoutMs } = this.plan.options
    const end = this.expectWithin(
      `call ${call.id}`,
      Math.min(maxBlockMs + deliveryTimeoutMs, call.timeoutMs ?? Infinity),
    )
    this.enter(call)
    return (error) => {
      end()
      call.settled = { atMs: this.world.nowMs, event: this.world.loop.eventCount, order: this.settledCount++ }
      call.error = error
      if (error) this.failed(call, error)
      else this.succeeded(call)
      for (const { told } of call.entries) this.count(`record ${told?.outcome}`)
      const fates = () => call.entries.map(({ id, told }) => `#${id}=${Object.values(told ?? {}).join('/')}`).join(' ')
      this.trace(() => `app    call ${call.id} ${error ? `failed: ${describeError(error)}` : 'resolved'} ${fates()}`)
    }
  }

  /** For `flush` and `disconnect`. Returns the check that the calls made until now have settled. */
  expectSettled(what: string): () => void {
    const open = this.calls.filter((call) => !call.settled && isAnswered(call))
    return () => {
      const late = open.find((call) => !call.settled)
      if (late) this.violation('waits for earlier calls', `${what} resolved before call ${late.id} settled`)
    }
  }

  /** Where the cluster takes no sequences, even a passing fault can leave a batch that must not be sent again. */
  cannotRetry({ reason }: SendFailure): boolean {
    const { hasPassingFaults, refusesProducerIds, hasOldFormat } = this.plan
    return reason === 'not-deduplicated' && hasPassingFaults && (refusesProducerIds || hasOldFormat)
  }

  private succeeded(call: Call): void {
    for (const entry of call.entries) entry.told ??= { outcome: 'written' }
    const bad = call.entries.find(({ flaw }) => STOPS_CALL.includes(flaw))
    if (bad) this.violation('bad input is refused', `call ${call.id} resolved with the ${bad.flaw} #${bad.id}`)
  }

  private failed(call: Call, error: SendFailure): void {
    this.count(`reason ${error.reason ?? 'none'}`)
    if (this.plan.calm && !call.mayFail && !call.transaction?.mayFail && !this.cannotRetry(error)) {
      this.violation('no failure without a cause', `call ${call.id}: ${describeError(error)}`)
    }
    const isTimeout = error.reason === 'aborted' && (error.cause as Error)?.name === 'TimeoutError'
    if (isTimeout && !(this.world.nowMs - call.startMs >= call.timeoutMs! - 1)) {
      this.violation('a call gets its time', `call ${call.id} had ${call.timeoutMs} ms: ${describeError(error)}`)
    }
    if (isTimeout) this.count('call timed out')
    const results = error.results ?? []
    const seen = new Map<string, number>()
    for (const entry of call.entries) {
      const index = seen.get(entry.topic) ?? 0
      seen.set(entry.topic, index + 1)
      const result = results.find((one) => one.topic === entry.topic && one.index === index)
      const { outcome, partition, offset } = result ?? {}
      if (outcome) entry.told = { outcome, partition, offset }
      else this.violation('a failure describes every message', `#${entry.id} of call ${call.id}: ${error.stack}`)
    }
    const has = (outcome: string) => results.some((result) => result.outcome === outcome)
    const summary = has('written') ? 'partial' : has('unknown') ? 'unknown' : 'not-written'
    if (error.outcome !== summary) {
      this.violation('outcome agrees with results', `call ${call.id} says ${error.outcome}, its results ${summary}`)
    }
  }
}

export function describeError(error: SendFailure): string {
  return `[${error.outcome ?? '-'}, ${error.reason ?? '-'}] ${error.message}`
}

function describeCall({ id, method, acks, compression, transaction, entries, timeoutMs }: Call): string {
  const records = entries.map(
    (entry) => `#${entry.id}>${entry.topic}${entry.partition ?? ''}${entry.flaw ? `(${entry.flaw})` : ''}`,
  )
  const within = transaction ? ` in transaction ${transaction.id}` : ''
  return `call ${id} ${method}${within} acks=${acks} codec=${compression}${timeoutMs ? ` timeoutMs=${timeoutMs}` : ''} ${records.join(' ')}`
}
