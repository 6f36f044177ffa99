/**
 * Bounds what one Fetch reply may decompress to. A few kilobytes on the wire can stand for gigabytes, and anyone who may
 * write to a topic can put them there. A partition's records stop at the first batch that does not fit, as they do at a
 * broker's own limit, so the next fetch begins with that batch. KafkaJS shuffles the partitions of each request, which
 * gives each its turn at the front.
 */
import { Reader } from '../protocol/reader.js'
import { decompressWithin, MAX_DECOMPRESSED_BYTES } from './codecs.js'

interface Decoded {
  responses: { partitions: { messages: unknown[] }[] }[]
}

/** What KafkaJS hands to a connection: a request, and the functions that read its reply. */
export interface Exchange {
  request: { apiName: string; apiVersion: number }
  response: { decode(payload: Buffer): Promise<Decoded> }
}

const Decoder = require('kafkajs-upstream/src/protocol/decoder') as new (bytes: Buffer) => object
const decodeBatch = require('kafkajs-upstream/src/protocol/recordBatch/v0/decoder') as (
  decoder: object,
) => Promise<{ records: unknown[] }>
const decodeMessageSet = require('kafkajs-upstream/src/protocol/messageSet/decoder') as (
  decoder: object,
  sizeBytes: number,
) => Promise<unknown[]>

/** Places in a record batch. A message of the formats before Kafka 0.11 has the first three too. */
const LENGTH = 8
const LENGTH_END = 12
const MAGIC = 16
const CODEC = 22
const RECORD_COUNT = 57
const RECORDS = 61
const OLD_CODEC = 17
const OLD_KEY = 18
const CODEC_MASK = 7

/** About what KafkaJS's objects for one record take. Millions of empty records would otherwise pass as a few bytes. */
const RECORD_OVERHEAD_BYTES = 512
const NO_RECORDS = Buffer.alloc(4)

/** Takes each partition's record set out of a reply of version 0 to 11, which are those that KafkaJS asks for. */
function takeRecordSets(payload: Buffer, version: number): { rest: Buffer; recordSets: Buffer[] } {
  const since = (first: number, sizeBytes: number) => (version >= first ? sizeBytes : 0)
  const reader = new Reader(payload)
  const [rest, recordSets]: Buffer[][] = [[], []]
  let restStart = 0
  reader.skip(since(1, 4) + since(7, 6)) // The throttle; the error and the session.
  for (let topicCount = reader.int32(); topicCount > 0; topicCount--) {
    reader.skip(reader.int16())
    for (let partitionCount = reader.int32(); partitionCount > 0; partitionCount--) {
      reader.skip(14 + since(4, 8) + since(5, 8)) // Index, error and high watermark; last stable and start offsets.
      if (version >= 4) reader.skip(16 * Math.max(reader.int32(), 0)) // Aborted transactions.
      reader.skip(since(11, 4)) // The preferred replica.
      rest.push(payload.subarray(restStart, reader.skip(0)), NO_RECORDS)
      recordSets.push(reader.bytes(Math.max(reader.int32(), 0)))
      restStart = reader.skip(0)
    }
  }
  return { rest: Buffer.concat(rest), recordSets }
}

/** A broker may cut the last batch short. */
function* wholeBatches(recordSet: Buffer): Generator<Buffer> {
  const reader = new Reader(recordSet)
  while (reader.remaining >= LENGTH_END) {
    const sizeBytes = LENGTH_END + recordSet.readUInt32BE(reader.skip(0) + LENGTH)
    if (sizeBytes > reader.remaining) return
    yield reader.bytes(sizeBytes)
  }
}

class FetchBudget {
  #leftBytes = MAX_DECOMPRESSED_BYTES
  #hasRecords = false

  async read(recordSet: Buffer): Promise<unknown[]> {
    const batches: unknown[][] = []
    for (const batch of wholeBatches(recordSet)) {
      const records = await (batch[MAGIC] < 2 ? this.#readOldMessage(batch) : this.#readBatch(batch))
      if (records === null) break
      batches.push(records)
      this.#hasRecords ||= records.length > 0
    }
    return batches.flat()
  }

  async #readBatch(batch: Buffer): Promise<unknown[] | null> {
    const type = batch[CODEC] & CODEC_MASK
    if (type === 0) return (await decodeBatch(new Decoder(batch))).records
    const recordCount = batch.readInt32BE(RECORD_COUNT)
    // Compaction can leave a header with no records.
    if (recordCount <= 0) return []
    const records = await this.#decompress(type, batch.subarray(RECORDS), recordCount * RECORD_OVERHEAD_BYTES)
    if (records === null) return null
    const plain = Buffer.concat([batch.subarray(0, RECORDS), records])
    plain.writeInt32BE(plain.length - LENGTH_END, LENGTH)
    plain[CODEC] &= ~CODEC_MASK
    return (await decodeBatch(new Decoder(plain))).records
  }

  /** Only KafkaJS knows how such a message wraps others, so its value is decompressed twice: here, to be measured. */
  async #readOldMessage(message: Buffer): Promise<unknown[] | null> {
    const type = message[OLD_CODEC] & CODEC_MASK
    if (type !== 0) {
      const reader = new Reader(message.subarray(OLD_KEY + 8 * message[MAGIC])) // Format 1 added a timestamp.
      reader.skip(Math.max(reader.int32(), 0))
      if ((await this.#decompress(type, reader.bytes(reader.int32()), 0)) === null) return null
    }
    return decodeMessageSet(new Decoder(message), message.length)
  }

  /** Null leaves the batch to a later fetch. It fails there if it cannot be read even with the whole limit to itself. */
  async #decompress(type: number, bytes: Buffer, overheadBytes: number): Promise<Buffer | null> {
    if (this.#hasRecords && this.#leftBytes <= overheadBytes) return null
    try {
      const output = await decompressWithin(type, bytes, Math.max(this.#leftBytes - overheadBytes, 0))
      this.#leftBytes -= output.length + overheadBytes
      return output
    } catch (error) {
      if (!this.#hasRecords) throw error
      // Trying each of the other partitions against what is left could cost the limit's worth of work every time.
      this.#leftBytes = 0
      return null
    }
  }
}

export function withFetchLimit(exchange: Exchange): Exchange {
  const { request, response } = exchange
  if (request.apiName !== 'Fetch') return exchange
  async function decode(payload: Buffer): Promise<Decoded> {
    const { rest, recordSets } = takeRecordSets(payload, request.apiVersion)
    const decoded = await response.decode(rest)
    const budget = new FetchBudget()
    for (const [index, partition] of decoded.responses.flatMap(({ partitions }) => partitions).entries()) {
      partition.messages = await budget.read(recordSets[index])
    }
    return decoded
  }
  return { ...exchange, response: { ...response, decode } }
}
