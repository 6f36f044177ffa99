/** When a batch is tried again, and when it is given up: at a deadline, or after as many attempts as the user allows. */
import type { PartitionQueue } from '../accumulator/partition-queue.js'
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { policyBackoffMs, retryBackoffMs } from '../common/backoff.js'
import { isRetriable, KafkaJSError } from '../common/errors.js'
import { bufferFull, exhaustion, refusal, type Failure, type Holdup } from '../common/failure.js'
import type { ProducerSettings } from '../common/settings.js'
import { MAX_BATCH_OPEN_MS } from '../common/times.js'
import { protocolError } from '../protocol/error-codes.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import type { OwnStage } from './holdups.js'

type ProtocolError = ReturnType<typeof protocolError>

/** A batch above `bufferMemory` takes calls only for this fraction of `maxBlockMs`, since later calls would share its deadline. */
const ABOVE_BUFFER_OPEN_FRACTION = 1 / 100

export interface RetriesOptions {
  settings: ProducerSettings
  accumulator: RecordAccumulator
  observer: ProducerObserver
  random(): number
  holdupOf(batch: ProducerBatch, stage?: OwnStage): Holdup
}

export class Retries {
  readonly #options: RetriesOptions
  #lastError: { error: ProtocolError; nowMs: number } | null = null

  constructor(options: RetriesOptions) {
    this.#options = options
  }

  /** One reply can set thousands of batches back alike, and an error for each would hold the event loop. */
  errorFor(errorCode: number, nowMs: number): ProtocolError {
    const last = this.#lastError
    if (last?.nowMs === nowMs && last.error.code === errorCode) return last.error
    return (this.#lastError = { error: protocolError(errorCode), nowMs }).error
  }

  /** Counts a failed attempt, and backs the batch off or fails it. */
  attemptFailed(batch: ProducerBatch, error: Error, nowMs: number): void {
    const { settings, random, accumulator, observer } = this.#options
    const { retry, retriesAreCapped, deliveryRetries } = settings
    const attempts = batch.retry.failedAttempts + 1
    if (retriesAreCapped && attempts > retry.retries) {
      return accumulator.fail(batch, this.#outOfRetries(batch, error, 'retry.retries', retry.retries))
    }
    if (batch.sentCount > deliveryRetries) {
      return accumulator.fail(batch, this.#outOfRetries(batch, error, 'deliveryRetries', deliveryRetries))
    }
    const backoffMs = retriesAreCapped
      ? policyBackoffMs(retry, attempts, random)
      : retryBackoffMs(settings.retryBackoffMs, attempts, random)
    batch.backOff(error, backoffMs, nowMs)
    observer.batchRetried(batch.queue.topic.tracked.name, batch.recordCount)
  }

  /** The queue's batches could not even be sent. That is an attempt only under KafkaJS's `retry.retries`. */
  couldNotSend(queue: PartitionQueue, error: Error, nowMs: number): void {
    const { settings, accumulator } = this.#options
    if (!isRetriable(error)) {
      const failure = refusal(error, `Could not send to ${queue}`, "Check this client's access to the cluster")
      return accumulator.failBatches(failure, (batch) => !batch.isInFlight, [queue])
    }
    for (const batch of queue.toArray()) {
      if (batch.isInFlight || batch.ack !== null || batch.isDone) continue
      const counts = settings.retriesAreCapped && batch.retry.retryAtMs <= nowMs && !accumulator.stillLacksRoom(batch)
      if (counts) this.attemptFailed(batch, error, nowMs)
      else batch.noteError(error)
    }
  }

  /** Fails the batches whose time is up, in flight or not, and returns when the queue next needs a look. */
  expire(queue: PartitionQueue, nowMs: number): number {
    const { deliveryTimeoutMs, lingerMs, maxBlockMs } = this.#options.settings
    let nextAtMs = Infinity
    for (let batch = queue.first; batch !== null; batch = queue.first) {
      if ((nextAtMs = batch.createdAtMs + deliveryTimeoutMs) > nowMs) break
      nextAtMs = Infinity
      this.#expireDelivery(batch)
    }
    const { openBatch } = queue
    if (openBatch !== null) {
      const isAboveBuffer = this.#options.accumulator.aboveBuffer.has(openBatch)
      const openMs = Math.min(
        lingerMs + MAX_BATCH_OPEN_MS,
        isAboveBuffer ? maxBlockMs * ABOVE_BUFFER_OPEN_FRACTION : Infinity,
      )
      const closesAtMs = openBatch.createdAtMs + openMs
      if (closesAtMs <= nowMs) openBatch.close()
      else nextAtMs = Math.min(nextAtMs, closesAtMs)
    }
    return nextAtMs
  }

  /**
   * Fails the batches above `bufferMemory` whose `maxBlockMs` is up, unless room has come free or their partition is
   * moving. Batches that expired just now may have made room, so this comes after `expire`.
   */
  expireAboveBuffer(nowMs: number): void {
    const { settings, accumulator, observer, holdupOf } = this.#options
    for (let batch; (batch = accumulator.aboveBuffer.takeDue(nowMs)) !== null;) {
      const { queue, createdAtMs, entries } = batch
      observer.waited('bufferpool-wait', (nowMs - createdAtMs) * entries.length)
      const restBytes = queue.topic.memory.heldBytes - batch.heldBytes
      if (restBytes < settings.bufferMemory || queue.progressAtMs > createdAtMs) continue
      const holdup = holdupOf(batch, 'memory')
      const limits = `"bufferMemory" (${settings.bufferMemory}) within "maxBlockMs" (${settings.maxBlockMs} ms)`
      observer.bufferExhausted(entries.length)
      accumulator.fail(batch, { ...bufferFull(`no room came free in ${limits}. ${holdup.text}`), holdup })
    }
  }

  #expireDelivery(batch: ProducerBatch): void {
    const { settings, accumulator, holdupOf } = this.#options
    const holdup = holdupOf(batch)
    let what = `A batch for ${batch.queue} expired after ${settings.deliveryTimeoutMs} ms. ${holdup.text}`
    const error = batch.retry.lastError ?? new KafkaJSError(what)
    if (batch.retry.lastError !== null) what += `. The last error was: ${batch.retry.lastError.message}`
    const last = {
      error: isRetriable(error) ? error : new KafkaJSError(error, { cause: error }),
      retryCount: batch.retry.failedAttempts,
      retryTime: batch.retry.backoffMs,
    }
    const advice = 'Check the health of the cluster, or allow a longer "deliveryTimeoutMs"'
    accumulator.fail(batch, { ...exhaustion('delivery-timeout', what, advice, last), holdup })
  }

  #outOfRetries(batch: ProducerBatch, error: Error, option: string, retryCount: number): Failure {
    const what = `${error.message}. Gave up on ${batch.queue} after ${retryCount + 1} attempts`
    const advice = `Raise "${option}", or leave it unset to keep trying until "deliveryTimeoutMs"`
    const last = { error, retryCount, retryTime: batch.retry.backoffMs }
    return { ...exhaustion('retries-exhausted', what, advice, last), holdup: this.#options.holdupOf(batch) }
  }
}
