// A real broker with a receiver for clients' metrics, which also keeps Kafka's defaults for the transaction log.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, kafkaVersion, startKafka } from '../../tools/kafka/index.mjs'
import { kafkaClassPath, QUICK_JVM } from '../../tools/kafka/jars.mjs'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { eventually } from '../support/eventually.js'
import { messagesOf, testIf } from '../support/kafka/producer-setup.js'

const PREFIX = 'org.apache.kafka.producer.'
const canRun = !isOlderThan('3.7')
const testOnKraft = testIf(canRun, 'KRaft and KIP-714')
let folder
let kafka

test.before(async () => {
  if (!canRun) return
  folder = mkdtempSync(join(tmpdir(), 'kafkawire-'))
  const [jar, manifest, file] = ['receiver.jar', 'manifest', 'points'].map((name) => join(folder, name))
  const classPath = await kafkaClassPath(kafkaVersion())
  const source = join(__dirname, '../support/kafka/MetricsReceiver.java')
  writeFileSync(manifest, 'Premain-Class: MetricsReceiver\n')
  writeFileSync(file, '')
  await runQuietly('javac', ['-proc:none', '-cp', classPath, '-d', folder, source])
  await runQuietly('jar', ['cfm', jar, manifest, '-C', folder, 'MetricsReceiver.class'])
  kafka = await startKafka({
    jvmFlags: [...QUICK_JVM, `-javaagent:${jar}`],
    listeners: { CONTROLLER: 'PLAINTEXT' },
    properties: {
      'metric.reporters': 'MetricsReceiver',
      'test.metrics.file': file,
      'transaction.state.log.replication.factor': 3,
      'transaction.state.log.min.isr': 2,
    },
  })
  await runQuietly('java', [
    ...QUICK_JVM,
    '-cp',
    classPath,
    'org.apache.kafka.tools.ClientMetricsCommand',
    ...`--bootstrap-server ${kafka.brokers[0]} --alter --name shops --metrics ${PREFIX} --interval 200`.split(' '),
    '--match',
    'client_id=shop.*,client_software_name=kafkawire',
  ])
})

test.after.always(async () => {
  await kafka?.stop()
  if (folder) rmSync(folder, { recursive: true, maxRetries: 5 })
})

async function connect(t, client, options = {}) {
  const producer = new Kafka({ brokers: kafka.brokers, logLevel: logLevel.NOTHING, ...client }).producer(options)
  t.teardown(() => producer.disconnect({ timeoutMs: 0 }))
  await producer.connect()
  return producer
}

/** What the receiver has written of one client, or of one of its metrics. */
function received(client, metric?) {
  const lines = readFileSync(join(folder, 'points'), 'utf8').split('\n').slice(0, -1)
  return lines
    .map((line) => line.split('\t'))
    .filter(([clientId, , name]) => clientId === client && (!metric || name === PREFIX + metric))
    .map(([, isLast, , kind, labels, value, atMs]) => ({ isLast, kind, labels, value: +value, atMs: +atMs }))
}

testOnKraft("a subscribed producer's metrics reach the receiver, and no other producer's do", async (t) => {
  const topic = await createTopic(kafka)
  const startedAtMs = Date.now()
  const others = [await connect(t, { clientId: 'bank' })]
  others.push(await connect(t, { clientId: 'shop-off' }, { enableMetricsPush: false }))
  const producer = await connect(t, { clientId: 'shop' })
  const total = (metric) => received('shop', metric).reduce((sum, { value }) => sum + value, 0)
  for (const one of [...others, producer]) await one.send({ topic, messages: messagesOf('a', 'b', 'c') })
  await eventually(() => total('record.send.total') > 0)
  await producer.send({ topic, messages: messagesOf('d', 'e') })
  await eventually(() => received('shop', 'record.send.total').filter(({ value }) => value > 0).length > 1)
  const count = received('shop').length
  await eventually(() => received('shop').length > count)
  t.deepEqual([total('record.send.total'), total('topic.record.send.total')], [5, 5])

  t.like(received('shop', 'topic.record.send.total')[0], {
    kind: 'AGGREGATION_TEMPORALITY_DELTA',
    labels: `topic=${topic}`,
  })
  const latency = received('shop', 'node.request.latency.max').at(-1)
  t.like(latency, { kind: 'GAUGE', labels: 'node_id=node-1' })
  t.true(latency.value > 0 && latency.atMs >= startedAtMs && latency.atMs <= Date.now())
  // The rest of what KIP-714 requires of a producer.
  for (const name of ['connection.creation.rate', 'produce.throttle.time.avg', 'record.queue.time.max']) {
    t.true(received('shop', name).length > 0, name)
  }
  t.deepEqual([received('bank'), received('shop-off')], [[], []])

  await producer.disconnect()
  await eventually(() => received('shop').at(-1).isLast === 'true')
})

testOnKraft("the controller's port is named as such", async (t) => {
  await t.throwsAsync(connect(t, { brokers: kafka.listeners.CONTROLLER }), {
    message: /listener of a KRaft controller/,
  })
})

testOnKraft("transaction() on one broker with Kafka's defaults names the replication factor", async (t) => {
  const producer = await connect(t, {}, { transactionalId: 'id', maxBlockMs: 3000 })
  let error
  // A cold broker's first answer may come after maxBlockMs, and until then there is nothing to name.
  await eventually(async () => {
    error = await t.throwsAsync(producer.transaction())
    return error.message.includes('The brokers answer')
  })
  t.regex(error.message, /has 1: .*"transaction.state.log.replication.factor"/)
})
