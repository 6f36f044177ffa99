// An old proxy before a real broker, a seed that leads to the wrong cluster, and librdkafka's mock cluster.
import { execFile, spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { Metadata } from '../../src-ts/protocol/messages.js'
import { TestCluster } from '../../src-ts/testing/index.js'
import { createTopic, isOlderThan, readTopic } from '../../tools/kafka/index.mjs'
import { probe } from '../../tools/kafka/programs.mjs'
import { messagesOf, testIf, textValues, useKafka } from '../support/kafka/producer-setup.js'
import { relayTo } from '../support/kafka/relay.js'

const { kafka } = useKafka()

async function connect(t, config, onLog = (line: string): unknown => line) {
  const logs = []
  const logCreator = () => (entry) => onLog(logs[logs.push(`${entry.label} ${entry.log.message}`) - 1])
  const producer = new Kafka({ connectionTimeout: 10_000, logLevel: logLevel.WARN, logCreator, ...config }).producer()
  t.teardown(() => producer.disconnect())
  await producer.connect()
  return { producer, logs }
}

const testWithMetadata13 = testIf(!isOlderThan('4.0'), 'Metadata version 13')

testWithMetadata13('a proxy that hangs up on Metadata above version 12 is worked with, and named', async (t) => {
  const topic = await createTopic(kafka)
  const judge = ({ apiKey, apiVersion }) => apiKey === Metadata.key && apiVersion > 12 && 'hang-up'
  const socketFactory = await relayTo(t, kafka.brokers[0], judge)
  const { producer, logs } = await connect(t, { brokers: kafka.brokers, socketFactory })
  await producer.send({ topic, messages: messagesOf('a', 'b') })
  t.deepEqual(textValues(await readTopic(kafka, topic)), ['a', 'b'])
  t.regex(logs.join('\n'), /^WARN .* offers Metadata version 13 but hangs up on it, and answers version 12.*$/)
})

test('a seed that has come to lead to another cluster gets no record while the known one restarts', async (t) => {
  const topic = await createTopic(kafka)
  const known = await TestCluster.start({ topics: { [topic]: 1 } })
  t.teardown(() => known.stop())
  let seeds = known.brokers
  let refusals = 0
  const onLog = (line) => /now leads to the cluster/.test(line) && ++refusals === 2 && known.startBroker(1)
  const { producer } = await connect(t, { brokers: () => seeds, logLevel: logLevel.DEBUG }, onLog)
  await producer.send({ topic, messages: messagesOf('before') })
  seeds = kafka.brokers
  known.stopBroker(1)
  await producer.send({ topic, messages: messagesOf('during') })
  t.deepEqual(textValues(known.records(topic)), ['before', 'during'])
  t.deepEqual(await readTopic(kafka, topic), [])
})

const hasKcat = probe('kcat -V') !== null
if (!hasKcat) console.warn("SKIPPED: librdkafka's mock cluster needs kcat on the PATH")
const testWithKcat = hasKcat ? test : test.skip

testWithKcat("librdkafka's mock cluster is connected to without a retry or a log entry", async (t) => {
  // The mock takes the place of the address given, and lives for as long as kcat waits for input.
  const kcat = spawn('kcat', ['-P', '-t', 'idle', '-b', 'unused.invalid', '-X', 'test.mock.num.brokers=1'])
  t.teardown(() => kcat.kill('SIGKILL'))
  let address
  for await (const line of createInterface({ input: kcat.stderr })) {
    if ((address = /127\.0\.0\.1:\d+/.exec(line)?.[0])) break
  }
  const { producer, logs } = await connect(t, { brokers: [address], retry: { retries: 0 } })
  await producer.send({ topic: 'orders', messages: [{ partition: 0, value: 'a' }] })
  const { stdout } = await promisify(execFile)('kcat', ['-C', '-b', address, '-t', 'orders', '-p', '0', '-e', '-q'])
  t.deepEqual([stdout.trim(), logs], ['a', []])
})
