/** The messages that a producer exchanges, each described once. Names, versions and defaults follow Kafka's specs. */
import { defineApi, type RequestOf, type ResponseOf } from './api.js'
import { array, boolean, bytes, clipped, int16, int32, int64, int8, string, struct, structs, uuid } from './schema.js'

export { ZERO_UUID } from './schema.js'

const errorCode = int16.or(0)
/** What a broker says in these ends up in errors and logs. No real host name or cluster id is so long. */
const shortText = clipped(1024)
const errorMessage = shortText.nullable()
const throttleTimeMs = int32.or(0)
const endpoint = { nodeId: int32, host: shortText, port: int32 }
const transaction = { transactionalId: string, producerId: int64, producerEpoch: int16 }
const partitionErrors = structs({ partitionIndex: int32, errorCode })
const authorizedOperations = int32.or(-(2 ** 31))

/** Where a record batch's header has its count of records. */
const RECORD_COUNT_AT = 57
/** Nothing in a Metadata request says how large its topics are. These limits keep the reply within a 512 MB heap. */
const MAX_BROKERS = 10_000
const MAX_PARTITIONS = 250_000

function topicsAndPartitions({ topics = [] }: { topics?: readonly { partitions?: readonly unknown[] }[] }): number {
  return topics.reduce((count, { partitions = [] }) => count + 1 + partitions.length, 0)
}

/** What a Produce reply adds for a partition that it refuses, and what it then ends with. */
export const PRODUCE_REFUSAL = {
  recordErrors: structs({ batchIndex: int32, batchIndexErrorMessage: errorMessage }).since(8),
  errorMessage: errorMessage.since(8),
  currentLeader: struct({ leaderId: int32.or(-1), leaderEpoch: int32.or(-1) })
    .since(10)
    .tagged(0),
}
export const PRODUCE_TRAILER = {
  nodeEndpoints: structs({ ...endpoint, rack: string.nullable() })
    .since(10)
    .tagged(0),
}

export const Produce = defineApi({
  key: 0,
  name: 'Produce',
  minVersion: 3,
  maxVersion: 13,
  flexibleFrom: 9,
  throttlesFrom: 6,
  request: {
    transactionalId: string.nullable(),
    acks: int16,
    timeoutMs: int32,
    topicData: structs({
      name: string.or('').until(12),
      topicId: uuid.since(13),
      partitionData: structs({ index: int32, records: bytes.nullable() }),
    }),
  },
  response: {
    responses: structs({
      name: string.or('').until(12),
      topicId: uuid.since(13),
      partitionResponses: structs({
        index: int32,
        errorCode,
        baseOffset: int64.or(-1n),
        logAppendTimeMs: int64.or(-1n),
        logStartOffset: int64.or(-1n).since(5),
        ...PRODUCE_REFUSAL,
      }),
    }),
    throttleTimeMs,
    ...PRODUCE_TRAILER,
  },
  /** Each partition may get a new leader's address, and each record an error of its own. */
  replyEntries({ topicData = [] }) {
    let count = topicData.length
    for (const { partitionData = [] } of topicData) {
      for (const { records } of partitionData) {
        count += records && records.length >= RECORD_COUNT_AT + 4 ? 2 + records.readUInt32BE(RECORD_COUNT_AT) : 2
      }
    }
    return count
  },
})

export const Metadata = defineApi({
  key: 3,
  name: 'Metadata',
  // No broker that takes our batches stops below version 4, but the mock cluster of librdkafka 2.0 does.
  minVersion: 2,
  maxVersion: 13,
  flexibleFrom: 9,
  throttlesFrom: 6,
  request: {
    /** Null asks for every topic. */
    topics: structs({ topicId: uuid.since(10), name: string.nullable() }).nullable(),
    allowAutoTopicCreation: boolean.or(true).since(4),
    includeClusterAuthorizedOperations: boolean.or(false).since(8).until(10),
    includeTopicAuthorizedOperations: boolean.or(false).since(8),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    brokers: structs({ ...endpoint, rack: string.nullable() }),
    clusterId: shortText.nullable(),
    controllerId: int32.or(-1),
    topics: structs({
      errorCode,
      /** Null only for an unknown topic that was asked for by id. */
      name: string.nullable(),
      topicId: uuid.since(10),
      isInternal: boolean.or(false),
      partitions: structs({
        errorCode,
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: int32.or(-1).since(7),
        replicaNodes: array(int32),
        isrNodes: array(int32),
        offlineReplicas: array(int32).since(5),
      }),
      topicAuthorizedOperations: authorizedOperations.since(8),
    }),
    clusterAuthorizedOperations: authorizedOperations.since(8).until(10),
    errorCode: errorCode.since(13),
  },
  replyEntries: ({ topics }) => MAX_BROKERS + (topics?.length === 0 ? 0 : (topics?.length ?? 0) + MAX_PARTITIONS),
  replyEntryBytes: 128,
})

export const FindCoordinator = defineApi({
  key: 10,
  name: 'FindCoordinator',
  minVersion: 1,
  maxVersion: 6,
  flexibleFrom: 3,
  throttlesFrom: 2,
  request: {
    key: string.or('').until(3),
    /** 0 for a group, 1 for a transactional id. */
    keyType: int8.or(0),
    coordinatorKeys: array(string).since(4),
  },
  response: {
    throttleTimeMs,
    errorCode: errorCode.until(3),
    errorMessage: errorMessage.until(3),
    nodeId: int32.or(-1).until(3),
    host: shortText.or('').until(3),
    port: int32.or(-1).until(3),
    coordinators: structs({ key: string, ...endpoint, errorCode, errorMessage }).since(4),
  },
})

export const SaslHandshake = defineApi({
  key: 17,
  name: 'SaslHandshake',
  minVersion: 1,
  maxVersion: 1,
  flexibleFrom: Infinity,
  request: { mechanism: string },
  response: { errorCode, mechanisms: array(shortText) },
})

export const ApiVersions = defineApi({
  key: 18,
  name: 'ApiVersions',
  minVersion: 0,
  maxVersion: 5,
  flexibleFrom: 3,
  throttlesFrom: 2,
  request: {
    clientSoftwareName: string.or('').since(3),
    clientSoftwareVersion: string.or('').since(3),
    clusterId: string.nullable().since(5),
    nodeId: int32.or(-1).since(5),
  },
  response: {
    errorCode,
    apiKeys: structs({ apiKey: int16, minVersion: int16, maxVersion: int16 }),
    throttleTimeMs: throttleTimeMs.since(1),
    supportedFeatures: structs({ name: string, minVersion: int16, maxVersion: int16 }).since(3).tagged(0),
    finalizedFeaturesEpoch: int64.or(-1n).since(3).tagged(1),
    finalizedFeatures: structs({ name: string, maxVersionLevel: int16, minVersionLevel: int16 }).since(3).tagged(2),
    zkMigrationReady: boolean.since(3).tagged(3),
  },
})

export const InitProducerId = defineApi({
  key: 22,
  name: 'InitProducerId',
  minVersion: 0,
  maxVersion: 5,
  flexibleFrom: 2,
  throttlesFrom: 1,
  request: {
    transactionalId: string.nullable(),
    transactionTimeoutMs: int32,
    producerId: int64.or(-1n).since(3),
    producerEpoch: int16.or(-1).since(3),
  },
  response: { throttleTimeMs, errorCode, producerId: int64.or(-1n), producerEpoch: int16.or(-1) },
})

/** Later versions are for brokers only. */
export const AddPartitionsToTxn = defineApi({
  key: 24,
  name: 'AddPartitionsToTxn',
  minVersion: 0,
  maxVersion: 3,
  flexibleFrom: 3,
  throttlesFrom: 1,
  request: { ...transaction, topics: structs({ name: string, partitions: array(int32) }) },
  response: { throttleTimeMs, results: structs({ name: string, results: partitionErrors }) },
  replyEntries: topicsAndPartitions,
})

export const AddOffsetsToTxn = defineApi({
  key: 25,
  name: 'AddOffsetsToTxn',
  minVersion: 0,
  maxVersion: 4,
  flexibleFrom: 3,
  throttlesFrom: 1,
  request: { ...transaction, groupId: string },
  response: { throttleTimeMs, errorCode },
})

export const EndTxn = defineApi({
  key: 26,
  name: 'EndTxn',
  minVersion: 0,
  maxVersion: 5,
  flexibleFrom: 3,
  throttlesFrom: 1,
  request: { ...transaction, committed: boolean },
  response: { throttleTimeMs, errorCode, producerId: int64.or(-1n).since(5), producerEpoch: int16.or(-1).since(5) },
})

export const TxnOffsetCommit = defineApi({
  key: 28,
  name: 'TxnOffsetCommit',
  minVersion: 0,
  maxVersion: 5,
  flexibleFrom: 3,
  throttlesFrom: 1,
  request: {
    transactionalId: string,
    groupId: string,
    producerId: int64,
    producerEpoch: int16,
    generationId: int32.or(-1).since(3),
    memberId: string.or('').since(3),
    groupInstanceId: string.nullable().since(3),
    topics: structs({
      name: string,
      partitions: structs({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: int32.or(-1).since(2),
        committedMetadata: string.nullable(),
      }),
    }),
  },
  response: { throttleTimeMs, topics: structs({ name: string, partitions: partitionErrors }) },
  replyEntries: topicsAndPartitions,
})

export const SaslAuthenticate = defineApi({
  key: 36,
  name: 'SaslAuthenticate',
  minVersion: 0,
  maxVersion: 2,
  flexibleFrom: 2,
  request: { authBytes: bytes },
  response: { errorCode, errorMessage, authBytes: bytes.or(Buffer.alloc(0)), sessionLifetimeMs: int64.or(0n).since(1) },
})

export type MetadataResponse = ResponseOf<typeof Metadata>
export type ApiVersionsResponse = ResponseOf<typeof ApiVersions>
export type AddPartitionsToTxnRequest = RequestOf<typeof AddPartitionsToTxn>
export type AddPartitionsToTxnResponse = ResponseOf<typeof AddPartitionsToTxn>
export type AddOffsetsToTxnRequest = RequestOf<typeof AddOffsetsToTxn>
export type AddOffsetsToTxnResponse = ResponseOf<typeof AddOffsetsToTxn>
export type EndTxnRequest = RequestOf<typeof EndTxn>
export type EndTxnResponse = ResponseOf<typeof EndTxn>
export type TxnOffsetCommitRequest = RequestOf<typeof TxnOffsetCommit>
export type TxnOffsetCommitResponse = ResponseOf<typeof TxnOffsetCommit>
