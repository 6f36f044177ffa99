/** Java's and librdkafka's settings for Kerberos. */
import type { KerberosOptions, KerberosSasl } from '../../types/auth.js'
import { kerberos } from '../auth/kerberos.js'
import { JAAS, namesModule, readJaas } from './jaas.js'
import type { Source } from './source.js'

const SERVICE = 'sasl.kerberos.service.name'
const [PRINCIPAL, KEYTAB, KINIT] = ['principal', 'keytab', 'kinit.cmd'].map((name) => `sasl.kerberos.${name}`)
const MODULE = { name: 'Krb5LoginModule', usualOptions: 'useKeyTab=true keyTab="..." principal="..."' }
/** These say when to get a new ticket, which the Kerberos library decides here. */
const RENEWAL = ['min.time.before.relogin', 'ticket.renew.jitter', 'ticket.renew.window.factor']
/** These tune Java's login module, and do not change who signs in. */
const WITHOUT_EFFECT = [
  'storekey',
  'donotprompt',
  'renewtgt',
  'renewticket',
  'refreshkrb5config',
  'isinitiator',
  'client',
  'debug',
]

/** GSSAPI is the default mechanism of both clients, so a file for Kerberos need not name it. */
export function usesKerberos(source: Source): boolean {
  if (source.dialect === 'java') return namesModule(source, MODULE.name)
  return (source.text(PRINCIPAL) ?? source.text(KEYTAB)) !== undefined
}

/** Java tries the cache before the keytab, for the same principal. The keytab alone serves, and does not run out. */
function javaLogin(source: Source, options: Source): KerberosOptions {
  options.accept(...WITHOUT_EFFECT)
  const [keytab, ticketCache] = [options.text('keytab'), options.text('ticketcache')]
  const [usesKeytab, usesCache] = [options.boolean('usekeytab'), options.boolean('useticketcache')]
  const serviceNames = new Set([source.text(SERVICE), options.text('servicename')].filter(Boolean))
  if (serviceNames.size > 1) source.refuse(SERVICE, 'differs from the JAAS option serviceName')
  const login = { principal: options.text('principal'), serviceName: [...serviceNames][0] }
  if (usesKeytab && keytab) return { ...login, keytab }
  if (usesCache) return { ...login, ticketCache }
  return source.refuse(JAAS, 'must have useKeyTab=true with keyTab="...", or useTicketCache=true')
}

function librdkafkaLogin(source: Source): KerberosOptions {
  const keytab = source.text(KEYTAB)
  if (source.text(KINIT) && !keytab)
    source.refuse(KINIT, `is never run. Set ${KEYTAB}, or remove it and fill the ticket cache yourself`)
  return { principal: source.text(PRINCIPAL), keytab, serviceName: source.text(SERVICE) }
}

export function readKerberos(source: Source): KerberosSasl {
  source.accept(KINIT, ...RENEWAL.map((name) => `sasl.kerberos.${name}`))
  const isJava = source.dialect === 'java'
  return kerberos(isJava ? readJaas(source, MODULE, (options) => javaLogin(source, options)) : librdkafkaLogin(source))
}
