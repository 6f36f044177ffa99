/**
 * Compares what the application was told with the brokers' logs, once nothing more can arrive. Every exception to a
 * rule here is a limit that docs/guarantees.md states.
 */
import type { PartitionLog, StoredBatch } from '../../../src-ts/testing/partition-log.js'
import { readRecords } from '../../../src-ts/testing/record-batch.js'
import type { Amnesia } from './faults.js'
import { isAnswered, STOPS_CALL, type Call, type Entry } from './ledger.js'
import type { LookalikeWatch } from './lookalike-watch.js'
import { idOf, isIntact, OVERHEAD_BYTES, sizeLimit } from './records.js'
import type { Scene } from './scene.js'
import { hasFirstPart } from './split-watch.js'

/** One appearance of a record. A topic that was created again has had several logs for each partition. */
export interface Copy {
  log: PartitionLog
  batch: StoredBatch
  offset: number
}

export class Audit {
  /** By record id, in the order of the logs. */
  readonly copies: Copy[][]
  /** To the one loss that no producer can see. */
  readonly lost: Set<Entry>

  constructor(
    private readonly scene: Scene,
    private readonly amnesias: Amnesia[],
    lookalikes: LookalikeWatch,
  ) {
    this.copies = scene.ledger.entries.map(() => [])
    this.lost = new Set(scene.ledger.entries.filter((entry) => lookalikes.excuses(entry)))
  }

  run(): void {
    const { ledger } = this.scene
    this.readLogs()
    const { lost } = this
    ledger.count('lost beyond detection', lost.size)
    for (const entry of ledger.entries) if (!lost.has(entry)) this.checkRecord(entry)
    for (const entry of ledger.entries) this.checkCluster(entry)
    for (const call of ledger.calls) if (!call.entries.some((entry) => lost.has(entry))) this.checkCall(call)
    this.checkPlacement()
    for (const entries of ledger.streams) this.checkLogOrder(entries)
    // A call and those that its hooks made before it returned have no order among them, but each has with all others.
    const outer = new Set(ledger.calls.map(({ nestedIn }) => nestedIn))
    for (const isOrdered of [(call: Call) => !call.nestedIn, (call: Call) => !outer.has(call)]) {
      const calls = ledger.calls.filter(isOrdered)
      this.checkLogOrder(calls.flatMap(({ entries, wasOvertaken }) => (wasOvertaken ? [] : entries)))
      this.checkSettlingOrder(calls.filter(isAnswered))
      if (outer.size === 1) break
    }
  }

  private violation(rule: string, { id }: Entry, detail: string): void {
    const places = this.copies[id].map(({ log, offset }) => `${log.index}@${offset}`).join(', ') || 'nowhere'
    this.scene.ledger.violation(rule, `#${id} (stored: ${places}) ${detail}`)
  }

  private readLogs(): void {
    const { world, ledger, neighbours } = this.scene
    for (const { name, config, partitions } of [...world.cluster.deletedTopics, ...world.cluster.topics.values()]) {
      for (const log of partitions) {
        for (const batch of log.batches) {
          for (const record of batch.control || neighbours.wrote(batch) ? [] : readRecords(batch.bytes)) {
            const entry = ledger.entries[idOf(record)]
            if (entry?.topic === name && isIntact(entry, record, !config.logAppendTime)) {
              this.copies[entry.id].push({ log, batch, offset: record.offset })
            } else
              ledger.violation('records arrive intact', `${name}${log.index}@${record.offset} is none that was sent`)
          }
        }
      }
    }
  }

  private checkRecord(entry: Entry): void {
    const { plan } = this.scene
    const { told, call } = entry
    const copies = this.copies[entry.id]
    if (told?.outcome === 'not-written' && copies.some((copy) => !this.isBesideItsFirstPart(entry, copy)))
      this.violation('not-written is absent', entry, '')
    if (told?.outcome === 'written' && copies.length === 0 && (call.acks !== 0 || plan.isFaultless)) {
      this.violation('written is in the log', entry, '')
    }
    if (told?.offset !== undefined && !copies.some(({ offset }) => `${offset}` === told.offset)) {
      this.violation('the offset is the one reported', entry, `was reported at ${told.offset}`)
    }
    const hasReceipt = !call.reply && isAnswered(call)
    if (told?.outcome === 'written' && call.acks !== 0 && hasReceipt && told.offset === undefined) {
      this.violation('the offset is the one reported', entry, 'was reported without one')
    }
    const allowsDuplicates = call.acks !== -1 || plan.options.idempotent === false
    const mayRepeat = ({ batch }: Copy) => batch.producerId < 0n && allowsDuplicates && !plan.isFaultless
    const isDoubled = copies.some((copy, index) => {
      const earlier = copies[index - 1]
      const forgotBetween = ({ log, offset }: Amnesia) =>
        log === copy.log && offset > earlier.offset && offset <= copy.offset
      return earlier?.log === copy.log && !mayRepeat(earlier) && !mayRepeat(copy) && !this.amnesias.some(forgotBetween)
    })
    if (isDoubled) this.violation('no duplicate', entry, `was reported ${told?.outcome}`)
  }

  private checkCluster(entry: Entry): void {
    const { plan, incarnations } = this.scene
    const clusterOf = ({ log }: Copy) => incarnations.of(log).clusterId
    const copies = this.copies[entry.id]
    const home = plan.clusterId === 'pinned' ? incarnations.all[0].clusterId : entry.call.session.clusterId
    if (plan.clusterId !== 'any' && home !== null && copies.some((copy) => clusterOf(copy) !== home)) {
      this.violation('a record stays with its cluster', entry, `left ${home}`)
    }
    if (new Set(copies.map(clusterOf)).size > 1) {
      this.violation('a record is in one cluster', entry, `was reported ${entry.told?.outcome}`)
    }
  }

  private checkCall(call: Call): void {
    const mayLackPartition = ({ flaw, topic }: Entry) => flaw === 'no-partition' || this.scene.resized.has(topic)
    const suspects = (call.transaction?.calls ?? [call]).flatMap(({ entries }) => entries)
    if (call.error?.reason === 'unknown-partition' && !suspects.some(mayLackPartition)) {
      this.violation('a partition that exists is not given up', call.entries[0], call.error.message)
    }
    if (call.entries.some(({ flaw }) => STOPS_CALL.includes(flaw))) {
      const sent = call.entries.find(
        ({ id, told }) => this.copies[id].length > 0 || (told && told.outcome !== 'not-written'),
      )
      if (sent) this.violation('an invalid message stops its whole call', sent, '')
    }
    const groups = groupBy(call.entries, (entry) => this.placeOf(entry))
    for (const [place, entries] of groups) {
      const firstLost = entries.findIndex(({ told }) => told?.outcome === 'not-written')
      const after = firstLost >= 0 && entries.slice(firstLost).find(({ told }) => told?.outcome === 'written')
      if (after && !this.metAmnesia(after)) this.violation("a call's records leave no hole", after, '')
      if (!call.reply || call.acks === 0) continue

      const baseOffset = Number(call.reply.find((one) => `${one.topicName}${one.partition}` === place)?.baseOffset)
      const callBytes = call.entries.reduce((sum, { value }) => sum + (value?.length ?? 0) + OVERHEAD_BYTES, 0)
      const [{ topic }] = entries
      const isOneBatch = callBytes < sizeLimit(this.scene, topic) && !this.scene.narrowed.has(topic)
      for (const [index, entry] of (isOneBatch ? entries : entries.slice(0, 1)).entries()) {
        if (this.copies[entry.id].some(({ offset }) => offset === baseOffset + index)) continue
        this.violation('the offset is the one reported', entry, `was reported at ${baseOffset} + ${index}`)
      }
    }
    if (call.reply && call.acks !== 0 && call.reply.length !== groups.size) {
      this.violation('a reply names each partition once', call.entries[0], JSON.stringify(call.reply))
    }
  }

  private checkPlacement(): void {
    const { plan, ledger, resized } = this.scene
    const hashesKeys = /^(Default|Sticky|Crc32)/.test(plan.partitioner)
    const homes = new Map<string, number>()
    for (const entry of ledger.entries) {
      const { topic, key, told } = entry
      const copies = this.copies[entry.id]
      if (copies.length === 0) continue
      let wanted = entry.partition ?? (plan.partitioner === 'custom' ? (entry.chosenPartition ?? -1) : undefined)
      if (wanted === undefined && hashesKeys && key && !resized.has(topic)) {
        wanted = homes.get(topic + key) ?? copies[0].log.index
        homes.set(topic + key, wanted)
      }
      wanted ??= copies[0].log.index
      if (copies.some(({ log }) => log.index !== wanted) || (told?.partition ?? wanted) !== wanted) {
        this.violation('a record is in its partition', entry, `belongs in ${wanted}, reported in ${told?.partition}`)
      }
    }
  }

  /** Acknowledged records first appear in call order. Transactions and plain sends each have an order of their own. */
  private checkLogOrder(entries: Entry[]): void {
    const latest = [new Map<PartitionLog, [Entry, number]>(), new Map<PartitionLog, [Entry, number]>()]
    for (const entry of entries) {
      if (entry.told?.outcome !== 'written' || entry.call.acks === 0) continue
      const lane = latest[Number(entry.call.transaction !== null)]
      for (const [log, [{ offset }]] of groupBy(this.copies[entry.id], (copy) => copy.log)) {
        if (this.isEchoIn(log, entry)) continue
        const [before, offsetBefore] = lane.get(log) ?? [entry, -1]
        if (offset < offsetBefore && !this.metAmnesia(before)) {
          this.violation('records keep their order', entry, `lies before #${before.id}`)
        }
        lane.set(log, [entry, offset])
      }
    }
  }

  /** A call to several partitions waits for them all, so only one to a single partition must precede later calls. */
  private checkSettlingOrder(calls: Call[]): void {
    const latest = new Map<string, Call>()
    for (const call of calls) {
      if (call.error || !call.settled) continue
      const places = new Set(call.entries.map((entry) => this.placeOf(entry)))
      for (const place of places) {
        if (place === undefined) continue
        const lane = `${place} ${call.transaction !== null}`
        const before = latest.get(lane)
        // Within one event, callbacks and the reactions to promises run in an order of the runtime's choosing.
        const by = (before?.method === 'write') === (call.method === 'write') ? 'order' : 'event'
        if (before?.settled && before.settled[by] > call.settled[by]) {
          this.scene.ledger.violation('successes settle in order', `call ${call.id} came before call ${before.id}`)
        }
        if (places.size === 1) latest.set(lane, call)
      }
    }
  }

  private placeOf({ id, topic, told }: Entry): string | undefined {
    const partition = told?.partition ?? this.copies[id][0]?.log.index
    return partition === undefined ? undefined : `${topic}${partition}`
  }

  /**
   * A broker takes both a batch and its first part only if it forgot the producer in between. The producer then
   * has a proof, false through no fault of its own, that the batch was not written.
   */
  private isBesideItsFirstPart({ topic }: Entry, { log, batch }: Copy): boolean {
    return hasFirstPart(this.scene, { ...batch, topic, partition: log.index })
  }

  /** Whether its partition lost the producer's state while its call was open. */
  private metAmnesia({ id, call }: Entry): boolean {
    return this.amnesias.some(
      ({ log, atMs }) =>
        atMs <= (call.settled?.atMs ?? Infinity) &&
        atMs >= call.startMs &&
        this.copies[id].some((copy) => copy.log === log),
    )
  }

  /** Whether the record is in this log only because a late request reached a topic that was created again since. */
  private isEchoIn(log: PartitionLog, { id, call }: Entry): boolean {
    const isNewer = this.amnesias.some((each) => each.log === log && each.atMs > (call.settled?.atMs ?? Infinity))
    return isNewer && this.copies[id].some((copy) => copy.log !== log)
  }
}

/** Leaves out the items whose key is undefined. */
function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key | undefined): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>()
  for (const item of items) {
    const key = keyOf(item)
    if (key !== undefined && !groups.get(key)?.push(item)) groups.set(key, [item])
  }
  return groups
}
