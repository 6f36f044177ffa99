/** Kerberos, as SASL's GSSAPI mechanism (RFC 4752). Kafka uses it for the login alone, and leaves privacy to TLS. */
import { accessSync, constants } from 'node:fs'
import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import type { KerberosOptions, KerberosSasl } from '../../types/auth.js'
import { KafkaJSError, KafkaJSProtocolError, KafkaJSSASLAuthenticationError, messageOf } from '../common/errors.js'
import { exchangeOver } from '../common/sasl-rounds.js'
import { Arguments } from './arguments.js'
import { CHILD_MARK, GssProcess, type GssCall } from './gss-process.js'

const LIBRARY = 'kerberos'
/** The library's number for Kerberos V5, as opposed to SPNEGO. */
const KERBEROS_V5 = 9
/** GSS-API's flags for mutual authentication, sequence checks and integrity. */
const FLAGS = 2 | 8 | 32
/** The bit for "no security layer", in the first of the four bytes that each side ends with. */
const NO_LAYER = 1
/** Kerberos needs one round before the last, so this only stops a peer that never finishes. */
const MAX_ROUNDS = 5
/** MIT's and Heimdal's words for a KDC that is down. */
const KDC_DOWN = /Cannot contact any KDC|Cannot resolve network address|unable to reach any KDC/i

/** The package is only located here, and is loaded by the child process. Bundlers do not follow this. */
function locateLibrary(given: Arguments<KerberosOptions>): string {
  try {
    return createRequire(__filename).resolve(LIBRARY)
  } catch {
    return given.refuse(`the package ${LIBRARY} is not installed. Run \`npm install ${LIBRARY}\``)
  }
}

/** With a client keytab the library gets tickets by itself, and new ones before they expire. */
function environmentFor(given: Arguments<KerberosOptions>): NodeJS.ProcessEnv {
  const [keytab, ticketCache] = [given.text('keytab'), given.text('ticketCache')]
  if (keytab && ticketCache) given.refuse('give only one of "keytab" and "ticketCache"')
  if ((keytab || ticketCache) && process.platform === 'win32') {
    given.refuse('Windows signs in as the account that runs the process, and takes no keytab or ticket cache')
  }
  if (!keytab) return ticketCache ? { KRB5CCNAME: ticketCache } : {}
  const path = resolve(keytab.replace(/^FILE:/i, ''))
  try {
    accessSync(path, constants.R_OK)
  } catch (error) {
    given.refuse(`"keytab" must be the path of a file that can be read (${(error as NodeJS.ErrnoException).code})`)
  }
  // The tickets stay in memory, and leave the user's own cache alone.
  return { KRB5_CLIENT_KTNAME: `FILE:${path}`, KRB5CCNAME: 'MEMORY:kafkawire' }
}

async function logIn(call: GssCall, exchange: (bytes: Buffer) => Promise<Buffer>): Promise<void> {
  const round = async (token: string) => (await exchange(Buffer.from(token, 'base64'))).toString('base64')
  let challenge = ''
  for (let rounds = 0, isComplete = false; !isComplete; rounds++) {
    if (rounds === MAX_ROUNDS) throw new Error('the broker does not finish the exchange')
    const step = await call('step', challenge)
    isComplete = step.isComplete
    challenge = await round(step.token)
  }
  const offer = Buffer.from((await call('unwrap', challenge)).token, 'base64')
  if (offer.length !== 4 || !(offer[0] & NO_LAYER)) throw new Error('the broker demands a SASL security layer')
  await round((await call('wrap', Buffer.of(NO_LAYER, 0, 0, 0).toString('base64'), {})).token)
}

/** A lost connection stays what it is, and is retried. */
function loginError(error: unknown, service: string, hasKeytab: boolean): unknown {
  if (error instanceof KafkaJSError && !(error instanceof KafkaJSProtocolError)) return error
  const reason = messageOf(error)
    .split('\n')[0]
    .replace(/^Unspecified GSS failure[^:]*: /, '')
  const message = `SASL GSSAPI authentication failed for ${service}: ${reason}`
  // The library keeps quiet about why it could not replace a keytab's ticket, and goes on with the old ticket.
  if (hasKeytab && /Ticket expired/i.test(reason)) {
    return new KafkaJSError(`${message}, and the keytab got no new one. Check the KDC and the keytab`, {
      retriable: true,
    })
  }
  return KDC_DOWN.test(reason)
    ? new KafkaJSError(message, { retriable: true })
    : new KafkaJSSASLAuthenticationError(message)
}

export function kerberos(options?: KerberosOptions): KerberosSasl {
  const given = new Arguments('kerberos', options)
  given.allowOnly(['principal', 'keytab', 'ticketCache', 'serviceName', 'timeoutMs'])
  if (process.env[CHILD_MARK]) given.refuse('a single-file executable cannot run the Kerberos library')
  const [principal, serviceName] = [given.text('principal'), given.text('serviceName') ?? 'kafka']
  const environment = environmentFor(given)
  const gss = new GssProcess(locateLibrary(given), environment, given.timeoutMs())
  return {
    mechanism: 'gssapi',
    authenticationProvider: ({ host, saslAuthenticate }) => ({
      async authenticate() {
        const service = `${serviceName}/${host}`
        // Windows names a service as Kerberos does, and GSS-API as service@host.
        const target = process.platform === 'win32' ? service : `${serviceName}@${host}`
        try {
          await gss.withContext(async (call) => {
            await call('open', target, { principal, mechOID: KERBEROS_V5, flags: FLAGS })
            await logIn(call, exchangeOver(saslAuthenticate))
          })
        } catch (error) {
          throw loginError(error, service, given.text('keytab') !== undefined)
        }
      },
    }),
  }
}
