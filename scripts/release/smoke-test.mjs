// Installs the package as a user would, runs the smoke program against real Kafka, and has Java's consumer read back
// what it sent.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, cpSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createTopic, deleteTopic, readTopic, startKafka } from '../../tools/kafka/index.mjs'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { checkRecords } from './smoke/records.mjs'
import { manifest } from './targets.mjs'

const PATIENCE_MS = 300_000

/** Calls `body` with `{ folder, kafka }`: a new folder outside the checkout after `npm install ...args`, and a broker. */
export async function withApplication(args, body) {
  const folder = mkdtempSync(join(tmpdir(), 'kafkawire-verify-'))
  let kafka
  try {
    writeFileSync(join(folder, 'package.json'), '{}')
    await runQuietly('npm', ['install', '--no-audit', ...args], { cwd: folder })
    cpSync(new URL('smoke', import.meta.url), folder, { recursive: true })
    kafka = await startKafka()
    return await body({ folder, kafka })
  } finally {
    await kafka?.stop()
    rmSync(folder, { recursive: true, force: true })
  }
}

/** The output goes to a file, since Node under Wine cannot write to a pipe. */
async function runSmokeProgram(folder, [program, ...args]) {
  const log = join(folder, 'smoke.log')
  const output = openSync(log, 'w')
  // Deno would look for an update, and Bun would report a crash to its makers.
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' }
  const options = { cwd: folder, env, stdio: ['ignore', output, output], timeout: PATIENCE_MS, killSignal: 'SIGKILL' }
  const [code, signal] = await once(spawn(program, args, options), 'close').finally(() => closeSync(output))
  const text = readFileSync(log, 'utf8').trim()
  if (code !== 0) throw new Error(`The smoke program ended with ${signal ?? `code ${code}`}:\n${text}`)
  return text
}

/**
 * Resolves to what was shown. `command` is what runs a JavaScript file, and `binary` is the file that the loader must
 * choose there.
 */
export async function smokeTest({ folder, kafka }, command = [process.execPath], binary = '') {
  const topic = await createTopic(kafka, { partitions: 2 })
  try {
    const args = [join(folder, 'smoke.mjs'), manifest.name, kafka.brokers.join(','), topic, binary]
    const runtime = await runSmokeProgram(folder, [...command, ...args])
    const count = checkRecords(await readTopic(kafka, topic))
    return `${runtime}; Java's consumer read all ${count} records`
  } finally {
    if (process.env.KAFKA_BROKERS) await deleteTopic(kafka, topic)
  }
}
