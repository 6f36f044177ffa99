/**
 * The rule of safe splits. A new stamp hides a record from the broker's check for duplicates, so the records of a batch
 * that went unanswered may get one only if a first part of that batch is in the log, which proves that the whole is not.
 * Nor is a later batch of that epoch, if the rest of the whole never got there.
 * The rule is checked whether or not the unanswered copy happened to be written.
 */
import type { Exchange, SentBatch } from '../../../src-ts/testing/exchange.js'
import { hasValidChecksum, readRecords } from '../../../src-ts/testing/record-batch.js'
import { idOf } from './records.js'
import type { Scene } from './scene.js'

type Stamped = Pick<SentBatch, 'topic' | 'partition' | 'producerId' | 'producerEpoch' | 'baseSequence' | 'recordCount'>

function isSameEpoch(one: Pick<Stamped, 'producerId' | 'producerEpoch'>, other: Stamped): boolean {
  return one.producerId === other.producerId && one.producerEpoch === other.producerEpoch
}

/** The batches of the same producer and epoch, in any log that the partition has had. */
function storedBeside({ world: { cluster }, neighbours }: Scene, batch: Stamped) {
  return [...cluster.deletedTopics, ...cluster.topics.values()]
    .flatMap(({ name, partitions }) => (name === batch.topic ? partitions : []))
    .flatMap(({ index, batches }) => (index === batch.partition ? batches : []))
    .filter((each) => isSameEpoch(each, batch) && !neighbours.wrote(each))
}

export function hasFirstPart(scene: Scene, whole: Stamped): boolean {
  if (whole.producerId < 0n) return false
  return storedBeside(scene, whole).some(
    (part) => part.baseSequence === whole.baseSequence && part.recordCount < whole.recordCount,
  )
}

/** `hasOldId` if its producer id comes from an earlier cluster than the one that it has reached. */
type Seen = Stamped & { incarnation: number; hasOldId: boolean }

/** Each cluster gives its producer ids in rising order. */
function isLater(one: Seen, other: Seen): boolean {
  if (one.hasOldId !== other.hasOldId && one.producerId !== other.producerId) return other.hasOldId
  return one.producerId === other.producerId
    ? one.producerEpoch > other.producerEpoch
    : one.producerId > other.producerId
}

export class SplitWatch {
  readonly #scene: Scene
  readonly #seen: Seen[] = []
  readonly #unanswered: { batch: Seen; ids: number[] }[] = []
  /** By incarnation and record id. What an earlier cluster may hold is for the audit of the logs to judge. */
  readonly #latestStamps = new Map<string, Seen>()

  constructor(scene: Scene) {
    this.#scene = scene
  }

  see(exchange: Exchange): void {
    const { incarnations, neighbours } = this.#scene
    const incarnation = incarnations.current.index
    const carried = exchange.batches
      .filter(({ topic, producerId, bytes }) => topic !== '' && producerId >= 0n && hasValidChecksum(bytes))
      .map((batch) => ({
        batch: { ...batch, incarnation, hasOldId: !neighbours.leftId(batch.producerId) },
        ids: readRecords(batch.bytes).map(idOf),
      }))
    for (const { batch, ids } of carried) {
      this.#seen.push(batch)
      for (const key of ids.map((id) => `${incarnation} ${id}`)) {
        if (!isLater(this.#latestStamps.get(key) ?? batch, batch)) this.#latestStamps.set(key, batch)
      }
    }
    if (!exchange.connection.open || exchange.connection.repliesAreLost) this.#unanswered.push(...carried)
    for (const loss of ['reset', 'drop', 'dropReply'] as const) {
      const lose = exchange[loss].bind(exchange)
      exchange[loss] = () => (this.#unanswered.push(...carried), lose())
    }
  }

  audit(): void {
    const { ledger } = this.#scene
    for (const { batch, ids } of this.#unanswered) {
      const restamped = ids.find((id) => isLater(this.#latestStamps.get(`${batch.incarnation} ${id}`)!, batch))
      if (hasFirstPart(this.#scene, batch)) ledger.count('batch in doubt split')
      else if (restamped !== undefined && !this.#isBehindGap(batch)) {
        const stamp = `${batch.topic}${batch.partition} epoch ${batch.producerEpoch} sequence ${batch.baseSequence}`
        ledger.violation(
          'a batch in doubt keeps its stamp',
          `#${restamped} got a new one after ${stamp} went unanswered`,
        )
      }
    }
  }

  #isBehindGap(batch: Stamped): boolean {
    const isBefore = (whole: Stamped) =>
      whole.topic === batch.topic &&
      whole.partition === batch.partition &&
      isSameEpoch(whole, batch) &&
      whole.baseSequence < batch.baseSequence
    const isReached = storedBeside(this.#scene, batch).some(
      (each) => each.baseSequence + each.recordCount >= batch.baseSequence,
    )
    return !isReached && this.#seen.some((whole) => isBefore(whole) && hasFirstPart(this.#scene, whole))
  }
}
