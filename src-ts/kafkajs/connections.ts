/** Mends the connections of one KafkaJS 2.2.4 consumer or admin. */
import { withFetchLimit, type Exchange } from './fetch-limit.js'

interface RequestQueue {
  pending: unknown[]
  scheduleCheckPendingRequests(): void
}

interface ConnectionPool {
  pool: { requestQueue: RequestQueue }[]
  send(exchange: Exchange): Promise<unknown>
}

/** The part of KafkaJS's `Cluster` that makes every connection of one consumer or admin. */
export interface UpstreamCluster {
  connectionPoolBuilder: { build(destination?: unknown): Promise<ConnectionPool> }
}

/**
 * After each reply, a request queue sets a timer for the end of the broker's throttle, even with no throttle and nothing
 * queued. The delay is then negative, so Node fires the timer after a millisecond (and Node 24 warns), and the timer
 * sets itself again for as long as the connection lives.
 */
function stopIdlePolling(queue: RequestQueue): void {
  const schedule = queue.scheduleCheckPendingRequests.bind(queue)
  // KafkaJS calls this again whenever it queues a request, so an empty queue needs no timer.
  queue.scheduleCheckPendingRequests = () => void (queue.pending.length > 0 && schedule())
}

/** Patches instances and never a prototype: under pnpm, the application's own KafkaJS can be this very copy. */
export function mendConnections(cluster: UpstreamCluster): UpstreamCluster {
  const { build } = cluster.connectionPoolBuilder
  cluster.connectionPoolBuilder.build = async (destination) => {
    const connections = await build(destination)
    for (const { requestQueue } of connections.pool) stopIdlePolling(requestQueue)
    const send = connections.send.bind(connections)
    connections.send = (exchange) => send(withFetchLimit(exchange))
    return connections
  }
  return cluster
}
