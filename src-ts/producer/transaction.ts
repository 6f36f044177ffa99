/** One transaction as its user holds it: which of its methods may be called when, and how long each one waits. */
import assert from 'node:assert'
import type { Logger, SendFailure, TopicOffsets } from '../../index.js'
import type { CommittedOffset, GroupPartition } from '../../types/producer.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { copyError, errorOf } from '../common/failure.js'
import { IMPOSSIBLE_PARTITION, toPartition } from '../calls/arguments.js'
import { withOutcome } from '../calls/results.js'
import type { Gate, SendPath } from '../calls/send-path.js'
import type { Wait } from '../telemetry/contract.js'
import { fetchCommittedOffset } from '../transactions/committed-offset.js'
import type { GroupOffsets } from '../transactions/requests.js'
import type { TransactionState } from '../transactions/state.js'
import type { TransactionManager } from '../transactions/transaction-manager.js'
import type { Lane } from './assembly.js'

/** What a transaction needs of its session. */
export interface TransactionHost extends Gate {
  readonly logger: Logger
  flushPath(path: SendPath): Promise<void>
  withinMaxBlock<T>(wait: Wait, what: string, step: Promise<T>): Promise<T>
}

export interface UserOffsets {
  consumerGroupId: string
  topics: TopicOffsets[]
  memberId?: string
  generationId?: number
  groupInstanceId?: string
  /** Stands for the four fields that name the group and its member. */
  consumer?: unknown
}

type UserOffset = TopicOffsets['partitions'][number] & { metadata?: unknown }

const ENDED = 'Cannot continue to use transaction once ended'
const COMMIT_UNKNOWN = 'The transaction may or may not be committed: call commit() again to find out'

export class Transaction implements Gate {
  readonly isTransactional = true
  readonly sendPath: SendPath
  /** False from the moment that `commit` or `abort` is called. */
  isActive = true
  /** The commit or abort that is under way. */
  ending: { readonly state: 'COMMITTING' | 'ABORTING'; readonly step: Promise<void> } | null = null
  readonly #session: TransactionHost
  readonly #manager: TransactionManager
  readonly #state: TransactionState
  #wasCommitCalled = false
  /** Its user has been told that it is committed or aborted. */
  isConcluded = false
  /** What the last commit rejected with, if its outcome is not known. */
  #unknownCommit: SendFailure | null = null

  constructor(session: TransactionHost, manager: TransactionManager, lane: Lane) {
    this.#session = session
    this.#manager = manager
    const state = (this.#state = manager.open())
    // Any send that rejects, for whatever reason, leaves the transaction without a record that its user meant it to have.
    this.sendPath = lane.createPath(this, (send) => {
      // A send that comes after commit() or abort() was never part of the transaction.
      if (state.phase === 'open' && send.error !== null && send.error.message !== ENDED)
        manager.spoil(state, send.error)
    })
  }

  get mayAbort(): boolean {
    return this.#unknownCommit === null && this.ending === null && !this.isConcluded
  }

  get isOpen(): boolean {
    return this.isActive && this.#session.isOpen && this.#state.phase === 'open'
  }

  checkOpen(): void {
    if (!this.isActive) throw endedError()
    try {
      this.#session.checkOpen()
    } catch (error) {
      // A commit can still go through during a disconnect, and would lack what is refused here.
      this.#manager.spoil(this.#state, error)
      throw error
    }
    if (this.#state.phase !== 'open') throw errorOf(this.#manager.failureOf(this.#state))
  }

  /**
   * Gives the offsets as sent, with the group member that `identify` added. Any rejection spoils the transaction: its
   * records would otherwise commit without their input's offsets, and be made again.
   */
  async sendOffsets(given: UserOffsets, identify?: (given: UserOffsets) => UserOffsets): Promise<UserOffsets> {
    this.checkOpen()
    try {
      const identified = identify?.(given) ?? given
      const offsets = readOffsets(identified)
      if (offsets.topics.length > 0) {
        const step = this.#manager.sendOffsets(this.#state, offsets)
        await this.#session.withinMaxBlock('txn-send-offsets', 'sendOffsets()', step)
      }
      return identified
    } catch (error) {
      this.#manager.spoil(this.#state, error)
      throw error
    }
  }

  async committedOffset(asked: GroupPartition): Promise<CommittedOffset | null> {
    this.checkOpen()
    let isWanted = true
    const step = fetchCommittedOffset(
      (groupId) => this.#manager.coordinatorOf(groupId),
      asked,
      () => isWanted,
    )
    return this.#session.withinMaxBlock('txn-send-offsets', 'committedOffset()', step).finally(() => (isWanted = false))
  }

  async commit(): Promise<void> {
    if (this.ending !== null || (!this.isActive && this.#unknownCommit === null)) throw endedError()
    await this.#end('COMMITTING', this.#commit())
  }

  async abort(): Promise<void> {
    if (!this.mayAbort) throw this.#unknownCommit ?? endedError()
    const step = this.#manager.abort(this.#state)
    await this.#end('ABORTING', this.#session.withinMaxBlock('txn-abort', 'abort()', step))
  }

  /** Brings it to its end, for the next transaction or a disconnect: a commit that was asked for, or else an abort. */
  async conclude(): Promise<void> {
    const state = this.#state
    this.isActive = false
    if (this.#wasCommitCalled && !state.isOver) {
      await this.#commitWhenFlushed().catch((error: unknown) => {
        if (state.phase === 'committing') throw error
      })
    }
    if (!state.isOver) await this.#manager.abort(state)
  }

  async #end(state: 'COMMITTING' | 'ABORTING', step: Promise<void>): Promise<void> {
    this.isActive = false
    this.ending = { state, step }
    try {
      await step
      this.isConcluded = true
    } finally {
      this.ending = null
    }
  }

  async #commit(): Promise<void> {
    this.#wasCommitCalled = true
    try {
      await this.#session.withinMaxBlock('txn-commit', 'commit()', this.#commitWhenFlushed())
      this.#unknownCommit = null
    } catch (thrown) {
      const error = thrown as SendFailure
      const { phase } = this.#state
      const isUnknown = phase === 'open' || phase === 'committing' || phase === 'committed'
      const message = `${error.message} ${isUnknown ? COMMIT_UNKNOWN : 'The transaction is not committed'}.`
      const failure = withOutcome(copyError(error, message), {
        outcome: isUnknown ? 'unknown' : 'not-written',
        results: [],
      })
      this.#unknownCommit = isUnknown ? failure : null
      throw failure
    }
  }

  async #commitWhenFlushed(): Promise<void> {
    if (this.#state.phase === 'open') await this.#session.flushPath(this.sendPath)
    await this.#manager.commit(this.#state)
  }
}

function endedError(): Error {
  return new KafkaJSNonRetriableError(ENDED)
}

function readOffsets(given: UserOffsets | undefined): GroupOffsets {
  const { consumerGroupId, topics, memberId, generationId, groupInstanceId } = given ?? ({} as Partial<UserOffsets>)
  assert(consumerGroupId, 'Missing consumerGroupId')
  assert(topics, 'Missing offset topics')
  const invalid = (what: string): Error => new KafkaJSNonRetriableError(`Invalid sendOffsets argument: ${what}`)
  if (![consumerGroupId, memberId ?? '', groupInstanceId ?? ''].every((text) => typeof text === 'string')) {
    throw invalid('"consumerGroupId", "memberId" and "groupInstanceId" must be strings')
  }
  if (!Number.isInteger(generationId ?? 0)) throw invalid('"generationId" must be a whole number')

  const readTopic = ({ topic, partitions }: TopicOffsets): GroupOffsets['topics'][number] => {
    if (typeof topic !== 'string' || !Array.isArray(partitions))
      throw invalid('each topic needs "topic" and "partitions"')
    return {
      name: topic,
      partitions: partitions.map(({ partition, offset, metadata = null }: UserOffset) => {
        const partitionIndex = toPartition(partition)
        if (partitionIndex === IMPOSSIBLE_PARTITION || !/^-?\d{1,18}$/.test(String(offset))) {
          throw invalid(`a partition or an offset of "${topic}" is not a whole number`)
        }
        if (metadata !== null && typeof metadata !== 'string') throw invalid('"metadata" must be a string')
        return { partitionIndex, committedOffset: BigInt(String(offset)), committedMetadata: metadata }
      }),
    }
  }
  const hasMember = (memberId ?? generationId ?? groupInstanceId ?? null) !== null
  return {
    groupId: consumerGroupId,
    member: hasMember ? { memberId: memberId ?? '', generationId: generationId ?? -1, groupInstanceId } : null,
    topics: topics.map(readTopic).filter(({ partitions }) => partitions.length > 0),
  }
}
