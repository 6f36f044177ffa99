/**
 * What is known of the cluster, and when to ask again. It touches no socket and reads no clock: it names the next
 * fetch and is told how that ended. Topics are fetched when first used and forgotten when idle, and one topic's error
 * never touches another.
 */
import type { BrokerNode, ClusterSnapshot } from '../../index.js'
import { retryBackoffMs } from '../common/backoff.js'
import type { ProducerSettings, RetryPolicy } from '../common/settings.js'
import { ErrorCode } from '../protocol/error-codes.js'
import type { MetadataResponse } from '../protocol/messages.js'
import { snapshotOf } from './cluster.js'
import { Lookup } from './lookup.js'
import { hasMoved, isRecreated, withPartitions } from './topic.js'
import { TrackedTopic, type Witness } from './tracked-topic.js'

export interface Fetch {
  readonly topics: readonly TrackedTopic[]
  /** A refresh of what is known, as opposed to a lookup on behalf of someone who waits. */
  readonly isUpdate: boolean
  /** Whether records wait for every one of the topics. Only then may the fetch create a topic. */
  readonly isForRecords: boolean
  /** An earlier answer is in doubt, so the brokers are asked in turn, lest a stale one be asked each time. */
  readonly goesInTurn: boolean
}

/** A leader that a Produce reply named (KIP-951). */
export interface LeaderHint {
  readonly partition: number
  readonly leader: BrokerNode
  readonly leaderEpoch: number
}

export interface MetadataOptions {
  settings: Pick<ProducerSettings, 'retry' | 'retryBackoffMs' | 'metadataMaxAgeMs' | 'metadataMaxIdleMs'>
  connectPolicy: RetryPolicy
  random(): number
  /** Drops what others keep of an idle topic. Returns false if some of that has to stay for now. */
  forget(topic: TrackedTopic): boolean
  /** A known topic is gone or has a new id, which is also what a wiped cluster looks like. */
  onTopicLost(): void
}

const REFRESH_AHEAD = 0.9
/** Fruitless updates further apart than this do not add to each other's backoff. */
const PACING_MEMORY_MS = 5000
/** After this many, the broker that is being asked may be one that has stopped learning. */
const FRUITLESS_BEFORE_TURNS = 2
/** So many names that the brokers refused, or that a closed producer used, are kept for `cluster()` and metrics. */
const REMEMBERED_TOPICS = 256

export class ProducerMetadata {
  readonly brokerLookup: Lookup
  clusterId: string | null = null
  updatedAtMs = 0
  /** The network's `lostConnections` when every known topic was last fetched. */
  lostConnectionsAtUpdate = 0
  readonly #options: MetadataOptions
  readonly #topics = new Map<string, TrackedTopic>()
  /** The topics that someone listens for. */
  readonly #awaited = new Set<TrackedTopic>()
  /** No lookup is due before this. */
  #lookupAtMs = Infinity
  /** Names that never had metadata and that nobody waits for now, oldest first. */
  readonly #refused = new Set<TrackedTopic>()
  /** Topics that have batches but no metadata. The last update left them out, since it must not create topics. */
  #missing: TrackedTopic[] = []
  #brokers = new Map<number, BrokerNode>()
  #controllerId = -1
  #snapshot: ClusterSnapshot | null = null
  #fetch: Fetch | null = null
  #wasUpdateLast = false
  #wantsUpdate = false
  #fruitlessUpdates = 0
  #nextUpdateAtMs = 0
  #sweepAtMs = 0

  constructor(options: MetadataOptions) {
    this.#options = options
    this.brokerLookup = new Lookup(options.connectPolicy, options.random)
  }

  get brokers(): ReadonlyMap<number, BrokerNode> {
    return this.#brokers
  }

  get snapshot(): ClusterSnapshot {
    if (this.#snapshot !== null) return this.#snapshot
    const topics = [...this.#topics.values()]
    const refusedWith = (code: number): string[] => topics.filter((t) => t.errorCode === code).map((t) => t.name)
    return (this.#snapshot = snapshotOf({
      clusterId: this.clusterId,
      controllerId: this.#controllerId,
      brokers: this.#brokers,
      topics: new Map(topics.flatMap(({ name, metadata }) => (metadata === null ? [] : [[name, metadata]]))),
      unauthorizedTopics: refusedWith(ErrorCode.TOPIC_AUTHORIZATION_FAILED),
      invalidTopics: refusedWith(ErrorCode.INVALID_TOPIC_EXCEPTION),
    }))
  }

  get knowsAnyTopic(): boolean {
    for (const topic of this.#topics.values()) if (topic.metadata !== null) return true
    return false
  }

  /** The topic, if it has metadata, however old. */
  known(name: string): TrackedTopic | null {
    const topic = this.#topics.get(name)
    return topic?.metadata ? topic : null
  }

  isTracked(name: string): boolean {
    return this.#topics.has(name)
  }

  /** The same object stands for a topic until the topic is forgotten, which none is while in use. */
  track(name: string, nowMs: number): TrackedTopic {
    let topic = this.#topics.get(name)
    if (topic === undefined) {
      topic = new TrackedTopic(name, new Lookup(this.#options.settings.retry, this.#options.random))
      this.#topics.set(name, topic)
    }
    topic.lastUsedMs = nowMs
    return topic
  }

  /** Has the topic fetched, again and again, until the returned function is called. The listener hears of each end. */
  listen(topic: TrackedTopic, listener: () => void): () => void {
    const stop = topic.lookup.listen(listener)
    this.#awaited.add(topic)
    this.#refused.delete(topic)
    this.#lookupAtMs = Math.min(this.#lookupAtMs, topic.lookup.dueAtMs)
    return () => {
      stop()
      if (topic.lookup.isWanted || !this.#awaited.delete(topic)) return
      if (this.#awaited.size === 0) this.#lookupAtMs = Infinity
      if (!topic.wasEverKnown) this.#refused.add(topic)
    }
  }

  /** The topic has batches. */
  touch(topic: TrackedTopic, nowMs: number): void {
    topic.lastUsedMs = nowMs
    if (nowMs >= topic.refreshAtMs && this.#fetch === null) this.#wantsUpdate = true
  }

  requestUpdate(): void {
    this.#wantsUpdate = true
  }

  /** The same, unless an update is under way. */
  requestUpdateOnce(): void {
    if (this.#fetch?.isUpdate !== true) this.#wantsUpdate = true
  }

  /** For a healthy broker's records, which must not wait out a backoff that a stuck partition has caused. */
  endUpdateBackoff(): void {
    this.#nextUpdateAtMs = Math.min(this.#nextUpdateAtMs, this.updatedAtMs)
  }

  /** Applies those of one topic's hints that are news, and returns their leaders. */
  hint(topic: TrackedTopic, hints: readonly LeaderHint[]): BrokerNode[] {
    const { metadata } = topic
    const news = hints.filter(
      ({ partition, leaderEpoch }) => leaderEpoch > (metadata?.partitions[partition]?.leaderEpoch ?? Infinity),
    )
    if (metadata === null || news.length === 0) return []
    const partitions = [...metadata.partitions]
    const leaders = new Map(news.map(({ leader }) => [leader.nodeId, Object.freeze(leader)]))
    for (const { partition, leader, leaderEpoch } of news) {
      partitions[partition] = { ...partitions[partition], leader: leader.nodeId, leaderEpoch }
    }
    topic.metadata = withPartitions(metadata, partitions)
    this.#brokers = new Map([...this.#brokers, ...leaders])
    this.#snapshot = null
    return [...leaders.values()]
  }

  /** When the next fetch may be due; Infinity while one is under way or none is needed. */
  dueAtMs(): number {
    if (this.#fetch !== null) return Infinity
    if (this.#missing.length > 0) return 0
    return Math.min(this.#wantsUpdate ? this.#nextUpdateAtMs : Infinity, this.brokerLookup.dueAtMs, this.#lookupAtMs)
  }

  /** Null if nothing is due after all. When both an update and lookups are, they take turns. */
  startFetch(nowMs: number): Fetch | null {
    const awaited = [...this.#awaited].filter(({ lookup }) => lookup.dueAtMs <= nowMs)
    const looked = [...new Set([...awaited, ...this.#missing.filter((topic) => topic.isInUse)])]
    const isLookupDue = looked.length > 0 || this.brokerLookup.dueAtMs <= nowMs
    const isUpdate = this.#wantsUpdate && this.#nextUpdateAtMs <= nowMs && !(isLookupDue && this.#wasUpdateLast)
    this.#missing = []
    this.#scheduleLookups()
    if (!isUpdate && !isLookupDue) return null

    const topics = isUpdate ? this.#topicsToUpdate(nowMs) : looked
    for (const { lookup } of topics) lookup.begin()
    this.#wasUpdateLast = isUpdate
    if (isUpdate) this.#wantsUpdate = false
    const isForRecords = topics.every((topic) => topic.isInUse)
    const isStuck = isUpdate && this.#fruitlessUpdates > FRUITLESS_BEFORE_TURNS
    const goesInTurn =
      isStuck ||
      topics.some(
        ({ isDisputed, awaitsSecondBroker, lookup }) =>
          isDisputed || awaitsSecondBroker || (lookup.isWanted && lookup.streak > 0),
      )
    return (this.#fetch = { topics, isUpdate, isForRecords, goesInTurn })
  }

  fetched(response: MetadataResponse, witness: Omit<Witness, 'brokers'>, nowMs: number, wallMs: number): void {
    const { metadataMaxAgeMs } = this.#options.settings
    const { topics, isUpdate } = this.#fetch as Fetch
    this.#snapshot = null
    this.updatedAtMs = nowMs
    this.clusterId = response.clusterId
    this.#controllerId = response.controllerId
    const before = this.#brokers
    this.#brokers = new Map(
      response.brokers.map(({ nodeId, host, port, rack }) => [nodeId, Object.freeze({ nodeId, host, port, rack })]),
    )
    this.brokerLookup.end(null, nowMs)

    const reports = new Map(response.topics.map((report) => [report.name, report]))
    const fullWitness = { ...witness, brokers: this.#brokers }
    let broughtNews = false
    for (const topic of topics) {
      const { metadata: last, id: lastId } = topic
      const error = topic.apply(reports.get(topic.name), fullWitness, nowMs)
      if ((last !== null && topic.isMissing) || isRecreated(lastId, topic.id)) this.#options.onTopicLost()
      broughtNews ||= hasMoved(last, topic.metadata) || (topic.isDisputeRipe && witness.reachable.length > 2)
      if (topic.isDisputed && topic.isInUse) this.#wantsUpdate = true
      topic.refreshAtMs = nowMs + metadataMaxAgeMs * REFRESH_AHEAD
      topic.freshUntilWallMs = wallMs + metadataMaxAgeMs
      topic.lookup.end(error, nowMs)
    }
    this.#keepDisputants(before)
    if (isUpdate) this.#pace(broughtNews, nowMs)
    this.#endFetch()
  }

  fetchFailed(error: Error, nowMs: number): void {
    if (this.brokerLookup.dueAtMs <= nowMs) this.brokerLookup.end(error, nowMs)
    // Asking goes on even with nothing to send: only an answer can tell that the cluster is back.
    else this.#wantsUpdate = true
    for (const topic of (this.#fetch as Fetch).topics) {
      // In an outage old metadata serves, so that records wait in batches, where they have far longer.
      topic.makeDoWithOld()
      topic.lookup.end(error, nowMs)
    }
    this.#pace(false, nowMs)
    this.#endFetch()
  }

  /** Forgets topics that have been idle for `metadataMaxIdleMs`. It looks only now and then, and asks for no timer. */
  sweep(nowMs: number): void {
    if (this.#fetch !== null) return
    for (const topic of this.#refused) {
      if (this.#refused.size <= REMEMBERED_TOPICS) break
      this.#refused.delete(topic)
      if (!topic.wasEverKnown && !topic.isInUse) this.#forget(topic)
    }
    if (nowMs < this.#sweepAtMs) return
    this.#sweepAtMs = nowMs + Math.max(this.#options.settings.metadataMaxIdleMs / 8, 100)
    for (const topic of this.#topics.values()) if (this.#isIdle(topic, nowMs)) this.#forget(topic)
  }

  /** Keeps only the topics that were first used last. */
  close(): void {
    for (const topic of [...this.#topics.values()].slice(0, -REMEMBERED_TOPICS)) this.#forget(topic)
  }

  /** A stale broker's list of brokers is stale too, and those that it leaves out must still have their say. */
  #keepDisputants(before: ReadonlyMap<number, BrokerNode>): void {
    const unlisted = [...before].filter(([nodeId]) => !this.#brokers.has(nodeId))
    if (unlisted.length > 0 && [...this.#topics.values()].some((topic) => topic.isDisputed))
      this.#brokers = new Map([...this.#brokers, ...unlisted])
  }

  #isIdle(topic: TrackedTopic, nowMs: number): boolean {
    return !topic.isInUse && nowMs - topic.lastUsedMs > this.#options.settings.metadataMaxIdleMs
  }

  #forget(topic: TrackedTopic): void {
    topic.drop()
    this.#snapshot = null
    this.#refused.delete(topic)
    if (this.#options.forget(topic)) this.#topics.delete(topic.name)
  }

  #topicsToUpdate(nowMs: number): TrackedTopic[] {
    const topics = []
    const missing = []
    for (const topic of this.#topics.values()) {
      if (this.#isIdle(topic, nowMs)) this.#forget(topic)
      else if (topic.metadata !== null) topics.push(topic)
      else if (topic.holders > 0 && !topic.lookup.isWanted) missing.push(topic)
    }
    if (topics.every((topic) => topic.isInUse)) return [...topics, ...missing]
    this.#missing = missing
    return topics
  }

  #endFetch(): void {
    this.#fetch = null
    this.#scheduleLookups()
  }

  #scheduleLookups(): void {
    this.#lookupAtMs = Infinity
    for (const { lookup } of this.#awaited) this.#lookupAtMs = Math.min(this.#lookupAtMs, lookup.dueAtMs)
  }

  #pace(broughtNews: boolean, nowMs: number): void {
    if (broughtNews || nowMs - this.#nextUpdateAtMs > PACING_MEMORY_MS) this.#fruitlessUpdates = 0
    const { settings, random } = this.#options
    this.#nextUpdateAtMs = nowMs + retryBackoffMs(settings.retryBackoffMs, ++this.#fruitlessUpdates, random)
  }
}
