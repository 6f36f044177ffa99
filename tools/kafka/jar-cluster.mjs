// A cluster run from Kafka's jars, one JVM a node, each of which can be killed, paused and restarted.
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { closeSync, mkdtempSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { QUICK_JVM, brokerJava, kafkaClassPath, needsZooKeeper } from './jars.mjs'
import { runQuietly } from './programs.mjs'
import { killAtExit, removeAtExit } from './reaper.mjs'
import { HOST, freePort, serverProperties } from './server-properties.mjs'
import { waitForBrokers } from './topics.mjs'

const PAUSE_PATIENCE_MS = 30_000

/** Whether no thread of a Linux process can run any more. */
function hasStopped(pid) {
  return readdirSync(`/proc/${pid}/task`).every((thread) => {
    try {
      return /^State:\s+[TZX]/m.test(readFileSync(`/proc/${pid}/task/${thread}/status`, 'utf8'))
    } catch (error) {
      // The thread has ended since it was listed.
      if (error.code === 'ENOENT' || error.code === 'ESRCH') return true
      throw error
    }
  })
}

/** One JVM, which does not keep this process alive. */
class Jvm {
  #child

  constructor(java, args, logFile) {
    this.java = java
    this.args = args
    this.logFile = logFile
  }

  start() {
    const log = openSync(this.logFile, 'a')
    this.#child = spawn(this.java, this.args, { stdio: ['ignore', log, log] })
    closeSync(log)
    killAtExit(this.#child)
    this.#child.unref()
  }

  get running() {
    return this.#child?.exitCode === null && this.#child.signalCode === null
  }

  signal(name) {
    if (process.platform === 'win32') throw new Error('Windows cannot pause or resume a process.')
    this.#child.kill(name)
  }

  /** A signal takes effect later, and until then the other threads still answer requests. Only Linux shows when. */
  async pause() {
    this.signal('SIGSTOP')
    if (process.platform !== 'linux') return
    for (
      const deadline = Date.now() + PAUSE_PATIENCE_MS;
      this.running && !hasStopped(this.#child.pid);
      await sleep(5)
    ) {
      if (Date.now() > deadline) throw new Error(`Kafka still runs ${PAUSE_PATIENCE_MS} ms after SIGSTOP.`)
    }
  }

  async kill() {
    if (!this.running) return
    this.#child.ref()
    this.#child.kill('SIGKILL')
    await once(this.#child, 'exit')
  }

  throwIfExited() {
    if (!this.running) throw new Error(`Kafka exited:\n${readFileSync(this.logFile, 'utf8').slice(-4000)}`)
  }
}

function writeProperties(file, properties) {
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\')}\n`)
  writeFileSync(file, lines.join(''))
  return file
}

async function bindListeners(id, wanted) {
  const listeners = []
  for (const [name, listener] of Object.entries(wanted)) {
    const bound = `${HOST}:${await freePort()}`
    const { protocol, advertise } = typeof listener === 'string' ? { protocol: listener } : listener
    listeners.push({ name, protocol, bound, advertised: advertise?.(id) ?? bound })
  }
  return listeners
}

export async function startFromJars(version, options) {
  const { nodes: nodeCount = 1, properties, listeners, formatArgs = [], logDir, jvmFlags = QUICK_JVM } = options
  const zooKeeperPort = needsZooKeeper(version) ? await freePort() : undefined
  if (zooKeeperPort && formatArgs.length > 0) throw new Error(`Kafka ${version} has no format step for formatArgs.`)
  const java = brokerJava(version)
  const classPath = await kafkaClassPath(version)
  const folder = mkdtempSync(join(logDir ?? tmpdir(), 'kafkawire-kafka-'))
  removeAtExit(folder)

  const jvms = []
  const javaArgs = (flags, ...rest) => [
    ...flags,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    // Codecs unpack native libraries there, which a killed JVM leaves behind.
    `-Djava.io.tmpdir=${folder}`,
    '-cp',
    classPath,
    ...rest,
  ]
  function launch(name, args) {
    const jvm = new Jvm(java, args, join(folder, `${name}.log`))
    jvms.push(jvm)
    jvm.start()
    return jvm
  }
  async function stop() {
    await Promise.all(jvms.map((jvm) => jvm.kill()))
    await rm(folder, { recursive: true, force: true, maxRetries: 10 })
  }

  const wanted = { PLAINTEXT: 'PLAINTEXT', ...listeners, ...(!zooKeeperPort && { CONTROLLER: 'PLAINTEXT' }) }
  const ids = Array.from({ length: nodeCount }, (_, index) => index + 1)
  const bindings = await Promise.all(ids.map((id) => bindListeners(id, wanted)))
  const addresses = (name) => bindings.map((node) => node.find((listener) => listener.name === name).bound)
  const brokers = addresses('PLAINTEXT')
  const quorum = zooKeeperPort
    ? { zooKeeper: `${HOST}:${zooKeeperPort}` }
    : { voters: addresses('CONTROLLER').map((address, index) => `${ids[index]}@${address}`) }
  const newClusterId = () => randomBytes(16).toString('base64url')
  let clusterId = newClusterId()

  async function startNode(id, index) {
    const file = writeProperties(join(folder, `node-${id}.properties`), {
      ...serverProperties({ id, nodeCount, listeners: bindings[index], ...quorum }),
      'log.dirs': join(folder, `node-${id}`),
      ...properties,
    })
    if (!zooKeeperPort) {
      const format = ['kafka.tools.StorageTool', 'format', `--cluster-id=${clusterId}`, '-c', file, ...formatArgs]
      await runQuietly(java, javaArgs(QUICK_JVM, ...format))
    }
    const jvm = launch(`node-${id}`, javaArgs(jvmFlags, 'kafka.Kafka', file))
    const address = brokers[index]
    await waitForBrokers(address, ids, () => jvms.forEach((each) => each.throwIfExited()))
    return {
      id,
      address,
      kill: () => jvm.kill(),
      pause: () => jvm.pause(),
      resume: () => jvm.signal('SIGCONT'),
      /** Kills the node if it runs, starts it on the same data and ports, and waits until it serves. */
      async restart() {
        await jvm.kill()
        jvm.start()
        await waitForBrokers(address, [id], () => {
          // ZooKeeper refuses the id until the killed node's session has expired.
          if (zooKeeperPort && !jvm.running) jvm.start()
          jvm.throwIfExited()
        })
      },
    }
  }

  try {
    if (zooKeeperPort) {
      const file = writeProperties(join(folder, 'zookeeper.properties'), {
        dataDir: join(folder, 'zookeeper'),
        clientPort: zooKeeperPort,
        clientPortAddress: HOST,
        'admin.enableServer': false,
      })
      launch('zookeeper', javaArgs(QUICK_JVM, 'org.apache.zookeeper.server.ZooKeeperServerMain', file))
    }
    const cluster = {
      brokers,
      description: `Apache Kafka ${version} on Java`,
      listeners: Object.fromEntries(Object.keys(listeners ?? {}).map((name) => [name, addresses(name)])),
      nodes: await Promise.all(ids.map(startNode)),
      /** Starts every node again on an empty disk and the same ports, as the same cluster or, with `newId`, another. */
      async wipe({ newId = false } = {}) {
        if (zooKeeperPort) throw new Error(`Kafka ${version} keeps its state in ZooKeeper, and cannot be wiped here.`)
        await Promise.all(jvms.splice(0).map((jvm) => jvm.kill()))
        for (const id of ids) await rm(join(folder, `node-${id}`), { recursive: true, maxRetries: 10 })
        if (newId) clusterId = newClusterId()
        cluster.nodes = await Promise.all(ids.map(startNode))
      },
      stop,
    }
    return cluster
  } catch (error) {
    await stop()
    throw error
  }
}
