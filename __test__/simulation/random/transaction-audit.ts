/** Checks that each transaction is all or nothing to a read-committed reader, and is what its application was told. */
import type { Audit, Copy } from './audit.js'
import type { Amnesia } from './faults.js'
import type { TransactionEntry } from './ledger.js'
import type { Scene } from './scene.js'
import { groupOf } from './transactions.js'
import type { WireWatch } from './wire-watch.js'

export function auditTransactions(
  scene: Scene,
  { copies, lost }: Audit,
  amnesias: Amnesia[],
  { late }: WireWatch,
): void {
  const { ledger, world } = scene
  const { release } = world.cluster.behaviour
  const startOfTimeMs = world.runtime.wallMs() - Math.floor(world.nowMs)
  const cameLate = (api: string, { startMs }: TransactionEntry) =>
    late.some((one) => one.api === api && one.atMs >= startMs)

  /** Before Kafka 3.6 a leader takes a write that the coordinator does not expect, and the next marker decides it. */
  function isStray({ log, batch }: Copy, { startMs }: TransactionEntry): boolean {
    if (release >= 3.6) return false
    const isNewLog = amnesias.some((one) => one.log === log && one.offset === 0 && one.atMs >= startMs)
    const followsItsMarker = log.batches.some(
      (marker) =>
        marker.control &&
        marker.fate === 'aborted' &&
        marker.baseOffset < batch.baseOffset &&
        marker.maxTimestamp - startOfTimeMs >= Math.floor(startMs),
    )
    return isNewLog || followsItsMarker
  }

  for (const transaction of ledger.transactions) {
    const { id, told, calls, offsets } = transaction
    const violation = (rule: string, detail: string) => ledger.violation(rule, `transaction ${id} (${told}) ${detail}`)
    // Without an epoch bump nothing can stop a late EndTxn from ending a later transaction.
    if (release < 2.5 && late.some(({ api, atMs }) => api === 'EndTxn' && atMs <= transaction.endMs)) continue

    const parts = new Map<string, boolean>()
    for (const entry of calls.flatMap((call) => call.entries)) {
      if (lost.has(entry)) continue
      const all = copies[entry.id]
      if (all.some((copy) => isStray(copy, transaction)) && (told !== 'committed' || amnesias.length > 0)) continue
      parts.set(
        `#${entry.id}`,
        all.some(({ batch }) => batch.fate === 'committed'),
      )
    }
    if (offsets !== 'none' && !(release < 3.6 && told !== 'committed' && cameLate('TxnOffsetCommit', transaction))) {
      const committed = scene.incarnations.all.map(
        (each) => each.offsets.committed(groupOf(transaction), 'a', 0)?.offset,
      )
      parts.set('its offsets', committed.includes(BigInt(id)))
    }
    const [visible, missing] = [true, false].map((wanted) => [...parts].find(([, is]) => is === wanted)?.[0])
    const failed = calls.find((call) => call.error)

    if (told === 'committed' && failed) violation('a failed send stops the commit', `despite call ${failed.id}`)
    if (told === 'committed' && missing) violation('a commit is whole', `lacks ${missing}`)
    if (told === 'not-committed' && visible) violation('aborted records are invisible', `shows ${visible}`)
    if (told === 'unknown' && visible && missing) violation('all or nothing', `shows ${visible} and lacks ${missing}`)
  }
}
