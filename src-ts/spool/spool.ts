/** The object that `openSpool` resolves with. As with a producer, none of its methods uses `this`. */
import type { WireProducer } from '../../index.js'
import type { SetAsideRecord, Spool, SpoolStatus } from '../../types/spool.js'
import { openSpools } from '../common/open-spools.js'
import { realTimers } from '../common/real-timers.js'
import { checkId, readCloseOptions, readSignal } from './arguments.js'
import type { Opened } from './contract.js'
import { Drain } from './drain.js'
import { closedError } from './errors.js'
import { HomeCluster } from './home-cluster.js'
import { Intake } from './intake.js'
import { recordsOf, Store } from './store.js'

/** What a producer allows by default, as `maxBlockMs`. */
const SERIALIZER_MS = 60_000
const PAGE = { recordCount: 256, sizeBytes: 1_000_000 }

type Producer = WireProducer<unknown, unknown>

export async function createSpool(
  producer: Producer,
  path: string,
  maxBytes: number,
): Promise<Spool<unknown, unknown>> {
  const store = new Store()
  try {
    const opened = await store.ask('open', path, maxBytes)
    const home = new HomeCluster(producer, store, opened.clusterId)
    await home.applyPin()
    // Without transactions the records in doubt are sent again, and their numbers may later be given to others.
    if (opened.doubt !== null && producer.options.transactionalId === null) await store.ask('resolveDoubt', false)
    return start({ producer, path, maxBytes, store, home, opened })
  } catch (error) {
    await store.close()
    throw error
  }
}

interface Parts {
  producer: Producer
  path: string
  maxBytes: number
  store: Store
  home: HomeCluster
  opened: Opened
}

function start({ producer, path, maxBytes, store, home, opened }: Parts): Spool<unknown, unknown> {
  if (producer.options.transactionalId !== null && openSpools.of(producer).length > 0) {
    throw new TypeError(
      'This producer already has a spool. Each spool needs its own "transactionalId" for its position',
    )
  }
  const leave = openSpools.enter({ producer, path, status })
  const drain = new Drain(producer, store, home, opened)
  const intake = new Intake({ store, maxBytes, serializerMs: SERIALIZER_MS, onStored: (topic) => drain.wake(topic) })
  /** One for each `drained()` that waits. */
  const watchers = new Set<() => void>()
  let closing: Promise<void> | null = null

  store.onChange = () => {
    for (const watcher of watchers) watcher()
    if (store.failure === null || store.failure.reason === 'closed') return
    store.onChange = () => {}
    producer.logger().error('The spool has stopped', { error: store.failure.message })
  }

  function checkOpen(): void {
    if (closing !== null) throw closedError()
    if (store.failure !== null) throw store.failure
  }

  function status(): SpoolStatus {
    const { depth, bytes, setAside, oldest } = store.totals
    const oldestRecordAgeMs = oldest === null ? 0 : Math.max(0, Date.now() - oldest.addedAtMs)
    const stuck = store.failure === null ? drain.stuck : [{ topic: null, error: store.failure.message }]
    return { depth, bytes, maxBytes, oldestRecordAgeMs, setAside, stuck }
  }

  function drained(given?: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const signal = readSignal(given)
      checkOpen()
      let throughSeq: number | null = null
      function watcher(): void {
        if (throughSeq !== null && (store.totals.oldest?.seq ?? Infinity) > throughSeq) resolve()
        else if (signal?.aborted) reject(signal.reason)
        else if (store.failure !== null) reject(store.failure)
        else return
        watchers.delete(watcher)
        signal?.removeEventListener('abort', watcher)
      }
      watchers.add(watcher)
      signal?.addEventListener('abort', watcher)
      watcher()
      void intake.settled().then(() => {
        throughSeq = store.totals.lastSeq
        watcher()
      })
    })
  }

  async function* listSetAside(): AsyncGenerator<SetAsideRecord> {
    // A record that is retried and refused again during the listing would otherwise keep it going for ever.
    let leftCount = store.totals.setAside
    for (let afterSeq = 0, hasMore = true; hasMore;) {
      checkOpen()
      const rows = await store.ask('readSetAside', afterSeq, PAGE)
      for (const [index, { seq, id, ...record }] of recordsOf(rows).entries()) {
        if (leftCount-- === 0) return
        afterSeq = seq
        yield { id: String(id), ...record, error: rows.refusals[index] }
      }
      hasMore = rows.isCut
    }
  }

  async function close(timeoutMs: number): Promise<void> {
    const cancel = realTimers().set(timeoutMs, () => intake.giveUp(closedError()))
    await Promise.all([intake.settled(), drain.stop(timeoutMs)])
    cancel()
    await store.close()
    leave()
  }

  return {
    add(record) {
      const failure = closing === null ? store.failure : closedError()
      return failure === null ? intake.add(() => producer.encode(record)) : Promise.reject(failure)
    },
    drained,
    status,
    listSetAside,
    async retry(id) {
      checkOpen()
      const topic = await store.ask('retry', checkId(id))
      if (topic !== null) drain.wake(topic)
      return topic !== null
    },
    async discard(id) {
      checkOpen()
      return store.ask('discard', checkId(id))
    },
    async close(given) {
      const timeoutMs = readCloseOptions(given)
      await (closing ??= close(timeoutMs))
    },
  }
}
