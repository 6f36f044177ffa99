/** The ways to choose a partition. `choose` runs for every record, so none of them allocates. */
import type { KeyHash } from './hashes.js'
import type { BuiltInPartitioner, TopicLoad } from './built-in.js'

/** Takes the partitions that have a leader in turn, or all of them while none has one. */
export class RoundRobin implements BuiltInPartitioner {
  private turn: number

  /** A random start keeps many short-lived producers from all writing to partition 0. */
  constructor(
    private readonly topic: TopicLoad,
    random: () => number,
  ) {
    this.turn = Math.floor(random() * (topic.available.length || topic.partitionCount))
  }

  choose(): number {
    const { available } = this.topic
    if (++this.turn >= (available.length || this.topic.partitionCount)) this.turn = 0
    return available.length > 0 ? available[this.turn] : this.turn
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

  constructor(
    private readonly topic: TopicLoad,
    private readonly batchSize: number,
    private readonly random: () => number,
  ) {}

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

  /** An open batch may be filled first, so that it does not leave half empty. */
  private hasHadItsShare(): boolean {
    if (this.placedBytes < this.batchSize) return false
    return this.placedBytes >= 2 * this.batchSize || !this.topic.hasOpenBatch(this.partition)
  }

  /** A partition's weight is the longest queue, plus one, less its own queue. */
  private draw(): number {
    const { topic } = this
    const { available } = topic
    if (available.length === 0) return Math.floor(this.random() * topic.partitionCount)

    let longest = 0
    let queued = 0
    for (let i = 0; i < available.length; i++) {
      const length = topic.queueLength(available[i])
      longest = Math.max(longest, length)
      queued += length
    }
    let ticket = Math.floor(this.random() * ((longest + 1) * available.length - queued))
    let index = 0
    for (; index < available.length - 1; index++) {
      ticket -= longest + 1 - topic.queueLength(available[index])
      if (ticket < 0) break
    }
    return available[index]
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
