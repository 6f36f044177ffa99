// The layer rules that `npm run lint` applies to src-ts, here on small trees.
import { readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import test from 'ava'
import { ROOT, startProgram } from '../support/node-program.js'
import { temporaryFolder } from '../support/temporary-folder.js'

const CONFIG = 'oxlint.layers.mjs'

const SOUND_TREE = {
  'index.ts': "export * from './kafkajs/kafka.js'",
  'kafkajs/kafka.ts': "import { Producer } from '../producer/producer.js'",
  'producer/producer.ts': "import { Call } from '../calls/call.js'\nimport { codes } from '../protocol/codes.js'",
  'calls/call.ts': "import { load } from '../addon/loader.js'",
  'accumulator/producer-batch.ts': "import type { PartitionQueue } from './partition-queue.js'",
  'accumulator/partition-queue.ts': "import type { ProducerBatch } from './producer-batch.js'",
  'spool/spool.ts': "import type { Producer } from '../../index.js'\nimport { messageOf } from '../common/errors.js'",
  'protocol/codes.ts': 'export const codes = {}',
  'addon/loader.ts': "const addon = require('../../native/binding.js')",
}

/** The fault, the file that has it, that file's source, and what the linter says. */
const FAULTS = [
  ['an import from a higher layer', 'calls/a.ts', "import { s } from '../sender/s.js'", 'sender is not below calls'],
  ['a type from a higher layer', 'protocol/a.ts', "import type { C } from '../calls/c.js'", 'calls is not below'],
  ['an inline import of a type', 'protocol/b.ts', "type C = import('../calls/c.js').C", 'calls is not below'],
  ['a re-export', 'common/a.ts', "export * from '../protocol/codes.js'", 'protocol is not below common'],
  ['a named re-export', 'common/b.ts', "export { codes } from '../protocol/codes.js'", 'protocol is not below'],
  ['a dynamic import', 'producer/a.ts', "void import('../testing/cluster.js')", 'testing is not below producer'],
  ['a require from a subfolder', 'network/sasl/a.ts', "require('../../auth/a.js')", 'auth is not below network'],
  ['a spool that reaches inside', 'spool/a.ts', "import '../producer/producer.js'", 'producer is not below spool'],
  ['an exporter that reaches inside', 'telemetry/otel.ts', "import '../network/a.js'", 'the public API alone'],
  ['a second importer of the addon', 'addon/a.ts', "require('../../native/binding.js')", 'Only addon/loader.ts'],
  ['a folder with no place among the layers', 'unplaced/a.ts', 'export const a = 1', 'in no layer'],
  ['a cycle', 'sender/a.ts', "import { b } from './b.js'\nexport const a = 1", 'cycle'],
  ['a cycle that a type closes', 'sender/b.ts', "import type { a } from './a.js'\nexport const b = 1", 'cycle'],
]

async function lint(t, tree: Record<string, string>) {
  const files = Object.entries(tree).map(([file, source]) => [`src-ts/${file}`, source])
  const cwd = temporaryFolder(t, {
    ...Object.fromEntries(files),
    [CONFIG]: readFileSync(join(ROOT, CONFIG)),
  })
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'), 'junction')
  const args = ['node_modules/oxlint/bin/oxlint', '--config', CONFIG, '--format', 'json', 'src-ts']
  const { code, output } = await startProgram(t, args, { cwd }).ended
  return { code, ...JSON.parse(output) }
}

test("imports may skip a layer, and a batch and its queue may name each other's types", async (t) => {
  const { code, diagnostics, number_of_files: fileCount } = await lint(t, SOUND_TREE)
  t.deepEqual({ code, diagnostics, fileCount }, { code: 0, diagnostics: [], fileCount: 9 })
})

test('each kind of wrong import fails the check', async (t) => {
  const faulty = Object.fromEntries(FAULTS.map(([, file, source]) => [file, source]))
  const { code, diagnostics } = await lint(t, { ...SOUND_TREE, ...faulty })
  t.is(code, 1)
  for (const [fault, file, , expected] of FAULTS) {
    const found = diagnostics.find(({ filename }) => filename.replaceAll('\\', '/') === `src-ts/${file}`)
    t.true(found?.message.includes(expected), `${fault}: ${found?.message}`)
  }
  t.is(diagnostics.length, FAULTS.length)
})
