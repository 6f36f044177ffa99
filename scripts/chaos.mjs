// `npm run chaos`: five million records into three real brokers that are killed and paused meanwhile, then an audit.
import { printAudit } from './lib/audit-table.mjs'
import { heading, installAndBuild, main } from './lib/prepare.mjs'

const RECORDS = 5_000_000

/** Each kill is followed by a restart after `seconds`; a failover takes five. */
const FAULTS = [
  { action: 'kill', target: 'leader', seconds: 6 },
  { action: 'kill', target: 'coordinator', seconds: 6 },
  { action: 'pause', target: 'leader', seconds: 8 },
  { action: 'kill', target: 'leader', seconds: 0 },
  { action: 'kill', target: 'coordinator', seconds: 0 },
  { action: 'kill', target: 'leader', seconds: 6 },
  { action: 'pause', target: 'coordinator', seconds: 8 },
  { action: 'kill', target: 'coordinator', seconds: 6 },
  { action: 'kill', target: 'leader', seconds: 0 },
  // Longer than the default request timeout.
  { action: 'pause', target: 'leader', seconds: 35 },
  { action: 'kill', target: 'coordinator', seconds: 0 },
  { action: 'kill', target: 'leader', seconds: 6 },
  { action: 'kill', target: 'coordinator', seconds: 6 },
]

await main(async () => {
  await installAndBuild()
  const { Kafka } = await import('kafkawire')
  const { runChaos } = await import('../tools/chaos/run.mjs')
  heading('Chaos: three brokers, replication 3, minimum ISR 2, default producer options')
  const { faults, plain, transactional } = await runChaos({ Kafka, records: RECORDS, faults: FAULTS, log: console.log })

  const clean = printAudit({ plain, transactional })
  const times = (action) => faults.filter((fault) => fault.action === action).length
  console.log(`${clean ? 'Clean' : 'FAILED'} across ${times('kill')} kills and ${times('pause')} pauses.`)
  return clean
})
