// `npm test`: installs, builds, runs every test, and fails if any suite does.
import { existsSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { ROOT, heading, install, installAndBuild, main } from './lib/prepare.mjs'

const AVA = join(ROOT, 'node_modules', 'ava', 'entrypoints', 'cli.mjs')
const ECOSYSTEM = join(ROOT, '__test__', 'ecosystem')

const ava = (concurrency, ...files) => [process.execPath, AVA, '--tap', `--concurrency=${concurrency}`, ...files]

await main(async () => {
  await installAndBuild()
  const { Suites } = await import('./lib/suites.mjs')
  const { buildJavaClient } = await import('../tools/kafka/java-client.mjs')
  const { startKafka } = await import('../tools/kafka/index.mjs')
  // Ahead of the tests, so that a missing JDK is said once and a download counts against no test's timeout.
  await buildJavaClient()

  const suites = new Suites()
  await suites.run('Rust', ['cargo', 'test', '--workspace', '--no-fail-fast'])

  heading('Starting the broker that the tests share')
  const kafka = await startKafka()
  console.log(`Using ${kafka.description}`)
  process.env.KAFKA_BROKERS = kafka.brokers.join(',')
  try {
    const cores = availableParallelism()
    await suites.runTap('Units and simulation', ava(cores, '__test__/**', '!__test__/kafka/**', '!__test__/spool/**'))
    // One of these files may run three brokers of its own, which time out if they have to share two cores.
    await suites.runTap('Real Kafka', ava(Math.ceil(cores / 4), '__test__/kafka/**'))
    // These need `node:sqlite`, and say that they were skipped on a Node that lacks it.
    await suites.runTap('Spool', ava(cores, '__test__/spool/**').with(0, process.env.SPOOL_NODE ?? process.execPath))
    if (existsSync(join(ECOSYSTEM, 'package.json'))) {
      await install(ECOSYSTEM)
      await suites.runTap('Ecosystem', ['npm', 'test', '--silent', '--', '--tap'], ECOSYSTEM)
    }
  } finally {
    await kafka.stop()
  }

  return suites.report()
})
