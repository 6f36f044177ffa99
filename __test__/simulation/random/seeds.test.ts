// The first few hundred seeds of the simulation. `npm run simulate` runs any range.
import test from 'ava'
import { CHOSEN_CORE } from '../../support/cores.js'
import { simulate } from './simulate.js'

/** Cases that few seeds reach: a call that overshoots tiny limits, a vague abort, and wipes inside a transaction. */
const RARE_SEEDS = [4276, 8739, 17798, 7473, 16326, 28806]
const SEEDS = [...Array.from({ length: 400 }, (_, index) => index + 1), ...RARE_SEEDS]
/** A run that never got this far would be clean for no good reason. */
const MUST_HAPPEN = [
  ...(CHOSEN_CORE ? [CHOSEN_CORE] : ['native', 'portable']).map((core) => `${core} core`),
  'record written',
  'record not-written',
  'record unknown',
  'batch sent again',
  'batch split',
  'epoch bump, plain',
  'epoch bump, transactional',
  'commit committed',
  'commit unknown',
  'EndTxn, transactions version 1',
  'EndTxn, transactions version 2',
  'sealed off the event loop',
  'reason buffer-full',
  'reason fenced',
  'stream finished',
  'stream destroyed',
  'call traced',
  ...['onSend', 'serializer', 'partitioner', 'onAcknowledgement', 'callback'].flatMap((hook) => [
    `send from ${hook}`,
    `context of ${hook}`,
  ]),
  'batch in doubt split',
  'batch without a sequence',
  'sequence refused for an old format',
  'hang-up on a large request',
  'allocation failed',
  'isolation tried',
  'batch of a neighbour',
  'call timed out',
  'onSend failed',
  'silent writes reported',
  'bad records named',
  ...[
    'logins refused',
    'token provider throws',
    'producer id fails',
    'metadata fails',
    'cluster restored',
    'one stale broker',
    'topic recreated smaller',
    'corrupt again and again',
    'throttled at disconnect',
    'cluster wiped',
    'cluster replaced',
    'first cluster back',
  ].map((name) => `fault ${name}`),
]

test.serial('random workloads under random faults break no promise', async (t) => {
  const failures = []
  const happened = new Set()
  for (const seed of SEEDS) {
    const { failure, counts } = await simulate(seed)
    if (failure) failures.push(failure)
    for (const [what, count] of counts) if (count > 0) happened.add(what)
  }
  t.deepEqual(failures, [])
  t.deepEqual(
    MUST_HAPPEN.filter((what) => !happened.has(what)),
    [],
  )
})

async function traceOf(seed) {
  const lines = []
  await simulate(seed, (line) => lines.push(line))
  return lines
}

test.serial('a seed replays exactly', async (t) => {
  for (const seed of SEEDS.slice(0, 20)) t.deepEqual(await traceOf(seed), await traceOf(seed))
  t.notDeepEqual(await traceOf(1), await traceOf(2))
})
