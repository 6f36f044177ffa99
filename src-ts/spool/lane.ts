/**
 * Drains one topic, or with transactions all of them, a chunk at a time and for as long as it takes. No chunk is sent
 * until the one before it is in Kafka or set aside, which is what keeps the order.
 *
 * A failure halves the next chunk and a quick success doubles it. That one rule finds the record that Kafka refuses,
 * fits the chunk to a slow link, and keeps a stuck topic from holding much memory.
 */
import type { Logger, WireProducer } from '../../index.js'
import { retryBackoffMs } from '../common/backoff.js'
import { messageOf } from '../common/errors.js'
import type { Refusal } from './contract.js'
import type { Courier } from './courier.js'
import type { HomeCluster } from './home-cluster.js'
import type { StoredRecord } from './record.js'
import { refusalOf } from './refusals.js'
import { recordsOf, type Store } from './store.js'

/** A lane starts small, so that a process which crashes soon after each start repeats little, and still gets on. */
const FIRST_CHUNK_RECORDS = 256
const MAX_CHUNK_RECORDS = 4096
const FIRST_BACKOFF_MS = 100
/** A chunk that took longer may not fit `requestTimeout` at twice the size. */
const QUICK_MS = 5000
/** The first attempts of a service that is still connecting are not worth a line in the log. */
const FAILURES_TO_WARN = 5

interface Chunk {
  records: StoredRecord[]
  hasMore: boolean
}

export interface LaneOptions {
  producer: Pick<WireProducer, 'cluster'>
  store: Store
  home: HomeCluster
  logger: Logger
  /** The most that one chunk may hold just now. */
  chunkBytes(): number
  isStopping(): boolean
  /** Ends early when the spool closes. */
  sleep(delayMs: number): Promise<void>
}

export class Lane {
  /** Why the last attempt failed. Null after one that did not. */
  error: string | null = null
  /** Records may have been stored since the last read began. */
  hasNews = true
  readonly #options: LaneOptions
  readonly #topic: string | null
  readonly #courier: Courier
  #chunkRecords = FIRST_CHUNK_RECORDS
  #failures = 0
  /** The next chunk, which is read while the present one is sent. */
  #ahead: Promise<Chunk> | null = null

  constructor(options: LaneOptions, topic: string | null, courier: Courier) {
    this.#options = options
    this.#topic = topic
    this.#courier = courier
  }

  /** Never rejects. `onEnd` is called in the step that finds nothing left, so that no news can fall in between. */
  async run(onEnd: () => void): Promise<void> {
    const { store, isStopping } = this.#options
    while (this.hasNews && !isStopping() && store.failure === null) {
      try {
        await this.#step()
      } catch (error) {
        this.hasNews = true
        await this.#backOff(error)
      }
    }
    // What Kafka has just acknowledged would otherwise be sent again after the next start.
    if (isStopping() && this.#courier.hasAcknowledged) await this.#courier.settle().catch(() => {})
    onEnd()
  }

  async #step(): Promise<void> {
    const { records, hasMore } = await (this.#ahead ?? this.#readFromStart())
    this.#ahead = null
    if (records.length === 0 || this.#options.isStopping()) return
    this.hasNews = true
    if (hasMore) (this.#ahead = this.#read(records[records.length - 1].seq)).catch(() => {})
    const startedAtMs = performance.now()
    try {
      await this.#courier.deliver(records)
      if (performance.now() - startedAtMs < QUICK_MS) {
        this.#chunkRecords = Math.min(2 * this.#chunkRecords, MAX_CHUNK_RECORDS)
      }
    } catch (error) {
      this.#ahead = null
      this.#chunkRecords = Math.ceil(records.length / 2)
      const refusal = refusalOf(error)
      if (refusal === null) throw error
      await this.#setAside(this.#culprits(records, refusal), refusal)
    }
    this.error = null
    this.#failures = 0
  }

  async #readFromStart(): Promise<Chunk> {
    await this.#courier.settle()
    // A chunk that could not be sent is not worth reading.
    return this.#options.home.whenThere(() => {
      this.hasNews = false
      return this.#read(0)
    })
  }

  async #read(afterSeq: number): Promise<Chunk> {
    const { store, chunkBytes } = this.#options
    const limits = { recordCount: this.#chunkRecords, sizeBytes: chunkBytes() }
    const rows = await store.ask('read', this.#topic, afterSeq, limits)
    return { records: recordsOf(rows), hasMore: rows.isCut }
  }

  /** None, where only smaller chunks can tell. */
  #culprits(records: StoredRecord[], { type }: Refusal): StoredRecord[] {
    if (records.length === 1) return records
    if (type !== 'unknown-partition') return []
    // The producer waits for a missing partition for seconds, which is too slow to find these by halving.
    const cluster = this.#options.producer.cluster()
    return records.filter(({ topic, partition }) => {
      const { length } = cluster.partitionsForTopic(topic)
      return length > 0 && partition !== null && partition >= length
    })
  }

  async #setAside(records: StoredRecord[], refusal: Refusal): Promise<void> {
    if (records.length === 0) return
    const { store, logger } = this.#options
    const seqs = records.map(({ seq }) => seq)
    await store.ask('setAside', seqs, refusal)
    const [{ topic, id }] = records
    const facts = { topic, id: String(id), count: records.length, error: refusal.type }
    logger.error('The spool has set aside what Kafka will not take: see listSetAside()', facts)
  }

  async #backOff(error: unknown): Promise<void> {
    const { logger, sleep } = this.#options
    this.#ahead = null
    this.error = messageOf(error)
    if (++this.#failures === FAILURES_TO_WARN) {
      logger.warn('The spool cannot deliver, and keeps trying', { topic: this.#topic, error: this.error })
    }
    await sleep(retryBackoffMs(FIRST_BACKOFF_MS, this.#failures, Math.random))
  }
}
