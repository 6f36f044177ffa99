// `npm run chaos:spool`: kills a spool's writer 200 times, with transactions and without, and its broker ten times.
import { heading, installAndBuild, main } from './lib/prepare.mjs'
import { printAudit } from './lib/audit-table.mjs'

await main(async () => {
  await installAndBuild()
  const { runSpoolChaos } = await import('../tools/chaos/spool-run.mjs')
  heading('Chaos: two spools, one broker')
  const isClean = printAudit(await runSpoolChaos({ kills: 200, outages: 10, log: console.log }))
  console.log(isClean ? 'Clean' : 'FAILED')
  return isClean
})
