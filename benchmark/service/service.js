/**
 * One client's HTTP service, in a process that is kept for every setting of a cluster so that it warms up only once.
 *
 * A service gets the brokers, its topic, and the files of keys and values as arguments. It prints its port, and answers
 * each line of input with how many requests its producer has made. `/event` awaits the send of one record, and `/bare`
 * does nothing; both answer 204. It ends when its input closes, or at the first failed record.
 */
import { Topics } from '../topics.js'
import { LineProcess } from './line-process.js'

const PARTITIONS = 6

export class Service {
  #arrivals
  #topics
  #process
  #port
  #eventCount = 0

  /** `arrivals` is the process of arrivals/main.go. */
  constructor(arrivals) {
    this.#arrivals = arrivals
  }

  async start(client, cluster, pools) {
    this.#topics = new Topics(cluster, 1)
    await this.#topics.create(PARTITIONS)
    const job = [cluster.brokers.join(), this.#topics.names[0], pools.keys, pools.orders]
    this.#process = new LineProcess(client.label, client.command(job))
    this.#port = await this.#process.read()
  }

  /** Between runs the process is suspended, so that its timers, compiler and collector take nothing from another. */
  async run(path, { rate, leadInSeconds, seconds, seed }) {
    const offer = async (forSeconds) => {
      const figures = await this.#arrivals.ask(`${this.#port} ${path} ${rate} ${forSeconds} ${seed}`)
      if (path === '/event') this.#eventCount += figures.requests
      return figures
    }
    this.#process.signal('SIGCONT')
    await offer(leadInSeconds)
    const producesBefore = await this.#process.ask()
    const cpuBefore = this.#process.cpuSeconds()
    const { requests, ...figures } = await offer(seconds)
    const cpuSeconds = this.#process.cpuSeconds() - cpuBefore
    const produceCount = (await this.#process.ask()) - producesBefore
    this.#process.signal('SIGSTOP')
    return { ...figures, records: requests, cpuSeconds, recordsPerRequest: requests / produceCount }
  }

  /** Throws unless the brokers hold one record for each event that was answered. */
  async finish() {
    await this.#process.stop()
    await this.#topics.verify(this.#eventCount)
    await this.#topics.delete()
  }
}
