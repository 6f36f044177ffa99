// Settings files against a real broker that demands TLS, a client certificate and a password. The stores are made
// with keytool and openssl.
import { execFileSync, spawnSync } from 'node:child_process'
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import test from 'ava'
import { fromProperties, Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, readTopic, startKafka } from '../../tools/kafka/index.mjs'
import { certificatesIn } from '../support/certificates.js'
import { textValues } from '../support/kafka/producer-setup.js'
import { requireJava, runQuietly } from '../../tools/kafka/programs.mjs'

const PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required'
const PASSWORD = 'se;cret/+=#1'
const STORE_PASSWORD = 'store-secret'

const folder = mkdtempSync(join(tmpdir(), 'kafkawire-stores-'))
const { make, openssl, path } = certificatesIn(folder)
const keytool = (command) =>
  runQuietly('keytool', ['-J-XX:TieredStopAtLevel=1', ...command.split(' ')], { cwd: folder })
let kafka

async function makeStore(name) {
  const store = `-keystore ${name}.jks -storepass ${STORE_PASSWORD}`
  await keytool(`-genkeypair ${store} -storetype JKS -keypass ${STORE_PASSWORD} -keyalg EC -dname CN=${name}`)
  await keytool(`-exportcert ${store} -rfc -file ${name}.pem`)
}

/** A company's authorities. The stores that it hands out trust only the intermediate, which signed the broker. */
async function makeCompanyStores() {
  make('root')
  make('middle', { issuer: 'root', isAuthority: true })
  make('company', { issuer: 'middle' })
  openssl(`pkcs12 -export -in company.pem -inkey company.key -out company.p12 -passout pass:${STORE_PASSWORD}`)
  const javaHome = /java\.home = (.*)/.exec(
    spawnSync('java', ['-XshowSettings:properties', '-version']).stderr.toString(),
  )
  writeFileSync(path('cacerts'), readFileSync(join(javaHome[1].trim(), 'lib/security/cacerts')))
  const trust = (store) => keytool(`-importcert -noprompt -file middle.pem -alias company -keystore ${store}`)
  await trust(`trust.jks -storetype JKS -storepass ${STORE_PASSWORD}`)
  await trust(`trust.p12 -storetype PKCS12 -storepass ${STORE_PASSWORD}`)
  await trust(`rc2.p12 -storetype PKCS12 -storepass ${STORE_PASSWORD} -J-Dkeystore.pkcs12.legacy`)
  await trust('cacerts -storepass changeit')
}

test.before(async () => {
  requireJava('java')
  await Promise.all([makeStore('broker'), makeStore('client'), makeCompanyStores()])
  const passwords = `-srcstorepass ${STORE_PASSWORD} -deststorepass ${STORE_PASSWORD}`
  await keytool(`-importkeystore -srckeystore client.jks -destkeystore client.p12 -deststoretype PKCS12 ${passwords}`)
  await keytool(
    `-importcert -noprompt -file client.pem -keystore clients.jks -storetype JKS -storepass ${STORE_PASSWORD}`,
  )
  kafka = await startKafka({
    listeners: { VENDOR: 'SASL_SSL', COMPANY: 'SSL' },
    properties: {
      'ssl.keystore.location': path('broker.jks'),
      'ssl.keystore.password': STORE_PASSWORD,
      'listener.name.vendor.ssl.client.auth': 'required',
      'listener.name.vendor.ssl.truststore.location': path('clients.jks'),
      'listener.name.vendor.ssl.truststore.password': STORE_PASSWORD,
      'listener.name.company.ssl.keystore.location': path('company.p12'),
      'listener.name.company.ssl.keystore.password': STORE_PASSWORD,
      'sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.vendor.plain.sasl.jaas.config': `${PLAIN} user_KEY="${PASSWORD}";`,
    },
  })
})

test.after.always(async () => {
  await kafka?.stop()
  rmSync(folder, { recursive: true, force: true })
})

/** As Notepad saves it. The broker's certificate names no address, so the file turns that check off. */
const vendorFile = () =>
  `\ufeff# Connection settings
bootstrap.servers = ${kafka.listeners.VENDOR}
security.protocol: sasl_ssl
sasl.mechanism PLAIN
sasl.jaas.config=${PLAIN} \\
    username='KEY' \\
    password='${PASSWORD}';
ssl.truststore.type=PEM
ssl.truststore.certificates=${readFileSync(path('broker.pem'), 'utf8').trim().replace(/\r?\n/g, ' \\\n  ')}
ssl.endpoint.identification.algorithm=
ssl.keystore.type=PKCS12
ssl.keystore.location=${path('client.p12')}
ssl.keystore.password=${STORE_PASSWORD}
ssl.key.password=${STORE_PASSWORD}
client.dns.lookup=use_all_dns_ips
acks=all
compression.type=zstd
linger.ms=5
`.replaceAll('\n', '\r\n')

const librdkafkaSettings = () => ({
  'metadata.broker.list': kafka.listeners.VENDOR.join(','),
  'security.protocol': 'sasl_ssl',
  'sasl.mechanisms': 'PLAIN',
  'sasl.username': 'KEY',
  'sasl.password': PASSWORD,
  'ssl.ca.location': path('broker.pem'),
  'ssl.endpoint.identification.algorithm': 'none',
  'message.timeout.ms': 0,
  'queue.buffering.max.kbytes': 1_048_576,
  'compression.codec': 'lz4',
})

/** Sends one record with each source, and returns what was stored. */
async function produceWith(t, ...sources) {
  const topic = await createTopic(kafka)
  for (const source of sources) {
    const settings = fromProperties(source)
    const defaults = { brokers: kafka.listeners.COMPANY, logLevel: logLevel.NOTHING, retry: { retries: 1 } }
    const producer = new Kafka({ ...defaults, ...settings.client }).producer(settings.producer)
    t.teardown(() => producer.disconnect())
    await producer.connect()
    await producer.produce({ topic, value: 'paid' })
  }
  return textValues(await readTopic(kafka, topic))
}

/** As it is made for Kafka's command-line tools, with no brokers. */
const companyFile = (store, ...lines) =>
  ['security.protocol=SSL', `ssl.truststore.location=${path(store)}`, ...lines].join('\n')

test("a vendor's client.properties produces to the broker", async (t) => {
  t.deepEqual(await produceWith(t, Buffer.from(vendorFile())), ['paid'])
})

test("node-rdkafka's settings produce to the broker", async (t) => {
  const store = { 'ssl.keystore.location': path('client.p12'), 'ssl.keystore.password': STORE_PASSWORD }
  t.deepEqual(await produceWith(t, { ...librdkafkaSettings(), ...store }), ['paid'])
})

test("keytool's listing serves as a trust store, and an encrypted PEM file as a key store", async (t) => {
  const listing = ['-list', '-rfc', '-keystore', path('broker.jks'), '-storepass', STORE_PASSWORD]
  writeFileSync(path('listing.pem'), execFileSync('keytool', listing, { stdio: 'pipe' }))
  const conversion = `pkcs12 -in client.p12 -out identity.pem -passin pass:${STORE_PASSWORD} -passout pass:${STORE_PASSWORD}`
  await runQuietly('openssl', conversion.split(' '), { cwd: folder })

  const file = vendorFile()
    .replace(/ssl.truststore.certificates=.*END CERTIFICATE-----/s, `ssl.truststore.location=${path('listing.pem')}`)
    .replace('client.p12', 'identity.pem')
  t.deepEqual(await produceWith(t, file), ['paid'])
  const settings = {
    ...librdkafkaSettings(),
    'ssl.key.location': path('identity.pem'),
    'ssl.key.password': STORE_PASSWORD,
    'ssl.certificate.location': path('client.pem'),
  }
  t.deepEqual(await produceWith(t, settings), ['paid'])
})

test("the broker's name is checked unless the file says otherwise", async (t) => {
  const file = vendorFile().replace('ssl.endpoint.identification.algorithm=', '')
  await t.throwsAsync(produceWith(t, file), { message: /does not match certificate/ })
})

test("JKS and PKCS12 trust stores with only the intermediate authority connect, as does the JVM's cacerts", async (t) => {
  const password = `ssl.truststore.password=${STORE_PASSWORD}`
  const rc2 = openssl(`pkcs12 -legacy -in rc2.p12 -nokeys -passin pass:${STORE_PASSWORD}`)
  t.regex(rc2.toString(), /CN ?= ?middle/)
  t.throws(() => openssl(`pkcs12 -in rc2.p12 -nokeys -passin pass:${STORE_PASSWORD}`), { message: /RC2/ })
  const files = [
    companyFile('trust.jks', password),
    companyFile('trust.jks'),
    companyFile('trust.p12', password),
    companyFile('rc2.p12', password),
    companyFile('cacerts', 'ssl.truststore.password=changeit'),
  ]
  t.deepEqual(await produceWith(t, ...files), Array(5).fill('paid'))
  await t.throwsAsync(produceWith(t, companyFile('broker.jks')), { message: /is not trusted/ })
})

test('a certificate connects when it is indented, in DER, or in UTF-16', async (t) => {
  const pem = readFileSync(path('middle.pem'), 'utf8')
  writeFileSync(path('indented.pem'), pem.replace(/^/gm, '    '))
  writeFileSync(path('powershell.pem'), `\ufeff${pem.replaceAll('\n', '\r\n')}`, 'utf16le')
  openssl('x509 -in middle.pem -outform DER -out middle.cer')
  const files = ['indented.pem', 'powershell.pem', 'middle.cer'].map((name) => companyFile(name))
  t.deepEqual(await produceWith(t, ...files), Array(3).fill('paid'))
})

test("Spring's file, and Java's names for cipher suites, connect", async (t) => {
  const spring = (suite) => `spring.kafka.bootstrap-servers=${kafka.listeners.COMPANY}
    spring.kafka.security.protocol=SSL
    spring.kafka.ssl.trust-store-location=file:${path('trust.jks')}
    spring.kafka.producer.properties.ssl.cipher.suites=${suite}`
  const suites = ['TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384', 'TLS_CHACHA20_POLY1305_SHA256']
  t.deepEqual(await produceWith(t, ...suites.map(spring)), ['paid', 'paid'])
  // The broker's key is not RSA.
  await t.throwsAsync(produceWith(t, spring('TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384')), { message: /handshake/i })
})

test('a JKS key store signs in, with a password of its own for the key', async (t) => {
  copyFileSync(path('client.jks'), path('own.jks'))
  await keytool(`-keypasswd -keystore own.jks -storepass ${STORE_PASSWORD} -new key-secret`)
  const file = vendorFile().replace('client.p12', 'own.jks')
  t.deepEqual(await produceWith(t, `${file}ssl.key.password=key-secret`), ['paid'])
  t.throws(() => fromProperties(file), { message: /Check ssl.key.password/ })
  t.throws(() => fromProperties(file.replace(STORE_PASSWORD, 'wrong')), { message: /ssl.keystore.password is wrong/ })

  await keytool(
    `-genkeypair -keystore own.jks -storepass ${STORE_PASSWORD} -keypass second -alias b -keyalg EC -dname CN=b`,
  )
  t.throws(() => fromProperties(file), { message: /a store with 2 keys/ })
})
