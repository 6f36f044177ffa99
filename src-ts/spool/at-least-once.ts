/**
 * Sends one topic's records outside any transaction. The producer keeps one call's records in order on each partition,
 * but lets a later call succeed where an earlier one expired. So the lane never has two calls open.
 */
import { isSendFailure } from '../common/errors.js'
import { SEND_OPTIONS, type Courier, type CourierOptions } from './courier.js'
import { messageOf, type StoredRecord } from './record.js'

export class AtLeastOnce implements Courier {
  readonly #options: CourierOptions
  /** The numbers of the records that Kafka has acknowledged and the file still holds. */
  readonly #written: number[] = []
  /**
   * By number, where a failed call had placed each record that it did not write. Placed anew, a record without a key
   * could land behind a later one that the same call did write.
   */
  readonly #placed = new Map<number, number>()

  constructor(options: CourierOptions) {
    this.#options = options
  }

  get hasAcknowledged(): boolean {
    return this.#written.length > 0
  }

  async deliver(records: StoredRecord[]): Promise<void> {
    const outcomes = await Promise.allSettled([this.settle(), this.#send(records)])
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
  }

  async settle(): Promise<void> {
    const { length } = this.#written
    if (length === 0) return
    await this.#options.store.ask('remove', this.#written)
    this.#written.splice(0, length)
  }

  async #send(records: StoredRecord[]): Promise<void> {
    const { producer, home, signal } = this.#options
    const [{ topic }] = records
    const messages = records.map((record) => {
      const message = messageOf(record)
      message.partition ??= this.#placed.get(record.seq)
      return message
    })
    try {
      await home.whenThere(() => producer.send({ topic, messages, signal, ...SEND_OPTIONS }))
      for (const { seq } of records) this.#acknowledged(seq)
    } catch (error) {
      if (!isSendFailure(error)) throw error
      for (const { index, outcome, partition } of error.results) {
        if (outcome === 'written') this.#acknowledged(records[index].seq)
        else if (partition !== undefined) this.#placed.set(records[index].seq, partition)
      }
      if (error.reason !== 'unknown-partition') throw error
      // The topic may have been made again with fewer partitions, and our own choice is no fault of a record's.
      const wasOurChoice = records.some((record, index) => (messages[index].partition ?? null) !== record.partition)
      this.#placed.clear()
      throw wasOurChoice ? new Error(error.message, { cause: error }) : error
    }
  }

  #acknowledged(seq: number): void {
    this.#written.push(seq)
    this.#placed.delete(seq)
  }
}
