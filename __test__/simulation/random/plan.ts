/** What a seed chooses before anything runs: the cluster, the producer's options and the shape of the load. */
import type { Flavour } from '../../../src-ts/testing/behaviour.js'
import type { Core } from '../../support/cores.js'
import type { SeededRandom } from '../../support/virtual-random.js'

export type Plan = ReturnType<typeof makePlan>

export const TRANSACTIONAL_ID = 'simulated'

const FLAVOURS: Flavour[] = ['2.1', '2.4', '2.8', '3.9', '3.9', '4.4', '4.4', '4.4', '4.4', 'event-hubs', 'redpanda']
const PARTITIONERS = [
  'DefaultPartitioner',
  'DefaultPartitioner',
  'StickyPartitioner',
  'UniformStickyPartitioner',
  'RoundRobinPartitioner',
  'Crc32Partitioner',
  'custom',
] as const

export function makePlan(random: SeededRandom, core: Core) {
  const sometimes = <T>(probability: number, choices: T[]) =>
    random.chance(probability) ? random.pick(choices) : undefined
  // A calm run has no short limits, and no faults or only a few brief ones, so a valid call has no excuse for failing.
  const calm = random.chance(0.25)
  const hasPassingFaults = calm && random.chance(0.5)
  const unlessCalm = <T>(probability: number, choices: T[]) => sometimes(calm ? 0 : probability, choices)

  const flavour = random.pick(FLAVOURS)
  const transactional = random.chance(0.45)
  const idempotent = random.pick([undefined, undefined, undefined, true, true, false])
  const large = random.chance(0.1)
  const hangsUp = large ? unlessCalm(0.4, ['always', 'always', 'after writing'] as const) : undefined
  const sizeLimits = large ? [20_000, 60_000] : [400, 1000, 3000]
  const topics = Object.fromEntries(
    ['a', 'b', 'c'].slice(0, random.pick([1, 1, 2, 3])).map((name) => [
      name,
      {
        partitions: random.pick([1, 1, 2, 3, 5]),
        maxMessageBytes: hangsUp ? 5_000_000 : (sometimes(hasPassingFaults ? 0 : 0.2, sizeLimits) ?? 1_048_588),
        compacted: random.chance(0.2),
        logAppendTime: random.chance(0.1),
      },
    ]),
  )
  // A broker refuses a batch at `acks: 0` by closing the connection, which is a fault for everyone on it.
  const mayRefuse = hasPassingFaults || Object.values(topics).some((topic) => topic.maxMessageBytes < 1_000_000)
  const acks = idempotent || random.chance(0.65) ? [-1] : calm && mayRefuse ? [-1, 1] : [-1, -1, 1, 0]
  // The portable core has zstd only on some versions of Node, and a seed must replay on all of them.
  // Sessions have an end only from Kafka 2.2 on (KIP-368).
  const lasting = (sessionLifetimeMs: number) => (flavour === '2.1' ? {} : { sessionLifetimeMs })
  const allCodecs = flavour === 'event-hubs' ? [0, 1] : core === 'portable' ? [0, 1, 2] : [0, 1, 2, 3, 4]
  const codecs = hangsUp ? [0] : random.pick([[0], large ? allCodecs : [0], [random.pick(allCodecs)], allCodecs])
  const lingerMs = sometimes(0.4, [1, 5, 50])
  const deliveryTimeoutMs = unlessCalm(0.65, [60, 250, 1000, 4000, 15_000])

  return {
    calm,
    core,
    hasPassingFaults,
    isFaultless: calm && !hasPassingFaults,
    cluster: {
      flavour,
      brokers: random.int(1, 3),
      topics,
      latencyMs: random.pick<[number, number]>([
        [0.25, 0.5],
        [0.25, 2],
        [1, 12],
      ]),
      /** With either, the producer paces its requests. */
      commitMs: sometimes(0.3, [1, 3, 8]) ?? 0,
      linkMs: sometimes(0.2, [2, 10]) ?? 0,
      splitChance: random.pick([0, 0, 0.3]),
    },
    /** Kafka 4 with transactions still at version 1. */
    holdsBackTransactionVersion: random.chance(0.3),
    refusesProducerIds: idempotent === undefined && !transactional && random.chance(0.12),
    /** Topic "a" has a message format from before producer ids. */
    hasOldFormat: idempotent === undefined && !transactional && flavour.startsWith('2.') && random.chance(0.4),
    /** What brokers do with a request above a megabyte. Only runs that have this make any. */
    hangsUp,
    logins: sometimes(0.3, [{}, {}, lasting(4000), lasting(60_000)]),
    firstEpoch: sometimes(0.1, [32_764, 32_766]) ?? 0,
    firstProducerId: sometimes(0.1, [2 ** 60]) ?? 1000,
    requestTimeout: unlessCalm(0.85, [100, 300, 1000, 5000]) ?? 30_000,
    options: {
      idempotent,
      transactionalId: transactional ? TRANSACTIONAL_ID : undefined,
      transactionTimeout: unlessCalm(0.1, [500, 5000]) ?? 900_000,
      lingerMs,
      batchSize: sometimes(0.7, large ? [16_384, 100_000] : [0, 100, 300, 1000, 16_384]),
      bufferMemory: sometimes(hangsUp ? 0 : 0.45, large ? [50_000, 200_000] : [600, 2000, 10_000]) ?? 64 << 20,
      maxWaitingBytes: unlessCalm(0.35, [0, 2000, 2000, 50_000]),
      maxBlockMs: unlessCalm(0.55, [transactional ? 50 : 15, 50, 500, 5000]) ?? 60_000,
      deliveryTimeoutMs: deliveryTimeoutMs === undefined ? 120_000 : deliveryTimeoutMs + (lingerMs ?? 0),
      maxRequestSize: sometimes(hangsUp ? 0 : 0.15, large ? [40_000] : [700, 2000]),
      maxInFlightRequests: sometimes(0.35, [1, 2, 20]),
      retry: unlessCalm(0.2, [{ retries: random.int(idempotent ? 1 : 0, 4), initialRetryTime: random.pick([5, 300]) }]),
      retryBackoffMs: sometimes(0.5, [1, 10, 10]),
      metadataMaxAge: sometimes(0.15, [200, 3000]),
      metadataMaxIdleMs: sometimes(0.15, [20, 1000]),
      connectionsMaxIdleMs: unlessCalm(0.15, [50, 1000]),
      sendDefaults: { acks: random.pick(acks), compression: random.pick(codecs) },
    },
    partitioner: random.pick(PARTITIONERS),
    valueSerializer: sometimes(0.35, ['async', 'async', 'async', 'json', 'string', 'bytes'] as const),
    keySerializer: sometimes(0.15, ['string'] as const),
    intercepts: random.chance(0.25),
    traces: random.chance(0.2),
    tracksContext: random.chance(0.3),
    userCodec: random.chance(0.2),
    load: {
      acks,
      codecs,
      /** Batches grow large enough to be compressed off the event loop. */
      large,
      senders: random.int(transactional ? 0 : 1, 2),
      steps: large ? random.int(4, 12) : random.int(8, 40),
      transactions: transactional ? random.int(2, 7) : 0,
      reconnects: sometimes(0.25, [1, 2]) ?? 0,
      badChance: sometimes(hasPassingFaults ? 0 : 0.4, [0.03, 0.15]) ?? 0,
      signalChance: sometimes(0.3, [0.05, 0.3]) ?? 0,
      timeoutChance: sometimes(0.3, [0.05, 0.3]) ?? 0,
      /** That a `write()` has no callback. */
      silentChance: sometimes(0.25, [0.3, 1]) ?? 0,
      streams: sometimes(0.2, [1, 2]) ?? 0,
      /** How many calls may be made from inside the producer's calls to the application. */
      sendsFromHooks: sometimes(0.3, [3, 10]) ?? 0,
      longestPauseMs: random.pick([3, 30, 300, 3000]),
    },
    /** Whether the cluster may be wiped or replaced. Such a fault is then much likelier than any other. */
    losesState: !calm && random.chance(0.3),
    /** For the producer's `clusterId`: 'pinned' stands for the first cluster's id. */
    clusterId: sometimes(0.5, ['any', 'any', 'pinned'] as const),
    neighbourCount: random.pick([0, 1, 2, 3]),
  }
}
