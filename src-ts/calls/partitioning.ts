/** Gives each record of a call its partition, once, and checks that the record can be sent there. */
import type { Message, PartitionMetadata } from '../../index.js'
import type { Appender } from '../accumulator/appender.js'
import { LONE_RECORD_OVERHEAD_BYTES } from '../accumulator/producer-batch.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import type { TopicInfo } from '../accumulator/topic-info.js'
import { finalFailure, refusal, type Failure } from '../common/failure.js'
import type { ProducerSettings } from '../common/settings.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { TopicMetadata } from '../metadata/topic.js'
import { askCustom } from '../partitioners/callable.js'
import { builtInOf } from '../partitioners/index.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { IMPOSSIBLE_PARTITION, toPartition, type TopicMessages } from './arguments.js'
import type { PendingSend } from './pending-send.js'

type Settings = Pick<ProducerSettings, 'partitioner' | 'maxRequestSize' | 'bufferMemory'>

export class Partitioning {
  /** Whether the partitioner needs the messages themselves, and not just their bytes. */
  readonly isCustom: boolean
  readonly #settings: Settings
  readonly #metadata: ProducerMetadata
  readonly #maxRecordBytes: number
  readonly #maxBodyBytes: number
  readonly #kafkajsViews = new WeakMap<TopicMetadata, PartitionMetadata[]>()

  constructor(settings: Settings, metadata: ProducerMetadata) {
    this.#settings = settings
    this.#metadata = metadata
    this.isCustom = builtInOf(settings.partitioner) === null
    this.#maxRecordBytes = Math.min(settings.maxRequestSize ?? Infinity, settings.bufferMemory)
    this.#maxBodyBytes = this.#maxRecordBytes - LONE_RECORD_OVERHEAD_BYTES
  }

  /**
   * For records that lie in the buffer from `from` on, and whose topics have metadata. Each is passed to `appender.note`.
   * A partition that was chosen before stays. It throws what a custom partitioner throws.
   */
  assign(
    appender: Appender,
    send: PendingSend,
    topics: readonly TopicMessages[],
    records: RecordBuffer,
    from: number,
  ): 'ready' | 'lacks-partition' | Failure {
    const maxBodyBytes = this.#maxBodyBytes
    let failure: Failure | null = null
    let lacksPartition = false
    let record = from
    appender.begin()
    for (let at = 0; at < topics.length; at++) {
      const messages = topics[at]
      const { topic, start, count } = messages
      const info = messages.info as TopicInfo
      const { partitionCount } = info
      const first = record
      const wasChosen = send.partitionOf(start) !== undefined
      if (wasChosen) for (let i = 0; i < count; i++) records.setTarget(first + i, send.partitionOf(start + i) as number)
      else if (this.isCustom) this.#askPartitioner(messages, records, first)

      for (; record < first + count; record++) {
        const partition = info.partition(records, record)
        const bodyBytes = records.bodyBytesOf(record)
        if (partition < partitionCount)
          appender.note(record - from, info.queue(partition), bodyBytes, records.timestampOf(record))
        else if (partition === IMPOSSIBLE_PARTITION) failure ??= impossiblePartition(topic)
        else lacksPartition = true
        if (bodyBytes > maxBodyBytes) failure ??= this.#tooLarge(topic, bodyBytes)
      }
      appender.endTopic(info)
      // The partition of a call's only record is not stored, since its batch will show it. That spares a plain call an array.
      const isLone = count === 1 && topics.length === 1 && start === 0 && failure === null && !lacksPartition
      if (!wasChosen && !isLone) send.keepPartitions(messages, records, first)
    }
    return failure ?? (lacksPartition ? 'lacks-partition' : 'ready')
  }

  #askPartitioner({ topic, messages, count, info }: TopicMessages, records: RecordBuffer, from: number): void {
    const partitionMetadata = this.#kafkajsView(info?.tracked.metadata as TopicMetadata)
    const cluster = this.#metadata.snapshot
    for (let i = 0; i < count; i++) {
      const message = messages[i] as Message
      const keyBytes = records.copyOfKey(from + i)
      const valueBytes = records.copyOfValue(from + i)
      const answer = askCustom(this.#settings.partitioner, {
        topic,
        partitionMetadata,
        message,
        keyBytes,
        valueBytes,
        cluster,
      })
      if (answer instanceof Promise) answer.catch(() => {})
      records.setTarget(from + i, toPartition(answer))
    }
  }

  #kafkajsView(metadata: TopicMetadata): PartitionMetadata[] {
    let view = this.#kafkajsViews.get(metadata)
    if (view === undefined) {
      view = metadata.reportedOrder.map((partitionId) => {
        const { errorCode, leader, replicas, isr, offlineReplicas } = metadata.partitions[partitionId]
        return {
          partitionErrorCode: errorCode,
          partitionId,
          leader,
          replicas: [...replicas],
          isr: [...isr],
          offlineReplicas: [...offlineReplicas],
        }
      })
      this.#kafkajsViews.set(metadata, view)
    }
    return view
  }

  #tooLarge(topic: string, bodyBytes: number): Failure {
    const option = this.#maxRecordBytes === this.#settings.bufferMemory ? 'bufferMemory' : 'maxRequestSize'
    const sizeBytes = bodyBytes + LONE_RECORD_OVERHEAD_BYTES
    const where = `A record for "${topic}" can take ${sizeBytes} bytes, and "${option}" is ${this.#maxRecordBytes}`
    const advice = `Send a smaller record, or raise "${option}"`
    return refusal(protocolError(ErrorCode.MESSAGE_TOO_LARGE), where, advice, 'record-too-large')
  }
}

function impossiblePartition(topic: string): Failure {
  const what = `A message for "${topic}" was given a partition that is not a whole number, 0 or more`
  return finalFailure('unknown-partition', what, 'Check its "partition", and that the partitioner is not async')
}
