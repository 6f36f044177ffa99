// What `require` and `import` give, with no real broker. The tests that start a process need the package built.
import { execFile } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { inspect, promisify } from 'node:util'
import test from 'ava'
import kafkajs from 'kafkajs-upstream'
import { CompressionCodecs, CompressionTypes, Kafka, logLevel } from '../../src-ts/index.js'
import { userCodec } from '../../src-ts/kafkajs/codecs.js'
import { LoopbackCluster } from '../../src-ts/testing/loopback.js'

const ROOT = join(__dirname, '..', '..')
const NAMES = [...Object.keys(kafkajs), 'Serializers', 'fromProperties', 'isSendFailure'].toSorted()
const brokers = ['127.0.0.1:9092']

const node = (args, env = {}) =>
  promisify(execFile)(process.execPath, args, { cwd: ROOT, env: { ...process.env, ...env } })

/** The value of the last line of `code`, in a new process where the package can be reached by its name. */
async function evaluate(code, env?) {
  return JSON.parse((await node(['-p', `JSON.stringify(eval(${JSON.stringify(code)}))`], env)).stdout)
}

function recorder() {
  const entries = []
  const levels = []
  function logCreator(level) {
    levels.push(level)
    return (entry) => entries.push(entry)
  }
  return { entries, levels, logCreator }
}

test("CommonJS gets KafkaJS's 44 names and ours, as assignable properties, and a default that is the module", async (t) => {
  const { names, assignable, isDefault } = await evaluate(`
    const api = require('kafkawire')
    const names = Object.keys(api).filter((name) => api[name] !== undefined)
    const assignable = names.every((name) => Object.getOwnPropertyDescriptor(api, name).writable)
    ;({ names, assignable, isDefault: api.default === api })`)
  t.is(Object.keys(kafkajs).length, 44)
  t.deepEqual(names.toSorted(), NAMES)
  t.true(assignable)
  t.true(isDefault)
})

test('an ES module imports each name, and gets the very values that CommonJS does', async (t) => {
  const code = `
    import { createRequire } from 'node:module'
    import whole, * as named from 'kafkawire'
    const required = createRequire(process.cwd() + '/')('kafkawire')
    const names = Object.keys(named).filter((name) => !['default', '__esModule', 'module.exports'].includes(name))
    console.log(JSON.stringify(names.filter((name) => named[name] === required[name] && whole[name] === named[name])))`
  t.deepEqual(JSON.parse((await node(['--input-type=module', '-e', code])).stdout).toSorted(), NAMES)
})

test('the typings declare exactly the values that are exported, for both kinds of module', async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-types-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  const producer = new Kafka({ brokers }).producer()
  const record = (keys) => JSON.stringify(Object.fromEntries(keys.map((key) => [key, 0])))
  // A missing name and a surplus one are both errors in a literal of this type.
  const program = `
    import * as api from 'kafkawire'
    export const names: Record<Exclude<keyof typeof api, 'default' | 'module.exports'>, 0> = ${record(NAMES)}
    export const members: Record<keyof api.WireProducer & string, 0> = ${record(Object.keys(producer))}`
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'node20',
    types: ['node'],
    typeRoots: [join(ROOT, 'node_modules', '@types')],
    paths: { kafkawire: [join(ROOT, 'index.d.ts')] },
  }
  const files = ['names.cts', 'names.mts']
  for (const file of files) writeFileSync(join(folder, file), program)
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }))
  const result = await node([join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc'), '-p', folder]).catch(
    (error) => error,
  )
  t.is(result.stdout + result.stderr, '')
})

test("everything that is not the producer's is KafkaJS's own value", async (t) => {
  const different = await evaluate(`
    const [ours, theirs] = [require('kafkawire'), require('kafkajs-upstream')]
    Object.keys(theirs).filter((name) => ours[name] !== theirs[name])`)
  t.deepEqual(different, ['Kafka', 'Partitioners'])
})

test("KafkaJS's client is loaded by the first consumer, and not for a producer", async (t) => {
  const loaded = await evaluate(`
    const isLoaded = () => require.resolve('kafkajs-upstream/src') in require.cache
    const kafka = new (require('kafkawire').Kafka)({ brokers: [] })
    kafka.producer()
    const before = isLoaded()
    kafka.consumer({ groupId: 'g' })
    ;[before, isLoaded()]`)
  t.deepEqual(loaded, [false, true])
})

test("a subclass that a tracer puts in place of the lookalike's class is the Kafka that is exported", async (t) => {
  const name = await evaluate(`
    const path = require.resolve('./dist/node_modules/kafkajs/src/index.js')
    const Base = require(path)
    require.cache[path].exports = class Traced extends Base {}
    const kafka = new (require('kafkawire').Kafka)({ brokers: [] })
    kafka.producer().isIdempotent() === false && kafka.constructor.name`)
  t.is(name, 'Traced')
})

test('with no tracer, nothing listens to sends, and the class is the one that src/index.js gives', async (t) => {
  const seen = await evaluate(`
    const { Kafka } = require('kafkawire')
    new Kafka({ brokers: [] }).producer()
    ;[require('./dist/telemetry/channels.js').isSendTraced(), Kafka === require('kafkawire/src')]`)
  t.deepEqual(seen, [false, true])
})

test("the usual deep imports reach KafkaJS's files", async (t) => {
  const paths = ['errors', 'errors.js', 'protocol/encoder', 'protocol/decoder', 'network/socketFactory']
  const forwarded = await evaluate(`${JSON.stringify(paths)}.filter(
    (path) => require('kafkawire/src/' + path) === require('kafkajs-upstream/src/' + path))`)
  t.deepEqual(forwarded, paths)
})

test("Kafka has KafkaJS's methods, and its constructor checks nothing", (t) => {
  t.deepEqual(Object.getOwnPropertyNames(Kafka.prototype), Object.getOwnPropertyNames(kafkajs.Kafka.prototype))
  const kafka = new Kafka({ brokers: null, requestTimeout: 'soon' })
  t.throws(() => kafka.producer(), { message: /"requestTimeout"/ })
  t.truthy(new Proxy(new Kafka({ brokers }), {}).producer())
})

test('inspecting a client or a producer shows no secret', (t) => {
  const kafka = new Kafka({
    brokers,
    ssl: { key: 'secret-key', passphrase: 'secret-passphrase' },
    sasl: { mechanism: 'plain', username: 'app', password: 'secret-password' },
  })
  kafka.admin()
  for (const subject of [kafka, kafka.producer()]) {
    t.notRegex(inspect(subject, { depth: Infinity, showHidden: true, getters: true }), /secret-/)
    t.notRegex(JSON.stringify(subject), /secret-/)
  }
})

test("the admin and the producer both see a rotated password, and the application's sasl object is not written to", async (t) => {
  const passwords = []
  function authenticate({ messages }) {
    passwords.push(messages[0].toString().split('\0')[2])
    return { principal: 'app' }
  }
  const cluster = await LoopbackCluster.start({ sasl: { mechanisms: ['PLAIN'], authenticate } })
  t.teardown(() => cluster.stop())
  const sasl = { mechanism: 'plain', username: 'app', password: '' }
  const kafka = new Kafka({ brokers: cluster.brokers, sasl, logLevel: logLevel.NOTHING, connectionTimeout: 10_000 })
  const clients = [kafka.admin(), kafka.producer(), kafka.admin()]
  for (const [index, client] of clients.entries()) {
    sasl.password = `password ${index}`
    await client.connect()
    await client.disconnect()
  }
  t.deepEqual([...new Set(passwords)], ['password 0', 'password 1', 'password 2'])
  t.deepEqual(Object.keys(sasl), ['mechanism', 'username', 'password'])
})

test('one logCreator call and one level serve the producer, the consumer and the admin', (t) => {
  const { entries, levels, logCreator } = recorder()
  const kafka = new Kafka({ brokers, logLevel: logLevel.ERROR, logCreator })
  const loggers = [kafka.producer(), kafka.consumer({ groupId: 'g' }), kafka.admin()].map((client) => client.logger())
  for (const logger of loggers) logger.info('hidden')
  kafka.logger().setLogLevel(logLevel.INFO)
  for (const logger of loggers) logger.info('shown', { extra: 1 })
  t.deepEqual(levels, [logLevel.ERROR])
  t.deepEqual(
    entries.map(({ namespace, label, log }) => [namespace, label, log.logger, log.message, log.extra]),
    ['Producer', 'Consumer', 'Admin'].map((namespace) => [namespace, 'INFO', 'kafkajs', 'shown', 1]),
  )
})

test('KAFKAJS_LOG_LEVEL beats logLevel, the default prints JSON lines, and no partitioner warning is given', async (t) => {
  const code = `new (require('kafkawire').Kafka)({ brokers: [], logLevel: 0 }).producer().logger().info('hello')`
  const { stdout, stderr } = await node(['-e', code], { KAFKAJS_LOG_LEVEL: 'info' })
  t.like(JSON.parse(stdout), { level: 'INFO', logger: 'kafkajs', message: '[Producer] hello' })
  t.is(stderr, '')
})

for (const [fails, kind] of Object.entries({ throws: '', rejects: 'async' })) {
  test(`a log function that ${fails} gives one process warning, and the program goes on`, async (t) => {
    const code = `
      const logCreator = () => ${kind} () => { throw new Error('disk full') }
      const logger = new (require('kafkawire').Kafka)({ logCreator }).logger()
      logger.error('one')
      logger.error('two')
      setTimeout(() => console.log('alive'))`
    const { stdout, stderr } = await node(['-e', code], { KAFKAJS_LOG_LEVEL: '' })
    t.is(stderr.match(/lost a log entry.*disk full/g).length, 1)
    t.is(stdout, 'alive\n')
  })
}

test('the producer asks the registry only for a codec that the application has replaced', (t) => {
  for (const type of [1, 2, 3, 4]) {
    t.is(userCodec(type), null)
    const [original, replacement] = [CompressionCodecs[type], { compress() {} }]
    CompressionCodecs[type] = () => replacement
    t.is(userCodec(type), replacement)
    CompressionCodecs[type] = original
    t.is(userCodec(type), null)
  }
})

test('a codec that was registered before kafkawire was loaded stays', async (t) => {
  const kept = await evaluate(`
    const { CompressionCodecs } = require('kafkajs-upstream')
    const mine = (CompressionCodecs[2] = () => ({}))
    require('kafkawire').CompressionCodecs[2] === mine`)
  t.true(kept)
})

test("the registry's native codecs read what they write, and refuse garbage for good", async (t) => {
  const buffer = Buffer.from('records '.repeat(10_000))
  for (const name of ['Snappy', 'LZ4', 'ZSTD']) {
    const codec = CompressionCodecs[CompressionTypes[name]]()
    t.deepEqual(await codec.decompress(await codec.compress({ buffer })), buffer)
    const error = await t.throwsAsync(codec.decompress(Buffer.from('garbage!')), { message: new RegExp(name) })
    t.false(error.retriable)
  }
})
