/** What the cluster knows, apart from its connections: brokers, topics, leaders and coordinators, and their controls. */
import type { TopicConfig } from './batch-validation.js'
import { behaviourOf, type Behaviour, type Flavour } from './behaviour.js'
import type { Clock } from './clock.js'
import { ConsumerGroup } from './consumer-group.js'
import { GroupOffsets } from './group-offsets.js'
import { PartitionLog, type StoredBatch } from './partition-log.js'
import type { LogRecord } from './record-batch.js'
import type { SaslOptions } from './sasl-session.js'
import { TransactionCoordinator } from './transaction-coordinator.js'

/** A partition count, or that with settings. */
export type TopicOptions = number | ({ partitions?: number } & Partial<TopicConfig>)

export interface ClusterOptions {
  /** How many; their node ids count from 1. */
  brokers?: number
  topics?: Record<string, TopicOptions>
  /** What a topic is created with when a client asks for it; false turns that off. One partition by default. */
  autoCreate?: TopicOptions | false
  /** '4.4' by default. */
  flavour?: Flavour
  sasl?: SaslOptions
}

export interface Address {
  host: string
  port: number
}

export interface Broker extends Address {
  readonly nodeId: number
  running: boolean
  /** Whether metadata names it. */
  listed: boolean
  /** What it tells clients in place of the truth. */
  staleView: MetadataView | null
  /** How long a Produce reply waits for the replicas. As in Kafka, its connection's next request waits that long too. */
  commitMs: number
  /** How much later each reply arrives, for distance. This holds up no request. */
  linkMs: number
}

export interface Topic {
  readonly name: string
  readonly id: string
  readonly config: TopicConfig
  readonly partitions: PartitionLog[]
}

export interface MetadataView {
  brokers: (Address & { nodeId: number })[]
  topics: { name: string; id: string; partitions: { leader: number; leaderEpoch: number }[] }[]
}

export const MAX_PARTITIONS = 100_000

export function isValidTopicName(name: string): boolean {
  return /^[\w.-]{1,249}$/.test(name) && name !== '.' && name !== '..'
}

export class ClusterState {
  clusterId: string
  behaviour: Behaviour
  autoCreate: TopicOptions | false
  sasl: SaslOptions | undefined
  /** InitProducerId is answered as for a client without the permission. */
  refusesProducerIds = false
  /** Node ids; -1 while there is none. */
  transactionCoordinatorId = 1
  groupCoordinatorId = 1
  readonly nodes: Broker[]
  readonly topics = new Map<string, Topic>()
  /** With their logs, oldest first. */
  readonly deletedTopics: Topic[] = []
  coordinator: TransactionCoordinator
  readonly groups = new Map<string, ConsumerGroup>()
  offsets = new GroupOffsets()
  private placedPartitions = 0

  constructor(
    options: ClusterOptions,
    addresses: Address[],
    readonly clock: Clock,
  ) {
    this.clusterId = this.newClusterId()
    this.behaviour = behaviourOf(options.flavour ?? '4.4')
    this.autoCreate = options.autoCreate ?? 1
    this.sasl = options.sasl
    this.nodes = addresses.map((at, index) => ({
      ...at,
      nodeId: index + 1,
      running: true,
      listed: true,
      staleView: null,
      commitMs: 0,
      linkMs: 0,
    }))
    this.coordinator = new TransactionCoordinator(clock, () => this.behaviour.transactionVersion)
    for (const [name, topic] of Object.entries(options.topics ?? {})) this.createTopic(name, topic)
  }

  /** `host:port`, in order of node id. */
  get brokers(): string[] {
    return this.nodes.map(({ host, port }) => `${host}:${port}`)
  }

  node(nodeId: number): Broker {
    const broker = this.nodes.find((node) => node.nodeId === nodeId)
    if (!broker) throw new RangeError(`There is no broker ${nodeId}: node ids run from 1 to ${this.nodes.length}`)
    return broker
  }

  topic(name: string): Topic {
    const topic = this.topics.get(name)
    if (topic) return topic
    throw new RangeError(
      `There is no topic "${name}". The cluster has: ${[...this.topics.keys()].join(', ') || 'none'}`,
    )
  }

  partition(topic: string, index: number): PartitionLog {
    const { partitions } = this.topic(topic)
    const log = partitions.find((partition) => partition.index === index)
    if (!log)
      throw new RangeError(`There is no partition ${index}: those of "${topic}" end at ${partitions.length - 1}`)
    return log
  }

  /** By partition, then offset. Without `uncommitted`, leaves out the records of aborted and open transactions. */
  records(topic: string, { uncommitted = false } = {}): (LogRecord & { partition: number })[] {
    return this.topic(topic).partitions.flatMap((log) =>
      log.records(uncommitted).map((record) => Object.assign(record, { partition: log.index })),
    )
  }

  /** The values of `records`, as text. */
  values(topic: string, options?: { uncommitted?: boolean }): (string | null)[] {
    return this.records(topic, options).map(({ value }) => value && value.toString())
  }

  /** Without markers. */
  batches(topic: string, index = 0): StoredBatch[] {
    return this.partition(topic, index).batches.filter((batch) => !batch.control)
  }

  createTopic(name: string, options: TopicOptions = 1): void {
    if (!isValidTopicName(name))
      throw new RangeError(`"${name}" is not a topic name: use 1 to 249 of a-z A-Z 0-9 . _ -`)
    if (this.topics.has(name)) throw new RangeError(`The topic "${name}" exists already`)
    const { partitions = 1, ...settings } = typeof options === 'number' ? { partitions: options } : options
    const config = {
      maxMessageBytes: 1_048_588,
      compacted: false,
      logAppendTime: false,
      timestampBeforeMaxMs: Infinity,
      timestampAfterMaxMs: this.behaviour.release >= 4 ? 3_600_000 : Infinity,
      ...settings,
    }
    this.topics.set(name, { name, id: this.newUuid(), config, partitions: [] })
    this.addPartitions(name, partitions)
  }

  /** Leaders go round the running brokers, from broker 1 for the cluster's first partition. */
  addPartitions(topic: string, count: number): void {
    const { partitions } = this.topic(topic)
    for (let added = 0; added < count; added++) {
      partitions.push(new PartitionLog(partitions.length, this.runningAfter(this.placedPartitions++)))
    }
  }

  /** A request for its metadata brings it back, unless `autoCreate` is off. */
  deleteTopic(name: string): void {
    this.deletedTopics.push(this.topic(name))
    this.topics.delete(name)
  }

  /** The same name, settings and partition count, with a new id, empty logs and leader epochs of 0. */
  recreateTopic(name: string): void {
    const { config, partitions } = this.topic(name)
    this.deleteTopic(name)
    this.createTopic(name, { ...config, partitions: partitions.length })
  }

  /** To the next running broker by default, which it returns; -1 leaves the partition without a leader. */
  moveLeader(topic: string, index: number, nodeId?: number): number {
    const log = this.partition(topic, index)
    log.leader = this.successorOf(log.leader, nodeId)
    log.leaderEpoch++
    return log.leader
  }

  /** Moves the coordinators of transactions and of groups, as `moveLeader` does a leader. */
  moveCoordinator(nodeId?: number): number {
    this.transactionCoordinatorId = this.successorOf(this.transactionCoordinatorId, nodeId)
    return (this.groupCoordinatorId = this.transactionCoordinatorId)
  }

  /** A group comes into being with its first member or offset. */
  openGroup(groupId: string): ConsumerGroup {
    const group = this.groups.get(groupId) ?? new ConsumerGroup(this.clock)
    this.groups.set(groupId, group)
    return group
  }

  /** Producer state expires, in one partition, one topic or everywhere. */
  forgetProducers(topic?: string, index?: number): void {
    const topics = topic === undefined ? [...this.topics.values()] : [this.topic(topic)]
    for (const log of topics.flatMap(({ partitions }) => partitions)) {
      if (index === undefined || log.index === index) log.forgetProducers()
    }
  }

  view(): MetadataView {
    return {
      brokers: this.nodes.filter((node) => node.listed).map(({ nodeId, host, port }) => ({ nodeId, host, port })),
      topics: Array.from(this.topics.values(), ({ name, id, partitions }) => ({
        name,
        id,
        partitions: partitions.map(({ leader, leaderEpoch }) => ({ leader, leaderEpoch })),
      })),
    }
  }

  /** Until `thawMetadata`, one broker or all describe the cluster as it is now, or as in an earlier `view()`. */
  freezeMetadata(nodeId?: number, view = this.view()): void {
    for (const broker of nodeId === undefined ? this.nodes : [this.node(nodeId)]) broker.staleView = view
  }

  thawMetadata(): void {
    for (const broker of this.nodes) broker.staleView = null
  }

  newUuid(): string {
    return Array.from({ length: 32 }, () => Math.floor(this.clock.random() * 16).toString(16)).join('')
  }

  newClusterId(): string {
    return Buffer.from(this.newUuid(), 'hex').toString('base64url')
  }

  /** Gives what one broker leads and coordinates to another, or to the next that runs. */
  protected handOver(fromId: number, toId?: number): void {
    for (const { name, partitions } of this.topics.values()) {
      for (const log of partitions) if (log.leader === fromId) this.moveLeader(name, log.index, toId)
    }
    if (this.transactionCoordinatorId === fromId) this.transactionCoordinatorId = this.successorOf(fromId, toId)
    if (this.groupCoordinatorId === fromId) this.groupCoordinatorId = this.successorOf(fromId, toId)
  }

  private successorOf(holderId: number, chosenId: number | undefined): number {
    if (chosenId === undefined) return this.runningAfter(Math.max(holderId, 0))
    return chosenId === -1 ? -1 : this.node(chosenId).nodeId
  }

  private runningAfter(nodeId: number): number {
    const inTurn = this.nodes.map((_, step) => this.nodes[(nodeId + step) % this.nodes.length])
    return inTurn.find((broker) => broker.running)?.nodeId ?? -1
  }
}
