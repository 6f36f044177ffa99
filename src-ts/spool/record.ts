/**
 * A record as bytes, in the file and between the threads. This layout is part of the file's format, which
 * docs/outages.md describes: a change to it needs a new format version.
 */
import type { EncodedRecord } from '../../index.js'

export const SPOOL_ID_HEADER = 'kafkawire-spool-id'

const LENGTH_BYTES = 4
/** After the length of the rest comes the id, a UUID as text. A random id stays unique when a file is copied. */
const TIMESTAMP_AT = LENGTH_BYTES + 36
const PARTITION_AT = TIMESTAMP_AT + 8
const FIELDS_AT = PARTITION_AT + 4
const NONE = -1

export interface StoredRecord extends EncodedRecord {
  /** The record's number in the file. Within a topic, numbers rise in the order of `add`. */
  seq: number
  id: Buffer
}

const fieldBytes = (field: Buffer | null): number => LENGTH_BYTES + (field?.length ?? 0)

export function recordBytes({ key, value, headers }: EncodedRecord): number {
  let sizeBytes = FIELDS_AT + fieldBytes(key) + fieldBytes(value)
  for (const [name, content] of headers) sizeBytes += LENGTH_BYTES + Buffer.byteLength(name) + fieldBytes(content)
  return sizeBytes
}

function writeField(target: Buffer, at: number, field: Buffer | null): number {
  target.writeInt32BE(field?.length ?? NONE, at)
  if (field !== null) target.set(field, at + LENGTH_BYTES)
  return at + fieldBytes(field)
}

/** Writes `recordBytes(record)` bytes from `start` on, and returns where they end. */
export function writeRecord(target: Buffer, start: number, id: string, record: EncodedRecord): number {
  target.write(id, start + LENGTH_BYTES, 'latin1')
  target.writeDoubleBE(record.timestamp, start + TIMESTAMP_AT)
  target.writeInt32BE(record.partition ?? NONE, start + PARTITION_AT)
  let at = writeField(target, writeField(target, start + FIELDS_AT, record.key), record.value)
  for (const [name, content] of record.headers) {
    const nameBytes = target.write(name, at + LENGTH_BYTES)
    at = writeField(target, target.writeInt32BE(nameBytes, at) + nameBytes, content)
  }
  target.writeInt32BE(at - start - LENGTH_BYTES, start)
  return at
}

/** Views of the records that lie end to end in `source`. */
export function splitRecords(source: Buffer): Buffer[] {
  const records: Buffer[] = []
  for (let at = 0; at < source.length;)
    records.push(source.subarray(at, (at += LENGTH_BYTES + source.readUInt32BE(at))))
  return records
}

export const idOf = (bytes: Buffer): Buffer => bytes.subarray(LENGTH_BYTES, TIMESTAMP_AT)

/** The record's buffers are views of `bytes`. */
export function readRecord(bytes: Buffer, seq: number, topic: string): StoredRecord {
  let at = FIELDS_AT
  function readField(): Buffer | null {
    const length = bytes.readInt32BE(at)
    at += LENGTH_BYTES
    return length === NONE ? null : bytes.subarray(at, (at += length))
  }
  const key = readField()
  const value = readField()
  const headers: EncodedRecord['headers'] = []
  while (at < bytes.length) headers.push([String(readField()), readField()])
  const [timestamp, partition] = [bytes.readDoubleBE(TIMESTAMP_AT), bytes.readInt32BE(PARTITION_AT)]
  return {
    seq,
    id: idOf(bytes),
    topic,
    key,
    value,
    headers,
    partition: partition === NONE ? null : partition,
    timestamp,
  }
}

/** The message for Kafka. An id that came with the record, as in forwarded headers, belongs to another record. */
export function messageOf({ id, key, value, headers, partition, timestamp }: StoredRecord) {
  const sent = headers.filter(([name]) => name !== SPOOL_ID_HEADER)
  sent.push([SPOOL_ID_HEADER, id])
  return { key, value, headers: sent, partition: partition ?? undefined, timestamp }
}
