/**
 * The real producer in a virtual world, for tests that tell one story each. Every test ends with the same checks: the
 * producers disconnect, every watched promise has settled, no timer, socket or batch is left, and no broker objected.
 *
 *   const { cluster, run, send } = await simulate(t, { world: { brokers: 2 }, lingerMs: 5 })
 *   cluster.intercept('Produce', (exchange) => exchange.apply().reset())
 *   await run(send('a'))
 */
import assert from 'node:assert/strict'
import { clientSettings, producerSettings } from '../../src-ts/config/read-settings.js'
import { createLogger, logLevel } from '../../src-ts/common/logger.js'
import { createProducer } from '../../src-ts/producer/producer.js'
import { readRecords } from '../../src-ts/testing/record-batch.js'
import { storeOf } from './cores.js'
import { startsWithKnownTopics } from './virtual-test.js'
import { VirtualWorld } from './virtual-world.js'

export const ALWAYS = { times: Infinity }
/** Long enough for a round trip on the virtual network. */
export const MOMENT_MS = 30

export const numbered = (count, prefix = '') => Array.from({ length: count }, (_, index) => `${prefix}${index}`)
/** A value of this many bytes. `label` gives its name back. */
export const padded = (name, sizeBytes) => `${name}`.padEnd(sizeBytes, '.')
export const label = (value) => value.replace(/\.+$/, '')
export const valuesIn = (batch) => readRecords(batch.bytes).map(({ value }) => label(String(value)))
export const stampOf = (batch) => `${batch.producerEpoch}:${batch.baseSequence}`
/** The same with the producer id, which the test cluster counts from 1000. */
export const fullStampOf = (batch) => `${batch.producerId}/${stampOf(batch)}`
export const gapsBetween = (exchanges) => exchanges.slice(1).map(({ atMs }, index) => atMs - exchanges[index].atMs)

function lookUpTopicsOnConnect(producer, cluster) {
  const { connect } = producer
  producer.connect = async () => {
    await connect()
    await Promise.all(Array.from(cluster.topics.keys(), (topic) => producer.partitionsFor(topic)))
  }
}

/** The options are the producer's, apart from `world`, `client`, `codec` and `connected`. */
export async function simulate(t, options: any = {}) {
  const { world: worldOptions, client, codec = null, connected = true, ...producerOptions } = options
  const world = new VirtualWorld({ topics: { orders: 1 }, ...worldOptions })
  const { cluster } = world
  const store = world.wrapStore(storeOf())
  const logs = []
  const producers = []
  const watched = []

  const run = (promise) => world.runUntil<any>(promise)

  /** Gives the promise a `state`, and the virtual time at which it settled. */
  function watch(promise) {
    const settle = (state) => () => void Object.assign(promise, { state, settledAtMs: world.nowMs })
    promise.then(settle('resolved'), settle('rejected'))
    watched.push(promise)
    return Object.assign(promise, { state: 'pending' })
  }

  const intoLogs = () => (entry) => logs.push(`${entry.label} ${entry.log.message}`)

  function newProducer(config = producerOptions, logger = createLogger(logLevel.WARN, intoLogs)): any {
    const kafkaConfig = { brokers: cluster.brokers, ...client }
    const created = createProducer({
      client: clientSettings(kafkaConfig, logger),
      settings: producerSettings(kafkaConfig, config, logger),
      logger,
      userCodec: () => codec,
      onOffsetsSent() {},
      runtime: world.runtime,
      store,
    })
    producers.push(created)
    if (startsWithKnownTopics(t)) lookUpTopicsOnConnect(created, cluster)
    return created
  }

  const producer = newProducer()

  /** One call with one value or several, to partition 0 of "orders" by default. `via` may be a transaction. */
  function send(values, { via = producer, topic = 'orders', partition = 0, key = null, ...rest }: any = {}) {
    const messages = [values].flat().map((value) => ({ key, value, partition }))
    return watch(via.send({ topic, messages, ...rest }))
  }

  /** A call for each value, far enough apart to travel in batches of their own while the connection has room. */
  async function sendApart(values, sendOptions?) {
    const calls = []
    for (const value of values) {
      calls.push(send(value, sendOptions))
      await world.advance(MOMENT_MS)
    }
    return calls
  }

  /** Runs until the promise rejects, and gives its error. */
  async function failure(promise) {
    await run(promise.catch(() => {}))
    return t.throwsAsync(promise, { any: true })
  }

  t.teardown(async () => {
    await run(Promise.all(producers.map((one) => one.disconnect({ timeoutMs: 1000 }))))
    await world.advance(0)
    const pending = watched.filter(({ state }) => state === 'pending').length
    const left = { pending, timers: world.liveTimers, sockets: world.liveSockets, batches: store.stats().batches }
    assert.deepEqual(left, { pending: 0, timers: 0, sockets: 0, batches: 0 })
    assert.deepEqual(cluster.objections, [])
  })

  if (connected) await run(producer.connect())
  return {
    world,
    cluster,
    store,
    logs,
    producer,
    newProducer,
    run,
    watch,
    send,
    sendApart,
    failure,
    all: (promises) => run(Promise.all(promises)),
    /** The labels of the committed records, by partition and offset. */
    stored: (topic = 'orders') => cluster.values(topic).map(label),
    /** Every batch that a broker took up, whatever became of it. */
    sent: () => cluster.requestsOf('Produce').flatMap(({ batches }) => batches),
  }
}
