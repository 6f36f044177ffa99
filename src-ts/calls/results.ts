/** What became of each message of a call, and the error that says so. It never holds a payload. */
import type { MessageResult, SendFailure } from '../../index.js'
import {
  nextEntryOfPartition,
  offsetOf,
  type Ack,
  type BatchEntry,
  type ProducerBatch,
} from '../accumulator/producer-batch.js'
import { KafkaJSNonRetriableError, messageOf } from '../common/errors.js'
import { copyError, type Failure } from '../common/failure.js'
import { IMPOSSIBLE_PARTITION } from './arguments.js'

/** A topic's messages among all of a call's. */
export interface TopicSpan {
  readonly topic: string
  readonly start: number
  readonly count: number
}

/** Where a call's records went. */
export interface Layout {
  readonly firstEntry: BatchEntry | null
  /** Null if every record is in an entry, and the entries are in the order of the topics. */
  readonly topics: readonly TopicSpan[] | null
  /** By message, across the topics. Null or unset if none was chosen, or for a lone record that has an entry. */
  readonly partitions: readonly number[] | null
}

/** Copies the topics without their messages, which a call must not keep alive. */
export function spansOf(topics: readonly TopicSpan[]): TopicSpan[] {
  return topics.map(({ topic, start, count }) => ({ topic, start, count }))
}

const FATES = {
  'not-written': 'Nothing of this call was written',
  unknown: 'The records were sent and may have been written, so sending them again can duplicate them',
  partial: 'Some messages of this call were written and some were not, or may not be: error.results says which',
}

/** Errors that already carry a call's outcome. A hook may throw the same error for many calls, and each later call gets a copy. */
const described = new WeakSet<object>()

/** One message's place. `batch` is null if it never reached one, and `partition` is -1 if none was chosen. */
export interface Whereabouts {
  topic: string
  index: number
  partition: number
  batch: ProducerBatch | null
  indexInBatch: number
}

/** The entry that has a partition's next message, and how many of that entry's records come before the message. */
interface Cursor {
  entry: BatchEntry | null
  taken: number
}

/** In message order. A partition's entries hold its messages in that same order. */
export function whereaboutsOf({ firstEntry, topics, partitions }: Layout): Whereabouts[] {
  if (topics === null && firstEntry?.nextEntry === null && firstEntry.count === 1) {
    const { queue } = firstEntry.batch as ProducerBatch
    const { batch, index: indexInBatch } = firstEntry
    return [{ topic: queue.topic.tracked.name, index: 0, partition: queue.partition, batch, indexInBatch }]
  }
  const inBatches = entriesByTopic(firstEntry)
  const all: Whereabouts[] = []
  for (const { topic, count } of topics ?? inBatches.values()) {
    const cursors = inBatches.get(topic)?.cursors
    for (let index = 0; index < count; index++) {
      const chosen = partitions?.[all.length] ?? cursors?.keys().next().value ?? -1
      const cursor = cursors?.get(chosen)
      const entry = cursor?.entry ?? null
      const partition = chosen === IMPOSSIBLE_PARTITION ? -1 : chosen
      const indexInBatch = (entry?.index ?? 0) + (cursor?.taken ?? 0)
      all.push({ topic, index, partition, batch: entry && entry.batch, indexInBatch })
      if (cursor && entry && ++cursor.taken >= entry.count)
        Object.assign(cursor, { entry: nextEntryOfPartition(entry), taken: 0 })
    }
  }
  return all
}

/** For each topic, how many records its entries hold, and a cursor at the first entry of each partition. */
function entriesByTopic(
  firstEntry: BatchEntry | null,
): Map<string, { topic: string; count: number; cursors: Map<number, Cursor> }> {
  const byTopic: ReturnType<typeof entriesByTopic> = new Map()
  for (let entry = firstEntry; entry !== null; entry = entry.nextEntry) {
    if (entry.batch === null) continue
    const { partition, topic: queued } = entry.batch.queue
    const topic = queued.tracked.name
    const found = byTopic.get(topic) ?? { topic, count: 0, cursors: new Map<number, Cursor>() }
    byTopic.set(topic, found)
    found.count += entry.count
    if (!found.cursors.has(partition)) found.cursors.set(partition, { entry, taken: 0 })
  }
  return byTopic
}

/** The first of a call's batches that is still under way. */
export function unfinishedBatchOf(firstEntry: BatchEntry): ProducerBatch | null {
  for (let entry: BatchEntry | null = firstEntry; entry !== null; entry = entry.nextEntry)
    if (entry.batch?.isDone === false) return entry.batch
  return null
}

/** The broker's acknowledgement, or null unless the batch is written and done. */
export function ackOf(batch: ProducerBatch | null): Ack | null {
  return batch?.isDone ? batch.ack : null
}

function outcomeOf(batch: ProducerBatch | null): MessageResult['outcome'] {
  if (batch === null) return 'not-written'
  if (ackOf(batch) !== null) return 'written'
  // A batch that has been sent is not changed for a call that stops waiting, so it may yet be written.
  return batch.mayBeWritten || (!batch.isDone && batch.isFrozen) ? 'unknown' : 'not-written'
}

export function resultsOf(layout: Layout): MessageResult[] {
  return whereaboutsOf(layout).map(({ topic, index, partition, batch, indexInBatch }) => {
    const result: MessageResult = { topic, index, outcome: outcomeOf(batch) }
    const ack = ackOf(batch)
    if (partition >= 0) result.partition = partition
    if (ack !== null && ack.baseOffset >= 0) result.offset = offsetOf(ack, indexInBatch)
    return result
  })
}

export function describeFailure(results: MessageResult[], failure: Failure): SendFailure {
  const has = (wanted: MessageResult['outcome']): boolean => results.some(({ outcome }) => outcome === wanted)
  const outcome = has('written') ? 'partial' : has('unknown') ? 'unknown' : 'not-written'
  // A stack would show only the producer's own frames, and capturing one is most of what an error costs.
  const { stackTraceLimit } = Error
  Reflect.set(Error, 'stackTraceLimit', 0)
  try {
    const { reason, holdup } = failure
    const fields = {
      outcome,
      results,
      reason: reason ?? undefined,
      stage: holdup?.stage,
      broker: holdup?.broker,
    } as const
    return withOutcome(failure.createError(FATES[outcome]), fields)
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  }
}

/** Adds the fields to what was thrown. If that is not possible, as for a string or a frozen object, it wraps it in an error. */
export function withOutcome(thrown: unknown, fields: Partial<SendFailure>): SendFailure {
  let message = typeof thrown === 'string' ? thrown : ''
  try {
    if (typeof thrown === 'object' && thrown !== null) {
      const error = described.has(thrown) && thrown instanceof Error ? copyError(thrown) : thrown
      if (define(error, fields)) return error as SendFailure
      if ('message' in thrown) message = messageOf(thrown)
    }
  } catch {
    // A revoked proxy, or an object whose getters throw.
  }
  const wrapper = new KafkaJSNonRetriableError(message || 'The send failed', { cause: thrown })
  define(wrapper, fields)
  return wrapper as unknown as SendFailure
}

/** Returns whether the error took every field. */
function define(error: object, fields: Partial<SendFailure>): boolean {
  described.add(error)
  return Object.entries(fields).every(
    ([name, value]) =>
      value === undefined ||
      Reflect.defineProperty(error, name, { value, writable: true, enumerable: true, configurable: true }),
  )
}
