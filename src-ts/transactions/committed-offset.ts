/** Reads back an offset that `sendOffsets` may have committed, which is how a later process learns that it was. */
import type { CommittedOffset, GroupPartition } from '../../types/producer.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { OffsetFetch } from '../protocol/offset-fetch.js'
import type { Coordinator } from './coordinator.js'

const MAX_PARTITION = 2 ** 31 - 1

/** Asks again while a transaction that may change the offset is open, for as long as `isWanted` says so. */
export async function fetchCommittedOffset(
  coordinatorOf: (groupId: string) => Coordinator,
  asked: GroupPartition,
  isWanted: () => boolean,
): Promise<CommittedOffset | null> {
  const { groupId, topic, partition } = asked ?? {}
  const isPartition = Number.isInteger(partition) && partition >= 0 && partition <= MAX_PARTITION
  if (typeof groupId !== 'string' || groupId === '' || typeof topic !== 'string' || topic === '' || !isPartition) {
    throw new KafkaJSNonRetriableError('committedOffset() needs a "groupId", a "topic" and a "partition"')
  }
  const { errorCode, response } = await coordinatorOf(groupId).ask({
    api: OffsetFetch,
    build: () => ({ groupId, topics: [{ name: topic, partitionIndexes: [partition] }], requireStable: true }),
    errorCodeOf(reply) {
      // A reply that leaves the partition out says nothing about it.
      const code = reply.errorCode || (reply.topics[0]?.partitions[0]?.errorCode ?? ErrorCode.NETWORK_EXCEPTION)
      // `Coordinator` retries the latter, which also means that a transaction has yet to end.
      return code === ErrorCode.UNSTABLE_OFFSET_COMMIT ? ErrorCode.CONCURRENT_TRANSACTIONS : code
    },
    isWanted,
  })
  if (errorCode !== 0 || response === null) throw protocolError(errorCode)
  const [{ committedOffset, metadata }] = response.topics[0].partitions
  return committedOffset < 0n ? null : { offset: String(committedOffset), metadata: metadata ?? '' }
}
