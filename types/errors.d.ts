/** What a failed send says, and the error classes that KafkaJS exports without declaring them. */
import { KafkaJSConnectionError, KafkaJSError, KafkaJSNonRetriableError, KafkaJSProtocolError } from 'kafkajs-upstream'

/** A stable word for a failure that the producer itself decided. */
export type FailureReason =
  | 'delivery-timeout'
  | 'retries-exhausted'
  | 'buffer-full'
  | 'metadata-timeout'
  | 'serializer-timeout'
  | 'record-too-large'
  | 'unknown-partition'
  | 'aborted'
  | 'transaction-aborted'
  | 'transaction-timeout'
  | 'fenced'
  | 'not-deduplicated'
  | 'state-lost'
  | 'write-failed'
  | 'disconnected'

/** Where a send was waiting. `queued` is behind the partition's earlier batches, a backoff or `lingerMs`. `paced` is a
 * short wait for a broker that owes a reply. */
export type SendStage =
  | 'metadata'
  | 'serializer'
  | 'memory'
  | 'compression'
  | 'queued'
  | 'paced'
  | 'connection'
  | 'authentication'
  | 'in-flight'
  | 'throttled'

/** What became of one message of a failed call. */
export interface MessageResult {
  topic: string
  /** The message's position among the call's messages for its topic. */
  index: number
  /** Sending a `not-written` message again is safe; sending an `unknown` one again may store it twice. */
  outcome: 'written' | 'not-written' | 'unknown'
  /** Absent if none was chosen. */
  partition?: number
  /** Present if the message was written and the broker said where. */
  offset?: string
}

/** The fields that a failed send's error has, beside those of its KafkaJS class. */
export interface SendFailure extends Error {
  /** `partial`: some of the call's messages are written, and some are not or are unknown. */
  outcome: 'not-written' | 'unknown' | 'partial'
  /** Absent when the refusal is the broker's, or comes from the application's own code. */
  reason?: FailureReason
  /** For an abort or a timeout: where the call was waiting. */
  stage?: SendStage
  /** With `stage`: the `host:port` of the partition's leader, if it had one. */
  broker?: string
  /** In message order. A stream's error lists only the messages that are not known to be written. */
  results: MessageResult[]
  /** On a stream's error: how many of its messages it had sent. No later message was. */
  takenCount?: number
}

/** Whether an error is that of a failed send or commit, and so says what became of the records. */
export function isSendFailure(error: unknown): error is SendFailure

export class KafkaJSConnectionClosedError extends KafkaJSConnectionError {
  constructor(error: Error | string, metadata?: { host: string; port: number })
  readonly host: string
  readonly port: number
}

export class KafkaJSMemberIdRequired extends KafkaJSProtocolError {
  constructor(error: Error | string, metadata: { memberId: string })
  readonly memberId: string
}

export class KafkaJSCreateTopicError extends KafkaJSProtocolError {
  constructor(error: Error | string, topicName: string)
  readonly topic: string
}

export class KafkaJSInvariantViolation extends KafkaJSNonRetriableError {}
export class KafkaJSInvalidVarIntError extends KafkaJSNonRetriableError {}
export class KafkaJSInvalidLongError extends KafkaJSNonRetriableError {}
export class KafkaJSFetcherRebalanceError extends Error {}

export class KafkaJSNoBrokerAvailableError extends KafkaJSError {
  constructor()
}
