/** What a SASL mechanism is given, and how it reports a refusal. */
import { KafkaJSProtocolError, KafkaJSSASLAuthenticationError } from '../../common/errors.js'

/** The user's `sasl` object, unchecked. */
export type Credentials = Readonly<Record<string, unknown>>

/** One round: sends the client's bytes and resolves to the broker's. A refusal rejects with a KafkaJSProtocolError. */
export type Exchange = (bytes: Buffer) => Promise<Buffer>

export type Mechanism = (credentials: Credentials, exchange: Exchange) => Promise<void>

/** Blanking a short secret out of ordinary words, as "password" would be, gives it away. */
const MIN_REDACTED_LENGTH = 9
const MAX_QUOTED_LENGTH = 1000

/** A broker's text can be as long as a reply, and errors are logged at every attempt. */
export const shortened = (text: string): string =>
  text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text

/** `reason` may be the broker's own text, which could quote what it was sent. */
export function authenticationFailed(label: string, reason: string, secrets: string[] = []): Error {
  for (const secret of secrets) if (secret.length >= MIN_REDACTED_LENGTH) reason = reason.replaceAll(secret, '[secret]')
  return new KafkaJSSASLAuthenticationError(`SASL ${label} authentication failed: ${shortened(reason)}`)
}

/** KafkaJS's words, and which field is at fault. Only a value's type is named, since the value may be the secret. */
export function invalidLogin(prefix: string, credentials: Credentials, field: 'username' | 'password'): Error {
  const value = credentials[field]
  const problem = value == null ? `${value}: is its environment variable set?` : `of type ${typeof value}, not a string`
  return new KafkaJSSASLAuthenticationError(`${prefix}: Invalid username or password. sasl.${field} is ${problem}`)
}

/** An exchange that reports a refusal in KafkaJS's words. A lost connection stays what it is, and is retried. */
export function labelled(exchange: Exchange, label: string, secrets: string[]): Exchange {
  return (bytes) =>
    exchange(bytes).catch((error: unknown) => {
      throw error instanceof KafkaJSProtocolError ? authenticationFailed(label, error.message, secrets) : error
    })
}
