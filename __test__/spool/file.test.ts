// The spool's file: who may have it, what is refused, and its room on the disk.
import ava from 'ava'
import { execFile, spawnSync } from 'node:child_process'
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { openSpool, SPOOL_ID_HEADER, SpoolError } from 'kafkawire/spool'
import { eventually } from '../support/eventually.js'
import { ROOT, startProgram } from '../support/node-program.js'
import { addAll, MODES, numbers, setUp, test } from './support.js'

const MIB = 1024 * 1024
const filesBeside = (path) => readdirSync(dirname(path)).map((name) => join(dirname(path), name))

function runSql(path: string, sql: string) {
  const database = new (require('node:sqlite').DatabaseSync)(path)
  database.exec(sql)
  database.close()
}

/** The arguments of a Node that opens `path` with a producer that is not connected, and then runs `code`. */
const program = ({ path, cluster }, code: string) => [
  '--input-type=module',
  '-e',
  `import { Kafka } from 'kafkawire'
   import { openSpool } from 'kafkawire/spool'
   const producer = new Kafka({ brokers: ${JSON.stringify(cluster.brokers)}, connectionTimeout: 10000 }).producer()
   const spool = await openSpool(producer, { path: ${JSON.stringify(path)} })
   ${code}`,
]

async function startOwner(t, scene) {
  const owner = startProgram(
    t,
    program(scene, `await spool.add({ topic: 'orders', value: 'a' }); console.log('added')`),
  )
  await owner.printed(/added/)
  return owner
}

test('a second process is refused until the first is killed, and then finds its records', async (t) => {
  const scene = await setUp(t)
  const owner = await startOwner(t, scene)
  const error = await t.throwsAsync(scene.open(), { instanceOf: SpoolError, message: /open in another process/ })
  t.is(error.reason, 'locked')
  await owner.kill('SIGKILL')
  const { spool } = await scene.open()
  await spool.drained()
  await spool.close()
  t.deepEqual(scene.values(), ['a'])
  t.deepEqual(filesBeside(scene.path), [scene.path])
})

test('a second open in the same process is refused, and does not loosen the lock', async (t) => {
  const scene = await setUp(t)
  await scene.openOffline()
  t.like(await t.throwsAsync(scene.open()), { reason: 'locked' })
  if (process.platform !== 'win32') {
    symlinkSync(scene.path, `${scene.path}.link`)
    t.like(await t.throwsAsync(scene.open({}, { path: `${scene.path}.link` })), { reason: 'locked' })
  }
  t.regex((await startProgram(t, program(scene, 'await spool.close()')).ended).output, /open in another process/)
})

test('a program ends by itself after close(), and prints no warning', async (t) => {
  const code = `await spool.add({ topic: 'orders', value: 'a' }); await spool.close()`
  t.deepEqual(await startProgram(t, program(await setUp(t), code)).ended, { code: 0, output: '' })
})

if (process.platform !== 'win32') {
  test('only the owner can read the file and its log, also if the file was open to all before', async (t) => {
    const { path, openOffline } = await setUp(t)
    for (let round = 0; round < 2; round++) {
      const { spool } = await openOffline()
      await addAll(spool, ['a'])
      const modes = filesBeside(path).map((file) => `${basename(file)} ${(statSync(file).mode & 0o777).toString(8)}`)
      t.deepEqual(modes, ['events.db 600', 'events.db-wal 600'])
      await spool.close()
      chmodSync(path, 0o666)
    }
  })
}

function overwrite(path: string, find: (bytes: Buffer) => number, text: string) {
  const bytes = readFileSync(path)
  bytes.write(text, find(bytes))
  writeFileSync(path, bytes)
}

const HARMS: Record<string, [reason: string, harm: (path: string) => void]> = {
  'is no database': ['damaged', (path) => writeFileSync(path, 'a list of orders\n'.repeat(100))],
  'is one byte long': ['damaged', (path) => writeFileSync(path, 'a')],
  "is another program's database": ['damaged', (path) => runSql(path, 'PRAGMA application_id = 0')],
  'was cut short': ['damaged', (path) => truncateSync(path, statSync(path).size - 8192)],
  'has a ruined page': ['damaged', (path) => overwrite(path, (bytes) => bytes.length - 8192, 'x'.repeat(200))],
  'has one changed byte in a record': ['damaged', (path) => overwrite(path, (bytes) => bytes.indexOf('pay 77'), 'P')],
  'lacks a table': ['damaged', (path) => runSql(path, 'DROP TABLE state')],
  'is from a newer release': ['newer-format', (path) => runSql(path, 'PRAGMA user_version = 2')],
}

for (const [what, [reason, harm]] of Object.entries(HARMS)) {
  test(`a file that ${what} is refused and left untouched`, async (t) => {
    const { path, openOffline } = await setUp(t)
    const { spool } = await openOffline()
    await addAll(
      spool,
      numbers(100).map((value) => `pay ${value}`.padEnd(500)),
    )
    await spool.close()
    harm(path)
    const before = readFileSync(path)
    t.like(await t.throwsAsync(openOffline(), { message: /events\.db.* left as it is/ }), { reason })
    t.true(readFileSync(path).equals(before))
    t.deepEqual(filesBeside(path), [path])
  })
}

test("a killed owner's log is left untouched too, when its file is damaged or emptied", async (t) => {
  const scene = await setUp(t)
  const { path, openOffline } = scene
  const { spool } = await openOffline()
  await addAll(spool, [`${' '.repeat(20_000)}pay 77`.padEnd(40_000)])
  await spool.close()
  await (await startOwner(t, scene)).kill('SIGKILL')
  const read = () => [path, `${path}-wal`].map((file) => readFileSync(file, 'base64'))
  for (const harm of [HARMS['has one changed byte in a record'][1], (file) => truncateSync(file)]) {
    harm(path)
    const before = read()
    t.like(await t.throwsAsync(openOffline()), { reason: 'damaged' })
    t.deepEqual(read(), before)
  }
})

test('a file of format version 1 is read', async (t) => {
  const { cluster, path, open } = await setUp(t, { orders: 2 })
  runSql(path, readFileSync(join(__dirname, 'version-1.sql'), 'utf8'))
  t.like(await t.throwsAsync(open({ clusterId: 'another' }), { message: /the-first-cluster/ }), {
    reason: 'other-cluster',
  })
  const { spool } = await open({ ...MODES.transactional, clusterId: 'any' })
  await spool.drained()
  const [record, ...others] = cluster.records('orders')
  t.like(others, [{ key: Buffer.from('order-1'), value: null }])
  t.like(record, {
    partition: 1,
    key: Buffer.from('order-1'),
    value: Buffer.from('paid'),
    timestamp: 1_700_000_000_000,
  })
  t.deepEqual(record.headers, {
    shop: Buffer.from('café'),
    none: null,
    [SPOOL_ID_HEADER]: Buffer.from('11111111-1111-4111-8111-111111111111'),
  })
  t.deepEqual(await Array.fromAsync(spool.listSetAside()), [
    {
      id: '22222222-2222-4222-8222-222222222222',
      topic: 'ledger',
      key: null,
      value: Buffer.alloc(0),
      headers: [],
      partition: null,
      timestamp: 5,
      error: { type: 'INVALID_RECORD', message: 'No key' },
    },
  ])
})

test('at maxBytes add rejects and older records are kept, and draining gives the room and the disk back', async (t) => {
  const { path, openOffline, values } = await setUp(t)
  const { spool, producer } = await openOffline({}, { maxBytes: 12 * MIB })
  const outcomes = await Promise.allSettled(
    numbers(1400).map((value) => spool.add({ topic: 'orders', value: value.padEnd(10_000) })),
  )
  const { depth, bytes } = spool.status()
  t.true(bytes <= 12 * MIB && bytes > 12 * MIB - 11_000 && depth > 1200)
  t.deepEqual(
    outcomes.map(({ reason }) => reason?.reason ?? 'added'),
    numbers(1400).map((value) => (Number(value) < depth ? 'added' : 'full')),
  )
  t.regex(outcomes.at(-1).reason.message, /"maxBytes" \(12582912\)/)
  const diskBytes = () => filesBeside(path).reduce((sum, file) => sum + statSync(file).size, 0)
  t.true(diskBytes() > 12 * MIB)

  await producer.connect()
  await spool.drained()
  t.deepEqual(values().map(Number), numbers(depth).map(Number))
  await eventually(() => diskBytes() < 2 * MIB)
  await t.notThrowsAsync(addAll(spool, ['x'.repeat(10_000)]))
})

const FULL_DISK = 'on a full disk add rejects, whoever filled it, and a spool that filled it still drains'

if (spawnSync('unshare', ['--mount', 'true']).status !== 0) ava.skip(`${FULL_DISK} (needs to mount a tmpfs)`, () => {})
else {
  test(FULL_DISK, async (t) => {
    const scene = await setUp(t)
    const code = `
      const { rmSync, writeFileSync } = await import('node:fs')
      let count = 0
      const add = () => spool.add({ topic: 'orders', value: String(count).padEnd(100000) }).then(() => void count++)
      const fill = async () => { try { for (;;) await add() } catch (error) { return error.reason } }
      const reasons = [await fill()]
      const filler = ${JSON.stringify(`${scene.path}.filler`)}
      try { writeFileSync(filler, Buffer.alloc(30e6)) } catch (error) { reasons.push(error.code) }
      reasons.push(await fill())
      rmSync(filler)
      await producer.connect()
      await spool.drained()
      await add()
      await spool.drained()
      console.log(JSON.stringify({ count, reasons }))
      await Promise.all([spool.close(), producer.disconnect()])`
    // The small disk exists only for that process.
    const mount = ['--mount', 'sh', '-c', 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"', dirname(scene.path)]
    const run = promisify(execFile)('unshare', [...mount, process.execPath, ...program(scene, code)], {
      cwd: ROOT,
      timeout: 120_000,
    })
    const { count, reasons } = JSON.parse((await run).stdout)
    t.deepEqual(reasons, ['disk-full', 'ENOSPC', 'disk-full'])
    t.true(count > 20)
    t.deepEqual(scene.values().map(Number), numbers(count).map(Number))
  })
}

test('a wrong argument is named, and makes no file', async (t) => {
  const { path, createProducer, openOffline } = await setUp(t)
  const producer = createProducer()
  await t.throwsAsync(openSpool({}, { path }), { message: /takes a producer/ })
  for (const options of [undefined, path, { path: '' }])
    await t.throwsAsync(openSpool(producer, options), { message: /"path"/ })
  for (const maxBytes of [0, '1000', NaN])
    await t.throwsAsync(openSpool(producer, { path, maxBytes }), { message: /"maxBytes"/ })
  await t.throwsAsync(openSpool(producer, { path, maxbytes: 5 }), { message: /no option "maxbytes"/ })
  t.like(await t.throwsAsync(openSpool(producer, { path: join(path, 'a.db') }), { message: /ENOENT/ }), {
    reason: 'io',
  })
  t.like(await t.throwsAsync(openSpool(producer, { path: dirname(path) })), { reason: 'io' })
  t.false(existsSync(path))

  const { spool } = await openOffline()
  await t.throwsAsync(spool.retry(5), { message: /"id"/ })
  await t.throwsAsync(spool.drained({ signal: 5 }), { message: /"signal"/ })
  await t.throwsAsync(spool.close({ timeoutMs: -1 }), { message: /"timeoutMs"/ })
})
