// `oauthClientCredentials`, and the settings that become it, against a token endpoint on loopback.
import test from 'ava'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { oauthClientCredentials } from '../../src-ts/auth/index.js'
import { fromProperties } from '../../src-ts/properties/index.js'
import { certificatesIn } from '../support/certificates.js'
import { answer, CLIENT, issuerFor, jwt } from '../support/mock-issuer.js'
import { startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'

const CREDENTIALS = `${CLIENT.clientId}:${CLIENT.clientSecret}`
const BASIC = Buffer.from(CREDENTIALS).toString('base64')
const REFUSED = { name: 'KafkaJSSASLAuthenticationError', retriable: false }

const saslFor = ({ tokenEndpoint }, more = {}) => oauthClientCredentials({ tokenEndpoint, ...CLIENT, ...more })

function showsNoSecret(t, thing) {
  const shown = inspect(thing, { depth: null, showHidden: true })
  t.false(shown.includes('hunter2') || shown.includes(BASIC), shown)
}

async function failureOf(t, override, options = {}) {
  const issuer = await issuerFor(t)
  issuer.override = override
  const error: any = await t.throwsAsync(saslFor(issuer, options).oauthBearerProvider())
  showsNoSecret(t, error)
  return error
}

test('the first login asks for a token, and all others share it', async (t) => {
  const issuer = await issuerFor(t)
  const sasl = saslFor(issuer, { scope: 'kafka write', extensions: { logicalCluster: 'lkc-1' } })
  const logins = await Promise.all([1, 2, 3].map(sasl.oauthBearerProvider))
  for (const login of logins) t.like(login, { value: issuer.tokens[0], extensions: { logicalCluster: 'lkc-1' } })
  t.deepEqual(issuer.requests, [
    { credentials: CREDENTIALS, form: { grant_type: 'client_credentials', scope: 'kafka write' } },
  ])
  t.is(sasl.mechanism, 'oauthbearer')
  showsNoSecret(t, sasl)
})

test("a token's life is the shorter of expires_in and its own exp, unless our clock has passed that", async (t) => {
  const fetchesFor = async (reply) => {
    const issuer = await issuerFor(t)
    issuer.override = (response) => answer(200, reply())(response)
    const sasl = saslFor(issuer)
    await sasl.oauthBearerProvider()
    await sleep(1100)
    await sasl.oauthBearerProvider()
    return issuer.requests.length
  }
  const [byExp, byText, skewed, unstated] = await Promise.all([
    fetchesFor(() => ({ access_token: jwt(0, { exp: Date.now() / 1000 + 1 }), expires_in: 3600 })),
    fetchesFor(() => ({ access_token: 'opaque', expires_in: '1' })),
    fetchesFor(() => ({ access_token: jwt(-600), expires_in: 3600 })),
    fetchesFor(() => ({ access_token: 'opaque' })),
  ])
  t.true(byExp > 1 && byText > 1)
  t.deepEqual([skewed, unstated], [1, 1])
})

test("a refusal is final, and names the endpoint's status and error", async (t) => {
  const error = await failureOf(t, null, { clientSecret: 'hunter2-old' })
  t.like(error, REFUSED)
  t.regex(error.message, /^The token endpoint http:\S+\/token answered with status 401: invalid_client: Unknown client/)
  t.regex((await failureOf(t, answer(302, ''))).message, /status 302\. A redirect is not followed/)
  t.regex((await failureOf(t, answer(200, '<html>hunter2'))).message, /status 200, but with no access_token/)
  const withStatus200 = answer(200, { error: 'invalid_scope', error_description: CLIENT.clientSecret })
  t.regex((await failureOf(t, withStatus200)).message, /no access_token: invalid_scope$/)
})

test('an https: URL for a plain port is named as the cause', async (t) => {
  const tokenEndpoint = (await issuerFor(t)).tokenEndpoint.replace('http:', 'https:')
  await t.throwsAsync(saslFor({ tokenEndpoint }).oauthBearerProvider(), { message: /does not speak TLS on that port$/ })
})

test('an endpoint that is overloaded, hangs up, stalls or floods gives an error that may be retried', async (t) => {
  for (const [override, message, options] of [
    [answer(503, '<html>'), /status 503$/],
    [answer(429, { error: 'slow_down' }), /status 429: slow_down$/],
    [(response) => response.destroy(), /could not be used: socket hang up/],
    [(response) => response.write('{', () => response.destroy()), /could not be used: aborted/],
    [(response) => response.write('{'), /gave no token within 200 ms/, { timeoutMs: 200 }],
    [answer(200, ' '.repeat(2_000_000)), /reply is larger than/],
  ] as any) {
    const error = await failureOf(t, override, options)
    t.regex(error.message, message)
    t.true(error.retriable)
  }
})

test('a secret that the endpoint echoes, or that is in its URL, stays out of the error', async (t) => {
  for (const echo of [CLIENT.clientSecret, encodeURIComponent(CLIENT.clientSecret), BASIC]) {
    const error = await failureOf(t, answer(400, { error: 'invalid_client', error_description: `Bad: ${echo}` }))
    t.regex(error.message, /status 400: invalid_client$/)
  }
  const issuer = await issuerFor(t)
  issuer.override = answer(403, '')
  const tokenEndpoint = `${issuer.tokenEndpoint.replace('//', '//me:hunter2@')}?key=hunter2`
  showsNoSecret(t, await t.throwsAsync(saslFor({ tokenEndpoint }).oauthBearerProvider()))
})

test('a bad option is named at once', (t) => {
  const tokenEndpoint = 'https://issuer.test/token'
  for (const [options, message] of [
    [{ tokenEndpoint: 'issuer.test/token' }, /"tokenEndpoint" must be an https: or http: URL/],
    [{ clientId: undefined }, /"clientId" is missing or empty/],
    [{ clientSecret: '' }, /"clientSecret" is missing or empty/],
    [{ clientSecret: Buffer.from('hunter2') }, /"clientSecret" must be a string/],
    [{ scope: ['a', 'b'] }, /"scope" must be a string/],
    [{ extensions: new Map() }, /"extensions" must be a plain object/],
    [{ extensions: { logical_cluster: 'a' } }, /letters only/],
    [{ extensions: { logicalCluster: undefined } }, /"extensions.logicalCluster" has no value/],
    [{ scopes: 'hunter2' }, /"scopes" is not an option\. The options are .*\bscope\b/],
    [{ timeoutMs: '5s' }, /"timeoutMs" must be a number/],
  ] as any) {
    showsNoSecret(
      t,
      t.throws(() => saslFor({ tokenEndpoint }, options), { message }),
    )
  }
  t.throws(() => oauthClientCredentials(undefined), { message: /"tokenEndpoint"/ })
})

test('a program that imports kafkawire/auth and holds a token ends by itself', async (t) => {
  const { tokenEndpoint, tokens } = await issuerFor(t)
  const program = `
    import { oauthClientCredentials } from 'kafkawire/auth'
    const sasl = oauthClientCredentials(${JSON.stringify({ tokenEndpoint, ...CLIENT })})
    process.stdout.write((await sasl.oauthBearerProvider()).value)`
  t.deepEqual(await startProgram(t, ['--input-type=module', '-e', program]).ended, { code: 0, output: tokens[0] })
})

const MODULE = 'org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required'
const JAAS_CLIENT = `clientId="${CLIENT.clientId}" clientSecret='${CLIENT.clientSecret}'`
const LIBRDKAFKA_CLIENT = [
  'sasl.oauthbearer.method=OIDC',
  `sasl.oauthbearer.client.id=${CLIENT.clientId}`,
  `sasl.oauthbearer.client.secret=${CLIENT.clientSecret}`,
]
const SHARED_CLIENT = [
  `sasl.oauthbearer.client.credentials.client.id=${CLIENT.clientId}`,
  `sasl.oauthbearer.client.credentials.client.secret=${CLIENT.clientSecret}`,
]

function read({ tokenEndpoint }, ...lines): any {
  const common = ['bootstrap.servers=kafka.test:9092', 'security.protocol=SASL_SSL', 'sasl.mechanism=OAUTHBEARER']
  return fromProperties([...common, `sasl.oauthbearer.token.endpoint.url=${tokenEndpoint}`, ...lines].join('\n'))
}

test("Java's and librdkafka's OIDC settings, old and new, ask for the same token", async (t) => {
  const javaExtensions = `extension_logicalCluster="lkc-1" extension_identityPoolId='pool-A'`
  const librdkafkaRest = [
    'sasl.oauthbearer.scope=kafka',
    'sasl.oauthbearer.extensions=logicalCluster=lkc-1, identityPoolId = pool-A,',
  ]
  for (const lines of [
    [
      'sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler',
      `sasl.jaas.config=${MODULE} \\\n ${JAAS_CLIENT} \\\n scope="kafka" \\\n ${javaExtensions};`,
    ],
    [...SHARED_CLIENT, 'sasl.oauthbearer.scope=kafka', `sasl.jaas.config=${MODULE} scope="old" ${javaExtensions};`],
    [...LIBRDKAFKA_CLIENT, ...librdkafkaRest],
    ['sasl.oauthbearer.method=oidc', ...SHARED_CLIENT, ...librdkafkaRest],
  ]) {
    const issuer = await issuerFor(t)
    const { client, ignored } = read(issuer, ...lines)
    const { value, extensions } = await client.sasl.oauthBearerProvider()
    t.deepEqual([value], issuer.tokens)
    t.deepEqual(extensions, { logicalCluster: 'lkc-1', identityPoolId: 'pool-A' })
    t.is(issuer.requests[0].form.scope, 'kafka')
    t.deepEqual(ignored, [])
  }
})

test("Java's settings for encoding the credentials and for time limits apply", async (t) => {
  const issuer = await issuerFor(t)
  const login = (...lines) =>
    read(issuer, `sasl.jaas.config=${MODULE} ${JAAS_CLIENT};`, ...lines).client.sasl.oauthBearerProvider()
  await login('sasl.oauthbearer.header.urlencode=true')
  t.is(issuer.requests[0].credentials, 'orders:hunter2%2B%2F%3D%7E')
  issuer.override = () => {}
  const limits = ['sasl.login.connect.timeout.ms=50', 'sasl.login.read.timeout.ms=70']
  await t.throwsAsync(login(...limits), { message: /within 120 ms/ })
})

test("an https endpoint is verified against its own authority, and never the brokers'", async (t) => {
  const { make, path } = certificatesIn(temporaryFolder(t, {}))
  const tls = make('issuer')
  const issuer = await issuerFor(t, { tls })
  const ca = path('issuer.pem')
  for (const sasl of [
    saslFor(issuer, { ssl: { ca: tls.cert } }),
    read(issuer, `sasl.jaas.config=${MODULE} ${JAAS_CLIENT} ssl.truststore.type=PEM ssl.truststore.location="${ca}";`)
      .client.sasl,
    read(issuer, ...LIBRDKAFKA_CLIENT, `https.ca.location=${ca}`).client.sasl,
  ]) {
    t.is((await sasl.oauthBearerProvider()).value, issuer.tokens.at(-1))
  }
  const { sasl } = read(issuer, ...LIBRDKAFKA_CLIENT, `ssl.ca.location=${ca}`).client
  t.like(await t.throwsAsync(sasl.oauthBearerProvider(), { message: /self.signed.*TLS options of its own/ }), REFUSED)
  t.is(issuer.requests.length, 3)
})

test('OAuth settings that mean another way of getting a token are refused by name', (t) => {
  const endpoint = { tokenEndpoint: 'https://issuer.test/token' }
  const jaas = `sasl.jaas.config=${MODULE} ${JAAS_CLIENT};`
  for (const [lines, message] of [
    [[jaas, 'sasl.login.callback.handler.class=com.shop.Handler'], /handler.class \(line 6\) names a class/],
    [[jaas, 'sasl.oauthbearer.token.endpoint.url=ftp://issuer.test'], /endpoint.url \(line 6\) must be an https:/],
    [[jaas, 'sasl.oauthbearer.assertion.claim.iss=shop'], /assertion.private.key.file is missing/],
    [[`sasl.jaas.config=${MODULE} clientId="orders";`], /and so is the JAAS option clientSecret/],
    [[jaas.replace(';', ' oauth.audience="kafka";')], /not supported \(oauth.audience\)/],
    [LIBRDKAFKA_CLIENT.slice(1), /sasl.oauthbearer.method must be oidc/],
    [[...LIBRDKAFKA_CLIENT, 'sasl.oauthbearer.extensions=hunter2'], /must list name=value/],
    [[...LIBRDKAFKA_CLIENT, 'sasl.oauthbearer.grant.type=jwt-bearer'], /must be one of client_credentials/],
  ] as any) {
    showsNoSecret(
      t,
      t.throws(() => read(endpoint, ...lines), { message }),
    )
  }
})

test('a passphrase of the wrong type fails for good, and is not quoted', async (t) => {
  const tokenEndpoint = (await issuerFor(t)).tokenEndpoint.replace('http:', 'https:')
  const sasl = saslFor({ tokenEndpoint }, { ssl: { key: 'made-up', passphrase: 918273645 } })
  const error = await t.throwsAsync(sasl.oauthBearerProvider())
  t.like(error, REFUSED)
  t.regex(error.message, /passphrase/)
  t.notRegex(inspect(error), /918273645/)
})
