/** Judges from a producer's gauges whether it can take records. */
import type { ProducerHealth } from '../../index.js'
import type { Gauges } from './contract.js'

export function judge(gauges: Gauges): Pick<ProducerHealth, 'status' | 'reasons'> {
  if (!gauges.connected) return { status: 'closed', reasons: ['not-connected'] }

  const down: string[] = []
  if (gauges.connecting) down.push('connecting')
  if (gauges.fatalError !== null) down.push('fenced')
  if (gauges.clusterMismatch) down.push('other-cluster')
  const { brokers } = gauges
  const isCutOff = brokers.length > 0 && brokers.every(({ state }) => state === 'unreachable')
  if (isCutOff && brokers.some(({ hasLoginFailed }) => !hasLoginFailed)) down.push('brokers-unreachable')
  const degraded: string[] = []
  // A broker that nothing waits for is not dialled again, so its last login says nothing of the present.
  if ((isCutOff || gauges.retrying) && brokers.some(({ hasLoginFailed }) => hasLoginFailed)) {
    degraded.push('authentication-failed')
  }
  if (gauges.retrying) degraded.push('retrying')
  if (gauges.isBufferFull) degraded.push('buffer-full')
  if (gauges.isStalled) degraded.push('stalled')
  if (gauges.lacksDeduplication) degraded.push('not-deduplicated')

  if (isCutOff || down.length > 0) return { status: 'down', reasons: [...down, ...degraded] }
  return { status: degraded.length > 0 ? 'degraded' : 'ok', reasons: degraded }
}

export function healthOf(gauges: Gauges): ProducerHealth {
  return {
    ...judge(gauges),
    ...(gauges.clusterMismatch && { clusterMismatch: gauges.clusterMismatch }),
    ...(gauges.connecting && { connectError: gauges.connecting }),
    core: gauges.core,
    bufferedBytes: gauges.bufferedBytes,
    oldestRecordAgeMs: gauges.oldestRecordAgeMs,
    brokers: gauges.brokers.map(({ nodeId, host, port, state, inFlight }) => ({ nodeId, host, port, state, inFlight })),
  }
}
