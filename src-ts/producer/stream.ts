/**
 * `producer.stream()`: an object stream that takes no message while the producer's buffer is full. After a failure it
 * sends no more, waits for what it has sent, and ends with an error that speaks for all of its messages.
 */
import { Writable } from 'node:stream'
import type { MessageResult, SendFailure } from '../../index.js'
import type { UserMessage } from '../calls/arguments.js'
import type { PendingWrite, RecordCallback } from '../calls/pending-record.js'
import { withOutcome } from '../calls/results.js'
import type { UserRecord } from '../calls/send-path.js'
import { copyError } from '../common/failure.js'
import { copyMessage } from '../common/message-copy.js'

export interface StreamTarget {
  write(record: UserRecord, callback: RecordCallback): { send: PendingWrite; mayGoOn: boolean }
  waitForRoom(): Promise<void>
  /** Ends the lingering of what was written. */
  hurry(): void
}

export class ProducerStream extends Writable {
  readonly #topic: string
  readonly #target: StreamTarget
  #takenCount = 0
  #openCount = 0
  #firstError: Error | null = null
  /** Of the messages that were taken and are not known to be written, each with its index in the stream. */
  readonly #failed: MessageResult[] = []
  #onFinished: (() => void) | null = null

  constructor(topic: string, target: StreamTarget) {
    super({ objectMode: true })
    this.#topic = topic
    this.#target = target
  }

  override _write(message: UserMessage, _encoding: string, done: () => void): void {
    if (this.#firstError !== null || this.destroyed) return
    if (typeof message === 'object' && !ArrayBuffer.isView(message)) return this.#send(message, done)
    this.#fail(new TypeError('The stream takes messages, such as { key, value }, and not bare strings or bytes'))
  }

  override _final(done: () => void): void {
    this.#onFinished = done
    this.#target.hurry()
    this.#endIfSettled()
  }

  #send(message: UserMessage, done: () => void): void {
    const index = this.#takenCount++
    const record = Object.assign(copyMessage(message), { topic: this.#topic })
    const { send, mayGoOn } = this.#target.write(record, (error) => {
      if (!mayGoOn && error?.reason === 'buffer-full' && send.batch === null) return this.#offerAgain(message, done)
      this.#settled(index, error)
    })
    this.#openCount++
    if (!send.isOpen) return
    // Without room, a record that waits for a serializer or for metadata can still be refused. No later record may pass it.
    const placed = mayGoOn || send.batch !== null ? null : new Promise<void>((resolve) => (send.onPlaced = resolve))
    const room = mayGoOn ? null : this.#target.waitForRoom()
    const wait = placed === null ? room : Promise.all([placed, room])
    if (wait === null) done()
    else this.#after(wait, done)
  }

  /** Other writers have used the room up. */
  #offerAgain(message: UserMessage, done: () => void): void {
    this.#takenCount--
    this.#openCount--
    this.#endIfSettled()
    this.#after(this.#target.waitForRoom(), () => this._write(message, '', done))
  }

  #after(wait: Promise<unknown>, goOn: () => void): void {
    wait.then(
      () => goOn(),
      (error: Error) => this.#fail(error),
    )
  }

  #settled(index: number, error: SendFailure | null): void {
    this.#openCount--
    if (error === null) return this.#endIfSettled()
    this.#failed.push({
      topic: this.#topic,
      outcome: 'not-written',
      ...(error.results[0] as Partial<MessageResult>),
      index,
    })
    this.#fail(error)
  }

  #fail(error: Error): void {
    if (this.#firstError === null) this.#target.hurry()
    this.#firstError ??= error
    this.#endIfSettled()
  }

  #endIfSettled(): void {
    if (this.#openCount > 0) return
    if (this.#firstError !== null) this.destroy(this.#describe(this.#firstError))
    else this.#onFinished?.()
  }

  #describe(first: Error): Error {
    const results = this.#failed.sort((a, b) => a.index - b.index)
    const writtenCount = this.#takenCount - results.length
    const mayBeWritten = results.some(({ outcome }) => outcome === 'unknown')
    const outcome = writtenCount > 0 ? 'partial' : mayBeWritten ? 'unknown' : 'not-written'
    const counts = `Of the stream's first ${this.#takenCount} messages ${writtenCount} are written, and it sent no later ones`
    const message = `${counts}; error.results lists the others. The first failure: ${first.message}`
    const error = copyError(first, outcome === 'not-written' ? first.message : message)
    return Object.assign(withOutcome(error, { outcome, results }), { takenCount: this.#takenCount })
  }
}
