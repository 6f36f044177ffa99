// The examples that the test cluster can serve, each run as a program on the built package.
import test from 'ava'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { TestCluster } from '../../src-ts/testing/index.js'
import { startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'

async function startExample(t, [name, ...args]: string[], env = {}) {
  const cluster = await TestCluster.start({ topics: { orders: 3 } })
  t.teardown(() => cluster.stop())
  const program = startProgram(t, [`examples/${name}`, ...args], { env: { ...env, KAFKA_BROKERS: cluster.brokers[0] } })
  const stored = () => cluster.records('orders').map(({ key, value }) => `${key} ${value}`)
  return { cluster, program, stored }
}

async function startService(t, env = {}) {
  const started = await startExample(t, ['http-service.mjs'], { HOST: '127.0.0.1', PORT: '0', ...env })
  const [, url] = await started.program.printed(/Listening on (\S+)\n/)
  async function ask(path, body?) {
    const response = await fetch(url + path, { method: body === undefined ? 'GET' : 'POST', body })
    return { status: response.status, text: await response.text() }
  }
  return { ...started, ask }
}

async function until(what, check) {
  for (const deadline = Date.now() + 30_000; !(await check()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}`)
  }
}

test.serial('the HTTP service stores an order, says where, and counts it for Prometheus', async (t) => {
  const { cluster, ask, stored } = await startService(t)
  const { status, text } = await ask('/orders/order-1', 'paid')
  t.is(status, 201)
  t.is((await ask('/orders/order-2', 'x'.repeat(100_001))).status, 413)
  t.is((await ask('/orders')).status, 404)
  t.deepEqual(stored(), ['order-1 paid'])
  t.like(cluster.records('orders')[0], JSON.parse(text))

  t.regex((await ask('/metrics')).text, /^kafkawire_records_sent_total\{producer="default",topic="orders"\} 1$/m)
})

test.serial(
  'the HTTP service is not ready during an outage, and is ready again with no order to tell it',
  async (t) => {
    const { cluster, ask } = await startService(t, { SEND_TIMEOUT_MS: '500' })
    const readiness = async () => (await ask('/ready')).status
    t.is(await readiness(), 200)

    cluster.stopBroker(1)
    t.deepEqual(await ask('/orders/order-1', 'paid'), {
      status: 503,
      text: '{"outcome":"not-written","reason":"aborted"}',
    })
    await until('it is not ready', async () => (await readiness()) === 503)

    // Long enough for any request that the failed send began to have ended.
    await sleep(2000)
    cluster.startBroker(1)
    await until('it is ready', async () => (await readiness()) === 200)
  },
)

// Windows ends a process without telling it.
const testWithSignals = process.platform === 'win32' ? test.serial.skip : test.serial

testWithSignals('the HTTP service answers the order in progress before it exits on SIGTERM', async (t) => {
  const { cluster, program, ask, stored } = await startService(t)
  cluster.delay('Produce', 1000, { at: 'reply' })
  const answer = ask('/orders/order-1', 'paid')
  await until('the broker has the order', () => stored().length === 1)

  t.like(await program.kill('SIGTERM'), { code: 0 })
  t.is((await answer).status, 201)
})

async function importFile(t, content) {
  const path = join(temporaryFolder(t, { 'orders.jsonl': content }), 'orders.jsonl')
  const { program, stored } = await startExample(t, ['import-file.mjs', path, 'orders'])
  return { ...(await program.ended), stored: stored() }
}

test.serial('the file import stores every line once, under its id', async (t) => {
  const lines = Array.from({ length: 20_000 }, (_, id) => JSON.stringify({ id, shop: 'café' }))
  const { code, output, stored } = await importFile(t, `\ufeff${lines.join('\r\n')}\r\n\r\n`)
  t.deepEqual({ code, output }, { code: 0, output: 'Imported 20000 records into orders\n' })
  t.deepEqual(stored.toSorted(), lines.map((line, id) => `${id} ${line}`).toSorted())
})

test.serial('the file import keeps every digit of a large id', async (t) => {
  const lines = ['{"id":9007199254740992}', '{"of":{"id":1},"note":"\\"id\\": 2","id": 9007199254740993}']
  const { stored } = await importFile(t, lines.join('\n'))
  t.deepEqual(stored.toSorted(), [`9007199254740992 ${lines[0]}`, `9007199254740993 ${lines[1]}`])
})

test.serial('the file import stops at a bad line, names it, and delivers the lines before it', async (t) => {
  const { code, output, stored } = await importFile(t, '{"id":1}\n{"name":2}\n{"id":3}\n')
  t.is(code, 1)
  t.regex(output, /Line 2 of .*orders.jsonl is not a JSON object with an id/)
  t.deepEqual(stored, ['1 {"id":1}'])
})

test.serial("the unit test's own tests pass", async (t) => {
  const { code, output } = await startProgram(t, ['--test', '--test-reporter=tap', 'examples/unit-test.mjs']).ended
  t.is(code, 0, output)
  t.regex(output, /^# pass 2$/m)
})
