// What kafkawire changes in KafkaJS's consumer and admin. The tests are serial because they watch the process's timers.
import { connect } from 'node:net'
import test from 'ava'
import kafkajs from 'kafkajs-upstream'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { TestCluster } from '../../src-ts/testing/index.js'

/** Connects, makes a request, and returns how many timers with a negative delay were set meanwhile. */
async function negativeTimers(t, Client, kind) {
  const cluster = await TestCluster.start({ brokers: 2, topics: { orders: 2 } })
  const kafka = new Client({ brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })
  const client = kafka[kind]({ groupId: 'g' })
  const { setTimeout } = globalThis
  let count = 0
  globalThis.setTimeout = (callback, delayMs, ...rest) => {
    if (delayMs < 0) count++
    return setTimeout(callback, Math.max(delayMs, 0), ...rest)
  }
  try {
    await client.connect()
    if (kind === 'admin') t.is((await client.fetchTopicOffsets('orders')).length, 2)
    else await client.subscribe({ topic: 'orders' })
  } finally {
    await client.disconnect()
    globalThis.setTimeout = setTimeout
    await cluster.stop()
  }
  return count
}

for (const kind of ['consumer', 'admin']) {
  test.serial(
    `the ${kind} does not poll an empty request queue, and the application's KafkaJS is untouched`,
    async (t) => {
      t.is(await negativeTimers(t, Kafka, kind), 0)
      t.not(await negativeTimers(t, kafkajs.Kafka, kind), 0)
    },
  )
}

test.serial('a request that is queued behind a throttle is sent when the throttle ends', async (t) => {
  const cluster = await TestCluster.start({ topics: { orders: 1 } })
  const admin = new Kafka({ brokers: cluster.brokers, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 }).admin()
  const { prototype } = require('kafkajs-upstream/src/network/requestQueue')
  const { push } = prototype
  t.teardown(async () => {
    prototype.push = push
    await admin.disconnect()
    await cluster.stop()
  })
  await admin.connect()
  const queued = []
  prototype.push = function (request) {
    this.maybeThrottle(200)
    push.call(this, request)
    queued.push(this.pending.length)
  }
  t.deepEqual(await admin.listTopics(), ['orders'])
  t.true(queued.includes(1))
})

test.serial('a consumer that is given groupInstanceId warns that it is ignored', (t) => {
  const entries = []
  const kafka = new Kafka({ brokers: [], logCreator: () => (entry) => entries.push(entry) })
  kafka.consumer({ groupId: 'g', groupInstanceId: undefined })
  t.is(entries.length, 0)
  kafka.consumer({ groupId: 'g', groupInstanceId: 'pod-1' })
  t.like(entries, [{ label: 'WARN' }])
  t.regex(entries[0].log.message, /ignores "groupInstanceId"/)
})

test.serial('a connection that takes 1.5 s to open is within the default limit', async (t) => {
  const cluster = await TestCluster.start({ topics: { orders: 1 } })
  const socketFactory = ({ host, port, onConnect }) => connect(port, host, () => setTimeout(onConnect, 1500))
  const config = { brokers: cluster.brokers, logLevel: logLevel.NOTHING, socketFactory }
  const admin = new Kafka(config).admin({ retry: { retries: 0 } })
  t.teardown(() => admin.disconnect().finally(() => cluster.stop()))
  await admin.connect()
  t.deepEqual(await admin.listTopics(), ['orders'])
})
