/** Copies of what a caller gave, for a call that needs more than its staged bytes later on, and the size of such copies. */
import { isDeepStrictEqual } from 'node:util'
import { isDataView } from 'node:util/types'
import { bytesOf } from '../common/bytes.js'
import { headerValuesOf, type HeaderValues } from '../common/headers.js'
import { copyMessage, type UserMessage } from '../common/message-copy.js'

/** The heap of one header, and of one Buffer, beside their bytes. */
const HEADER_HEAP_BYTES = 96
const BUFFER_HEAP_BYTES = 256
/** The heap of a message that is kept for a partitioner, and of its copy, beside their bytes. */
const MESSAGE_HEAP_BYTES = 1024

/** Bytes are copied, into the same kind of array. Any other object stays the caller's. */
export function captureData(data: unknown): unknown {
  const bytes = typeof data === 'object' ? bytesOf(data) : null
  if (bytes === null) return data
  if (isDataView(data)) return new DataView(new Uint8Array(bytes).buffer)
  if (!Buffer.isBuffer(data)) return (data as Uint8Array | ArrayBuffer).slice(0)
  // Not `Buffer.from`, whose small copies each keep 8 KB of Node's shared pool alive.
  const copy = Buffer.alloc(bytes.length)
  copy.set(bytes)
  return copy
}

/** Replaces the bytes among these values by copies. */
export function captureHeaderValues(headers: HeaderValues): HeaderValues {
  for (const name in headers) {
    const value = headers[name]
    if (typeof value === 'object' && Object.hasOwn(headers, name))
      headers[name] = Array.isArray(value) ? value.map(captureData) : captureData(value)
  }
  return headers
}

export function captureHeaders(headers: unknown): unknown {
  if (typeof headers !== 'object' || headers === null) return headers
  return captureHeaderValues({ ...headerValuesOf(headers) })
}

/** What keeping this text or these bytes holds. Any other object has no size that can be known. */
export function heldBytesOf(data: unknown): number {
  if (typeof data === 'string') return data.length
  const bytes = bytesOf(data)
  return bytes === null ? 0 : BUFFER_HEAP_BYTES + bytes.length
}

export function heldBytesOfHeaders(headers: object): number {
  let bytes = 0
  for (const value of Object.values(headers)) {
    if (!Array.isArray(value)) bytes += HEADER_HEAP_BYTES + heldBytesOf(value)
    else for (const each of value) bytes += HEADER_HEAP_BYTES + heldBytesOf(each)
  }
  return bytes
}

function captureMessage(message: UserMessage): UserMessage {
  const copy = copyMessage(message)
  copy.key &&= captureData(copy.key)
  copy.value &&= captureData(copy.value)
  copy.headers &&= captureHeaders(copy.headers)
  return copy
}

/** The slabs of Node's shared pool that a call has been charged for. */
const countedSlabs = new WeakSet<ArrayBufferLike>()

/** A small Buffer keeps its whole slab alive. The first call that keeps a slab is charged for it. */
function slabBytesOf(data: unknown): number {
  if (!Buffer.isBuffer(data) || data.buffer.byteLength !== Buffer.poolSize || countedSlabs.has(data.buffer)) return 0
  countedSlabs.add(data.buffer)
  return Buffer.poolSize
}

/** A call's messages for one topic, kept for a custom partitioner that runs later. */
export class CapturedMessages {
  readonly heapBytes: number = 0
  readonly #originals: UserMessage[]
  readonly #copies: UserMessage[]

  constructor(messages: readonly UserMessage[]) {
    this.#originals = [...messages]
    this.#copies = messages.map(captureMessage)
    for (const { key, value } of messages) this.heapBytes += MESSAGE_HEAP_BYTES + slabBytesOf(key) + slabBytesOf(value)
  }

  /** The partitioner is given the caller's own object, unless that has been changed since the call. */
  restore(): UserMessage[] {
    return this.#copies.map((copy, i) => (isUnchanged(this.#originals[i], copy) ? this.#originals[i] : copy))
  }
}

function isUnchanged(original: UserMessage, copy: UserMessage): boolean {
  try {
    return isDeepStrictEqual(captureMessage(original), copy)
  } catch {
    // A buffer that was transferred, or a getter that now throws.
    return false
  }
}
