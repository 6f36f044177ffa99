/** Which mechanism a `sasl` option asks for. */
import type { Logger } from '../../../index.js'
import { KafkaJSSASLAuthenticationError } from '../../common/errors.js'
import type { Credentials, Mechanism } from './mechanism.js'
import { oauthBearer } from './oauthbearer.js'
import { aws, plain } from './plain.js'
import { provided } from './provider.js'
import { scram } from './scram.js'

const BUILT_IN = new Map<string, Mechanism>([
  ['PLAIN', plain],
  ['SCRAM-SHA-256', scram('sha256')],
  ['SCRAM-SHA-512', scram('sha512')],
  ['OAUTHBEARER', oauthBearer],
  ['AWS', aws],
])

/** `context` is for the user's own `authenticationProvider`, which takes the place of a built-in mechanism. */
export function chooseMechanism(
  credentials: Credentials,
  context: { host: string; port: number; logger: Logger },
): Mechanism {
  const name = String(credentials.mechanism).toUpperCase()
  const mechanism = credentials.authenticationProvider ? provided(context) : BUILT_IN.get(name)
  if (mechanism) return mechanism
  const advice = name === 'GSSAPI' ? 'use kerberos() from kafkawire/auth' : 'give an authenticationProvider'
  throw new KafkaJSSASLAuthenticationError(`SASL ${name} mechanism is not built in: ${advice}`)
}
