// The package as it is released, in a folder of its own: how it finds its binary, and what it does without.
// These tests need the package built.
import { execFile } from 'node:child_process'
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import test from 'ava'
import { mainManifest, platformManifest } from '../../scripts/release/manifests.mjs'
import { noticesFor } from '../../scripts/release/notices.mjs'
import { checkRecords } from '../../scripts/release/smoke/records.mjs'
import { checkFileList } from '../../scripts/release/tarballs.mjs'
import { manifest, targetOf, targets } from '../../scripts/release/targets.mjs'
import { TestCluster } from '../../src-ts/testing/index.js'
import { readPage, relativeLinks } from '../docs/markdown.js'

const ROOT = join(__dirname, '..', '..')
const built = readdirSync(join(ROOT, 'native'))
const HOST = targets.find(({ binary }) => built.includes(binary))
const PLATFORM = HOST.packageName.replace('@kafkawire/', '')
const INSTALL_COMMAND = `\`npm install ${HOST.packageName}@${manifest.version}\``

const node = (cwd, ...args) => promisify(execFile)(process.execPath, args, { cwd })

function emptyFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-packaging-'))
  t.teardown(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }))
  return folder
}

/** An application's folder. `platform` overrides fields of the platform package; null leaves that package out. */
function install(t, { main = mainManifest(), platform = {} } = {}) {
  const folder = emptyFolder(t)
  const at = (...path) => join(folder, 'node_modules', ...path)
  for (const path of ['dist', 'src']) {
    cpSync(join(ROOT, path), at('kafkawire', path), { recursive: true })
  }
  writeFileSync(at('kafkawire', 'package.json'), JSON.stringify(main))
  for (const name of Object.keys(main.dependencies)) symlinkSync(join(ROOT, 'node_modules', name), at(name), 'junction')
  if (platform) {
    mkdirSync(at(HOST.packageName), { recursive: true })
    cpSync(join(ROOT, 'native', HOST.binary), at(HOST.packageName, HOST.binary))
    writeFileSync(at(HOST.packageName, 'package.json'), JSON.stringify({ ...platformManifest(HOST), ...platform }))
  }
  return folder
}

/** The message of what `producer()` throws. Up to there, nothing may need the binary. */
async function loadError(folder, before = '', ...flags) {
  const script = `${before}
    const kafka = new (require('kafkawire').Kafka)({ brokers: ['127.0.0.1:9092'], logLevel: 0 })
    kafka.admin()
    try { kafka.producer({ core: 'native' }) } catch (error) { console.log(error.message) }`
  return (await node(folder, ...flags, '-e', script)).stdout.trim()
}

const pretend = (values) =>
  Object.entries(values)
    .map(([key, value]) => `Object.defineProperty(process, '${key}', { value: '${value}' });`)
    .join('')

async function startCluster(t) {
  const cluster = await TestCluster.start({ topics: { orders: 2 } })
  t.teardown(() => cluster.stop())
  return cluster
}

test('a release depends on eight platform packages, each limited to its own platform', (t) => {
  const limits = targets.map(platformManifest).map(({ name, os, cpu, libc = [] }) => [name, os, cpu, ...libc].join(' '))
  t.deepEqual(limits, [
    '@kafkawire/linux-x64-gnu linux x64 glibc',
    '@kafkawire/linux-arm64-gnu linux arm64 glibc',
    '@kafkawire/linux-x64-musl linux x64 musl',
    '@kafkawire/linux-arm64-musl linux arm64 musl',
    '@kafkawire/darwin-x64 darwin x64',
    '@kafkawire/darwin-arm64 darwin arm64',
    '@kafkawire/win32-x64-msvc win32 x64',
    '@kafkawire/win32-arm64-msvc win32 arm64',
  ])
  const { optionalDependencies, dependencies, scripts } = mainManifest()
  t.deepEqual(optionalDependencies, Object.fromEntries(limits.map((line) => [line.split(' ')[0], manifest.version])))
  t.deepEqual(Object.keys(dependencies), ['detect-libc', 'jks-js', 'kafkajs-upstream', 'node-forge', 'snappyjs'])
  t.is(scripts, undefined)
})

test('a triple that is not in the list is refused', (t) => {
  t.throws(() => targetOf('i686-pc-windows-msvc'), { message: /not a target; use one of x86_64-unknown-linux-gnu/ })
})

test("a binary's notices hold its crates' licences, also those kept in a folder", (t) => {
  const notices = noticesFor(targetOf('x86_64-unknown-linux-gnu')).split(/^===== /m)
  const noticeOf = (crate: string) => notices.find((notice) => notice.startsWith(`${crate} `)) ?? ''
  for (const crate of ['crc-fast', 'crc-catalog', 'snap', 'lz4-sys', 'zstd-sys', 'libdeflate-sys']) {
    t.regex(noticeOf(crate), /Copyright/, crate)
  }
})

test('a tarball with a stray or a missing file is refused', (t) => {
  t.throws(() => checkFileList('kafkawire', ['a.js', 'native/stray.node'], ['a.js', 'b.js']), {
    message: 'The tarball of kafkawire lacks b.js, should not hold native/stray.node.',
  })
})

test('a missing platform package is named, with the platform and the fix', async (t) => {
  const message = await loadError(install(t, { platform: null }))
  t.true(message.includes(`on ${PLATFORM}: the package ${HOST.packageName} is not installed`), message)
  t.true(message.includes(INSTALL_COMMAND), message)
})

test('without the binary, producers run on the portable core after one warning', async (t) => {
  const [folder, cluster] = [install(t, { platform: null }), await startCluster(t)]
  const script = `
    const logCreator = () => ({ label, log }) => console.log(label, log.message)
    const { Kafka } = require('kafkawire')
    for (const value of ['first', 'second']) {
      const producer = new Kafka({ brokers: [process.argv[1]], logLevel: 2, logCreator }).producer()
      const sending = producer.connect().then(() => producer.send({ topic: 'orders', messages: [{ value }] }))
      sending.then(() => producer.disconnect())
    }`
  const lines = (await node(folder, '-e', script, cluster.brokers[0])).stdout.trim().split('\n')
  t.is(lines.length, 1)
  t.regex(lines[0], /^WARN .* is not installed.* the portable core runs/)
  t.true(lines[0].includes(INSTALL_COMMAND), lines[0])
  const values = cluster.records('orders').map(({ value }) => String(value))
  t.deepEqual(values.toSorted(), ['first', 'second'])
})

test('an install copied from another platform names the package for this one', async (t) => {
  const arch = process.arch === 'x64' ? 'arm64' : 'x64'
  const message = await loadError(install(t), pretend({ platform: 'darwin', arch }))
  t.true(message.includes(`on darwin-${arch}: the package @kafkawire/darwin-${arch} is not installed`), message)
})

test('a binary that the system refuses is reported with the reason', async (t) => {
  const folder = install(t)
  writeFileSync(join(folder, 'node_modules', HOST.packageName, HOST.binary), 'not a library'.repeat(100))
  const message = await loadError(folder)
  t.regex(message, new RegExp(`on ${PLATFORM}: the binary was refused \\(.*${HOST.binary}`, 's'))
  t.true(message.includes(INSTALL_COMMAND), message)
})

test('a platform package of another version is refused', async (t) => {
  const message = await loadError(install(t, { platform: { version: '2.0.0' } }))
  t.true(message.includes(`${HOST.binary} is of version 2.0.0`), message)
  t.true(message.includes(INSTALL_COMMAND), message)
})

test('a platform without a package is told which ones have one', async (t) => {
  const message = await loadError(install(t), pretend({ platform: 'freebsd', arch: 'x64' }))
  t.regex(message, /on freebsd-x64: there is no package @kafkawire\/freebsd-x64\. Build kafkawire from source/)
  for (const { packageName } of targets) t.true(message.includes(packageName.replace('@kafkawire/', ' ')), message)
})

test('a build from source without a binary for this platform asks for another build', async (t) => {
  const message = await loadError(install(t, { main: manifest, platform: null }))
  t.regex(message, new RegExp(`on ${PLATFORM}: this copy was built from source.*run \`npm pack\``))
})

test('the main thread and a worker deliver everything while other workers are terminated in mid-send', async (t) => {
  const [folder, cluster] = [install(t), await startCluster(t)]
  cpSync(join(ROOT, 'scripts', 'release', 'smoke'), folder, { recursive: true })
  await node(folder, 'smoke.mjs', 'kafkawire', cluster.brokers.join(','), 'orders', HOST.binary)
  const records = cluster.records('orders')
  t.notThrows(() => checkRecords(records))
  t.throws(() => checkRecords(records.slice(1)), { message: /The broker holds/ })
})

test('the smoke program fails if the loader chose another binary than the expected one', async (t) => {
  const [folder, cluster] = [install(t), await startCluster(t)]
  cpSync(join(ROOT, 'scripts', 'release', 'smoke'), folder, { recursive: true })
  await t.throwsAsync(node(folder, 'smoke.mjs', 'kafkawire', cluster.brokers.join(','), 'orders', 'other.node'), {
    message: new RegExp(`The loader chose ${HOST.binary}, not other.node`),
  })
})

test('a rehearsal names what it skipped and why, and fails on any other error or if nothing ran', async (t) => {
  const rehearse = (...checks) =>
    node(
      ROOT,
      '--input-type=module',
      '-e',
      `import { Outcomes } from './scripts/release/outcomes.mjs'
      import { requireProgram } from './scripts/release/toolbox.mjs'
      const outcomes = new Outcomes()
      for (const check of [${checks}]) await outcomes.attempt('arm64', check)
      console.log(outcomes.report())`,
    ).then(({ stdout }) => stdout.slice(stdout.indexOf('== Results')))
  const [passes, skips] = ["() => 'ran'", "() => requireProgram('no-such-emulator', 'install it')"]
  const report = await rehearse(passes, skips)
  t.regex(report, /^SKIPPED arm64: no-such-emulator is not on the PATH: install it$/m)
  t.regex(report, /1 passed, 0 failed, 1 skipped\s+true/)
  t.regex(await rehearse(passes, "() => JSON.parse('{')"), /1 passed, 1 failed, 0 skipped\s+false/)
  t.regex(await rehearse(skips), /0 passed, 0 failed, 1 skipped\s+false/)
})

test('a process that may load no addon is told so', async (t) => {
  t.regex(await loadError(install(t), '', '--no-addons'), /addons are disabled in this process.*without --no-addons/)
})

test("a platform package in kafkawire's own node_modules is found", async (t) => {
  const folder = install(t)
  mkdirSync(join(folder, 'node_modules/kafkawire/node_modules'))
  renameSync(join(folder, 'node_modules/@kafkawire'), join(folder, 'node_modules/kafkawire/node_modules/@kafkawire'))
  t.is(await loadError(folder), '')
})

test("the loader spells out every target's binary, for file tracers to see", (t) => {
  const source = readFileSync(join(ROOT, 'src-ts/addon/binary-places.ts'), 'utf8')
  t.deepEqual(
    source.match(/@kafkawire\/.*\.node/g),
    targets.map(({ packageName, binary }) => `${packageName}/${binary}`),
  )
})

test('the package holds whatever its README links to', (t) => {
  const isPacked = (path) => ['LICENSE', ...mainManifest().files].some((entry) => `${path}/`.startsWith(`${entry}/`))
  const paths = relativeLinks(readPage('README.md')).map((link) => link.split('#')[0])
  t.deepEqual(
    paths.filter((path) => path !== '' && !isPacked(path)),
    [],
  )
})
