/** The partitions that a keyless record may go to. Rack and health are preferences: neither leaves a record nowhere. */
import type { BuiltInOptions, TopicLoad } from './built-in.js'

function preferring(partitions: readonly number[], isPreferred: (partition: number) => boolean): readonly number[] {
  const preferred = partitions.filter(isPreferred)
  return preferred.length > 0 ? preferred : partitions
}

/** Empty only while no partition has a leader. It takes a pass over the partitions, so it is not for every record. */
export function candidatesOf(topic: TopicLoad, { keyless, nowMs, rackOf }: BuiltInOptions): readonly number[] {
  let partitions = topic.available
  // Health first: a working broker in another rack is better than a stalled one in this rack.
  if (keyless.stalledAfterMs !== Infinity) {
    const cutOffMs = nowMs() - keyless.stalledAfterMs
    partitions = preferring(partitions, (partition) => topic.waitingSinceMs(partition) >= cutOffMs)
  }
  if (keyless.rack === null) return partitions
  return preferring(partitions, (partition) => rackOf(topic.leaderOf(partition)) === keyless.rack)
}
