/** Reads Kafka's primitive types. Every length and count is checked against what remains before it is used. */

/** The bytes are not the message that they should be. */
export class MalformedMessageError extends Error {
  override name = 'MalformedMessageError'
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
    const high = this.int32()
    const low = this.int32()
    // Most of a Produce reply's are one of these, and a literal is not allocated.
    if (high === low && (low === 0 || low === -1)) return low === 0 ? 0n : -1n
    // Most others fit in 32 bits, and need no BigInt arithmetic.
    return high === low >> 31 ? BigInt(low) : (BigInt(high) << 32n) | BigInt(low >>> 0)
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

  text(sizeBytes: number, encoding: 'utf8' | 'hex'): string {
    return this.#buffer.toString(encoding, this.skip(sizeBytes), this.#offset)
  }

  /** A view, not a copy. */
  bytes(sizeBytes: number): Buffer {
    return this.#buffer.subarray(this.skip(sizeBytes), this.#offset)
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
