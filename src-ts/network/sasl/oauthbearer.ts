/** OAUTHBEARER (RFC 7628), with Kafka's extensions (KIP-342). */
import { KafkaJSProtocolError, KafkaJSSASLAuthenticationError } from '../../common/errors.js'
import { authenticationFailed, type Mechanism } from './mechanism.js'
import { saslName } from './scram.js'

const LABEL = 'OAUTHBEARER'
const SEPARATOR = '\x01'

type Token = { value?: unknown; extensions?: object | null; onRefused?: unknown } | null | undefined

export const oauthBearer: Mechanism = async (credentials, exchange) => {
  const invalid = (problem: string): Error => new KafkaJSSASLAuthenticationError(`SASL ${LABEL}: ${problem}`)
  if (typeof credentials.oauthBearerProvider !== 'function') throw invalid('Missing OAuth bearer token provider')
  const { value, extensions, onRefused } = ((await credentials.oauthBearerProvider()) as Token) ?? {}
  if (typeof value !== 'string' || !value || value.includes(SEPARATOR)) throw invalid('Invalid OAuth bearer token')

  const pairs = Object.entries(extensions ?? {}).map(([key, text]) => {
    const pair = `${key}=${text}`
    if (/^[a-z]+$/i.test(key) && key !== 'auth' && !pair.includes(SEPARATOR)) return pair
    throw invalid(`Invalid extension "${key}": a name is letters only and not "auth", and a value has no 0x01 byte`)
  })
  const { authorizationIdentity } = credentials
  const header = `n,${authorizationIdentity ? `a=${saslName(String(authorizationIdentity))}` : ''},`
  const message = [header, `auth=Bearer ${value}`, ...pairs, SEPARATOR].join(SEPARATOR)

  const refused = (reason: string): Error => {
    if (typeof onRefused === 'function') onRefused()
    return authenticationFailed(LABEL, reason, [value])
  }
  const complaint = await exchange(Buffer.from(message)).catch((error: unknown) => {
    throw error instanceof KafkaJSProtocolError ? refused(error.message) : error
  })
  if (complaint.length === 0) return
  // The broker waits for its complaint to be acknowledged, and then refuses or hangs up.
  await exchange(Buffer.from(SEPARATOR)).catch(() => {})
  throw refused(complaint.toString())
}
