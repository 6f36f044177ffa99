/** Builds what one seed runs in: the virtual world, and the real producer with the user's code that it calls. */
import { gzipSync } from 'node:zlib'
import type { WireProducer } from '../../../index.js'
import { clientSettings, producerSettings } from '../../../src-ts/config/read-settings.js'
import { createLogger, logLevel } from '../../../src-ts/common/logger.js'
import { createProducer } from '../../../src-ts/producer/producer.js'
import type { BatchStore } from '../../../src-ts/addon/batch-store.js'
import { CHOSEN_CORE, storeOf } from '../../support/cores.js'
import { LoginGate } from '../../support/login-gate.js'
import { SeededRandom, someMs } from '../../support/virtual-random.js'
import { VirtualWorld } from '../../support/virtual-world.js'
import { Allocator, OUT_OF_MEMORY } from './allocator.js'
import { Hooks } from './hooks.js'
import { Incarnations } from './incarnations.js'
import { Ledger, type Session } from './ledger.js'
import { watchMemory } from './memory-watch.js'
import { Neighbours } from './neighbours.js'
import { makePlan, type Plan } from './plan.js'
import { SilentWrites } from './silent-writes.js'

export interface Scene {
  plan: Plan
  world: VirtualWorld
  ledger: Ledger
  random: SeededRandom
  store: BatchStore
  allocator: Allocator
  gate: LoginGate
  hooks: Hooks
  incarnations: Incarnations
  neighbours: Neighbours
  silentWrites: SilentWrites
  producer: WireProducer
  /** From when `connect()` resolves until `disconnect()` is called. */
  connected: boolean
  /** From one call of `connect()` to the next. It has the id of the cluster that answered, once that has resolved. */
  session: Session
  /** While `disconnect()` runs. */
  closing: boolean
  /** The topics of which a broker has reported, or may report, fewer partitions than planned. */
  resized: Set<string>
  /** The topics that have taken only smaller batches than planned for a while. */
  narrowed: Set<string>
  /** No fault is added any more. */
  healed: boolean
}

const GZIP = 1
/** What may be logged as an error when brokers misbehave. Anything else is the producer's own fault. */
const EXPECTED_ERRORS = [
  'Connection: ',
  'Producer: Could not abort a transaction',
  "Producer: An interceptor's onAcknowledgement failed",
  'Producer: A record given to write() without a callback has failed',
  'Producer: The producer has disconnected and given up on records',
]

export function planOf(seed: number, random = new SeededRandom(~seed)): Plan {
  return makePlan(random, CHOSEN_CORE ?? (seed % 4 === 0 ? 'portable' : 'native'))
}

export function createScene(seed: number, print?: (line: string) => void): Scene {
  const random = new SeededRandom(~seed)
  const plan = planOf(seed, random)
  const gate = new LoginGate(plan.logins?.sessionLifetimeMs)
  const world = createWorld(seed, plan, gate)
  const ledger = new Ledger(world, plan, print)
  ledger.count(`${plan.core} core`)
  const allocator = new Allocator(ledger)
  const store = allocator.wrap(watchMemory(world.wrapStore(storeOf(plan.core), [0.25, 20]), plan, ledger))
  const logger = createLogger(logLevel.WARN, () => ({ level, namespace, log }) => {
    const { message, timestamp: _timestamp, ...extra } = log
    ledger.trace(() => `log    ${namespace}: ${message} ${extra.error ?? ''}`)
    if (level !== logLevel.ERROR || JSON.stringify(log).includes(OUT_OF_MEMORY)) return
    if (!EXPECTED_ERRORS.some((start) => `${namespace}: ${message}`.startsWith(start))) {
      ledger.violation('no internal error', `${message} ${JSON.stringify(extra)}`)
    }
  })

  /** Now and then it takes longer than any deadline of the call. */
  const takeTime = () => world.sleep(someMs(random, plan.calm || scene.healed || random.chance(0.95) ? 10 : 5000))
  const hooks = new Hooks(() => scene, takeTime)
  async function compress({ buffer }: { buffer: Buffer }) {
    ledger.count('user codec')
    await takeTime()
    if (!plan.calm && !scene.healed && random.chance(0.03)) throw new Error('The codec broke')
    return gzipSync(buffer, { level: 1 })
  }

  const client = {
    brokers: world.cluster.brokers,
    requestTimeout: plan.requestTimeout,
    sasl: plan.logins && gate.client,
  }
  const clusterId = plan.clusterId === 'pinned' ? world.cluster.clusterId : plan.clusterId
  const options = { ...plan.options, clusterId, ...hooks.optionsFor(plan) }
  const producer: WireProducer = createProducer({
    client: clientSettings(client, logger),
    settings: producerSettings(client, options, logger),
    logger,
    userCodec: (type) => (plan.userCodec && type === GZIP ? { compress } : null),
    onOffsetsSent() {},
    runtime: world.runtime,
    store,
  })
  const state = {
    incarnations: new Incarnations(world.cluster),
    neighbours: new Neighbours(() => scene, random.fork()),
    silentWrites: new SilentWrites(() => scene),
    session: { startMs: 0, clusterId: null },
    connected: false,
    closing: false,
    healed: false,
    resized: new Set<string>(),
    narrowed: new Set<string>(),
  }
  const scene = { plan, world, ledger, random, store, allocator, gate, hooks, producer, ...state }
  return scene
}

function createWorld(seed: number, plan: Plan, gate: LoginGate): VirtualWorld {
  const world = new VirtualWorld({ seed, ...plan.cluster, sasl: plan.logins && gate.broker })
  const { cluster } = world
  cluster.logsRequests = false
  for (const node of cluster.nodes)
    Object.assign(node, { commitMs: plan.cluster.commitMs, linkMs: plan.cluster.linkMs })
  cluster.refusesProducerIds = plan.refusesProducerIds
  cluster.coordinator.firstEpoch = plan.firstEpoch
  cluster.coordinator.nextProducerId = BigInt(plan.firstProducerId)
  if (plan.holdsBackTransactionVersion) cluster.behaviour.transactionVersion = 0
  return world
}
