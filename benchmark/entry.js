/** One client's entry in one workload: its process, its topics and its figures, checked against the broker's count. */
import { HOST } from '../tools/kafka/server-properties.mjs'
import { Driver } from './driver.js'
import { HEADERS } from './records.js'
import { summarize } from './report/figures.js'
import { LEAD_IN_SECONDS, SLICE_SECONDS, TRIAL_PAIRS, TRIAL_SECONDS } from './timing.js'
import { Topics } from './topics.js'

/** A JIT compiler is done after this many slices in a row at under this share: a compilation counts when it ends. */
const QUIET_SLICES = 6
const QUIET_SHARE = 0.05

/** What a driver is told: the workload, where to send it, and where the records are. */
export function describeJob({ cluster, workload, pools }, topics) {
  const { name: _name, title: _title, clients: _clients, ...shape } = workload
  const addresses = { plain: cluster.brokers, tls: cluster.listeners?.TLS, proxy: [`${HOST}:${cluster.proxyPort}`] }
  return {
    ...shape,
    topics,
    brokers: addresses[workload.listener],
    caFile: workload.listener === 'tls' ? cluster.caFile : undefined,
    keysFile: workload.keyed ? pools.keys : undefined,
    valuesFile: pools[workload.values],
    headers: workload.headers ? HEADERS : undefined,
  }
}

export class Entry {
  /** `rounds` has each round's figures. After an `error` the remaining steps do nothing, and no figure counts. */
  result = { rounds: [] }
  #setting
  #topics
  #driver

  /** `setting` holds `cluster`, `client`, `workload` and `pools`. */
  constructor(setting) {
    this.#setting = setting
    this.#topics = new Topics(setting.cluster, setting.workload.topicCount)
  }

  /** Starts the client, warms it up, and settles on the best of `choices`, which lists values for each setting. */
  async prepare(warmupSeconds, choices = { threads: [0], lingerMs: [0] }) {
    const { client, workload } = this.#setting
    await this.#topics.create(workload.partitions)
    this.#driver = new Driver(client.command(describeJob(this.#setting, this.#topics.names)))
    this.result.tuning = { threads: choices.threads[0], lingerMs: choices.lingerMs[0] }
    await this.#step(async () => {
      await this.#warmUp(warmupSeconds)
      // A trial makes a new producer, over which a compiler throws some of its work away.
      if (await this.#tune(choices)) await this.#warmUp(warmupSeconds / 2)
    })
  }

  round(seconds) {
    return this.#step(async () => this.result.rounds.push(await this.#measure(seconds, this.result.tuning)))
  }

  async finish() {
    const { client, workload } = this.#setting
    await this.#driver.stop()
    await this.#step(async () => {
      // A transaction's marker takes an offset too.
      const offsetsPerRecord = workload.feature === 'transaction' ? 2 : 1
      await this.#topics.verify(client.storesNothing ? 0 : offsetsPerRecord * this.#driver.totalRecords)
      this.result.storedBytes = await this.#topics.storedBytesPerRecord()
    })
    await this.#topics.delete()
  }

  async #step(action) {
    if (this.result.error) return
    await action().catch((error) => (this.result.error = error.message))
  }

  /** Only the JVM reports its compiler's time, and so can be done early. */
  async #warmUp(limitSeconds) {
    let quietSlices = 0
    for (let left = limitSeconds; left > 0 && quietSlices < QUIET_SLICES;) {
      const slice = Math.min(left, SLICE_SECONDS)
      const { seconds, jitSeconds = Infinity } = await this.#driver.run(slice, this.result.tuning)
      // A slow client takes longer than the slice to answer its open calls, and that warms it up too.
      left -= Math.max(slice, seconds)
      quietSlices = jitSeconds < QUIET_SHARE * seconds ? quietSlices + 1 : 0
    }
  }

  /**
   * Changes one setting at a time, and keeps a change that raises the rate or, at a fixed rate, lowers the p99, in the
   * median of a few paired trials. Returns whether there was anything to try.
   */
  async #tune(choices) {
    const changes = Object.entries(choices).flatMap(([name, [, ...others]]) =>
      others.map((value) => ({ [name]: value })),
    )
    const score = async (tuning) => {
      const { records, seconds, p99Ms } = await this.#measure(TRIAL_SECONDS, tuning)
      return p99Ms === undefined ? records / seconds : -p99Ms
    }
    for (const change of changes) {
      const tuning = { ...this.result.tuning, ...change }
      const gains = []
      while (gains.length < TRIAL_PAIRS) gains.push((await score(tuning)) - (await score(this.result.tuning)))
      if (summarize(gains).median > 0) this.result.tuning = tuning
    }
    return changes.length > 0
  }

  async #measure(seconds, tuning) {
    await this.#driver.run(LEAD_IN_SECONDS, tuning)
    return this.#driver.run(seconds, tuning)
  }
}
