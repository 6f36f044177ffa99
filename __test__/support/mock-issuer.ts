// An OAuth issuer on loopback: a token endpoint for the client credentials grant, and the keys that verify its JWTs.
import { generateKeyPairSync, randomUUID, sign } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import { createServer as createTlsServer } from 'node:https'

export const CLIENT = { clientId: 'orders', clientSecret: 'hunter2+/=~' }
export const AUDIENCE = 'kafka'
export const ISSUER = 'https://issuer.test'

/** Shared by all issuers, so that one broker takes the tokens of each. */
const KEYS = generateKeyPairSync('rsa', { modulusLength: 2048 })
const JWKS = { keys: [{ ...KEYS.publicKey.export({ format: 'jwk' }), kid: 'only', alg: 'RS256', use: 'sig' }] }

export function jwt(lifeSeconds: number, claims = {}): string {
  const iat = Math.ceil(Date.now() / 1000)
  const body = { iss: ISSUER, aud: AUDIENCE, sub: CLIENT.clientId, jti: randomUUID(), iat, exp: iat + lifeSeconds }
  const signed = [
    { alg: 'RS256', kid: 'only' },
    { ...body, ...claims },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.')
  return `${signed}.${sign('sha256', Buffer.from(signed), KEYS.privateKey).toString('base64url')}`
}

/** A handler for `issuer.override`. */
export const answer = (status: number, body: unknown) => (response: ServerResponse) =>
  void response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body))

/** `tls` is a key and a certificate. */
export async function startIssuer({ lifeSeconds = 3600, claims = {}, tls = undefined } = {}) {
  const server = tls ? createTlsServer(tls) : createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as any).port}`
  const issuer = {
    tokenEndpoint: `${origin}/token`,
    jwksEndpoint: `${origin}/jwks`,
    /** Every request for a token: the decoded Basic credentials, and the form. */
    requests: [] as { credentials: string; form: Record<string, string> }[],
    tokens: [] as string[],
    /** When each of `tokens` was issued. */
    issuedAtMs: [] as number[],
    /** While set, it answers in the token endpoint's place. */
    override: null as ((response: ServerResponse) => void) | null,
    stop: () => void server.close().closeAllConnections(),
  }

  server.on('request', async (request, response) => {
    if (request.url === '/jwks') return answer(200, JWKS)(response)
    const form = Object.fromEntries(new URLSearchParams((await request.toArray()).join('')))
    const credentials = Buffer.from(request.headers.authorization?.replace(/^Basic /, '') ?? '', 'base64').toString()
    issuer.requests.push({ credentials, form })
    if (issuer.override) return issuer.override(response)
    const isForm = request.method === 'POST' && request.headers['content-type'] === 'application/x-www-form-urlencoded'
    if (!isForm || form.grant_type !== 'client_credentials') return answer(400, { error: 'invalid_request' })(response)
    if (decodeURIComponent(credentials) !== `${CLIENT.clientId}:${CLIENT.clientSecret}`) {
      return answer(401, { error: 'invalid_client', error_description: 'Unknown client or secret' })(response)
    }
    issuer.tokens.push(jwt(lifeSeconds, claims))
    issuer.issuedAtMs.push(Date.now())
    answer(200, { access_token: issuer.tokens.at(-1), token_type: 'Bearer', expires_in: lifeSeconds })(response)
  })
  return issuer
}

/** An issuer that stops with the test. */
export async function issuerFor(t, options?: Parameters<typeof startIssuer>[0]) {
  const issuer = await startIssuer(options)
  t.teardown(issuer.stop)
  return issuer
}
