/**
 * Other idempotent producers, which write to the same partitions. They start anew with each cluster, so after a wipe
 * they are given the ids that the producer under test still holds. A broker takes a batch for a duplicate by its id,
 * epoch and sequences alone, so whichever of the two comes second is acknowledged and not stored.
 */
import { Code } from '../../../src-ts/testing/codes.js'
import type { Exchange, SentBatch } from '../../../src-ts/testing/exchange.js'
import type { PartitionLog, StoredBatch } from '../../../src-ts/testing/partition-log.js'
import { readHeader } from '../../../src-ts/testing/record-batch.js'
import { batchOf } from '../../support/raw-client.js'
import type { SeededRandom } from '../../support/virtual-random.js'
import type { Incarnation } from './incarnations.js'
import type { Scene } from './scene.js'

interface Neighbour {
  home: Incarnation
  producerId: bigint
  producerEpoch: number
  sequences: Map<PartitionLog, number>
}

const MAX_CATCH_UP = 60

export class Neighbours {
  readonly #batches = new Set<StoredBatch>()
  readonly #all: Neighbour[] = []
  readonly #sceneOf: () => Scene
  readonly #random: SeededRandom
  /** Of the producer under test: its last batch outside transactions, and its next sequence in each partition. */
  #lastPlainBatch: SentBatch | null = null
  readonly #nextSequences = new Map<string, number>()

  constructor(sceneOf: () => Scene, random: SeededRandom) {
    this.#sceneOf = sceneOf
    this.#random = random
  }

  wrote(batch: StoredBatch): boolean {
    return this.#batches.has(batch)
  }

  /** Whether the current cluster gave that id to the producer under test. */
  leftId(producerId: bigint): boolean {
    const isGranted = producerId < this.#sceneOf().world.cluster.coordinator.nextProducerId
    return isGranted && !this.#present.some((neighbour) => neighbour.producerId === producerId)
  }

  /** They start before the producer under test has found the cluster, and some write at once. */
  arrive(): void {
    const random = this.#random
    const { plan, world } = this.#sceneOf()
    const { coordinator } = world.cluster
    const last = this.#lastPlainBatch
    const wantsSameId = last !== null && random.chance(0.6)
    for (
      let left = plan.neighbourCount;
      left > 0 || (wantsSameId && coordinator.nextProducerId <= last.producerId);
      left--
    ) {
      const neighbour = this.#start()
      // Left to chance, two producers would seldom have the same id, epoch and sequences.
      const isTwin = wantsSameId && neighbour.producerId === last.producerId
      if (isTwin && random.chance(0.8)) neighbour.producerEpoch = last.producerEpoch
      const mostBatches = random.pick([0, 1, 5])
      for (const [place, log] of this.#logs) {
        const level = isTwin ? Math.min(this.#nextSequences.get(place) ?? 0, MAX_CATCH_UP) : 0
        const until = level + random.int(0, mostBatches)
        for (let tries = 0; tries < until && (neighbour.sequences.get(log) ?? 0) < until; tries++)
          this.#write(neighbour, log)
      }
    }
  }

  /** Each request of the producer under test is an occasion, so that the writes interleave. */
  see({ batches }: Exchange): void {
    for (const batch of batches.filter(({ producerId, transactional }) => producerId >= 0n && !transactional)) {
      this.#lastPlainBatch = batch
      this.#nextSequences.set(`${batch.topic}${batch.partition}`, batch.baseSequence + batch.recordCount)
    }
    const present = this.#present
    if (present.length === 0 || !this.#random.chance(0.5)) return
    this.#write(this.#random.pick(present), this.#random.pick(this.#logs)[1])
  }

  get #present(): Neighbour[] {
    const { current } = this.#sceneOf().incarnations
    return this.#all.filter(({ home }) => home === current)
  }

  get #logs(): [place: string, log: PartitionLog][] {
    const topics = [...this.#sceneOf().world.cluster.topics.values()]
    return topics.flatMap(({ name, partitions }) => partitions.map((log) => [`${name}${log.index}`, log]))
  }

  #start(): Neighbour {
    const { world, incarnations } = this.#sceneOf()
    const { producerId, producerEpoch } = world.cluster.coordinator.newProducer()
    this.#all.push({ home: incarnations.current, producerId, producerEpoch, sequences: new Map() })
    return this.#all.at(-1)!
  }

  #write(neighbour: Neighbour, log: PartitionLog): void {
    const { world, ledger, incarnations } = this.#sceneOf()
    const { producerId, producerEpoch, sequences } = neighbour
    const sequence = sequences.get(log) ?? 0
    const values = Array.from({ length: this.#random.pick([1, 1, 1, 1, 2]) }, () => 'neighbour')
    const bytes = batchOf(values, { producerId, producerEpoch, sequence, timestamp: world.runtime.wallMs() })
    const header = readHeader(bytes)
    const what = `id ${producerId} epoch ${producerEpoch} sequence ${sequence}`

    const twin = log.duplicateOf(header)
    if (!twin && log.checkProducer(header, 'accept') !== Code.NONE) {
      // As Java's producer does: it bumps its epoch and starts its sequences again (KIP-360).
      neighbour.producerEpoch = Math.min(producerEpoch + 1, 32_767)
      return sequences.clear()
    }
    sequences.set(log, sequence + values.length)
    if (!twin) {
      ledger.count('batch of a neighbour')
      ledger.trace(() => `other  writes ${values.length} to ${log.index}@${log.endOffset} as ${what}`)
      this.#batches.add(log.append(bytes))
    } else if (incarnations.current.isLookalike) ledger.count('lost beyond detection')
    else if (!this.wrote(twin as StoredBatch)) {
      ledger.violation("no other producer's record is lost", `${what} was taken by ${log.index}@${twin.baseOffset}`)
    }
  }
}
