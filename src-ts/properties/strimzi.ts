/** The JAAS options of Strimzi's OAuth login handler, with its order of preference among the ways to get a token. */
import type { TokenEndpointOptions, TokenSasl } from '../../types/auth.js'
import { Arguments } from '../auth/arguments.js'
import { JWT_CLIENT_ASSERTION } from '../auth/oauth.js'
import { endpointSasl, httpUrl } from '../auth/token-endpoint.js'
import { readToken } from '../auth/token-file.js'
import { JAAS, readJaas } from './jaas.js'
import { combinedTimeoutMs, endpointTls, extensionsIn, OAUTH_MODULE } from './oidc.js'
import { Source } from './source.js'

const MODULE = {
  ...OAUTH_MODULE,
  usualOptions: 'oauth.token.endpoint.uri="..." oauth.client.id="..." oauth.client.secret="..."',
}
const TLS = ['location', 'certificates', 'password', 'type']
  .map((name) => `ssl.truststore.${name}`)
  .concat('ssl.endpoint.identification.algorithm')
/** These say how Strimzi reads a token, retries or reports, and do not change who signs in. */
const WITHOUT_EFFECT = [
  ['username.claim', 'username.prefix', 'fallback.username.claim', 'fallback.username.prefix'],
  ['access.token.is.jwt', 'tokens.not.jwt', 'max.token.expiry.seconds', 'http.retries', 'http.retry.pause.millis'],
  ['config.id', 'enable.metrics', 'include.accept.header', 'ssl.secure.random.implementation'],
].flat()

export const usesStrimziHandler = (source: Source): boolean =>
  source.text('sasl.login.callback.handler.class')?.endsWith('.JaasClientOauthLoginCallbackHandler') ?? false

/** The `oauth.` options. As in Strimzi, a variable such as OAUTH_CLIENT_SECRET overrides its option. */
class Options {
  readonly #jaas: Source

  constructor(jaas: Source) {
    this.#jaas = jaas
  }

  raw(name: string): string | undefined {
    const written = this.#jaas.raw(`oauth.${name}`)
    return process.env[`OAUTH_${name.toUpperCase().replaceAll('.', '_')}`] ?? written
  }

  text(name: string): string | undefined {
    return this.raw(name) || undefined
  }

  /** The named options as settings of their own, without `oauth.`. */
  asSource(names: string[]): Source {
    const entries = names.map((key) => ({ key, value: this.raw(key), within: `${JAAS}, after oauth.` }))
    return new Source(
      entries.filter(({ value }) => value !== undefined),
      'java',
    )
  }

  /** A token that is given in place, or in a file that is read at each use. */
  token(name: string): (() => Promise<string>) | undefined {
    const [value, path] = [this.text(name), this.text(`${name}.location`)]
    if (path !== undefined) return () => readToken(path, name.replace('.', ' '))
    return value === undefined ? undefined : async () => value
  }
}

type Grant = () => Promise<Record<string, string>>

/** Undefined if the options hold no credentials. */
function chooseGrant(options: Options, client_id: string, hasSecret: boolean): Grant | undefined {
  const [refreshToken, assertion] = [options.token('refresh.token'), options.token('client.assertion')]
  const [username, password] = [options.text('password.grant.username'), options.text('password.grant.password')]
  const client_assertion_type = options.text('client.assertion.type') ?? JWT_CLIENT_ASSERTION
  const grant_type = 'client_credentials'
  if (refreshToken) return async () => ({ grant_type: 'refresh_token', refresh_token: await refreshToken(), client_id })
  if (username)
    return password === undefined
      ? undefined
      : async () => ({ grant_type: 'password', username, password, ...(!hasSecret && { client_id }) })
  if (hasSecret) return async () => ({ grant_type })
  return (
    assertion && (async () => ({ grant_type, client_id, client_assertion_type, client_assertion: await assertion() }))
  )
}

function readEndpoint(options: Options): TokenEndpointOptions {
  const limits = ['connect.timeout.seconds', 'read.timeout.seconds']
  const seconds = limits.map((name) => options.asSource(limits).integer(name, 1))
  return {
    tokenEndpoint: options.text('token.endpoint.uri') ?? '',
    scope: options.text('scope'),
    audience: options.text('audience'),
    ssl: endpointTls(options.asSource(TLS)),
    timeoutMs: combinedTimeoutMs(seconds.map((limit) => limit && limit * 1000)),
  }
}

export function readStrimzi(source: Source): TokenSasl {
  return readJaas(source, MODULE, (jaas) => {
    jaas.accept(...WITHOUT_EFFECT.map((name) => `oauth.${name}`))
    const options = new Options(jaas)
    const endpoint = { ...readEndpoint(options), extensions: extensionsIn(jaas, 'oauth.sasl.extension.') }
    const given = new Arguments('fromProperties', endpoint)
    const [id = '', secret] = [options.text('client.id'), options.text('client.secret')]
    const grant = chooseGrant(options, id, secret !== undefined)

    const accessToken = options.token('access.token')
    if (accessToken) {
      const extensions = given.extensions()
      return { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: await accessToken(), extensions }) }
    }
    const url = httpUrl(String(endpoint.tokenEndpoint))
    if (url === null)
      return source.refuse(JAAS, 'needs an https: or http: URL in oauth.token.endpoint.uri, or an oauth.access.token')
    if (id === '') return source.refuse(JAAS, 'needs oauth.client.id')
    if (grant === undefined)
      return source.refuse(
        JAAS,
        'needs oauth.client.secret, an assertion, a refresh token, or a user name with its password',
      )
    return endpointSasl(given, url, grant, secret === undefined ? undefined : { id, secret })
  })
}
