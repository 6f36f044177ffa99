// Takes each line of its standard input as an event, whether Kafka is there or not. What it could not deliver stays in
// the file, and goes out when the program next runs. Usage: node spool.mjs FILE TOPIC
import { hostname } from 'node:os'
import { createInterface } from 'node:readline'
import { Kafka } from 'kafkawire'
import { openSpool } from 'kafkawire/spool'

const { KAFKA_BROKERS = 'localhost:9092', DRAIN_TIMEOUT_MS = '10000' } = process.env
const [path, topic] = process.argv.slice(2)
if (!topic) throw new Error('Usage: node spool.mjs FILE TOPIC')

const producer = new Kafka({ clientId: 'event-relay', brokers: KAFKA_BROKERS.split(',') }).producer()
const spool = await openSpool(producer, { path })
await producer.connect({ background: true })

try {
  const lines = createInterface({ input: process.stdin })
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => lines.close())
  // One key keeps this machine's events in one partition, and so in order. Each is on the disk before the next is read.
  for await (const line of lines) await spool.add({ topic, key: hostname(), value: line })

  await spool.drained({ signal: AbortSignal.timeout(Number(DRAIN_TIMEOUT_MS)) }).catch((error) => {
    if (error.name !== 'TimeoutError') throw error
  })
  for await (const { id, error } of spool.listSetAside()) console.log(`Kafka refused ${id}: ${error.type}`)
} finally {
  // In this order: the spool waits for its sends under way, which need the producer.
  await spool.close()
  await producer.disconnect()
}
console.log(`${spool.status().depth} events wait in ${path}`)
