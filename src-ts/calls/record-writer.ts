/**
 * Turns a call's messages into records, at the call: it reads each field once, runs the serializers, and writes the
 * bytes into the slab. Only if a serializer returns a promise are the records kept as objects, until it has answered.
 */
import type { IHeaders, Serializer } from '../../index.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import { bytesOf, invalidData, invalidType } from '../common/bytes.js'
import { headerValuesOf, type HeaderValues } from '../common/headers.js'
import type { ProducerSettings } from '../common/settings.js'
import { checkValues, givenPartition, missingValue, toTimestamp, type TopicMessages } from './arguments.js'
import { isBuiltInSerializer } from './built-in-serializers.js'
import { captureData, captureHeaders, captureHeaderValues, heldBytesOf, heldBytesOfHeaders } from './capture.js'

type Field = 'key' | 'value'

/** The heap of a record that awaits a serializer, with that serializer's promises. The object that it was given is extra. */
const LATE_RECORD_HEAP_BYTES = 1024

interface LateRecord {
  key: unknown
  value: unknown
  readonly headers: unknown
  readonly timestamp: number
  readonly partition: number
}

/** The records of a call some of whose serializers have yet to answer. */
export class LateRecords {
  heldBytes = 0
  /**
   * `answered` is called with the size of each answer. It is a callback, and not a promise, so that the call is measured against the
   * limits at once. One microtask later, every call of a burst would hold its bytes.
   */
  listener: { answered(bytes: number): void; failed(error: unknown): void } | null = null
  /** How many answers are still to come. */
  pendingCount = 0
  readonly #records: LateRecord[] = []

  /** `key` and `value` are each a copy that the caller cannot change, or a serializer's promise. */
  add(key: unknown, value: unknown, headers: unknown, timestamp: number, partition: number): void {
    const index = this.#records.push({ key, value, headers, timestamp, partition }) - 1
    this.heldBytes += LATE_RECORD_HEAP_BYTES + heldBytesOf(key) + heldBytesOf(value) + heldBytesOfHeaders(headers ?? {})
    if (isThenable(key)) this.#await(index, 'key', key)
    if (isThenable(value)) this.#await(index, 'value', value)
  }

  writeTo(records: RecordBuffer): void {
    for (const { key, value, headers, timestamp, partition } of this.#records)
      records.add(key, value, headers, timestamp, partition)
  }

  /** A serializer that never answers keeps this object alive, so an ended call must let go of the other answers. */
  discard(): void {
    this.#records.length = 0
  }

  #await(index: number, field: Field, answer: PromiseLike<unknown>): void {
    this.pendingCount++
    Promise.resolve(answer)
      .then((output) => {
        if (index >= this.#records.length) return
        // A serializer may write its next result into the same memory.
        this.#records[index][field] = captureData(checkOutput(field, output))
        const bytes = heldBytesOf(output)
        this.heldBytes += bytes
        this.pendingCount--
        this.listener?.answered(bytes)
      })
      .catch((error: unknown) => this.listener?.failed(error))
  }
}

export class RecordWriter {
  readonly #keySerializer: Serializer<unknown> | null
  readonly #valueSerializer: Serializer<unknown> | null
  /** A serializer of the user's own may add headers, keep its input and return a promise. A built-in one does none of that. */
  readonly #hasCustom: boolean

  constructor({ keySerializer, valueSerializer }: Pick<ProducerSettings, 'keySerializer' | 'valueSerializer'>) {
    this.#keySerializer = keySerializer
    this.#valueSerializer = valueSerializer
    this.#hasCustom = [keySerializer, valueSerializer].some((each) => each !== null && !isBuiltInSerializer(each))
  }

  /**
   * Returns null if every record is now in `records`, or `LateRecords` if a serializer returned a promise. In that case,
   * and after a throw, the caller must drop what was added to `records`.
   */
  write(
    records: RecordBuffer,
    topics: readonly TopicMessages[],
    wallMs: number,
    isEncoded: boolean,
  ): LateRecords | null {
    const serializes = !isEncoded && (this.#keySerializer !== null || this.#valueSerializer !== null)
    const from = records.count
    let late: LateRecords | null = null
    try {
      for (let at = 0; at < topics.length; at++) {
        const { topic, messages, count } = topics[at]
        for (let index = 0; index < count; index++) {
          const message = messages[index]
          if (typeof message !== 'object' || message === null) throw missingValue(topic, message, index)
          const { key, value, headers } = message
          if (value === undefined) throw missingValue(topic, message, index)
          const timestamp = toTimestamp(message.timestamp, wallMs)
          const partition = givenPartition(message.partition)
          if (!serializes) records.add(key, value, headers, timestamp, partition)
          else late = this.#serialize(records, from, late, topic, { key, value, headers, timestamp, partition })
        }
      }
    } catch (error) {
      checkValues(topics)
      throw error
    }
    return late
  }

  #serialize(
    records: RecordBuffer,
    from: number,
    lateSoFar: LateRecords | null,
    topic: string,
    given: LateRecord,
  ): LateRecords | null {
    const { timestamp, partition } = given
    const headers = this.#hasCustom ? copyForSerializer(given.headers) : given.headers
    const context = { topic, headers: headers as IHeaders }
    let key = this.#run('key', this.#keySerializer, given.key, context)
    // If the value's serializer throws, the key's promise must not reject unhandled. Nor may it overwrite the key's bytes.
    if (isThenable(key)) (key = Promise.resolve(key)).catch(() => {})
    else if (this.#keySerializer !== null && this.#valueSerializer !== null && this.#hasCustom) key = captureData(key)
    const value = this.#run('value', this.#valueSerializer, given.value, context)
    if (lateSoFar === null && !isThenable(key) && !isThenable(value)) {
      records.add(key, value, headers, timestamp, partition)
      return null
    }

    const late = lateSoFar ?? readBack(records, from)
    late.add(captureData(key), captureData(value), captureHeaderValues(headers as HeaderValues), timestamp, partition)
    return late
  }

  #run(
    field: Field,
    serializer: Serializer<unknown> | null,
    data: unknown,
    context: Parameters<Serializer<unknown>>[1],
  ): unknown {
    // A null value is a tombstone, whatever the format of the others.
    if (data === null || data === undefined) return null
    if (serializer === null) {
      if (typeof data === 'string' || bytesOf(data) !== null) return data
      throw invalidData(`A message ${field}`, data)
    }
    const output = serializer(this.#hasCustom ? captureData(data) : data, context)
    return isThenable(output) ? output : checkOutput(field, output)
  }
}

function copyForSerializer(headers: unknown): HeaderValues {
  return headers === undefined || headers === null ? {} : { ...headerValuesOf(headers) }
}

/** The slab cannot be kept while a serializer is awaited, so the call's earlier records come out of it again. */
function readBack(records: RecordBuffer, from: number): LateRecords {
  const late = new LateRecords()
  for (let record = from; record < records.count; record++) {
    const { key, value, headers, timestamp, partition } = records.read(record)
    late.add(captureData(key), captureData(value), captureHeaders(headers), timestamp, givenPartition(partition))
  }
  return late
}

function isThenable(output: unknown): output is PromiseLike<unknown> {
  return typeof output === 'object' && typeof (output as PromiseLike<unknown> | null)?.then === 'function'
}

function checkOutput(field: Field, output: unknown): unknown {
  if (typeof output === 'string' || output === null || bytesOf(output) !== null) return output
  throw invalidType(`The result of the ${field} serializer`, 'a string, a Uint8Array or null', output)
}
