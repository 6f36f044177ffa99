/**
 * Decides whether a transaction may commit one consumer's offsets, and as which member. The coordinator refuses a member
 * of an old generation (KIP-447). That is not enough for KafkaJS, which can rejoin while a handler is running, and can
 * hand a record out again when a handler has thrown. So the records in hand must also be new to this membership.
 */
import type { TopicOffsets } from '../../index.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import type { Fetched } from './stable-offsets.js'

/** From one SyncGroup to the next. A follower can rejoin without a new generation, and then has a new term too. */
export interface Term {
  readonly memberId: string
  readonly generationId: number
  /** False before Kafka 2.5, where a transaction cannot name a member. */
  readonly canFence: boolean
  /** Each assigned partition, with the group's committed offset once that has been read in this term. */
  readonly committed: Map<string, bigint | null>
}

/** What one call of a handler was given: a partition, and the offsets of its first and last record. */
export interface Records {
  key: string
  first: string
  last: string
}

export interface Offset {
  key: string
  offset: bigint
}

export interface Member {
  consumerGroupId: string
  memberId?: string
  generationId?: number
}

/** A partition's key in a map, and its name in an error. */
export const keyOf = (topic: string, partition: number | string) => `${topic}[${Number(partition)}]`

export const listOffsets = (topics: TopicOffsets[]): Offset[] =>
  topics.flatMap(({ topic, partitions }) =>
    partitions.map(({ partition, offset }) => ({ key: keyOf(topic, partition), offset: BigInt(String(offset)) })),
  )

/** Thrown from a handler or a heartbeat, this makes KafkaJS rejoin, and read on from the group's committed offsets. */
export function outdated(why: string): Error {
  const error = protocolError(ErrorCode.ILLEGAL_GENERATION)
  error.message = `${why}. Abort the transaction and drop its input: the group's consumers go on from the committed offsets`
  return error
}

export class Membership {
  term: Term | null = null
  /** True unless the consumer runs with `autoCommit: false`. */
  commitsByItself = true
  readonly #groupId: string
  /** The partitions whose handlers are running, each with the term in which its records are new, or null. */
  readonly #handling = new Map<string, Term | null>()
  /**
   * The records that the application may still hold, to commit several handlers' worth at once: no accepted
   * offset covers them. `term` is the one in which the oldest of them was new, or null.
   */
  readonly #held = new Map<string, { term: Term | null; last: bigint }>()
  /** The offsets given to transactions. Those may have committed, whatever their callers were told. */
  readonly #sent = new Map<string, bigint>()
  /** The latest offsets that the coordinator accepted from this consumer. */
  readonly #accepted = new Map<string, bigint>()
  /** Partitions whose next records the application asked for with `seek()`, and so means to process again. */
  readonly #sought = new Set<string>()
  /** Set from a refusal until the rejoin. An application that swallowed the refusal would otherwise skip its input. */
  #refusal: Error | null = null

  constructor(groupId: string) {
    this.#groupId = groupId
  }

  synced(member: Omit<Term, 'committed'>, assignment: Record<string, number[]>): void {
    const keys = Object.entries(assignment).flatMap(([topic, partitions]) => partitions.map((one) => keyOf(topic, one)))
    this.term = { ...member, committed: new Map(keys.map((key) => [key, null])) }
    this.#refusal = null
    // The stable offsets will account for every transaction, except one whose offsets are still on their way.
    for (const key of this.#sent.keys()) if (!this.#handling.has(key)) this.#sent.delete(key)
  }

  /** `term` is the one in which the offsets were asked for. */
  offsetsRead(term: Term | null, { responses }: Fetched): void {
    for (const { topic, partitions } of responses) {
      for (const { partition, offset } of partitions) {
        const key = keyOf(topic, partition)
        if (term?.committed.has(key)) term.committed.set(key, BigInt(offset))
      }
    }
  }

  sought(key: string): void {
    this.#sought.add(key)
  }

  checkNotRefused(): void {
    if (this.#refusal !== null) throw this.#refusal
  }

  isHandling(offsets: Offset[]): boolean {
    return offsets.some(({ key }) => this.#handling.has(key))
  }

  holds(offsets: Offset[]): boolean {
    return offsets.some(({ key }) => this.#held.has(key) || this.#handling.has(key))
  }

  owns(offsets: Offset[]): boolean {
    return offsets.some(({ key }) => this.term?.committed.has(key))
  }

  /** Runs the application's handler. */
  async handle({ key, first, last }: Records, handler: () => Promise<void>): Promise<void> {
    this.checkNotRefused()
    const term = this.#areNew(key, BigInt(first)) ? this.term : null
    this.#handling.set(key, term)
    const earlier = this.#held.get(key)
    this.#held.set(key, { term: (earlier ?? { term }).term, last: BigInt(last) })
    try {
      await handler()
    } catch (error) {
      // KafkaJS hands out these records again.
      if (earlier === undefined) this.#held.delete(key)
      throw error
    } finally {
      this.#handling.delete(key)
    }
    this.checkNotRefused()
  }

  /** The member that may commit these offsets. Throws if committing them could repeat or skip a record. */
  claim(offsets: Offset[]): Member {
    this.checkNotRefused()
    const term = this.term as Term
    const isInHandler = this.isHandling(offsets)
    for (const one of offsets) {
      if (!term.committed.has(one.key)) this.#refuse(`${one.key} is not assigned to this consumer`)
      if (!this.#isCurrent(one, isInHandler)) {
        this.#refuse(`These records of ${one.key} date from before a rebalance, or were in an earlier transaction`)
      }
    }
    for (const { key, offset } of offsets) this.#sent.set(key, offset)
    return { consumerGroupId: this.#groupId, memberId: term.memberId, generationId: term.generationId }
  }

  accepted(offsets: Offset[]): void {
    for (const { key, offset } of offsets) {
      this.#accepted.set(key, offset)
      if (offset > (this.#held.get(key)?.last ?? offset)) this.#held.delete(key)
    }
  }

  #areNew(key: string, first: bigint): boolean {
    const committed = this.term?.committed.get(key) ?? null
    if (committed === null) return false
    if (!this.#sought.delete(key)) return first >= committed && first >= (this.#sent.get(key) ?? 0n)
    this.term?.committed.set(key, first)
    this.#sent.delete(key)
    return true
  }

  #isCurrent({ key, offset }: Offset, isInHandler: boolean): boolean {
    const held = this.#held.get(key)
    if (held !== undefined && held.term !== this.term) return false
    if (this.#handling.has(key)) return this.#handling.get(key) === this.term
    // A handler may add the offsets of other partitions, as `uncommittedOffsets()` does.
    if (isInHandler) return true
    // With nothing held, the application can only be repeating its last offset of an idle partition.
    const hasSource = held !== undefined || offset === this.#accepted.get(key)
    return hasSource && offset >= (this.term?.committed.get(key) ?? 0n)
  }

  #refuse(why: string): never {
    // The application is told to drop what it holds.
    this.#held.clear()
    throw (this.#refusal = outdated(why))
  }
}
