/**
 * The accepted calls that cannot be partitioned yet: they wait for metadata, for a serializer's promise, or behind a
 * call that does. Each topic has a backlog, so calls keep their order on a topic and never hold up another topic's.
 * A call has one deadline, `maxBlockMs`, and stands in the backlog of each of its topics. They are appended together, unless
 * that keeps other calls waiting on a topic that is ready.
 */
import { AsyncResource } from 'node:async_hooks'
import { ENTRY_HEAP_BYTES } from '../accumulator/producer-batch.js'
import type { ProducerMemory } from '../accumulator/producer-memory.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import type { Slab } from '../accumulator/slab.js'
import { blockBytesFor } from '../addon/batch-store.js'
import { finalFailure, thrownFailure, type Failure, type Holdup } from '../common/failure.js'
import type { Scheduler } from '../common/scheduler.js'
import type { SendOptions } from '../common/settings.js'
import { REFRESH_WAIT_MS, TOPICS_TOGETHER_MS } from '../common/times.js'
import type { ProducerMetadata } from '../metadata/producer-metadata.js'
import { lookupFailure, unaskableFailure } from '../metadata/topic-failure.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import type { TopicMessages } from './arguments.js'
import { CapturedMessages } from './capture.js'
import { FAILURES_PER_TURN } from './incomplete-sends.js'
import { PendingWrite } from './pending-record.js'
import type { PendingSend } from './pending-send.js'
import { LateRecords } from './record-writer.js'
import { spansOf } from './results.js'
import { TopicBacklog } from './topic-backlog.js'
import { WaitingCall, WaitingTopic, type AppendVerdict, type Backlog, type Destination } from './waiting-call.js'

/** The heap of a waiting call, for each of its topics. */
const TOPIC_HEAP_BYTES = ENTRY_HEAP_BYTES + 480
/** An object's size is unknown until its serializer answers, so `write()` says false at this many. At 500 KB each they take 16 MB. */
const SERIALIZING_CALLS_WITH_ROOM = 32
/** With this many calls waiting, old metadata is used without awaiting its refresh: a call takes less memory in a batch. */
const MAX_CALLS_AWAITING_REFRESH = 1000

type Staged = { records: RecordBuffer; from: number }

export interface WaitingSendsOptions {
  memory: ProducerMemory
  slab: Slab
  metadata: ProducerMetadata
  scheduler: Scheduler
  observer: ProducerObserver
  maxBlockMs: number
  hasCustomPartitioner: boolean
  /** Counts a call that memory has no room for, and gives its failure. */
  refuseForMemory(): Failure
  /** What keeps the brokers from answering, if that is known. */
  obstacle(): string | null
}

export class WaitingSends {
  readonly obstacle: () => string | null
  readonly #options: WaitingSendsOptions
  /** In the order of their deadlines. */
  readonly #calls = new Map<PendingSend, WaitingCall>()
  readonly #backlogs = new Map<string, Backlog>()
  /** The backlogs in which something has changed, so that a call may be able to move. */
  readonly #changed = new Set<Backlog>()
  /** Calls of several topics that lead a changed backlog. Each is tried once for all of its topics, not once for each. */
  readonly #spanningToTry = new Set<WaitingCall>()
  /** The backlogs that wait for a refresh, oldest first. */
  readonly #refreshing = new Set<Backlog>()
  /** The calls of several topics that have waited less than `TOPICS_TOGETHER_MS`, oldest first. */
  readonly #awaitingAllTopics = new Set<WaitingCall>()
  #serializingCount = 0
  /** How many more calls may be failed in this turn of the event loop. */
  #failuresLeft = 0

  constructor(options: WaitingSendsOptions) {
    this.#options = options
    this.obstacle = options.obstacle
  }

  /** False while so many calls await a serializer that `write()` should say false. */
  get hasRoom(): boolean {
    return this.#serializingCount < SERIALIZING_CALLS_WITH_ROOM
  }

  /** The call that has waited longest. */
  get oldest(): { sinceMs: number; holdup(): Holdup } | null {
    for (const call of this.#calls.values())
      return { sinceMs: call.sinceMs, holdup: () => call.holdup(this.obstacle()) }
    return null
  }

  /** Whether a new call for the topic must wait behind others. */
  hasCallsAhead(topic: string): boolean {
    const backlog = this.#backlogs.size === 0 ? undefined : this.#backlogs.get(topic)
    return backlog !== undefined && (backlog.first !== null || backlog.hasNewLookup)
  }

  find(send: PendingSend): WaitingCall | null {
    return this.#calls.get(send) ?? null
  }

  /** Makes the call wait. It is failed instead if a topic's name is impossible, or memory is too full. */
  add(
    send: PendingSend,
    options: SendOptions,
    destination: Destination,
    topics: readonly TopicMessages[],
    wallMs: number,
    content: LateRecords | Staged,
  ): void {
    const { scheduler, hasCustomPartitioner, memory } = this.#options
    for (const { topic } of topics) {
      const failure = this.#backlogs.has(topic) ? null : unaskableFailure(topic)
      if (failure !== null) return send.fail(failure, topics)
    }
    const hadRoom = memory.hadRoomBefore(send.heldBytes)
    const needsMessages = hasCustomPartitioner && send.partitionOf(0) === undefined
    const captured = needsMessages ? topics.map(({ messages }) => new CapturedMessages(messages)) : null
    const context = needsMessages ? new AsyncResource('kafkawire.send') : null
    const call = new WaitingCall(send, options, destination, scheduler.nowMs(), context)
    call.topics = topics.map((span, at) => {
      const backlog = this.#backlogOf(span.topic, call.sinceMs, wallMs)
      return new WaitingTopic(call, backlog, span, captured?.[at] ?? null)
    })
    send.setTopics(call.topics)
    this.#calls.set(send, call)
    this.#joinBacklogs(call)
    if (content instanceof LateRecords) this.#awaitSerializers(call, content, hadRoom)
    else this.#pack(call, content)
    this.#keepOrRefuse(call, hadRoom)
  }

  /** Ends the wait for a refresh once `MAX_CALLS_AWAITING_REFRESH` is reached. Not in `add`, which runs while the slab is lent. */
  limitRefreshWaits(): void {
    if (this.#refreshing.size === 0 || this.#calls.size < MAX_CALLS_AWAITING_REFRESH || this.#options.slab.isLent)
      return
    this.#endRefreshWaits(Infinity)
    this.#failuresLeft = FAILURES_PER_TURN
    this.#advance()
  }

  /** Takes these topics of the call out of their backlogs. Its wait is over when it has none left. */
  remove(call: WaitingCall, topics = call.topics): void {
    const { scheduler, observer } = this.#options
    let readyAtMs = call.sinceMs
    for (const waiting of topics) {
      const { backlog } = waiting
      backlog.remove(waiting)
      backlog.lackingPartition.delete(waiting)
      waiting.packed = ''
      waiting.setHeldBytes(0)
      waiting.captured = null
      this.#changed.add(backlog)
      readyAtMs = Math.max(readyAtMs, backlog.readyAtMs ?? scheduler.nowMs())
    }
    call.topics = topics.length === call.topics.length ? [] : call.topics.filter(({ packed }) => packed !== '')
    this.#endSerializing(call)
    this.#recountBytes(call)
    // With fewer topics, the call may now be able to let others pass.
    for (const { backlog } of call.topics) this.#changed.add(backlog)
    if (call.topics.length > 0) return
    this.#calls.delete(call.send)
    this.#awaitingAllTopics.delete(call)
    if (readyAtMs > call.sinceMs) observer.waited('metadata-wait', readyAtMs - call.sinceMs)
  }

  /** Fails the calls for one accumulator. */
  failAll(failure: Failure, accumulator: RecordAccumulator): void {
    for (const call of this.#calls.values()) if (call.destination.accumulator === accumulator) this.#fail(call, failure)
  }

  /** Fails as many calls as one turn of the event loop should. Returns whether any are left. */
  failSome(failure: Failure): boolean {
    this.#failuresLeft = 10 * FAILURES_PER_TURN
    for (const call of this.#calls.values()) {
      if (this.#failuresLeft <= 0) return true
      this.#fail(call, failure)
    }
    return false
  }

  /** Moves calls on, fails those whose time is up, and returns when that is next needed. It runs custom partitioners. */
  poll(nowMs: number): number {
    if (this.#backlogs.size === 0) return Infinity
    const { maxBlockMs } = this.#options
    const nextAtMs = Math.min(this.#endRefreshWaits(nowMs), this.#markOverdue(nowMs))
    this.#failuresLeft = FAILURES_PER_TURN
    for (const call of this.#calls.values()) {
      // The calls that have just timed out may be all that held this call up, so let it go on before it can expire.
      this.#advance()
      if (this.#failuresLeft <= 0) return nowMs
      if (call.topics.length === 0) continue
      if (call.sinceMs + maxBlockMs > nowMs) return Math.min(nextAtMs, call.sinceMs + maxBlockMs)
      this.#fail(call, call.timeout(this.obstacle(), maxBlockMs))
    }
    this.#advance()
    return Infinity
  }

  #backlogOf(name: string, nowMs: number, wallMs: number): Backlog {
    const known = this.#backlogs.get(name)
    if (known !== undefined) return known
    const { metadata } = this.#options
    const topic = metadata.track(name, nowMs)
    const backlog: Backlog = new TopicBacklog(topic, metadata, () => {
      backlog.hasNewLookup = true
      this.#stopRefreshing(backlog)
    })
    if (topic.metadata !== null && wallMs >= topic.freshUntilWallMs) {
      backlog.refreshUntilMs = nowMs + REFRESH_WAIT_MS
      this.#refreshing.add(backlog)
    }
    this.#backlogs.set(name, backlog)
    return backlog
  }

  #joinBacklogs(call: WaitingCall): void {
    const { topics } = call
    for (const waiting of topics) waiting.backlog.insert(waiting)
    if (topics.length > 1) this.#awaitingAllTopics.add(call)
    // If a call just ahead also waits on a topic that this call does not use, this call could be held up needlessly.
    const ahead =
      topics.length === 1 ? [topics[0].previous?.call] : [...new Set(topics.map(({ previous }) => previous?.call))]
    const isUnrelated = ahead.some((other) => other?.topics.some(({ backlog }) => backlog.last?.call !== call))
    for (const { backlog } of topics) {
      backlog.hasUnrelatedCalls ||= isUnrelated
      this.#changed.add(backlog)
    }
  }

  #pack({ topics }: WaitingCall, { records, from }: Staged): void {
    for (const waiting of topics) waiting.packed = records.pack(from + waiting.start, waiting.count)
  }

  /** Updates the memory that is counted for the call. */
  #recountBytes(call: WaitingCall): void {
    let bytes = call.late?.heldBytes ?? 0
    for (const { captured, packed } of call.topics) {
      // A large record will get a block of its own, rounded up in size. Count that excess now, while the call can be refused.
      bytes += packed.length > TOPIC_HEAP_BYTES ? blockBytesFor(packed.length) : packed.length
      // A partitioner's messages are held twice more: as the caller's objects, and as copies.
      bytes += TOPIC_HEAP_BYTES + (captured === null ? 0 : 2 * packed.length + captured.heapBytes)
    }
    call.setHeldBytes(bytes)
    for (const waiting of call.topics) waiting.setHeldBytes(Math.ceil(call.send.heldBytes / call.topics.length))
  }

  /** Past the two limits, a call is kept only for topics that are not known to be stuck and have little waiting. */
  #keepOrRefuse(call: WaitingCall, hadRoom: boolean): void {
    const { memory, refuseForMemory } = this.#options
    this.#recountBytes(call)
    call.send.useHeadroom(0)
    const fits = hadRoom || memory.fits(0)
    // Several messages can take many times as much in batches, with an entry for each partition.
    call.isAdmitted = hadRoom || (fits && call.topics.every(({ count }) => count === 1))
    if (fits) return
    const { heldBytes } = call.send
    const holdsLittle = ({ backlog }: WaitingTopic): boolean =>
      !backlog.isTroubled && Math.max(backlog.heldBytes, heldBytes) <= memory.headroomShareBytes
    if (call.topics.every(holdsLittle)) call.send.useHeadroom(heldBytes)
    else this.#fail(call, refuseForMemory())
  }

  #awaitSerializers(call: WaitingCall, late: LateRecords, hadRoom: boolean): void {
    // `write()` had last said true, so this writer has heeded back-pressure and must not be refused for the record's size.
    const hasHeeded = hadRoom && this.hasRoom && call.send instanceof PendingWrite
    call.late = late
    this.#serializingCount++
    late.listener = {
      answered: (bytes) => this.#answered(call, late, bytes, hasHeeded),
      failed: (error) => this.#fail(call, thrownFailure(error)),
    }
  }

  #endSerializing(call: WaitingCall): void {
    if (call.late === null) return
    call.late.discard()
    call.late = null
    this.#serializingCount--
  }

  /** Each answer adds to the call's size, so it is measured against the limits again, unless its writer `hasHeeded` back-pressure. */
  #answered(call: WaitingCall, late: LateRecords, bytes: number, hasHeeded: boolean): void {
    const { memory, slab, scheduler } = this.#options
    call.setHeldBytes(call.heldBytes + bytes)
    const hadRoom = hasHeeded || memory.hadRoomBefore(call.send.heldBytes)
    if (late.pendingCount > 0) {
      // Measuring walks all of the call's topics, so before the last answer it is done only past the limits.
      if (!hadRoom && !memory.fits(0)) this.#keepOrRefuse(call, hadRoom)
      return
    }
    const records = slab.borrow()
    const from = records.count
    try {
      late.writeTo(records)
      call.send.staged(records, from)
      this.#pack(call, { records, from })
    } finally {
      slab.giveBack(records)
    }
    this.#endSerializing(call)
    this.#keepOrRefuse(call, hadRoom)
    for (const { backlog } of call.topics) this.#changed.add(backlog)
    this.#appendIfReady(call)
    scheduler.wake()
  }

  /** Returns when the next wait ends. */
  #endRefreshWaits(nowMs: number): number {
    for (const backlog of this.#refreshing) {
      if ((backlog.refreshUntilMs as number) > nowMs) return backlog.refreshUntilMs as number
      backlog.topic.makeDoWithOld()
      this.#stopRefreshing(backlog)
    }
    return Infinity
  }

  #stopRefreshing(backlog: Backlog): void {
    backlog.refreshUntilMs = null
    this.#refreshing.delete(backlog)
    this.#changed.add(backlog)
  }

  /** Returns when the next call is overdue. */
  #markOverdue(nowMs: number): number {
    for (const call of this.#awaitingAllTopics) {
      if (call.sinceMs + TOPICS_TOGETHER_MS > nowMs) return call.sinceMs + TOPICS_TOGETHER_MS
      call.isOverdue = true
      this.#awaitingAllTopics.delete(call)
      for (const { backlog } of call.topics) this.#changed.add(backlog)
    }
    return Infinity
  }

  #advance(): void {
    while (this.#changed.size + this.#spanningToTry.size > 0 && this.#failuresLeft > 0) {
      this.#advanceChanged()
      for (const call of this.#spanningToTry) {
        this.#spanningToTry.delete(call)
        this.#appendIfReady(call)
        // A backlog that was ready does not listen for lookups, and may have lost its metadata since.
        for (const { backlog } of call.topics) backlog.updateLookup()
      }
    }
  }

  #advanceChanged(): void {
    for (const backlog of this.#changed) {
      if (this.#failuresLeft <= 0) return
      this.#changed.delete(backlog)
      if (backlog.isReady) this.#advanceReady(backlog)
      else this.#giveUpOnMetadata(backlog)
      backlog.updateLookup()
      if (!backlog.isEmpty) continue
      backlog.close()
      this.#backlogs.delete(backlog.topic.name)
      this.#refreshing.delete(backlog)
      this.#changed.delete(backlog)
    }
  }

  #advanceReady(backlog: Backlog): void {
    backlog.readyAtMs ??= this.#options.scheduler.nowMs()
    // Calls that let others pass while they lacked a partition are older than any in the list.
    if (!this.#revisitLackingPartition(backlog, ({ call }) => this.#appendIfReady(call))) return
    for (let first = backlog.first; first !== null && this.#failuresLeft > 0; first = backlog.first) {
      if (first.call.topics.length > 1) this.#spanningToTry.add(first.call)
      else this.#appendIfReady(first.call)
      if (backlog.first === first) break
    }
  }

  #giveUpOnMetadata(backlog: Backlog): void {
    const { name, lookup } = backlog.topic
    // While the producer connects in the background, calls wait for all of `maxBlockMs`.
    if (this.#options.metadata.brokers.size === 0) return
    const giveUp = ({ call, failedLookups }: WaitingTopic): boolean => {
      const error = lookup.verdictSince(failedLookups)
      if (error !== null) this.#fail(call, { ...lookupFailure(name, error), holdup: call.holdup(this.obstacle()) })
      return error !== null
    }
    if (!this.#revisitLackingPartition(backlog, giveUp)) return
    while (backlog.first !== null && this.#failuresLeft > 0 && giveUp(backlog.first));
  }

  /** After a lookup. Returns false if so many calls have failed that the rest are left to the next turn of the event loop. */
  #revisitLackingPartition(backlog: Backlog, visit: (waiting: WaitingTopic) => void): boolean {
    if (!backlog.hasNewLookup) return true
    for (const waiting of backlog.lackingPartition.keys()) {
      if (this.#failuresLeft <= 0) return false
      visit(waiting)
    }
    backlog.hasNewLookup = false
    return true
  }

  /** Sends back to their send path those of the call's records whose turn has come. */
  #appendIfReady(call: WaitingCall): void {
    const { slab } = this.#options
    const topics = slab.isLent ? [] : this.#topicsToGo(call)
    if (topics.length === 0) return
    const { send, options, destination } = call
    // What the call holds for waiting is about to move into batches, and must not count twice.
    call.setHeldBytes(0)
    const records = slab.borrow()
    const from = records.count
    try {
      const messages = topics.map((waiting): TopicMessages => {
        const { topic, start, count, captured, packed } = waiting
        records.unpack(packed, count)
        return {
          topic,
          start,
          count,
          messages: captured?.restore() ?? [],
          info: destination.accumulator.topicInfo(topic),
        }
      })
      const append = (): AppendVerdict => destination.append(send, options, messages, records, from, call)
      this.#afterAppend(call, topics, call.context === null ? append() : call.context.runInAsyncScope(append))
    } catch (error) {
      this.remove(call)
      send.failWithThrown(error)
    } finally {
      slab.giveBack(records)
      this.#recountBytes(call)
    }
  }

  #afterAppend(call: WaitingCall, topics: WaitingTopic[], verdict: AppendVerdict): void {
    if (verdict === 'abandoned') return this.remove(call)
    if (typeof verdict === 'object') return this.#fail(call, verdict)
    if (verdict === 'lacks-partition') {
      for (const { backlog } of topics) this.#changed.add(backlog)
      return
    }
    const { send } = call
    const all = send.layout.topics
    this.remove(call, topics)
    if (call.topics.length > 0) return
    // Topics that were appended at different times have their entries out of order, so the list is kept to sort the result.
    send.setTopics(all !== null && all.length > topics.length ? spansOf(all) : null)
    send.placed()
  }

  /** The call's topics that can be appended now: all or none, unless the call `mustGoTopicByTopic`. */
  #topicsToGo(call: WaitingCall): WaitingTopic[] {
    const { mustGoTopicByTopic } = call
    if (call.late !== null || !(mustGoTopicByTopic || call.topics.every(({ isAtFront }) => isAtFront))) return []
    const going = call.topics.filter((waiting) => waiting.isAtFront && this.#hasItsPartitions(waiting))
    return call.topics.length > 0 && (mustGoTopicByTopic || going.length === call.topics.length) ? going : []
  }

  /**
   * One broker's count of partitions may be stale, so a call that names a missing partition waits out the retry policy
   * before it fails. If that partition is all that the call names, later calls may pass it meanwhile.
   */
  #hasItsPartitions(waiting: WaitingTopic): boolean {
    const { call, backlog, start, count } = waiting
    const { topic, lackingPartition } = backlog
    if (call.topics.length === 0 || call.send.partitionOf(start) === undefined) return true
    const partitionCount = topic.metadata?.partitions.length ?? 0
    const partitions = call.send.layout.partitions?.slice(start, start + count) ?? []
    const missing = partitions.find((partition) => partition >= partitionCount)
    if (missing === undefined) {
      lackingPartition.delete(waiting)
      return true
    }
    if (!lackingPartition.has(waiting)) lackingPartition.set(waiting, topic.lookup.started)
    if (topic.lookup.isExhaustedSince(lackingPartition.get(waiting) as number)) {
      const advice = `Give a partition from 0 to ${partitionCount - 1}, and check what the partitioner returns`
      this.#fail(call, finalFailure('unknown-partition', `Topic "${topic.name}" has no partition ${missing}`, advice))
    } else if (call.topics.length === 1 && partitions.every((partition) => partition === missing))
      backlog.remove(waiting)
    backlog.updateLookup()
    return false
  }

  #fail(call: WaitingCall, failure: Failure): void {
    if (call.topics.length === 0) return
    this.#failuresLeft--
    this.remove(call)
    call.send.fail(failure)
    this.#options.scheduler.wake()
  }
}
