/** The order of a run: broker after broker, workload after workload, and in each the clients take turns. */
import { servedCluster, startCluster, startNullBroker } from './cluster.js'
import { Entry } from './entry.js'
import { startProxy } from './proxy.js'
import { describeResult } from './report/figures.js'
import { BROKER_WARMUP_SECONDS, choicesOf, warmupSecondsOf } from './timing.js'
import { BROKER_WARMUP } from './workloads.js'

/** Items with the same key, in the order in which each key first appears. */
function groupBy(items, keyOf) {
  const groups = new Map()
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item])
  return [...groups.values()]
}

export class Session {
  #startMs = performance.now()
  #doneCount = 0
  #options

  /** `workloads` name only clients that can run them. `onResults` gets each workload, its results and its cluster. */
  constructor(options) {
    this.#options = options
  }

  async run() {
    const { delays } = this.#options
    for (const sharing of groupBy(this.#options.workloads, ({ broker, brokerCount }) => broker + brokerCount)) {
      const cluster = sharing[0].broker === 'null' ? await startNullBroker(delays) : await this.warmCluster(sharing)
      try {
        for (const workload of sharing) await this.#runWorkload(cluster, workload)
      } finally {
        await cluster.stop()
      }
    }
  }

  /** A broker that is still being compiled takes a core from the first clients, so each path is used beforehand. */
  async warmCluster(workloads) {
    const { clients, pools, warmupSeconds } = this.#options
    const { brokerCount } = workloads[0]
    const served = brokerCount === 1 && servedCluster()
    if (served) {
      this.#say(`Using the served broker at ${served.brokers}`)
      return served
    }
    this.#say(`Starting ${brokerCount === 1 ? 'a broker' : `${brokerCount} brokers`}`)
    const cluster = await startCluster(brokerCount)
    const direct = workloads.filter(({ listener }) => listener !== 'proxy')
    const paths = groupBy(direct, ({ compression, listener }) => compression + listener)
    const steps = [
      [{ ...BROKER_WARMUP, clients: workloads[0].clients }, BROKER_WARMUP_SECONDS.requests],
      ...paths.map(([workload]) => [workload, BROKER_WARMUP_SECONDS.path]),
    ]
    for (const [workload, seconds] of steps) {
      this.#say(`Warming the broker up on ${workload.name}`)
      const entry = new Entry({ cluster, client: clients[workload.clients[0]], workload, pools })
      await entry.prepare(warmupSeconds ?? seconds)
      await entry.finish()
      if (entry.result.error) this.#say(entry.result.error)
    }
    return cluster
  }

  async #runWorkload(cluster, workload) {
    const { clients, workloads, onResults } = this.#options
    this.#say(`${++this.#doneCount}/${workloads.length} ${workload.name}, ${workload.broker} broker`)
    const proxy = workload.listener === 'proxy' ? await this.#startProxy(cluster, workload) : null
    const results = await this.#runRounds(cluster, workload).finally(() => proxy?.stop())
    for (const name of workload.clients) this.#say(`  ${clients[name].label}: ${describeResult(results[name])}`)
    onResults(workload, results, cluster)
  }

  async #runRounds(cluster, workload) {
    const { clients, pools, rounds, seconds } = this.#options
    const entries = []
    for (const client of workload.clients.map((name) => clients[name])) {
      const entry = new Entry({ cluster, client, workload, pools })
      await entry.prepare(warmupSecondsOf(client, workload, this.#options), choicesOf(client, workload, this.#options))
      entries.push(entry)
    }
    for (let round = 0; round < rounds; round++) {
      // Each round starts with another client, so that none is always first.
      for (const turn of entries.keys()) await entries[(round + turn) % entries.length].round(seconds)
    }
    await Promise.all(entries.map((entry) => entry.finish()))
    return Object.fromEntries(workload.clients.map((name, index) => [name, entries[index].result]))
  }

  #startProxy({ listeners, proxyPort }, { roundTripMs }) {
    return startProxy({ port: proxyPort, targetPort: Number(listeners.PROXIED[0].split(':')[1]), roundTripMs })
  }

  #say(text) {
    const clock = new Date(performance.now() - this.#startMs).toISOString().slice(14, 19)
    console.error(`${clock} ${text}`)
  }
}
