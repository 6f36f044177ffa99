/** The order of a run on one cluster: every service is warmed up, and then in each setting they take turns. */
import { join } from 'node:path'
import { startCluster, startNullBroker } from '../cluster.js'
import { CACHE } from '../paths.js'
import { LineProcess } from './line-process.js'
import { Service } from './service.js'

export const ARRIVALS = join(CACHE, 'arrivals')

const WARMUP_RATE = 5000
/** Offered and not measured before each round, in which a process wakes up and a queue builds. */
const LEAD_IN_SECONDS = 0.3
/** Before a setting's first round, since a producer that adapts has last met another broker. */
const FIRST_LEAD_IN_SECONDS = 1
/** Three JVMs compile the path of a request for about this long, and take the cores meanwhile. */
const KAFKA_WARMUP_SECONDS = 25

/** `settings` all have the same `broker`. `onResults` gets each, with every client's result. */
export async function runOnCluster(settings, { clients, pools, onResults, ...options }) {
  const isReal = settings[0].broker === 'kafka'
  console.error(`Starting ${isReal ? 'three brokers' : 'the null broker'}`)
  const cluster = await (isReal ? startCluster(3) : startNullBroker())
  const arrivals = new LineProcess('The generator of arrivals', [ARRIVALS])
  try {
    const names = [...new Set(settings.flatMap((setting) => setting.clients))]
    const usualSeconds = names.reduce((sum, name) => sum + clients[name].warmupSeconds, 0)
    const stretch = isReal ? Math.max(1, KAFKA_WARMUP_SECONDS / usualSeconds) : 1
    const services = {}
    for (const name of names) {
      console.error(`Warming up ${name}`)
      const service = (services[name] = new Service(arrivals))
      const seconds = options.warmupSeconds ?? stretch * clients[name].warmupSeconds
      await service.start(clients[name], cluster, pools)
      await service.run('/bare', { rate: WARMUP_RATE, leadInSeconds: 0.1, seconds: seconds / 8, seed: 0 })
      await service.run('/event', { rate: WARMUP_RATE, leadInSeconds: 0.1, seconds, seed: 0 })
    }
    const measured = []
    for (const setting of settings) {
      console.error(`Measuring ${setting.name}`)
      cluster.setDelays?.(setting)
      measured.push([setting, await runRounds(setting, services, { clients, ...options })])
    }
    cluster.setDelays?.({})
    await Promise.all(Object.values(services).map((service) => service.finish()))
    for (const [setting, results] of measured) onResults(setting, results, cluster)
  } finally {
    await Promise.all([arrivals.stop(), cluster.stop()])
  }
}

async function runRounds({ rate, clients: names }, services, { clients, rounds, seconds }) {
  const results = Object.fromEntries(names.map((name) => [name, { rounds: [] }]))
  for (let round = 0; round < rounds; round++) {
    const leadInSeconds = Math.min(round === 0 ? FIRST_LEAD_IN_SECONDS : LEAD_IN_SECONDS, seconds)
    const bareMicros = {}
    // Each round starts with another client, so that none is always first. All get the same arrivals in it.
    for (const turn of names.keys()) {
      const name = names[(round + turn) % names.length]
      const load = { rate, leadInSeconds, seconds, seed: round + 1 }
      const micros = ({ cpuSeconds, records }) => (1e6 * cpuSeconds) / records
      const figures = await services[name].run('/event', load)
      const bare = () => services[name].run('/bare', { ...load, leadInSeconds: 0.1, seconds: seconds / 2 })
      const withoutKafka = (bareMicros[clients[name].server] ??= micros(await bare()))
      results[name].rounds.push({ ...figures, bareMicros: withoutKafka, addedMicros: micros(figures) - withoutKafka })
    }
  }
  return results
}
