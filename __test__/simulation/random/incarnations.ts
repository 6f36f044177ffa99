/**
 * The clusters that have stood behind the brokers' addresses, one after another. Each has its own logs and hands out
 * its own producer ids, from the same first one. A wiped cluster keeps the id of the one before it.
 */
import type { ScriptedCluster } from '../../../src-ts/testing/cluster.js'
import type { GroupOffsets } from '../../../src-ts/testing/group-offsets.js'
import type { PartitionLog } from '../../../src-ts/testing/partition-log.js'

export interface Incarnation {
  index: number
  clusterId: string
  sinceMs: number
  /** When its cluster id last came to stand behind the addresses. Offsets from before are another cluster's. */
  idSinceMs: number
  offsets: GroupOffsets
  /** Nothing in its handshake or metadata tells it from the one before: the same cluster id, and no topic ids. */
  isLookalike: boolean
}

const FIRST_METADATA_WITH_TOPIC_IDS = 10

export class Incarnations {
  readonly all: Incarnation[] = []
  current: Incarnation
  #idSinceMs = 0
  readonly #cluster: ScriptedCluster
  /** Has no entry for a log that the current incarnation made since it began or came back. */
  readonly #owners = new Map<PartitionLog, Incarnation>()

  constructor(cluster: ScriptedCluster) {
    this.#cluster = cluster
    this.current = this.#add(false)
  }

  of(log: PartitionLog): Incarnation {
    return this.#owners.get(log) ?? this.current
  }

  /** While markers are being written, the logs do not yet show a commit that its producer has been told of. */
  get isSettled(): boolean {
    return [...this.#cluster.coordinator.transactions.values()].every(({ state }) => state !== 'ending')
  }

  /** Returns the function that brings the present cluster back, with its logs and all that it knew. */
  wipe(clusterId = this.current.clusterId): () => void {
    const cluster = this.#cluster
    const [earlier, topics, { coordinator }] = [this.current, [...cluster.topics.values()], cluster]
    const hasTopicIds = cluster.behaviour.maxVersions.Metadata >= FIRST_METADATA_WITH_TOPIC_IDS
    this.#leave(clusterId)
    this.current = this.#add(clusterId === earlier.clusterId && !hasTopicIds)

    return () => {
      this.#leave(earlier.clusterId)
      this.current = earlier
      Object.assign(cluster, { coordinator, offsets: earlier.offsets })
      for (const topic of topics) {
        cluster.deletedTopics.splice(cluster.deletedTopics.indexOf(topic), 1)
        // The faults that came and went meanwhile reached only the other cluster's topics.
        Object.assign(topic.config, cluster.topic(topic.name).config)
        cluster.topics.set(topic.name, topic)
        for (const { index } of topic.partitions) cluster.moveLeader(topic.name, index)
      }
    }
  }

  #leave(nextClusterId: string): void {
    const cluster = this.#cluster
    for (const { partitions } of [...cluster.deletedTopics, ...cluster.topics.values()]) {
      for (const log of partitions) this.#owners.set(log, this.of(log))
    }
    if (nextClusterId !== cluster.clusterId) this.#idSinceMs = cluster.clock.monotonicMs()
    cluster.wipe(nextClusterId)
  }

  #add(isLookalike: boolean): Incarnation {
    const { clusterId, offsets, clock } = this.#cluster
    this.all.push({
      index: this.all.length,
      clusterId,
      sinceMs: clock.monotonicMs(),
      idSinceMs: this.#idSinceMs,
      offsets,
      isLookalike,
    })
    return this.all.at(-1)!
  }
}
