/** The JWT with which a client proves itself to a token endpoint (RFC 7523): signed here, or made elsewhere. */
import type { KeyObject } from 'node:crypto'
import { readFileSync } from 'node:fs'
import type { Assertion, SignedAssertion } from '../../types/auth.js'
import { Arguments } from './arguments.js'
import { readToken } from './token-file.js'

/** Java's defaults. */
const LIFETIME_SECONDS = 300
const BACKDATE_SECONDS = 60
/** RSA_PKCS1_PSS_PADDING, with a salt as long as the hash (RFC 7518, section 3.5). */
const PSS = { padding: 6, saltLength: 32 }
/** All hash with SHA-256. A key's default is the first that takes its kind. */
const ALGORITHMS = [
  { name: 'RS256', keyKind: 'rsa', signing: {} },
  { name: 'PS256', keyKind: 'rsa', signing: PSS },
  { name: 'ES256', keyKind: 'prime256v1', signing: { dsaEncoding: 'ieee-p1363' } },
] as const

type Given = Arguments<SignedAssertion>

const crypto = () => require('node:crypto') as typeof import('node:crypto')

/** Errors give only Node's code: its messages quote the path or the text, either of which may be the key. */
function attempt<T>(given: Given, problem: string, work: () => T): T {
  try {
    return work()
  } catch (error) {
    return given.refuse(`${problem} (${(error as NodeJS.ErrnoException).code ?? 'malformed'})`)
  }
}

function loadKey(given: Given, privateKey: SignedAssertion['privateKey']): KeyObject {
  const [path, passphrase] = [given.text('privateKeyFile'), given.text('passphrase')]
  if (!privateKey === !path) given.refuse('give one of "privateKey", "privateKeyFile" and "file"')
  const key = privateKey || attempt(given, 'the private key file cannot be read', () => readFileSync(path!))
  const problem = 'the private key must be in PEM form, with its passphrase if it has one'
  return attempt(given, problem, () => crypto().createPrivateKey({ key, passphrase }))
}

function loadTemplate(given: Given): { header?: object; payload?: object } {
  const path = given.text('templateFile')
  if (path === undefined) return {}
  const read = () => Object(JSON.parse(new TextDecoder().decode(readFileSync(path))))
  return attempt(given, 'the template file cannot be read as JSON', read)
}

/** Files are read for each assertion, so that a key and its `kid` can be rotated. */
function signAssertion(given: Given, options: SignedAssertion, defaultClaims: object): string {
  const key = loadKey(given, options.privateKey)
  const keyKind = key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType
  const wanted = given.text('algorithm')?.toUpperCase()
  const algorithm =
    ALGORITHMS.find((each) => each.keyKind === keyKind && each.name === (wanted ?? each.name)) ??
    given.refuse(
      `the algorithm must be RS256 or PS256 with an RSA key, or ES256 with a P-256 key. This key is ${keyKind}`,
    )

  const template = loadTemplate(given)
  const iat = Math.floor(Date.now() / 1000)
  const header = { typ: 'JWT', ...given.object('header'), ...template.header, alg: algorithm.name }
  const claims = {
    ...defaultClaims,
    ...given.object('claims'),
    ...template.payload,
    iat,
    nbf: iat - (given.seconds('backdateSeconds') ?? BACKDATE_SECONDS),
    exp: iat + (given.seconds('lifetimeSeconds') ?? LIFETIME_SECONDS),
    jti: crypto().randomUUID(),
  }
  const signed = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')
  const signature = crypto().sign('sha256', Buffer.from(signed), { key, ...algorithm.signing })
  return `${signed}.${signature.toString('base64url')}`
}

/** Returns the function that gives an assertion for one request. `name` begins its errors. */
export function assertionSource(name: string, assertion: Assertion, defaultClaims: object): () => Promise<string> {
  if (typeof assertion === 'function') {
    return async () => {
      const made: unknown = await assertion()
      return typeof made === 'string' && made
        ? made
        : new Arguments(name, {}).refuse('the function must give a JWT as a string')
    }
  }
  if ('file' in Object(assertion)) {
    const given = new Arguments(name, assertion as { file: string })
    given.allowOnly(['file'])
    const path = given.requiredText('file')
    return () => readToken(path, 'assertion')
  }
  const options = assertion as SignedAssertion
  const given = new Arguments(name, options)
  given.allowOnly([
    'privateKey',
    'privateKeyFile',
    'passphrase',
    'algorithm',
    'claims',
    'header',
    'templateFile',
    'lifetimeSeconds',
    'backdateSeconds',
  ])
  // A trial, so that a bad key is named at start-up.
  signAssertion(given, options ?? {}, defaultClaims)
  return async () => signAssertion(given, options, defaultClaims)
}
