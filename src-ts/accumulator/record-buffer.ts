/**
 * Records on their way to wire-core, their bytes written once and described by integers, so that one
 * crossing carries many. Writing a message here is also what captures it: nothing of the caller's is read afterwards.
 */
import * as layout from '../addon/batch-store.js'
import { bytesOf, invalidData, varintBytes } from '../common/bytes.js'
import { headerPairsOf, invalidHeader, isPlainHeaders } from '../common/headers.js'
import { headerNameAt } from './header-names.js'

/** V8 folds a constant of this module into the code, and loads an imported one each time (benchmark `single`). */
const { BATCH, BODY_BYTES, DESCRIPTOR_INTS, HEADER_COUNT, KEY_LENGTH, START, TIMESTAMP, VALUE_LENGTH } = layout

/** `write` without its argument parsing. Node, Bun and Deno all have it. */
type TextBuffer = Buffer & { utf8Write(text: string, offset: number, maxBytes: number): number }

/** The partition of a record that has none yet. As a batch handle, it makes wire-core pass the record over. */
export const UNASSIGNED = -1

/** Up to this length a loop beats the call into the runtime (benchmark `single`, whose keys are this short). */
const SHORT_TEXT_LENGTH = 24
/** From this length a string is measured, in place of reserving three bytes for each of its units. */
const LONG_TEXT_LENGTH = 1 << 18
const MAX_SLAB_BYTES = 2 ** 31 - 1
const DESCRIPTOR_DOUBLES = DESCRIPTOR_INTS / 2
const DESCRIPTOR_BYTES = DESCRIPTOR_INTS * 4
const NULL_LENGTH = -1
const NOT_DATA = -2
const { hasOwnProperty } = Object.prototype

/** Few bytes are kept as Latin-1 text: a Buffer of their own would take more heap than they do. */
export type PackedRecords = Buffer | string
/** The scratch through which such text passes. */
const SMALL_PACK = Buffer.alloc(1024)

/** A record as it will be stored. */
export interface StoredFields {
  key: Buffer | null
  value: Buffer | null
  headers: [name: string, value: Buffer | null][]
  /** Null if none is chosen. */
  partition: number | null
  timestamp: number
}

export class RecordBuffer {
  bytes: TextBuffer
  /** A record's `BATCH` entry holds its partition until the record is appended, and its batch's handle after that. */
  descriptors: Int32Array
  sizeBytes = 0
  count = 0
  /** The records up to here are in batches, and outlast their call. */
  #keptCount = 0
  #keptBytes = 0
  #view: DataView
  #timestamps: Float64Array
  #headerCount = 0

  constructor(capacityBytes: number, capacityRecords: number) {
    this.bytes = Buffer.allocUnsafe(capacityBytes) as TextBuffer
    this.#view = viewOf(this.bytes)
    this.descriptors = new Int32Array(capacityRecords * DESCRIPTOR_INTS)
    this.#timestamps = new Float64Array(this.descriptors.buffer)
  }

  /** Throws if a field is not text, bytes or null. `dropUnkept` then undoes what was written. */
  add(key: unknown, value: unknown, headers: unknown, timestampMs: number, partition: number): void {
    const start = this.sizeBytes
    const keyLength = this.#write(key)
    if (keyLength === NOT_DATA) throw invalidData('A message key', key)
    const valueLength = this.#write(value)
    if (valueLength === NOT_DATA) throw invalidData('A message value', value)
    let bodyBytes = this.sizeBytes - start + varintBytes(keyLength) + varintBytes(valueLength)
    this.#headerCount = 0
    if (headers !== undefined && headers !== null) bodyBytes += this.#writeHeaders(headers)

    const at = this.count * DESCRIPTOR_INTS
    if (at === this.descriptors.length) this.#growDescriptors(this.count + 1)
    const { descriptors } = this
    descriptors[at + BATCH] = partition
    descriptors[at + START] = start
    descriptors[at + KEY_LENGTH] = keyLength
    descriptors[at + VALUE_LENGTH] = valueLength
    descriptors[at + HEADER_COUNT] = this.#headerCount
    descriptors[at + BODY_BYTES] = bodyBytes + varintBytes(this.#headerCount)
    this.#timestamps[this.count++ * DESCRIPTOR_DOUBLES + TIMESTAMP] = timestampMs
  }

  /** The record's partition until it is appended, and its batch's handle after that. */
  targetOf(record: number): number {
    return this.descriptors[record * DESCRIPTOR_INTS + BATCH]
  }

  /** Where the record's key begins in `bytes`. */
  startOf(record: number): number {
    return this.descriptors[record * DESCRIPTOR_INTS + START]
  }

  /** -1 for null, as is the value's. */
  keyLengthOf(record: number): number {
    return this.descriptors[record * DESCRIPTOR_INTS + KEY_LENGTH]
  }

  valueLengthOf(record: number): number {
    return this.descriptors[record * DESCRIPTOR_INTS + VALUE_LENGTH]
  }

  bodyBytesOf(record: number): number {
    return this.descriptors[record * DESCRIPTOR_INTS + BODY_BYTES]
  }

  setTarget(record: number, partitionOrHandle: number): void {
    this.descriptors[record * DESCRIPTOR_INTS + BATCH] = partitionOrHandle
  }

  timestampOf(record: number): number {
    return this.#timestamps[record * DESCRIPTOR_DOUBLES + TIMESTAMP]
  }

  copyOfKey(record: number): Buffer | null {
    return this.#copy(this.startOf(record), this.keyLengthOf(record))
  }

  copyOfValue(record: number): Buffer | null {
    const start = this.startOf(record) + Math.max(this.keyLengthOf(record), 0)
    return this.#copy(start, this.valueLengthOf(record))
  }

  /** Copies of all that a record holds. */
  read(record: number): StoredFields {
    const [key, value] = [this.copyOfKey(record), this.copyOfValue(record)]
    let at = this.startOf(record) + (key?.length ?? 0) + (value?.length ?? 0)
    const take = (): Buffer | null => {
      const bytes = this.#copy(at + 4, this.#view.getInt32(at, true))
      at += 4 + (bytes?.length ?? 0)
      return bytes
    }
    const headers: StoredFields['headers'] = []
    while (headers.length < this.descriptors[record * DESCRIPTOR_INTS + HEADER_COUNT])
      headers.push([String(take()), take()])
    const partition = this.targetOf(record)
    return {
      key,
      value,
      headers,
      partition: partition === UNASSIGNED ? null : partition,
      timestamp: this.timestampOf(record),
    }
  }

  /** Marks every record so far as appended to a batch, so that `dropUnkept` leaves it. */
  keep(): void {
    this.#keptCount = this.count
    this.#keptBytes = this.sizeBytes
  }

  dropUnkept(): void {
    this.count = this.#keptCount
    this.sizeBytes = this.#keptBytes
  }

  clear(): void {
    this.count = this.sizeBytes = this.#keptCount = this.#keptBytes = 0
  }

  /** How many bytes `pack` copies for these records. */
  packedBytes(from: number, count: number): number {
    const end = from + count === this.count ? this.sizeBytes : this.startOf(from + count)
    return count * DESCRIPTOR_BYTES + end - this.startOf(from)
  }

  /** A copy of these records, descriptors first, for a call that has to wait. */
  pack(from: number, count: number): PackedRecords {
    const sizeBytes = this.packedBytes(from, count)
    const isSmall = sizeBytes <= SMALL_PACK.length
    const target = isSmall ? SMALL_PACK : Buffer.allocUnsafeSlow(sizeBytes)
    const describedBytes = count * DESCRIPTOR_BYTES
    const start = this.startOf(from)
    target.set(new Uint8Array(this.descriptors.buffer, from * DESCRIPTOR_BYTES, describedBytes))
    this.bytes.copy(target, describedBytes, start, start + sizeBytes - describedBytes)
    return isSmall ? target.toString('latin1', 0, sizeBytes) : target
  }

  /** Adds the `count` records that `pack` copied. */
  unpack(records: PackedRecords, count: number): void {
    const packed = typeof records === 'string' ? SMALL_PACK.subarray(0, SMALL_PACK.write(records, 'latin1')) : records
    const describedBytes = count * DESCRIPTOR_BYTES
    const from = this.count
    this.#reserve(packed.length - describedBytes)
    if ((from + count) * DESCRIPTOR_INTS > this.descriptors.length) this.#growDescriptors(from + count)
    packed.copy(new Uint8Array(this.descriptors.buffer), from * DESCRIPTOR_BYTES, 0, describedBytes)
    const shift = this.sizeBytes - this.startOf(from)
    for (; this.count < from + count; this.count++) this.descriptors[this.count * DESCRIPTOR_INTS + START] += shift
    this.sizeBytes += packed.copy(this.bytes, this.sizeBytes, describedBytes)
  }

  #copy(start: number, length: number): Buffer | null {
    if (length === NULL_LENGTH) return null
    const copy = Buffer.allocUnsafe(length)
    const { bytes } = this
    if (length > SHORT_TEXT_LENGTH) bytes.copy(copy, 0, start, start + length)
    else for (let i = 0; i < length; i++) copy[i] = bytes[start + i]
    return copy
  }

  /** Returns the length written, `NULL_LENGTH` or `NOT_DATA`. */
  #write(data: unknown): number {
    if (typeof data === 'string') return this.#writeText(data)
    if (data === null || data === undefined) return NULL_LENGTH
    const bytes = data instanceof Uint8Array ? data : bytesOf(data)
    if (bytes === null) return NOT_DATA
    const { length } = bytes
    this.#reserve(length)
    this.bytes.set(bytes, this.sizeBytes)
    this.sizeBytes += length
    return length
  }

  #writeText(text: string): number {
    const { length } = text
    const maxBytes = length < LONG_TEXT_LENGTH ? length * 3 : Buffer.byteLength(text)
    this.#reserve(maxBytes)
    const start = this.sizeBytes
    const isWritten = length <= SHORT_TEXT_LENGTH && writeAscii(this.#view, start, text)
    const written = isWritten ? length : this.bytes.utf8Write(text, start, maxBytes)
    this.sizeBytes = start + written
    return written
  }

  /** Returns their encoded size. */
  #writeHeaders(headers: unknown): number {
    let encodedBytes = 0
    if (!isPlainHeaders(headers)) {
      for (const [name, value] of headerPairsOf(headers)) encodedBytes += this.#writeValues(name, value)
      return encodedBytes
    }
    // V8 compiles this form of the loop into plain loads, with no array of names (benchmark `headers`).
    for (const name in headers) {
      if (hasOwnProperty.call(headers, name)) encodedBytes += this.#writeValues(name, headers[name])
    }
    return encodedBytes
  }

  /** An array repeats its header. */
  #writeValues(name: string, value: unknown): number {
    if (!Array.isArray(value)) return this.#writeHeader(name, value)
    let encodedBytes = 0
    for (const element of value) encodedBytes += this.#writeHeader(name, element)
    return encodedBytes
  }

  #writeHeader(name: string, value: unknown): number {
    if (value === undefined) return 0
    const nameBytes = this.#writeName(name)
    this.#reserve(4)
    const at = this.sizeBytes
    this.sizeBytes += 4
    const length = this.#write(value)
    if (length === NOT_DATA) throw invalidHeader(name, value)
    this.#view.setInt32(at, length, true)
    this.#headerCount++
    return nameBytes + varintBytes(length) + Math.max(length, 0)
  }

  /** Copies the name and its length a word at a time. The last word may run over, into what is written next. */
  #writeName(name: string): number {
    const { words, sizeBytes } = headerNameAt(this.#headerCount, name)
    this.#reserve(4 * words.length)
    const view = this.#view
    for (let i = 0, at = this.sizeBytes; i < words.length; i++, at += 4) view.setInt32(at, words[i], true)
    this.sizeBytes += 4 + sizeBytes
    return varintBytes(sizeBytes) + sizeBytes
  }

  #reserve(moreBytes: number): void {
    if (this.sizeBytes + moreBytes > this.bytes.length) this.#growBytes(this.sizeBytes + moreBytes)
  }

  #growBytes(neededBytes: number): void {
    if (neededBytes > MAX_SLAB_BYTES) throw new RangeError('The messages of one call must total less than 2 GiB')
    const grown = Buffer.allocUnsafe(Math.min(Math.max(neededBytes, this.bytes.length * 2), MAX_SLAB_BYTES))
    this.bytes.copy(grown, 0, 0, this.sizeBytes)
    this.bytes = grown as TextBuffer
    this.#view = viewOf(grown)
  }

  #growDescriptors(neededRecords: number): void {
    const grown = new Int32Array(Math.max(neededRecords * DESCRIPTOR_INTS, this.descriptors.length * 2))
    grown.set(this.descriptors)
    this.descriptors = grown
    this.#timestamps = new Float64Array(grown.buffer)
  }
}

/** Four characters to a store. Returns false if the text is not ASCII, and has then written rubbish. */
function writeAscii(view: DataView, start: number, text: string): boolean {
  const { length } = text
  let allBits = 0
  let i = 0
  for (; i + 4 <= length; i += 4) {
    const low = text.charCodeAt(i) | (text.charCodeAt(i + 2) << 16)
    const high = text.charCodeAt(i + 1) | (text.charCodeAt(i + 3) << 16)
    allBits |= low | high
    view.setInt32(start + i, low | (high << 8), true)
  }
  for (; i < length; i++) {
    const unit = text.charCodeAt(i)
    allBits |= unit
    view.setUint8(start + i, unit)
  }
  return (allBits & ~0x007f007f) === 0
}

function viewOf({ buffer, byteOffset, length }: Buffer): DataView {
  return new DataView(buffer, byteOffset, length)
}
