// Type-checks every js and ts block in the Markdown, and runs each as a program with `localhost:9092` replaced by a
// test cluster. A block that needs more says so in its first line, "// Needs ...", and is only type-checked.
import test from 'ava'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { TestCluster } from '../../src-ts/testing/index.js'
import { startProgram } from '../support/node-program.js'
import { application, typeErrors } from './application.js'
import { codeBlocks, PAGES, readPage } from './markdown.js'

const EXTENSIONS = { js: 'js', javascript: 'js', mjs: 'js', cjs: 'js', ts: 'ts', typescript: 'ts' }
const BROKER = 'localhost:9092'
const TOPICS = { orders: 6, ledger: 1 }

/** What run-block.cjs provides, and the function that a page leaves to its reader. */
const GLOBALS = `
  declare const cluster: import('kafkawire/testing').TestCluster
  declare const kafka: import('kafkawire').Kafka
  declare const producer: import('kafkawire').WireProducer
  declare function fetchToken(): Promise<string>`

const blocks = PAGES.flatMap((page) =>
  codeBlocks(readPage(page))
    .filter(({ language }) => language in EXTENSIONS)
    .map(({ language, code, line }) => ({
      place: `${page}:${line}`,
      file: `${page.replace('/', '-')}-${line}.${code.includes('require(') ? 'c' : 'm'}${EXTENSIONS[language]}`,
      code,
    })),
)

async function run(t, file: string, code: string) {
  const cluster = await TestCluster.start({ brokers: 3, topics: TOPICS })
  t.teardown(() => cluster.stop())
  const [address] = cluster.brokers
  const cwd = application(t, {
    [file]: code.replaceAll(BROKER, address),
    'client.properties': `bootstrap.servers=${address}`,
  })
  const loader = file.endsWith('ts') ? ['--import', pathToFileURL(require.resolve('tsx')).href] : []
  const ended = await startProgram(t, [...loader, join(__dirname, 'run-block.cjs'), file], { cwd }).ended
  return { ...ended, storedCount: Object.keys(TOPICS).flatMap((topic) => cluster.records(topic)).length }
}

test.serial('every block type-checks', async (t) => {
  t.true(blocks.some(({ place }) => place.startsWith('README.md')))
  const files = Object.fromEntries(blocks.map(({ file, code }) => [file, code]))
  t.is(await typeErrors(t, { ...files, 'globals.d.ts': GLOBALS }), '')
})

test.serial('a wrong block fails: by its types, by a throw, or by logging an error', async (t) => {
  const files = { 'wrong.mjs': 'kafka.producer({ lingerMS: 5 })', 'globals.d.ts': GLOBALS }
  t.regex(await typeErrors(t, files), /lingerMS/)
  t.like(await run(t, 'wrong.mjs', "await producer.send({ topic: 'orders' })"), { code: 1 })
  t.like(await run(t, 'wrong.mjs', "await producer.send({ topic: 'orders' }).catch(console.error)"), { code: 1 })
})

for (const { place, file, code } of blocks) {
  const needs = /^\/\/ Needs (.*)/.exec(code)?.[1]
  if (needs !== undefined) {
    test.serial.skip(`${place} is type-checked but not run, since it needs ${needs}`, () => {})
    continue
  }
  test.serial(`${place} runs`, async (t) => {
    if (/['"`][\w.-]+:\d{2,5}['"`]/.test(code.replaceAll(BROKER, ''))) {
      return t.fail(`It names an address other than ${BROKER}, which the tests must not connect to`)
    }
    const { code: exitCode, output, storedCount } = await run(t, file, code)
    t.is(exitCode, 0, output)
    if (code.includes(BROKER) && /\.(send|sendBatch|produce|write|stream)\(/.test(code)) t.true(storedCount > 0, output)
  })
}
