/**
 * The one loss that a producer cannot see. A wiped cluster that keeps its id and has no topic ids answers a batch
 * under the old producer id, if a newcomer with that id has used the same sequences, just as it would answer a write.
 * Only an offset that goes back gives it away, so from the first such offset on, no loss is excused.
 */
import type { Exchange } from '../../../src-ts/testing/exchange.js'
import type { StoredBatch } from '../../../src-ts/testing/partition-log.js'
import { hasValidChecksum, readRecords } from '../../../src-ts/testing/record-batch.js'
import type { Call, Entry } from './ledger.js'
import { idOf } from './records.js'
import type { Scene } from './scene.js'

export class LookalikeWatch {
  readonly #scene: Scene
  /** By record id: where the other batch lies that the record's was taken for, and when that lookalike began. */
  readonly #mistaken = new Map<number, { place: string; offset: number; sinceMs: number; idSinceMs: number }>()

  constructor(scene: Scene) {
    this.#scene = scene
  }

  see(exchange: Exchange): void {
    const { incarnations, world } = this.#scene
    const { isLookalike, sinceMs, idSinceMs } = incarnations.current
    if (!isLookalike) return
    const apply = exchange.apply.bind(exchange)
    exchange.apply = () => {
      for (const batch of exchange.batches.filter(({ bytes }) => hasValidChecksum(bytes))) {
        const twin = world.cluster.topics.get(batch.topic)?.partitions[batch.partition]?.duplicateOf(batch)
        if (!twin || isSameWriter(this.#firstCallOf(twin as StoredBatch), this.#firstCallOf(batch)!)) continue
        const mistake = { place: `${batch.topic}${batch.partition}`, offset: twin.baseOffset, sinceMs, idSinceMs }
        for (const record of readRecords(batch.bytes)) this.#mistaken.set(idOf(record), mistake)
      }
      return apply()
    }
  }

  excuses({ id, call }: Entry): boolean {
    const mistake = this.#mistaken.get(id)
    if (!mistake) return false
    const highest = new Map<string, number>()
    // A topic that has been idle for this long is forgotten, and its offsets with it.
    const rememberedSinceMs = call.startMs - (this.#scene.plan.options.metadataMaxIdleMs ?? 300_000)
    const earlier = this.#scene.ledger.calls
      .filter((other) => isSameWriter(other, call) && other.startMs >= Math.max(mistake.idSinceMs, rememberedSinceMs))
      .filter(
        ({ settled, acks, nestedIn }) => acks === -1 && !nestedIn && settled !== null && settled.atMs < call.startMs,
      )
    for (const other of earlier) {
      for (const [place, offset] of offsetsToldTo(other)) {
        const wentBack = offset <= (highest.get(place) ?? -1) && other.startMs >= mistake.sinceMs
        if (wentBack) return false
        highest.set(place, offset)
      }
    }
    return mistake.offset > (highest.get(mistake.place) ?? -1)
  }

  /** Undefined for a neighbour's batch. */
  #firstCallOf({ bytes }: { bytes: Buffer }): Call | undefined {
    return this.#scene.ledger.entries[idOf(readRecords(bytes)[0])]?.call
  }
}

/** Each session has producer ids of its own, and so have its transactions. To each other they are neighbours. */
function isSameWriter(one: Call | undefined, other: Call): boolean {
  return one?.session === other.session && !one.transaction === !other.transaction
}

/** The base offset that a call was told for each of its partitions. */
function offsetsToldTo({ reply, entries, error }: Call): [place: string, offset: number][] {
  if (reply)
    return reply.map(({ topicName, partition, baseOffset }) => [`${topicName}${partition}`, Number(baseOffset)])
  return error ? [] : entries.map(({ topic, told }) => [`${topic}${told?.partition}`, Number(told?.offset)])
}
