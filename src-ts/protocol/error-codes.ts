/** The error codes that a producer can meet, and the KafkaJS error for each. */
import { KafkaJSProtocolError } from '../common/errors.js'

export const ErrorCode = {
  UNKNOWN_SERVER_ERROR: -1,
  NONE: 0,
  CORRUPT_MESSAGE: 2,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  NOT_LEADER_OR_FOLLOWER: 6,
  REQUEST_TIMED_OUT: 7,
  BROKER_NOT_AVAILABLE: 8,
  REPLICA_NOT_AVAILABLE: 9,
  MESSAGE_TOO_LARGE: 10,
  OFFSET_METADATA_TOO_LARGE: 12,
  NETWORK_EXCEPTION: 13,
  COORDINATOR_LOAD_IN_PROGRESS: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  INVALID_TOPIC_EXCEPTION: 17,
  RECORD_LIST_TOO_LARGE: 18,
  NOT_ENOUGH_REPLICAS: 19,
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: 20,
  INVALID_REQUIRED_ACKS: 21,
  ILLEGAL_GENERATION: 22,
  INVALID_GROUP_ID: 24,
  UNKNOWN_MEMBER_ID: 25,
  REBALANCE_IN_PROGRESS: 27,
  INVALID_COMMIT_OFFSET_SIZE: 28,
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  INVALID_TIMESTAMP: 32,
  UNSUPPORTED_SASL_MECHANISM: 33,
  ILLEGAL_SASL_STATE: 34,
  UNSUPPORTED_VERSION: 35,
  INVALID_REQUEST: 42,
  UNSUPPORTED_FOR_MESSAGE_FORMAT: 43,
  POLICY_VIOLATION: 44,
  OUT_OF_ORDER_SEQUENCE_NUMBER: 45,
  DUPLICATE_SEQUENCE_NUMBER: 46,
  INVALID_PRODUCER_EPOCH: 47,
  INVALID_TXN_STATE: 48,
  INVALID_PRODUCER_ID_MAPPING: 49,
  INVALID_TRANSACTION_TIMEOUT: 50,
  CONCURRENT_TRANSACTIONS: 51,
  TRANSACTION_COORDINATOR_FENCED: 52,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
  OPERATION_NOT_ATTEMPTED: 55,
  KAFKA_STORAGE_ERROR: 56,
  SASL_AUTHENTICATION_FAILED: 58,
  UNKNOWN_PRODUCER_ID: 59,
  GROUP_ID_NOT_FOUND: 69,
  LISTENER_NOT_FOUND: 72,
  FENCED_LEADER_EPOCH: 74,
  UNKNOWN_LEADER_EPOCH: 75,
  UNSUPPORTED_COMPRESSION_TYPE: 76,
  FENCED_INSTANCE_ID: 82,
  INVALID_RECORD: 87,
  UNSTABLE_OFFSET_COMMIT: 88,
  THROTTLING_QUOTA_EXCEEDED: 89,
  PRODUCER_FENCED: 90,
  UNKNOWN_TOPIC_ID: 100,
  INCONSISTENT_TOPIC_ID: 103,
  INCONSISTENT_CLUSTER_ID: 104,
  TRANSACTIONAL_ID_NOT_FOUND: 105,
  STALE_MEMBER_EPOCH: 113,
  UNKNOWN_SUBSCRIPTION_ID: 117,
  TELEMETRY_TOO_LARGE: 118,
  TRANSACTION_ABORTABLE: 120,
  REBOOTSTRAP_REQUIRED: 129,
} as const

interface Description {
  message: string
  type: string
  code: number
  retriable: boolean
}

/** The codes that came after KafkaJS's table ends. */
const NEWER: Partial<Record<keyof typeof ErrorCode, { message: string; retriable: boolean }>> = {
  THROTTLING_QUOTA_EXCEEDED: { message: 'The broker refused the request because a quota is used up', retriable: true },
  UNKNOWN_TOPIC_ID: { message: 'The broker knows no topic with this id', retriable: true },
  INCONSISTENT_TOPIC_ID: {
    message: "The topic id in the request differs from the one in the broker's log",
    retriable: true,
  },
  INCONSISTENT_CLUSTER_ID: { message: 'The broker belongs to another cluster', retriable: false },
  TRANSACTIONAL_ID_NOT_FOUND: { message: 'The coordinator does not know this transactional id', retriable: false },
  STALE_MEMBER_EPOCH: { message: "The consumer's member epoch is out of date", retriable: false },
  UNKNOWN_SUBSCRIPTION_ID: { message: "The subscription to the client's metrics has changed", retriable: false },
  TELEMETRY_TOO_LARGE: { message: "The client's metrics are more than the broker takes", retriable: false },
  TRANSACTION_ABORTABLE: { message: 'The transaction cannot go on; abort it and begin another', retriable: false },
  REBOOTSTRAP_REQUIRED: {
    message: 'What the client knows of the cluster is out of date; it must start again from the bootstrap brokers',
    retriable: true,
  },
}

/** A new error for a code. PRODUCER_FENCED is reported as INVALID_PRODUCER_EPOCH, which KafkaJS users check for. */
export function protocolError(code: number): InstanceType<typeof KafkaJSProtocolError> {
  return new KafkaJSProtocolError(
    describe(code === ErrorCode.PRODUCER_FENCED ? ErrorCode.INVALID_PRODUCER_EPOCH : code),
  )
}

function describe(code: number): Description {
  const { errorCodes } = require('kafkajs-upstream/src/protocol/error') as { errorCodes: Description[] }
  const known = errorCodes.find((description) => description.code === code)
  if (known) return known
  for (const [type, description] of Object.entries(NEWER)) {
    if (ErrorCode[type as keyof typeof ErrorCode] === code) return { ...description, type, code }
  }
  return { message: `Unknown error code ${code}`, type: 'KAFKAJS_UNKNOWN_ERROR_CODE', code: -99, retriable: false }
}
