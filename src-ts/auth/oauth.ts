/** OAuth's grants for a service, asked for as Java and librdkafka ask (KIP-768, KIP-1139, KIP-1258). */
import type { OAuthJwtBearerOptions, OAuthOptions, TokenSasl } from '../../types/auth.js'
import { Arguments } from './arguments.js'
import { assertionSource } from './assertion.js'
import { ENDPOINT_OPTIONS, endpointSasl, endpointUrl, formEncoded } from './token-endpoint.js'

export const JWT_BEARER_GRANT = 'urn:ietf:params:oauth:grant-type:jwt-bearer'
export const JWT_CLIENT_ASSERTION = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer'

/** An assertion is addressed to the endpoint unless it names another audience (RFC 7523, section 3). */
const audienceOf = ({ origin, pathname }: URL): string => origin + pathname

/** RFC 6749, section 4.4. The client proves itself with its secret, or with an assertion (RFC 7523, section 2.2). */
export function oauthClientCredentials(options: OAuthOptions): TokenSasl {
  const given = new Arguments('oauthClientCredentials', options)
  given.allowOnly([...ENDPOINT_OPTIONS, 'clientId', 'clientSecret', 'clientAssertion', 'urlEncodeCredentials'])
  const url = endpointUrl(given, options?.tokenEndpoint)
  const grant = { grant_type: 'client_credentials' }

  if (options.clientAssertion == null) {
    const pair = [given.requiredText('clientId'), given.requiredText('clientSecret')]
    const [id, secret] = options.urlEncodeCredentials ? pair.map(formEncoded) : pair
    return endpointSasl(given, url, async () => grant, { id, secret })
  }

  if (given.text('clientSecret')) given.refuse('give only one of "clientSecret" and "clientAssertion"')
  const id = given.text('clientId')
  const claims = { iss: id, sub: id, aud: audienceOf(url) }
  const assertion = assertionSource('oauthClientCredentials: clientAssertion', options.clientAssertion, claims)
  return endpointSasl(given, url, async () => ({
    ...grant,
    client_id: id,
    client_assertion_type: JWT_CLIENT_ASSERTION,
    client_assertion: await assertion(),
  }))
}

/** RFC 7523, section 2.1: the assertion is itself the grant. */
export function oauthJwtBearer(options: OAuthJwtBearerOptions): TokenSasl {
  const given = new Arguments('oauthJwtBearer', options)
  given.allowOnly([...ENDPOINT_OPTIONS, 'assertion'])
  const url = endpointUrl(given, options?.tokenEndpoint)
  const assertion = assertionSource('oauthJwtBearer: assertion', options.assertion, { aud: audienceOf(url) })
  return endpointSasl(given, url, async () => ({ grant_type: JWT_BEARER_GRANT, assertion: await assertion() }))
}
