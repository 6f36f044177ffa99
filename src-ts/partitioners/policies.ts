/** The ways to choose a partition. `choose` runs for every record, so it allocates only to list candidates by rack or health. */
import type { KeyHash } from './hashes.js'
import type { BuiltInOptions, BuiltInPartitioner, TopicLoad } from './built-in.js'
import { candidatesOf } from './candidates.js'

/** Takes the candidates in turn, or all partitions while none has a leader. */
export class RoundRobin implements BuiltInPartitioner {
  private turn: number
  /** Listed anew for each round, and when the metadata changes. */
  private candidates: readonly number[]
  private listedFrom: readonly number[]

  /** A random start keeps many short-lived producers from all writing to partition 0. */
  constructor(
    private readonly topic: TopicLoad,
    private readonly options: BuiltInOptions,
  ) {
    this.listedFrom = topic.available
    this.candidates = candidatesOf(topic, options)
    this.turn = Math.floor(options.random() * (this.candidates.length || topic.partitionCount))
  }

  choose(): number {
    const { topic } = this
    const { available } = topic
    if (available !== this.listedFrom) {
      this.listedFrom = available
      this.candidates = candidatesOf(topic, this.options)
    }
    if (++this.turn >= (this.candidates.length || topic.partitionCount)) {
      this.turn = 0
      this.candidates = candidatesOf(topic, this.options)
    }
    return available.length > 0 ? this.candidates[this.turn] : this.turn
  }
}

/**
 * Gives one partition a batch's worth of bytes, then draws another, favouring short queues (KIP-794). Moving on by
 * bytes, and not at each new batch, is what keeps a slow broker, whose batches stay open longer, from getting more.
 */
export class Sticky implements BuiltInPartitioner {
  /** -1 until the first record. */
  private partition = -1
  private placedBytes = 0
  /** The list that `partition` was last checked against, so that the check runs once per change of metadata. */
  private checkedAgainst: readonly number[] | null = null
  private readonly shareBytes: number
  /** An open batch may be filled first, so that it does not leave half empty, unless a share is less than a batch. */
  private readonly maxShareBytes: number

  constructor(
    private readonly topic: TopicLoad,
    private readonly options: BuiltInOptions,
  ) {
    const { batchSize, keyless } = options
    this.shareBytes = keyless.stickyBytes ?? batchSize
    this.maxShareBytes = this.shareBytes < batchSize ? this.shareBytes : this.shareBytes + batchSize
  }

  choose(_bytes: Uint8Array, _keyStart: number, _keyLength: number, sizeBytes: number): number {
    if (this.isUnusable() || this.hasHadItsShare()) {
      this.partition = this.draw()
      this.placedBytes = 0
    }
    this.placedBytes += sizeBytes
    return this.partition
  }

  private isUnusable(): boolean {
    const { available } = this.topic
    if (available !== this.checkedAgainst) {
      this.checkedAgainst = available
      if (available.length > 0) return !available.includes(this.partition)
    }
    return this.partition < 0 || this.partition >= this.topic.partitionCount
  }

  private hasHadItsShare(): boolean {
    if (this.placedBytes < this.shareBytes) return false
    return this.placedBytes >= this.maxShareBytes || !this.topic.hasOpenBatch(this.partition)
  }

  /** A partition's weight is the longest queue, plus one, less its own queue. */
  private draw(): number {
    const { topic } = this
    const { random, keyless } = this.options
    const candidates = candidatesOf(topic, this.options)
    if (candidates.length === 0) return Math.floor(random() * topic.partitionCount)
    if (!keyless.isAdaptive) return candidates[Math.floor(random() * candidates.length)]

    let longest = 0
    let queued = 0
    for (let i = 0; i < candidates.length; i++) {
      const length = topic.queueLength(candidates[i])
      longest = Math.max(longest, length)
      queued += length
    }
    let ticket = Math.floor(random() * ((longest + 1) * candidates.length - queued))
    let index = 0
    for (; index < candidates.length - 1; index++) {
      ticket -= longest + 1 - topic.queueLength(candidates[index])
      if (ticket < 0) break
    }
    return candidates[index]
  }
}

/** Hashes over all partitions, leaderless ones too, so that a key keeps its partition through an outage. */
export class ByKey implements BuiltInPartitioner {
  /** A key shorter than `minKeyLength` counts as none. With -1 a null key is hashed, as an empty one. */
  constructor(
    private readonly topic: TopicLoad,
    private readonly hash: KeyHash,
    private readonly minKeyLength: number,
    private readonly keyless: BuiltInPartitioner,
  ) {}

  choose(bytes: Uint8Array, keyStart: number, keyLength: number, sizeBytes: number): number {
    if (keyLength < this.minKeyLength) return this.keyless.choose(bytes, keyStart, keyLength, sizeBytes)
    return this.hash(bytes, keyStart, Math.max(keyLength, 0)) % this.topic.partitionCount
  }
}
