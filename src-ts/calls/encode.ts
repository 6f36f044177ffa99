/** `producer.encode()`: a record as it would be stored, for a program that keeps records to send them later. */
import type { EncodedRecord } from '../../index.js'
import { RecordBuffer } from '../accumulator/record-buffer.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { checkTopic, IMPOSSIBLE_PARTITION, topicMessages } from './arguments.js'
import type { Interceptors } from './interceptors.js'
import type { RecordWriter } from './record-writer.js'
import type { UserRecord } from './send-path.js'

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
  const records = new RecordBuffer(256, 1)
  const late = writer.write(records, topics, wallMs, false)
  if (late !== null) {
    await new Promise<void>((resolve, failed) => {
      late.listener = { answered: () => late.pendingCount === 0 && resolve(), failed }
    })
    late.writeTo(records)
  }
  const { key, value, headers, partition, timestamp } = records.read(0)
  if (partition === IMPOSSIBLE_PARTITION)
    throw new KafkaJSNonRetriableError('A "partition" must be a whole number, 0 or more')
  return { topic: topics[0].topic, key, value, headers, partition, timestamp }
}
