/**
 * Remembers which cluster the producer writes to. An address can come to lead to another cluster, as when a DNS name
 * is moved or a port is reused, and records that follow it are lost to their readers. So another cluster is refused,
 * unless the "clusterId" option is 'any'.
 */
import type { ClusterMismatch, Logger } from '../../index.js'
import { KafkaJSConnectionError } from '../common/errors.js'
import type { MetadataResponse } from '../protocol/messages.js'
import type { NetworkOptions } from './contract.js'
import type { Seed } from './seeds.js'

/** With 'any': long enough for a broker to restart, and short enough for records to be delivered after a planned move. */
const PATIENCE_MS = 30_000

type Options = Pick<NetworkOptions, 'clusterId' | 'nowMs' | 'onClusterReplaced'>

export class KnownCluster {
  readonly #logger: Logger
  readonly #options: Options
  #id: string | null
  #brokers: readonly Seed[] = []
  /** Set from when another cluster answers until the known cluster does. */
  #other: { id: string; broker: string; sinceMs: number } | null = null

  constructor(logger: Logger, options: Options) {
    this.#logger = logger
    this.#options = options
    this.#id = options.clusterId === 'any' ? null : options.clusterId
  }

  get hasId(): boolean {
    return this.#id !== null
  }

  get mismatch(): ClusterMismatch | null {
    return this.#other && { expected: this.#id as string, found: this.#other.id, broker: this.#other.broker }
  }

  /** The mismatch in words, with what to do about it. */
  get obstacle(): string | null {
    return this.#other && `${this.#facts()}. ${this.#advice()}`
  }

  /** Where else to look while the cluster is missing, since all of the `brokers` option may lead to the other cluster. */
  get extraSeeds(): readonly Seed[] {
    return this.#other === null ? [] : this.#brokers
  }

  /** Judges a Metadata reply from the address `broker`. Returns the error for a reply that must not be used. */
  check({ clusterId, brokers }: MetadataResponse, broker: string): Error | null {
    if (!clusterId || brokers.length === 0) return null
    if (this.#id !== null && clusterId !== this.#id) {
      const nowMs = this.#options.nowMs()
      const { sinceMs } = (this.#other = { id: clusterId, broker, sinceMs: this.#other?.sinceMs ?? nowMs })
      const isReplaced = this.#brokers.every((old) => brokers.some((b) => b.host === old.host && b.port === old.port))
      const follows = this.#options.clusterId === 'any' && (isReplaced || nowMs - sinceMs >= PATIENCE_MS)
      if (!follows) return new KafkaJSConnectionError(`Connection error: ${this.obstacle}`, { broker })
      const extra = { broker, clusterId, previousClusterId: this.#id }
      this.#logger.warn(`${this.#facts()}. From now on records go to ${clusterId}, as "clusterId": 'any' allows`, extra)
      this.#options.onClusterReplaced()
    }
    this.#id = clusterId
    this.#brokers = brokers.map(({ host, port }) => ({ host, port }))
    this.#other = null
    return null
  }

  #facts(): string {
    return `${this.#other?.broker} now leads to the cluster ${this.#other?.id}, not to ${this.#id}`
  }

  #advice(): string {
    const { clusterId } = this.#options
    if (clusterId === 'any') return `Looking for ${this.#id} for up to ${PATIENCE_MS} ms before following`
    if (clusterId !== null) return 'Nothing is sent there: check the "brokers" and "clusterId" options'
    return (
      'Nothing is sent there. If you have recreated a development cluster, restart this program, or call disconnect() ' +
      `and connect(), or give the producer "clusterId": 'any'. Otherwise check where "brokers" leads`
    )
  }
}
