// Stores that OpenSSL makes: who the client is with them, and which servers it trusts.
import test from 'ava'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { connect, createServer } from 'node:tls'
import { fromProperties } from '../../src-ts/properties/index.js'
import { certificatesIn } from '../support/certificates.js'

const folder = mkdtempSync(join(tmpdir(), 'kafkawire-trust-'))
test.after.always(() => rmSync(folder, { recursive: true }))

const { make, openssl, path } = certificatesIn(folder)
const [brokersCa, clientsCa] = [make('brokers-ca'), make('clients-ca')]
const middle = make('middle', { issuer: 'brokers-ca', isAuthority: true })
const broker = make('broker', { issuer: 'brokers-ca' })
const distant = make('distant', { issuer: 'middle' })
const otherClient = make('other-client', { issuer: 'clients-ca' })
make('client', { issuer: 'clients-ca' })
openssl('pkcs12 -export -in client.pem -inkey client.key -certfile clients-ca.pem -out client.p12 -passout pass:store')

const KEY_STORE = {
  'bootstrap.servers': 'kafka.test:9093',
  'security.protocol': 'SSL',
  'ssl.keystore.location': path('client.p12'),
  'ssl.keystore.password': 'store',
}
const sslOf = (settings, dialect: any = 'java') =>
  fromProperties({ ...KEY_STORE, ...settings }, { dialect }).client.ssl as object
const TRUST_STORE = { 'ssl.truststore.location': path('brokers-ca.pem') }
const UNTRUSTED = { message: /self-signed certificate in certificate chain|unable to get local issuer/ }

/** Resolves to the name in the client's certificate, as a server with this identity saw it. */
async function handshake(t, identity, ssl) {
  const server = createServer({ ...identity, ca: clientsCa.cert, requestCert: true }, (socket) => {
    socket.on('error', () => {}).end(String(socket.getPeerCertificate().subject.CN))
  })
  t.teardown(() => server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return (await connect({ host: '127.0.0.1', port: (server.address() as any).port, ...ssl }).toArray()).join('')
}

test('a server that the trust store vouches for is accepted, also through an intermediate authority', async (t) => {
  t.is(await handshake(t, broker, sslOf(TRUST_STORE)), 'client')
  t.is(await handshake(t, { key: distant.key, cert: distant.cert + middle.cert }, sslOf(TRUST_STORE)), 'client')
})

test("a server with a certificate from the key store's authority is refused", async (t) => {
  for (const ssl of [
    sslOf(TRUST_STORE),
    sslOf({}),
    sslOf({ ...TRUST_STORE, 'ssl.endpoint.identification.algorithm': '' }),
    sslOf({ 'ssl.ca.location': path('brokers-ca.pem') }, 'librdkafka'),
  ]) {
    await t.throwsAsync(handshake(t, otherClient, ssl), UNTRUSTED)
  }
})

test("a trusted authority's certificate in the server's chain does not help if it signed nothing there", async (t) => {
  const padded = { key: otherClient.key, cert: otherClient.cert + brokersCa.cert }
  await t.throwsAsync(handshake(t, padded, sslOf(TRUST_STORE)), UNTRUSTED)
})

test('one authority may serve both stores, and may be added in code', async (t) => {
  t.is(await handshake(t, otherClient, sslOf({ 'ssl.truststore.location': path('clients-ca.pem') })), 'client')
  t.is(await handshake(t, broker, { ...sslOf({}), ca: brokersCa.cert }), 'client')
})

test("the host's name is still checked", async (t) => {
  const ssl = { ...sslOf(TRUST_STORE), servername: 'kafka.test' }
  await t.throwsAsync(handshake(t, broker, ssl), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' })
})

test("a trust store with only the intermediate authority is enough, and trusts no other of the root's", async (t) => {
  const ssl = sslOf({ 'ssl.truststore.location': path('middle.pem') })
  t.is(await handshake(t, distant, ssl), 'client')
  await t.throwsAsync(handshake(t, broker, ssl), UNTRUSTED)
})

test("a key store that is named as the trust store too does not make its key's authority trusted", async (t) => {
  const ssl = sslOf({ 'ssl.truststore.location': path('client.p12'), 'ssl.truststore.password': 'store' })
  await t.throwsAsync(handshake(t, otherClient, ssl), UNTRUSTED)
})

test('PKCS12 stores open with old and new ciphers and any password, and the whole chain is sent', async (t) => {
  make('team-ca', { issuer: 'clients-ca', isAuthority: true })
  const leaf = '-addext basicConstraints=CA:false -CA team-ca.pem -CAkey team-ca.key'
  openssl(`req -x509 -subj /CN=rsa -out rsa.pem -newkey rsa:2048 -nodes -keyout rsa.key ${leaf}`)
  for (const [form, password] of [
    ['-legacy', 'store'],
    ['-legacy', 'pässword'],
    ['-macalg sha512', 'pässword'],
    ['-certpbe NONE -nomac', 'store'],
    ['-keyex', ''],
  ]) {
    const pack = (what) => openssl(`pkcs12 -export ${what} ${form} -passout pass:${password}`)
    pack('-in rsa.pem -inkey rsa.key -certfile team-ca.pem -out keys.p12')
    pack('-nokeys -in brokers-ca.pem -out trust.p12')
    const ssl = sslOf({
      'ssl.keystore.location': path('keys.p12'),
      'ssl.keystore.password': password,
      'ssl.truststore.location': path('trust.p12'),
      'ssl.truststore.password': password,
    })
    t.is(await handshake(t, broker, ssl), 'rsa', form)
  }
})

test('a key in DER, or encrypted in the old PEM form and indented, is read', async (t) => {
  openssl('pkcs8 -topk8 -nocrypt -in client.key -outform DER -out client.der')
  const old = openssl('ec -in client.key -aes128 -passout pass:key').toString()
  writeFileSync(path('old.key'), old.replace(/^/gm, '  '))
  for (const name of ['client.der', 'old.key']) {
    const settings = {
      'ssl.keystore.location': null,
      'ssl.keystore.password': null,
      'ssl.key.location': path(name),
      'ssl.key.password': 'key',
      'ssl.certificate.location': path('client.pem'),
      'ssl.ca.location': path('brokers-ca.pem'),
    }
    t.is(await handshake(t, broker, sslOf(settings, 'librdkafka')), 'client')
  }
})

test('a store that does not open says why', (t) => {
  t.throws(() => sslOf({ 'ssl.keystore.password': 'other' }), { message: /ssl.keystore.password is wrong/ })
  t.throws(() => sslOf({ 'ssl.truststore.location': path('client.p12') }), {
    message: /truststore.password is missing/,
  })
  writeFileSync(path('short.p12'), readFileSync(path('client.p12')).subarray(0, 300))
  t.throws(() => sslOf({ 'ssl.keystore.location': path('short.p12') }), { message: /damaged or cut short/ })
  openssl('pkcs12 -export -nokeys -in client.pem -certpbe camellia-128-cbc -out odd.p12 -passout pass:store')
  t.throws(() => sslOf({ 'ssl.keystore.location': path('odd.p12') }), { message: /cipher .* not supported/ })
})
