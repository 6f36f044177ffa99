/** `producer.encode()`: a record as it would be stored, for a program that keeps records to send them later. */
import type { EncodedRecord } from '../../index.js'
import { RecordBuffer } from '../accumulator/record-buffer.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { checkTopic, IMPOSSIBLE_PARTITION, topicMessages } from './arguments.js'
import type { Interceptors } from './interceptors.js'
import type { RecordWriter } from './record-writer.js'
import type { UserRecord } from './send-path.js'

const SCRATCH_BYTES = 64 * 1024
/** Null while a call is using it, as when a hook encodes another record. */
let spare: RecordBuffer | null = null

/** Everything up to a serializer's promise happens before this returns. */
export async function encode(
  record: UserRecord,
  interceptors: Interceptors | null,
  writer: RecordWriter,
  wallMs: number,
): Promise<EncodedRecord> {
  checkTopic(record?.topic)
  const given = [topicMessages(record.topic, [record])]
  const topics = interceptors?.onSend(given) ?? given
  const { topic } = topics[0]
  const early = withScratch((records) => writer.write(records, topics, wallMs, false) ?? read(topic, records))
  if (!('writeTo' in early)) return early
  await new Promise<void>((serialized, failed) => (early.listener = { serialized, failed }))
  return withScratch((records) => {
    early.writeTo(records)
    return read(topic, records)
  })
}

function read(topic: string, records: RecordBuffer): EncodedRecord {
  const { key, value, headers, partition, timestamp } = records.read(0)
  if (partition === IMPOSSIBLE_PARTITION)
    throw new KafkaJSNonRetriableError('A "partition" must be a whole number, 0 or more')
  return { topic, key, value, headers, partition, timestamp }
}

function withScratch<Result>(work: (records: RecordBuffer) => Result): Result {
  const records = spare ?? new RecordBuffer(SCRATCH_BYTES, 1)
  spare = null
  try {
    return work(records)
  } finally {
    records.clear()
    if (records.bytes.length === SCRATCH_BYTES) spare = records
  }
}
