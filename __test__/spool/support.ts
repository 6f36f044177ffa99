// These tests use the built package, since the spool's thread runs a file of its own.
import ava, { type ExecutionContext } from 'ava'
import { isBuiltin } from 'node:module'
import { join } from 'node:path'
import { Kafka, logLevel } from 'kafkawire'
import { openSpool } from 'kafkawire/spool'
import { TestCluster } from 'kafkawire/testing'
import { temporaryFolder } from '../support/temporary-folder.js'

export function test(title: string, body: (t: ExecutionContext) => Promise<void>) {
  if (isBuiltin('node:sqlite')) ava.serial(title, body)
  else ava.serial.skip(`${title} (needs Node 22.13 or later)`, body)
}

export const MODES = { plain: {}, transactional: { transactionalId: 'shop-1' } }

/** A cluster, a place for a file, and ways to open it that leave nothing running. */
export async function setUp(t: ExecutionContext, topics: Record<string, number> = { orders: 1 }) {
  const path = join(temporaryFolder(t, {}), 'events.db')
  const cluster = await TestCluster.start({ topics })
  t.teardown(() => cluster.stop())
  const logs: { label: string; log: Record<string, unknown> }[] = []

  function createProducer(options = {}, { brokers } = cluster) {
    const kafka = new Kafka({
      brokers,
      logLevel: logLevel.WARN,
      logCreator: () => (entry) => void logs.push(entry),
      connectionTimeout: 10_000,
      retry: { initialRetryTime: 10, maxRetryTime: 20 },
    })
    const producer = kafka.producer({ retryBackoffMs: 10, ...options })
    t.teardown(() => producer.disconnect({ timeoutMs: 0 }))
    return producer
  }

  /** With a producer that is not connected, so that what is added stays in the file. */
  async function openOffline(producerOptions = {}, spoolOptions = {}, target = cluster) {
    const producer = createProducer(producerOptions, target)
    const spool = await openSpool(producer, { path, ...spoolOptions })
    t.teardown(() => spool.close({ timeoutMs: 0 }))
    return { producer, spool }
  }

  async function open(...args: Parameters<typeof openOffline>) {
    const opened = await openOffline(...args)
    await opened.producer.connect({ background: true })
    return opened
  }

  const values = (topic = 'orders', options = {}) => cluster.records(topic, options).map(({ value }) => String(value))
  return { cluster, path, logs, createProducer, open, openOffline, values }
}

export const numbers = (count: number, from = 0) => Array.from({ length: count }, (_, index) => String(from + index))

export const addAll = (spool, values: string[], fields = {}): Promise<string[]> =>
  Promise.all(values.map((value) => spool.add({ topic: 'orders', value, ...fields })))
