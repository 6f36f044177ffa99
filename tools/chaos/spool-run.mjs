// Kills a spool's writer at random moments, again and again, while its broker is killed and comes back. Java's consumer
// then audits the log. It uses the built package, and needs a Node that has `node:sqlite`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { createTopic, isOlderThan, readTopic, startKafka, transactionStates } from '../kafka/index.mjs'
import { killAtExit, removeAtExit } from '../kafka/reaper.mjs'
import { waitFor } from '../kafka/topics.mjs'
import { layCable } from './cable.mjs'

const WRITER = fileURLToPath(new URL('spool-writer.mjs', import.meta.url))
/** How long a writer may live without delivering, as in an outage. Longer than its delivery timeout. */
const PATIENCE_MS = 4000

/**
 * A lone broker of Kafka 4.4 can drop the markers of a transaction that it ends while it restarts: it takes a partition
 * without a leader for a deleted one. Whatever the client, those records then share the next transaction's fate. So no
 * transaction times out here, and the writers lose the broker before it dies, for the markers to be written.
 */
const NO_TIMEOUTS = { 'transaction.abort.timed.out.transaction.cleanup.interval.ms': 86_400_000 }

/** For the broker to take up the requests that it had received, which nothing outside it shows. */
const LAST_REQUESTS_MS = 1500

async function waitForMarkers(kafka) {
  await sleep(LAST_REQUESTS_MS)
  // An older broker cannot list its transactions.
  if (isOlderThan('3.0')) return
  const isEnding = (state) => state.startsWith('Prepare')
  await waitFor(kafka, 'the transaction markers', async () => !(await transactionStates(kafka)).some(isEnding))
}

/** One spool file, its succession of writers, and what they were promised. */
class Subject {
  /** The id of each record whose `add` resolved, by its value. */
  added = new Map()
  kills = 0
  killsWhileDelivering = 0

  constructor(settings) {
    this.settings = settings
  }

  #start(extra) {
    const settings = JSON.stringify({ ...this.settings, life: this.kills, ...extra })
    const child = spawn(process.execPath, [WRITER, settings], { stdio: ['ignore', 'pipe', 'inherit'] })
    killAtExit(child)
    const lines = createInterface({ input: child.stdout })
    const delivering = new Promise((resolve) => {
      lines.on('line', (line) => {
        if (line === 'delivering') return resolve(true)
        const [life, index, id] = line.split(' ')
        this.added.set(`${life} ${index}`, id)
      })
    })
    return { child, delivering, ended: once(child, 'close') }
  }

  /** One kill in five comes during start-up and recovery, and the others once records flow. */
  async killOnce() {
    const { child, delivering, ended } = this.#start()
    const isEarly = Math.random() < 0.2
    if (!isEarly && (await Promise.race([delivering, sleep(PATIENCE_MS, false)]))) this.killsWhileDelivering++
    await sleep(Math.random() * (isEarly ? 600 : 300))
    child.kill('SIGKILL')
    const [code] = await ended
    if (!child.killed) throw new Error(`A writer ended by itself, with the code ${code}`)
    this.kills++
  }

  async drain() {
    const [code] = await this.#start({ isLast: true }).ended
    if (code !== 0) throw new Error(`The last writer ended with the code ${code}`)
  }

  async audit(kafka) {
    const { topics, transactionalId } = this.settings
    const idsRead = new Map()
    const violations = { lost: 0, reordered: 0, wrongId: 0, repeatedInTransactions: 0 }
    let repeats = 0
    for (const topic of topics) {
      const latest = new Map()
      const records = await readTopic(kafka, topic, { isolation: 'read_committed', settled: true })
      for (const { partition, value, headers } of records) {
        const [text, id] = [String(value), String(headers.find(({ key }) => key === 'kafkawire-spool-id')?.value)]
        if (id !== (this.added.get(text) ?? idsRead.get(text) ?? id)) violations.wrongId++
        if (idsRead.has(text)) {
          repeats++
          continue
        }
        idsRead.set(text, id)
        const [life, index] = text.split(' ').map(Number)
        const place = life * 2 ** 32 + index
        if (place < latest.get(partition)) violations.reordered++
        latest.set(partition, place)
      }
    }
    for (const text of this.added.keys()) if (!idsRead.has(text)) violations.lost++
    violations.wrongId += idsRead.size - new Set(idsRead.values()).size
    if (transactionalId !== undefined) violations.repeatedInTransactions = repeats
    const { kills, killsWhileDelivering } = this
    return { counts: { kills, killsWhileDelivering, added: this.added.size, read: idsRead.size, repeats }, violations }
  }
}

/** Each mode gets `kills` kills, in `outages + 1` stretches. The broker dies once in each stretch but the first. */
export async function runSpoolChaos({ kills, outages, log }) {
  const kafka = await startKafka({ properties: NO_TIMEOUTS })
  try {
    const cable = await layCable(kafka.brokers[0])
    const restart = () => cable.unplugDuring(() => waitForMarkers(kafka).then(() => kafka.nodes[0].restart()))
    const folder = mkdtempSync(join(tmpdir(), 'kafkawire-spool-'))
    removeAtExit(folder)
    const subjects = {}
    for (const [mode, transactionalId] of [['plain'], ['transactional', 'spool-writer']]) {
      const topics = [await createTopic(kafka, { partitions: 3 }), await createTopic(kafka, { partitions: 1 })]
      subjects[mode] = new Subject({
        port: cable.port,
        path: join(folder, `${mode}.db`),
        topics,
        transactionalId,
      })
    }
    const all = Object.values(subjects)

    for (let stretch = 0; stretch <= outages; stretch++) {
      const target = Math.round((kills * (stretch + 1)) / (outages + 1))
      const killing = all.map(async (subject) => {
        while (subject.kills < target) await subject.killOnce()
      })
      const outage = stretch > 0 && sleep(500 + Math.random() * 1000).then(restart)
      await Promise.all([...killing, outage])
      log(`${target} kills of each writer, and ${stretch} of the broker`)
    }
    await Promise.all(all.map((subject) => subject.drain()))
    return { plain: await subjects.plain.audit(kafka), transactional: await subjects.transactional.audit(kafka) }
  } finally {
    await kafka.stop()
  }
}
