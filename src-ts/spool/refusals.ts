/**
 * Tells a failure that is a record's own, and would come again, from one that can pass. Whatever is not known to be
 * the former is waited out, since setting a record aside lets later ones pass it.
 */
import { isSendFailure, messageOf } from '../common/errors.js'
import type { Refusal } from './contract.js'

/** Kafka before 2.4 answers CORRUPT_MESSAGE where later ones answer INVALID_RECORD. */
const LASTING: unknown[] = [
  'MESSAGE_TOO_LARGE',
  'RECORD_LIST_TOO_LARGE',
  'INVALID_RECORD',
  'INVALID_TIMESTAMP',
  'INVALID_TOPIC_EXCEPTION',
  'CORRUPT_MESSAGE',
  'record-too-large',
  'unknown-partition',
]

/** Not null if at least one record of the failed call is to blame. */
export function refusalOf(error: unknown): Refusal | null {
  if (!isSendFailure(error) || error.results.length === 0) return null
  const { type, reason, cause } = error as { type?: string; reason?: string; cause?: { type?: string } }
  // After an attempt in doubt, the producer cannot always tell whose record in a shared batch was refused.
  if (error.outcome === 'unknown' && reason !== 'record-too-large') return null
  // After a timeout, the cause is merely the last thing that went wrong.
  const causeType = reason === undefined || reason === 'retries-exhausted' ? cause?.type : undefined
  const lasting = [type, reason, causeType].find((word) => LASTING.includes(word))
  if (lasting !== undefined) return { type: lasting, message: messageOf(error) }
  // Each of the producer's own errors says whether it is retriable. The partitioner is the user's only code that runs
  // before a record has a partition.
  const isFromPartitioner = !('retriable' in error) && error.results.some(({ partition }) => partition === undefined)
  return isFromPartitioner ? { type: String(error.name), message: messageOf(error) } : null
}
