// A broker that is formatted anew hands out its producer ids again from 0, and takes any batch with a known id, epoch
// and sequence for a duplicate. Every record that is acknowledged afterwards must lie at the offset that was reported.
import { Socket } from 'node:net'
import test from 'ava'
import { Kafka, logLevel } from '../../src-ts/index.js'
import { createTopic, isOlderThan, readTopic, startKafka, uniqueName } from '../../tools/kafka/index.mjs'
import { eventually } from '../support/eventually.js'
import { fatesOf, testIf } from '../support/kafka/producer-setup.js'

const TOPIC = 'payments'
const testWithKraft = testIf(!isOlderThan('3.0'), 'a broker without ZooKeeper', test.serial)

let kafka
test.before(async () => {
  if (isOlderThan('3.0')) return
  // A producer that looks for the topic after a wipe must not be the one that creates it.
  kafka = await startKafka({ properties: { 'auto.create.topics.enable': false } })
  await createTopic(kafka, { name: TOPIC })
})
test.after.always(() => kafka?.stop())

async function wipe(options?) {
  await kafka.wipe(options)
  await createTopic(kafka, { name: TOPIC })
}

/** Resolves to a function that sends one value, and gives the offset and the value as the log should have them. */
async function connect(t, options = {}, socketFactory?) {
  const producer = new Kafka({
    brokers: kafka.brokers,
    logLevel: logLevel.NOTHING,
    connectionTimeout: 10_000,
    socketFactory,
  }).producer(options)
  t.teardown(() => producer.disconnect({ timeoutMs: 0 }))
  await producer.connect()
  async function send(value, signal?) {
    const [{ baseOffset }] = await producer.send({ topic: TOPIC, messages: [{ value }], signal })
    return `${baseOffset} ${value}`
  }
  return Object.assign(send, { producer })
}

const readLog = async () => (await readTopic(kafka, TOPIC)).map(({ offset, value }) => `${offset} ${value}`)

testWithKraft(
  'an old and a new producer lose nothing on a broker that was wiped and kept its cluster id',
  async (t) => {
    const old = await connect(t)
    await old('before')
    await wipe()

    const newcomer = await connect(t)
    const acknowledged = []
    for (let round = 0; round < 4; round++) acknowledged.push(await old(`old ${round}`), await newcomer(`new ${round}`))
    t.deepEqual(await readLog(), acknowledged)
  },
)

testWithKraft(
  "on a cluster that was formatted anew, plain sends follow only with 'any', and none is lost",
  async (t) => {
    // The old producers are kept from the new cluster until the newcomers have written there.
    let reachable = Promise.resolve()
    function socketFactory({ host, port, onConnect }) {
      const socket = new Socket()
      void reachable.then(() => socket.destroyed || socket.connect(port, host, onConnect))
      return socket
    }
    // Each holds one of the first producer ids, and so will share it with a newcomer.
    const followers = []
    for (let count = 1; count <= 6; count++) {
      followers.push(await connect(t, { transactionalId: uniqueName(), clusterId: 'any' }, socketFactory))
      for (let sent = 0; sent <= count % 3; sent++) await followers.at(-1)('before')
    }
    const loyal = await connect(t)
    await loyal('before')

    // Each follower has a batch on its way when the cluster goes.
    await kafka.nodes[0].pause()
    const underWay = Promise.allSettled(followers.map((follower, index) => follower(`under way ${index}`)))
    await eventually(() => followers.every(({ producer }) => producer.metrics().producer['requests-in-flight'] > 0))
    let reach
    reachable = new Promise((resolve) => (reach = resolve))
    await wipe({ newId: true })

    const acknowledged = []
    for (let count = 0; count < 10; count++) {
      const newcomer = await connect(t)
      for (let sent = 0; sent < 4; sent++) acknowledged.push(await newcomer(`new ${count}.${sent}`))
    }
    reach()
    const fates = (await underWay).map(({ value, reason }) => value ?? `${reason.outcome}: ${reason.reason}`)
    t.deepEqual(fates, Array(followers.length).fill('unknown: state-lost'))
    for (const [index, follower] of followers.entries()) acknowledged.push(await follower(`old ${index}`))
    t.deepEqual(await readLog(), acknowledged)

    const giveUp = new AbortController()
    const fate = fatesOf([loyal('held back', giveUp.signal)])
    await eventually(() => loyal.producer.health().clusterMismatch)
    giveUp.abort()
    t.deepEqual(await fate, ['not-written: aborted'])
    t.deepEqual(await readLog(), acknowledged)
  },
)
