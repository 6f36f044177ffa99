// Kerberos against a real broker and MIT's KDC, and delegation tokens on the same broker.
import { execFile } from 'node:child_process'
import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs'
import Module from 'node:module'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect, promisify } from 'node:util'
import ava from 'ava'
import { delegationToken, kerberos } from '../../src-ts/auth/index.js'
import { fromProperties, Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'
import { DEFAULT_VERSION, kafkaClassPath, QUICK_JVM } from '../../tools/kafka/jars.mjs'
import { buildKerberosLibrary, canRunKdc, REALM, startKdc } from '../../tools/kafka/kerberos.mjs'
import { testIf, textValues } from '../support/kafka/producer-setup.js'
import { startProgram } from '../support/node-program.js'

const canRun = canRunKdc()
const NEEDS = "Debian's krb5-kdc, krb5-admin-server, krb5-user and libkrb5-dev"
const test = testIf(canRun, NEEDS, ava.serial)
const testSince = (release) => testIf(canRun && !isOlderThan(release), `${NEEDS}, and Kafka ${release}`)
const MODULE = 'com.sun.security.auth.module.Krb5LoginModule required'
const SCRAM_MODULE = 'org.apache.kafka.common.security.scram.ScramLoginModule required'
const PLAIN_MODULE = 'org.apache.kafka.common.security.plain.PlainLoginModule required'
const TICKET_SECONDS = 6
const REFUSED = { name: 'KafkaJSSASLAuthenticationError', retriable: false }

let kdc, kafka, keytab

const keytabLine = (path, name) =>
  `${MODULE} useKeyTab=true storeKey=true keyTab="${path}" principal="${name}@${REALM}";`

ava.before(async () => {
  if (!canRun) return
  // As if the application had installed the package.
  process.env.NODE_PATH = await buildKerberosLibrary()
  ;(Module as any)['_initPaths']()
  kdc = await startKdc()
  for (const name of Object.keys(process.env)) if (name.startsWith('KRB5')) delete process.env[name]
  process.env.KRB5_CONFIG = kdc.configFile
  keytab = kdc.addPrincipal('orders')
  // Java's replay check needs its usual allowance for a slow machine.
  const javaConfig = join(kdc.folder, 'java.conf')
  writeFileSync(javaConfig, readFileSync(kdc.configFile, 'utf8').replace(/clockskew.*/, ''))
  const brokerLine = keytabLine(kdc.addPrincipal('kafka/127.0.0.1'), 'kafka/127.0.0.1')
  kafka = await startKafka({
    listeners: { LONG: 'SASL_PLAINTEXT', SHORT: 'SASL_PLAINTEXT' },
    jvmFlags: [...QUICK_JVM, `-Djava.security.krb5.conf=${javaConfig}`],
    properties: {
      'sasl.enabled.mechanisms': 'GSSAPI,PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
      'sasl.kerberos.service.name': 'kafka',
      'listener.name.long.gssapi.sasl.jaas.config': brokerLine,
      'listener.name.long.plain.sasl.jaas.config': `${PLAIN_MODULE} user_owner="made-up";`,
      'listener.name.long.scram-sha-256.sasl.jaas.config': `${SCRAM_MODULE};`,
      'listener.name.long.scram-sha-512.sasl.jaas.config': `${SCRAM_MODULE};`,
      'listener.name.short.sasl.enabled.mechanisms': 'GSSAPI',
      'listener.name.short.gssapi.sasl.jaas.config': brokerLine,
      'listener.name.short.gssapi.connections.max.reauth.ms': 3000,
      'delegation.token.secret.key': 'made-up',
    },
  })
})

ava.after.always(() => Promise.all([kafka?.stop(), kdc?.stop()]))

async function connected(t, party) {
  t.teardown(() => party.disconnect())
  await party.connect()
  return party
}

function clientOf(config, listener = 'LONG') {
  return new Kafka({
    brokers: kafka.listeners[listener],
    connectionTimeout: 20_000,
    logLevel: logLevel.NOTHING,
    ...config,
  })
}

const patient = (options = {}) => kerberos({ timeoutMs: 30_000, ...options })
const connectWith = (t, sasl) => connected(t, clientOf({ sasl, retry: { retries: 0 } }).producer())
const fileOf = (...lines) =>
  [`bootstrap.servers=${kafka.listeners.LONG}`, 'security.protocol=SASL_PLAINTEXT', ...lines].join('\n')
/** How many ticket-granting tickets the KDC has given to a principal. */
const ticketsOf = (name) => readFileSync(kdc.logFile, 'utf8').split(`${name}@${REALM} for krbtgt`).length - 1

/** Connects a producer, a consumer and an admin. The function that it resolves to passes a record through all three. */
async function startAllThree(t, client) {
  const topic = await createTopic(kafka, { partitions: 1 })
  const parties = [
    client.producer(),
    client.consumer({ groupId: uniqueName('group'), maxWaitTimeInMs: 100 }),
    client.admin(),
  ]
  const [producer, consumer, admin] = await Promise.all(parties.map((party) => connected(t, party)))
  const [sent, received] = [[], []]
  let fatal
  consumer.on(consumer.events.CRASH, ({ payload }) => void (payload.restart || (fatal = payload.error)))
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachMessage: async ({ message }) => void received.push(String(message.value)) })
  async function pass() {
    sent.push(`record ${sent.length}`)
    await producer.produce({ topic, value: sent.at(-1) })
    t.like(await admin.fetchTopicOffsets(topic), [{ high: String(sent.length) }])
    for (; !received.includes(sent.at(-1)); await sleep(20)) if (fatal) throw fatal
  }
  const checkLog = async () => t.deepEqual(textValues(await readTopic(kafka, topic)), sent)
  return { pass, checkLog }
}

test("Java's and librdkafka's files sign in with a keytab or a ticket cache", async (t) => {
  const topic = await createTopic(kafka, { partitions: 1 })
  const cache = join(kdc.folder, 'named.cache')
  kdc.run('kinit', '-k', '-t', keytab, '-c', cache, 'orders')
  const files = {
    keytab: [
      'sasl.mechanism=GSSAPI',
      'sasl.kerberos.service.name=kafka',
      `sasl.jaas.config=${keytabLine(keytab, 'orders')}`,
    ],
    cache: [
      `sasl.jaas.config=${MODULE} \\\r\n  useTicketCache=true /* from kinit */ \\\r\n ticketCache="${cache}" serviceName=kafka;`,
    ],
    librdkafka: ['sasl.mechanisms=GSSAPI', `sasl.kerberos.keytab=${keytab}`, 'sasl.kerberos.principal=orders'],
  }
  for (const [value, lines] of Object.entries(files)) {
    const settings = fromProperties(fileOf(...lines))
    t.deepEqual(settings.ignored, [])
    await (await connected(t, clientOf(settings.client).producer(settings.producer))).produce({ topic, value })
  }
  t.deepEqual(textValues(await readTopic(kafka, topic)), Object.keys(files))
  t.deepEqual(
    Object.keys(process.env).filter((name) => name.startsWith('KRB5')),
    ['KRB5_CONFIG'],
  )
  t.false(existsSync(join(kdc.folder, 'default.cache')), "a keytab's tickets stay out of the user's cache")
})

test('a login that cannot work is refused at once, with the cause', async (t) => {
  const stale = join(kdc.folder, 'stale.keytab')
  copyFileSync(kdc.addPrincipal('rekeyed'), stale)
  kdc.run('kadmin.local', 'cpw', '-randkey', 'rekeyed')
  for (const [options, message] of [
    [{}, /^SASL GSSAPI authentication failed for kafka\/127.0.0.1: .*No Kerberos credentials available/],
    [{ keytab, serviceName: 'kafak' }, /kafak\/127.0.0.1.* not found in Kerberos database/],
    [{ keytab, principal: 'nobody' }, /nobody@KAFKAWIRE.TEST/],
    [{ keytab: stale }, /Password incorrect|Preauthentication failed|integrity check failed/],
  ] as any) {
    t.like(await t.throwsAsync(connectWith(t, patient(options)), { message }), REFUSED)
  }
  await t.throwsAsync(connected(t, clientOf({ sasl: patient() }).admin()), {
    name: REFUSED.name,
    message: /No Kerberos credentials/,
  })
})

test('a KDC that is silent or down gives an error that may be retried, and the next login works', async (t) => {
  const [hasty, sasl] = [kerberos({ keytab, timeoutMs: 500 }), patient({ keytab })]
  const logIn = ({ authenticationProvider }) => authenticationProvider({ host: '127.0.0.1' }).authenticate()
  const lapsed = patient({ keytab: kdc.addPrincipal('lapsed', 3) })
  await connectWith(t, lapsed)
  kdc.signal('SIGSTOP')
  try {
    t.like(await t.throwsAsync(logIn(hasty), { message: /no answer within 500 ms/ }), { retriable: true })
    await kdc.stop()
    t.like(await t.throwsAsync(logIn(sasl), { message: /Cannot contact any KDC/ }), { retriable: true })
    await sleep(5500)
    t.like(await t.throwsAsync(logIn(lapsed), { message: /the keytab got no new one/ }), { retriable: true })
  } finally {
    await kdc.stop()
    await kdc.start()
  }
  for (const each of [sasl, lapsed]) await t.notThrowsAsync(connectWith(t, each))
})

test('a program that has signed in ends by itself', async (t) => {
  const program = `
    const sasl = require('kafkawire/auth').kerberos(${JSON.stringify({ keytab, timeoutMs: 30_000 })})
    const producer = new (require('kafkawire').Kafka)({ brokers: ['${kafka.listeners.LONG}'], sasl, connectionTimeout: 20000 }).producer()
    producer.connect().then(() => producer.disconnect()).then(() => console.log(process.getActiveResourcesInfo().filter((kind) => /Process|Timeout/.test(kind))))`
  t.deepEqual(await startProgram(t, ['-e', program]).ended, { code: 0, output: '[]\n' })
})

// The rest run side by side, as they mostly wait.
testSince('2.2')("with a keytab, all three clients renew their sessions across two tickets' expiry", async (t) => {
  const sasl = patient({ keytab: kdc.addPrincipal('brief', TICKET_SECONDS) })
  const { pass, checkLog } = await startAllThree(t, clientOf({ sasl }, 'SHORT'))
  for (const endMs = Date.now() + 2.5 * TICKET_SECONDS * 1000; Date.now() < endMs; await sleep(200)) await pass()
  await checkLog()
  t.true(ticketsOf('brief') >= 3, `${ticketsOf('brief')} tickets`)
})

testSince('2.2')('when the ticket in a cache expires, records wait, and all go on after the next kinit', async (t) => {
  const [ownKeytab, ticketCache] = [kdc.addPrincipal('person'), join(kdc.folder, 'person.cache')]
  const kinit = (life) => kdc.run('kinit', '-k', '-t', ownKeytab, '-c', ticketCache, '-l', life, 'person')
  const sasl = patient({ ticketCache })
  kinit('1h')
  const { pass, checkLog } = await startAllThree(t, clientOf({ sasl }, 'SHORT'))
  await pass()
  kinit('1s')
  // The ticket, the clocks' allowance and the last session all end within this.
  await sleep(7000)
  await t.throwsAsync(connectWith(t, sasl), { message: /expired/ })
  const waiting = pass()
  t.is(await Promise.race([waiting, sleep(1000, 'waits')]), 'waits')
  kinit('1h')
  await waiting
  await checkLog()
})

testSince('3.6')('all three clients sign in with a delegation token, from code and from a JAAS line', async (t) => {
  const config = join(kdc.folder, 'owner.properties')
  writeFileSync(
    config,
    fileOf('sasl.mechanism=PLAIN', `sasl.jaas.config=${PLAIN_MODULE} username=owner password="made-up";`),
  )
  const tool = ['-cp', await kafkaClassPath(DEFAULT_VERSION), 'org.apache.kafka.tools.DelegationTokenCommand']
  const create = `--bootstrap-server ${kafka.listeners.LONG} --command-config ${config} --create --max-life-time-period -1`
  const { stdout } = await promisify(execFile)('java', [...QUICK_JVM, ...tool, ...create.split(' ')])
  const [, tokenId, hmac] = /^(\S+) +(\S+==) /m.exec(stdout)

  const { pass, checkLog } = await startAllThree(t, clientOf({ sasl: delegationToken({ tokenId, hmac }) }))
  await pass()
  await checkLog()
  const line = `sasl.jaas.config=${SCRAM_MODULE} username="${tokenId}" password="${hmac}" tokenauth="true";`
  await connectWith(t, fromProperties(fileOf('sasl.mechanism=SCRAM-SHA-512', line)).client.sasl)

  const asUser = { mechanism: 'scram-sha-256', username: tokenId, password: hmac }
  for (const sasl of [asUser, delegationToken({ tokenId, hmac: `x${hmac}` })]) {
    const error = await t.throwsAsync(connectWith(t, sasl), { name: REFUSED.name })
    t.false(inspect(error).includes(hmac))
  }
})
