// `npm run benchmark:spool`: the spool's rates beside bare SQLite's, and its memory at two backlogs. Build first.
// Flags: --records (100000; the long backlog is ten times that), --rounds (5), --folder (where the files go).
import { execFile } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs, promisify } from 'node:util'
import { createTopic, deleteTopic, endOffsets, startKafka } from '../../tools/kafka/index.mjs'

const MEASURE = fileURLToPath(new URL('measure.mjs', import.meta.url))
const flag = (fallback) => ({ type: 'string', default: fallback })
const { values } = parseArgs({ options: { records: flag('100000'), rounds: flag('5'), folder: flag(tmpdir()) } })
const [records, rounds] = [Number(values.records), Number(values.rounds)]
if (![records, rounds].every((number) => Number.isInteger(number) && number > 0)) {
  throw new Error('--records and --rounds take whole numbers above 0')
}

const kafka = await startKafka({ jvmFlags: ['-Xmx1g'] })

async function measure(subject, count, { transactionalId, nodeFlags = [] } = {}) {
  const folder = mkdtempSync(join(values.folder, 'kafkawire-spool-'))
  const topic = await createTopic(kafka, { partitions: 6 })
  try {
    const task = { subject, count, transactionalId, topic, brokers: kafka.brokers, path: join(folder, 'events.db') }
    const { stdout } = await promisify(execFile)(process.execPath, [...nodeFlags, MEASURE, JSON.stringify(task)])
    // A transaction's markers take offsets too.
    const stored = (await endOffsets(kafka, topic)).reduce((sum, offset) => sum + offset)
    const isRight = subject === 'bare' || (transactionalId ? stored >= count : stored === count)
    if (!isRight) throw new Error(`Kafka has ${stored} of ${count} records`)
    return JSON.parse(stdout)
  } finally {
    rmSync(folder, { recursive: true })
    await deleteTopic(kafka, topic)
  }
}

try {
  // The first drain warms the broker up.
  await measure('spooled', records)
  const all = []
  for (let round = 0; round < rounds; round++) {
    all.push({
      bare: await measure('bare', records),
      plain: await measure('spooled', records),
      transactional: await measure('spooled', records, { transactionalId: 'spool-benchmark' }),
    })
  }
  // V8 enlarges its young generation as a process works, whatever it keeps. A fixed size shows what the backlog costs.
  const memory = {}
  for (const nodeFlags of [['--max-semi-space-size=16'], []]) {
    for (const count of [records, 10 * records]) {
      const { fileBytes, backlogRss, peakRss } = await measure('spooled', count, { nodeFlags })
      const [file, whenFull, peak] = [fileBytes, backlogRss, peakRss].map((bytes) => Math.round(bytes / 2 ** 20))
      memory[`backlog of ${count} ${nodeFlags}`] = {
        'file MiB': file,
        'RSS when full, MiB': whenFull,
        'peak RSS, MiB': peak,
      }
    }
  }

  const median = (read) => all.map(read).toSorted((a, b) => a - b)[rounds >> 1]
  const rate = (read, readBase) => ({
    'records/s': Math.round(median(read)),
    ...(readBase && { ratio: Number(median((round) => read(round) / readBase(round)).toFixed(2)) }),
  })
  const [bare, add] = [(round) => round.bare.addRate, (round) => round.plain.addRate]
  console.log(`Node ${process.version}, ${kafka.description}, 1 KB records, medians of ${rounds} rounds`)
  console.table({
    'bare SQLite, 1,000 rows a commit': rate(bare),
    'add, 1,000 calls open (ratio to bare)': rate(add, bare),
    'drain (ratio to add)': rate((round) => round.plain.drainRate, add),
    'drain in transactions (ratio to add)': rate((round) => round.transactional.drainRate, add),
  })
  console.table(memory)
} finally {
  await kafka.stop()
}
