// The ways to a token beside a client secret, in code and from files, against a token endpoint on loopback.
import test from 'ava'
import { generateKeyPairSync, webcrypto } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { inspect } from 'node:util'
import { HttpsProxyAgent } from 'https-proxy-agent'
import { oauthClientCredentials, oauthJwtBearer, oauthTokenFile } from '../../src-ts/auth/index.js'
import { fromProperties } from '../../src-ts/properties/index.js'
import { certificatesIn } from '../support/certificates.js'
import { answer, CLIENT, issuerFor } from '../support/mock-issuer.js'
import { temporaryFolder } from '../support/temporary-folder.js'

for (const name of Object.keys(process.env)) if (name.startsWith('OAUTH_')) delete process.env[name]

const CLIENT_ASSERTION = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer'
const BEARER_GRANT = 'urn:ietf:params:oauth:grant-type:jwt-bearer'
const MODULE = 'sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required'
const RSA = generateKeyPairSync('rsa', { modulusLength: 2048 })
const EC = generateKeyPairSync('ec', { namedCurve: 'P-256' })
/** RFC 7518's algorithms in Web Crypto's terms. */
const VERIFIERS = {
  RS256: [RSA, { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' }],
  PS256: [RSA, { name: 'RSA-PSS', hash: 'SHA-256', saltLength: 32 }],
  ES256: [EC, { name: 'ECDSA', hash: 'SHA-256', namedCurve: 'P-256' }],
}

const pemOf = ({ privateKey }, passphrase?) =>
  privateKey.export({ type: 'pkcs8', format: 'pem', ...(passphrase && { cipher: 'aes-256-cbc', passphrase }) })

/** The header and claims of a JWT. Throws unless its signature is right. */
async function verified(jwt: string) {
  const parts = jwt.split('.')
  const [header, claims] = parts.slice(0, 2).map((part) => JSON.parse(Buffer.from(part, 'base64url').toString()))
  const [{ publicKey }, algorithm] = VERIFIERS[header.alg]
  const key = await webcrypto.subtle.importKey('jwk', publicKey.export({ format: 'jwk' }), algorithm, false, ['verify'])
  const [signature, signed] = [Buffer.from(parts[2], 'base64url'), Buffer.from(`${parts[0]}.${parts[1]}`)]
  if (!(await webcrypto.subtle.verify(algorithm, key, signature, signed))) throw new Error('The signature is wrong')
  return { header, claims }
}

/** An issuer that grants anything. `ask` makes one request and resolves to it. */
async function setUp(t, files = {}, options = {}) {
  const issuer = await issuerFor(t, options)
  issuer.override = (response) => answer(200, { access_token: `token-${issuer.requests.length}` })(response)
  const folder = temporaryFolder(t, files)
  async function ask(sasl) {
    const { value, extensions, onRefused } = await sasl.oauthBearerProvider()
    t.is(value, `token-${issuer.requests.length}`)
    onRefused()
    return { ...issuer.requests.at(-1), extensions }
  }
  const path = (name) => join(folder, name).replaceAll('\\', '/')
  return { issuer, tokenEndpoint: issuer.tokenEndpoint, ask, path }
}

function saslOf(...lines): any {
  const common = ['bootstrap.servers=kafka.test:9092', 'security.protocol=SASL_SSL', 'sasl.mechanism=OAUTHBEARER']
  const { client, ignored } = fromProperties([...common, ...lines].join('\n'))
  if (ignored.length > 0) throw new Error(`Ignored: ${ignored}`)
  return client.sasl
}

const assertionLines = (settings) =>
  Object.entries(settings).map(([key, value]) => `sasl.oauthbearer.assertion.${key}=${value}`)

function strimzi(options) {
  const written = Object.entries(options).map(([key, value]) => ` \\\n  oauth.${key}="${value}"`)
  const handler = 'sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler'
  return saslOf(handler, `${MODULE}${written.join('')} ;`)
}

test('an audience and other parameters go into the form, and cannot change the grant', async (t) => {
  const { tokenEndpoint, ask } = await setUp(t)
  const parameters = { resource: 'api://a b&c', grant_type: 'password' }
  const { form } = await ask(
    oauthClientCredentials({ tokenEndpoint, ...CLIENT, audience: 'https://kafka.test/', parameters }),
  )
  t.deepEqual(form, { grant_type: 'client_credentials', audience: 'https://kafka.test/', resource: 'api://a b&c' })
})

test('a client assertion has what RFC 7523 demands, under each algorithm, and is new for each request', async (t) => {
  const { tokenEndpoint, ask } = await setUp(t)
  for (const [keys, algorithm, alg] of [
    [RSA, undefined, 'RS256'],
    [RSA, 'PS256', 'PS256'],
    [EC, undefined, 'ES256'],
  ] as any) {
    const clientAssertion = { privateKey: pemOf(keys), algorithm, header: { kid: 'k1', alg: 'none' } }
    const sasl = oauthClientCredentials({ tokenEndpoint, clientId: 'orders', clientAssertion })
    const [first, second] = [await ask(sasl), await ask(sasl)]
    const { client_assertion: jwt, ...rest } = first.form
    t.deepEqual(rest, {
      grant_type: 'client_credentials',
      client_id: 'orders',
      client_assertion_type: CLIENT_ASSERTION,
    })
    t.is(first.credentials, '')
    const { header, claims } = await verified(jwt)
    t.deepEqual(header, { alg, typ: 'JWT', kid: 'k1' })
    t.like(claims, { iss: 'orders', sub: 'orders', aud: tokenEndpoint, exp: claims.iat + 300, nbf: claims.iat - 60 })
    t.true(Math.abs(claims.iat - Date.now() / 1000) < 60)
    t.not((await verified(second.form.client_assertion)).claims.jti, claims.jti)
  }
})

test('an assertion may come from a function, or from a file that is read for each request', async (t) => {
  const { tokenEndpoint, ask, path } = await setUp(t, { jwt: '\ufeffa.b.c\r\n' })
  const { form } = await ask(oauthJwtBearer({ tokenEndpoint, scope: 'kafka', assertion: async () => 'x.y.z' }))
  t.deepEqual(form, { grant_type: BEARER_GRANT, assertion: 'x.y.z', scope: 'kafka' })
  const sasl = saslOf(
    `sasl.oauthbearer.token.endpoint.url=${tokenEndpoint}`,
    `${MODULE};`,
    ...assertionLines({ file: path('jwt') }),
  )
  t.is((await ask(sasl)).form.client_assertion, 'a.b.c')
  writeFileSync(path('jwt'), 'd.e.f')
  t.is((await ask(sasl)).form.client_assertion, 'd.e.f')
})

test("Java's and librdkafka's JWT bearer settings sign with the key and template that the files hold now", async (t) => {
  const template = (kid) => JSON.stringify({ header: { kid }, payload: { sub: 'from-template', exp: 1 } })
  const { tokenEndpoint, ask, path } = await setUp(t)
  const common = {
    'private.key.file': path('key'),
    'private.key.passphrase': 'hunter2',
    'claim.iss': 'shop',
    'claim.sub': 'orders',
    'claim.aud': 'issuer',
    'claim.exp.seconds': 600,
    'claim.nbf.seconds': 0,
    'claim.jti.include': true,
  }
  for (const lines of [
    [
      `${MODULE};`,
      'sasl.oauthbearer.jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever',
      ...assertionLines({ ...common, 'template.file': path('template') }),
    ],
    [
      'sasl.oauthbearer.method=oidc',
      `sasl.oauthbearer.grant.type=${BEARER_GRANT}`,
      ...assertionLines({ ...common, 'jwt.template.file': path('template') }),
    ],
  ]) {
    let sasl
    for (const [keys, alg] of [
      [RSA, 'RS256'],
      [EC, 'ES256'],
    ] as any) {
      writeFileSync(path('key'), pemOf(keys, 'hunter2'))
      writeFileSync(path('template'), `\ufeff${template(alg)}`)
      sasl ??= saslOf(`sasl.oauthbearer.token.endpoint.url=${tokenEndpoint}`, ...lines)
      const { form } = await ask(sasl)
      t.deepEqual(form, { grant_type: BEARER_GRANT, assertion: form.assertion })
      const { header, claims } = await verified(form.assertion)
      t.like(header, { alg, kid: alg })
      t.like(claims, { iss: 'shop', sub: 'from-template', aud: 'issuer', exp: claims.iat + 600, nbf: claims.iat })
    }
  }
})

test('a token file is read at each login, and a fault in it may be retried', async (t) => {
  const { path } = await setUp(t)
  const file = path('my token')
  const fromFile = (url) => saslOf(`sasl.oauthbearer.token.endpoint.url=${url}`, `${MODULE} extension_pool="a";`)
  const all = [
    oauthTokenFile({ path: file, extensions: { pool: 'a' } }),
    fromFile(pathToFileURL(file)),
    fromFile(`file:${file}`),
  ]
  t.like(await t.throwsAsync(all[0].oauthBearerProvider(), { message: /token file cannot be read \(ENOENT\)/ }), {
    retriable: true,
  })
  for (const value of ['first', 'second']) {
    writeFileSync(file, `${value}\n`)
    for (const sasl of all) t.deepEqual(await sasl.oauthBearerProvider(), { value, extensions: { pool: 'a' } })
  }
  for (const [content, message] of [
    ['\n', /is empty/],
    [Buffer.from('hunter2', 'utf16le'), /in UTF-8/],
    ['{ "token": "hunter2" }', /token alone/],
  ] as any) {
    writeFileSync(file, content)
    t.notRegex(inspect(await t.throwsAsync(all[0].oauthBearerProvider(), { message })), /hunter2/)
  }
})

test('a request goes through the proxy of its agent, and the endpoint is still verified', async (t) => {
  const tls = certificatesIn(temporaryFolder(t, {})).make('localhost')
  const { issuer, ask } = await setUp(t, {}, { tls })
  const tokenEndpoint = issuer.tokenEndpoint.replace('127.0.0.1', 'localhost')
  const { host, port } = new URL(tokenEndpoint)
  const tunnels = []
  const proxy = createServer().on('connect', ({ url }, client) => {
    tunnels.push(url)
    const upstream = connect(Number(port), '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'))
    for (const socket of [client, upstream]) socket.on('error', () => {})
    client.pipe(upstream).pipe(client)
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => void proxy.close())
  const options = {
    tokenEndpoint,
    ...CLIENT,
    agent: new HttpsProxyAgent(`http://127.0.0.1:${(proxy.address() as any).port}`),
  }
  await ask(oauthClientCredentials({ ...options, ssl: { ca: tls.cert } }))
  await t.throwsAsync(oauthClientCredentials(options).oauthBearerProvider(), { message: /self.signed/ })
  t.deepEqual(tunnels, [host, host])
})

test("Strimzi's options ask as its handler does", async (t) => {
  const { tokenEndpoint, ask, path } = await setUp(t, { jwt: 'a.b.c\n' })
  const common = { 'token.endpoint.uri': tokenEndpoint, 'client.id': 'orders', 'username.claim': 'preferred_username' }
  const [secret, basic] = [{ 'client.secret': 's' }, 'orders:s']
  const user = { 'password.grant.username': 'ann', 'password.grant.password': 'p w' }
  for (const [options, credentials, form] of [
    [{ ...secret, scope: 'a', audience: 'b' }, basic, { grant_type: 'client_credentials', scope: 'a', audience: 'b' }],
    [{ 'refresh.token': 'r', ...user }, '', { grant_type: 'refresh_token', refresh_token: 'r', client_id: 'orders' }],
    [{ ...secret, ...user }, basic, { grant_type: 'password', username: 'ann', password: 'p w' }],
    [
      { 'client.assertion.location': path('jwt') },
      '',
      {
        grant_type: 'client_credentials',
        client_id: 'orders',
        client_assertion: 'a.b.c',
        client_assertion_type: CLIENT_ASSERTION,
      },
    ],
  ] as any) {
    const sasl = strimzi({ ...common, ...options, 'sasl.extension.poolId': 'p' })
    t.deepEqual(await ask(sasl), { credentials, form, extensions: { poolId: 'p' } })
  }
  t.like(await strimzi({ 'access.token': 'given' }).oauthBearerProvider(), { value: 'given' })
  t.like(await strimzi({ 'access.token.location': path('jwt') }).oauthBearerProvider(), { value: 'a.b.c' })
  t.throws(() => strimzi(secret), { message: /needs an https: or http: URL in oauth.token.endpoint.uri/ })
  t.throws(() => strimzi(common), { message: /needs oauth.client.secret/ })
  t.throws(() => strimzi({ ...common, ...secret, scopes: 'a' }), { message: /not supported \(oauth.scopes\)/ })
})

test.serial("Strimzi's trust store, time limits and environment variables apply", async (t) => {
  const { make, path } = certificatesIn(temporaryFolder(t, {}))
  const { issuer, tokenEndpoint, ask } = await setUp(t, {}, { tls: make('issuer') })
  process.env.OAUTH_CLIENT_SECRET = 'from-variable'
  t.teardown(() => void delete process.env.OAUTH_CLIENT_SECRET)
  const common = { 'token.endpoint.uri': tokenEndpoint, 'client.id': 'orders', 'client.secret': 'old' }
  await t.throwsAsync(strimzi(common).oauthBearerProvider(), { message: /self.signed/ })
  const trusting = { ...common, 'ssl.truststore.location': path('issuer.pem'), 'ssl.truststore.type': 'PEM' }
  t.like(await ask(strimzi(trusting)), { credentials: 'orders:from-variable' })
  issuer.override = () => {}
  const hasty = strimzi({ ...trusting, 'connect.timeout.seconds': 1, 'read.timeout.seconds': 1 })
  await t.throwsAsync(hasty.oauthBearerProvider(), { message: /within 2000 ms/ })
})

test('an assertion, a password or a parameter that the endpoint echoes stays out of the error', async (t) => {
  const { issuer, tokenEndpoint } = await setUp(t)
  issuer.override = answer(400, { error: 'invalid_grant', error_description: 'Cannot use hunter2+x' })
  const common = { 'token.endpoint.uri': tokenEndpoint, 'client.id': 'orders' }
  for (const sasl of [
    oauthJwtBearer({ tokenEndpoint, assertion: () => 'hunter2+x' }),
    oauthClientCredentials({ tokenEndpoint, clientAssertion: () => 'hunter2+x' }),
    oauthClientCredentials({ tokenEndpoint, clientId: 'a', clientSecret: 'zzz', parameters: { key: 'hunter2 x' } }),
    oauthClientCredentials({ tokenEndpoint: `${tokenEndpoint}?key=hunter2`, clientId: 'a', clientSecret: 'zzz' }),
    strimzi({ ...common, 'refresh.token': 'hunter2+x' }),
    strimzi({ ...common, 'password.grant.username': 'bob', 'password.grant.password': 'hunter2+x' }),
  ]) {
    await t.throwsAsync(sasl.oauthBearerProvider(), { message: /status 400: invalid_grant$/ })
  }
})

test('a bad assertion is named at once, and never quoted', async (t) => {
  const { tokenEndpoint, path } = await setUp(t, { template: '{ hunter2' })
  const privateKey = pemOf(EC)
  for (const [assertion, message] of [
    [undefined, /give one of "privateKey", "privateKeyFile" and "file"/],
    ['hunter2', /must be an object/],
    [{ privateKey: 'hunter2' }, /must be in PEM form/],
    [{ privateKey: pemOf(EC, 'hunter2') }, /with its passphrase/],
    [{ privateKey: pemOf(EC, 'hunter2'), passphrase: 'hunter2-old' }, /with its passphrase/],
    [{ privateKeyFile: 'hunter2' }, /file cannot be read \(ENOENT\)/],
    [{ privateKey, algorithm: 'RS256' }, /This key is prime256v1/],
    [{ privateKey, templateFile: path('template') }, /cannot be read as JSON/],
    [{ privateKey, lifetimeSeconds: '5m' }, /whole number of seconds/],
    [{ privateKey, kid: 'hunter2' }, /"kid" is not an option/],
  ] as any) {
    t.notRegex(inspect(t.throws(() => oauthJwtBearer({ tokenEndpoint, assertion }), { message })), /hunter2/)
  }
  const both = { tokenEndpoint, ...CLIENT, clientAssertion: { privateKey } }
  t.throws(() => oauthClientCredentials(both), { message: /only one of/ })
})
