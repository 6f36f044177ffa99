/** OAuth's client credentials grant (RFC 6749, section 4.4), asked for as Java and librdkafka ask (KIP-768). */
import { unescape } from 'node:querystring'
import type { OAuthOptions, TokenSasl } from '../../types/auth.js'
import { KafkaJSError, KafkaJSSASLAuthenticationError, messageOf, withoutArgument } from '../common/errors.js'
import { Arguments } from './arguments.js'
import { postForm, type Reply } from './post-form.js'
import { cachedTokenSasl, type Token } from './token-cache.js'

/** For a token that says nothing of its life. */
const ASSUMED_LIFETIME_MS = 60_000
const MAX_QUOTED_LENGTH = 300
/** The codes with which Node refuses a server's certificate, or one of the TLS options. */
const TLS_ERROR = /CERT|UNABLE_TO_VERIFY|ERR_INVALID_ARG/
/** OpenSSL's words for a reply that is not a TLS record. */
const NOT_TLS = /wrong version number|packet length too long/

/** Null unless the text is an HTTP or HTTPS URL. */
export function httpUrl(text: string): URL | null {
  const url = URL.canParse(text) ? new URL(text) : null
  return url?.protocol === 'https:' || url?.protocol === 'http:' ? url : null
}

const formEncoded = (text: string): string => new URLSearchParams({ '': text }).toString().slice(1)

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

export function oauthClientCredentials(options: OAuthOptions): TokenSasl {
  const given = new Arguments('oauthClientCredentials', options)
  given.warnOfUnknown([
    'tokenEndpoint',
    'clientId',
    'clientSecret',
    'scope',
    'extensions',
    'ssl',
    'urlEncodeCredentials',
  ])
  const url = httpUrl(String(options?.tokenEndpoint)) ?? given.refuse('"tokenEndpoint" must be an https: or http: URL')
  const [clientId, clientSecret] = [given.requiredText('clientId'), given.requiredText('clientSecret')]
  const [scope, extensions, ssl] = [given.text('scope'), { ...given.object('extensions') }, given.object('ssl')]
  for (const [key, value] of Object.entries(extensions)) {
    if (!/^[a-z]+$/i.test(key) || key === 'auth')
      given.refuse('the name of an extension is letters only, and not "auth"')
    if (value === undefined || value === null) given.refuse(`"extensions.${key}" has no value`)
  }

  const pair = options.urlEncodeCredentials ? [clientId, clientSecret].map(formEncoded) : [clientId, clientSecret]
  const basic = Buffer.from(pair.join(':')).toString('base64')
  const secrets = [clientSecret, formEncoded(clientSecret), basic]
  const form = { grant_type: 'client_credentials', ...(scope && { scope }) }
  // A URL's user and query may hold secrets.
  const name = `The token endpoint ${url.origin}${url.pathname}`

  return cachedTokenSasl(
    {
      name,
      timeoutMs: given.timeoutMs(),
      async fetch(signal) {
        const reply = await postForm(url, form, { authorization: `Basic ${basic}`, ssl, signal }).catch((error) => {
          throw unreachable(name, error)
        })
        if (reply.status >= 300) throw refusal(name, reply, secrets)
        return tokenIn(name, reply, secrets)
      },
    },
    extensions,
  )
}
