import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { ROOT } from '../support/node-program.js'
import { setUp, test } from './support.js'

test('the example starts without Kafka, keeps its events, and delivers them on its next run', async (t) => {
  const { cluster, path, values } = await setUp(t, { orders: 3 })
  async function run(input: string, DRAIN_TIMEOUT_MS: string) {
    const env = { ...process.env, KAFKA_BROKERS: cluster.brokers[0], DRAIN_TIMEOUT_MS }
    const args = ['examples/spool.mjs', path, 'orders']
    const running = promisify(execFile)(process.execPath, args, { cwd: ROOT, env, timeout: 120_000, killSignal: 9 })
    running.child.stdin.end(input)
    return (await running).stdout
  }
  cluster.stopBroker(1)
  t.regex(await run('a\nb\n', '50'), /^2 events wait/m)
  cluster.startBroker(1)
  t.regex(await run(`${'x'.repeat(1_100_000)}\nc\n`, '60000'), /^Kafka refused \S+: MESSAGE_TOO_LARGE\n0 events wait/m)
  t.deepEqual(values(), ['a', 'b', 'c'])
})
