/** Makes numbered records, good and bad, and recognises them in a log. */
import type { LogRecord } from '../../../src-ts/testing/record-batch.js'
import { SeededRandom } from '../../support/virtual-random.js'
import type { Call, Entry, Flaw } from './ledger.js'
import { LARGE_REQUEST_BYTES } from './quirks.js'
import type { Scene } from './scene.js'

const noise = new SeededRandom(0)
/** Compresses to about half. */
const FILLER = Array.from({ length: 120_000 }, () => noise.int(0, 15).toString(16)).join('')
const DAY_MS = 86_400_000
/** A batch header, and a record's fields beside its value. */
export const OVERHEAD_BYTES = 61 + 110

export function idOf({ value, headers }: LogRecord): number {
  return idIn(value ?? headers[0]?.[1])
}

/** The same for a message, as a hook sees it. */
export function idOfMessage({ value, headers }: { value?: unknown; headers?: Record<string, unknown> }): number {
  return idIn(value ?? headers?.id)
}

function idIn(data: unknown): number {
  if (Array.isArray(data)) return idIn(data[0])
  const start = data instanceof Uint8Array ? String.fromCharCode(...data.subarray(0, 14)) : String(data)
  return Number.parseInt(start.startsWith('["') ? start.slice(2) : start)
}

export function isIntact(entry: Entry, record: LogRecord, hasOwnTime: boolean): boolean {
  return (
    (record.key?.toString() ?? null) === entry.key &&
    (record.value?.toString() ?? null) === entry.value &&
    record.headers.join() === [...entry.headers, ...entry.addedHeaders].join() &&
    (!hasOwnTime || entry.timestamp === undefined || record.timestamp === entry.timestamp)
  )
}

/** The size up to which neither the producer nor the broker may refuse or cut a batch. */
export function sizeLimit({ plan }: Scene, topic: string): number {
  const { bufferMemory, maxRequestSize = Infinity } = plan.options
  return Math.min(
    bufferMemory,
    maxRequestSize,
    plan.hangsUp ? LARGE_REQUEST_BYTES : Infinity,
    plan.cluster.topics[topic].maxMessageBytes,
  )
}

export function pickFlaw(scene: Scene, topic: string): Flaw {
  const { plan, random, world } = scene
  const { release } = world.cluster.behaviour
  const flaws: Flaw[] = ['invalid', 'no-partition']
  if (plan.valueSerializer === 'async') flaws.push('unserializable')
  if (plan.intercepts) flaws.push('unmaskable')
  // At `acks: 0` the broker's refusal closes a connection that others share.
  if (plan.calm && plan.load.acks.includes(0)) return random.pick(flaws)
  if (sizeLimit(scene, topic) < FILLER.length / 2) flaws.push('oversized', 'oversized')
  if (release >= 4) flaws.push('future')
  if (plan.cluster.topics[topic].compacted) flaws.push('keyless', 'keyless')
  return random.pick(flaws)
}

function filler(random: SeededRandom, size: number): string {
  if (size > FILLER.length) return FILLER.padEnd(size, FILLER)
  const from = random.int(0, FILLER.length - size)
  return FILLER.slice(from, from + size)
}

/** Without `sizeBytes`, a record that has no flaw fits every limit. */
export function addEntry(
  scene: Scene,
  call: Call,
  topic: string,
  { partition, flaw, sizeBytes }: { partition?: number; flaw?: Flaw; sizeBytes?: number },
): Entry {
  const { plan, random, ledger, world } = scene
  const id = ledger.entries.length
  const limit = sizeLimit(scene, topic)
  const wanted = random.int(0, plan.load.large ? random.pick([200, 6000, 15_000]) : random.pick([10, 10, 200]))
  const size = sizeBytes ?? (flaw === 'oversized' ? limit * 2 : Math.min(wanted, limit - OVERHEAD_BYTES - 50))
  const isTombstone = flaw === undefined && random.chance(0.05)
  const hasKey = flaw !== 'keyless' && (plan.cluster.topics[topic].compacted || random.chance(0.5))
  const nowMs = world.runtime.wallMs()
  const text = `${id}:${random.chance(0.1) ? 'é€' : ''}${filler(random, size)}`
  const entry: Entry = {
    id,
    call,
    topic,
    key: hasKey ? random.pick(['', 'k1', 'k2', 'ключ', 'k4']) : null,
    value: isTombstone ? null : plan.valueSerializer === 'json' ? `["${text}"]` : text,
    addedHeaders: new Map(),
    headers: isTombstone || plan.intercepts || random.chance(0.2) ? [['id', `${id}`]] : [],
    timestamp: flaw === 'future' ? nowMs + DAY_MS : random.chance(0.2) ? nowMs - random.int(0, DAY_MS) : undefined,
    partition: flaw === 'no-partition' ? 99 : partition,
    flaw,
    told: null,
  }
  ledger.entries.push(entry)
  call.entries.push(entry)
  call.mayFail ||= flaw !== undefined
  // A topic's first metadata is asked for under the retry policy, which a passing fault may outlast.
  call.mayFail ||=
    plan.hasPassingFaults &&
    scene.producer.cluster().partitionsForTopic(topic).length < plan.cluster.topics[topic].partitions
  return entry
}

/** What the application has to hand over for `value` to be stored. */
function dataOf({ plan, random }: Scene, value: string) {
  if (plan.valueSerializer === 'json') return JSON.parse(value)
  if (plan.valueSerializer === 'string') return value
  return plan.valueSerializer === 'bytes' || random.chance(0.3) ? Buffer.from(value) : value
}

/** A call captures its bytes and runs its serializers before it returns, so the owner may then reuse what it gave. */
export function reuse({ value }: { value: unknown }): void {
  if (Buffer.isBuffer(value) || Array.isArray(value)) value.fill('!')
}

export function messageOf(scene: Scene, { key, value, headers, timestamp, partition, flaw }: Entry) {
  return {
    key,
    value: flaw === 'invalid' ? (undefined as never) : value === null ? null : dataOf(scene, value),
    headers: headers.length > 0 ? Object.fromEntries(headers) : undefined,
    timestamp: timestamp?.toString(),
    partition,
  }
}
