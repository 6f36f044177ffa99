/**
 * Opens JKS and PKCS12 stores. Node reads no JKS and no RC2, and would trust every authority in a PKCS12 key store, so it
 * gets only the PEM that is taken out here. The libraries are loaded when a store is met.
 */
import { createHash, createPrivateKey, X509Certificate } from 'node:crypto'
import type * as Forge from 'node-forge'

export interface Store {
  /** Each returns its key as PEM. A trust store's keys are never decrypted. */
  keys: ((password: string) => string)[]
  certificates: X509Certificate[]
  /** What Java trusts when this is a trust store: not the authorities that are only in a key's chain. */
  trusted: X509Certificate[]
}

const SHA1_BYTES = 20
const JKS_MAGIC = 'feedfeed'
/** A DER sequence that begins with version 3. A certificate begins with another sequence, and a key with 0 or 1. */
const PKCS12_START = /^30(?:[0-7].|80|81..|82.{4}|83.{6})020103/
/** The attribute with which keytool marks a trusted certificate. */
const TRUSTED_KEY_USAGE = '2.16.840.1.113894.746875.1.1'
const PBES2 = Buffer.from('06092a864886f70d01050d', 'hex')
const PBMAC1 = Buffer.from('06092a864886f70d01050e', 'hex')

export function storeType(bytes: Buffer): 'JKS' | 'PKCS12' | undefined {
  const start = bytes.toString('hex', 0, 8)
  if (start.startsWith(JKS_MAGIC)) return 'JKS'
  return PKCS12_START.test(start) ? 'PKCS12' : undefined
}

/** Without a password the certificates are read unchecked, as Java reads its `cacerts`. */
function openJks(bytes: Buffer, password: string): Store {
  // The package's entry point also loads an RSA library, which bundlers warn of and which reads no Ed25519 key.
  const Parser = require('jks-js/lib/keystore/JavaKeyStoreParser.js') as new (
    bytes: Buffer,
    password: string,
  ) => { parse(): ReturnType<typeof import('jks-js').parseJks> }
  const store: Store = { keys: [], certificates: [], trusted: [] }
  for (const entry of new Parser(bytes, password).parse()) {
    const chain = ('chain' in entry ? entry.chain : [entry.cert]).map(({ value }) => new X509Certificate(value))
    if ('chain' in entry) store.keys.push((keyPassword) => unprotectJksKey(entry.protectedPrivateKey, keyPassword))
    store.certificates.push(...chain)
    store.trusted.push(...chain.slice(0, 1))
  }
  return store
}

/** JKS stores a salt, the PKCS8 key masked by a chain of SHA-1 digests of the password, and a digest to check it by. */
function unprotectJksKey(protectedKey: Buffer, password: string): string {
  const { asn1 } = require('node-forge') as typeof Forge
  const [, content] = asn1.fromDer(protectedKey.toString('latin1')).value as Forge.asn1.Asn1[]
  const bytes = Buffer.from(content.value as string, 'latin1')
  const secret = Buffer.from(password, 'utf16le').swap16()
  const digestOf = (data: Uint8Array): Buffer => createHash('sha1').update(secret).update(data).digest()
  let mask: Buffer = bytes.subarray(0, SHA1_BYTES)
  const key = bytes.subarray(SHA1_BYTES, -SHA1_BYTES).map((byte, at) => {
    if (at % SHA1_BYTES === 0) mask = digestOf(mask)
    return byte ^ mask[at % SHA1_BYTES]
  })
  if (!digestOf(key).equals(bytes.subarray(-SHA1_BYTES))) throw new Error('Cannot recover key')
  return pemOf(Buffer.from(key))
}

function pemOf(key: Buffer): string {
  return createPrivateKey({ key, format: 'der', type: 'pkcs8' }).export({ format: 'pem', type: 'pkcs8' }) as string
}

/** node-forge takes RSA certificates apart, and would put some together with another algorithm than the signed one. */
function certificateIn({ asn1, pki }: typeof Forge, bag: Forge.pkcs12.Bag): X509Certificate {
  const whole = bag.cert ? pki.certificateToAsn1(bag.cert) : bag.asn1
  const parts = whole.value as Forge.asn1.Asn1[]
  parts[1] = (parts[0].value as Forge.asn1.Asn1[]).find(({ type }) => type === asn1.Type.SEQUENCE)!
  return new X509Certificate(Buffer.from(asn1.toDer(whole).getBytes(), 'latin1'))
}

function keyIn({ asn1, pki }: typeof Forge, bag: Forge.pkcs12.Bag): string {
  if (bag.key) return pki.privateKeyToPem(bag.key)
  return pemOf(Buffer.from(asn1.toDer(bag.asn1).getBytes(), 'latin1'))
}

function openPkcs12(bytes: Buffer, password: string): Store {
  const forge = require('node-forge') as typeof Forge
  // node-forge drops the attributes that it has no name for.
  forge.pki.oids[TRUSTED_KEY_USAGE] ??= 'trustedKeyUsage'
  const file = forge.asn1.fromDer(bytes.toString('latin1'))
  // PBES2 takes a password as UTF-8 and the MAC takes it as UTF-16, but node-forge has one password for both. Where they
  // differ, or the MAC is PBMAC1, which node-forge lacks, the MAC is left out: decrypting still proves the password.
  const encoded = bytes.includes(PBES2) ? forge.util.encodeUtf8(password) : password
  if (encoded !== password || bytes.includes(PBMAC1)) file.value = (file.value as Forge.asn1.Asn1[]).slice(0, 2)
  const bags = forge.pkcs12.pkcs12FromAsn1(file, encoded).safeContents.flatMap(({ safeBags }) => safeBags)

  const isCertificate = (bag: Forge.pkcs12.Bag): boolean => bag.type === forge.pki.oids.certBag
  const keys = bags.filter((bag) => !isCertificate(bag)).map((bag) => () => keyIn(forge, bag))
  const store: Store = { keys, certificates: [], trusted: [] }
  for (const bag of bags.filter(isCertificate)) {
    const certificate = certificateIn(forge, bag)
    store.certificates.push(certificate)
    // OpenSSL marks nothing as trusted, and a store without keys has no other purpose.
    const isTrusted =
      keys.length === 0 || bag.attributes[forge.pki.oids[TRUSTED_KEY_USAGE]] || bag.attributes.localKeyId
    if (isTrusted) store.trusted.push(certificate)
  }
  return store
}

/** Throws the library's error for a wrong password or a damaged store. */
export function openStore(bytes: Buffer, password: string): Store {
  return storeType(bytes) === 'JKS' ? openJks(bytes, password) : openPkcs12(bytes, password)
}

/** The certificate of a key, then each issuer that the store has. Empty if no certificate matches the key. */
export function chainOf(key: string, certificates: readonly X509Certificate[]): X509Certificate[] {
  const privateKey = createPrivateKey(key)
  const chain: X509Certificate[] = []
  let next = certificates.find((each) => each.checkPrivateKey(privateKey))
  while (next !== undefined && !chain.includes(next)) {
    const last: X509Certificate = next
    chain.push(last)
    next = certificates.find((issuer) => last.checkIssued(issuer) && last.verify(issuer.publicKey))
  }
  return chain
}
