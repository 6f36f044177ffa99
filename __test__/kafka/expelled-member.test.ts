// A program written for KafkaJS, whose handler outlasts its session while another member takes over the partition.
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, readTopic, uniqueName } from '../../tools/kafka/index.mjs'
import { messagesOf, testIf, textValues, useKafka } from '../support/kafka/producer-setup.js'

const { kafka: cluster, connect } = useKafka()
const testWithFencing = testIf(!isOlderThan('2.5'), 'KIP-447', test)

function signal() {
  let give
  return Object.assign(new Promise((resolve) => (give = resolve)), { give })
}

for (const { beside, sharesClient, isExpelledFirst } of [
  { beside: 'before another client', sharesClient: false, isExpelledFirst: true },
  { beside: 'before a consumer of the same Kafka object', sharesClient: true, isExpelledFirst: true },
  { beside: 'after a consumer of the same Kafka object', sharesClient: true, isExpelledFirst: false },
]) {
  testWithFencing(`a member whose session has expired commits no output ${beside}`, async (t) => {
    const [input, output, groupId] = [await createTopic(cluster), await createTopic(cluster), uniqueName()]
    await (await connect(t)).send({ topic: input, messages: messagesOf('payment') })
    const client = () => new Kafka({ brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })

    /** Resolves with what became of the first transaction of a replica, whose handler first awaits `wait`. */
    async function replica(kafka, name, sessionTimeout, wait) {
      const producer = kafka.producer({ transactionalId: uniqueName() })
      const timing = { sessionTimeout, rebalanceTimeout: sessionTimeout, heartbeatInterval: 500, maxWaitTimeInMs: 100 }
      const consumer = kafka.consumer({ groupId, ...timing, retry: { retries: 10 } })
      t.teardown(() => consumer.disconnect().finally(producer.disconnect))
      await Promise.all([producer.connect(), consumer.connect()])
      await consumer.subscribe({ topics: [input], fromBeginning: true })
      const fate = signal()
      async function eachMessage({ topic, partition, message }) {
        await wait()
        const topics = [{ topic, partitions: [{ partition, offset: `${Number(message.offset) + 1}` }] }]
        const transaction = await producer.transaction()
        try {
          await transaction.send({ topic: output, messages: messagesOf(`${message.value} by ${name}`) })
          await transaction.sendOffsets({ consumerGroupId: groupId, topics })
          await transaction.commit()
          fate.give('committed')
        } catch (error) {
          await transaction.abort()
          fate.give(error.type)
        }
      }
      await consumer.run({ autoCommit: false, eachMessage })
      return fate
    }

    // Both have the same record in hand when the first of them begins its transaction.
    const [first, oldHasRecord, newHasRecord] = [client(), signal(), signal()]
    const expelled = replica(first, 'old', 6000, async () => {
      oldHasRecord.give()
      await newHasRecord
      if (!isExpelledFirst) await rightful
    })
    await oldHasRecord
    // A handler sends no heartbeat, so this member's timeouts must outlast both transactions.
    const rightful = replica(sharesClient ? first : client(), 'new', 120_000, async () => {
      newHasRecord.give()
      if (isExpelledFirst) await expelled
    })

    t.regex(await expelled, /^(UNKNOWN_MEMBER_ID|ILLEGAL_GENERATION)$/)
    t.is(await rightful, 'committed')
    const stored = await readTopic(cluster, output, { isolation: 'read_committed', settled: true })
    t.deepEqual(textValues(stored), ['payment by new'])
  })
}
