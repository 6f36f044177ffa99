/** Joins KafkaJS 2.2.4's consumer to a `Membership`, so that `sendOffsets` commits as the member that read the records. */
import type * as kafkajs from 'kafkajs-upstream'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import type { UserOffsets } from '../producer/transaction.js'
import { TxnOffsetCommit } from '../protocol/messages.js'
import { LocalGroup } from './local-group.js'
import { keyOf, listOffsets, Membership } from './membership.js'
import { stableOffsetFetch, type OffsetReader } from './stable-offsets.js'

interface UpstreamBroker extends OffsetReader {
  syncGroup(request: { memberId: string; generationId: number }): Promise<{ memberAssignment: Buffer }>
  heartbeat(request: unknown): Promise<unknown>
}

/** Every request to the group's coordinator goes to a broker that this method of KafkaJS's `Cluster` gave. */
interface BrokerFinder {
  findBroker(node: unknown): Promise<UpstreamBroker>
}

/** A property, so that a consumer is still known behind a Proxy or after a spread. */
const MEMBERSHIP = Symbol('membership')

/** The first version of TxnOffsetCommit that names a member, from Kafka 2.5. */
const FENCING_VERSION = 3

const OUTSIDE_HANDLER =
  'Call sendOffsets({ consumer, topics }) inside eachBatch or eachMessage of consumer.run({ autoCommit: false }), with the offset of the partition that is being handled'

/** The generation is in no event of KafkaJS's before the first heartbeat, so it is read from the requests. */
function observeBroker(broker: UpstreamBroker, membership: Membership): void {
  const { MemberAssignment } =
    require('kafkajs-upstream/src/consumer/assignerProtocol') as typeof kafkajs.AssignerProtocol
  const syncGroup = broker.syncGroup.bind(broker)
  broker.syncGroup = async (request) => {
    const reply = await syncGroup(request)
    const { assignment = {} } = MemberAssignment.decode(reply.memberAssignment) ?? {}
    const canFence = (broker.versions?.[TxnOffsetCommit.key]?.maxVersion ?? 0) >= FENCING_VERSION
    membership.synced({ memberId: request.memberId, generationId: request.generationId, canFence }, assignment)
    return reply
  }
  const heartbeat = broker.heartbeat.bind(broker)
  broker.heartbeat = async (request) => {
    membership.checkNotRefused()
    return heartbeat(request)
  }
  const [plainFetch, stableFetch] = [broker.offsetFetch.bind(broker), stableOffsetFetch(broker)]
  broker.offsetFetch = async (asked) => {
    const { term } = membership
    const fetched = await (membership.commitsByItself ? plainFetch : stableFetch)(asked)
    membership.offsetsRead(term, fetched)
    return fetched
  }
}

function observeCluster(cluster: BrokerFinder, membership: Membership): void {
  const observed = new WeakSet<UpstreamBroker>()
  const findBroker = cluster.findBroker.bind(cluster)
  cluster.findBroker = async (node) => {
    const broker = await findBroker(node)
    if (!observed.has(broker)) observeBroker(broker, membership)
    observed.add(broker)
    return broker
  }
}

function observeHandlers(config: kafkajs.ConsumerRunConfig, group: LocalGroup, membership: Membership) {
  const { eachBatch, eachMessage } = config
  const handlers: kafkajs.ConsumerRunConfig = {}
  if (eachBatch) {
    handlers.eachBatch = (payload) => {
      const { topic, partition, messages } = payload.batch
      // Not `firstOffset()`, which is where the stored batch begins even if the fetch began in the middle of it.
      const [first, last] = [messages[0].offset, messages[messages.length - 1].offset]
      return group.handle(membership, { key: keyOf(topic, partition), first, last }, () => eachBatch(payload))
    }
  }
  if (eachMessage) {
    handlers.eachMessage = (payload) => {
      const { topic, partition, message } = payload
      const records = { key: keyOf(topic, partition), first: message.offset, last: message.offset }
      return group.handle(membership, records, () => eachMessage(payload))
    }
  }
  // Sentry marks a handler that it has wrapped. Under pnpm it sees KafkaJS's own `run` too, and must find that mark.
  for (const [name, handler] of Object.entries(handlers)) Object.setPrototypeOf(handler, Reflect.get(config, name))
  // KafkaJS reads the other settings by name, so inherited ones count.
  return Object.setPrototypeOf(handlers, config) as kafkajs.ConsumerRunConfig
}

export function prepareForTransactions(
  consumer: kafkajs.Consumer,
  cluster: unknown,
  groupId: string,
  groups: Map<string, LocalGroup>,
): void {
  const group = groups.get(groupId) ?? new LocalGroup()
  groups.set(groupId, group)
  const membership = new Membership(groupId)
  observeCluster(cluster as BrokerFinder, membership)
  consumer.on(consumer.events.GROUP_JOIN, () => void group.members.add(membership))
  consumer.on(consumer.events.STOP, () => void group.members.delete(membership))
  const { run, seek } = consumer
  consumer.run = (config = {}) => {
    membership.commitsByItself = config.autoCommit !== false
    return run(observeHandlers(config, group, membership))
  }
  consumer.seek = (position) => {
    seek(position)
    membership.sought(keyOf(position.topic, position.partition))
  }
  Object.assign(consumer, { [MEMBERSHIP]: membership })
}

const isOffset = (given: Partial<kafkajs.PartitionOffset> | null) =>
  /^-?\d+ -?\d+$/.test(`${given?.partition} ${given?.offset}`)

const isTopicOffsets = (given: Partial<kafkajs.TopicOffsets> | null): given is kafkajs.TopicOffsets =>
  Array.isArray(given?.partitions) && given.partitions.every(isOffset)

/** The argument of `sendOffsets`, with the member that commits. What is malformed is left for the producer to name. */
export function offsetsOfConsumer(given: UserOffsets, groups: Map<string, LocalGroup>): UserOffsets {
  const { consumer, consumerGroupId, topics, memberId, generationId, groupInstanceId } = given ?? {}
  const isWellFormed = Array.isArray(topics) && topics.every(isTopicOffsets)
  if (consumer === undefined) {
    const namesMember = (memberId ?? generationId ?? groupInstanceId ?? null) !== null
    const member = isWellFormed && !namesMember && groups.get(consumerGroupId)?.claim(listOffsets(topics))
    return member ? { ...member, topics } : given
  }
  const invalid = (what: string) => new KafkaJSNonRetriableError(`Invalid sendOffsets argument: ${what}`)
  const membership = (consumer as { [MEMBERSHIP]?: Membership } | null)?.[MEMBERSHIP]
  if (membership === undefined) {
    throw invalid(
      `"consumer" must be one that kafkawire made. For any other, give "consumerGroupId", "memberId" and "generationId"`,
    )
  }
  if (!isWellFormed)
    throw invalid('"topics" must be [{ topic, partitions: [{ partition, offset }] }], with whole numbers')
  const offsets = listOffsets(topics)
  if (membership.commitsByItself || !membership.isHandling(offsets)) throw new KafkaJSNonRetriableError(OUTSIDE_HANDLER)
  return { ...membership.claim(offsets), topics }
}
