// A key that decides security, placement or delivery is applied or refused. Any other unknown key is harmless.
import test from 'ava'
import { createLogger } from '../../src-ts/common/logger.js'
import { captureClient, delegatedOptions } from '../../src-ts/config/client.js'
import { producerSettings } from '../../src-ts/config/read-settings.js'

const brokers = ['a:9092', 'b:9092']
const sasl = { mechanism: 'plain', username: 'shop', password: 'hunter2' }
const partitioner = () => 0

/** Returns the warnings. */
function make(client, producer?) {
  const warnings: string[] = []
  const logger = createLogger(2, () => (entry) => warnings.push(entry.log.message))
  producerSettings(captureClient({ brokers, ...client }), producer, logger)
  return warnings
}

function refuses(t, attempt, key, advice) {
  const { message } = t.throws(attempt, { name: 'KafkaJSNonRetriableError' }, key)
  t.true(message.startsWith(`"${key}" is not an option`) && message.includes(advice), message)
  t.notRegex(message, /hunter2/)
}

const CONNECTION = {
  '"ssl"': {
    tls: true,
    TLS: 'true',
    SSL: true,
    useTLS: 1,
    enableSsl: true,
    secure: true,
    sslOptions: { rejectUnauthorized: true },
    tlsOptions: {},
    ca: 'hunter2',
    'ssl.ca.location': '/ca.pem',
    KAFKA_SSL_ENABLED: 'yes',
    'security.protocol': 'sasl_ssl',
    securityProtocol: 'SSL',
    securityProtocl: 'SSL',
  },
  '"sasl"': { SASL: sasl, saslOptions: sasl, auth: sasl, 'sasl.password': 'hunter2', password: 'hunter2' },
  '"brokers"': { 'bootstrap.servers': 'c:9092', bootstrapBrokers: ['c:9092'], 'metadata.broker.list': 'c:9092' },
}

const DELIVERY = {
  '"createPartitioner"': {
    partitioner,
    Partitioner: 'murmur2',
    partitionerType: 3,
    customPartitioner: partitioner,
    'partitioner.class': 'com.shop.ByRegion',
    partitioner_cb: partitioner,
    createPartioner: () => partitioner,
  },
  '"sendDefaults"': { acks: 0, requireAcks: 1, requiredAcks: '1', 'request.required.acks': 1 },
  '"transactionalId"': { 'transactional.id': 'pay', transactionId: 'pay', transactionalID: 'pay' },
  '"allowAutoTopicCreation"': { 'allow.auto.create.topics': 'false', autocreateTopics: false },
  '"interceptors"': { interceptor: { onSend() {} }, 'interceptor.classes': 'com.shop.Mask' },
  '"clusterId"': { 'cluster.id': 'abc' },
}

const each = (table) =>
  Object.entries<object>(table).flatMap(([advice, keys]) => Object.entries(keys).map((entry) => [...entry, advice]))

test("a connection's setting under another name is refused in every object", (t) => {
  for (const [key, value, advice] of each(CONNECTION)) {
    refuses(t, () => captureClient({ brokers, [key]: value }), key, advice)
    refuses(t, () => make({}, { [key]: value }), key, advice)
    refuses(t, () => delegatedOptions({ brokers }, { [key]: value }, 'consumer()'), key, advice)
  }
})

test('a setting for placement or delivery under another name is refused in the client and the producer', (t) => {
  for (const [key, value, advice] of each(DELIVERY)) {
    refuses(t, () => make({ [key]: value }), key, advice)
    refuses(t, () => make({}, { [key]: value }), key, advice)
  }
  refuses(t, () => make({}, { idempotant: true, sendDefaults: { acks: 1 } }), 'idempotant', '"idempotent"')
  refuses(t, () => make({}, { acks: 'all', sendDefaults: { acks: 0 } }), 'acks', '-1 for all')
})

test('a real option in the wrong object is refused', (t) => {
  for (const [key, value] of Object.entries({ ssl: true, sasl, brokers: ['c:9092'], socketFactory() {} })) {
    refuses(t, () => make({}, { [key]: value }), key, `Give new Kafka() "${key}"`)
  }
  const options = { createPartitioner: () => partitioner, transactionalId: 'pay', allowAutoTopicCreation: false }
  for (const [key, value] of Object.entries(options)) refuses(t, () => make({ [key]: value }), key, 'Give producer()')
  refuses(t, () => make({ sendDefaults: { acks: 1 } }), 'acks', 'Give producer()')
  refuses(t, () => make({}, { sendDefaults: { partition: 3 } }), 'partition', '"sendDefaults"')
  refuses(t, () => make({ ssl: true }, { ssl: { ca: 'hunter2' } }), 'ssl', 'Give new Kafka()')
  refuses(t, () => make({ kafkaJS: { ssl: true } }), 'ssl', 'inside "kafkaJS"')
  refuses(t, () => make({}, { kafkaJS: { acks: 1 } }), 'acks', 'inside "kafkaJS"')
  refuses(t, () => captureClient(Object.create({ brokers, tls: true })), 'tls', '"ssl"')
})

test('so is a key inside ssl or sasl that nothing would read', (t) => {
  const names = { caFile: 'ca', ca_location: 'ca', truststore: 'ca', certificate: 'cert', privateKey: 'key' }
  for (const [key, option] of Object.entries({ ...names, serverName: 'servername', keyPassword: 'passphrase' })) {
    refuses(t, () => make({ ssl: { [key]: 'hunter2' } }), key, `Node calls that "${option}"`)
  }
  refuses(t, () => make({ ssl: { sasl } }), 'sasl', 'Give new Kafka() "sasl"')
  refuses(t, () => make({ sasl: { ...sasl, ssl: true } }), 'ssl', 'Give new Kafka() "ssl"')
  refuses(t, () => make({ sasl: { ...sasl, securityProtocol: 'SASL_SSL' } }), 'securityProtocol', '"ssl"')
})

test('a key that asks for what is in force anyway is let through', (t) => {
  const shared = { brokers, ssl: { ca: 'pem' }, sasl, clientId: 'shop', transactionalId: 'pay', lingerMs: 5 }
  t.deepEqual(make(shared, shared), [])
  for (const [client, producer] of [
    [{ tls: false, useSasl: 'false', password: undefined, securityProtocol: 'PLAINTEXT' }],
    [{ ssl: true, tls: true, sasl, username: 'shop', saslMechanism: 'PLAIN', 'security.protocol': 'SASL_SSL' }],
    [{ 'bootstrap.servers': 'a:9092, b:9092' }, { acks: -1, 'enable.idempotence': true, interceptor: [] }],
    [{ allowAutoTopicCreation: false, transactional: true }, { allowAutoTopicCreation: true }],
    [{ ssl: { caFile: 'ca.pem', ca: 'pem', enabled: true, requestCert: true, keepAlive: true } }],
    [{ ssl: { proxyCa: 'pem' }, socketFactory() {} }],
    [{ ssl: true, sasl: { mechanism: 'own', authenticationProvider() {}, tls: { ca: 'pem' } } }],
  ]) {
    t.notThrows(() => make(client, producer))
  }
})

test("a framework's own keys are neither refused nor warned of", (t) => {
  const own = {
    name: 'orders',
    url: 'https://shop.test',
    ttl: 5,
    key: 'id',
    topic: 'orders',
    groupId: 'shop',
    postfixId: '-client',
    producerOnlyMode: true,
    schemaRegistry: { ssl: true, auth: sasl },
    schemaRegistrySsl: true,
    redisTls: true,
    cache: {},
    partitions: 3,
    numPartitions: 3,
    partitionAssigners: [],
    autoConnect: true,
  }
  t.deepEqual(make(own, own), [])
})

test("a call's deadline that is given to the client or the producer is named in a warning", (t) => {
  const warnings = [...make({ timeoutMs: 200 }, {}), ...make({}, { timeoutMs: 200 }), ...make({}, { timeout: 200 })]
  t.is(warnings.filter((warning) => warning.includes('give "timeoutMs" to each send')).length, 3)
})

test('a warning names each other ignored key that looks meant, in the client too', (t) => {
  const [client, producer] = make(
    { deliveryTimeoutMs: 5000, connectionTimout: 5, 'request.timeout.ms': 5, team: 'payments' },
    { linger: 5, 'batch.size': 1, requestTimeout: 5, retries: 3, team: 'payments' },
  )
  t.regex(
    client,
    /client options: "deliveryTimeoutMs" \(give .* to producer.*"connectionTimeout".*"requestTimeout"\?\)$/,
  )
  t.regex(producer, /producer options: .*"lingerMs".*"batchSize".*to new Kafka.*"retry.retries"\?\)$/)
})

test("KafkaJS's consumer gets booleans for switches that were given as text", (t) => {
  const given = { groupId: 'shop', allowAutoTopicCreation: 'false', readUncommitted: 'no' }
  t.like(delegatedOptions({ brokers }, given, 'consumer()'), { allowAutoTopicCreation: false, readUncommitted: false })
  t.like(captureClient({ brokers, ssl: 'true', enforceRequestTimeout: 'false' } as any), {
    ssl: true,
    enforceRequestTimeout: false,
  })
  t.throws(() => captureClient({ brokers, ssl: 'false' } as any), { message: /"ssl"/ })
})

test('the Kafka class makes these checks for every client that it hands out', (t) => {
  const { Kafka } = require('../../src-ts/index.js')
  refuses(t, () => new Kafka({ brokers, tls: true }), 'tls', '"ssl"')
  refuses(t, () => new Kafka({ brokers, transactionalId: 'pay' }).producer(), 'transactionalId', 'Give producer()')
  for (const kind of ['producer', 'consumer', 'admin']) {
    refuses(t, () => new Kafka({ brokers })[kind]({ groupId: 'shop', ssl: true }), 'ssl', 'Give new Kafka()')
  }
})
