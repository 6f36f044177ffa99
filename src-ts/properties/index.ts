/** `fromProperties`: another client's settings as kafkawire's. Every key is translated, listed as ignored, or refused. */
import type { KafkaConfig, WireProducerConfig } from '../../index.js'
import { readClient } from './client.js'
import { detectDialect } from './dialect.js'
import { judgeLeftovers } from './leftovers.js'
import { readProducer } from './producer.js'
import { refuse, Source, type Dialect, type Entry } from './source.js'
import { fromSpring } from './spring.js'
import { decode, keysIn, parseText } from './text.js'

type Settings = Readonly<Record<string, unknown>>

/** How Kafka Connect and others set a producer apart from the rest of a file. */
const PRODUCER_PREFIX = /^producer\.(override\.)?/i

function textOrEntries(input: unknown): string | Entry[] {
  if (ArrayBuffer.isView(input)) return textOrEntries(decode(input))
  if (typeof input === 'string') {
    if (/^[^\s=]*\.(properties|conf|config|cfg|txt)$/.test(input)) refuse("pass the file's content, not its path")
    return input
  }
  const kind = Object.prototype.toString.call(input)
  if (kind !== '[object Object]' && kind !== '[object Map]') {
    refuse(`the settings must be text, a Buffer or an object, not ${kind.slice(8, -1)}`)
  }
  const pairs = kind === '[object Map]' ? [...(input as Map<unknown, unknown>)] : Object.entries(input as object)
  return pairs
    .filter(([, value]) => value !== undefined && value !== null)
    .map(([key, value]) => ({ key: String(key).trim(), value }))
}

/** The Java producer itself reads only the bare key, so that one wins. */
function withoutProducerPrefix(entries: readonly Entry[]): Entry[] {
  const keys = new Set(entries.map(({ key }) => key.toLowerCase()))
  return entries.map((entry) => {
    const key = entry.key.replace(PRODUCER_PREFIX, '')
    return keys.has(key.toLowerCase()) ? entry : { writtenAs: entry.key, ...entry, key }
  })
}

/** An override takes the place of a key, by Java's name for the key or as it is written. Null only removes the key. */
function overridden(entries: readonly Entry[], overrides: Settings): Entry[] {
  const names = new Set(Object.keys(overrides).filter((name) => overrides[name] !== undefined))
  const kept = entries.filter(({ key }) => !names.has(key))
  const translated = withoutProducerPrefix(fromSpring(kept)).filter(({ key }) => !names.has(key))
  return [...translated, ...withoutProducerPrefix(fromSpring(textOrEntries(overrides) as Entry[]))]
}

export function fromProperties(
  input: string | Uint8Array | Settings,
  options?: { dialect?: Dialect; overrides?: Settings },
): { client: KafkaConfig; producer: WireProducerConfig; ignored: string[] } {
  if (typeof (options ?? {}) !== 'object') refuse("the second argument must be an object, such as { dialect: 'java' }")
  const overrides = options?.overrides ?? {}
  if (Object.prototype.toString.call(overrides) !== '[object Object]') refuse('overrides must be a plain object')
  const given = textOrEntries(input)
  const keys = typeof given === 'string' ? keysIn(given) : given.map(({ key }) => key)
  if (keys.length === 0) refuse('there are no settings')
  const dialect = options?.dialect ?? detectDialect(keys)
  if (dialect !== 'java' && dialect !== 'librdkafka') refuse("dialect must be 'java' or 'librdkafka'")

  const entries = typeof given === 'string' ? parseText(given, dialect) : given
  const source = new Source(overridden(entries, overrides), dialect)
  const client = readClient(source)
  const producer = readProducer(source)
  return { client, producer, ignored: judgeLeftovers(source, client) }
}
