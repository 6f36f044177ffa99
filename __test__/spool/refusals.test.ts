// Which of real Kafka's refusals set a record aside, with Java's consumer as the witness.
import { createTopic, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'
import { numbers, setUp, test } from './support.js'

test('on real Kafka, only the refused records are set aside, and the rest are stored once and in order', async (t) => {
  const kafka = await startKafka()
  t.teardown(() => kafka.stop())
  const bad = { 2: { key: null }, 3: { value: 'x'.repeat(30_000) }, 7: { partition: 4 }, 8: { topic: 'no spaces' } }
  for (const options of [{}, { transactionalId: uniqueName() }]) {
    const { openOffline } = await setUp(t)
    const topic = await createTopic(kafka, { configs: { 'cleanup.policy': 'compact', 'max.message.bytes': 20_000 } })
    const { spool, producer } = await openOffline(options, {}, kafka)
    const ids = await Promise.all(numbers(12).map((value) => spool.add({ topic, key: value, value, ...bad[value] })))
    await producer.connect({ background: true })
    await spool.drained()

    const setAside = await Array.fromAsync(spool.listSetAside(), ({ id }) => String(ids.indexOf(id)))
    t.deepEqual(setAside.toSorted(), Object.keys(bad))
    const stored = await readTopic(kafka, topic, { isolation: 'read_committed', settled: true })
    t.deepEqual(
      stored.map(({ value, headers }) => `${value} ${headers[0].value}`),
      numbers(12).flatMap((value) => (value in bad ? [] : `${value} ${ids[value]}`)),
    )
  }
})
