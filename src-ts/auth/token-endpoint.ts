/** Asks an OAuth token endpoint for tokens, whatever the grant (RFC 6749, sections 3.2 and 5). */
import { unescape } from 'node:querystring'
import type { TokenEndpointOptions, TokenSasl } from '../../types/auth.js'
import { KafkaJSError, KafkaJSSASLAuthenticationError, messageOf, withoutArgument } from '../common/errors.js'
import type { Arguments } from './arguments.js'
import { postForm, type Reply } from './post-form.js'
import { cachedTokenSasl, type Token } from './token-cache.js'

/** For a token that says nothing of its life. */
const ASSUMED_LIFETIME_MS = 60_000
const MAX_QUOTED_LENGTH = 300
/** The codes with which Node refuses a server's certificate, or one of the TLS options. */
const TLS_ERROR = /CERT|UNABLE_TO_VERIFY|ERR_INVALID_ARG/
/** OpenSSL's words for a reply that is not a TLS record. */
const NOT_TLS = /wrong version number|packet length too long/
/** The fields of a request that say what is asked for. Any other, a user's own included, may be a secret. */
const PUBLIC_FIELDS = ['grant_type', 'scope', 'audience', 'resource', 'client_id', 'client_assertion_type']

export const ENDPOINT_OPTIONS = [
  'tokenEndpoint',
  'scope',
  'audience',
  'parameters',
  'extensions',
  'ssl',
  'agent',
  'timeoutMs',
] as const

type Form = Record<string, string | undefined>
type Given = Arguments<TokenEndpointOptions>

/** Null unless the text is an HTTP or HTTPS URL. */
export function httpUrl(text: string): URL | null {
  const url = URL.canParse(text) ? new URL(text) : null
  return url?.protocol === 'https:' || url?.protocol === 'http:' ? url : null
}

export function endpointUrl(given: Given, tokenEndpoint: unknown): URL {
  return httpUrl(String(tokenEndpoint)) ?? given.refuse('"tokenEndpoint" must be an https: or http: URL')
}

export const formEncoded = (text: string): string => new URLSearchParams({ '': text }).toString().slice(1)

/** Empty unless the text is a JSON object. The parser's error is dropped, since it quotes the text. */
function fieldsOf(json: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(json))
  } catch {
    return {}
  }
}

/** The broker goes by a JWT's `exp`. One that seems to have passed already shows only that our clock is ahead. */
function lifetimeMs(token: string, expiresInSeconds: unknown): number {
  const { exp } = fieldsOf(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())
  const stated = [Number(expiresInSeconds) * 1000, Number(exp) * 1000 - Date.now()].filter((ms) => ms > 0)
  return stated.length > 0 ? Math.min(...stated) : ASSUMED_LIFETIME_MS
}

/** Only OAuth's two error fields are quoted, and not if the endpoint has echoed a secret in them. */
function reasonsIn(body: string, secrets: string[]): string[] {
  const { error, error_description: description } = fieldsOf(body)
  return [error, description]
    .filter((text) => typeof text === 'string')
    .filter((text) => !secrets.some((secret) => text.includes(secret) || unescape(text).includes(secret)))
    .map((text) => text.replace(/\s+/g, ' ').slice(0, MAX_QUOTED_LENGTH))
}

function refusal(name: string, { status, body }: Reply, secrets: string[]): Error {
  const message = [`${name} answered with status ${status}`, ...reasonsIn(body, secrets)].join(': ')
  if (status >= 500 || status === 408 || status === 429) return new KafkaJSError(message, { retriable: true })
  const advice = status < 400 ? '. A redirect is not followed: give the final address' : ''
  return new KafkaJSSASLAuthenticationError(message + advice)
}

function unreachable(name: string, error: NodeJS.ErrnoException): Error {
  // When every address of a name refuses, Node's error has a code and an empty message.
  const cause = withoutArgument(messageOf(error)) || error.code
  const message = `${name} could not be used: ${NOT_TLS.test(cause ?? '') ? 'it does not speak TLS on that port' : cause}`
  if (!TLS_ERROR.test(error.code ?? '')) return new KafkaJSError(message, { retriable: true })
  return new KafkaJSSASLAuthenticationError(
    `${message}. The endpoint has TLS options of its own, apart from the brokers'`,
  )
}

function tokenIn(name: string, reply: Reply, secrets: string[]): Token {
  const { access_token: value, expires_in: expiresInSeconds } = fieldsOf(reply.body)
  if (typeof value === 'string' && value !== '') return { value, lifetimeMs: lifetimeMs(value, expiresInSeconds) }
  // Some endpoints refuse with status 200.
  const message = `${name} answered with status ${reply.status}, but with no access_token`
  throw new KafkaJSSASLAuthenticationError([message, ...reasonsIn(reply.body, secrets)].join(': '))
}

/** `grant` gives the fields of one request. `client` is sent with HTTP Basic authentication. */
export function endpointSasl(
  given: Given,
  url: URL,
  grant: () => Promise<Form>,
  client?: { id: string; secret: string },
): TokenSasl {
  const asked: Form = { scope: given.text('scope'), audience: given.text('audience') }
  const parameters = given.pairs('parameters')
  const [ssl, agent] = [given.object('ssl'), given.object('agent')]
  const basic = client && Buffer.from(`${client.id}:${client.secret}`).toString('base64')
  const authorization = basic && `Basic ${basic}`
  // A URL's user and query may hold secrets.
  const name = `The token endpoint ${url.origin}${url.pathname}`
  const fixedSecrets = [
    basic,
    client?.secret,
    client && unescape(client.secret),
    url.password,
    ...url.searchParams.values(),
  ]

  async function fetch(signal: AbortSignal): Promise<Token> {
    const fields = [parameters, asked, await grant()].flatMap((part) => Object.entries(part))
    const form = Object.fromEntries(fields.filter(([, value]) => value !== undefined)) as Record<string, string>
    const secrets = [...fixedSecrets, ...fields.map(([key, value]) => !PUBLIC_FIELDS.includes(key) && value)]
      .filter((secret): secret is string => Boolean(secret))
      .flatMap((secret) => [secret, formEncoded(secret)])
    const reply = await postForm(url, form, { authorization, ssl, agent, signal }).catch((error) => {
      throw unreachable(name, error)
    })
    if (reply.status >= 300) throw refusal(name, reply, secrets)
    return tokenIn(name, reply, secrets)
  }
  return cachedTokenSasl({ name, timeoutMs: given.timeoutMs(), fetch }, given.extensions())
}
