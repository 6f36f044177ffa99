// The chaos run's audit can fail.
import test from 'ava'
import { Ledger } from '../../tools/chaos/ledger.mjs'

/** Six records over two partitions, the last two aborted, and the log that a correct producer leaves. */
function story() {
  const ledger = new Ledger()
  const records = [0, 1, 2, 3, 4, 5].map((number) => ({
    partition: number % 2,
    offset: 10 + (number >> 1),
    value: Buffer.from(ledger.add(number % 2)),
  }))
  ledger.noteOffsets(
    0,
    6,
    [0, 1].map((partition) => ({ partition, baseOffset: '10' })),
  )
  ledger.settle(0, 4, 'written')
  ledger.settle(4, 6, 'aborted')
  return { ledger, log: records.slice(0, 4), aborted: records.slice(4) }
}

const audit = ({ ledger, log }) => ledger.audit((onRecord) => log.forEach((record) => onRecord(record)))
const nonZero = (violations) => Object.fromEntries(Object.entries(violations).filter(([, count]) => count > 0))

test('the audit passes a correct log', async (t) => {
  const { counts, violations } = await audit(story())
  t.deepEqual(counts, { sent: 6, written: 4, aborted: 2, read: 4 })
  t.deepEqual(nonZero(violations), {})
})

for (const [what, spoil, expected] of [
  ['a lost record', ({ log }) => log.splice(1, 1), { lost: 1 }],
  ['an empty log', ({ log }) => log.splice(0), { lost: 4 }],
  ['a duplicate', ({ log }) => log.push({ ...log[0], offset: 20 }), { duplicated: 1 }],
  [
    'two records that changed places',
    ({ log }) => ([log[0].value, log[2].value] = [log[2].value, log[0].value]),
    { reordered: 1, wrongOffset: 2 },
  ],
  ['a rejected send', ({ ledger }) => ledger.settle(3, 4, 'rejected'), { rejected: 1 }],
  ['a send that never settled', ({ ledger }) => ledger.add(0), { rejected: 1 }],
  ['a visible aborted record', ({ log, aborted }) => log.push(aborted[0]), { abortedButVisible: 1 }],
  ['a record at another offset than was reported', ({ log }) => log[3].offset++, { wrongOffset: 1 }],
  ['a record in another partition', ({ log }) => (log[3].partition = 2), { wrongOffset: 1 }],
  ['a damaged record', ({ log }) => log[1].value.write('!', 30), { neverSent: 1, lost: 1 }],
  ['a stray tombstone', ({ log }) => log.push({ partition: 0, offset: 20, value: null }), { neverSent: 1 }],
]) {
  test(`the audit catches ${what}`, async (t) => {
    const spoiled = story()
    spoil(spoiled)
    t.deepEqual(nonZero((await audit(spoiled)).violations), expected)
  })
}
