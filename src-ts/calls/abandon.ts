/** Ends calls whose callers have stopped waiting, and tells each caller where its call was held up. */
import type { ProducerBatch } from '../accumulator/producer-batch.js'
import type { RecordAccumulator } from '../accumulator/record-accumulator.js'
import { finalFailure, type Failure, type Holdup } from '../common/failure.js'
import type { Scheduler } from '../common/scheduler.js'
import { RESOLVED } from './incomplete-sends.js'
import type { PendingSend } from './pending-send.js'
import { unfinishedBatchOf } from './results.js'
import type { WaitingSends } from './waiting-sends.js'

export interface AbandonOptions {
  accumulator: RecordAccumulator
  waiting: WaitingSends
  scheduler: Scheduler
  holdupOf(batch: ProducerBatch): Holdup
  /** A caller gave up waiting for this broker (null: for metadata from any), so its connection may be dead. */
  onGivenUp(nodeId: number | null): void
}

export function abandon(options: AbandonOptions, sends: readonly PendingSend[], what: string, cause: unknown): void {
  const { accumulator, waiting, scheduler, holdupOf, onGivenUp } = options
  // Free the emptied batches before rejecting: a caller may retry at once and need that memory.
  void RESOLVED.then(() => scheduler.guard(() => accumulator.rebuildBatches()))
  // Calls that wait in the same place share a failure, since one signal can end a great many.
  const failures = new Map<unknown, Failure>()
  for (const send of sends) {
    if (!send.isOpen) continue
    const waitingSend = waiting.find(send)
    const batch = waitingSend === null ? unfinishedBatchOf(send) : null
    const holdupKey = waitingSend === null ? batch : waitingSend.holdupKey
    let failure = failures.get(holdupKey)
    if (failure === undefined) {
      const holdup = batch === null ? waitingSend?.holdup(waiting.obstacle()) : holdupOf(batch)
      failure = { ...finalFailure('aborted', holdup ? `${what}. ${holdup.text}` : what, '', cause), holdup }
      failures.set(holdupKey, failure)
      if (holdup?.stage === 'in-flight' || holdup?.stage === 'paced') onGivenUp(batch?.queue.leader?.leader ?? null)
      if (holdup?.stage === 'metadata') onGivenUp(null)
    }
    if (waitingSend !== null) waiting.remove(waitingSend)
    send.abandon(failure)
  }
  scheduler.wake()
}
