// One measurement of run.mjs, in a process of its own. It prints its figures as JSON.
import { randomBytes } from 'node:crypto'
import { statSync } from 'node:fs'
import { DatabaseSync } from 'node:sqlite'
import { Kafka, logLevel } from '../../dist/index.js'
import { openSpool } from '../../dist/spool/index.js'

const { subject, path, count, brokers, topic, transactionalId } = JSON.parse(process.argv[2])
const OPEN_CALLS = 1000
const value = randomBytes(1000)
const keyOf = (index) => `order-${index}`

async function perSecond(work) {
  const startedAtMs = performance.now()
  await work()
  return (count * 1000) / (performance.now() - startedAtMs)
}

/** The least that SQLite can do for these records: no index, no checksum and no thread, with the spool's sync. */
async function bare() {
  const database = new DatabaseSync(path)
  database.exec(`
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    CREATE TABLE records (seq INTEGER PRIMARY KEY, topic TEXT, timestamp INTEGER, key BLOB, value BLOB)`)
  const insert = database.prepare('INSERT INTO records VALUES (NULL, ?, ?, ?, ?)')
  const addRate = await perSecond(() => {
    for (let index = 0; index < count;) {
      database.exec('BEGIN')
      for (const end = Math.min(index + OPEN_CALLS, count); index < end; index++) {
        insert.run(topic, Date.now(), keyOf(index), value)
      }
      database.exec('COMMIT')
    }
  })
  database.close()
  return { addRate }
}

/** Fills the spool before its producer connects, and then drains it. */
async function spooled() {
  const producer = new Kafka({ brokers, logLevel: logLevel.ERROR }).producer({ transactionalId })
  const spool = await openSpool(producer, { path, maxBytes: 2000 * count })
  let index = 0
  async function keepAdding() {
    while (index < count) await spool.add({ topic, key: keyOf(index++), value })
  }
  const addRate = await perSecond(() => Promise.all(Array.from({ length: OPEN_CALLS }, keepAdding)))
  const [fileBytes, backlogRss] = [statSync(path).size, process.memoryUsage.rss()]

  await producer.connect()
  // A lane that found no connection sleeps for up to a second, which is not part of a rate.
  while (spool.status().depth === count) await new Promise((resolve) => setTimeout(resolve, 1))
  const share = spool.status().depth / count
  const drainRate = share * (await perSecond(() => spool.drained()))
  const { setAside } = spool.status()
  await spool.close()
  await producer.disconnect()
  if (setAside > 0) throw new Error(`${setAside} records were set aside`)
  return { addRate, drainRate, fileBytes, backlogRss, peakRss: process.resourceUsage().maxRSS * 1024 }
}

console.log(JSON.stringify(await { bare, spooled }[subject]()))
