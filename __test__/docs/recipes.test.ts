// Runs the blocks of docs/recipes.md that need a vendor or a platform, with stand-ins for those on loopback.
import test from 'ava'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { createServer as createTlsServer } from 'node:tls'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'
import { certificatesIn } from '../support/certificates.js'
import { AWS_ENVIRONMENT, KEYS, verifyMskToken } from '../support/fake-aws.js'
import { CLIENT, issuerFor } from '../support/mock-issuer.js'
import { startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'
import { application } from './application.js'
import { codeBlocks, readPage } from './markdown.js'

const blocks = codeBlocks(readPage('docs/recipes.md')).map(({ code }) => code)
const notRun = new Set(blocks.filter((code) => code.startsWith('// Needs')))

function recipe(words: string): string {
  const code = blocks.find((block) => block.split('\n')[0].includes(words))
  notRun.delete(code)
  return code
}

const SEND = `
  await producer.connect()
  await producer.produce({ topic: 'orders', value: 'paid' })
  await producer.disconnect()`

/** A cluster that is reached only through `gateway`, a server that has not begun to listen. */
async function behind(t, gateway, event, options = {}) {
  const cluster = await LoopbackCluster.start({ topics: { orders: 1 }, ...options })
  const [{ host, port }] = cluster.nodes
  const sockets = []
  gateway.on(event, (client) => {
    const broker = connect(port, host)
    for (const socket of [client, broker]) sockets.push(socket.on('error', () => {}))
    client.pipe(broker).pipe(client)
  })
  await once(gateway.listen(0, host), 'listening')
  cluster.nodes[0].port = gateway.address().port
  t.teardown(() => {
    gateway.close()
    for (const socket of sockets) socket.destroy()
    return cluster.stop()
  })
  /** The connections so far carry nothing more, and neither end is told. */
  const dropSilently = () => sockets.forEach((socket) => socket.unpipe())
  return { cluster, dropSilently }
}

function start(t, cluster, program, env = {}) {
  const cwd = application(t, { 'main.mjs': program })
  return startProgram(t, ['main.mjs'], { cwd, env: { KAFKA_BROKERS: cluster.brokers.join(','), ...env } })
}

/** Sends a record over TLS with the block's producer, and resolves to the fields of its SASL message. */
async function loginOf(t, code, mechanism, env, timeoutMs = 30_000) {
  const { make, path } = certificatesIn(temporaryFolder(t, {}))
  let message
  function authenticate({ messages }) {
    message = String(messages[0])
    return { principal: 'orders' }
  }
  const sasl = { mechanisms: [mechanism], authenticate }
  const { cluster } = await behind(t, createTlsServer(make('broker')), 'secureConnection', { sasl })
  const { ended } = start(t, cluster, code + SEND, { NODE_EXTRA_CA_CERTS: path('broker.pem'), ...env })
  t.deepEqual(await ended, { code: 0, output: '' })
  t.deepEqual(cluster.values('orders'), ['paid'])
  t.like(cluster.requestsOf('Produce')[0].request, { timeoutMs })
  return message
    .split(mechanism === 'PLAIN' ? '\0' : '\x01')
    .slice(1)
    .filter(Boolean)
}

const [msk, apiKey, pool, eventHubs, next, lambda] = [
  'MSK',
  'API key',
  'identity pool',
  'Event Hubs',
  'getProducer',
  'Lambda',
].map(recipe)

test('every recipe that the other tests only type-check is run here', (t) => t.deepEqual([...notRun], []))

test.serial("MSK's recipe signs in with a signed token", async (t) => {
  const [auth] = await loginOf(t, msk, 'OAUTHBEARER', { ...AWS_ENVIRONMENT, AWS_REGION: 'eu-west-1' })
  t.deepEqual(verifyMskToken(auth.replace('auth=Bearer ', '')), { accessKeyId: KEYS.accessKeyId, region: 'eu-west-1' })
})

test.serial("Confluent Cloud's recipes sign in with a key, or with a token and its extensions", async (t) => {
  t.deepEqual(await loginOf(t, apiKey, 'PLAIN', { API_KEY: 'key', API_SECRET: 'secret' }), ['key', 'secret'])
  const issuer = await issuerFor(t)
  const fields = await loginOf(t, pool, 'OAUTHBEARER', {
    OAUTH_TOKEN_ENDPOINT: issuer.tokenEndpoint,
    OAUTH_CLIENT_ID: CLIENT.clientId,
    OAUTH_CLIENT_SECRET: CLIENT.clientSecret,
  })
  t.deepEqual(fields, [`auth=Bearer ${issuer.tokens[0]}`, 'logicalCluster=lkc-abc123', 'identityPoolId=pool-abc1'])
})

test.serial(
  "Event Hubs' recipe signs in with the connection string, and gives the service a minute for a write",
  async (t) => {
    const text = 'Endpoint=sb://shop.test/;SharedAccessKeyName=Send;SharedAccessKey=a+b/c='
    const fields = await loginOf(t, eventHubs, 'PLAIN', { EVENT_HUBS_CONNECTION_STRING: text }, 60_000)
    t.deepEqual(fields, ['$ConnectionString', text])
  },
)

test.serial("Next.js's recipe gives one producer, however often its module is loaded", async (t) => {
  const { cluster } = await behind(t, createServer(), 'connection')
  const program = `${next}
    if (!import.meta.url.endsWith('?again')) {
      const [producer, again] = await Promise.all([getProducer(), import('./main.mjs?again').then((it) => it.getProducer())])
      console.log(producer === again)
      ${SEND}
    }`
  t.deepEqual(await start(t, cluster, program).ended, { code: 0, output: 'true\n' })
  t.deepEqual(cluster.values('orders'), ['paid'])
})

test.serial("Lambda's recipe sends after a freeze in which its connections were dropped", async (t) => {
  const { cluster, dropSilently } = await behind(t, createServer(), 'connection')
  const program = `${lambda.replace('60_000', '1000')}
    await handler('before')
    process.stdout.write('frozen', async () => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000)
      await handler('after')
      process.exit()
    })`
  const running = start(t, cluster, program)
  await running.printed(/frozen/)
  dropSilently()
  t.deepEqual(await running.ended, { code: 0, output: 'frozen' })
  t.deepEqual(cluster.values('orders'), ['"before"', '"after"'])
})
