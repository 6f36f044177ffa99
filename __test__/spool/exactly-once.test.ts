// A transaction whose outcome the spool did not hear, on the test cluster.
import { renameSync } from 'node:fs'
import { openSpool } from 'kafkawire/spool'
import { eventually } from '../support/eventually.js'
import { addAll, MODES, setUp, test } from './support.js'

const PRODUCER_FENCED = 90
const GROUP_AUTHORIZATION_FAILED = 30

/** Leaves a file whose transaction of "a" and "b" got as far as its commit, which Kafka carried out or never saw. */
async function leaveInDoubt({ cluster, openOffline, values }, isCommitted: boolean, options = MODES.transactional) {
  const { spool, producer } = await openOffline(options)
  const withdraw = cluster.drop('EndTxn', { at: isCommitted ? 'reply' : 'request', times: Infinity })
  let hasAsked = false
  producer.on(producer.events.REQUEST, ({ payload }) => void (hasAsked ||= payload.apiName === 'TxnOffsetCommit'))
  await addAll(spool, ['a', 'b'])
  await producer.connect()
  await eventually(() => (isCommitted ? values().length === 2 : hasAsked))
  await addAll(spool, ['c'])
  await spool.close({ timeoutMs: 0 })
  await producer.disconnect({ timeoutMs: 0 })
  withdraw()
}

for (const isCommitted of [true, false]) {
  const fate = isCommitted ? 'was committed unheard' : 'never reached its commit'

  test(`after a restart, a transaction that ${fate} has its records in the log once`, async (t) => {
    const scene = await setUp(t)
    await leaveInDoubt(scene, isCommitted)
    const { spool } = await scene.open(MODES.transactional)
    t.is(spool.status().depth, 3)
    await spool.drained()
    t.deepEqual(scene.values(), ['a', 'b', 'c'])
  })

  test(`so does one that ${fate} under another transactionalId`, async (t) => {
    const scene = await setUp(t)
    await leaveInDoubt(scene, isCommitted, { transactionalId: 'old-pod', transactionTimeout: 2000 })
    await (await scene.open(MODES.transactional)).spool.drained()
    t.deepEqual(scene.values(), ['a', 'b', 'c'])
  })
}

test('a commit whose reply is lost for longer than maxBlockMs is not repeated', async (t) => {
  const { cluster, open, values } = await setUp(t)
  const { spool } = await open({ ...MODES.transactional, maxBlockMs: 500 })
  const withdraw = cluster.drop('EndTxn', { at: 'reply', times: Infinity })
  await addAll(spool, ['a'])
  await eventually(() => values().length > 0 && spool.status().stuck.length > 0)
  withdraw()
  await addAll(spool, ['b'])
  await spool.drained()
  t.deepEqual(values(), ['a', 'b'])
})

test('nothing is sent while the position cannot be read', async (t) => {
  const scene = await setUp(t)
  await leaveInDoubt(scene, true)
  const withdraw = scene.cluster.fail('OffsetFetch', GROUP_AUTHORIZATION_FAILED, { times: Infinity })
  const { spool } = await scene.open(MODES.transactional)
  await eventually(() => /authoriz/i.test(spool.status().stuck[0]?.error))
  t.deepEqual(scene.values('orders', { uncommitted: true }), ['a', 'b'])
  withdraw()
  await spool.drained()
  t.deepEqual(scene.values(), ['a', 'b', 'c'])
})

test("another file's position under the same transactionalId drops no record", async (t) => {
  const scene = await setUp(t)
  const lost = await scene.open(MODES.transactional)
  await addAll(lost.spool, ['x', 'y', 'z'])
  await lost.spool.drained()
  await lost.spool.close()
  renameSync(scene.path, `${scene.path}.lost`)

  await leaveInDoubt(scene, false)
  await (await scene.open(MODES.transactional)).spool.drained()
  t.deepEqual(scene.values(), ['x', 'y', 'z', 'a', 'b', 'c'])
})

test('a doubt does not outlive a run without transactions, to be applied to other records', async (t) => {
  const scene = await setUp(t)
  await leaveInDoubt(scene, true)
  const plain = await scene.open()
  await plain.spool.drained()
  await plain.spool.close()

  const { spool, producer } = await scene.openOffline(MODES.transactional)
  await addAll(spool, ['d'])
  await producer.connect()
  await spool.drained()
  t.deepEqual(scene.values(), ['a', 'b', 'a', 'b', 'c', 'd'])
})

test('a producer that looks fenced, as after a transaction timed out, is connected again', async (t) => {
  const { cluster, open, values } = await setUp(t)
  const { spool } = await open(MODES.transactional)
  cluster.fail('EndTxn', PRODUCER_FENCED)
  await addAll(spool, ['a', 'b'])
  await spool.drained()
  t.deepEqual(values(), ['a', 'b'])
})

test('a transactional producer takes one spool at a time', async (t) => {
  const { path, openOffline } = await setUp(t)
  const { spool, producer } = await openOffline(MODES.transactional)
  await t.throwsAsync(openSpool(producer, { path: `${path}.2` }), { message: /already has a spool/ })
  await spool.close()
  await (await openSpool(producer, { path: `${path}.2` })).close()
})
