// The package's other entry points, for a compiler that does not read `exports`. It is never run.
import { Kafka } from 'kafkajs'
import { mskIam } from 'kafkajs/auth'
import { instrument } from 'kafkajs/otel'
import { openSpool } from 'kafkajs/spool'
import { TestCluster } from 'kafkajs/testing'
import type { Producer } from 'kafkajs/types'

export async function start(): Promise<[Producer, () => void]> {
  const { brokers } = await TestCluster.start()
  return [new Kafka({ brokers, sasl: mskIam() }).producer({ lingerMs: 5 }), instrument()]
}

export async function spooled(kafka: Kafka): Promise<string> {
  const spool = await openSpool(kafka.producer(), { path: 'events.db' })
  return spool.add({ topic: 'orders', value: 'paid' })
}
