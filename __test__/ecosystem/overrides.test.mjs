// The override that docs/migration.md gives, in an application with one plugin on KafkaJS 1 and another on KafkaJS 2.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import test from 'ava'
import { runQuietly } from '../../tools/kafka/programs.mjs'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const PNPM = fileURLToPath(new URL('node_modules/pnpm/bin/pnpm.cjs', import.meta.url))
const work = mkdtempSync(join(tmpdir(), 'kafkawire-overrides-'))
const [, documented] = /"overrides": (\{.*?\})/.exec(readFileSync(join(ROOT, 'docs', 'migration.md'), 'utf8'))
const overrides = JSON.parse(documented)
const dependencies = {}

function writePackage(name, manifest) {
  mkdirSync(join(work, name))
  writeFileSync(join(work, name, 'package.json'), JSON.stringify({ name, version: '1.0.0', ...manifest }))
  writeFileSync(join(work, name, 'index.js'), "module.exports = require('kafkajs')")
  return join(work, name)
}

async function pack(cwd) {
  const folder = mkdtempSync(join(work, 'packed-'))
  await runQuietly('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], { cwd })
  return `file:${join(folder, readdirSync(folder)[0])}`
}

test.before(async () => {
  dependencies.kafkajs = await pack(ROOT)
  for (const [name, kafkajs] of Object.entries({ 'on-one': '^1.15.0', 'on-two': '2.2.4' })) {
    dependencies[name] = await pack(writePackage(name, { dependencies: { kafkajs } }))
  }
})
test.after.always(() => rmSync(work, { recursive: true }))

function partitionsOf(createPartitioner) {
  const partitionMetadata = Array.from({ length: 6 }, (_, partitionId) => ({ partitionId, leader: 1 }))
  const choose = createPartitioner()
  return Array.from({ length: 300 }, (_, n) => choose({ topic: 't', partitionMetadata, message: { key: `key-${n}` } }))
}

const INSTALL = ['install', '--ignore-scripts', '--prefer-offline']
const PNPM_FLAGS = ['--store-dir', join(work, 'store'), '--config.update-notifier=false']

for (const [installer, settings, program, args] of [
  ['npm', { overrides }, 'npm', [...INSTALL, '--no-audit', '--no-fund']],
  ['pnpm', { pnpm: { overrides } }, process.execPath, [PNPM, ...INSTALL, ...PNPM_FLAGS]],
]) {
  test(`with ${installer}, a plugin on KafkaJS 2 gets kafkawire, and one on KafkaJS 1 keeps its partitions`, async (t) => {
    const cwd = writePackage(installer, { dependencies, ...settings })
    await runQuietly(program, args, { cwd })
    const [ours, onOne, onTwo] = ['kafkajs', 'on-one', 'on-two'].map(createRequire(join(cwd, 'index.js')))
    t.truthy(ours.Serializers)
    t.is(onTwo, ours)
    const kept = partitionsOf(onOne.Partitioners.DefaultPartitioner)
    t.deepEqual(kept, partitionsOf(ours.Partitioners.LegacyPartitioner))
    t.notDeepEqual(kept, partitionsOf(ours.Partitioners.DefaultPartitioner))
  })
}
