// The process that spool-run.mjs kills. It adds records without pause, and prints each one whose `add` has resolved.
// With `isLast` it adds none, and ends when the spool has drained.
import { writeSync } from 'node:fs'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { Kafka, logLevel } from 'kafkawire'
import { openSpool } from 'kafkawire/spool'

const { port, path, topics, transactionalId, life, isLast } = JSON.parse(process.argv[2])
const OPEN_ADDS = 8
const DRAIN_TIMEOUT_MS = 60_000

const socketFactory = ({ onConnect }) => connect({ host: '127.0.0.1', port, noDelay: true }, onConnect)
const kafka = new Kafka({
  brokers: [`127.0.0.1:${port}`],
  socketFactory,
  logLevel: logLevel.NOTHING,
  requestTimeout: 2000,
})
const producer = kafka.producer({
  transactionalId,
  // Short, so that an outage of a few seconds expires records.
  deliveryTimeoutMs: 2500,
  interceptors: [{ onAcknowledgement: (error) => void (error ?? announceDelivery()) }],
})
await producer.connect({ background: true })
const spool = await openSpool(producer, { path })

let hasDelivered = false
function announceDelivery() {
  if (!hasDelivered) writeSync(1, 'delivering\n')
  hasDelivered = true
}

let count = 0
async function keepAdding() {
  for (;;) {
    const index = count++
    const value = `${life} ${index}`
    const id = await spool.add({ topic: topics[index % topics.length], key: `key-${index % 17}`, value })
    writeSync(1, `${value} ${id}\n`)
    await sleep(Math.random() * 10)
  }
}

if (!isLast) await Promise.all(Array.from({ length: OPEN_ADDS }, keepAdding))
await spool.drained({ signal: AbortSignal.timeout(DRAIN_TIMEOUT_MS) }).catch(() => {
  throw new Error(`The spool did not drain: ${JSON.stringify([spool.status(), producer.health()])}`)
})
await spool.close()
await producer.disconnect()
