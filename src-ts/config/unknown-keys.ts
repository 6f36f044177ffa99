/** Unknown producer options are ignored, as in KafkaJS. This says so when one looks as if it was meant to work. */
import type { Logger, WireProducerConfig } from '../../index.js'

const KNOWN = Object.keys({
  createPartitioner: 0,
  retry: 0,
  metadataMaxAge: 0,
  allowAutoTopicCreation: 0,
  idempotent: 0,
  transactionalId: 0,
  transactionTimeout: 0,
  maxInFlightRequests: 0,
  clusterId: 0,
  lingerMs: 0,
  batchSize: 0,
  bufferMemory: 0,
  maxBlockMs: 0,
  maxWaitingBytes: 0,
  deliveryTimeoutMs: 0,
  deliveryRetries: 0,
  maxRequestSize: 0,
  sendDefaults: 0,
  compressionLevel: 0,
  core: 0,
  metadataMaxIdleMs: 0,
  retryBackoffMs: 0,
  connectionsMaxIdleMs: 0,
  keySerializer: 0,
  valueSerializer: 0,
  interceptors: 0,
} satisfies Record<keyof WireProducerConfig, 0>)

const MAX_EDITS = 2

/** Whether at most `edits` insertions, deletions or replacements turn one into the other. */
function isWithin(edits: number, a: string, b: string): boolean {
  if (Math.abs(a.length - b.length) > edits) return false
  let same = 0
  while (same < a.length && a[same] === b[same]) same++
  if (same === a.length || same === b.length) return true
  return (
    edits > 0 &&
    (isWithin(edits - 1, a.slice(same + 1), b.slice(same + 1)) ||
      isWithin(edits - 1, a.slice(same + 1), b.slice(same)) ||
      isWithin(edits - 1, a.slice(same), b.slice(same + 1)))
  )
}

function adviceFor(key: string): string | undefined {
  if (key === 'acks' || key === 'compression') return `set it on each send, or as "sendDefaults.${key}"`
  const plain = key.toLowerCase().replace(/[._-]/g, '')
  const close = KNOWN.find((name) => isWithin(MAX_EDITS, plain, name.toLowerCase()))
  return close && `did you mean "${close}"?`
}

export function warnOfUnknownKeys(config: object, logger: Logger): void {
  const notes = Object.keys(config).flatMap((key) => {
    const advice = KNOWN.includes(key) ? undefined : adviceFor(key)
    return advice === undefined ? [] : [`"${key}" (${advice})`]
  })
  if (notes.length > 0) logger.warn(`Ignoring unknown producer options: ${notes.join(', ')}`)
}
