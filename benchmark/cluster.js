/** Brokers tuned for measuring: started for one run, or kept up by `--serve` and found again through a file. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, readFileSync, readdirSync, statfsSync, writeFileSync } from 'node:fs'
import { freemem, tmpdir } from 'node:os'
import { join } from 'node:path'
import { startKafka } from '../tools/kafka/index.mjs'
import { runQuietly } from '../tools/kafka/programs.mjs'
import { removeAtExit } from '../tools/kafka/reaper.mjs'
import { HOST, freePort } from '../tools/kafka/server-properties.mjs'
import { NULL_BROKER } from './install.js'
import { CACHE } from './paths.js'

const SERVED_FILE = join(CACHE, 'served.json')
const TMPFS = '/dev/shm'
/** What the topics of one workload's clients may hold together. */
const LOG_BYTES = 6e9

const JVM_FLAGS = ['-Xms1g', '-Xmx1g', '-XX:+UseParallelGC', '-XX:-UsePerfData']

const PROPERTIES = {
  'auto.create.topics.enable': false,
  // By default a deleted topic's files stay for a minute, and none goes in a broker's first 30 seconds.
  'log.segment.delete.delay.ms': 100,
  'log.initial.task.delay.ms': 100,
  // A client writes gigabytes to its topic. Only the newest segments are kept, so the log reuses the same memory.
  'log.segment.bytes': 32 << 20,
  'log.retention.bytes': 16 << 20,
  'log.retention.check.interval.ms': 250,
  'log.cleaner.backoff.ms': 3_600_000,
  // Left to the kernel: the default of 100 KB would be every client's limit behind a delay.
  'socket.receive.buffer.bytes': -1,
  'socket.send.buffer.bytes': -1,
}

function tmpfsHasRoom() {
  if (!existsSync(TMPFS)) return false
  const { bavail, bsize } = statfsSync(TMPFS)
  return Math.min(bavail * bsize, freemem()) >= LOG_BYTES
}

async function makeCertificate(folder) {
  const [keyFile, caFile, keyStore] = ['key.pem', 'certificate.pem', 'store.pem'].map((name) => join(folder, name))
  const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=${HOST} -addext subjectAltName=IP:${HOST}`
  await runQuietly('openssl', [...request.split(' '), '-keyout', keyFile, '-out', caFile])
  writeFileSync(keyStore, readFileSync(keyFile, 'utf8') + readFileSync(caFile, 'utf8'))
  return { caFile, keyStore }
}

/** A lone broker also listens with TLS, and on a port that advertises a proxy's. */
export async function startCluster(brokerCount) {
  const isOnTmpfs = tmpfsHasRoom()
  const folder = mkdtempSync(join(isOnTmpfs ? TMPFS : tmpdir(), 'kafkawire-benchmark-'))
  removeAtExit(folder)
  const { caFile, keyStore } = await makeCertificate(folder)
  const proxyPort = await freePort()
  const proxied = { protocol: 'PLAINTEXT', advertise: () => `${HOST}:${proxyPort}` }
  const { brokers, listeners, description, stop } = await startKafka({
    nodes: brokerCount,
    logDir: folder,
    jvmFlags: JVM_FLAGS,
    listeners: brokerCount === 1 ? { TLS: 'SSL', PROXIED: proxied } : {},
    properties: { ...PROPERTIES, 'ssl.keystore.type': 'PEM', 'ssl.keystore.location': keyStore },
  })
  const entries = (path) => readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory())
  const data = join(folder, entries(folder)[0].name)
  return {
    brokers,
    listeners,
    caFile,
    proxyPort,
    logDirs: brokers.map((_, index) => join(data, `node-${index + 1}`)),
    description: `${description}, log on ${isOnTmpfs ? 'tmpfs' : 'disk'}`,
    stop,
  }
}

/** The program in null-broker/, which has no log. `setDelays` changes its commit time and link delay while it runs. */
export async function startNullBroker(delays = {}) {
  const child = spawn(NULL_BROKER, { stdio: ['pipe', 'pipe', 'inherit'] })
  const closed = once(child, 'close')
  const address = await Promise.race([once(child.stdout, 'data'), closed.then(() => null)])
  if (address === null) throw new Error('The null broker ended before it listened.')
  async function stop() {
    child.stdin.end()
    await closed
  }
  const setDelays = ({ commitMs = 0, linkMs = 0 }) => void child.stdin.write(`${commitMs} ${linkMs}\n`)
  setDelays(delays)
  return { brokers: [String(address).trim()], logDirs: [], setDelays, stop }
}

/** Lets other runs find `cluster` for as long as this process lives. */
export function offerCluster(cluster) {
  writeFileSync(SERVED_FILE, JSON.stringify(cluster))
  removeAtExit(SERVED_FILE)
}

export function servedCluster() {
  if (!existsSync(SERVED_FILE)) return null
  const cluster = JSON.parse(readFileSync(SERVED_FILE, 'utf8'))
  return existsSync(cluster.logDirs[0]) ? { ...cluster, stop: async () => {} } : null
}
