/** Keeps a lane running wherever records wait: one for each topic, or a single one where transactions take them all. */
import { setMaxListeners } from 'node:events'
import type { WireProducer } from '../../index.js'
import type { SpoolStatus } from '../../types/spool.js'
import { realTimers } from '../common/real-timers.js'
import { AtLeastOnce } from './at-least-once.js'
import type { Opened } from './contract.js'
import type { Courier, CourierOptions } from './courier.js'
import { ExactlyOnce } from './exactly-once.js'
import type { HomeCluster } from './home-cluster.js'
import { Lane, type LaneOptions } from './lane.js'
import type { Store } from './store.js'

/** Even if all of a chunk goes to one partition, it fits a batch of the size that brokers take by default. */
const MAX_CHUNK_BYTES = 1_000_000
/** What the lanes' chunks share, so that many topics take no more memory than a few. */
const ALL_CHUNKS_BYTES = 8_000_000

export class Drain {
  readonly #options: LaneOptions & CourierOptions
  readonly #isTransactional: boolean
  readonly #transactions: ExactlyOnce
  readonly #lanes = new Map<string | null, { lane: Lane; ended: Promise<void> }>()
  /** Ends each sleep that is under way. */
  readonly #sleepers = new Set<() => void>()
  readonly #sends = new AbortController()
  #isStopping = false

  constructor(producer: WireProducer<unknown, unknown>, store: Store, home: HomeCluster, { topics, doubt }: Opened) {
    setMaxListeners(0, this.#sends.signal)
    this.#options = {
      producer,
      store,
      home,
      logger: producer.logger(),
      signal: this.#sends.signal,
      chunkBytes: () => Math.min(MAX_CHUNK_BYTES, ALL_CHUNKS_BYTES / this.#lanes.size),
      isStopping: () => this.#isStopping,
      sleep: (delayMs) => (this.#isStopping ? Promise.resolve() : this.#sleep(delayMs)),
    }
    this.#isTransactional = producer.options.transactionalId !== null
    this.#transactions = new ExactlyOnce(this.#options, doubt)
    for (const topic of topics) this.wake(topic)
  }

  get stuck(): SpoolStatus['stuck'] {
    return [...this.#lanes].flatMap(([topic, { lane }]) => (lane.error === null ? [] : { topic, error: lane.error }))
  }

  /** The file has new records for this topic. */
  wake(topic: string): void {
    const key = this.#isTransactional ? null : topic
    const running = this.#lanes.get(key)
    if (running !== undefined) running.lane.hasNews = true
    else if (!this.#isStopping && this.#options.store.failure === null) this.#start(key)
  }

  /** Starts no more sends. Those under way get `timeoutMs` to be acknowledged, since cutting one off can repeat it. */
  async stop(timeoutMs: number): Promise<void> {
    this.#isStopping = true
    this.#wakeSleepers()
    const ended = Promise.all(Array.from(this.#lanes.values(), (running) => running.ended))
    const isDown = this.#options.producer.health().status === 'down'
    await Promise.race([ended, this.#sleep(isDown ? 0 : timeoutMs)])
    this.#wakeSleepers()
    this.#sends.abort()
    // An aborted send says at once what it wrote. A transaction can take long to end, and the file knows enough of it.
    await (this.#isTransactional ? this.#transactions.reconnected : ended)
  }

  #start(topic: string | null): void {
    const courier: Courier = topic === null ? this.#transactions : new AtLeastOnce(this.#options)
    const lane = new Lane(this.#options, topic, courier)
    this.#lanes.set(topic, { lane, ended: lane.run(() => this.#lanes.delete(topic)) })
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel()
        this.#sleepers.delete(wake)
        resolve()
      }
      const cancel = realTimers().set(delayMs, wake)
      this.#sleepers.add(wake)
    })
  }

  #wakeSleepers(): void {
    for (const wake of this.#sleepers) wake()
  }
}
