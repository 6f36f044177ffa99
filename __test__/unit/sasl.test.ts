import { inspect } from 'node:util'
import test from 'ava'
import { scram } from '../../src-ts/network/sasl/scram.js'
import { ErrorCode } from '../../src-ts/protocol/error-codes.js'
import { broker, scriptedNetwork, send } from '../support/wire/scripted-network.js'

const PASSWORD = 'correct-horse-battery'
const plain = () => ({ mechanism: 'plain', username: 'alice', password: PASSWORD })
const refusal = (errorMessage) => ({ errorCode: ErrorCode.SASL_AUTHENTICATION_FAILED, errorMessage })
const withLength = (text) => Buffer.concat([Buffer.of(0, 0, 0, text.length), Buffer.from(text)])

/** Answers the handshake and then one round for each reply. Resolves to what the client sent. */
async function serve(world, replies, handshake = {}) {
  await world.until(() => world.socket.requests.length)
  const sent = [world.socket.reply(handshake).body.mechanism]
  for (const reply of replies) {
    await world.until(() => world.socket.requests.length)
    sent.push(world.socket.reply(reply).body.authBytes.toString())
  }
  await world.advance()
  return sent
}

async function logIn(sasl, replies, { handshake, ...client } = {}) {
  const world = scriptedNetwork({ client: { sasl, ...client } })
  world.network.addBroker(broker(1))
  world.network.channelTo(1)
  world.socket.accept()
  const sent = await serve(world, replies, handshake)
  return { world, sent, channel: world.network.channelTo(1), error: world.connectFailures[0]?.error }
}

test('PLAIN sends the message of RFC 4616', async (t) => {
  const sasl = { mechanism: 'plain', authorizationIdentity: 'Ursel', username: 'Kurt', password: 'xipj3plmq' }
  const { sent, channel } = await logIn(sasl, [{}])
  t.deepEqual(sent, ['PLAIN', 'Ursel\0Kurt\0xipj3plmq'])
  t.truthy(channel)
})

test('aws sends its four fields', async (t) => {
  const { sent } = await logIn(
    { mechanism: 'aws', authorizationIdentity: 'i', accessKeyId: 'k', secretAccessKey: 's' },
    [{}],
  )
  t.deepEqual(sent, ['AWS', 'i\0k\0s\0'])
})

const RFC_7677 = {
  nonce: 'rOprNGfwEbeRWgbNEkqO',
  serverFirst: 'r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096',
  clientFinal:
    'c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=',
  serverFinal: 'v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=',
}

async function scramExchange({ serverFirst, serverFinal, nonce }) {
  const sent = []
  const exchange = async (bytes) => Buffer.from([serverFirst, serverFinal][sent.push(bytes.toString()) - 1])
  await scram('sha256', nonce)({ username: 'user', password: 'pencil' }, exchange)
  return sent
}

test('SCRAM-SHA-256 reproduces the exchange of RFC 7677', async (t) => {
  t.deepEqual(await scramExchange(RFC_7677), [`n,,n=user,r=${RFC_7677.nonce}`, RFC_7677.clientFinal])
})

test('SCRAM refuses a broker that cheats', async (t) => {
  for (const [change, message] of [
    [{ serverFinal: RFC_7677.serverFinal.replace('6rri', '7rri') }, /signature is wrong/],
    [{ serverFinal: '' }, /signature is wrong/],
    [{ serverFinal: 'e=invalid-proof' }, /failed: invalid-proof$/],
    [{ nonce: 'another' }, /nonce does not begin/],
    [{ serverFirst: RFC_7677.serverFirst.replace('4096', '4095') }, /4095 iterations/],
    [{ serverFirst: RFC_7677.serverFirst.replace('4096', '2000000000') }, /2000000000 iterations/],
    [{ serverFirst: 'nonsense' }, /malformed/],
  ]) {
    await t.throwsAsync(scramExchange({ ...RFC_7677, ...change }), { name: 'KafkaJSSASLAuthenticationError', message })
  }
})

test('SCRAM escapes the user name and never repeats a nonce', async (t) => {
  const sasl = { mechanism: 'scram-sha-512', username: 'a=b,c', password: 'p' }
  const [first, second] = [await logIn(sasl, [refusal('no')]), await logIn(sasl, [refusal('no')])]
  t.regex(first.sent[1], /^n,,n=a=3Db=2Cc,r=\w{32,}$/)
  t.not(first.sent[1], second.sent[1])
  t.is(first.error.message, 'SASL SCRAM SHA512 authentication failed: no')
})

test('OAUTHBEARER sends the message of RFC 7628', async (t) => {
  const value = 'vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg=='
  const oauthBearerProvider = async () => ({ value, extensions: { logicalCluster: 'c' } })
  const { sent } = await logIn(
    { mechanism: 'oauthbearer', authorizationIdentity: 'user@example.com', oauthBearerProvider },
    [{}],
  )
  t.deepEqual(sent, ['OAUTHBEARER', `n,a=user@example.com,\x01auth=Bearer ${value}\x01logicalCluster=c\x01\x01`])
})

test("OAUTHBEARER acknowledges the broker's complaint and reports it", async (t) => {
  const sasl = { mechanism: 'oauthbearer', oauthBearerProvider: () => ({ value: 'token' }) }
  const { sent, error } = await logIn(sasl, [{ authBytes: Buffer.from('{"status":"invalid_token"}') }, refusal(null)])
  t.deepEqual(sent.slice(1), ['n,,\x01auth=Bearer token\x01\x01', '\x01'])
  t.like(error, { message: 'SASL OAUTHBEARER authentication failed: {"status":"invalid_token"}', retriable: false })
})

test("a token provider's error is passed on as it is", async (t) => {
  const thrown = new Error('identity provider is down')
  const { error } = await logIn({ mechanism: 'oauthbearer', oauthBearerProvider: () => Promise.reject(thrown) }, [])
  t.is(error, thrown)
})

test('incomplete credentials are named', async (t) => {
  const token = (given) => ({ mechanism: 'oauthbearer', oauthBearerProvider: () => given })
  const custom = (authenticate) => ({
    mechanism: 'x',
    authenticationProvider: (args) => ({ authenticate: () => authenticate(args) }),
  })
  for (const [sasl, message] of [
    [{ mechanism: 'plain', username: 'a' }, /^SASL Plain: Invalid username or password\. sasl.password is undefined/],
    [{ mechanism: 'plain', username: null, password: 'a' }, /sasl.username is null/],
    [{ mechanism: 'scram-sha-512', username: 'a', password: 1234 }, /sasl.password is of type number, not a string$/],
    [
      { mechanism: 'scram-sha-256', username: 'a' },
      /^SASL SCRAM SHA256 authentication: Invalid username or password\. sasl.password is undefined/,
    ],
    [{ mechanism: 'aws', authorizationIdentity: 'a' }, /^SASL AWS-IAM: Missing accessKeyId$/],
    [{ mechanism: 'oauthbearer' }, /^SASL OAUTHBEARER: Missing OAuth bearer token provider$/],
    [token(undefined), /^SASL OAUTHBEARER: Invalid OAuth bearer token$/],
    [token({ value: 't', extensions: { auth: 'x' } }), /Invalid extension "auth"/],
    [{ mechanism: 'gssapi' }, /GSSAPI mechanism is not built in/],
    [custom(() => {}), /finished before the broker had accepted it/],
    [custom(() => Promise.reject('text')), /^SASL X authentication failed: text$/],
    [custom((args) => args.saslAuthenticate({ request: { encode: () => Buffer.from('bare') } })), /4-byte/],
  ]) {
    const { error } = await logIn(sasl, [])
    t.regex(error.message, message)
    t.like(error, { name: 'KafkaJSSASLAuthenticationError', retriable: false })
  }
})

test('a mechanism that the broker lacks is reported with those it has', async (t) => {
  const handshake = { errorCode: ErrorCode.UNSUPPORTED_SASL_MECHANISM, mechanisms: ['SCRAM-SHA-512'] }
  const { error } = await logIn(plain(), [], { handshake })
  t.like(error, { type: 'UNSUPPORTED_SASL_MECHANISM', retriable: false })
  t.regex(error.message, /offers SCRAM-SHA-512, not PLAIN$/)
})

test('a custom provider wins over a built-in, and its bytes carry a length both ways', async (t) => {
  const seen = {}
  const request = { encode: async () => withLength('hello') }
  const authenticationProvider = (args) => ({
    async authenticate() {
      const response = { decode: async (raw) => raw, parse: async (raw) => ({ raw }) }
      Object.assign(seen, args, await args.saslAuthenticate({ request, response }))
      seen.second = await args.saslAuthenticate({ request })
      args.logger.info('done')
    },
  })
  const { world, sent, channel } = await logIn({ mechanism: 'plain', authenticationProvider }, [
    { authBytes: Buffer.from('hi') },
    {},
  ])
  t.deepEqual(sent, ['PLAIN', 'hello', 'hello'])
  t.like(seen, { host: 'broker-1', port: 9092, raw: withLength('hi'), second: undefined })
  t.is(world.logs[0].namespace, 'SaslAuthenticator-PLAIN')
  t.truthy(channel)

  await t.throwsAsync(seen.saslAuthenticate({ request }), { message: /after authenticate\(\) had finished/ })
  t.deepEqual(world.socket.requests, [])
})

test('a connection lost during the exchange is worth retrying', async (t) => {
  const { world } = await logIn(plain(), [])
  world.socket.emit('end')
  await world.advance()
  t.is(world.connectFailures.length, 1)
  t.like(world.connectFailures[0].error, { name: 'KafkaJSConnectionClosedError', retriable: true })
})

test('a provider that never answers meets the setup timeout', async (t) => {
  const { world } = await logIn({ mechanism: 'oauthbearer', oauthBearerProvider: () => new Promise(() => {}) }, [])
  await world.advance(10_000)
  t.regex(world.connectFailures[0].error.message, /^Connection timeout\. .*SASL did not finish/)
})

test('no secret shows, even if the broker quotes it', async (t) => {
  const { world, error } = await logIn(plain(), [refusal(`Bad password ${PASSWORD}`)])
  t.is(error.message, 'SASL PLAIN authentication failed: Bad password [secret]')
  const { channel } = await logIn(plain(), [{}])
  const shown = inspect([error, world.logs, world.events, world.network, channel], { depth: null, showHidden: true })
  t.false(shown.includes(PASSWORD))
})

test('a session is renewed the threshold before its end, but between half and 90% of its life', async (t) => {
  for (const [lifetimeMs, reauthenticationThresholdMs, dueMs] of [
    [60_000, 10_000, 50_000],
    [2000, 10_000, 1000],
    [60_000, 0, 54_000],
  ]) {
    const { world, channel } = await logIn(plain(), [{ sessionLifetimeMs: BigInt(lifetimeMs) }], {
      reauthenticationThresholdMs,
    })
    await world.advance(dueMs - 1)
    t.is(world.network.channelTo(1), channel)
    await world.advance(1)
    t.deepEqual([world.poll(), world.socket.requests], [Infinity, []], 'only a request makes it worth renewing')
    t.is(world.network.channelTo(1), null)
    await world.advance()
    t.is(world.socket.requests[0].api.name, 'SaslHandshake')
  }
})

test('a renewal waits for the requests in flight and reads the credentials afresh', async (t) => {
  const sasl = plain()
  const { world, channel } = await logIn(sasl, [{ sessionLifetimeMs: 2000n }])
  const call = send(channel)
  sasl.password = 'rotated'
  await world.advance(1500)
  t.is(world.network.channelTo(1), null)
  await world.advance()
  t.is(world.socket.requests.length, 1)

  world.socket.reply()
  await world.advance()
  t.deepEqual(await serve(world, [{ sessionLifetimeMs: 2000n }]), ['PLAIN', '\0alice\0rotated'])
  t.deepEqual([call.responses.length, world.sockets.length], [1, 1])
  t.is(world.network.channelTo(1), channel)
})

test('one request passes between two renewals however short the session', async (t) => {
  const { world, channel } = await logIn(plain(), [{ sessionLifetimeMs: 10n }])
  await world.advance(20)
  t.is(world.network.channelTo(1), channel)
  send(channel)
  t.is(world.network.channelTo(1), null)
})

test('a refused renewal is not reported: a new connection is tried first', async (t) => {
  const { world } = await logIn(plain(), [{ sessionLifetimeMs: 2000n }])
  await world.advance(1500)
  world.network.channelTo(1)
  await serve(world, [refusal('Cannot change principals')])
  world.network.channelTo(1)
  t.deepEqual([world.connectFailures, world.sockets.length, world.sockets[0].destroyed], [[], 2, true])
  t.false(world.logs.some(({ label }) => label !== 'DEBUG'))
})

/** Logs in for 60 s, and moves on to the moment of renewal. From then on `provide` stands for the token provider. */
async function dueForToken(provide) {
  const sasl = { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: 'first' }) }
  const loggedIn = await logIn(sasl, [{ sessionLifetimeMs: 60_000n }])
  sasl.oauthBearerProvider = provide
  await loggedIn.world.advance(50_000)
  return loggedIn
}

/** One request and its reply each `everyMs`, all of which must find the same connection. */
async function keepUsing(t, { world, channel }, everyMs, times) {
  for (let i = 0; i < times; i++) {
    t.is(world.network.channelTo(1), channel)
    send(channel)
    t.is(world.socket.reply().api.name, 'Metadata')
    await world.advance(everyMs)
  }
}

test('while the token provider throws, the old session serves and the renewal is tried again', async (t) => {
  let [calls, isDown] = [0, true]
  const due = await dueForToken(async () => {
    calls++
    if (isDown) throw new Error('issuer is down')
    return { value: 'second' }
  })
  const { world, channel } = due
  await keepUsing(t, due, 10, 200)
  t.true(calls >= 3 && calls <= 6, `${calls} calls`)
  const loud = world.logs.filter(({ label }) => label !== 'DEBUG').map(({ label, log }) => `${label} ${log.message}`)
  t.deepEqual(loud, ['WARN Could not renew the SASL session, which serves for 7000 ms more: issuer is down'])

  isDown = false
  await world.advance(2000)
  world.network.channelTo(1)
  t.regex((await serve(world, [{ sessionLifetimeMs: 60_000n }]))[1], /Bearer second/)
  await world.advance(20_000)
  t.is(world.network.channelTo(1), channel)
  t.deepEqual([world.sockets.length, world.connectFailures], [1, []])
})

test('a token provider that hangs holds up no request, and its late answer is dropped', async (t) => {
  const answers = []
  const due = await dueForToken(() => new Promise((resolve) => answers.push(resolve)))
  const { world, channel } = due
  await keepUsing(t, due, 1000, 5)
  t.is(answers.length, 2)
  answers[1]({ value: 'prompt' })
  t.regex((await serve(world, [{ sessionLifetimeMs: 60_000n }]))[1], /Bearer prompt/)
  answers[0]({ value: 'late' })
  await world.advance()
  t.deepEqual([world.socket.requests, world.network.channelTo(1)], [[], channel])
})

test('a session that could not be renewed is not used up to its end', async (t) => {
  const due = await dueForToken(() => Promise.reject(new Error('issuer is down')))
  const { world } = due
  await keepUsing(t, due, 1000, 7)
  t.is(world.network.channelTo(1), null)
  t.deepEqual([world.sockets.length, world.sockets[0].destroyed], [2, true])
})

test('a session that ended while the process was frozen gets a new connection', async (t) => {
  const { world } = await logIn(plain(), [{ sessionLifetimeMs: 60_000n }])
  Object.assign(world, { nowMs: 100, frozenMs: 60_000 })
  t.is(world.network.channelTo(1), null)
  t.deepEqual([world.sockets.length, world.sockets[0].destroyed], [2, true])
})

test("a broker's long text is cut, after the secret has been taken out of it", async (t) => {
  const { error } = await logIn(plain(), [refusal(`${'x'.repeat(990)}${PASSWORD}${'y'.repeat(20_000)}`)])
  t.regex(error.message, /x\[secret\]yy\.\.\.$/)
  const handshake = { errorCode: ErrorCode.UNSUPPORTED_SASL_MECHANISM, mechanisms: ['OTHER'.repeat(5000)] }
  t.regex((await logIn(plain(), [], { handshake })).error.message, /^.{1000,1300}, not PLAIN$/)
})
