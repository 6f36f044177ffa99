/** What a probe is handed: the build under test, the controls of its cluster, and the way to report. */
import { once } from 'node:events'
import { createRequire } from 'node:module'
import { join } from 'node:path'

export class Lab {
  /** The folder of the build under test. */
  checkout
  #brokers
  #require
  /** So that no producer is collected before its memory has been weighed. */
  #producers = []

  constructor({ checkout, brokers }) {
    this.checkout = checkout
    this.#brokers = brokers
    this.#require = createRequire(join(checkout, 'package.json'))
  }

  /** The exports of the build under test, loaded on first use. */
  get library() {
    return this.load('kafkawire')
  }

  /** Any package, as that build finds it. */
  load = (name) => this.#require(name)

  /** Resolves to a connected producer that logs nothing. */
  async connect(options = {}, clientOptions = {}) {
    const { Kafka, Partitioners, logLevel } = this.library
    const kafka = new Kafka({ brokers: this.#brokers, logLevel: logLevel.NOTHING, ...clientOptions })
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options })
    this.#producers.push(producer)
    await producer.connect()
    return producer
  }

  /** Each order is a method of the cluster and its arguments, such as `['stopBroker', 1]`. */
  async order(...orders) {
    process.send({ orders })
    await once(process, 'message')
  }

  /** Figures that were reported still count if the process dies later. */
  report(figures) {
    return new Promise((resolve) => process.send({ figures }, resolve))
  }
}
