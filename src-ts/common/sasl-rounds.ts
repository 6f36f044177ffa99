/** SASL rounds as KafkaJS's `authenticationProvider` makes them: the bytes each way start with their length. */
import type { AuthenticationProviderArgs } from '../../index.js'

export const LENGTH_BYTES = 4

export function withLength(bytes: Buffer): Buffer {
  const framed = Buffer.concat([Buffer.alloc(LENGTH_BYTES), bytes])
  framed.writeInt32BE(bytes.length)
  return framed
}

/** A function that sends the client's bare bytes and resolves to the broker's. */
export function exchangeOver(saslAuthenticate: AuthenticationProviderArgs['saslAuthenticate']) {
  const response = { decode: (raw: Buffer) => raw.subarray(LENGTH_BYTES), parse: (bytes: Buffer) => bytes }
  return async (bytes: Buffer) =>
    (await saslAuthenticate({ request: { encode: () => withLength(bytes) }, response })) as Buffer
}
