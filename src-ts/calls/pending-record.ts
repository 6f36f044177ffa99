/** One call of `produce` or `write`: a single record, whose result is its receipt. */
import { AsyncResource } from 'node:async_hooks'
import type { Receipt, SendFailure } from '../../index.js'
import { ENTRY_HEAP_BYTES, offsetOf, type Ack, type ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import { PendingSend } from './pending-send.js'
import type { WriteFailures } from './write-failures.js'

/** What a receipt's facts, and a callback with its async context, add to a call's heap. */
const RECEIPT_HEAP_BYTES = 96

export type RecordCallback = (error: SendFailure | null, receipt: Receipt) => void

export class PendingRecord extends PendingSend {
  #keyLength = -1
  #valueLength = -1
  /** NaN until the record is staged. Starting as a double spares V8 a change of the object's shape. */
  #timestampMs = NaN

  override get heapBytes(): number {
    return ENTRY_HEAP_BYTES + RECEIPT_HEAP_BYTES
  }

  override staged(records: RecordBuffer, from: number): void {
    this.#timestampMs = records.timestampOf(from)
    this.#keyLength = records.keyLengthOf(from)
    this.#valueLength = records.valueLengthOf(from)
    super.staged(records, from)
  }

  override result(): Receipt {
    const { queue, ack } = this.batch as ProducerBatch & { ack: Ack }
    return {
      topic: queue.topic.tracked.name,
      partition: queue.partition,
      offset: ack.baseOffset < 0 ? null : offsetOf(ack, this.index),
      timestamp: ack.logAppendTime === '-1' ? this.#timestampMs : Number(ack.logAppendTime),
      serializedKeySize: this.#keyLength,
      serializedValueSize: this.#valueLength,
    }
  }
}

/** `write` makes no promise. Its callback runs in the async context of the call. */
export class PendingWrite extends PendingRecord {
  /** The size of its key, value and headers, once it is staged. */
  bodyBytes = 0
  /** Called when the record has joined a batch. It must not run the user's code. */
  onPlaced: (() => void) | null = null
  readonly #callback: RecordCallback | null
  readonly #context: AsyncResource | null
  readonly #failures: WriteFailures

  constructor(callback: RecordCallback | null, failures: WriteFailures) {
    super()
    this.#callback = callback
    this.#context = callback && new AsyncResource('kafkawire.write')
    this.#failures = failures
  }

  override staged(records: RecordBuffer, from: number): void {
    this.bodyBytes = records.bodyBytesOf(from)
    super.staged(records, from)
  }

  override placed(): void {
    super.placed()
    this.onPlaced?.()
  }

  /** Always true: a callback that logs the failure may be writing that log to Kafka, which would fail again at once. */
  protected override mayRepeatAtOnce(): boolean {
    return true
  }

  protected override deliver(error: SendFailure | null): void {
    try {
      if (this.#context === null || this.#callback === null)
        return error === null ? undefined : this.#failures.add(error)
      const receipt = error === null ? this.result() : undefined
      const returned = this.#context.runInAsyncScope<void, unknown>(this.#callback, undefined, error, receipt)
      if (returned instanceof Promise) returned.catch((thrown: unknown) => this.#failures.callbackThrew(thrown))
    } catch (thrown) {
      this.#failures.callbackThrew(thrown)
    }
  }
}
