/**
 * Keeps the file's records for the cluster that it first met. The producer does the same, but only from one
 * `connect()` to its `disconnect()`, and a file outlives both.
 */
import type { WireProducer } from '../../index.js'
import { SpoolError } from './errors.js'
import type { Store } from './store.js'

type Producer = Pick<WireProducer, 'cluster' | 'options'>

export class HomeCluster {
  readonly #producer: Producer
  readonly #store: Store
  #id: string | null

  constructor(producer: Producer, store: Store, id: string | null) {
    this.#producer = producer
    this.#store = store
    this.#id = id
  }

  /** A producer that names its cluster settles the matter before any broker answers, unless records are for another. */
  async applyPin(): Promise<void> {
    const pinned = this.#producer.options.clusterId
    if (pinned === null || pinned === 'any' || pinned === this.#id) return
    const { depth, setAside } = this.#store.totals
    if (this.#id !== null && depth + setAside > 0) throw this.#otherCluster(pinned)
    await this.#remember(pinned)
  }

  /** Calls `work` in the very step that finds the producer at the file's cluster, and rejects if it is not there. */
  async whenThere<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    for (;;) {
      const { isBootstrap, clusterId } = this.#producer.cluster()
      if (isBootstrap) throw new Error('The producer has not reached a broker yet')
      if (clusterId === this.#id) return work()
      if (this.#id !== null && this.#producer.options.clusterId !== 'any') throw this.#otherCluster(clusterId)
      if (clusterId === null) return work()
      await this.#remember(clusterId)
    }
  }

  async #remember(clusterId: string): Promise<void> {
    await this.#store.ask('rememberCluster', clusterId)
    this.#id = clusterId
  }

  #otherCluster(clusterId: string | null): SpoolError {
    const facts = `The spool's records are for the cluster ${this.#id}, and the producer's cluster is ${clusterId}`
    const advice = `Check "brokers", or give the producer clusterId: 'any' to send them there`
    return new SpoolError('other-cluster', `${facts}. They are kept. ${advice}`)
  }
}
