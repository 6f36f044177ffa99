// TLS and SASL through the public API, against one real broker with a listener for each arrangement.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, MissingPrerequisite, readTopic, startKafka } from '../../tools/kafka/index.mjs'
import { testIf, textValues } from '../support/kafka/producer-setup.js'
import { scriptedNetwork } from '../support/wire/scripted-network.js'
import { probe, requireJava, runQuietly } from '../../tools/kafka/programs.mjs'
import { freePort } from '../../tools/kafka/server-properties.mjs'

const PASSWORD = 'alices-real-password'
const SESSION_MS = 2500
const TOKEN_SESSION_MS = 7000
const SCRAMS = ['SCRAM-SHA-256', 'SCRAM-SHA-512']
const STORE_PASSWORD = 'store-secret'
const hasScram = !isOlderThan('3.5')
const testWithScram = testIf(hasScram, 'SCRAM users that are added when the storage is formatted')
const testWithRenewal = testIf(!isOlderThan('2.2'), 'SASL sessions that expire', test.serial)

const folder = mkdtempSync(join(tmpdir(), 'kafkawire-tls-'))
const certificates = {}
let kafka
let deadAddress

/** Self-signed, so it is its own authority. */
async function makeCertificate(name) {
  const [keyFile, certFile] = ['key', 'crt'].map((ending) => join(folder, `${name}.${ending}`))
  const request = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1,DNS:broker.test,DNS:kafka_1`
  await runQuietly('openssl', [...request.split(' '), '-keyout', keyFile, '-out', certFile])
  const [key, cert] = [keyFile, certFile].map((file) => readFileSync(file, 'utf8'))
  certificates[name] = { key, cert, certFile }
}

/** The broker's key, and the client that it trusts, in stores that every Kafka reads. PEM came with 2.7. */
async function makeBrokerStores() {
  const run = (program, command) => runQuietly(program, command.split(' '), { cwd: folder })
  await run(
    'openssl',
    `pkcs12 -export -inkey broker.key -in broker.crt -out broker.p12 -passout pass:${STORE_PASSWORD}`,
  )
  await run(
    'keytool',
    `-importcert -noprompt -file client.crt -keystore clients.jks -storetype JKS -storepass ${STORE_PASSWORD}`,
  )
}

function loginProperties(listener) {
  const modules = {
    plain: `plain.PlainLoginModule required user_alice="${PASSWORD}" user_bob="${PASSWORD}";`,
    'scram-sha-256': 'scram.ScramLoginModule required;',
    'scram-sha-512': 'scram.ScramLoginModule required;',
    oauthbearer: 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
  }
  return Object.fromEntries(
    Object.entries(modules).map(([mechanism, module]) => [
      `listener.name.${listener}.${mechanism}.sasl.jaas.config`,
      `org.apache.kafka.common.security.${module}`,
    ]),
  )
}

test.before(async () => {
  if (probe('openssl version') === null) throw new MissingPrerequisite('`openssl` is needed to make certificates')
  requireJava('java')
  await Promise.all(['broker', 'client', 'stranger'].map(makeCertificate))
  await makeBrokerStores()
  deadAddress = `127.0.0.1:${await freePort()}`
  kafka = await startKafka({
    listeners: {
      TLS: 'SSL',
      MUTUAL: 'SSL',
      SASL: 'SASL_SSL',
      SHORT: 'SASL_PLAINTEXT',
      TOKEN: 'SASL_PLAINTEXT',
      ASTRAY: { protocol: 'PLAINTEXT', advertise: () => deadAddress },
    },
    properties: {
      'ssl.keystore.type': 'PKCS12',
      'ssl.keystore.location': join(folder, 'broker.p12'),
      'ssl.keystore.password': STORE_PASSWORD,
      'listener.name.mutual.ssl.client.auth': 'required',
      'listener.name.mutual.ssl.truststore.location': join(folder, 'clients.jks'),
      'listener.name.mutual.ssl.truststore.password': STORE_PASSWORD,
      'sasl.enabled.mechanisms': ['PLAIN', ...SCRAMS, 'OAUTHBEARER'].join(','),
      ...loginProperties('sasl'),
      ...loginProperties('short'),
      'listener.name.short.sasl.enabled.mechanisms': 'PLAIN',
      ...loginProperties('token'),
      'listener.name.token.oauthbearer.connections.max.reauth.ms': TOKEN_SESSION_MS,
      'listener.name.short.plain.connections.max.reauth.ms': SESSION_MS,
    },
    formatArgs: hasScram
      ? SCRAMS.flatMap((name) => ['--add-scram', `${name}=[name=alice,password="${PASSWORD}"]`])
      : [],
  })
})

test.after.always(async () => {
  await kafka?.stop()
  rmSync(folder, { recursive: true, force: true })
})

const trusting = (more = {}) => ({ ca: certificates.broker.cert, ...more })
const identity = (name) => ({ key: certificates[name].key, cert: certificates[name].cert })
const login = (mechanism, password = PASSWORD) => ({ mechanism, username: 'alice', password })

function unsignedToken(lifeSeconds) {
  const now = Math.floor(Date.now() / 1000)
  const part = (json) => Buffer.from(JSON.stringify(json)).toString('base64url')
  return `${part({ alg: 'none' })}.${part({ sub: 'alice', iat: now - 600, exp: now + lifeSeconds })}.`
}
const bearer = (value) => ({ mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value }) })

function producerOn(t, listener, config = {}, options = {}) {
  const logs = []
  const client = new Kafka({
    brokers: listener ? kafka.listeners[listener] : kafka.brokers,
    connectionTimeout: 20_000,
    logLevel: logLevel.DEBUG,
    logCreator: () => (entry) => logs.push(entry),
    ...config,
  })
  const producer = client.producer(options)
  t.teardown(() => producer.disconnect())
  return { client, producer, logs }
}

function assertNoSecret(t, things, secrets = []) {
  const shown = inspect(things, { depth: null, showHidden: true, maxArrayLength: null, maxStringLength: null })
  const keyLines = Object.values(certificates).map(({ key }) => key.split(/\r?\n/)[3])
  for (const secret of [PASSWORD, ...keyLines, ...secrets]) t.false(shown.includes(secret))
}

async function assertDelivers(t, listener, config, secrets = []) {
  const topic = await createTopic(kafka, { partitions: 1 })
  const { client, producer, logs } = producerOn(t, listener, config)
  await producer.connect()
  // The second spans many TLS records.
  const values = ['small', 'large'.repeat(100_000)]
  for (const value of values) await producer.send({ topic, messages: [{ value }] })
  t.deepEqual(textValues(await readTopic(kafka, topic)), values)
  t.deepEqual(
    logs.filter(({ level }) => level <= logLevel.INFO),
    [],
  )
  assertNoSecret(t, [client, producer, logs], secrets)
}

async function refusedConnect(t, listener, config, secrets = []) {
  const { client, producer, logs } = producerOn(t, listener, { retry: { retries: 1, initialRetryTime: 50 }, ...config })
  const error = await t.throwsAsync(producer.connect())
  assertNoSecret(t, [error, client, producer, logs], secrets)
  return error
}

test('records travel over TLS', (t) => assertDelivers(t, 'TLS', { ssl: trusting() }))

test('a client certificate is presented', (t) => assertDelivers(t, 'MUTUAL', { ssl: trusting(identity('client')) }))

test('a client certificate that is assigned to the ssl object is used by the next connection', async (t) => {
  const ssl = trusting(identity('stranger'))
  const { client, producer } = producerOn(t, 'MUTUAL', { ssl, retry: { retries: 1, initialRetryTime: 50 } })
  const admin = client.admin()
  t.teardown(() => admin.disconnect())
  for (const party of [producer, admin]) await t.throwsAsync(party.connect())
  Object.assign(ssl, identity('client'))
  await Promise.all([producer.connect(), admin.connect()])
  const topic = await createTopic(kafka, { partitions: 1 })
  await producer.produce({ topic, value: 'paid' })
  t.like(await admin.fetchTopicOffsets(topic), [{ high: '1' }])
})

test('a certificate that nobody vouches for is refused by default', async (t) => {
  const error = await refusedConnect(t, 'TLS', { ssl: true })
  t.regex(error.message, /^Connection error: self.signed certificate.*ssl\.ca/)
})

test("a trusted certificate for another host's name is refused", async (t) => {
  const brokers = [kafka.listeners.TLS[0].replace('127.0.0.1', 'localhost')]
  const error = await refusedConnect(t, 'TLS', { brokers, ssl: trusting() })
  t.regex(error.message, /^Connection error: Hostname\/IP does not match/)
})

for (const host of ['broker.test.', 'kafka_1']) {
  test(`the host name ${host}, which SNI does not allow, is reached over TLS`, (t) => {
    const found = { address: '127.0.0.1', family: 4 }
    const lookup = (name, { all }, done) => (all ? done(null, [found]) : done(null, found.address, found.family))
    const brokers = [kafka.listeners.TLS[0].replace('127.0.0.1', host)]
    return assertDelivers(t, 'TLS', { brokers, ssl: trusting({ lookup }) })
  })
}

test("a file's path given as ssl.ca is named as the cause", async (t) => {
  const { certFile } = certificates.broker
  for (const ca of [certFile, [certFile]]) {
    t.regex((await refusedConnect(t, 'TLS', { ssl: { ca } })).message, /ssl\.ca takes the contents of a file/)
  }
})

test('an ssl.ca that an environment variable has mangled is named as the cause', async (t) => {
  const pem = readFileSync(certificates.broker.certFile, 'utf8')
  for (const [ca, words] of [
    [pem.replaceAll('\n', '\\n'), /ssl\.ca has the two characters \\n where PEM needs line breaks/],
    [Buffer.from(pem).toString('base64'), /ssl\.ca is PEM text encoded in base64/],
  ]) {
    t.regex((await refusedConnect(t, 'TLS', { ssl: { ca } })).message, words)
  }
})

test('an undefined password is named as the cause', async (t) => {
  const sasl = { ...login('plain'), password: undefined }
  t.regex((await refusedConnect(t, 'SASL', { ssl: trusting(), sasl })).message, /sasl\.password is undefined/)
})

test('a missing or untrusted client certificate is named as the cause', async (t) => {
  for (const ssl of [trusting(), trusting(identity('stranger'))]) {
    t.regex((await refusedConnect(t, 'MUTUAL', { ssl })).message, /client certificate/)
  }
})

for (const [mechanism, label] of [
  ['plain', 'PLAIN'],
  ['scram-sha-256', 'SCRAM SHA256'],
  ['scram-sha-512', 'SCRAM SHA512'],
]) {
  const testIfPossible = mechanism === 'plain' ? test : testWithScram
  testIfPossible(`${mechanism} logs in`, (t) => assertDelivers(t, 'SASL', { ssl: trusting(), sasl: login(mechanism) }))

  test(`${mechanism} with a wrong password fails without a retry`, async (t) => {
    const wrong = 'not-alices-password'
    const error = await refusedConnect(t, 'SASL', { ssl: trusting(), sasl: login(mechanism, wrong) }, [wrong])
    t.like(error, { name: 'KafkaJSSASLAuthenticationError', retriable: false })
    t.regex(error.message, new RegExp(`^SASL ${label} authentication failed: Authentication failed`))
  })
}

test('oauthbearer logs in', (t) => {
  const token = unsignedToken(3600)
  return assertDelivers(t, 'SASL', { ssl: trusting(), sasl: bearer(token) }, [token])
})

test("an expired token fails with the broker's complaint", async (t) => {
  const token = unsignedToken(-300)
  const error = await refusedConnect(t, 'SASL', { ssl: trusting(), sasl: bearer(token) }, [token])
  t.regex(error.message, /^SASL OAUTHBEARER authentication failed: .*invalid_token/)
})

test('a custom authenticationProvider logs in', (t) => {
  const message = Buffer.from(`\0alice\0${PASSWORD}`)
  const request = { encode: () => Buffer.concat([Buffer.of(0, 0, 0, message.length), message]) }
  const authenticationProvider = ({ saslAuthenticate }) => ({ authenticate: () => saslAuthenticate({ request }) })
  return assertDelivers(t, 'SASL', { ssl: trusting(), sasl: { mechanism: 'plain', authenticationProvider } })
})

// Alone, since a broker kept busy by the other tests could outlast so short a session.
testWithRenewal(
  'sessions are renewed under load, and a change of user is survived, with no loss or duplicate',
  async (t) => {
    const topic = await createTopic(kafka, { partitions: 1 })
    const sasl = login('plain')
    const { producer, logs } = producerOn(t, 'SHORT', { sasl })
    let [connections, logins] = [0, 0]
    producer.on(producer.events.REQUEST, ({ payload }) => {
      if (payload.apiName === 'ApiVersions' && payload.correlationId === 0) connections++
      if (payload.apiName === 'SaslAuthenticate') logins++
    })
    await producer.connect()

    const values = []
    const sendUntil = (done) =>
      Promise.all(
        Array.from({ length: 8 }, async (_, pauseMs) => {
          while (!done()) {
            values.push(`record ${values.length}`)
            await producer.send({ topic, messages: [{ value: values.at(-1) }] })
            await new Promise((resolve) => setTimeout(resolve, pauseMs))
          }
        }),
      )
    await sendUntil(() => logins - connections >= 3)
    // The broker refuses to renew a session under another name.
    sasl.username = 'bob'
    const connectionsAsAlice = connections
    await sendUntil(() => connections > connectionsAsAlice)

    t.deepEqual(textValues(await readTopic(kafka, topic)), values)
    t.true(logs.some(({ log }) => /not renewed.*principal/.test(log.message)))
  },
)

testWithRenewal(
  'a token provider that throws for two seconds of a valid session costs no record and no connection',
  async (t) => {
    const topic = await createTopic(kafka, { partitions: 1 })
    let [isLoggedIn, downSinceMs, isRenewed, newConnections] = [false, null, false, 0]
    async function oauthBearerProvider() {
      if (isLoggedIn && Date.now() - (downSinceMs ??= Date.now()) < 2000) throw new Error('issuer is down')
      return { value: unsignedToken(3600) }
    }
    const { producer, logs } = producerOn(t, 'TOKEN', { sasl: { mechanism: 'oauthbearer', oauthBearerProvider } })
    const values = []
    const sendOne = () => producer.send({ topic, messages: [{ value: values[values.push(`${values.length}`) - 1] }] })
    await producer.connect()
    await sendOne()
    isLoggedIn = true
    producer.on(producer.events.REQUEST, ({ payload }) => {
      if (payload.apiName === 'ApiVersions') newConnections++
      if (payload.apiName === 'SaslAuthenticate') isRenewed = true
    })
    while (!isRenewed) await Promise.all([sendOne(), sleep(20)])
    await sendOne()

    t.deepEqual(textValues(await readTopic(kafka, topic)), values)
    t.is(newConnections, 0)
    const loud = logs.filter(({ level }) => level <= logLevel.WARN).map(({ log }) => log.message)
    t.regex(loud.join('\n'), /^Could not renew the SASL session.*issuer is down$/)
  },
)

const testWithIdentityCheck = testIf(!isOlderThan('4.4'), 'KIP-1242')

testWithIdentityCheck('a SASL listener of another cluster is found out after the login', async (t) => {
  const [address] = kafka.listeners.TOKEN
  const world = scriptedNetwork({ real: true, client: { brokers: [address], sasl: login('plain') } })
  t.teardown(() => world.network.close())
  await world.until(() => world.network.anyChannel())
  world.network.setBrokers([{ nodeId: 1, host: '127.0.0.1', port: Number(address.split(':')[1]) }], 'another-cluster')
  await world.until(() => world.connectFailures.length > 0 || world.network.channelTo(1))
  t.like(world.connectFailures, [{ nodeId: 1, error: { type: 'REBOOTSTRAP_REQUIRED' } }])
  t.false(world.network.knows(1))
})

test('TLS to a plain port is named', async (t) => {
  const error = await refusedConnect(t, null, { ssl: trusting() })
  // The broker's hang-up arrives as an orderly close or as a reset.
  t.regex(error.message, /^(Closed connection|Connection error: .*)\. \S+ may not speak TLS/)
})

test('plain text to a TLS port is named', async (t) => {
  t.regex((await refusedConnect(t, 'TLS', {})).message, /speaks TLS: set the ssl option|need TLS \(the ssl option\)/)
})

test('missing SASL is named', async (t) => {
  t.regex((await refusedConnect(t, 'SHORT', {})).message, /may need the sasl option/)
})

test('SASL to a listener without it is named', async (t) => {
  const error = await refusedConnect(t, null, { sasl: login('plain') })
  t.is(error.type, 'ILLEGAL_SASL_STATE')
  t.regex(error.message, /may not use SASL/)
})

test('a mechanism that the listener lacks is named, with those it has', async (t) => {
  const error = await refusedConnect(t, 'SHORT', { sasl: login('scram-sha-512') })
  t.is(error.type, 'UNSUPPORTED_SASL_MECHANISM')
  t.regex(error.message, /offers PLAIN, not SCRAM-SHA-512/)
})

test('an advertised address that cannot be reached is named', async (t) => {
  const topic = await createTopic(kafka, { partitions: 1 })
  const { producer } = producerOn(
    t,
    'ASTRAY',
    { retry: { retries: 3, initialRetryTime: 100 } },
    { deliveryTimeoutMs: 30_000 },
  )
  await producer.connect()
  const error = await t.throwsAsync(producer.send({ topic, messages: [{ value: 'a' }] }))
  t.true(error.message.includes(deadAddress))
  t.regex(error.message, /advertised\.listeners/)
  t.is(error.outcome, 'not-written')
})
