/** Java's and librdkafka's settings for OAuth: a token endpoint with either grant, or a token file. */
import { unescape } from 'node:querystring'
import type { TokenEndpointOptions, TokenSasl } from '../../types/auth.js'
import { DEFAULT_TIMEOUT_MS } from '../auth/arguments.js'
import { JWT_BEARER_GRANT, oauthClientCredentials, oauthJwtBearer } from '../auth/oauth.js'
import { httpUrl } from '../auth/token-endpoint.js'
import { oauthTokenFile } from '../auth/token-file.js'
import { ASSERTION, readAssertion } from './assertion.js'
import { readJaas } from './jaas.js'
import type { Source } from './source.js'
import { librdkafkaAuthorities, readTls } from './tls.js'

const ENDPOINT = 'sasl.oauthbearer.token.endpoint.url'
const SCOPE = 'sasl.oauthbearer.scope'
const CLIENT_ID = 'sasl.oauthbearer.client.credentials.client.id'
const CLIENT_SECRET = 'sasl.oauthbearer.client.credentials.client.secret'
const EXTENSIONS = 'sasl.oauthbearer.extensions'
const RETRIEVER = 'sasl.oauthbearer.jwt.retriever.class'
const IN_CODE = 'For another source of tokens, leave SASL out of the settings and give `sasl` to new Kafka() yourself'

export const OAUTH_MODULE = { name: 'OAuthBearerLoginModule', usualOptions: 'clientId="..." clientSecret="..."' }

/** The classes of Kafka's own, whose work is done here. */
const JAVA_CLASSES = {
  'sasl.login.callback.handler.class': /\.oauthbearer\.(secured\.)?OAuthBearerLoginCallbackHandler$/,
  [RETRIEVER]: /\.oauthbearer\.(Default|ClientCredentials|JwtBearer|File)JwtRetriever$/,
}

/** What the two dialects say in different words. */
interface Login extends Omit<TokenEndpointOptions, 'tokenEndpoint'> {
  isJwtBearer: boolean
  clientId?: string
  clientSecret?: string
  urlEncodeCredentials?: boolean
}

/** Java limits connecting and reading apart, and here one limit covers both. */
export function combinedTimeoutMs(limitsMs: (number | undefined)[]): number | undefined {
  if (limitsMs.every((ms) => ms === undefined)) return undefined
  return limitsMs.reduce((sum: number, ms) => sum + (ms ?? DEFAULT_TIMEOUT_MS), 0)
}

/** The JAAS options that start with `prefix`, by the rest of their names. */
export function extensionsIn(options: Source, prefix: string): Record<string, string> {
  const found = options.unused().filter(({ key }) => key.startsWith(prefix))
  return Object.fromEntries(found.map(({ key }) => [key.slice(prefix.length), options.raw(key.toLowerCase())!]))
}

/** The endpoint's TLS options, from JAAS options that have the names of the brokers' settings. */
export function endpointTls(options: Source): TokenEndpointOptions['ssl'] {
  const ssl = readTls(options)
  // A store's type is told from its content, and a PEM trust store has no password.
  options.accept('ssl.truststore.type', 'ssl.truststore.password', 'ssl.keystore.type')
  return ssl === true ? undefined : ssl
}

/** The keys that Kafka 4.1 added win over the JAAS options that they replace. */
function javaLogin(source: Source, options: Source): Login {
  const either = (key: string, option: string): string | undefined =>
    [source.text(key), options.text(option)].find(Boolean)
  return {
    isJwtBearer: source.text(RETRIEVER)?.endsWith('.JwtBearerJwtRetriever') ?? false,
    clientId: either(CLIENT_ID, 'clientid'),
    clientSecret: either(CLIENT_SECRET, 'clientsecret'),
    scope: either(SCOPE, 'scope'),
    extensions: extensionsIn(options, 'extension_'),
    ssl: endpointTls(options),
    urlEncodeCredentials: source.boolean('sasl.oauthbearer.header.urlencode'),
    timeoutMs: combinedTimeoutMs(['connect', 'read'].map((step) => source.integer(`sasl.login.${step}.timeout.ms`, 1))),
  }
}

function librdkafkaLogin(source: Source): Login {
  if (source.text('sasl.oauthbearer.method')?.toLowerCase() !== 'oidc') {
    source.refuse('sasl.oauthbearer.method', `must be oidc. ${IN_CODE}`)
  }
  const grants = { client_credentials: false, [JWT_BEARER_GRANT]: true }
  const pairs = source.text(EXTENSIONS)?.match(/[^,\s][^,]*/g) ?? []
  const extensions = pairs.map((pair) => {
    const [, name, value] = /^([a-z]+)\s*=(.*)$/i.exec(pair) ?? source.refuse(EXTENSIONS, 'must list name=value pairs')
    return [name, value.trim()]
  })
  const ca = librdkafkaAuthorities(source, 'https')
  return {
    isJwtBearer: source.choice('sasl.oauthbearer.grant.type', grants, IN_CODE) ?? false,
    clientId: source.text(['sasl.oauthbearer.client.id', CLIENT_ID]),
    clientSecret: source.text(['sasl.oauthbearer.client.secret', CLIENT_SECRET]),
    scope: source.text(SCOPE),
    extensions: Object.fromEntries(extensions),
    ssl: ca === undefined ? undefined : { ca },
  }
}

function refuseMissing(source: Source, field: 'Id' | 'Secret'): never {
  const name = field.toLowerCase()
  if (source.dialect !== 'java') source.refuse(`sasl.oauthbearer.client.${name}`, 'is missing or empty')
  const key = field === 'Id' ? CLIENT_ID : CLIENT_SECRET
  return source.refuse(key, `is missing or empty, and so is the JAAS option client${field}`)
}

export function readOidc(source: Source): TokenSasl {
  for (const [key, known] of Object.entries(JAVA_CLASSES)) {
    const name = source.text(key)
    if (name !== undefined && !known.test(name)) source.refuse(key, `names a class that is not supported. ${IN_CODE}`)
  }
  const address = source.text(ENDPOINT) ?? ''
  // Java also takes a relative path after `file:`, which a URL parser would make absolute.
  const path = /^file:(?:\/\/(?:localhost)?(?=\/))?(?:\/(?=[a-z]:))?(.+)$/i.exec(address)?.[1]
  if (path === undefined && httpUrl(address) === null) {
    source.refuse(ENDPOINT, `must be an https:, http: or file: URL. ${IN_CODE}`)
  }
  const { isJwtBearer, clientId, clientSecret, urlEncodeCredentials, ...rest } =
    source.dialect === 'java'
      ? readJaas(source, OAUTH_MODULE, (options) => javaLogin(source, options))
      : librdkafkaLogin(source)
  if (path !== undefined) return oauthTokenFile({ path: unescape(path), extensions: rest.extensions })

  const endpoint = { tokenEndpoint: address, ...rest }
  const assertion = readAssertion(source)
  if (isJwtBearer) {
    const missing = `is missing or empty, and so is ${ASSERTION}file`
    return oauthJwtBearer({
      ...endpoint,
      assertion: assertion ?? source.refuse(`${ASSERTION}private.key.file`, missing),
    })
  }
  // An assertion wins over a secret, as in Java.
  if (assertion !== undefined) return oauthClientCredentials({ ...endpoint, clientId, clientAssertion: assertion })
  return oauthClientCredentials({
    ...endpoint,
    clientId: clientId ?? refuseMissing(source, 'Id'),
    clientSecret: clientSecret ?? refuseMissing(source, 'Secret'),
    urlEncodeCredentials,
  })
}
