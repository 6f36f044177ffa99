// The independent witness: Kafka's Java client, in one JVM that serves this process (JavaClient.java).
import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdtempSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { DEFAULT_VERSION, QUICK_JVM, cached, kafkaClassPath } from './jars.mjs'
import { requireJava, runQuietly } from './programs.mjs'
import { killAtExit, removeAtExit } from './reaper.mjs'

const requests = new Map()
let lastId = 0
let starting

/** The newest client reads every broker version, so one build serves all. Resolves to its class path. */
export async function buildJavaClient() {
  const source = fileURLToPath(new URL('JavaClient.java', import.meta.url))
  const digest = createHash('sha256').update(readFileSync(source)).digest('hex').slice(0, 12)
  requireJava('java')
  const jars = await kafkaClassPath(DEFAULT_VERSION)
  const classes = await cached(`java-client-${digest}`, (draft) => {
    requireJava('javac')
    return runQuietly('javac', ['--release', '17', '-proc:none', '-cp', jars, '-d', draft, source])
  })
  return classes + delimiter + jars
}

async function startJvm() {
  const classPath = await buildJavaClient()
  const scratch = mkdtempSync(join(tmpdir(), 'kafkawire-java-'))
  removeAtExit(scratch)
  const flags = [...QUICK_JVM, '-Dorg.slf4j.simpleLogger.defaultLogLevel=error', `-Djava.io.tmpdir=${scratch}`]
  const jvm = spawn('java', [...flags, '-cp', classPath, 'JavaClient'])
  killAtExit(jvm)
  let log = ''
  jvm.stderr.on('data', (text) => (log = (log + text).slice(-4000)))
  jvm.stdin.on('error', () => {}) // 'close' reports it, with the log
  jvm.on('close', () => {
    starting = undefined
    for (const { reject } of requests.values()) reject(new Error(`The Java client exited:\n${log}`))
  })
  createInterface({ input: jvm.stdout }).on('line', (line) => {
    const { id, item, error } = JSON.parse(line)
    const request = requests.get(id)
    try {
      if (error) throw new Error(`The Java client failed: ${error}`)
      if (item === undefined) request?.resolve()
      else request?.onItem(item)
    } catch (failure) {
      request?.reject(failure)
    }
  })
  for (const pipe of [jvm.stdin, jvm.stdout, jvm.stderr]) pipe.unref()
  return jvm
}

/** The JVM keeps this process alive only while a request is open. */
async function ask(request, onItem) {
  const jvm = await (starting ??= startJvm())
  const id = ++lastId
  jvm.ref()
  try {
    await new Promise((resolve, reject) => {
      requests.set(id, { onItem, resolve, reject })
      jvm.stdin.write(`${JSON.stringify({ id, ...request })}\n`)
    })
  } finally {
    requests.delete(id)
    if (requests.size === 0) jvm.unref()
  }
}

const bytes = (base64) => (base64 === null ? null : Buffer.from(base64, 'base64'))

/**
 * Calls `onRecord` for each record up to the topic's present end, in offset order within a partition, with
 * `{ partition, offset, timestamp, timestampType, key, value, headers: [{ key, value }] }`. Offsets and timestamps are
 * numbers; keys and values are Buffers or null.
 *
 * `isolation` is 'read_uncommitted' or 'read_committed'. `atLeast` reads on until that many records have come, and
 * fails if they do not, as `acks: 0` resolves before its records are written. `settled` waits for the end of every
 * transaction in the topic, as a commit or abort resolves before its markers are written.
 */
export function scanTopic({ brokers }, topic, options, onRecord) {
  const { isolation = 'read_uncommitted', atLeast = 0, settled = false } = options
  return ask(
    { command: 'read', brokers: brokers.join(','), topic, isolation, atLeast, settled },
    ([partition, offset, timestamp, timestampType, key, value, headers]) =>
      onRecord({
        partition,
        offset,
        timestamp,
        timestampType,
        key: bytes(key),
        value: bytes(value),
        headers: headers.map(([name, content]) => ({ key: name, value: bytes(content) })),
      }),
  )
}

/** The records of `scanTopic`, by partition and then offset. */
export async function readTopic(kafka, topic, options = {}) {
  const records = []
  await scanTopic(kafka, topic, options, (record) => records.push(record))
  return records.toSorted((a, b) => a.partition - b.partition || a.offset - b.offset)
}

/** The state of each transactional id, such as 'Ongoing' or 'PrepareCommit'. Needs Kafka 3.0. */
export async function transactionStates({ brokers }) {
  const states = []
  await ask({ command: 'transactions', brokers: brokers.join(',') }, (state) => states.push(state))
  return states
}

/** The partition that Java's producer picks for each key (a string or bytes). */
export async function javaPartitions(keys, partitionCount) {
  const partitions = []
  const encoded = keys.map((key) => Buffer.from(key).toString('base64'))
  await ask({ command: 'place', keys: encoded, partitionCount }, (partition) => partitions.push(partition))
  return partitions
}
