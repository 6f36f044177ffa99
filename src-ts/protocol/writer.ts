/**
 * Writes Kafka's primitive types into a list of chunks. Chunks are cut from a slab that is filled once and then left to
 * the garbage collector, so a chunk never changes, however long a socket holds it.
 */
import { hexByteAt, UUID_BYTES } from './reader.js'

/** Below this, copying bytes costs less than handing the socket one more chunk. */
export const INLINE_BYTES = 2048

/** Names are short and nearly always ASCII, for which a loop costs less than a call into the runtime. */
export function utf8BytesOf(text: string): number {
  for (let i = 0; i < text.length; i++) if (text.charCodeAt(i) >= 0x80) return Buffer.byteLength(text)
  return text.length
}

export class Writer {
  readonly #slabBytes: number
  #slab = Buffer.alloc(0)
  /** Where the chunk being written begins in the slab. */
  #start = 0
  #offset = 0
  /** Null until there is one: most frames are one chunk, and an empty array grows to hold 17. */
  #chunks: Buffer[] | null = null
  #chunkedBytes = 0

  constructor(slabBytes: number) {
    this.#slabBytes = slabBytes
  }

  get sizeBytes(): number {
    return this.#chunkedBytes + this.#offset - this.#start
  }

  int8(value: number): void {
    this.#reserve(1)
    this.#offset = this.#slab.writeInt8(value, this.#offset)
  }

  int16(value: number): void {
    this.#reserve(2)
    this.#offset = this.#slab.writeInt16BE(value, this.#offset)
  }

  int32(value: number): void {
    this.#reserve(4)
    this.#offset = this.#slab.writeInt32BE(value, this.#offset)
  }

  int64(value: bigint): void {
    this.#reserve(8)
    this.#offset = this.#slab.writeBigInt64BE(value, this.#offset)
  }

  unsignedVarint(value: number): void {
    this.#reserve(5)
    for (; value >= 0x80; value >>>= 7) this.#slab[this.#offset++] = (value & 0x7f) | 0x80
    this.#slab[this.#offset++] = value
  }

  /** `sizeBytes` is the encoded size, which the caller has already needed for the length prefix. */
  text(value: string, sizeBytes: number): void {
    this.#reserve(sizeBytes)
    if (sizeBytes !== value.length) this.#offset += this.#slab.write(value, this.#offset)
    else for (let i = 0; i < sizeBytes; i++) this.#slab[this.#offset++] = value.charCodeAt(i)
  }

  /** 32 lower-case hex digits. */
  uuid(value: string): void {
    if (value.length !== 2 * UUID_BYTES) throw new RangeError(`A UUID has 32 digits, not ${value.length}`)
    this.#reserve(UUID_BYTES)
    for (let i = 0; i < UUID_BYTES; i++) this.#slab[this.#offset++] = hexByteAt(value, i)
  }

  /** Large values are not copied: they become chunks themselves, and must not change until they have been sent. */
  bytes(value: Buffer): void {
    if (value.length < INLINE_BYTES) {
      this.#reserve(value.length)
      this.#slab.set(value, this.#offset)
      this.#offset += value.length
    } else {
      this.#cut()
      this.#add(value)
    }
  }

  /** Returns what was written since the last call. */
  take(): Buffer[] {
    this.#cut()
    const chunks = this.#chunks ?? []
    this.#chunks = null
    this.#chunkedBytes = 0
    return chunks
  }

  #reserve(sizeBytes: number): void {
    if (this.#offset + sizeBytes <= this.#slab.length) return
    this.#cut()
    this.#slab = Buffer.allocUnsafeSlow(Math.max(sizeBytes, this.#slabBytes))
    this.#start = this.#offset = 0
  }

  #cut(): void {
    if (this.#offset === this.#start) return
    this.#add(this.#slab.subarray(this.#start, this.#offset))
    this.#start = this.#offset
  }

  #add(chunk: Buffer): void {
    if (this.#chunks === null) this.#chunks = [chunk]
    else this.#chunks.push(chunk)
    this.#chunkedBytes += chunk.length
  }
}
