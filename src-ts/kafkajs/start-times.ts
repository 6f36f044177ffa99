/** Starts a KafkaJS 2.2.4 consumer at a time, on the partitions for which its group has committed nothing. */
import type { TopicOffsets } from 'kafkajs-upstream'

interface Asked {
  topic: string
  fromBeginning?: boolean
  fromTimestamp?: number
}

/** The consumer calls this method of KafkaJS's `Cluster` for exactly those partitions. */
interface OffsetLister {
  fetchTopicsOffset(topics: Asked[]): Promise<TopicOffsets[]>
}

/** ListOffsets' answer where no record is as late as the given time. */
const NONE = '-1'

export function startAtTimes(cluster: unknown, startMsOf: (topic: string) => number | undefined): void {
  const lister = cluster as OffsetLister
  const list = lister.fetchTopicsOffset.bind(lister)
  lister.fetchTopicsOffset = async (asked) => {
    // The ends come first: a record that is written between the two requests then lies after its partition's end.
    const usual = await list(asked)
    const timed = asked
      .map((one) => ({ ...one, fromTimestamp: startMsOf(one.topic) }))
      .filter(({ fromBeginning, fromTimestamp }) => !fromBeginning && fromTimestamp !== undefined)
    const found = new Map<string, string>()
    for (const { topic, partitions } of await list(timed)) {
      for (const { partition, offset } of partitions) if (offset !== NONE) found.set(`${partition} ${topic}`, offset)
    }
    return usual.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map((one) => ({ ...one, offset: found.get(`${one.partition} ${topic}`) ?? one.offset })),
    }))
  }
}
