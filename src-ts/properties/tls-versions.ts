/** Java's limits on TLS versions and cipher suites, as Node's options. */
import { getCiphers, type ConnectionOptions } from 'node:tls'
import type { Source } from './source.js'

const SUITES = 'ssl.cipher.suites'
const PROTOCOLS = 'ssl.enabled.protocols'

/** Java uses IANA's names. OpenSSL does for TLS 1.3, and has shorter ones for the suites of TLS 1.2. */
function opensslName(suite: string): string {
  if (!suite.includes('_WITH_')) return suite
  return suite
    .replace(/^(TLS|SSL)_(RSA_WITH_)?|WITH_|_CBC/g, '')
    .replace(/AES_(\d+)/, 'AES$1')
    .replace('POLY1305_SHA256', 'POLY1305')
    .replaceAll('_', '-')
}

/** A listed suite that Node lacks is left out, which only narrows the choice. */
function readSuites(source: Source): string[] | undefined {
  const names = source.list(SUITES)?.map((suite) => opensslName(suite.toUpperCase()))
  const suites = names?.filter((name) => getCiphers().includes(name.toLowerCase()))
  if (suites?.length === 0) source.refuse(SUITES, 'lists no suite that Node has, such as TLS_AES_256_GCM_SHA384')
  return suites
}

export function javaVersions(source: Source): ConnectionOptions {
  const newest = source.choice('ssl.protocol', { 'TLSv1.3': 'TLSv1.3', 'TLSv1.2': 'TLSv1.2', TLS: 'TLSv1.3' })
  const listed = source.list(PROTOCOLS)?.map((name) => name.toLowerCase())
  let [allows12, allows13] = ['tlsv1.2', 'tlsv1.3'].map((name) => listed?.includes(name) ?? true)
  if (!allows12 && !allows13) source.refuse(PROTOCOLS, 'must include TLSv1.2 or TLSv1.3')
  // `ssl.protocol=TLSv1.2` rules TLS 1.3 out even where the list has both.
  if (newest === 'TLSv1.2' && allows12) allows13 = false

  // Node would use its default suites for a version that has none in the list.
  const suites = readSuites(source)
  allows12 &&= suites?.some((name) => !name.startsWith('TLS_')) ?? true
  allows13 &&= suites?.some((name) => name.startsWith('TLS_')) ?? true
  if (!allows12 && !allows13) source.refuse(SUITES, 'lists no suite for the TLS versions that are enabled')
  return {
    minVersion: allows12 ? undefined : 'TLSv1.3',
    maxVersion: allows13 ? undefined : 'TLSv1.2',
    ciphers: suites?.join(':'),
  }
}
