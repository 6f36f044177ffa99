/**
 * Sends one accumulator's batches: expire, choose, pack, send. A batch is taken only when its broker's connection has
 * room and its pacer agrees, so it keeps growing while the broker is busy; and the partition that has waited longest goes first.
 */
import type { Logger } from '../../index.js'
import type { BatchBlocks } from '../accumulator/batch-blocks.js'
import { Compressor, type UserCodec } from '../accumulator/compressor.js'
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import type { Slab } from '../accumulator/slab.js'
import { refusal, thrownFailure, type Holdup } from '../common/failure.js'
import type { Runtime } from '../common/runtime.js'
import type { Scheduler } from '../common/scheduler.js'
import type { ProducerSettings } from '../common/settings.js'
import { SILENT_BROKER_MS } from '../common/times.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { Channel, Network } from '../network/contract.js'
import { unsupportedApi } from '../network/request-queue.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { Produce } from '../protocol/messages.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import { BatchCompleter } from './complete-batch.js'
import { holdupOf, type OwnStage } from './holdups.js'
import { SAFE_REQUEST_BYTES, type BrokerTraffic, type InFlightRequests } from './in-flight-requests.js'
import { LARGE_REQUEST_BYTES } from './pacer.js'
import { ProduceRequest, produceVersion, type ProduceRequestOptions } from './produce-request.js'
import { canGrow, ReadyQueues, type BrokerQueues } from './ready-queues.js'
import { Retries } from './retries.js'
import { baseSequenceOf } from './partition-sequence.js'
import type { Sequences } from './sequences.js'

const REQUEST_OVERHEAD_BYTES = 512
/** A partition's entry in a request, and its topic's, less the name. */
const BATCH_OVERHEAD_BYTES = 32
const FIRST_VERSION_WITH_ZSTD = 7
const ZSTD = 4
/** Where a batch's header holds its number of records. */
const RECORD_COUNT_OFFSET = 57
const INCOMPLETE_BATCH = 'A send was cut short while its record was being added, so its batch was not sent'

export interface SenderOptions {
  accumulator: RecordAccumulator
  sequences: Sequences
  blocks: BatchBlocks
  slab: Slab
  inFlight: InFlightRequests
  metadata: ProducerMetadata
  network: Network
  scheduler: Scheduler
  runtime: Runtime
  settings: ProducerSettings
  observer: ProducerObserver
  logger: Logger
  random(): number
  userCodec(compression: number): UserCodec | null
}

export class Sender {
  readonly accumulator: RecordAccumulator
  readonly sequences: Sequences
  readonly #options: SenderOptions
  readonly #compressor: Compressor
  readonly #retries: Retries
  readonly #ready: ReadyQueues
  readonly #requestOptions: ProduceRequestOptions
  /** The time of this poll, stalls of the process included. */
  #realMs = NaN

  constructor(options: SenderOptions) {
    const { accumulator, sequences, blocks, slab, inFlight, metadata, network, scheduler, runtime } = options
    const { settings, observer, logger, random, userCodec } = options
    const { compressionLevel, lingerMs } = settings
    const compressor = new Compressor({ accumulator, blocks, slab, compressionLevel, userCodec, wake: scheduler.wake })
    const retries = new Retries({ accumulator, settings, observer, random, holdupOf: this.holdupOf })
    const allowsDuplicates = settings.idempotent === false
    const completer = new BatchCompleter({
      accumulator,
      sequences,
      retries,
      metadata,
      observer,
      logger,
      allowsDuplicates,
    })
    this.accumulator = accumulator
    this.sequences = sequences
    this.#options = options
    this.#compressor = compressor
    this.#retries = retries
    this.#ready = new ReadyQueues({ accumulator, compressor, sequences, retries, metadata, inFlight, lingerMs })
    this.#requestOptions = { accumulator, completer, inFlight, blocks, metadata, network, scheduler, runtime }
  }

  /** Whether a batch has failed an attempt, has no leader or cannot reach it, and is still being tried. */
  get isRetrying(): boolean {
    for (const queue of this.#ready.troubled) if (queue.length > 0 && queue.isTroubled) return true
    return false
  }

  readonly holdupOf = (batch: ProducerBatch, stage = this.#ownStageOf(batch)): Holdup => {
    const { metadata, network, scheduler } = this.#options
    return holdupOf(batch, stage, metadata, network, scheduler.nowMs())
  }

  /** Whether the broker has long owed a reply, or a connection for the batches that are due. */
  readonly isSilent = (nodeId: number): boolean => {
    const { inFlight, busySinceMs, answeredAtMs } = this.#options.inFlight.to(nodeId)
    const sinceMs = inFlight > 0 ? busySinceMs : (this.#ready.byBroker.get(nodeId)?.due.first?.progressAtMs ?? Infinity)
    return this.#options.scheduler.nowMs() - Math.max(sinceMs, answeredAtMs) >= SILENT_BROKER_MS
  }

  /**
   * Sends what is ready, and returns when time alone makes more of it ready or overdue. It runs no callback of a call.
   * While `isUrgent`, someone waits for the batches to be gone, so none lingers or is paced.
   */
  poll(nowMs: number, isUrgent: boolean): number {
    const { accumulator } = this
    const ready = this.#ready
    let pacedUntilMs = Infinity
    if (accumulator.hasBatches || accumulator.hasChanges) {
      this.#realMs = this.#options.runtime.monotonicMs()
      do {
        ready.update(nowMs, this.#realMs)
        pacedUntilMs = Infinity
        for (const broker of ready.byBroker.values())
          pacedUntilMs = Math.min(pacedUntilMs, this.#drain(broker, nowMs, isUrgent))
      } while (accumulator.hasChanges)
      if (ready.leaderless.length > 0) this.#options.metadata.requestUpdate()
    }
    return Math.min(ready.nextAtMs, pacedUntilMs)
  }

  /** No connection could be made to this broker, or with null to any. */
  connectFailed(nodeId: number | null, error: Error, nowMs: number): void {
    for (const queue of this.accumulator.active) {
      if (nodeId !== null && queue.leader?.leader !== nodeId) continue
      this.#retries.couldNotSend(queue, error, nowMs)
      this.#options.metadata.requestUpdate()
    }
  }

  metadataFetched(nowMs: number): void {
    for (const queue of this.accumulator.active) {
      queue.markChanged()
      const { metadata, errorCode } = queue.topic.tracked
      if (queue.leader !== null || queue.partition >= (metadata?.partitions.length ?? Infinity)) continue
      const error = this.#retries.errorFor(errorCode || ErrorCode.LEADER_NOT_AVAILABLE, nowMs)
      this.#retries.couldNotSend(queue, error, nowMs)
    }
  }

  #ownStageOf(batch: ProducerBatch): OwnStage {
    if (this.accumulator.stillLacksRoom(batch)) return 'memory'
    if (this.#compressor.isCompressing(batch)) return 'compression'
    const broker = this.#ready.byBroker.get(batch.queue.leader?.leader ?? -1)
    return broker?.isPaced === true && batch.queue.readyList === broker.due && !batch.isInFlight ? 'paced' : null
  }

  /**
   * Sends one broker's requests. Once any batch is due, that broker's lingering batches go too. If the pacer holds the
   * request until some time, returns that time, and otherwise Infinity.
   */
  #drain(broker: BrokerQueues, nowMs: number, isUrgent: boolean): number {
    const { inFlight, settings } = this.#options
    broker.isPaced = false
    while (broker.due.length > 0 || (isUrgent && broker.lingering.length > 0)) {
      const channel = inFlight.channelTo(broker.nodeId)
      if (channel === null) break
      const pacedUntilMs = isUrgent || settings.lingerMs > 0 ? nowMs : broker.traffic.pacer.nextRequestAtMs(nowMs)
      broker.isPaced = pacedUntilMs > nowMs && this.#isWorthGrowing(broker)
      if (broker.isPaced) return pacedUntilMs
      const batches = this.#pack(broker, nowMs)
      if (batches === null) break
      if (batches.length > 0) this.#send(channel, batches, nowMs)
      // The partitions that have just been served may have more, and then go after those that still wait.
      if (this.accumulator.hasChanges) break
    }
    return Infinity
  }

  /** Whether the request would be small, with no full batch and no retry in it. */
  #isWorthGrowing(broker: BrokerQueues): boolean {
    let sizeBytes = 0
    for (let next, queue = broker.due.first; queue !== null; queue = next) {
      next = queue.next
      const batch = this.#ready.batchOf(queue, broker)
      if (batch !== null && (!canGrow(batch) || (sizeBytes += batch.sizeBytes) >= LARGE_REQUEST_BYTES)) return false
    }
    return true
  }

  /**
   * Takes sealed batches out of the broker's queues until the request is full. The first is taken whatever its size. Returns
   * null if that first batch must wait for the broker to answer.
   */
  #pack(broker: BrokerQueues, nowMs: number): ProducerBatch[] | null {
    const batches: ProducerBatch[] = []
    const { traffic } = broker
    const maxBytes = this.#options.settings.maxRequestSize ?? SAFE_REQUEST_BYTES
    let roomBytes =
      (traffic.hasHitSizeLimit ? Math.min(maxBytes, traffic.acceptedBytes) : maxBytes) - REQUEST_OVERHEAD_BYTES
    for (let queues = broker.due; ; queues = broker.lingering) {
      for (let next, queue = queues.first; queue !== null; queue = next) {
        next = queue.next
        const batch = this.#ready.batchOf(queue, broker)
        if (batch === null || (batches.length > 0 && !mayShareRequest(batches[0], batch))) continue
        if (this.#mustAwaitAnswer(batch, traffic)) return batches.length > 0 ? batches : null
        // Sealing would stop the batch from growing, so an uncompressed one is measured first.
        const overheadBytes = BATCH_OVERHEAD_BYTES + queue.topic.tracked.name.length
        const leastBytes = overheadBytes + (batch.options.compression === 0 ? batch.sizeBytes : 0)
        if (batches.length > 0 && leastBytes > roomBytes) return batches
        if (this.#prepare(batch, nowMs)) {
          roomBytes -= overheadBytes + batch.wireBytes
          if (batches.length > 0 && roomBytes < 0) return batches
          batches.push(batch)
        }
        this.#ready.remove(queue)
      }
      if (queues === broker.lingering || broker.lingering.length === 0) return batches
    }
  }

  /**
   * A batch above `bufferMemory` waits while the broker owes a reply and has said nothing since the batch was opened.
   * Unsent, the batch can still fail as `not-written`; sent to a dead broker, it could only fail as `unknown`.
   */
  #mustAwaitAnswer(batch: ProducerBatch, traffic: BrokerTraffic): boolean {
    if (traffic.inFlight === 0) return false
    const hasSaidNothingSince = traffic.answeredAtMs <= batch.createdAtMs
    return (hasSaidNothingSince && this.accumulator.stillLacksRoom(batch)) || traffic.hasHungUpOn(batch)
  }

  /** Returns whether the batch can be sent now. If not, its queue is marked as changed when it is worth asking again. */
  #prepare(batch: ProducerBatch, nowMs: number): boolean {
    if (this.accumulator.rebuild(batch) || !this.#compressor.seal(batch)) return false
    const refused = batch.queue.topic.sizeRefusal
    if (refused === null || batch.wireBytes < refused.wireBytes || nowMs >= refused.untilMs) return true
    // The broker would refuse this batch too, so it is halved without being sent.
    if (batch.recordCount === 1 || batch.sentCount > 0 || batch.mayBeWritten) return true
    this.#options.observer.batchSplit()
    this.accumulator.splitInHalf(batch)
    return false
  }

  #send(channel: Channel, packed: ProducerBatch[], nowMs: number): void {
    const { source } = this.sequences
    const version = produceVersion(channel, source.maxProduceVersion, packed)
    const batches = packed.filter((batch) => this.#isSupported(batch, version, channel) && this.#launch(batch, nowMs))
    if (batches.length === 0) return
    source.batchSent?.()
    new ProduceRequest(this.#requestOptions, channel, version, batches).send(source.transactionalId, nowMs)
    this.#options.observer.produceSent(batches.reduce((count, { recordCount }) => count + recordCount, 0))
  }

  #isSupported(batch: ProducerBatch, version: number, channel: Channel): boolean {
    if (version >= (batch.options.compression === ZSTD ? FIRST_VERSION_WITH_ZSTD : 0)) return true
    const error =
      version < 0 ? unsupportedApi(Produce, channel.address) : protocolError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
    this.accumulator.fail(batch, refusal(error, `Could not send to ${batch.queue}`, 'Upgrade the broker'))
    return false
  }

  /** Stamps the batch and begins its attempt. Returns false if the store failed, and with it the batch. */
  #launch(batch: ProducerBatch, nowMs: number): boolean {
    const { queue } = batch
    try {
      const bytes = batch.bytes ?? this.#stamp(batch)
      // The last guard against acknowledging a record that is not there, as when a caller's stack ran out in mid-append.
      if (bytes.readInt32BE(RECORD_COUNT_OFFSET) !== batch.recordCount) throw new RangeError(INCOMPLETE_BATCH)
      batch.beginAttempt(bytes, queue.leader?.leaderEpoch ?? -1, nowMs)
    } catch (error) {
      this.accumulator.fail(batch, thrownFailure(error))
      return false
    }
    if (this.accumulator.aboveBuffer.has(batch)) {
      this.accumulator.aboveBuffer.remove(batch)
      this.#options.observer.waited('bufferpool-wait', (nowMs - batch.createdAtMs) * batch.entries.length)
    }
    if (batch.next !== null) queue.markChanged()
    return true
  }

  #stamp(batch: ProducerBatch): Buffer {
    const { store } = this.#options.blocks
    this.sequences.stamp(batch, this.#realMs)
    const { stamp, handle } = batch
    if (stamp === null) return store.stamp(handle, -1n, -1, -1, false)
    const isTransactional = this.sequences.source.transactionalId !== null
    return store.stamp(handle, stamp.id.producerId, stamp.id.epoch, baseSequenceOf(stamp), isTransactional)
  }
}

/** `acks` and `timeout` are fields of the request. */
function mayShareRequest(a: ProducerBatch, b: ProducerBatch): boolean {
  return a.options === b.options || (a.options.acks === b.options.acks && a.options.timeoutMs === b.options.timeoutMs)
}
