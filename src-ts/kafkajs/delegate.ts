/** Consumers and admins come from KafkaJS 2.2.4, loaded on first use and joined to our logger and committed offsets. */
import type * as kafkajs from 'kafkajs-upstream'
import type { UpstreamCluster } from './connections.js'
import { privateKey } from './private-key.js'
import { shareSignIn, type Cluster } from './sign-in.js'

type CommittedOffsets = Map<string, Record<string, Record<string, string>>>

export interface Delegate {
  client(): kafkajs.Kafka
  /** KafkaJS's `Cluster` of the consumer or admin that was made last. */
  latestCluster(): UpstreamCluster | undefined
  /** Tells this client's consumers of offsets sent in a transaction, which `uncommittedOffsets()` then leaves out. */
  markCommitted(groupId: string, topics: readonly kafkajs.TopicOffsets[]): void
}

/** KafkaJS's own default is one second and never grows, so a slower TLS handshake would never connect. */
const CONNECTION_TIMEOUT_MS = 10_000

/** Under pnpm this copy's folder is named `kafkajs`, so dd-trace subclasses it, and would trace each consumer twice. */
function unpatched(Client: typeof kafkajs.Kafka): typeof kafkajs.Kafka {
  const parent = Object.getPrototypeOf(Client) as typeof kafkajs.Kafka
  return parent.prototype === undefined ? Client : unpatched(parent)
}

export function createDelegate(config: kafkajs.KafkaConfig, logger: kafkajs.Logger): Delegate {
  const offsets: CommittedOffsets = new Map()
  let client: kafkajs.Kafka | undefined
  let cluster: UpstreamCluster | undefined

  function createClient(): kafkajs.Kafka {
    const Client = unpatched(require('kafkajs-upstream/src') as typeof kafkajs.Kafka)
    const connectionTimeout = config.connectionTimeout ?? CONNECTION_TIMEOUT_MS
    const created = new Client({ ...config, connectionTimeout, logCreator: () => () => {} })
    Reflect.set(created, privateKey(created, 'Kafka:logger'), logger)
    Reflect.set(created, privateKey(created, 'Kafka:offsets'), offsets)
    const { mendConnections } = require('./connections.js') as typeof import('./connections.js')
    const clusterKey = privateKey(created, 'Kafka:createCluster')
    const createCluster = Reflect.get(created, clusterKey) as (options: unknown) => UpstreamCluster & Cluster
    Reflect.set(
      created,
      clusterKey,
      (options: unknown) => (cluster = mendConnections(shareSignIn(createCluster(options)))),
    )
    return created
  }

  return {
    client: () => (client ??= createClient()),
    latestCluster: () => cluster,
    markCommitted(groupId, topics) {
      // In place: a running consumer holds on to its group's object.
      const group = offsets.get(groupId) ?? {}
      offsets.set(groupId, group)
      for (const { topic, partitions } of topics) {
        if (!Object.hasOwn(group, topic)) group[topic] = {}
        for (const { partition, offset } of partitions) group[topic][partition] = offset
      }
    },
  }
}
