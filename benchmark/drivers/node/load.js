/** Offers records to a Node client. Keys and values are made beforehand; message objects are fresh for each call. */
import { readFileSync } from 'node:fs'

/** Decodes each line by itself: `split` would give slices of one string, which cost more to write than flat ones. */
export function readPool(path, asBuffers) {
  const bytes = readFileSync(path)
  const pool = []
  for (let start = 0, end; (end = bytes.indexOf('\n', start)) !== -1; start = end + 1) {
    pool.push(asBuffers ? bytes.subarray(start, end) : bytes.toString('utf8', start, end))
  }
  return pool
}

export class Load {
  ackedCount = 0
  /** An adapter's result. The driver replaces it to change the linger. */
  client = null
  #sentCount = 0
  #callCount = 0
  #isRunning = false
  #job
  #keys
  #values

  constructor(job) {
    this.#job = job
    this.#keys = job.keysFile ? readPool(job.keysFile, job.buffers) : [undefined]
    this.#values = readPool(job.valuesFile, job.buffers)
  }

  /** Keeps the job's calls open for that long, and resolves at the last answer. */
  async saturate(seconds) {
    this.#isRunning = true
    setTimeout(() => (this.#isRunning = false), seconds * 1000)
    const lane = this.#job.api === 'write' ? () => this.#writeLane() : () => this.#sendLane()
    await Promise.all(Array.from({ length: this.#job.openCalls }, lane))
  }

  /** Offers the job's rate whatever the client does, and gives each call's milliseconds from due to acknowledged. */
  pace(seconds) {
    const { rate, perCall } = this.#job
    const intervalMs = (1000 * perCall) / rate
    const latenciesMs = new Float64Array(Math.ceil((seconds * 1000) / intervalMs))
    const startMs = performance.now()
    let started = 0
    let finished = 0
    return new Promise((resolve, reject) => {
      const timer = setInterval(() => {
        const due = Math.min(latenciesMs.length, (performance.now() - startMs) / intervalMs)
        while (started < due) {
          const call = started++
          this.#send().then(() => {
            latenciesMs[call] = performance.now() - startMs - call * intervalMs
            this.ackedCount += perCall
            if (++finished === latenciesMs.length) resolve(latenciesMs)
          }, reject)
        }
        if (started === latenciesMs.length) clearInterval(timer)
      }, 1)
    })
  }

  async #sendLane() {
    while (this.#isRunning) {
      await this.#send()
      this.ackedCount += this.#job.perCall
    }
  }

  #writeLane() {
    const { producer } = this.client
    const keys = this.#keys
    const values = this.#values
    return new Promise((resolve, reject) => {
      const write = () => {
        if (!this.#isRunning) return resolve()
        const i = this.#sentCount++
        const topic = this.#nextTopic()
        producer.write({ topic, key: keys[i & (keys.length - 1)], value: values[i & (values.length - 1)] }, written)
      }
      const written = (error) => {
        if (error) return reject(error)
        this.ackedCount++
        write()
      }
      write()
    })
  }

  #send() {
    const { perCall, headers } = this.#job
    const { message, send } = this.client
    const keys = this.#keys
    const values = this.#values
    const topic = this.#nextTopic()
    const messages = new Array(perCall)
    for (let slot = 0, i = this.#sentCount; slot < perCall; slot++, i++) {
      const key = keys[i & (keys.length - 1)]
      messages[slot] = message(topic, key, values[i & (values.length - 1)], headers && { ...headers })
    }
    this.#sentCount += perCall
    return send(topic, messages)
  }

  #nextTopic() {
    const { topics } = this.#job
    return topics[this.#callCount++ % topics.length]
  }
}
