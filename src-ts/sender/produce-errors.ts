/** What each error code in a Produce reply means for the batch, and what to tell the user about it. */
import { ErrorCode as E } from '../protocol/error-codes.js'

export interface Verdict {
  /**
   * `reroute`: retry, and refresh metadata. `shrink`: the batch is too large. `bad-record`: one of its records is bad.
   * `retry-once`: retry, then as `bad-record`. `resequence`: its sequence is not the one expected. `no-sequences`: the topic
   * cannot store sequences. `producer-refused`: the producer itself is refused.
   */
  readonly action:
    | 'retry'
    | 'reroute'
    | 'shrink'
    | 'bad-record'
    | 'retry-once'
    | 'resequence'
    | 'no-sequences'
    | 'producer-refused'
    | 'fail'
  /** Whether the batch can be in the log all the same: a leader can append and then lose its leadership. */
  readonly mayBeWritten: boolean
  readonly advice: string
}

const CHECK_BROKER = "The broker's log says more"

const TABLE: [Verdict['action'], boolean, string, number[]][] = [
  [
    'reroute',
    true,
    '',
    [
      E.UNKNOWN_TOPIC_OR_PARTITION,
      E.LEADER_NOT_AVAILABLE,
      E.NOT_LEADER_OR_FOLLOWER,
      E.REPLICA_NOT_AVAILABLE,
      E.NETWORK_EXCEPTION,
      E.KAFKA_STORAGE_ERROR,
      E.LISTENER_NOT_FOUND,
      E.FENCED_LEADER_EPOCH,
      E.UNKNOWN_TOPIC_ID,
      E.INCONSISTENT_TOPIC_ID,
    ],
  ],
  ['retry', true, '', [E.REQUEST_TIMED_OUT, E.NOT_ENOUGH_REPLICAS_AFTER_APPEND]],
  [
    'retry',
    false,
    '',
    [
      E.NOT_ENOUGH_REPLICAS,
      E.COORDINATOR_LOAD_IN_PROGRESS,
      E.COORDINATOR_NOT_AVAILABLE,
      E.NOT_COORDINATOR,
      E.CONCURRENT_TRANSACTIONS,
      E.UNKNOWN_LEADER_EPOCH,
      E.THROTTLING_QUOTA_EXCEEDED,
    ],
  ],
  // A batch can be damaged on its way, but Kafka before 2.4 also answers so to a record that it will never take.
  ['retry-once', false, 'Correct the record: a compacted topic, for one, needs keys', [E.CORRUPT_MESSAGE]],
  [
    'no-sequences',
    false,
    "Raise the topic's message.format.version to 0.11.0 or later",
    [E.UNSUPPORTED_FOR_MESSAGE_FORMAT],
  ],
  ['shrink', false, "Send a smaller record, or raise the topic's max.message.bytes", [E.MESSAGE_TOO_LARGE]],
  ['shrink', false, "Send a smaller record, or raise the topic's segment.bytes", [E.RECORD_LIST_TOO_LARGE]],
  ['bad-record', false, 'Correct the record: a compacted topic, for one, needs keys', [E.INVALID_RECORD]],
  ['bad-record', false, 'Give a timestamp within the range that the topic allows', [E.INVALID_TIMESTAMP]],
  [
    'resequence',
    false,
    "The broker's record of this producer differs from ours; check whether it lost data",
    [E.OUT_OF_ORDER_SEQUENCE_NUMBER, E.UNKNOWN_PRODUCER_ID],
  ],
  [
    'producer-refused',
    false,
    "Check this client's permissions on the cluster and on its transactional id",
    [E.CLUSTER_AUTHORIZATION_FAILED, E.TRANSACTIONAL_ID_AUTHORIZATION_FAILED],
  ],
  ['producer-refused', false, 'Another producer has taken over its id; replace this one', [E.PRODUCER_FENCED]],
  ['producer-refused', false, CHECK_BROKER, [E.UNSUPPORTED_VERSION, E.INVALID_PRODUCER_ID_MAPPING]],
  [
    'fail',
    false,
    'In a transaction, abort: it has timed out, or another producer has taken over its id',
    [E.INVALID_PRODUCER_EPOCH, E.INVALID_TXN_STATE, E.TRANSACTION_ABORTABLE],
  ],
  ['fail', false, 'Grant this client Write on the topic', [E.TOPIC_AUTHORIZATION_FAILED]],
  ['fail', false, 'Choose a compression that the cluster supports', [E.UNSUPPORTED_COMPRESSION_TYPE]],
  ['fail', false, CHECK_BROKER, [E.INVALID_TOPIC_EXCEPTION, E.INVALID_REQUIRED_ACKS, E.INVALID_REQUEST]],
  [
    'fail',
    false,
    `${CHECK_BROKER}. Azure Event Hubs throttles with this error: there, send again more slowly or add throughput units`,
    [E.POLICY_VIOLATION],
  ],
]

const VERDICTS = new Map<number, Verdict>(
  TABLE.flatMap(([action, mayBeWritten, advice, codes]) =>
    codes.map((code): [number, Verdict] => [code, { action, mayBeWritten, advice }]),
  ),
)

export function verdictOf(errorCode: number): Verdict {
  return VERDICTS.get(errorCode) ?? { action: 'fail', mayBeWritten: true, advice: CHECK_BROKER }
}
