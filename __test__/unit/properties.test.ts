import test from 'ava'
import fc from 'fast-check'
import { X509Certificate } from 'node:crypto'
import { dirname, join } from 'node:path'
import { rootCertificates } from 'node:tls'
import { inspect } from 'node:util'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { Partitioners } from '../../src-ts/partitioners/index.js'
import { fromProperties } from '../../src-ts/properties/index.js'
import { temporaryFolder } from '../support/temporary-folder.js'

const SECRET = 'hunter2é'
const PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required'
const SCRAM = 'org.apache.kafka.common.security.scram.ScramLoginModule required'
const VENDOR_FILE = `# Connection
bootstrap.servers=kafka-1.test:9092,kafka-2.test:9092
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=${PLAIN} username="key" password="${SECRET}";
client.dns.lookup=use_all_dns_ips

acks=all
schema.registry.ssl.truststore.location=/registry.jks
`
const [CA, OTHER_CA] = rootCertificates.map((pem) => `${pem}\n`)

const read = (dialect, lines) => fromProperties(['bootstrap.servers=kafka.test:9092', ...lines].join('\n'), { dialect })
const java = (...lines) => read('java', lines)
const librdkafka = (...lines) => read('librdkafka', lines)
const jaas = (line, mechanism = 'PLAIN') =>
  java('security.protocol=SASL_SSL', `sasl.mechanism=${mechanism}`, `sasl.jaas.config=${line}`)

/** Returns the file's path, with the slashes that both dialects read. */
const save = (t, content) => join(temporaryFolder(t, { 'store.pem': content }), 'store.pem').replaceAll('\\', '/')

function refuses(t, attempt, message) {
  t.notRegex(inspect(t.throws(attempt, { name: 'KafkaJSNonRetriableError', message })), /hunter2/)
}

test("a vendor's file becomes a client and a producer that places keys as Java does", (t) => {
  t.deepEqual(fromProperties(VENDOR_FILE), {
    client: {
      brokers: ['kafka-1.test:9092', 'kafka-2.test:9092'],
      ssl: true,
      sasl: { mechanism: 'plain', username: 'key', password: SECRET },
      connectionTimeout: 10_000,
    },
    producer: { createPartitioner: Partitioners.StickyPartitioner, stickyBytes: 16384, sendDefaults: { acks: -1 } },
    ignored: ['client.dns.lookup', 'schema.registry.ssl.truststore.location'],
  })
})

test('a file reads the same however it was saved or typed', (t) => {
  const utf16 = () => Buffer.from(`\ufeff${VENDOR_FILE}`, 'utf16le')
  const separatedBy = (separator) => VENDOR_FILE.replace(/^([\w.]+)=/gm, `$1${separator}`)
  const variants = {
    'byte-order mark': Buffer.from(`\ufeff${VENDOR_FILE}`),
    'UTF-16 LE': utf16(),
    'UTF-16 BE': utf16().swap16(),
    'Latin-1': Buffer.from(VENDOR_FILE, 'latin1'),
    CRLF: VENDOR_FILE.replaceAll('\n', '\r\n'),
    CR: VENDOR_FILE.replaceAll('\n', '\r'),
    colon: separatedBy(': '),
    space: separatedBy(' '),
    'stray spaces': separatedBy('\t= ').replaceAll('\n', ' \u00a0\n  ').replace(',', ' , '),
    'comments that end in a backslash': VENDOR_FILE.replace('# Connection', '! One \\\n# Two \\'),
    'continued lines': VENDOR_FILE.replace(/ (username|password)/g, ' \\ \r\n    $1').replace(',', ',\\\n  '),
    escapes: VENDOR_FILE.replace('é', '\\u00E9').replaceAll(':9092', '\\:9092').replace('username=', 'username\\='),
    'letter case': VENDOR_FILE.replace('SASL_SSL', 'sasl_Ssl')
      .replace('PLAIN', 'plain')
      .replace('acks=all', 'Acks=ALL'),
    'single quotes': VENDOR_FILE.replaceAll('"', "'"),
    'no semicolon': VENDOR_FILE.replace(';', ''),
    'listener prefix': VENDOR_FILE.replace('kafka-1', 'SASL_SSL://kafka-1'),
    'a repeated line': `${VENDOR_FILE}acks=all`,
  }
  for (const [name, file] of Object.entries(variants))
    t.deepEqual(fromProperties(file), fromProperties(VENDOR_FILE), name)
})

test("Java's tuning settings keep their meaning", (t) => {
  const { client, producer, ignored } = java(
    ...`client.id=shop request.timeout.ms=60000 linger.ms=5 batch.size=0 buffer.memory=1024 max.block.ms=7
    max.request.size=900 delivery.timeout.ms=90000 metadata.max.age.ms=180000 metadata.max.idle.ms=6000
    compression.type=ZSTD compression.zstd.level=-1 compression.gzip.level=9 enable.idempotence=True retries=2147483647
    transactional.id=t transaction.timeout.ms=9000 max.in.flight.requests.per.connection=2 retry.backoff.ms=50
    enable.metrics.push=false connections.max.idle.ms=180000 partitioner.ignore.keys=true
    key.serializer=org.apache.kafka.common.serialization.StringSerializer`.split(/\s+/),
  )
  t.like(client, { clientId: 'shop', requestTimeout: 60000 })
  t.deepEqual(producer, {
    createPartitioner: Partitioners.UniformStickyPartitioner,
    sendDefaults: { compression: 4, timeout: 60000 },
    compressionLevel: -1,
    lingerMs: 5,
    batchSize: 0,
    bufferMemory: 1024,
    maxBlockMs: 7,
    maxRequestSize: 900,
    deliveryTimeoutMs: 90000,
    metadataMaxAge: 180000,
    metadataMaxIdleMs: 6000,
    idempotent: true,
    transactionalId: 't',
    transactionTimeout: 9000,
    maxInFlightRequests: 2,
    retryBackoffMs: 50,
    enableMetricsPush: false,
    connectionsMaxIdleMs: 180000,
  })
  t.deepEqual(ignored, ['compression.gzip.level', 'key.serializer'])
})

test("node-rdkafka's settings are read under their own names and units, and place keys by CRC32", (t) => {
  const settings = {
    'metadata.broker.list': 'kafka.test,[::1]:9093',
    'security.protocol': 'sasl_plaintext',
    'sasl.mechanisms': 'SCRAM-SHA-512',
    'sasl.username': 'key',
    'sasl.password': ' "${spaced}" ',
    'socket.timeout.ms': 60000,
    'request.timeout.ms': 5000,
    'request.required.acks': 1,
    'compression.codec': 'lz4',
    'compression.level': -1,
    'queue.buffering.max.ms': 0.5,
    'queue.buffering.max.kbytes': 2,
    'message.timeout.ms': 0,
    'message.send.max.retries': 3,
    'allow.auto.create.topics': false,
    'client.id': undefined,
    dr_cb: () => {},
  }
  t.deepEqual(fromProperties(settings), {
    client: {
      brokers: ['kafka.test:9092', '[::1]:9093'],
      sasl: { mechanism: 'scram-sha-512', username: 'key', password: ' "${spaced}" ' },
      connectionTimeout: 10_000,
      requestTimeout: 60000,
    },
    producer: {
      createPartitioner: Partitioners.Crc32Partitioner,
      sendDefaults: { acks: 1, compression: 3, timeout: 5000 },
      lingerMs: 1,
      bufferMemory: 2048,
      deliveryTimeoutMs: 2 ** 31 - 1,
      deliveryRetries: 3,
      allowAutoTopicCreation: false,
    },
    ignored: ['dr_cb'],
  })
  t.deepEqual(fromProperties(new Map(Object.entries(settings))), fromProperties(settings))
})

test("a backslash is an escape in Java's files, twice over in the JAAS line, and itself in librdkafka's", (t) => {
  t.is(jaas(String.raw`${PLAIN} username=key password="a\\\\b\\"c;'d";`).client.sasl.password, String.raw`a\b"c;'d`)
  const lines = ['sasl.password=a\\nb#c\\', 'security.protocol=SASL_SSL', 'sasl.mechanism=PLAIN', 'sasl.username=key']
  t.is(librdkafka(...lines).client.sasl.password, 'a\\nb#c\\')
})

test('an Event Hubs connection string survives the JAAS line', (t) => {
  const password = 'Endpoint=sb://shop.test/;SharedAccessKeyName=Root;SharedAccessKey=a+b/c='
  const { sasl } = jaas(`${PLAIN} username="$ConnectionString" password="${password}";`).client
  t.deepEqual(sasl, { mechanism: 'plain', username: '$ConnectionString', password })
})

test('trusted certificates come from a PEM file, a folder, or continued lines', (t) => {
  const path = save(t, CA)
  const inline = `ssl.truststore.certificates=${(CA + OTHER_CA).trim().replaceAll('\n', ' \\\n  ')}`
  const blocks = (pem) => pem.match(/-----BEGIN CERTIFICATE-----\n[^-]+\n-----END/g).map((it) => it.replace(/\s/g, ''))
  t.deepEqual(blocks(java('security.protocol=SSL', `ssl.truststore.location=${path}`).client.ssl.ca), blocks(CA))
  t.deepEqual(blocks(librdkafka('security.protocol=ssl', `ssl.ca.location=${dirname(path)}`).client.ssl.ca), blocks(CA))
  t.deepEqual(blocks(java('security.protocol=SSL', inline).client.ssl.ca), blocks(CA + OTHER_CA))
})

test('TLS checks are turned off only by the settings that say so', (t) => {
  const tls = (dialect, line) => read(dialect, ['security.protocol=SSL', line]).client.ssl
  t.true(tls('java', 'ssl.endpoint.identification.algorithm=HTTPS'))
  t.true(tls('librdkafka', 'ssl.endpoint.identification.algorithm='))
  t.deepEqual(Object.keys(tls('java', 'ssl.endpoint.identification.algorithm=')), ['checkServerIdentity'])
  t.deepEqual(tls('librdkafka', 'enable.ssl.certificate.verification=false'), { rejectUnauthorized: false })
  t.deepEqual(tls('java', 'ssl.enabled.protocols=TLSv1.3'), { minVersion: 'TLSv1.3' })
  t.deepEqual(tls('java', 'ssl.enabled.protocols=TLSv1.2,TLSv1.1'), { maxVersion: 'TLSv1.2' })
})

test('a security setting that cannot be honoured is refused by name', (t) => {
  const ssl = 'security.protocol=SSL'
  const jks = save(t, Buffer.from('feedfeed00000002', 'hex'))
  const credentials = `username="key" password="${SECRET}"`
  refuses(t, () => java(`sasl.jaas.config=${PLAIN} ${credentials};`), /sasl.jaas.config .* does not turn SASL on/)
  refuses(t, () => java(`ssl.key.password=${SECRET}`), /ssl.key.password .* does not turn SSL on/)
  refuses(t, () => java('securty.protocol=SSL'), /securty.protocol/)
  refuses(t, () => java(`KAFKA_SASL_PASSWORD=${SECRET}`), /KAFKA_SASL_PASSWORD/)
  refuses(t, () => java(ssl, 'ssl.provider=BCJSSE'), /ssl.provider .* not supported/)
  refuses(t, () => java(ssl, `ssl.truststore.location=${jks}`), /ssl.truststore.location .* JKS store that is damaged/)
  refuses(t, () => java(ssl, `ssl.keystore.location=${jks}`), /ssl.keystore.location .* JKS store that is damaged/)
  refuses(t, () => java(ssl, `ssl.keystore.location=${save(t, SECRET)}`), /ssl.keystore.location .* has no private key/)
  refuses(t, () => java(ssl, `ssl.keystore.key=${SECRET}`), /ssl.keystore.key .* PEM/)
  refuses(t, () => librdkafka(ssl, `ssl.key.location=${jks}${SECRET}`), /ssl.key.location .* cannot be read/)
  refuses(t, () => librdkafka(ssl, `ssl.certificate.location=${save(t, CA)}`), /half of a client certificate/)
  refuses(t, () => fromProperties({ 'metadata.broker.list': 'SSL://kafka.test' }), /disagrees with security.protocol/)
  refuses(t, () => jaas(`${PLAIN} ${credentials};`, 'NTLM'), /sasl.mechanism .* must be one of/)
  refuses(t, () => jaas(`${SCRAM} ${credentials};`), /must name PlainLoginModule/)
  refuses(t, () => jaas(`${PLAIN} ${credentials} tokenauth=true;`), /tokenauth/)
  refuses(t, () => jaas(`${PLAIN} ${credentials}; ${PLAIN} ${credentials};`), /sasl.jaas.config .* must read/)
  refuses(t, () => jaas(`${PLAIN} username="key"\n password="${SECRET}";`), /backslash ending each line/)
  refuses(t, () => jaas(`${PLAIN} username=“key” password=“${SECRET}”;`), /sasl.jaas.config .* must read/)
  refuses(t, () => jaas(`${PLAIN} username='{{ API_KEY }}' password='${SECRET}';`), /placeholder/)
})

test('what is ambiguous or malformed is refused with its key or line', (t) => {
  refuses(t, () => fromProperties('bootstrap.servers=kafka.test:9092'), /could be Java's or librdkafka's/)
  refuses(t, () => fromProperties(`${VENDOR_FILE}sasl.password=${SECRET}`), /sasl.password is librdkafka's/)
  refuses(t, () => java('acks=1', 'enable.idempotence=true'), /acks \(line 2\) must be all with enable.idempotence/)
  refuses(t, () => java('linger.ms=5 hunter2'), /linger.ms \(line 2\) must be a whole number/)
  refuses(t, () => java('client.id="shop"'), /client.id \(line 2\) is in quotes/)
  refuses(t, () => java('client.id=hunter2\\u00zz'), /line 2 has a \\u without four hex digits/)
  refuses(t, () => jaas(`${PLAIN} username="<API_KEY>" password="hunter2";`), /has a placeholder/)
  refuses(t, () => java('hunter2'), /line 2 is not "key=value"/)
  refuses(t, () => librdkafka('partitioner=sha1'), /partitioner \(line 2\) must be one of/)
  refuses(t, () => fromProperties('bootstrap.servers=key:hunter2@kafka.test', { dialect: 'java' }), /item 1 is not/)
  refuses(t, () => fromProperties(Buffer.from(VENDOR_FILE, 'utf16le').toString()), /UTF-16/)
  refuses(t, () => fromProperties(Buffer.from(VENDOR_FILE, 'latin1').toString()), /not decoded properly/)
  refuses(t, () => fromProperties('./client.properties'), /not its path/)
  refuses(t, () => fromProperties(Promise.resolve(VENDOR_FILE)), /not Promise/)
  refuses(t, () => fromProperties(''), /no settings/)
  refuses(t, () => fromProperties(VENDOR_FILE, { dialect: 'go' }), /dialect must be/)
})

test('a comment after a value is refused, and never becomes part of a name or a password', (t) => {
  const login = (password) =>
    librdkafka('security.protocol=SASL_SSL', 'sasl.mechanism=PLAIN', 'sasl.username=key', `sasl.password=${password}`)
  for (const comment of [' # production', '\t#production', ' ; production', ' // production']) {
    refuses(t, () => login(SECRET + comment), /sasl.password \(line 5\) ends in a comment/)
    refuses(t, () => java(`transactional.id=shop${comment}`), /transactional.id \(line 2\) ends in a comment/)
    const line = `${PLAIN} username="key" password="${SECRET}";${comment}`
    if (!comment.includes('//')) refuses(t, () => jaas(line), /jaas.config .* ends in a comment/)
    t.is(jaas(`${PLAIN} username="key" password="a${comment}" ;`).client.sasl.password, `a${comment}`)
  }
  refuses(t, () => java('transactional.id= # none'), /transactional.id \(line 2\) ends in a comment/)
  t.is(login('#a;b//c#').client.sasl.password, '#a;b//c#')
  t.deepEqual(java('session.timeout.ms=45000 # for the consumer').ignored, ['session.timeout.ms'])
})

test('bytes are read from a view into a larger array', (t) => {
  const padded = new TextEncoder().encode(`\0${VENDOR_FILE}\0`)
  t.deepEqual(fromProperties(padded.subarray(1, -1)), fromProperties(VENDOR_FILE))
})

test('no slip of the keyboard crashes the reader or puts the password in an error', (t) => {
  const slips = fc.array(fc.tuple(fc.nat(VENDOR_FILE.length), fc.nat(3), fc.constantFrom(...'\n\\"\'=:; #', '')))
  const isSafe = (edits) => {
    const file = edits.reduce((text, [at, cut, typed]) => text.slice(0, at) + typed + text.slice(at + cut), VENDOR_FILE)
    try {
      return fromProperties(file).client.brokers?.length !== 0
    } catch (error) {
      return error.name === 'KafkaJSNonRetriableError' && !error.message.includes('hunter2')
    }
  }
  t.notThrows(() => fc.assert(fc.property(slips, isSafe), { seed: 6, numRuns: 3000 }))
})

test('max.block.ms=0 makes a full buffer reject at once, and leaves connect() its time', (t) => {
  const { producer } = read('java', ['max.block.ms=0'])
  t.is(producer.maxWaitingBytes, 0)
  t.is(producer.maxBlockMs, undefined)
})

test('of a key that is given twice the last counts, under any of its names', (t) => {
  t.like(java('acks=1', 'acks=all'), { producer: { sendDefaults: { acks: -1 } }, ignored: [] })
  t.true(java('security.protocol=PLAINTEXT', 'security.protocol=SSL').client.ssl)
  t.is(librdkafka('linger.ms=5', 'queue.buffering.max.ms=7').producer.lingerMs, 7)
  t.like(java('linger.ms=5', 'queue.buffering.max.ms=7'), {
    producer: { lingerMs: 5 },
    ignored: ['queue.buffering.max.ms'],
  })
  refuses(t, () => java('security.protocol=SSL', 'security.protocol='), /line 3\) is empty/)
})

test("Java's largest long is taken wherever Java takes a long, and makes a producer", (t) => {
  const keys = `max.block.ms buffer.memory metadata.max.age.ms metadata.max.idle.ms connections.max.idle.ms linger.ms
    retry.backoff.ms socket.connection.setup.timeout.ms`.split(/\s+/)
  const ints = ['batch.size', 'max.request.size', 'request.timeout.ms', 'delivery.timeout.ms', 'retries']
  for (const line of [...keys.map((key) => `${key}=9223372036854775807`), ...ints.map((key) => `${key}=2147483647`)]) {
    const { client, producer, ignored } = java(line)
    t.deepEqual(ignored, [])
    t.notThrows(() => new Kafka({ ...client, logLevel: logLevel.NOTHING }).producer(producer), line)
  }
  t.is(java('max.block.ms=9223372036854775807').producer.maxBlockMs, 2 ** 31 - 1)
})

test("a librdkafka file is recognised though it has what would be a bad escape in Java's", (t) => {
  const file = String.raw`bootstrap.servers=kafka.test
    security.protocol=SASL_SSL
    sasl.mechanism=PLAIN
    sasl.username=CORP\user1
    sasl.password=${SECRET}`
  t.deepEqual(fromProperties(file).client.sasl, { mechanism: 'plain', username: 'CORP\\user1', password: SECRET })
})

test('a prefix that promises TLS or SASL is refused unless security.protocol turns that on', (t) => {
  const broker = (prefix, protocol) =>
    java(`bootstrap.servers=${prefix}://kafka.test:9093`, `security.protocol=${protocol}`)
  for (const prefix of ['tls', 'SSL', 'https', 'kafkas', 'SECURE', 'SASL_PLAINTEXT']) {
    refuses(t, () => broker(prefix, 'PLAINTEXT'), /has a prefix that disagrees with security.protocol/)
  }
  refuses(t, () => broker('SASL_SSL', 'SSL'), /has a prefix that disagrees/)
  refuses(t, () => broker('kafka+ssl', 'PLAINTEXT'), /bootstrap.servers/)
  t.like(broker('tls', 'SSL').client, { brokers: ['kafka.test:9093'], ssl: true })
  for (const prefix of ['PLAINTEXT', 'INTERNAL', 'INSECURE', 'kafka']) {
    t.deepEqual(broker(prefix, 'PLAINTEXT').client.brokers, ['kafka.test:9093'])
  }
})

test('a backslash that would swallow the next setting is refused, and one that continues a list is not', (t) => {
  for (const next of ['security.protocol=SSL', 'security.protocol : SSL', '  security.protocol SSL', 'acks=all']) {
    refuses(t, () => java('state.dir=C:\\data\\', next), /line 2 ends in a backslash.* line 3 part of its value/)
  }
  refuses(t, () => librdkafka('debug=broker, \\', 'security.protocol=SSL'), /line 2 ends in a backslash/)
  t.true(java('state.dir=C:\\\\data\\\\', 'security.protocol=SSL').client.ssl)
  t.true(librdkafka('state.dir=C:\\data\\', 'security.protocol=SSL').client.ssl)
  const lists = java('bootstrap.servers=\\', 'a.test:1,\\', 'b.test:2', 'metric.reporters=com.shop.A,\\', 'com.shop.B')
  t.like(lists, { client: { brokers: ['a.test:1', 'b.test:2'] }, ignored: ['metric.reporters'] })
})

test("librdkafka's compression level keeps its meaning on Java's scales", (t) => {
  const levels = (codec, given) =>
    given.map(
      (level) => librdkafka(`compression.codec=${codec}`, `compression.level=${level}`).producer.compressionLevel,
    )
  // No level is lz4's fast compressor, and so is 9.
  t.deepEqual(levels('lz4', [-1, 0, 2, 3, 9, 12]), [undefined, undefined, undefined, 3, 8, 12])
  t.deepEqual(levels('gzip', [-1, 0, 6, 12]), [undefined, 1, 6, 9])
  t.deepEqual(levels('zstd', [-1, 0, 1, 12]), [undefined, undefined, 1, 12])
  t.deepEqual(librdkafka('compression.codec=snappy', 'compression.level=0').ignored, ['compression.level'])
})

test('a key that the two clients share keeps the meaning that it has in each', (t) => {
  t.is(java('metadata.max.age.ms=900000').producer.metadataMaxAge, 900_000)
  t.is(librdkafka('metadata.max.age.ms=900000').producer.metadataMaxAge, 300_000)
  t.is(librdkafka('metadata.max.age.ms=180000').producer.metadataMaxAge, 180_000)
  t.is(java('connections.max.idle.ms=0').producer.connectionsMaxIdleMs, 1)
  t.is(librdkafka('connections.max.idle.ms=0').producer.connectionsMaxIdleMs, 2 ** 31 - 1)
  t.is(java('socket.connection.setup.timeout.ms=45000').client.authenticationTimeout, undefined)
  t.is(librdkafka('socket.connection.setup.timeout.ms=45000').client.authenticationTimeout, 45_000)
})

test('a key that another overrides in its own client is overridden here', (t) => {
  const className = 'org.apache.kafka.clients.producer.internals.DefaultPartitioner'
  t.like(java('partitioner.ignore.keys=true', `partitioner.class=${className}`), {
    producer: { createPartitioner: Partitioners.StickyPartitioner },
    ignored: ['partitioner.ignore.keys'],
  })
  t.is(java('retry.backoff.ms=5000', 'retry.backoff.max.ms=2000').producer.retryBackoffMs, 2000)
  t.like(java('retry.backoff.ms=50', 'retry.backoff.max.ms=2000'), {
    producer: { retryBackoffMs: 50 },
    ignored: ['retry.backoff.max.ms'],
  })
  const { ssl } = java('security.protocol=SSL', 'ssl.protocol=TLSv1.2', 'ssl.enabled.protocols=TLSv1.2,TLSv1.3').client
  t.deepEqual(ssl, { maxVersion: 'TLSv1.2' })
})

test('a security.protocol that is empty, or has lost its line, never means plaintext', (t) => {
  refuses(t, () => java('security.protocol='), /security.protocol \(line 2\) is empty/)
  refuses(t, () => fromProperties({ 'security.protocol': ' ' }, { dialect: 'java' }), /security.protocol is empty/)
  for (const before of ['client.id=shop', 'group.id=shop ', 'client.id=shop\\n', '# Connection settings']) {
    for (const dialect of ['java', 'librdkafka']) {
      refuses(t, () => read(dialect, [`${before}security.protocol=SSL`]), /line 2 has another setting run into it/)
    }
  }
  for (const lost of ['acks=all', 'transactional.id=pay', 'ssl.truststore.location=/ca', 'partitioner.class=a.B']) {
    refuses(t, () => java(`client.id=shop${lost}`), /line 2 has another setting run into it/)
  }
  t.is(java('#security.protocol=SSL', '# In production use security.protocol=SSL').client.ssl, undefined)
})

test('a setting for placement or delivery is applied or refused, under any name', (t) => {
  refuses(t, () => java('partitioner.class=com.shop.ByRegion'), /partitioner.class \(line 2\) .* "createPartitioner"/)
  refuses(t, () => librdkafka('partitioner.class=com.shop.ByRegion'), /"createPartitioner"/)
  refuses(t, () => java('partitioner=fnv1a'), /"createPartitioner"/)
  refuses(t, () => fromProperties({ partitioner_cb() {} }), /partitioner_cb .* "createPartitioner"/)
  refuses(t, () => java('interceptor.classes=com.shop.MaskCards'), /interceptor.classes .* "interceptors"/)
  for (const line of [
    'KAFKA_ACKS=1',
    'kafka.security.protocol=SSL',
    'binder.security.protocol=SSL',
    'transactionalId=pay',
    'transaction.id=pay',
    'enable.idempotency=true',
    'enable.gapless.guarantee=true',
    'transaction.two.phase.commit.enable=true',
  ]) {
    refuses(t, () => java(line), /\(line 2\) is .* not safe to ignore/)
  }
  refuses(t, () => java('acks=1', 'producer.acks=all'), /producer.acks \(line 3\)/)
  t.like(java('producer.acks=1', 'producer.override.security.protocol=SSL', 'allow.auto.create.topics=false'), {
    client: { ssl: true },
    producer: { sendDefaults: { acks: 1 }, allowAutoTopicCreation: false },
  })
})

test("keys that change nothing in Java's producer are ignored", (t) => {
  const lines = `confluent.monitoring.interceptor.security.protocol=SASL_SSL
    confluent.monitoring.interceptor.sasl.jaas.config=${PLAIN} username="key" password="secret";
    interceptor.classes=io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor
    producer.security.protocol=SSL
    ssl.client.auth=required
    ssl.keymanager.algorithm=SunX509
    security.inter.broker.protocol=SSL
    sasl.enabled.mechanisms=PLAIN
    basic.auth.user.info=key:secret
    database.ssl.mode=require
    password=of-the-database
    transaction.two.phase.commit.enable=false`.split(/\n */)
  const { client, ignored } = java('security.protocol=SSL', ...lines)
  t.true(client.ssl)
  t.deepEqual(
    ignored,
    lines.map((line) => line.split('=')[0]),
  )
})

test("a file for Kafka's command-line tools leaves the brokers to code", (t) => {
  const file = VENDOR_FILE.replace(/bootstrap.*/, '')
  t.false('brokers' in fromProperties(file).client)
  const overrides = { 'bootstrap.servers': ['kafka-1.test:9092', 'kafka-2.test:9092'] }
  t.deepEqual(fromProperties(file, { overrides }), fromProperties(VENDOR_FILE))
  refuses(t, () => java('bootstrap.servers='), /bootstrap.servers \(line 2\) is empty/)
})

test('overrides replace keys and remove them', (t) => {
  const file = `${VENDOR_FILE}partitioner.class=com.shop.ByRegion\nclient.id=<YOUR_NAME>`
  const overrides = { 'partitioner.class': null, 'client.id': 'shop', acks: undefined }
  t.deepEqual(fromProperties(file, { overrides }), fromProperties(`${VENDOR_FILE}client.id=shop`))
  refuses(t, () => fromProperties(file, { overrides: 'acks=1' }), /overrides must be/)
})

test("Spring's keys are read with Spring's precedence, spellings, sizes and placeholders", (t) => {
  process.env.KAFKAWIRE_TEST_PASSWORD = SECRET
  const { client, producer, ignored } = fromProperties(`server.ssl.key-store=web.p12
    spring.kafka.producer.properties.acks=all
    spring.kafka.producer.acks=1
    spring.kafka.producer.bootstrapServers=\${UNSET_BROKERS:kafka.test:9092}
    spring.kafka.bootstrap-servers=other.test:9092
    spring.kafka.client_id=\${shop.name}
    spring.kafka.security.protocol=SASL_SSL
    spring.kafka.properties[sasl.mechanism]=PLAIN
    spring.kafka.properties.sasl.jaas.config=${PLAIN} username="key" password="\${kafkawire.test.password}";
    spring.kafka.ssl.trust-store-location=file:${save(t, CA)}
    spring.kafka.producer.batch-size=32KB
    spring.kafka.producer.value-serializer=org.apache.kafka.common.serialization.StringSerializer
    spring.kafka.consumer.security.protocol=PLAINTEXT
    shop.name=shop`)
  t.like(client, { brokers: ['kafka.test:9092'], clientId: 'shop', sasl: { username: 'key', password: SECRET } })
  t.regex(client.ssl.ca, /^-----BEGIN CERTIFICATE/)
  t.like(producer, { batchSize: 32768, sendDefaults: { acks: -1 }, createPartitioner: Partitioners.StickyPartitioner })
  t.deepEqual(ignored, [
    'server.ssl.key-store',
    'spring.kafka.consumer.security.protocol',
    'shop.name',
    'spring.kafka.producer.value-serializer',
  ])
})

test("what only Spring can resolve is refused under Spring's own key", (t) => {
  const spring = (line) => () => fromProperties(`spring.kafka.security.protocol=SSL\nspring.${line}`)
  refuses(t, spring('kafka.ssl.trust-store-location=classpath:ca.jks'), /trust-store-location \(line 2\) .* class path/)
  refuses(t, spring('kafka.client-id=${UNSET_NAME}'), /spring.kafka.client-id \(line 2\) has a placeholder/)
  refuses(t, spring('config.activate.on-profile=dev'), /conditional/)
  for (const line of [
    'ssl.bundle=a',
    'jaas.enabled=true',
    'producer.transaction-id-prefix=a',
    'bootstrap-servers[0]=a:1',
  ])
    refuses(t, spring(`kafka.${line}`), /spring.kafka.* \(line 2\) is .* not safe to ignore/)
})

test("Java's cipher suites get OpenSSL's names, and rule out a TLS version that has none", (t) => {
  const tls = (suites, ...lines) => java('security.protocol=SSL', `ssl.cipher.suites=${suites}`, ...lines).client.ssl
  const old = `TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, \
    TLS_RSA_WITH_AES_256_CBC_SHA, TLS_EMPTY_RENEGOTIATION_INFO_SCSV`
  t.deepEqual(tls(old), {
    ciphers: 'ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-CHACHA20-POLY1305:AES256-SHA',
    maxVersion: 'TLSv1.2',
  })
  t.deepEqual(tls('TLS_AES_256_GCM_SHA384'), { ciphers: 'TLS_AES_256_GCM_SHA384', minVersion: 'TLSv1.3' })
  refuses(t, () => tls('TLS_AES_256_GCM_SHA384', 'ssl.protocol=TLSv1.2'), /no suite for the TLS versions/)
  refuses(t, () => tls('SSL_RSA_WITH_RC4_128_MD5'), /lists no suite that Node has/)
})

test('a certificate reads the same in every form that it is saved in, and a damaged one is named', (t) => {
  const ca = (content) => librdkafka('security.protocol=ssl', `ssl.ca.location=${save(t, content)}`).client.ssl.ca
  const both = ca(CA) + ca(OTHER_CA)
  t.is(ca(CA), new X509Certificate(CA).toString())
  t.is(ca(new X509Certificate(CA).raw), ca(CA))
  t.is(ca(CA + OTHER_CA.replace(/^/gm, '    ')), both)
  t.is(ca(`\ufeff${CA}${OTHER_CA}`.replaceAll('\n', ' \r\n')), both)
  t.is(ca(Buffer.from(`\ufeff${CA}${OTHER_CA}`, 'utf16le')), both)
  refuses(t, () => ca(CA + OTHER_CA.slice(0, 200)), /ssl.ca.location .* cut short/)
  refuses(t, () => ca(CA + OTHER_CA.replace(/\n.*\n/, '\n')), /damaged certificate: number 2/)
  refuses(t, () => ca(CA.replaceAll('CERTIFICATE', 'PKCS7')), /only a block of the kind PKCS7/)
  refuses(t, () => ca(new X509Certificate(CA).raw.subarray(0, 99)), /binary data that is not a certificate/)
})

test("Java's settings for keyless records apply where they do in Java", (t) => {
  const timeout = 'partitioner.availability.timeout.ms=200'
  t.like(java('client.rack=eu-1a', 'partitioner.rack.aware=true', timeout), {
    producer: { preferredRack: 'eu-1a', availabilityTimeoutMs: 200 },
    ignored: [],
  })
  t.like(java('client.rack=eu-1a', 'partitioner.adaptive.partitioning.enable=false', timeout), {
    producer: { preferredRack: undefined, availabilityTimeoutMs: undefined, adaptivePartitioning: false },
    ignored: ['client.rack', 'partitioner.availability.timeout.ms'],
  })
  refuses(t, () => java('partitioner.rack.aware=true'), /client.rack is missing/)
})
