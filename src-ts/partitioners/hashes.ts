/** The hashes that other clients place keys by. Each reads its bytes where they lie and returns 31 or 32 bits, unsigned. */

export type KeyHash = (bytes: Uint8Array, start: number, length: number) => number

const SEED = 0x9747b28c | 0
const MULTIPLIER = 0x5bd1e995

function wordAt(bytes: Uint8Array, at: number): number {
  return bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24)
}

/** The last one to three bytes as a little-endian word, padded with zeros. */
function tailAt(bytes: Uint8Array, at: number, count: number): number {
  let word = bytes[at]
  if (count > 1) word |= bytes[at + 1] << 8
  if (count > 2) word |= bytes[at + 2] << 16
  return word
}

/** Java's. */
export function murmur2(bytes: Uint8Array, start: number, length: number): number {
  const tailStart = start + (length & ~3)
  let hash = SEED ^ length
  for (let at = start; at < tailStart; at += 4) {
    const word = Math.imul(wordAt(bytes, at), MULTIPLIER)
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER)
  }
  if ((length & 3) !== 0) hash = Math.imul(hash ^ tailAt(bytes, tailStart, length & 3), MULTIPLIER)
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER)
  return (hash ^ (hash >>> 15)) & 0x7fffffff
}

/** Rounds to 53 bits before it wraps, so it is not `Math.imul`. */
function roundedProduct(factor: number): number {
  return (factor * MULTIPLIER) | 0
}

function legacyMix(hash: number, word: number): number {
  const scrambled = roundedProduct(word)
  return roundedProduct(hash) ^ roundedProduct(scrambled ^ (scrambled >>> 24))
}

/** KafkaJS's before 2.0: murmur2 with floating-point products, and with the last partial word mixed in twice. */
export function legacyMurmur2(bytes: Uint8Array, start: number, length: number): number {
  const tailStart = start + (length & ~3)
  let hash = SEED ^ length
  for (let at = start; at < tailStart; at += 4) hash = legacyMix(hash, wordAt(bytes, at))
  if ((length & 3) !== 0) {
    const tail = tailAt(bytes, tailStart, length & 3)
    hash = roundedProduct(legacyMix(hash, tail) ^ tail)
  }
  hash = roundedProduct(hash ^ (hash >>> 13))
  return (hash ^ (hash >>> 15)) & 0x7fffffff
}

const CRC32_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let remainder = byte
  for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0)
  return remainder
})

/** librdkafka's, which is zlib's. `zlib.crc32` would need a view per key, and Node 20.15. */
export function crc32(bytes: Uint8Array, start: number, length: number): number {
  let remainder = -1
  for (let at = start; at < start + length; at++) {
    remainder = CRC32_TABLE[(remainder ^ bytes[at]) & 0xff] ^ (remainder >>> 8)
  }
  return ~remainder >>> 0
}

/** librdkafka's FNV-1a, which follows Sarama in taking the absolute value of the signed hash. */
export function fnv1a(bytes: Uint8Array, start: number, length: number): number {
  let hash = 0x811c9dc5 | 0
  for (let at = start; at < start + length; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193)
  return Math.abs(hash)
}
