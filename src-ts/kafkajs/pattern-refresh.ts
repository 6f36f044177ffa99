/**
 * Subscribes a running consumer to the new topics that match its patterns. KafkaJS takes a subscription only while it is
 * stopped, so each find stops the consumer and runs it again.
 */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Consumer, ConsumerRunConfig, Kafka } from 'kafkajs-upstream'
import { messageOf } from '../common/errors.js'
import { startAtTimes } from './start-times.js'

interface Subscription {
  topics: string[]
  fromBeginning: boolean | undefined
  /** When the application subscribed, on the clock of record timestamps. */
  sinceMs: number
}

/** Enough to get past two seed brokers that are down. More would keep the process alive after a `disconnect`. */
const ADMIN_RETRIES = 2

/** Unlike `test`, `search` keeps no state in a pattern with the `g` flag. */
const matching = (topics: string[], pattern: RegExp) => topics.filter((topic) => topic.search(pattern) >= 0)

class PatternRefresh {
  /** KafkaJS's own methods. */
  readonly #consumer: Consumer
  readonly #client: Kafka
  readonly #intervalMs: number
  readonly #patterns: ({ pattern: RegExp } & Omit<Subscription, 'topics'>)[] = []
  /** Each topic, with the time of its subscription. */
  readonly #subscribed = new Map<string, number>()
  /**
   * From the first restart on, a partition without a committed offset starts at that time. KafkaJS would start at its
   * end, and skip what a new topic got before it was found, and what any other got during the restart.
   */
  #hasRestarted = false
  /** From the application's `run` to its `stop` or `disconnect`, or to a crash that KafkaJS does not recover from. */
  #run: { config: ConsumerRunConfig | undefined; timer: NodeJS.Timeout } | null = null
  /** KafkaJS's `stop` does not stop a consumer that is still joining, or restarting after a crash. */
  #hasJoined = false
  #disconnectCount = 0
  #isLooking = false
  #restarted: Promise<void> = Promise.resolve()
  #restartEnded = (): void => {}

  constructor(consumer: Consumer, cluster: unknown, client: Kafka, intervalMs: number) {
    this.#consumer = { ...consumer }
    this.#client = client
    this.#intervalMs = intervalMs
    startAtTimes(cluster, (topic) => (this.#hasRestarted ? this.#subscribed.get(topic) : undefined))
    const { events } = consumer
    consumer.on(events.GROUP_JOIN, () => void (this.#hasJoined = true))
    consumer.on(events.STOP, () => void (this.#hasJoined = false))
    consumer.on(events.DISCONNECT, () => {
      this.#disconnectCount++
      // A `run` that crashes goes on to await the application's `restartOnFailure`, which may await `disconnect`.
      this.#restartEnded()
    })
    consumer.on(events.CRASH, ({ payload }) => void (payload.restart || this.#endRun()))
  }

  /** KafkaJS does not say which topics a pattern matched, so patterns are expanded here. */
  async subscribe(given: Parameters<Consumer['subscribe']>[0]): Promise<void> {
    const {
      topic,
      topics: asked = [topic],
      fromBeginning,
    } = given as { topic: string | RegExp; topics?: (string | RegExp)[]; fromBeginning?: boolean }
    if (!Array.isArray(asked) || asked.includes(undefined as never)) return this.#consumer.subscribe(given)
    const sinceMs = Date.now()
    const patterns = asked.filter((one) => one instanceof RegExp)
    const existing = patterns.length > 0 ? await this.#listTopics() : []
    const topics = asked.flatMap((one) => (one instanceof RegExp ? matching(existing, one) : [one]))
    await this.#add({ topics, fromBeginning, sinceMs })
    this.#patterns.push(...patterns.map((pattern) => ({ pattern, fromBeginning, sinceMs })))
  }

  run(config?: ConsumerRunConfig): Promise<void> {
    this.#run ??= { config, timer: setInterval(() => void this.#look(), this.#intervalMs).unref() }
    return this.#consumer.run(config)
  }

  async end(method: 'stop' | 'disconnect'): Promise<void> {
    this.#endRun()
    await this.#restarted
    return this.#consumer[method]()
  }

  /** A restart forgets what is paused, and a handler's `pause()` has given out a `resume` that could not outlast one. */
  get #mayRestart(): boolean {
    return this.#run !== null && this.#hasJoined && this.#consumer.paused().length === 0
  }

  #endRun(): void {
    clearInterval(this.#run?.timer)
    this.#run = null
  }

  async #add(subscription: Subscription): Promise<void> {
    await this.#consumer.subscribe(subscription)
    for (const topic of subscription.topics) this.#subscribed.set(topic, subscription.sinceMs)
  }

  /** Each look has a connection of its own, so none is left to close when the consumer ends. */
  async #listTopics(): Promise<string[]> {
    const admin = this.#client.admin({ retry: { retries: ADMIN_RETRIES } })
    try {
      await admin.connect()
      return await admin.listTopics()
    } finally {
      await admin.disconnect()
    }
  }

  async #look(): Promise<void> {
    if (this.#isLooking || !this.#mayRestart || this.#patterns.length === 0) return
    this.#isLooking = true
    try {
      const unknown = (await this.#listTopics()).filter((topic) => !this.#subscribed.has(topic))
      const found = this.#patterns
        .map(({ pattern, ...start }) => ({ topics: matching(unknown, pattern), ...start }))
        .filter(({ topics }) => topics.length > 0)
      if (found.length === 0 || !this.#mayRestart) return
      this.#restarted = new Promise((resolve) => (this.#restartEnded = resolve))
      await this.#restartWith(found)
    } catch (error) {
      const extra = { error: messageOf(error), retryTime: this.#intervalMs }
      this.#consumer.logger().warn('Could not subscribe to the new topics of a pattern, and will try again', extra)
    } finally {
      this.#isLooking = false
      this.#restartEnded()
    }
  }

  async #restartWith(found: Subscription[]): Promise<void> {
    const consumer = this.#consumer
    const [run, disconnectCount] = [this.#run, this.#disconnectCount]
    consumer.logger().info('Restarting to subscribe to new topics', { topics: found.flatMap(({ topics }) => topics) })
    this.#hasRestarted = true
    await consumer.stop()
    // A handler can crash the consumer while it stops. KafkaJS then disconnects, and sees to any restart by itself.
    await nextTurn()
    if (this.#disconnectCount !== disconnectCount) return
    try {
      for (const subscription of found) await this.#add(subscription)
    } finally {
      if (run !== null && run === this.#run) await consumer.run(run.config)
    }
  }
}

export function refreshPatterns(consumer: Consumer, cluster: unknown, client: Kafka, intervalMs: number): void {
  const refresh = new PatternRefresh(consumer, cluster, client, intervalMs)
  consumer.subscribe = (subscription) => refresh.subscribe(subscription)
  consumer.run = (config) => refresh.run(config)
  consumer.stop = () => refresh.end('stop')
  consumer.disconnect = () => refresh.end('disconnect')
}
