/**
 * Produce as the producer writes and reads it. A service makes a request for nearly every record, with the CPU's caches
 * cold, so this one message does not go through the general codec (benchmark `service`). `Produce` in messages.ts
 * describes the same bytes; it reads the parts of a reply that only a refusal has, and a test holds the two together.
 */
import { byVersion, type Api, type RequestOf } from './api.js'
import { Produce, PRODUCE_REFUSAL, PRODUCE_TRAILER, ZERO_UUID } from './messages.js'
import type { Int64, Reader } from './reader.js'
import { lengthPrefix, string, struct, type Codec, type Layout, type Read } from './schema.js'
import type { Writer } from './writer.js'

export const FIRST_VERSION_WITH_TOPIC_IDS = 13
const FIRST_VERSION_WITH_LOG_START = 5
const FIRST_VERSION_WITH_RECORD_ERRORS = 8

interface TopicData {
  readonly name: string
  readonly topicId: string
  readonly partitionData: readonly { readonly index: number; readonly records: Buffer }[]
}

export interface ProduceRequestData extends Required<Omit<RequestOf<typeof Produce>, 'topicData'>> {
  readonly topicData: readonly TopicData[]
}

export interface PartitionResult extends Read<typeof PRODUCE_REFUSAL> {
  index: number
  errorCode: number
  baseOffset: Int64
  logAppendTimeMs: Int64
  logStartOffset: Int64
}

export interface ProduceResponse extends Read<typeof PRODUCE_TRAILER> {
  /** `key` is the topic's id from `FIRST_VERSION_WITH_TOPIC_IDS` on, and its name before that. */
  responses: { key: string; partitionResponses: PartitionResult[] }[]
  throttleTimeMs: number
}

function requestCodec(layout: Layout): Pick<Codec<ProduceRequestData, never>, 'write'> {
  const { flexible } = layout
  const hasIds = layout.version >= FIRST_VERSION_WITH_TOPIC_IDS
  const text = string.description.codec(layout, true) as Codec<string | null, unknown>
  const length = lengthPrefix(layout)
  return {
    write(writer: Writer, { transactionalId, acks, timeoutMs, topicData }): void {
      text.write(writer, transactionalId)
      writer.int16(acks)
      writer.int32(timeoutMs)
      length.write(writer, topicData.length)
      for (let at = 0; at < topicData.length; at++) {
        const { name, topicId, partitionData } = topicData[at]
        if (hasIds) writer.uuid(topicId)
        else text.write(writer, name)
        length.write(writer, partitionData.length)
        for (let i = 0; i < partitionData.length; i++) {
          const { index, records } = partitionData[i]
          writer.int32(index)
          length.write(writer, records.length)
          writer.bytes(records)
          if (flexible) writer.unsignedVarint(0)
        }
        if (flexible) writer.unsignedVarint(0)
      }
      if (flexible) writer.unsignedVarint(0)
    },
  }
}

function responseCodec(layout: Layout): Pick<Codec<never, ProduceResponse>, 'read'> {
  const { version, flexible } = layout
  const hasIds = version >= FIRST_VERSION_WITH_TOPIC_IDS
  const name = string.description.codec(layout, false)
  const length = lengthPrefix(layout)
  const refusal = struct(PRODUCE_REFUSAL).description
  const trailer = struct(PRODUCE_TRAILER).description
  const [refusalCodec, trailerCodec] = [refusal.codec(layout, false), trailer.codec(layout, false)]
  // What each looks like when it says nothing: an empty list, a null text and no tags.
  const noRefusal = flexible ? [1, 0, 0] : version >= FIRST_VERSION_WITH_RECORD_ERRORS ? [0, 0, 0, 0, 0xff, 0xff] : []
  const noTrailer = flexible ? [0] : []

  function readCount(reader: Reader): number {
    const count = length.read(reader)
    reader.checkLength(count)
    reader.expectEntries(count)
    return count
  }

  function readPartition(reader: Reader): PartitionResult {
    const index = reader.int32()
    const errorCode = reader.int16()
    const baseOffset = reader.safeInt64()
    const logAppendTimeMs = reader.safeInt64()
    const logStartOffset = version >= FIRST_VERSION_WITH_LOG_START ? reader.safeInt64() : -1
    const { recordErrors, errorMessage, currentLeader } = reader.skipIf(noRefusal)
      ? refusal.fallback()
      : refusalCodec.read(reader)
    return { index, errorCode, baseOffset, logAppendTimeMs, logStartOffset, recordErrors, errorMessage, currentLeader }
  }

  return {
    read(reader, request?: ProduceRequestData): ProduceResponse {
      const responses: ProduceResponse['responses'] = []
      for (let count = readCount(reader); count > 0; count--) {
        const key = hasIds ? reader.uuid(request?.topicData[responses.length]?.topicId ?? ZERO_UUID) : name.read(reader)
        const partitionResponses = []
        for (let left = readCount(reader); left > 0; left--) partitionResponses.push(readPartition(reader))
        if (flexible) reader.skipTaggedFields()
        responses.push({ key, partitionResponses })
      }
      const throttleTimeMs = reader.int32()
      const { nodeEndpoints } = reader.skipIf(noTrailer) ? trailer.fallback() : trailerCodec.read(reader)
      return { responses, throttleTimeMs, nodeEndpoints }
    },
  }
}

export const ClientProduce: Api<ProduceRequestData, ProduceResponse> = {
  ...Produce,
  request: byVersion(Produce, requestCodec),
  response: byVersion(Produce, responseCodec),
}
