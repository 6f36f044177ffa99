// Harms one node of a real cluster at a time, and waits for the cluster to heal.
import { setTimeout as sleep } from 'node:timers/promises'
import { waitFor } from '../kafka/topics.mjs'

export const CAN_PAUSE = process.platform !== 'win32'

/** It has one partition here, whose leader coordinates every transaction. */
const TRANSACTION_LOG = '__transaction_state'

/** Resolves, once every replica is in sync, to the node ids of the coordinator and of the busiest leader. */
export function waitUntilHealed(kafka, topics) {
  return waitFor(kafka, 'every replica to be in sync', async (admin) => {
    const metadata = await admin.fetchTopicMetadata({ topics: [...topics, TRANSACTION_LOG] })
    const partitions = metadata.topics.flatMap((topic) => topic.partitions.map((each) => ({ ...each, of: topic.name })))
    if (partitions.some(({ isr, replicas }) => isr.length < replicas.length)) return undefined
    const led = (id) => partitions.filter(({ of, leader }) => of === topics[0] && leader === id).length
    return {
      coordinator: partitions.find(({ of }) => of === TRANSACTION_LOG).leader,
      leader: kafka.nodes.map(({ id }) => id).toSorted((a, b) => led(b) - led(a))[0],
    }
  })
}

export const ACTIONS = {
  async kill(node, seconds, bystander) {
    // A stalled follower holds acknowledgements back, so the node dies with records that are replicated but not
    // acknowledged: the ones that a retry would duplicate.
    if (CAN_PAUSE) await bystander.pause()
    await sleep(300)
    await node.kill()
    if (CAN_PAUSE) bystander.resume()
    await sleep(seconds * 1000)
    await node.restart()
  },

  async pause(node, seconds) {
    await node.pause()
    await sleep(seconds * 1000)
    node.resume()
    // Until it has caught up, the node answers from metadata in which nothing has happened.
    await sleep(2000)
  },
}
