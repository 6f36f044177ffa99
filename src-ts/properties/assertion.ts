/** Java's and librdkafka's `sasl.oauthbearer.assertion.` settings (KIP-1139). */
import type { Assertion, SignedAssertion } from '../../types/auth.js'
import { withoutUndefined, type Source } from './source.js'

export const ASSERTION = 'sasl.oauthbearer.assertion.'

/** Undefined if the settings give neither an assertion nor a key. A file wins over a key, as in Java. */
export function readAssertion(source: Source): Assertion | undefined {
  const text = (name: string): string | undefined => source.text(ASSERTION + name)
  const signed: SignedAssertion = {
    privateKey: text('private.key.pem'),
    privateKeyFile: text('private.key.file'),
    passphrase: source.raw(`${ASSERTION}private.key.passphrase`),
    algorithm: source.choice(`${ASSERTION}algorithm`, { RS256: 'RS256', ES256: 'ES256' } as const),
    claims: withoutUndefined({ iss: text('claim.iss'), sub: text('claim.sub'), aud: text('claim.aud') }),
    templateFile: source.text([`${ASSERTION}template.file`, `${ASSERTION}jwt.template.file`]),
    lifetimeSeconds: source.integer(`${ASSERTION}claim.exp.seconds`, 1),
    backdateSeconds: source.integer(`${ASSERTION}claim.nbf.seconds`),
  }
  // Every assertion has a `jti`: some issuers demand one, and RFC 7523 lets none refuse it.
  source.boolean(`${ASSERTION}claim.jti.include`)
  const file = text('file')
  if (file !== undefined) return { file }
  if (signed.privateKey ?? signed.privateKeyFile) return signed
  if (text('claim.iss')) source.refuse(`${ASSERTION}private.key.file`, 'is missing or empty')
  return undefined
}
