/**
 * Sends records in transactions, each of which also commits the spool's position, as an offset of a group of its own.
 *
 * Before it asks for a commit, it syncs a "doubt" to the file: the transaction's last record, and a random token that
 * is the offset's metadata. The file's commit that removes the records also removes the doubt. So a doubt that is still
 * there, after a crash or a lost reply, has one question for Kafka: is the group's offset the one with this token? A
 * position that another file left, or an older copy of this one, can therefore never make the spool drop a record.
 */
import { randomUUID } from 'node:crypto'
import type { WireTransaction } from '../../index.js'
import type { Doubt } from './contract.js'
import { SEND_OPTIONS, type Courier, type CourierOptions } from './courier.js'
import { messageOf, type StoredRecord } from './record.js'

function byTopic(records: StoredRecord[]): { topic: string; messages: ReturnType<typeof messageOf>[] }[] {
  const topics = new Map<string, ReturnType<typeof messageOf>[]>()
  for (const record of records) {
    if (!topics.has(record.topic)) topics.set(record.topic, [])
    topics.get(record.topic)?.push(messageOf(record))
  }
  return Array.from(topics, ([topic, messages]) => ({ topic, messages }))
}

export class ExactlyOnce implements Courier {
  /** Settles when the producer is no longer being connected again. */
  reconnected: Promise<void> = Promise.resolve()
  /** The doubt's transaction is known to be committed. */
  hasAcknowledged = false
  readonly #options: CourierOptions
  #doubt: Doubt | null

  constructor(options: CourierOptions, doubt: Doubt | null) {
    this.#options = options
    this.#doubt = doubt
  }

  async deliver(records: StoredRecord[]): Promise<void> {
    const { producer, store, signal } = this.#options
    await this.settle()
    await this.#transact(async (transaction) => {
      const written = await transaction.sendBatch({ topicMessages: byTopic(records), signal, ...SEND_OPTIONS })
      // Kafka keeps an offset only for a partition that exists, and this one has just taken a record.
      const [{ topicName: topic, partition }] = written
      const [groupId, token] = [`${producer.options.transactionalId}-spool`, randomUUID()]
      const throughSeq = records[records.length - 1].seq
      const position = { partition, offset: String(throughSeq), metadata: token }
      this.#doubt = { throughSeq, groupId, topic, partition, token }
      await Promise.all([
        store.ask('recordDoubt', this.#doubt),
        transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic, partitions: [position] }] }),
      ])
      // Once the spool has closed, the file's next owner may already have been told that this was not committed.
      signal.throwIfAborted()
    })
    this.hasAcknowledged = true
  }

  async settle(): Promise<void> {
    if (this.#doubt === null) return
    const { groupId, topic, partition, token } = this.#doubt
    // Beginning a transaction ends the one in doubt, which would otherwise stay open until it timed out.
    this.hasAcknowledged ||= await this.#transact(
      async (transaction) => (await transaction.committedOffset({ groupId, topic, partition }))?.metadata === token,
    )
    await this.#options.store.ask('resolveDoubt', this.hasAcknowledged)
    this.#doubt = null
    this.hasAcknowledged = false
  }

  async #transact<Result>(work: (transaction: WireTransaction<unknown, unknown>) => Promise<Result>): Promise<Result> {
    const { producer, home, signal } = this.#options
    try {
      return await home.whenThere(() => producer.withTransaction(work))
    } catch (error) {
      // A transaction that an outage kept open for too long looks like being fenced, and so does a week without any.
      // Only a new connection cures that. No rightful successor can exist, since this process holds the file's lock.
      if (producer.health().reasons.includes('fenced') && !signal.aborted) {
        const reconnecting = producer.disconnect().finally(() => producer.connect({ background: true }))
        this.reconnected = reconnecting.catch(() => {})
        await reconnecting
      }
      throw error
    }
  }
}
