/** Reads a session's parts for `health()` and `metrics()`. */
import { errorOf } from '../common/failure.js'
import type { Gauges } from '../telemetry/contract.js'
import type { Assembly } from './assembly.js'

export function gaugesOf(parts: Assembly, nowMs: number, connected: boolean, isStalled: boolean): Gauges {
  const { pool, metadata, network, waiting, senders, idempotentId, transactional } = parts
  const fatal = idempotentId.fatalFailure ?? transactional?.manager.id.fatalFailure ?? null
  return {
    connected,
    isStalled,
    core: pool.store.core,
    fatalError: fatal && errorOf(fatal),
    clusterMismatch: network.otherCluster?.mismatch ?? null,
    bufferMemory: pool.buffer.limitBytes,
    bufferedBytes: Math.min(pool.buffer.usedBytes, Math.max(pool.buffer.limitBytes, pool.buffer.recordBytes)),
    isBufferFull: senders.some(({ accumulator }) => accumulator.blocked.size > 0),
    lacksDeduplication: idempotentId.isDegraded,
    retrying: senders.some((sender) => sender.isRetrying),
    metadataAgeMs: metadata.brokers.size === 0 ? 0 : nowMs - metadata.updatedAtMs,
    brokers: network.brokerStates(),
    get waitingCalls() {
      let count = 0
      for (const { accumulator } of senders) {
        for (const queue of accumulator.blocked) {
          for (let batch = queue.firstBlocked; batch !== null; batch = batch.next) count += batch.entries.length
        }
      }
      return count
    },
    get oldestRecordAgeMs() {
      let oldestMs = waiting.oldest?.sinceMs ?? nowMs
      for (const { accumulator } of senders) {
        for (const { first } of accumulator.active) oldestMs = Math.min(oldestMs, first?.calledAtMs ?? nowMs)
      }
      return Math.round(nowMs - oldestMs)
    },
  }
}
