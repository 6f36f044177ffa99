/** Runs a user's `authenticationProvider`, whose bytes carry a 4-byte length in both directions, as in KafkaJS. */
import type { Logger } from '../../../index.js'
import { KafkaJSSASLAuthenticationError } from '../../common/errors.js'
import { LENGTH_BYTES, withLength } from '../../common/sasl-rounds.js'
import type { Mechanism } from './mechanism.js'

interface Round {
  request: { encode(): Uint8Array | Promise<Uint8Array> }
  response?: { decode(raw: Buffer): unknown; parse(decoded: unknown): unknown }
}

type Provider = (context: object) => { authenticate(): unknown }

export function provided(context: { host: string; port: number; logger: Logger }): Mechanism {
  return async (credentials, exchange) => {
    const saslAuthenticate = async ({ request, response }: Round): Promise<unknown> => {
      const reply = await exchange(withoutLength(await request.encode()))
      if (!response) return undefined
      return response.parse(await response.decode(withLength(reply)))
    }
    await (credentials.authenticationProvider as Provider)({ ...context, saslAuthenticate }).authenticate()
  }
}

function withoutLength(encoded: Uint8Array): Buffer {
  const bytes = ArrayBuffer.isView(encoded) ? Buffer.from(encoded) : Buffer.alloc(0)
  const length = bytes.length >= LENGTH_BYTES ? bytes.readInt32BE() : -1
  if (length < 0 || length > bytes.length - LENGTH_BYTES) {
    throw new KafkaJSSASLAuthenticationError(
      'SASL authenticationProvider: request.encode() must give a Buffer that starts with its 4-byte big-endian length',
    )
  }
  return bytes.subarray(LENGTH_BYTES, LENGTH_BYTES + length)
}
