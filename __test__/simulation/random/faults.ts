/**
 * What goes wrong, and the healing. Each seed turns on only some kinds of fault, since a run with all of them at once
 * seldom gets far enough to meet a rare interleaving. An error code is given only where Kafka can give it.
 */
import type { Exchange } from '../../../src-ts/testing/exchange.js'
import type { PartitionLog } from '../../../src-ts/testing/partition-log.js'
import type { MetadataView } from '../../../src-ts/testing/state.js'
import { restoreBackup } from '../../support/backup.js'
import { CORRUPT_MESSAGE, UNKNOWN_SERVER_ERROR } from '../../support/error-codes.js'
import { someMs, type SeededRandom } from '../../support/virtual-random.js'
import { ALLOCATING_METHODS } from './allocator.js'
import { TRANSACTIONAL_ID } from './plan.js'
import type { Quirks } from './quirks.js'
import type { Scene } from './scene.js'

/** A moment at which a log lost what it knew of producers: it forgot them, or it was made anew. */
export interface Amnesia {
  log: PartitionLog
  offset: number
  atMs: number
}

const COORDINATOR_BUSY = [7, 14, 15, 16, 51]
const CODES_BEFORE: Record<string, number[] | undefined> = {
  Produce: [2, 3, 5, 6, 6, 6, 7, 19, 19, 56, 74, 89, 29, 44, -1],
  Metadata: [3, 5, -1],
  FindCoordinator: [15],
  InitProducerId: COORDINATOR_BUSY,
  AddPartitionsToTxn: [...COORDINATOR_BUSY, 3, 29],
  AddOffsetsToTxn: [...COORDINATOR_BUSY, 30],
  TxnOffsetCommit: [...COORDINATOR_BUSY, 3, 22, 30],
  EndTxn: [...COORDINATOR_BUSY, -1],
}
const CODES_AFTER: Record<string, number[] | undefined> = {
  Produce: [6, 6, 7, 20, 56, -1],
  InitProducerId: [15, 16],
  AddPartitionsToTxn: [15, 16],
  AddOffsetsToTxn: [15, 16],
  TxnOffsetCommit: [7, 15, 16],
  EndTxn: [15, 16, -1],
}
const TARGETS = [/./, /./, /Produce/, /Produce/, /Produce|Txn|Init/, /Produce|EndTxn/]
/** A few of these, each for a short while, must cost no record. */
const PASSING = new Set([
  'reset before',
  'reset after',
  'throttled',
  'metadata fails',
  'leader moved',
  'no leader',
  'broker stopped',
  'one stale broker',
  'logins refused',
  'token provider throws',
])
/** As on Event Hubs after a timeout. It must cost no record if it is the only fault, since then none is in doubt. */
const ID_FORGOTTEN = 'producer id forgotten'
const INVALID_PRODUCER_ID_MAPPING = 49
/** Of the request timeout, after which `disconnect()` gives up on a broker that has announced no throttle. */
export const CLOSING_THROTTLE_SHARE = 1.2
/** Longer than a producer waits before it believes a whole cluster. */
const STALE_BROKER_MS = 12_000

export class Faults {
  readonly amnesias: Amnesia[] = []
  /** The coordinator has ended the producer's epoch without being asked. */
  hasFenced = false
  private readonly random: SeededRandom
  private readonly requestFaults: [string, (exchange: Exchange) => unknown][]
  private readonly clusterFaults: [string, () => unknown][]
  /** Those still to come, beside the other faults and whether or not any of those is left. */
  private readonly lossesOfState: [string, () => unknown][]
  private readonly lossChance: number
  private readonly target: RegExp
  private readonly requestChance: number
  private readonly clusterChance: number
  /** Requests whose connection has closed, and which are yet to reach their broker. */
  private readonly stragglers = new Set<Exchange>()
  private readonly repairs = new Set<() => void>()
  /** Faults come with requests, so without a limit a retry loop would breed them for as long as it lasts. */
  private left: number
  /** The cluster as it was before the run, when its leaders had not moved, and its topics may have been smaller. */
  private backup: MetadataView
  private failingIdCount: number
  private corruptCount = 0
  private readonly forgottenIds = new Set<bigint>()
  /** Another cluster stands in for one that will come back. */
  private isAway = false
  private throttlesDisconnect: boolean

  constructor(
    private readonly scene: Scene,
    private readonly quirks: Quirks,
  ) {
    const { plan, world } = scene
    const random = (this.random = scene.random.fork())
    const passing = plan.calm && random.chance(0.15) ? new Set([ID_FORGOTTEN]) : PASSING
    const some = <T>(all: Record<string, T>) => {
      const share = random.pick(plan.calm ? [0.4, 0.8] : [0.15, 0.4, 0.8])
      return Object.entries(all).filter(([name]) => (!plan.calm || passing.has(name)) && random.chance(share))
    }
    this.requestFaults = some(this.allRequestFaults())
    this.clusterFaults = some(this.allClusterFaults())
    const losses = plan.losesState ? Object.entries(this.allLossesOfState()) : []
    this.lossesOfState = Array.from({ length: plan.losesState ? random.pick([1, 1, 2, 3]) : 0 }, () =>
      random.chance(0.3) ? losses[0] : random.pick(losses),
    )
    this.lossChance = random.pick([0.03, 0.1, 0.2])
    this.target = random.pick(TARGETS)
    this.requestChance = random.pick([0.05, 0.15, 0.35])
    this.clusterChance = random.pick([0.02, 0.05, 0.15])
    this.left = plan.isFaultless ? 0 : random.pick(plan.calm ? [2, 4] : [3, 10, 40])
    this.failingIdCount = !plan.isFaultless && random.chance(0.15) ? random.int(1, 5) : 0
    this.throttlesDisconnect = !plan.isFaultless && random.chance(0.5)
    this.backup = world.cluster.view()
    for (const { name, partitions } of this.backup.topics) {
      partitions.forEach((_, index) => world.cluster.moveLeader(name, index))
      if (random.chance(0.5)) partitions.length = random.int(1, partitions.length)
    }
    const markerMs = random.pick([0, 5, 200])
    scene.world.cluster.coordinator.markerDelayMs = () => (scene.healed ? 0 : random.int(0, markerMs))
  }

  /** Each request is an occasion for a fault, so that faults fall where the work is. */
  see(exchange: Exchange): void {
    const { random, scene } = this
    for (const straggler of this.stragglers) {
      if (!random.chance(0.2)) continue
      this.stragglers.delete(straggler)
      void scene.world.sleep(random.pick([0, 0, 2])).then(() => straggler.release())
    }
    if (this.quirks.answer(exchange) || scene.healed || this.strikeAsArranged(exchange)) return
    if (this.lossesOfState.length > 0 && random.chance(this.lossChance)) void this.loseState()
    // Until the cluster has worked, no fault can be told from a lasting one.
    if (this.left <= 0 || (scene.plan.calm && !scene.connected)) return
    if (this.clusterFaults.length > 0 && random.chance(this.clusterChance)) {
      const [name, strike] = random.pick(this.clusterFaults)
      void scene.world.sleep(someMs(random, 20) - 1).then(() => scene.healed || (this.note(name), strike()))
    }
    if (this.requestFaults.length > 0 && this.target.test(exchange.api) && random.chance(this.requestChance)) {
      const [name, strike] = random.pick(this.requestFaults)
      this.note(name)
      strike(exchange)
    }
  }

  /** A connection that has gone silent stays so: the producer has to notice that by itself. */
  heal(): void {
    const { world, ledger } = this.scene
    ledger.trace(() => 'fault  healed')
    this.scene.healed = true
    this.scene.allocator.failing = null
    for (const repair of this.repairs) repair()
    for (const straggler of this.stragglers) straggler.release()
    this.stragglers.clear()
    world.network.latencyMs = [0.25, 1]
    for (const node of world.cluster.nodes) Object.assign(node, { commitMs: Math.min(node.commitMs, 1), linkMs: 0 })
  }

  /** The faults that wait for a certain request. Returns whether this one has met any. */
  private strikeAsArranged(exchange: Exchange): boolean {
    const { plan, closing } = this.scene
    const isPlainId = exchange.is('InitProducerId') && exchange.request.transactionalId === null
    if (isPlainId && this.failingIdCount > 0 && this.scene.connected) {
      this.failingIdCount--
      this.report('producer id fails')
      exchange.fail(UNKNOWN_SERVER_ERROR)
    } else if (
      exchange.batches.some(({ producerId, transactional }) => !transactional && this.forgottenIds.has(producerId))
    ) {
      exchange.fail(INVALID_PRODUCER_ID_MAPPING)
    } else if (exchange.is('Produce') && this.corruptCount > 0) {
      this.corruptCount--
      exchange.fail(CORRUPT_MESSAGE)
    } else if (exchange.is('Produce') && exchange.request.acks !== 0 && closing && this.throttlesDisconnect) {
      this.throttlesDisconnect = false
      this.report('throttled at disconnect')
      exchange.throttle(plan.requestTimeout * CLOSING_THROTTLE_SHARE)
    } else return false
    return true
  }

  private async loseState(): Promise<void> {
    const { scene, random } = this
    const [name, strike] = this.lossesOfState.pop()!
    await scene.world.sleep(someMs(random, random.pick([20, scene.plan.load.longestPauseMs])) - 1)
    if (scene.healed || this.isAway || !scene.incarnations.isSettled) return
    this.report(name)
    strike()
  }

  private note(name: string): void {
    this.left--
    this.report(name)
  }

  private report(name: string): void {
    this.scene.ledger.count(`fault ${name}`)
    this.scene.ledger.trace(() => `fault  ${name}`)
  }

  /** On either side of the request timeout, unless the fault has to pass. */
  private spellMs(): number {
    if (this.scene.plan.calm) return this.random.pick([50, 500, 1500])
    return this.scene.plan.requestTimeout * this.random.pick([0.02, 0.3, 0.9, 1.2, 3])
  }

  private forASpell(undo: () => void, spellMs = this.spellMs()): void {
    const repair = () => void (this.repairs.delete(repair) && undo())
    this.repairs.add(repair)
    void this.scene.world.sleep(spellMs).then(repair)
  }

  private allRequestFaults(): Record<string, (exchange: Exchange) => unknown> {
    const { random } = this
    const fail = (exchange: Exchange, codes: number[] | undefined) => {
      if (!codes) return
      const parity = exchange.is('Produce') && random.chance(0.4) ? random.int(0, 1) : null
      exchange.fail(random.pick(codes), parity === null ? undefined : (_, partition) => partition % 2 === parity)
    }
    const holdUp = (exchange: Exchange) => {
      exchange.hold()
      this.forASpell(() => exchange.release())
    }
    return {
      'request lost': (exchange) => exchange.drop(),
      'reply lost': (exchange) => exchange.dropReply(),
      'request late': holdUp,
      'reply late': (exchange) => holdUp(exchange.apply()),
      'reply cut': (exchange) => exchange.cutReply(random.next()),
      'reply garbled': (exchange) => exchange.garbleReply(),
      'reset before': (exchange) => exchange.reset(),
      'reset after': (exchange) => exchange.apply().reset(),
      'request outlives its connection': (exchange) => {
        this.stragglers.add(exchange.hold())
        exchange.connection.reset()
      },
      'error before': (exchange) => fail(exchange, CODES_BEFORE[exchange.api]),
      'error after': (exchange) => fail(exchange.apply(), CODES_AFTER[exchange.api]),
      throttled: (exchange) => exchange.throttle(Math.min(this.spellMs(), 5000)),
      'metadata fails': (exchange) => exchange.is('Metadata') && exchange.fail(UNKNOWN_SERVER_ERROR),
      [ID_FORGOTTEN]: (exchange) => {
        const plain = exchange.batches.find(({ producerId, transactional }) => producerId >= 0n && !transactional)
        // The whole request fails, and no broker says this of a batch without a producer id.
        if (!plain || exchange.batches.some(({ producerId }) => producerId < 0n)) return
        this.forgottenIds.add(plain.producerId)
        exchange.fail(INVALID_PRODUCER_ID_MAPPING)
      },
      'corrupt again and again': () => (this.corruptCount = random.int(2, 4)),
      'too large after a lost reply': (exchange) => {
        const shared = exchange.batches.find(({ topic, recordCount }) => topic !== '' && recordCount > 1)
        if (!shared) return
        const { topic, bytes } = shared
        const limitTo = (sizeBytes: number) =>
          (this.scene.world.cluster.topic(topic).config.maxMessageBytes = sizeBytes)
        if (random.chance(0.5)) exchange.apply().reset()
        else {
          this.stragglers.add(exchange.hold())
          exchange.connection.reset()
        }
        this.scene.narrowed.add(topic)
        limitTo(bytes.length - 1)
        this.forASpell(() => limitTo(this.scene.plan.cluster.topics[topic].maxMessageBytes))
      },
    }
  }

  private noteAmnesia(logs: PartitionLog[]): void {
    for (const log of logs) this.amnesias.push({ log, offset: log.endOffset, atMs: this.scene.world.nowMs })
  }

  /** The first is the hardest to notice, and is chosen most. */
  private allLossesOfState(): Record<string, () => unknown> {
    const { world, plan, incarnations, neighbours } = this.scene
    const { cluster } = world
    const wipe = (clusterId?: string) => {
      const bringBack = incarnations.wipe(clusterId)
      this.hasFenced = true
      this.backup = cluster.view()
      for (const { partitions } of cluster.topics.values()) this.noteAmnesia(partitions)
      neighbours.arrive()
      return bringBack
    }
    return {
      'cluster wiped': () => wipe(),
      ...(plan.clusterId !== 'pinned' && { 'cluster replaced': () => wipe(cluster.newClusterId()) }),
      'another cluster for a while': () => {
        const { backup } = this
        const bringBack = wipe(cluster.newClusterId())
        // It has to leave on time, and must not do so with a commit half written.
        cluster.coordinator.markerDelayMs = () => 0
        this.isAway = true
        this.forASpell(() => {
          this.report('first cluster back')
          bringBack()
          this.backup = backup
          this.isAway = false
        })
      },
    }
  }

  private allClusterFaults(): Record<string, () => unknown> {
    const { random } = this
    const { world, ledger, plan, gate, allocator, resized } = this.scene
    const { cluster, network } = world
    const anyNode = () => random.pick(cluster.nodes).nodeId
    const anyTopic = () => cluster.topic(random.pick(Object.keys(plan.cluster.topics)))
    const moveLeader = (nodeId?: number) => {
      const { name, partitions } = anyTopic()
      const { index } = random.pick(partitions)
      cluster.moveLeader(name, index, nodeId)
      return () => cluster.topic(name).partitions[index]?.leader < 0 && cluster.moveLeader(name, index)
    }
    const noteBackupSizes = () => {
      for (const { name, partitions } of this.backup.topics) {
        if (partitions.length < plan.cluster.topics[name].partitions) resized.add(name)
      }
    }
    const failLogins = (side: 'brokersRefuse' | 'providerThrows') => {
      gate[side] = true
      if (random.chance(0.7)) cluster.resetConnections()
      this.forASpell(() => (gate[side] = false))
    }
    const staleId = anyNode()
    return {
      ...(plan.logins && {
        'logins refused': () => failLogins('brokersRefuse'),
        'token provider throws': () => failLogins('providerThrows'),
      }),
      ...(plan.refusesProducerIds && { 'producer ids granted': () => (cluster.refusesProducerIds = false) }),
      ...(plan.hasOldFormat && { 'message format upgraded': () => (this.quirks.hasOldFormat = false) }),
      ...(plan.cluster.brokers > 1 && {
        'one stale broker': () => {
          noteBackupSizes()
          cluster.freezeMetadata(staleId, this.backup)
          this.forASpell(() => cluster.thawMetadata(), STALE_BROKER_MS)
        },
      }),
      'cluster restored': () => {
        noteBackupSizes()
        restoreBackup(cluster, this.backup)
        // The backup may date from when a broker was down.
        for (const { name, partitions } of cluster.topics.values()) {
          for (const { index, leader } of partitions) if (leader < 0) cluster.moveLeader(name, index)
        }
        cluster.resetConnections()
      },
      'topic recreated smaller': () => {
        const { name, config, partitions } = anyTopic()
        resized.add(name)
        cluster.deleteTopic(name)
        cluster.createTopic(name, { ...config, partitions: random.int(1, Math.max(partitions.length - 1, 1)) })
        this.noteAmnesia(cluster.topic(name).partitions)
      },
      'partitions added again': () => {
        const { name, partitions } = anyTopic()
        const count = partitions.length
        cluster.addPartitions(name, plan.cluster.topics[name].partitions - count)
        this.noteAmnesia(partitions.slice(count))
      },
      'allocation fails': () => (allocator.failing = random.pick(ALLOCATING_METHODS)),
      'leader moved': () => moveLeader(),
      'no leader': () => this.forASpell(moveLeader(-1)),
      'coordinator moved': () => cluster.moveCoordinator(),
      'no coordinator': () => {
        cluster.moveCoordinator(-1)
        this.forASpell(() => cluster.moveCoordinator())
      },
      'stale metadata': () => {
        cluster.freezeMetadata(random.chance(0.5) ? anyNode() : undefined)
        moveLeader()
        this.forASpell(() => cluster.thawMetadata())
      },
      'broker stopped': () => {
        const nodeId = anyNode()
        cluster.stopBroker(nodeId, { failover: random.chance(0.7) })
        this.forASpell(() => cluster.startBroker(nodeId))
      },
      'broker unreachable': () => {
        const nodeId = anyNode()
        network.unreachable.add(nodeId)
        cluster.resetConnections(nodeId)
        this.forASpell(() => network.unreachable.delete(nodeId))
      },
      'broker stops reading': () => {
        cluster.pauseReading({ nodeId: anyNode(), afterBytes: random.int(0, 300) })
        this.forASpell(() => cluster.resumeReading())
      },
      'process stalled': () => ledger.stall(random.chance(0.1) ? 700_000 : this.spellMs()),
      'producers forgotten': () => {
        const { name, partitions } = anyTopic()
        cluster.forgetProducers(name)
        this.noteAmnesia(partitions)
      },
      'topic recreated': () => {
        const { name } = anyTopic()
        cluster.recreateTopic(name)
        this.noteAmnesia(cluster.topic(name).partitions)
      },
      'transaction timed out': () => {
        this.hasFenced = true
        cluster.coordinator.timeOut(TRANSACTIONAL_ID)
      },
      'transactional id taken': () => {
        this.hasFenced = true
        cluster.coordinator.init(TRANSACTIONAL_ID, 60_000, null)
      },
      'transactions upgraded': () => {
        if (cluster.behaviour.release < 4) return
        cluster.behaviour.transactionVersion = 2
        cluster.behaviour.featureEpoch++
      },
    }
  }
}
