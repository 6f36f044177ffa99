/** One `Kafka` object's consumers of one group. Finds the one whose input a `sendOffsets({ consumerGroupId })` commits. */
import { AsyncLocalStorage } from 'node:async_hooks'
import type { UserOffsets } from '../producer/transaction.js'
import { listOffsets, outdated, type Member, type Membership, type Offset, type Records } from './membership.js'

/** The consumer whose handler led to the present call. */
const caller = new AsyncLocalStorage<Membership>()

const generationOf = ({ term }: Membership) => term?.generationId ?? 0

export class LocalGroup {
  /** The consumers that have joined, and not stopped since. */
  readonly members = new Set<Membership>()
  /** Every partition whose records any of them was ever handed. */
  readonly #read = new Set<string>()

  handle(member: Membership, records: Records, handler: () => Promise<void>): Promise<void> {
    this.#read.add(records.key)
    // Tracking the async context slows every promise in the process, and a lone consumer needs no telling apart.
    return member.handle(records, this.members.size > 1 ? () => caller.run(member, handler) : handler)
  }

  /** Null if the offsets are of records that were read elsewhere, or the broker cannot check a member. */
  claim(given: Offset[]): Member | null {
    const offsets = given.filter(({ key }) => this.#read.has(key))
    if (offsets.length === 0) return null
    const reader = this.#readerOf(offsets)
    if (reader === undefined) throw outdated(`The consumer that read ${offsets[0].key} has stopped, or lost it`)
    const member = reader.claim(offsets)
    return reader.term?.canFence ? member : null
  }

  accepted({ memberId, topics }: UserOffsets): void {
    for (const member of this.members) {
      const { term } = member
      if (term?.memberId === memberId || !term?.canFence) member.accepted(listOffsets(topics))
    }
  }

  /**
   * An expelled member and its successor can have the same partition in hand. Where the async context does not say
   * which of them is calling, the older is taken: a needless refusal is safe, and a borrowed membership is not.
   */
  #readerOf(offsets: Offset[]): Membership | undefined {
    const calling = caller.getStore()
    if (calling?.holds(offsets)) return this.members.has(calling) ? calling : undefined
    const oldestFirst = [...this.members].toSorted((a, b) => generationOf(a) - generationOf(b))
    return oldestFirst.find((member) => member.holds(offsets)) ?? oldestFirst.find((member) => member.owns(offsets))
  }
}
