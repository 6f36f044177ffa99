// The short form of `npm run chaos:spool`, on real Kafka.
import { runSpoolChaos } from '../../tools/chaos/spool-run.mjs'
import { test } from './support.js'

test('every added record is in the log, in order, and with transactions once, after kills and an outage', async (t) => {
  t.timeout(300_000)
  const audits = await runSpoolChaos({ kills: 8, outages: 1, log: t.log })
  for (const [mode, { counts, violations }] of Object.entries(audits)) {
    t.log(mode, JSON.stringify(counts))
    t.deepEqual(violations, { lost: 0, reordered: 0, wrongId: 0, repeatedInTransactions: 0 }, mode)
    t.true(counts.added > 0)
  }
})
