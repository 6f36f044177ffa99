import test from 'ava'
import { clientSettings, producerSettings } from '../../src-ts/config/read-settings.js'
import { createLogger } from '../../src-ts/common/logger.js'

function settle(producerConfig?, clientConfig = {}) {
  const warnings: string[] = []
  const logger = createLogger(2, () => (entry) => warnings.push(entry.log.message))
  const config = { brokers: ['broker:9092'], ...clientConfig }
  return {
    client: clientSettings(config, logger),
    producer: producerSettings(config, producerConfig, logger),
    warnings,
  }
}

test("with no options, the client has KafkaJS's defaults and the producer the documented ones", (t) => {
  const { client, producer, warnings } = settle()
  t.like(client, {
    clientId: 'kafkajs',
    ssl: null,
    sasl: null,
    connectionTimeoutMs: 1000,
    authenticationTimeoutMs: 10000,
    reauthenticationThresholdMs: 10000,
    requestTimeoutMs: 30000,
    enforceRequestTimeout: true,
  })
  const upstreamDefaults = process.env.NODE_ENV === 'test' ? 'defaults.test' : 'defaults'
  t.deepEqual(client.retry, require(`kafkajs-upstream/src/retry/${upstreamDefaults}`))
  t.like(producer, {
    retriesAreCapped: false,
    idempotent: undefined,
    transactionalId: null,
    allowAutoTopicCreation: true,
    maxInFlightRequests: 5,
    lingerMs: 0,
    bufferMemory: 64 * 2 ** 20,
    maxBlockMs: 60000,
    maxWaitingBytes: 256 * 2 ** 20,
    deliveryTimeoutMs: 120000,
    maxRequestSize: null,
    sendDefaults: { acks: -1, timeoutMs: 30000, compression: 0 },
    compressionLevel: null,
  })
  t.deepEqual(warnings, [])
})

test('numbers may be strings, and null means not set', (t) => {
  const { client, producer, warnings } = settle(
    { lingerMs: '5', batchSize: '1024', metadataMaxAge: '100', maxInFlightRequests: null, createPartitioner: null },
    { requestTimeout: '2500', retry: { retries: '3' }, sasl: null, socketFactory: null },
  )
  t.like(client, { requestTimeoutMs: 2500, retry: { retries: 3 }, socketFactory: null })
  t.like(producer, { lingerMs: 5, batchSize: 1024, metadataMaxAgeMs: 100, maxInFlightRequests: 5 })
  t.deepEqual(warnings, [])
})

test('odd values that KafkaJS runs with give a warning, not an error', (t) => {
  const { client, producer, warnings } = settle({ metadataMaxAge: -1, retry: 3 }, { requestTimeout: NaN })
  t.is(client.requestTimeoutMs, 30000)
  t.is(producer.metadataMaxAgeMs, 0)
  t.deepEqual(
    warnings.map((warning) => warning.split('"')[1]),
    ['requestTimeout', 'retry', 'metadataMaxAge'],
  )
  t.is(settle({}, { requestTimeout: 0, enforceRequestTimeout: false }).client.enforceRequestTimeout, false)
  t.is(settle({ transactionalId: '', transactionTimeout: 0 }).producer.transactionalId, null)
})

test('a switch that is given as text means what it says', (t) => {
  const { client, producer, warnings } = settle(
    { idempotent: 'false', allowAutoTopicCreation: ' False ' },
    { ssl: 'true', enforceRequestTimeout: 'off' },
  )
  t.like(
    { ...client, ...producer },
    { ssl: true, enforceRequestTimeout: false, idempotent: false, allowAutoTopicCreation: false },
  )
  t.deepEqual(warnings, [])
  t.is(settle({ idempotent: '' }).producer.idempotent, undefined)
  t.throws(() => settle({ idempotent: 'undefined' }), { message: /"idempotent": it takes true or false/ })
})

test('text cannot lower security', (t) => {
  for (const text of ['false', '0', 'off']) {
    t.throws(() => settle({}, { ssl: text }), { message: /"ssl": it takes the booleans/ })
    t.throws(() => settle({}, { ssl: { rejectUnauthorized: text } }), { message: /"ssl.rejectUnauthorized"/ })
  }
  t.is(settle({}, { ssl: false }).client.ssl, false)
  t.deepEqual(settle({}, { ssl: { rejectUnauthorized: false } }).client.ssl, { rejectUnauthorized: false })
})

test('an ssl that Node would read nothing from is refused, and not quoted', (t) => {
  for (const ssl of ['hunter2.pem', Buffer.from('hunter2'), Promise.resolve({}), () => ({}), ['hunter2']]) {
    t.notRegex(t.throws(() => settle({}, { ssl }), { message: /"ssl": it takes true, or/ }).message, /hunter2/)
  }
})

test("another client's words for acks and compression get the value to write", (t) => {
  t.throws(() => settle({ sendDefaults: { acks: 'all' } }), { message: /takes -1 \(all/ })
  t.throws(() => settle({ sendDefaults: { compression: 'gzip' } }), { message: /CompressionTypes.*GZIP/ })
  const [warning] = settle({ acks: 'all', compression: 'gzip' }).warnings
  t.regex(warning, /"sendDefaults.acks", with -1 for all.*"sendDefaults.compression".*CompressionTypes.GZIP/)
})

test('Infinity means no limit on retries, and the longest wait that a timer allows', (t) => {
  const { client, producer } = settle(
    { retry: { retries: Infinity }, maxBlockMs: Infinity },
    { requestTimeout: Infinity },
  )
  t.is(producer.retry.retries, Infinity)
  t.is(producer.maxBlockMs, 2 ** 31 - 1)
  t.is(client.requestTimeoutMs, 2 ** 31 - 1)
})

test("the producer's retry policy is merged over the client's, and only an explicit count caps attempts", (t) => {
  const { client, producer } = settle({ retry: { factor: 0.5 } }, { retry: { retries: 2, factor: 0.1 } })
  t.like(client.retry, { retries: 2, factor: 0.1 })
  t.like(producer, { retry: { retries: 2, factor: 0.5 }, retriesAreCapped: true })
  t.false(settle({ retry: { initialRetryTime: 10 } }).producer.retriesAreCapped)
})

test("an explicit delivery timeout outranks the client's retries, but not the producer's own", (t) => {
  const client = { retry: { retries: 5 } }
  const { producer, warnings } = settle({ deliveryTimeoutMs: 120000, idempotent: true }, client)
  t.like(producer, { retriesAreCapped: false, retry: { retries: 5 } })
  t.deepEqual(warnings, [])
  t.true(settle({ deliveryTimeoutMs: 120000, retry: { retries: 2 } }, client).producer.retriesAreCapped)
})

test('clusterId is an id, "any" or not set', (t) => {
  const read = (clusterId) => settle({ clusterId }).producer.clusterId
  t.deepEqual(['MkU3OEVBNTcwNTJENDM2Qk\n', 'any', undefined].map(read), ['MkU3OEVBNTcwNTJENDM2Qk', 'any', null])
})

test('an idempotent producer refuses no retries and warns of few', (t) => {
  t.throws(() => settle({ idempotent: true }, { retry: { retries: 0 } }), {
    name: 'KafkaJSNonRetriableError',
    message: 'Idempotent producer must allow retries to protect against transient errors',
  })
  t.is(settle({ idempotent: true, retry: { retries: 3 } }).warnings.length, 1)
  t.deepEqual(settle({ idempotent: true, retry: { retries: Number.MAX_SAFE_INTEGER } }).warnings, [])
  t.deepEqual(settle({ retry: { retries: 0 } }).warnings, [])
})

test('more than five requests may be in flight only where no sequences are used', (t) => {
  const limit = (config) => settle({ maxInFlightRequests: 20, ...config }).producer.maxInFlightRequests
  t.deepEqual(
    [{}, { idempotent: true }, { idempotent: false, transactionalId: 't' }, { idempotent: false }].map(limit),
    [5, 5, 5, 20],
  )
})

test('the default delivery timeout grows to cover the linger and one request; an explicit one is kept', (t) => {
  t.is(settle({ lingerMs: 1000 }, { requestTimeout: 200000 }).producer.deliveryTimeoutMs, 201000)
  t.is(settle({ lingerMs: 10, deliveryTimeoutMs: 11 }).producer.deliveryTimeoutMs, 11)
})

test('a batch is never larger than the buffer', (t) => {
  t.is(settle({ bufferMemory: 4096 }).producer.batchSize, 4096)
})

test('a bad value throws, naming the option and what it takes', (t) => {
  const cases = [
    ['lingerMs', { lingerMs: -1 }],
    ['lingerMs', { lingerMs: '5ms' }],
    ['lingerMs', { lingerMs: NaN }],
    ['batchSize', { batchSize: 1.5 }],
    ['batchSize', { batchSize: true }],
    ['bufferMemory', { bufferMemory: 64 }],
    ['bufferMemory', { bufferMemory: Infinity }],
    ['maxBlockMs', { maxBlockMs: {} }],
    ['maxBlockMs', { maxBlockMs: 0 }],
    ['maxWaitingBytes', { maxWaitingBytes: -1 }],
    ['deliveryTimeoutMs', { lingerMs: 100, deliveryTimeoutMs: 100 }],
    ['maxRequestSize', { maxRequestSize: 0 }],
    ['maxInFlightRequests', { maxInFlightRequests: 0 }],
    ['sendDefaults', { sendDefaults: 'gzip' }],
    ['sendDefaults.acks', { sendDefaults: { acks: 2 } }],
    ['sendDefaults.acks', { idempotent: true, sendDefaults: { acks: 1 } }],
    ['sendDefaults.compression', { sendDefaults: { compression: 'gzip' } }],
    ['compressionLevel', { sendDefaults: { compression: 1 }, compressionLevel: 12 }],
    ['compressionLevel', { compressionLevel: 23 }],
    ['retry.retries', { retry: { retries: 'many' } }],
    ['stickyBytes', { stickyBytes: 0 }],
    ['preferredRack', { preferredRack: 'a', createPartitioner: () => () => 0 }],
    ['availabilityTimeoutMs', { availabilityTimeoutMs: 5, createPartitioner: () => () => 0 }],
    ['clusterId', { clusterId: '' }],
    ['clusterId', { clusterId: 7 }],
    ['transactionalId', { transactionalId: 7 }],
    ['transactionTimeout', { transactionalId: 't', transactionTimeout: 0 }],
    ['createPartitioner', { createPartitioner: () => 0 }],
    ['valueSerializer', { valueSerializer: 'json' }],
    ['interceptors', { interceptors: {} }],
    ['interceptors[0]', { interceptors: [{ onsend() {} }] }],
    ['interceptors[1].close', { interceptors: [{ onSend() {} }, { close: true }] }],
    ['connectionTimeout', {}, { connectionTimeout: -5 }],
    ['clientId', {}, { clientId: 'x'.repeat(40000) }],
    ['socketFactory', {}, { socketFactory: {} }],
  ]
  for (const [name, producerConfig, clientConfig] of cases) {
    const error = t.throws(() => settle(producerConfig, clientConfig), { name: 'KafkaJSNonRetriableError' }, name)
    t.true(error.message.startsWith(`Invalid option "${name}": it takes `), error.message)
  }
})

test('a misplaced password is not repeated in the error', (t) => {
  const error = t.throws(() => settle({}, { sasl: 'hunter2' }), { message: /"sasl"/ })
  t.false(error.message.includes('hunter2'))
})
