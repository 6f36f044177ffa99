/**
 * Makes KafkaJS 2.2.4's consumer ask for stable offsets (KIP-447), as Java's does. Without that, a member that takes
 * over a partition starts from before the offsets of the last owner's open transaction, and repeats it if it commits.
 */
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { OffsetFetch } from '../protocol/offset-fetch.js'
import type { ResponseOf } from '../protocol/api.js'
import { Reader } from '../protocol/reader.js'
import { Writer } from '../protocol/writer.js'
import { privateKey } from './private-key.js'

interface Asked {
  groupId: string
  topics: { topic: string; partitions: { partition: number }[] }[]
}

export interface Fetched {
  responses: { topic: string; partitions: { partition: number; offset: string }[] }[]
}

/** The part of KafkaJS's `Broker` that reads a group's offsets. */
export interface OffsetReader {
  versions: Record<number, { maxVersion: number } | undefined> | null
  offsetFetch(asked: Asked): Promise<Fetched>
}

type Reply = ResponseOf<typeof OffsetFetch>

/** The first with `requireStable`, from Kafka 2.5. KafkaJS stops at version 4. */
const VERSION = 7

/** KafkaJS knows only the older headers, so the tagged fields that end a flexible header are ours to write and read. */
function encode({ groupId, topics }: Asked): unknown {
  const writer = new Writer(1024)
  writer.unsignedVarint(0)
  OffsetFetch.request(VERSION).write(writer, {
    groupId,
    topics: topics.map(({ topic, partitions }) => ({
      name: topic,
      partitionIndexes: partitions.map((one) => one.partition),
    })),
    requireStable: true,
  })
  const Encoder = require('kafkajs-upstream/src/protocol/encoder') as new () => { writeBuffer(bytes: Buffer): unknown }
  return new Encoder().writeBuffer(Buffer.concat(writer.take()))
}

function decode(payload: Buffer): Reply & { clientSideThrottleTime: number } {
  const reader = new Reader(payload)
  reader.skipTaggedFields()
  const reply = OffsetFetch.response(VERSION).read(reader)
  return { ...reply, clientSideThrottleTime: reply.throttleTimeMs }
}

/**
 * Leaves out each unstable partition. KafkaJS then fetches the other partitions, keeps up its heartbeats, and asks for
 * the missing offset again before each fetch.
 */
function parse({ errorCode, topics }: Reply): Fetched {
  if (errorCode !== 0) throw protocolError(errorCode)
  const responses = topics.map(({ name, partitions }) => ({
    topic: name,
    partitions: partitions.flatMap(({ partitionIndex, committedOffset, errorCode: code }) => {
      if (code === ErrorCode.UNSTABLE_OFFSET_COMMIT) return []
      if (code !== 0) throw protocolError(code)
      return { partition: partitionIndex, offset: String(committedOffset) }
    }),
  }))
  return { responses }
}

export function stableOffsetFetch(broker: OffsetReader): OffsetReader['offsetFetch'] {
  const plainFetch = broker.offsetFetch.bind(broker)
  const sendKey = privateKey(Object.getPrototypeOf(broker) as object, 'Broker:sendRequest')
  const send = (Reflect.get(broker, sendKey) as (exchange: object) => Promise<Fetched>).bind(broker)
  return (asked) => {
    // Such a broker cannot fence a member either, and `sendOffsets` says so.
    if ((broker.versions?.[OffsetFetch.key]?.maxVersion ?? 0) < VERSION) return plainFetch(asked)
    const request = {
      apiKey: OffsetFetch.key,
      apiVersion: VERSION,
      apiName: OffsetFetch.name,
      encode: () => encode(asked),
    }
    return send({ request, response: { decode, parse } })
  }
}
