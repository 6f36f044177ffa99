// Serializers, partitioners and metrics, each judged by a program that is not ours, through a real broker.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { SchemaRegistry } from '@kafkajs/confluent-schema-registry'
import test from 'ava'
import { CompressionTypes, fromProperties, Partitioners, Serializers } from '../../src-ts/index.js'
import { createTopic, endOffsets, javaPartitions, readTopic } from '../../tools/kafka/index.mjs'
import { DEFAULT_VERSION, QUICK_JVM, kafkaClassPath } from '../../tools/kafka/jars.mjs'
import { useKafka } from '../support/kafka/producer-setup.js'
import { probe } from '../../tools/kafka/programs.mjs'

const { kafka, connect } = useKafka()
const run = promisify(execFile)

const KEYS = Array.from({ length: 300 }, (_, index) => `${'añ日😀'.repeat(index % 4)}${'k'.repeat(index % 7)}${index}`)

/** The lines that JavaChecks.java prints. */
async function askJava(...args) {
  const source = join(__dirname, '../support/kafka/JavaChecks.java')
  const { stdout } = await run('java', [...QUICK_JVM, '-cp', await kafkaClassPath(DEFAULT_VERSION), source, ...args])
  return stdout.split(/\r?\n/).slice(0, -1)
}

async function storedPartitions(topic) {
  const byKey = new Map((await readTopic(kafka, topic)).map(({ key, partition }) => [key.toString(), partition]))
  return KEYS.map((key) => byKey.get(key))
}

async function sendKeys(t, createPartitioner) {
  const topic = await createTopic(kafka, { partitions: 7 })
  const producer = await connect(t, { createPartitioner })
  await producer.send({ topic, messages: KEYS.map((key) => ({ key, value: 'v' })) })
  return storedPartitions(topic)
}

test("Java's deserializers read what the serializers wrote", async (t) => {
  const uuid = '550e8400-e29b-41d4-a716-446655440000'
  const cases = [
    ['string', 'añ日本語😀', 'String', 'añ日本語😀'],
    ['bytes', Uint8Array.of(104, 105), 'String', 'hi'],
    ['json', { total: [1, 'é'] }, 'String', '{"total":[1,"é"]}'],
    ['uuid', uuid.toUpperCase(), 'UUID', uuid],
    ['short', -32768, 'Short', '-32768'],
    ['integer', 2147483647, 'Integer', '2147483647'],
    ['long', -(2n ** 63n), 'Long', '-9223372036854775808'],
    ['long', Number.MAX_SAFE_INTEGER, 'Long', '9007199254740991'],
    ['float', 0.1, 'Float', '0.1'],
    ['float', NaN, 'Float', 'NaN'],
    ['double', Math.PI, 'Double', '3.141592653589793'],
    ['double', -0, 'Double', '-0.0'],
    ['boolean', true, 'Boolean', 'true'],
    ['boolean', false, 'Boolean', 'false'],
  ]
  const topic = await createTopic(kafka)
  for (const [name, value] of cases) {
    const producer = await connect(t, { valueSerializer: Serializers[name] })
    await producer.produce({ topic, value })
  }

  const stored = (await readTopic(kafka, topic)).map(({ value }, at) => `${cases[at][2]}:${value.toString('hex')}`)
  t.deepEqual(
    await askJava('deserialize', ...stored),
    cases.map(([, , , printed]) => printed),
  )
})

test("a schema registry's encode works as a serializer, in call order, and a bad record fails alone", async (t) => {
  const schema = { type: 'record', name: 'Order', namespace: 'shop', fields: [{ name: 'id', type: 'int' }] }
  const server = createServer((request, response) => {
    response.writeHead(request.url === '/schemas/ids/7' ? 200 : 404, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ schema: JSON.stringify(schema) }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const registry = new SchemaRegistry({ host: `http://127.0.0.1:${server.address().port}` })

  const topic = await createTopic(kafka)
  const producer = await connect(t, { valueSerializer: (order) => registry.encode(7, order) })
  const calls = await Promise.allSettled([1, 2, 'three', 4].map((id) => producer.produce({ topic, value: { id } })))

  t.deepEqual(
    calls.map(({ value, reason }) => value?.offset ?? reason.outcome),
    ['0', '1', 'not-written', '2'],
  )
  const orders = await Promise.all((await readTopic(kafka, topic)).map(({ value }) => registry.decode(value)))
  t.deepEqual(
    orders.map(({ id }) => id),
    [1, 2, 4],
  )
})

test("StickyPartitioner puts keys where Java's producer does", async (t) => {
  t.deepEqual(await sendKeys(t, Partitioners.StickyPartitioner), await javaPartitions(KEYS, 7))
})

const hasKcat = probe('kcat -V') !== null
if (!hasKcat) console.warn('SKIPPED: comparing partitioners with librdkafka needs kcat on the PATH')
const testWithKcat = hasKcat ? test : test.skip

testWithKcat("each of librdkafka's partitioners puts keys where kcat does", async (t) => {
  const topic = await createTopic(kafka, { partitions: 7 })
  const names = ['consistent', 'murmur2', 'fnv1a'].flatMap((hash) => [hash, `${hash}_random`])
  for (const partitioner of names) {
    // An empty key, and then a null one, where they are not placed at random.
    const fixed = partitioner.endsWith('_random') ? (partitioner === 'consistent_random' ? [] : ['']) : ['', null]
    const keys = [...KEYS, ...fixed]
    const kcat = run('kcat', [
      '-P',
      '-b',
      `${kafka.brokers}`,
      '-t',
      topic,
      '-K',
      '|',
      '-X',
      `partitioner=${partitioner}`,
    ])
    kcat.child.stdin.end(keys.map((key) => `${key === null ? '' : `${key}|`}kcat ${partitioner}\n`).join(''))
    await kcat
    const producer = await connect(t, fromProperties({ partitioner }).producer)
    await producer.send({ topic, messages: keys.map((key) => ({ key, value: `ours ${partitioner}` })) })
  }

  const records = await readTopic(kafka, topic)
  const placed = (value) => records.filter((record) => `${record.value}` === value)
  const places = (value) => Object.fromEntries(placed(value).map(({ key, partition }) => [key, partition]))
  for (const name of names) {
    t.is(new Set(Object.values(places(`kcat ${name}`))).size, 7)
    t.deepEqual(places(`ours ${name}`), places(`kcat ${name}`), name)
  }
})

test('the metric totals equal the records and bytes that the broker stored', async (t) => {
  const configs = { 'max.message.bytes': 100_000 }
  const topic = await createTopic(kafka, { partitions: 3, replicationFactor: 1, configs })
  const producer = await connect(t)
  const messages = KEYS.map((key) => ({ key, value: key.repeat(3) }))
  for (const compression of Object.values(CompressionTypes)) await producer.send({ topic, messages, compression })
  await t.throwsAsync(producer.produce({ topic, value: Buffer.alloc(200_000) }), { message: /larger|large/ })

  const [logBytes] = await askJava('log-bytes', kafka.brokers.join(','), topic)
  const stored = {
    'record-send-total': (await endOffsets(kafka, topic)).reduce((sum, offset) => sum + offset),
    'byte-total': Number(logBytes),
    'record-error-total': 1,
  }
  const metrics = producer.metrics()
  t.is(stored['record-send-total'], 1500)
  t.like(metrics.topics[topic], stored)
  t.like(metrics.producer, { ...stored, 'requests-in-flight': 0 })
  t.is(metrics.producer['buffer-available-bytes'], metrics.producer['buffer-total-bytes'])
  t.true(Object.values(metrics.nodes).some((node) => node['request-latency-max'] > 0))
})
