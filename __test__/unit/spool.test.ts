// What needs no file. The spool's other tests are in __test__/spool, and run on a Node that has `node:sqlite`.
import test from 'ava'
import { isBuiltin } from 'node:module'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Intake } from '../../src-ts/spool/intake.js'
import { startProgram } from '../support/node-program.js'

test('on a Node without node:sqlite the spool loads, and openSpool says which version to use', async (t) => {
  const flags = isBuiltin('node:sqlite') ? ['--no-experimental-sqlite'] : []
  const code = `require('kafkawire/spool').openSpool().catch((error) => console.log(error.reason, error.message))`
  const { output } = await startProgram(t, [...flags, '-e', code]).ended
  t.regex(output, /^unsupported-runtime .* Use Node 22\.13 or later/)
})

/** An intake on a disk whose commits end when the test says so. */
function setUp() {
  const commits: { topics: string[]; end(): void }[] = []
  const ask = (_, { topics }) => new Promise((resolve) => commits.push({ topics, end: () => resolve([]) }))
  const intake = new Intake({ store: { ask }, maxBytes: Infinity, serializerMs: 20, onStored() {} })
  const add = (topic) => intake.add(async () => ({ topic, key: null, value: null, headers: [], timestamp: 0 }))
  async function commitAt(index: number) {
    while (commits.length <= index) await nextTurn()
    return commits[index]
  }
  return { intake, add, commitAt }
}

test('add resolves only after its commit, and the calls that come meanwhile share the next one', async (t) => {
  const { add, commitAt } = setUp()
  const resolved: string[] = []
  const track = (topic) => add(topic).then(() => resolved.push(topic))
  const first = track('a')
  await commitAt(0)
  for (const topic of ['b', 'c']) {
    void track(topic)
    await nextTurn()
  }
  t.deepEqual(resolved, [])
  ;(await commitAt(0)).end()
  await first
  t.deepEqual((await commitAt(1)).topics, ['b', 'c'])
  t.deepEqual(resolved, ['a'])
})

test('a serializer that never answers fails its own call in time, and lets the later ones through', async (t) => {
  const { intake, add, commitAt } = setUp()
  const hung = intake.add(() => new Promise(() => {}))
  void add('later')
  t.like(await t.throwsAsync(hung), { reason: 'serializer-timeout' })
  t.deepEqual((await commitAt(0)).topics, ['later'])
})
