// What a refused or failed login does to the producer, the consumer and the admin, on a test cluster.
import test from 'ava'
import { setTimeout as sleep } from 'node:timers/promises'
import { oauthClientCredentials } from '../../src-ts/auth/index.js'
import { Kafka, KafkaJSError, logLevel } from '../../src-ts/index.js'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'
import { CLIENT, issuerFor } from '../support/mock-issuer.js'

/** `judge` gets the token or password, and whether the login renews a session. It throws, or names the principal. */
async function setUp(t, sasl, judge, sessionLifetimeMs = 2400) {
  const authenticate = ({ messages, renewal }) => {
    const [, secret] = /(?:Bearer |\0app\0)([\w.-]+)/.exec(messages[0])
    return { principal: judge(secret, renewal) }
  }
  const mechanisms = [sasl.mechanism.toUpperCase()]
  const cluster = await LoopbackCluster.start({
    topics: { orders: 1 },
    sasl: { mechanisms, authenticate, sessionLifetimeMs },
  })
  t.teardown(() => cluster.stop())
  const retry = { initialRetryTime: 50, maxRetryTime: 500 }
  const kafka = new Kafka({
    brokers: cluster.brokers,
    sasl,
    retry,
    logLevel: logLevel.NOTHING,
    connectionTimeout: 10_000,
  })
  async function connected(party) {
    t.teardown(() => party.disconnect())
    await party.connect()
    return party
  }
  /** Resolves to a function that waits for a value, and rejects if the consumer stops for good. */
  async function consuming() {
    const consumer = await connected(kafka.consumer({ groupId: 'billing', maxWaitTimeInMs: 50 }))
    const values = []
    let fatal
    consumer.on(consumer.events.CRASH, ({ payload }) => void (payload.restart || (fatal = payload.error)))
    await consumer.subscribe({ topic: 'orders', fromBeginning: true })
    await consumer.run({ eachMessage: async ({ message }) => void values.push(String(message.value)) })
    return async (value) => {
      for (; !values.includes(value); await sleep(20)) if (fatal) throw fatal
    }
  }
  return { cluster, kafka, connected, consuming }
}

const password = () => ({ mechanism: 'plain', username: 'app', password: 'first' })

for (const party of ['producer', 'consumer', 'admin']) {
  test(`the ${party} replaces a token that the broker has stopped taking`, async (t) => {
    const issuer = await issuerFor(t)
    let isRevoked = false
    const sasl = oauthClientCredentials({ tokenEndpoint: issuer.tokenEndpoint, ...CLIENT })
    const { cluster, kafka, connected, consuming } = await setUp(t, sasl, (token) => {
      if (isRevoked && token === issuer.tokens[0]) throw new Error('Revoked')
      return 'app'
    })
    const client = party === 'consumer' ? await consuming() : await connected(kafka[party]())
    isRevoked = true
    await sleep(2500)
    if (party === 'admin') t.deepEqual(await client.listTopics(), ['orders'])
    else {
      // The consumer must find out by itself, and not from the producer that shares its token.
      if (party === 'consumer') while (issuer.tokens.length < 2) await sleep(20)
      const producer = party === 'producer' ? client : await connected(kafka.producer())
      await producer.produce({ topic: 'orders', value: 'paid' })
      if (party === 'consumer') await client('paid')
      t.deepEqual(cluster.values('orders'), ['paid'])
    }
    t.is(issuer.requests.length, 2)
  })
}

const LEADER_NOT_AVAILABLE = 5

/** An admin call whose first request of this API is held until the session is due for renewal. Each login has a new token. */
async function callWithRenewalDue(t, api, refusals) {
  const state = { refusalsLeft: 0, tokens: 0, onRefusal() {} }
  const sasl = { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: `token-${state.tokens++}` }) }
  const { cluster, kafka, connected } = await setUp(t, sasl, () => {
    if (state.refusalsLeft === 0) return 'app'
    state.refusalsLeft--
    state.onRefusal()
    throw new Error('Revoked')
  })
  const admin = await connected(kafka.admin())
  const holding = cluster.hold(api)
  const call = admin.fetchTopicOffsets('orders')
  const held = await holding
  Object.assign(state, { refusalsLeft: refusals, tokens: 0 })
  await sleep(1300)
  return { cluster, admin, call, held, state }
}

const EMPTY = [{ partition: 0, offset: '0', high: '0', low: '0' }]

for (const [moment, api, answer] of [
  ['as it looks up the next broker', 'ListOffsets', (held) => held.release()],
  // KafkaJS then asks the same broker again, without looking it up.
  ['as it sends the next request', 'Metadata', (held) => held.fail(LEADER_NOT_AVAILABLE).release()],
] as const) {
  test(`an admin call outlasts a renewal that is refused ${moment}`, async (t) => {
    const { cluster, call, held, state } = await callWithRenewalDue(t, api, 1)
    answer(held)
    t.deepEqual(await call, EMPTY)
    t.deepEqual([state.refusalsLeft, cluster.requestsOf('ListOffsets').length], [0, 2])
  })
}

test('an admin call that begins while a renewal is being refused waits for the new login', async (t) => {
  const { admin, call, held, state } = await callWithRenewalDue(t, 'ListOffsets', 1)
  const calls = [call]
  state.onRefusal = () => void calls.push(admin.fetchTopicOffsets('orders'))
  held.release()
  await call
  t.deepEqual(await Promise.all(calls), [EMPTY, EMPTY])
})

test('an admin call fails when its new login is refused too, and the next may succeed', async (t) => {
  const { admin, call, held, state } = await callWithRenewalDue(t, 'ListOffsets', Infinity)
  held.release()
  await t.throwsAsync(call, { message: /Revoked/ })
  // The renewal and the new login, then KafkaJS's own retries.
  t.true(state.tokens >= 2 && state.tokens <= 25, `${state.tokens} logins`)
  state.refusalsLeft = 0
  t.deepEqual(await admin.fetchTopicOffsets('orders'), EMPTY)
})

test('an admin that disconnects while its renewal is being refused does not log in again', async (t) => {
  const { admin, call, held, state } = await callWithRenewalDue(t, 'Metadata', 1)
  state.onRefusal = () => void admin.disconnect()
  held.fail(LEADER_NOT_AVAILABLE).release()
  await t.throwsAsync(call, { name: 'KafkaJSConnectionError' })
  t.is(state.tokens, 1)
})

test('a consumer goes on when a renewal is refused because the principal has changed', async (t) => {
  let [principals, renewals] = [0, 0]
  const { kafka, connected, consuming } = await setUp(t, password(), (_, renewal) => {
    renewals += Number(renewal)
    return `session ${principals++}`
  })
  const received = await consuming()
  for (const waited = () => renewals >= 2; !waited();) await sleep(20)
  await (await connected(kafka.producer())).produce({ topic: 'orders', value: 'paid' })
  await t.notThrowsAsync(received('paid'))
})

test('a consumer outlasts a token provider that fails for a while', async (t) => {
  let failuresLeft = 0
  async function oauthBearerProvider() {
    if (failuresLeft === 0) return { value: 'token' }
    failuresLeft--
    throw new Error('The vault is sealed')
  }
  const { kafka, connected, consuming } = await setUp(t, { mechanism: 'oauthbearer', oauthBearerProvider }, () => 'app')
  const received = await consuming()
  failuresLeft = 4
  for (const waited = () => failuresLeft === 0; !waited();) await sleep(20)
  await (await connected(kafka.producer())).produce({ topic: 'orders', value: 'paid' })
  await t.notThrowsAsync(received('paid'))
})

test('a password that has gone stale stops a consumer, as in KafkaJS', async (t) => {
  let valid = 'first'
  const { consuming } = await setUp(t, password(), (given) => {
    if (given !== valid) throw new Error('Wrong password')
    return 'app'
  })
  const received = await consuming()
  valid = 'second'
  await t.throwsAsync(received('nothing'), { message: /SASL PLAIN authentication failed: Wrong password/ })
})

test("an admin's first login fails at once on a refusal, and is retried after an error that may pass", async (t) => {
  const answers = [new KafkaJSError('Busy', { retriable: true }), 'good', 'bad']
  async function oauthBearerProvider() {
    const value = answers.shift()
    if (value instanceof Error) throw value
    return { value }
  }
  const sasl = { mechanism: 'oauthbearer', oauthBearerProvider }
  const { kafka, connected } = await setUp(t, sasl, (token) => {
    if (token === 'bad') throw new Error('Unknown token')
    return 'app'
  })
  await connected(kafka.admin())
  await t.throwsAsync(connected(kafka.admin()), { name: 'KafkaJSSASLAuthenticationError', message: /Unknown token/ })
})

test('an admin does not renew a session shorter than reauthenticationThreshold before every request', async (t) => {
  let logins = 0
  const { kafka, connected } = await setUp(t, password(), () => (logins++, 'app'), 9000)
  const admin = await connected(kafka.admin())
  for (let i = 0; i < 10; i++) await admin.listTopics()
  t.true(logins <= 3, `${logins} logins`)
})
