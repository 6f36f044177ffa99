/** Reads Kafka's primitive types. Every length and count is checked against what remains before it is used. */

/** The bytes are not the message that they should be. */
export class MalformedMessageError extends Error {
  override name = 'MalformedMessageError'
}

/** A bigint only beyond 2^52 either way, so that a count of records can be added to a number without rounding. */
export type Int64 = number | bigint

export const UUID_BYTES = 16

/** The byte with this index, in text of lower-case hex digits. */
export function hexByteAt(text: string, index: number): number {
  const high = text.charCodeAt(2 * index)
  const low = text.charCodeAt(2 * index + 1)
  // The low four bits of a letter's code are 9 less than its value.
  return (((high & 15) + 9 * (high >> 6)) << 4) | ((low & 15) + 9 * (low >> 6))
}

export class Reader {
  readonly #buffer: Buffer
  #offset = 0
  #entriesLeft: number

  /** An entry is a struct or a string in an array. A few bytes of one can take hundreds on the heap. */
  constructor(buffer: Buffer, maxEntries = Infinity) {
    this.#buffer = buffer
    this.#entriesLeft = maxEntries
  }

  get remaining(): number {
    return this.#buffer.length - this.#offset
  }

  int8(): number {
    return (this.#buffer[this.skip(1)] << 24) >> 24
  }

  int16(): number {
    const at = this.skip(2)
    return ((this.#buffer[at] << 24) >> 16) | this.#buffer[at + 1]
  }

  int32(): number {
    const at = this.skip(4)
    const buffer = this.#buffer
    return (buffer[at] << 24) | (buffer[at + 1] << 16) | (buffer[at + 2] << 8) | buffer[at + 3]
  }

  int64(): bigint {
    return this.#buffer.readBigInt64BE(this.skip(8))
  }

  safeInt64(): Int64 {
    const high = this.int32()
    const low = this.int32()
    if (high === low >> 31) return low
    return Math.abs(high) < 2 ** 20 ? high * 2 ** 32 + (low >>> 0) : this.#buffer.readBigInt64BE(this.#offset - 8)
  }

  unsignedVarint(): number {
    let value = 0
    for (let scale = 1; scale <= 2 ** 28; scale *= 128) {
      const byte = this.#buffer[this.skip(1)]
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value
    }
    throw this.malformed('a varint is longer than 5 bytes')
  }

  text(sizeBytes: number): string {
    return this.#buffer.toString('utf8', this.skip(sizeBytes), this.#offset)
  }

  /** As 32 hex digits. If it is the `likely` one, no text is made. */
  uuid(likely: string): string {
    const at = this.skip(UUID_BYTES)
    for (let i = 0; i < UUID_BYTES; i++)
      if (this.#buffer[at + i] !== hexByteAt(likely, i)) return this.#buffer.toString('hex', at, this.#offset)
    return likely
  }

  /** A view, not a copy. */
  bytes(sizeBytes: number): Buffer {
    return this.#buffer.subarray(this.skip(sizeBytes), this.#offset)
  }

  /** Throws unless a length or a count that the message gives could fit in what remains of it. */
  checkLength(length: number): void {
    if (length < 0 || length > this.remaining)
      throw this.malformed(`a length of ${length} is given and ${this.remaining} bytes remain`)
  }

  /** Called before an array of so many entries is read. */
  expectEntries(count: number): void {
    if (count > this.#entriesLeft)
      throw this.malformed(`a list of ${count} entries is more than the request could need`)
    this.#entriesLeft -= count
  }

  /** Reads a value from the next bytes, and moves past all of them. */
  within<T>(sizeBytes: number, read: (reader: Reader) => T): T {
    const inner = new Reader(this.bytes(sizeBytes), this.#entriesLeft)
    const value = read(inner)
    this.#entriesLeft = inner.#entriesLeft
    return value
  }

  skipTaggedFields(): void {
    for (let count = this.unsignedVarint(); count > 0; count--) {
      this.unsignedVarint()
      this.skip(this.unsignedVarint())
    }
  }

  /** Moves past these bytes if they come next, and returns whether they did. */
  skipIf(expected: readonly number[]): boolean {
    for (let i = 0; i < expected.length; i++) if (this.#buffer[this.#offset + i] !== expected[i]) return false
    this.#offset += expected.length
    return true
  }

  /** Moves on, and returns where the skipped bytes begin. */
  skip(sizeBytes: number): number {
    const at = this.#offset
    if (sizeBytes < 0 || sizeBytes > this.#buffer.length - at) {
      throw this.malformed(`a field needs ${sizeBytes} bytes and ${this.remaining} remain`)
    }
    this.#offset = at + sizeBytes
    return at
  }

  malformed(problem: string): MalformedMessageError {
    return new MalformedMessageError(`${problem} (at byte ${this.#offset} of ${this.#buffer.length})`)
  }
}
