/** TLS options, with the files that the settings name read and checked now, so that an error can name the key. */
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { createSecureContext, type ConnectionOptions } from 'node:tls'
import { toPem, type PemKind } from './pem.js'
import { withoutUndefined, type Source } from './source.js'
import { chainOf, openStore, storeType, type Store } from './stores.js'
import { javaVersions } from './tls-versions.js'

const KEYSTORE = 'ssl.keystore.location'
const TRUSTSTORE = 'ssl.truststore.location'
const KEY_PASSWORD = 'ssl.key.password'
const HOST_CHECK = 'ssl.endpoint.identification.algorithm'
const JCEKS_MAGIC = 'cececece'
const CONVERT = 'keytool -importkeystore -srckeystore <store> -destkeystore <new store> -deststoretype PKCS12'

/** The content of the file that `key` names, or of each certificate in the folder that it names. */
function readFiles(source: Source, key: string): Buffer[] | undefined {
  const path = source.text(key)
  if (path === undefined) return undefined
  let files: Buffer[]
  try {
    const names = statSync(path).isDirectory() ? readdirSync(path) : null
    const paths = names?.filter((name) => /\.(pem|crt|cer|\d)$/i.test(name)).map((name) => join(path, name)) ?? [path]
    files = paths.map((each) => readFileSync(each))
  } catch (error) {
    const advice = source.dialect === 'java' ? '. Write a Windows path with / or \\\\' : ''
    return source.refuse(key, `names a file that cannot be read (${(error as NodeJS.ErrnoException).code})${advice}`)
  }
  if (files.length === 0) source.refuse(key, 'names a folder with no certificate in it')
  if (files[0].toString('hex', 0, 4) === JCEKS_MAGIC) source.refuse(key, `names a JCEKS store. Convert it: ${CONVERT}`)
  return files
}

function pemOf(source: Source, key: string, contents: (Buffer | string)[], kind: PemKind): string {
  // A folder of authorities may hold a key too.
  const wanted = contents.filter((each) => contents.length === 1 || !isOtherPem(each, kind))
  try {
    return (wanted.length > 0 ? wanted : contents).map((content) => toPem(content, kind)).join('')
  } catch (error) {
    return source.refuse(key, `has ${(error as Error).message}`)
  }
}

const isOtherPem = (content: Buffer | string, kind: PemKind): boolean =>
  content.includes('-----BEGIN ') && !content.includes(`${kind}-----`)

/** A store's type is told from its content. Undefined if `bytes` is no store. */
function readStore(source: Source, key: string, bytes: Buffer): Store | undefined {
  const type = storeType(bytes)
  if (type === undefined) return undefined
  const passwordKey = key.replace('location', 'password')
  const password = source.raw(passwordKey)
  try {
    return openStore(bytes, password ?? '')
  } catch (error) {
    // The library's message is left out, since nothing promises that it holds no secret.
    const { message } = error as Error
    if (/unsupported/i.test(message)) {
      source.refuse(
        key,
        `names a ${type} store with a cipher or an entry that is not supported. Convert it: ${CONVERT}`,
      )
    }
    if (!/password|decrypt/i.test(message)) source.refuse(key, `names a ${type} store that is damaged or cut short`)
    return source.refuse(key, `names a ${type} store, and ${passwordKey} is ${password ? 'wrong' : 'missing'}`)
  }
}

/** PEM that is given in place or in a file. */
function readPem(source: Source, inlineKey: string, fileKey: string, kind: PemKind): string | undefined {
  const inline = source.text(inlineKey)
  const files = readFiles(source, fileKey)
  if (files === undefined) return inline && pemOf(source, inlineKey, [inline], kind)
  if (inline !== undefined) source.refuse(inlineKey, `and ${fileKey} are both set. Keep one`)
  const store = fileKey === TRUSTSTORE ? readStore(source, fileKey, files[0]) : undefined
  if (store === undefined) return pemOf(source, fileKey, files, kind)
  // With an empty `ca`, Node would trust the public authorities.
  return store.trusted.join('') || source.refuse(fileKey, 'names a store with no certificate in it')
}

/** OpenSSL's message is left out: only its code is sure to hold nothing of the key. */
function checked(source: Source, keys: string[], identity: ConnectionOptions): ConnectionOptions {
  if ((identity.key === undefined) !== (identity.cert === undefined)) {
    source.refuse(keys, 'is half of a client certificate: give both the certificate and its private key')
  }
  try {
    createSecureContext(identity)
    return identity
  } catch (error) {
    const code = (error as NodeJS.ErrnoException).code ?? 'unreadable'
    return source.refuse(keys, `cannot be loaded (${code}). Check its password, and that key and certificate match`)
  }
}

/** A store without a key gives no client certificate, as in Java. */
function identityIn(source: Source, { keys, certificates }: Store): ConnectionOptions | undefined {
  const password = source.raw(KEY_PASSWORD) || source.raw('ssl.keystore.password')
  if (keys.length === 0) return undefined
  if (keys.length > 1) {
    source.refuse(
      KEYSTORE,
      `names a store with ${keys.length} keys. Copy out this client's: ${CONVERT} -srcalias <alias>`,
    )
  }
  let key: string
  try {
    key = keys[0](password ?? '')
  } catch {
    return source.refuse(
      KEYSTORE,
      `has a key that cannot be read. Check ${KEY_PASSWORD}, and that the key is RSA or EC`,
    )
  }
  return checked(source, [KEYSTORE], { key, cert: chainOf(key, certificates).join('') || undefined })
}

function keystoreIdentity(source: Source): ConnectionOptions | undefined {
  const files = readFiles(source, KEYSTORE)
  if (files === undefined) return undefined
  source.accept('ssl.keystore.password')
  const store = readStore(source, KEYSTORE, files[0])
  if (store !== undefined) return identityIn(source, store)
  const [key, cert] = (['PRIVATE KEY', 'CERTIFICATE'] as const).map((kind) => pemOf(source, KEYSTORE, files, kind))
  return checked(source, [KEYSTORE], { key, cert, passphrase: source.raw(KEY_PASSWORD) })
}

function pemIdentity(source: Source): ConnectionOptions | undefined {
  const isJava = source.dialect === 'java'
  const keys = isJava
    ? ['ssl.keystore.key', 'ssl.keystore.certificate.chain']
    : ['ssl.key.pem', 'ssl.certificate.pem', 'ssl.key.location', 'ssl.certificate.location']
  const key = readPem(source, keys[0], 'ssl.key.location', 'PRIVATE KEY')
  const cert = readPem(source, keys[1], 'ssl.certificate.location', 'CERTIFICATE')
  if (key === undefined && cert === undefined) return undefined
  return checked(source, keys, { key, cert, passphrase: source.raw(KEY_PASSWORD) })
}

function javaOptions(source: Source): ConnectionOptions {
  const ca = readPem(source, 'ssl.truststore.certificates', TRUSTSTORE, 'CERTIFICATE')
  // Java ends a chain at any certificate of the trust store. OpenSSL would go on looking for a root.
  return { ...javaVersions(source), ...(ca && { ca, allowPartialTrustChain: true }) }
}

/** librdkafka's trusted certificates: `ssl` for the brokers, `https` for a token endpoint. */
export function librdkafkaAuthorities(source: Source, prefix: 'ssl' | 'https'): string | undefined {
  const usesSystemRoots = source.text(`${prefix}.ca.location`) === 'probe'
  return usesSystemRoots ? undefined : readPem(source, `${prefix}.ca.pem`, `${prefix}.ca.location`, 'CERTIFICATE')
}

function librdkafkaOptions(source: Source): ConnectionOptions {
  const lists = readFiles(source, 'ssl.crl.location')
  return {
    ca: librdkafkaAuthorities(source, 'ssl'),
    // Node reads only the first list of each item.
    crl: lists && pemOf(source, 'ssl.crl.location', lists, 'X509 CRL').split(/(?=-----BEGIN)/),
    ciphers: source.text('ssl.cipher.suites'),
    rejectUnauthorized: source.boolean('enable.ssl.certificate.verification'),
  }
}

export function readTls(source: Source): ConnectionOptions | true {
  const isJava = source.dialect === 'java'
  // An empty value is how Java turns the check off.
  const checksHost =
    source.choice(HOST_CHECK, { https: true, none: false }) ?? !(isJava && source.raw(HOST_CHECK) !== undefined)
  const options: ConnectionOptions = withoutUndefined({
    ...(isJava ? javaOptions(source) : librdkafkaOptions(source)),
    ...(keystoreIdentity(source) ?? pemIdentity(source)),
    checkServerIdentity: checksHost ? undefined : () => undefined,
  })
  return Object.keys(options).length > 0 ? options : true
}
