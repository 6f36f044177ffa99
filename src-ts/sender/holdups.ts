/** Says what a batch is waiting for, for an abort, a timeout or a warning. */
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import { holdup, type Holdup } from '../common/failure.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { Network } from '../network/contract.js'

/** The stages that the sender itself knows of. The others follow from the leader and its connection. */
export type OwnStage = 'memory' | 'compression' | 'paced' | null

export function holdupOf(
  batch: ProducerBatch,
  ownStage: OwnStage,
  metadata: ProducerMetadata,
  network: Network,
  nowMs: number,
): Holdup {
  const { queue } = batch
  const subject = `The batch for ${queue}`
  const leader = metadata.brokers.get(queue.leader?.leader ?? -1)
  const address = leader && `${leader.host}:${leader.port}`
  const broker = leader ? `broker ${leader.nodeId} (${address})` : 'the partition to have a leader'

  if (network.otherCluster !== null && !batch.isInFlight) {
    const held = holdup('connection', subject, broker, address)
    return { ...held, text: `${held.text}. ${network.otherCluster.text}` }
  }
  if (ownStage === 'memory') return holdup('memory', subject, `memory, and then for ${broker}`, address)
  if (ownStage === 'compression')
    return holdup('compression', subject, `its compression, and then for ${broker}`, address)
  if (leader === undefined) return holdup('metadata', subject, broker)
  if (network.throttledUntilMs(leader.nodeId) > nowMs) return holdup('throttled', subject, broker, address)
  if (ownStage === 'paced') return holdup('paced', subject, `its turn at ${broker}, which owes a reply`, address)
  const link = network.brokerStates().find(({ nodeId }) => nodeId === leader.nodeId)
  // Behind a request that gets no answer, the batch is as good as in flight itself.
  if (batch.isInFlight || (link?.state === 'ready' && link.inFlight > 0))
    return holdup('in-flight', subject, broker, address)
  if (link?.hasLoginFailed) return holdup('authentication', subject, `a login to ${broker}, after one failed`, address)
  return holdup(link?.state === 'ready' ? 'queued' : 'connection', subject, broker, address)
}
