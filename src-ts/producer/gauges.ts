/** Reads a session's parts for `health()` and `metrics()`. */
import { errorOf } from '../common/failure.js'
import type { Gauges } from '../telemetry/contract.js'
import type { Assembly } from './assembly.js'

export function gaugesOf(
  parts: Assembly,
  nowMs: number,
  session: Pick<Gauges, 'connected' | 'connecting' | 'isStalled'>,
): Gauges {
  const { blocks, memory, metadata, network, waiting, inFlight, senders, idempotentId, transactional } = parts
  const fatal = idempotentId.fatalFailure ?? transactional?.manager.id.fatalFailure ?? null
  return {
    ...session,
    core: blocks.store.core,
    fatalError: fatal && errorOf(fatal),
    clusterMismatch: network.otherCluster?.mismatch ?? null,
    bufferMemory: memory.bufferMemory,
    bufferedBytes: Math.min(memory.heldBytes, memory.bufferMemory),
    isBufferFull: memory.isBufferFull && senders.some(({ accumulator }) => accumulator.aboveBuffer.size > 0),
    lacksDeduplication: idempotentId.isDegraded,
    retrying: senders.some((sender) => sender.isRetrying),
    metadataAgeMs: metadata.brokers.size === 0 ? 0 : nowMs - metadata.updatedAtMs,
    brokers: network.brokerStates(),
    pacers: inFlight.pacers,
    get waitingCalls() {
      let count = 0
      for (const { accumulator } of memory.isBufferFull ? senders : []) {
        for (const { entries } of accumulator.aboveBuffer.items()) count += entries.length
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
