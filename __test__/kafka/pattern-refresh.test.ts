// The consumer's `patternRefreshMs` on real Kafka. The unit tests of the same name have the races and the faults.
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, uniqueName } from '../../tools/kafka/index.mjs'
import { eventually } from '../support/eventually.js'
import { useKafka } from '../support/kafka/producer-setup.js'

const { kafka, connect } = useKafka()

test('a running consumer reads all that a topic got before it was found to match the pattern', async (t) => {
  const prefix = uniqueName()
  const producer = await connect(t)
  const client = new Kafka({ brokers: kafka.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })
  const consumer = client.consumer({ groupId: prefix, patternRefreshMs: 300, maxWaitTimeInMs: 100 })
  t.teardown(() => consumer.disconnect())
  const read = []
  await consumer.connect()
  await consumer.subscribe({ topics: [new RegExp(`^${prefix}-`)] })
  const expected = []
  async function fill(name) {
    const topic = await createTopic(kafka, { name: `${prefix}-${name}`, partitions: 2 })
    const messages = Array.from({ length: 10 }, (_, index) => ({ partition: 0, value: `${name} ${index}` }))
    expected.push(...messages.map(({ value }) => value))
    await producer.send({ topic, messages })
  }
  await fill('eu')
  await consumer.run({ eachMessage: async ({ message }) => void read.push(`${message.value}`) })
  await eventually(() => read.length >= 10)
  await fill('us')
  await eventually(() => read.length >= 20)
  t.deepEqual(read, expected)
})
