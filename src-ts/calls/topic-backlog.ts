/** The calls that wait on one topic, in the order in which they were made, and the topic's metadata as they need it. */
import { LinkedList, type Linked } from '../common/linked-list.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import type { TrackedTopic } from '../metadata/tracked-topic.js'

export class TopicBacklog<Part extends Linked<Part>> extends LinkedList<Part> {
  readonly topic: TrackedTopic
  /** What the calls that wait here hold. */
  heldBytes = 0
  /**
   * The calls that name a partition which the topic lacks, each with how many lookups had begun when that was found.
   * Such a call may have left the list, so that later calls can pass it.
   */
  readonly lackingPartition = new Map<Part, number>()
  /** Whether a lookup has ended since those calls were last tried. Until they are, no later call may go ahead of them. */
  hasNewLookup = false
  /** Whether a call has joined behind a call with other topics. If none has, every call here waits for the same thing. */
  hasUnrelatedCalls = false
  /** Set while calls wait for old metadata to be refreshed. After this time they use the old metadata. */
  refreshUntilMs: number | null = null
  /** When the backlog first had the metadata that it needed. */
  readyAtMs: number | null = null
  readonly #metadata: ProducerMetadata
  readonly #onLookup: () => void
  #stopListening: (() => void) | null = null

  constructor(topic: TrackedTopic, metadata: ProducerMetadata, onLookup: () => void) {
    super()
    this.topic = topic
    this.#metadata = metadata
    this.#onLookup = onLookup
    topic.holders++
  }

  /** Whether calls can be partitioned by the topic's metadata. */
  get isReady(): boolean {
    return this.topic.metadata !== null && this.refreshUntilMs === null
  }

  get isEmpty(): boolean {
    return this.first === null && this.lackingPartition.size === 0
  }

  /** Whether a lookup of the topic has failed, and its calls may therefore wait long. */
  get isTroubled(): boolean {
    return this.topic.metadata === null && this.topic.lookup.lastError !== null
  }

  /** Starts asking for the topic's metadata if a call here needs that, and stops if none does. */
  updateLookup(): void {
    const isNeeded = !this.isEmpty && (!this.isReady || this.lackingPartition.size > 0)
    if (isNeeded) this.#stopListening ??= this.#metadata.listen(this.topic, this.#onLookup)
    else {
      this.#stopListening?.()
      this.#stopListening = null
    }
  }

  /** Lets the metadata forget the topic again. The backlog must be empty. */
  close(): void {
    this.updateLookup()
    this.topic.holders--
  }
}
