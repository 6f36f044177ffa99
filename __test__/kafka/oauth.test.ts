// `kafkawire/auth` against a real broker that checks each JWT's signature, issuer, audience and expiry.
import { generateKeyPairSync } from 'node:crypto'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import ava from 'ava'
import { oauthClientCredentials } from '../../src-ts/auth/index.js'
import { fromProperties, Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'
import { QUICK_JVM } from '../../tools/kafka/jars.mjs'
import { testIf, textValues } from '../support/kafka/producer-setup.js'
import { answer, AUDIENCE, CLIENT, ISSUER, issuerFor, jwt, startIssuer } from '../support/mock-issuer.js'
import { temporaryFolder } from '../support/temporary-folder.js'

const PACKAGE = 'org.apache.kafka.common.security.oauthbearer'
const OUTAGE_MS = 6000
const canValidate = !isOlderThan('3.4')
/** One at a time, since a broker kept busy by another test could outlast a short session. */
const test = testIf(canValidate, 'a broker that validates JWTs', ava.serial)

let keys
let kafka

const listenerProperties = (name, sessionMs) => ({
  [`listener.name.${name}.oauthbearer.sasl.jaas.config`]: `${PACKAGE}.OAuthBearerLoginModule required;`,
  [`listener.name.${name}.oauthbearer.sasl.server.callback.handler.class`]: `${PACKAGE}.OAuthBearerValidatorCallbackHandler`,
  [`listener.name.${name}.oauthbearer.connections.max.reauth.ms`]: sessionMs,
})

ava.before(async () => {
  if (!canValidate) return
  keys = await startIssuer()
  kafka = await startKafka({
    listeners: { LONG: 'SASL_PLAINTEXT', SHORT: 'SASL_PLAINTEXT' },
    jvmFlags: [...QUICK_JVM, `-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=${keys.jwksEndpoint}`],
    properties: {
      'sasl.enabled.mechanisms': 'OAUTHBEARER',
      'sasl.oauthbearer.jwks.endpoint.url': keys.jwksEndpoint,
      'sasl.oauthbearer.expected.audience': AUDIENCE,
      'sasl.oauthbearer.expected.issuer': ISSUER,
      'sasl.oauthbearer.clock.skew.seconds': 0,
      // A session ends after this long, or with its token.
      ...listenerProperties('long', 3_600_000),
      ...listenerProperties('short', 3000),
    },
  })
})

ava.after.always(async () => {
  await kafka?.stop()
  keys?.stop()
})

const warnings = []
process.on('warning', (warning) => warnings.push(warning.message))

function clientOf(config) {
  const logs = []
  const logCreator = () => (entry) => logs.push(entry)
  return { logs, client: new Kafka({ connectionTimeout: 20_000, logLevel: logLevel.DEBUG, logCreator, ...config }) }
}

const configFor = (listener, { tokenEndpoint }, more = {}) => ({
  brokers: kafka.listeners[listener],
  sasl: oauthClientCredentials({ tokenEndpoint, ...CLIENT, ...more }),
})

async function connected(t, party) {
  t.teardown(() => party.disconnect())
  await party.connect()
  return party
}

function showsNoSecret(t, things, issuer) {
  const shown = inspect([things, warnings], { depth: null, maxArrayLength: null, maxStringLength: null })
  for (const secret of [CLIENT.clientSecret, ...issuer.tokens]) t.false(shown.includes(secret))
}

test('a producer, a consumer and an admin sign in with one token', async (t) => {
  const issuer = await issuerFor(t)
  const { client } = clientOf(configFor('LONG', issuer, { extensions: { logicalCluster: 'lkc-1' } }))
  const parties = [
    client.producer(),
    client.consumer({ groupId: uniqueName('group'), maxWaitTimeInMs: 100 }),
    client.admin(),
  ]
  const [producer, consumer, admin] = await Promise.all(parties.map((party) => connected(t, party)))
  const topic = await createTopic(kafka, { partitions: 1 })
  t.true((await admin.listTopics()).includes(topic))
  await producer.produce({ topic, value: 'paid' })
  await consumer.subscribe({ topic, fromBeginning: true })
  const { message } = await new Promise<any>((eachMessage, reject) => consumer.run({ eachMessage }).catch(reject))
  t.is(String(message.value), 'paid')
  t.is(issuer.requests.length, 1)
})

test("Java's and librdkafka's OIDC files produce to the broker", async (t) => {
  const { tokenEndpoint } = await issuerFor(t)
  const topic = await createTopic(kafka, { partitions: 1 })
  const common = `bootstrap.servers=${kafka.listeners.LONG}
    security.protocol=SASL_PLAINTEXT
    sasl.mechanism=OAUTHBEARER
    sasl.oauthbearer.token.endpoint.url=${tokenEndpoint}`
  const files = {
    java: `${common}
      sasl.login.callback.handler.class=${PACKAGE}.OAuthBearerLoginCallbackHandler
      sasl.jaas.config=${PACKAGE}.OAuthBearerLoginModule required \\
        clientId='${CLIENT.clientId}' clientSecret='${CLIENT.clientSecret}' extension_logicalCluster='lkc-1';`,
    librdkafka: `${common}
      sasl.oauthbearer.method=oidc
      sasl.oauthbearer.client.id=${CLIENT.clientId}
      sasl.oauthbearer.client.secret=${CLIENT.clientSecret}`,
  }
  for (const [value, file] of Object.entries(files)) {
    const settings = fromProperties(file)
    const producer = await connected(t, clientOf(settings.client).client.producer(settings.producer))
    await producer.produce({ topic, value })
  }
  t.deepEqual(textValues(await readTopic(kafka, topic)), Object.keys(files))
})

test("files with an assertion, the JWT bearer grant, a token file or Strimzi's handler produce to the broker", async (t) => {
  const issuer = await issuerFor(t)
  issuer.override = (response) => answer(200, { access_token: jwt(3600) })(response)
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' })
  const folder = temporaryFolder(t, { key, token: jwt(3600) })
  const module = `sasl.jaas.config=${PACKAGE}.OAuthBearerLoginModule required`
  const assertion = [
    `${module};`,
    `sasl.oauthbearer.token.endpoint.url=${issuer.tokenEndpoint}`,
    `sasl.oauthbearer.assertion.private.key.file=${join(folder, 'key').replaceAll('\\', '/')}`,
    'sasl.oauthbearer.assertion.claim.iss=orders',
  ]
  const files = {
    assertion,
    bearer: [...assertion, `sasl.oauthbearer.jwt.retriever.class=${PACKAGE}.JwtBearerJwtRetriever`],
    file: [`${module};`, `sasl.oauthbearer.token.endpoint.url=${pathToFileURL(join(folder, 'token'))}`],
    strimzi: [
      'sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler',
      `${module} oauth.token.endpoint.uri="${issuer.tokenEndpoint}" oauth.client.id="a" oauth.client.secret="b";`,
    ],
  }
  const topic = await createTopic(kafka, { partitions: 1 })
  const common = [
    `bootstrap.servers=${kafka.listeners.LONG}`,
    'security.protocol=SASL_PLAINTEXT',
    'sasl.mechanism=OAUTHBEARER',
  ]
  for (const [value, lines] of Object.entries(files)) {
    const { client } = clientOf(fromProperties([...common, ...lines].join('\n')).client)
    await (await connected(t, client.producer())).produce({ topic, value })
  }
  t.deepEqual(textValues(await readTopic(kafka, topic)), Object.keys(files))
})

test('connect() fails without a retry when the issuer refuses the secret, or the broker the token', async (t) => {
  for (const [claims, options, message] of [
    [{}, { clientSecret: 'wrong' }, /status 401: invalid_client/],
    [{ aud: 'another service' }, {}, /OAUTHBEARER authentication failed: .*invalid_token/],
  ] as any) {
    const issuer = await issuerFor(t, { claims })
    const { client, logs } = clientOf(configFor('LONG', issuer, options))
    const error = await t.throwsAsync(connected(t, client.producer()), { message })
    t.is(error.name, 'KafkaJSSASLAuthenticationError')
    t.is(issuer.requests.length, 1)
    showsNoSecret(t, [error, logs], issuer)
  }
})

/** Sends 50 records a second before, during and after an outage of the issuer, and checks that each is stored once. */
async function sendThroughOutage(t, { listener, lifeSeconds, outageAtMs, outage }) {
  const issuer = await issuerFor(t, { lifeSeconds })
  const topic = await createTopic(kafka, { partitions: 1 })
  const { client, logs } = clientOf(configFor(listener, issuer))
  const producer = client.producer()
  const counts = { logins: 0, acks: 0 }
  producer.on(
    producer.events.REQUEST,
    ({ payload }) => void (payload.apiName === 'SaslAuthenticate' && counts.logins++),
  )
  await connected(t, producer)

  const [values, sends, rejections] = [[], [], []]
  /** Resolves to what happened meanwhile. */
  async function sendUntil(endMs) {
    const before = { ...counts, fetches: issuer.requests.length }
    for (; Date.now() < endMs; await sleep(20)) {
      values.push(`record ${values.length}`)
      const sent = producer.produce({ topic, value: values.at(-1) })
      sends.push(
        sent.then(
          () => counts.acks++,
          (error) => rejections.push(error.message),
        ),
      )
    }
    const fetches = issuer.requests.length - before.fetches
    return { logins: counts.logins - before.logins, acks: counts.acks - before.acks, fetches }
  }
  // A token's renewal is timed from its issue, however long connect() took after that.
  const outageFromMs = issuer.issuedAtMs[0] + outageAtMs
  const before = await sendUntil(outageFromMs)
  issuer.override = outage
  const during = await sendUntil(outageFromMs + OUTAGE_MS)
  issuer.override = null
  const after = await sendUntil(Date.now() + 3000)
  await Promise.all(sends)

  t.log({ before, during, after, sent: values.length })
  t.deepEqual(rejections, [])
  t.deepEqual(textValues(await readTopic(kafka, topic)), values)
  showsNoSecret(t, [logs, client, producer], issuer)
  return { issuer, before, during }
}

// These run side by side, as they mostly wait.
const concurrently = testIf(canValidate, 'a broker that validates JWTs')

concurrently('sessions are renewed with the last valid token while the issuer is down for six seconds', async (t) => {
  // The token falls due for renewal in the outage, and outlives it.
  const story = { listener: 'SHORT', lifeSeconds: 16, outageAtMs: 7500, outage: answer(503, '') }
  const { issuer, before, during } = await sendThroughOutage(t, story)
  t.true(before.logins >= 2 && before.fetches === 0)
  t.true(during.logins >= 2 && during.fetches >= 1 && during.acks > 0)
  t.is(issuer.tokens.length, 2)
  t.is(warnings.filter((text) => text.includes(`${issuer.tokenEndpoint} answered with status 503`)).length, 1)
})

concurrently('no send is rejected when the token and the session both expire in the outage', async (t) => {
  const story = { listener: 'LONG', lifeSeconds: 4, outageAtMs: 7500, outage: (response) => response.destroy() }
  const { before, during } = await sendThroughOutage(t, story)
  t.true(before.logins >= 2 && before.fetches >= 1)
  t.true(during.fetches >= 1 && during.fetches <= 15)
})

/** Each uses a connected client once, and resolves when that has worked. */
const USES = {
  async producer(t, client, topic) {
    const producer = await connected(t, client.producer())
    return () => producer.produce({ topic, value: 'paid' })
  },
  async admin(t, client, topic) {
    const admin = await connected(t, client.admin())
    return () => admin.fetchTopicOffsets(topic)
  },
  async consumer(t, client, topic) {
    const consumer = await connected(t, client.consumer({ groupId: uniqueName('group'), maxWaitTimeInMs: 100 }))
    const writer = await connected(t, clientOf({ brokers: kafka.brokers }).client.producer())
    let onMessage
    const crashed = new Promise((_, reject) =>
      consumer.on(consumer.events.CRASH, ({ payload }) => void (payload.restart || reject(payload.error))),
    )
    await consumer.subscribe({ topic, fromBeginning: true })
    await consumer.run({ eachMessage: async () => onMessage() })
    return () => {
      const received = new Promise((resolve) => (onMessage = resolve))
      return Promise.all([Promise.race([received, crashed]), writer.produce({ topic, value: 'paid' })])
    }
  },
}

for (const [party, start] of Object.entries(USES)) {
  concurrently(
    `the ${party} asks for another token when the broker refuses one that has an hour to live`,
    async (t) => {
      const issuer = await issuerFor(t)
      let isFaulty = false
      let faultAt = Infinity
      issuer.override = (response) => {
        const token = isFaulty ? jwt(3600, { aud: 'another service' }) : jwt(faultAt === Infinity ? 6 : 3600)
        if (isFaulty) [isFaulty, faultAt] = [false, issuer.requests.length]
        answer(200, { access_token: token })(response)
      }
      const use = await start(
        t,
        clientOf(configFor('SHORT', issuer)).client,
        await createTopic(kafka, { partitions: 1 }),
      )
      isFaulty = true
      for (const isReplaced = () => issuer.requests.length > faultAt; !isReplaced(); await sleep(100)) await use()
      await use()
      t.is(issuer.requests.length, faultAt + 1)
    },
  )
}

concurrently('a consumer goes on when the broker refuses a renewal under a new principal', async (t) => {
  let logins = 0
  const sasl = {
    mechanism: 'oauthbearer',
    oauthBearerProvider: async () => ({ value: jwt(3600, { sub: `role-${logins++}` }) }),
  }
  const { client, logs } = clientOf({ brokers: kafka.listeners.SHORT, sasl })
  const use = await USES.consumer(t, client, await createTopic(kafka, { partitions: 1 }))
  while (!logs.some(({ log }) => /Cannot change principals/.test(log.error))) await sleep(100)
  await t.notThrowsAsync(use())
})
