/**
 * Stands between the producer and its batch memory. It keeps its own account of the bytes held, and overwrites a
 * batch as it is released, so that a socket which still holds it delivers a bad checksum.
 */
import {
  BATCH,
  BATCH_HEADER_BYTES,
  BODY_BYTES,
  DESCRIPTOR_INTS,
  type BatchStore,
} from '../../../src-ts/addon/batch-store.js'
import { isAnswered, type Call, type Ledger } from './ledger.js'
import type { Plan } from './plan.js'
import { OVERHEAD_BYTES } from './records.js'

/** Length, attributes, timestamp delta and offset delta take at least a byte each. */
const LEAST_RECORD_OVERHEAD_BYTES = 4

const DEFAULT_MAX_WAITING_BYTES = 256 << 20
const LEAST_HEADROOM_BYTES = 48 << 10

const sum = (numbers: number[]) => numbers.reduce((total, one) => total + one, 0)
const valueSizes = ({ entries }: Call) => entries.map(({ value }) => value?.length ?? 0)

/** The two limits, the headroom for healthy partitions, and the one call that was made while there was room. */
function limitOf({ options }: Plan, { calls }: Ledger): number {
  const largestCallBytes = Math.max(
    0,
    ...calls.map((call) => sum(valueSizes(call)) + call.entries.length * OVERHEAD_BYTES),
  )
  const limitBytes = options.bufferMemory + (options.maxWaitingBytes ?? DEFAULT_MAX_WAITING_BYTES)
  return limitBytes + Math.max(limitBytes / 16, LEAST_HEADROOM_BYTES) + largestCallBytes
}

/**
 * The same bound as the application sees it, wherever the bytes are kept: an open call holds at least its smallest
 * record. Returns the check, to be run often.
 */
export function watchOpenCalls(plan: Plan, ledger: Ledger): (nowMs: number) => void {
  // Objects that await a serializer are limited by count, and a limit of 0 does not apply to a wait for metadata.
  if (plan.valueSerializer === 'async' || !plan.options.maxWaitingBytes) return () => {}
  let checkedAtMs = 0
  return (nowMs) => {
    if (nowMs === checkedAtMs) return
    // A newer call may have been refused, and be about to hear so.
    const open = ledger.calls.filter((call) => !call.settled && isAnswered(call) && call.startMs < checkedAtMs)
    checkedAtMs = nowMs
    const heldBytes = sum(open.map((call) => Math.min(...valueSizes(call))))
    if (heldBytes <= plan.options.bufferMemory || heldBytes <= limitOf(plan, ledger)) return
    ledger.violation('memory is bounded', `open calls hold ${heldBytes} bytes of ${limitOf(plan, ledger)}`)
  }
}

export function watchMemory(store: BatchStore, plan: Plan, ledger: Ledger): BatchStore {
  const sizes = new Map<number, number>()
  const views = new Map<number, Buffer>()
  let heldBytes = 0
  function grow(handle: number, bytes: number): void {
    sizes.set(handle, (sizes.get(handle) ?? 0) + bytes)
    heldBytes += bytes
  }
  function checkWith(scratchBytes: number): void {
    if (heldBytes <= plan.options.bufferMemory) return
    const limitBytes = limitOf(plan, ledger) + scratchBytes
    if (heldBytes > limitBytes) ledger.violation('memory is bounded', `${heldBytes} bytes held of ${limitBytes}`)
  }
  return {
    ...store,
    append(bytes, descriptors, from, to) {
      store.append(bytes, descriptors, from, to)
      const before = heldBytes
      for (let at = from * DESCRIPTOR_INTS; at < to * DESCRIPTOR_INTS; at += DESCRIPTOR_INTS) {
        const handle = descriptors[at + BATCH]
        if (handle < 0) continue
        if (!sizes.has(handle)) grow(handle, BATCH_HEADER_BYTES)
        grow(handle, descriptors[at + BODY_BYTES] + LEAST_RECORD_OVERHEAD_BYTES)
      }
      if (heldBytes > before) checkWith(0)
    },
    sealOffThread(...job) {
      ledger.count('sealed off the event loop')
      return store.sealOffThread(...job)
    },
    stamp(handle, ...stamp) {
      const view = store.stamp(handle, ...stamp)
      views.set(handle, view)
      return view
    },
    select(handle, ranges) {
      const part = store.select(handle, ranges)
      ledger.count('batch rebuilt')
      grow(part.handle, part.sizeBytes)
      // A split holds a batch and its parts at once, and each part has a header.
      checkWith(plan.options.bufferMemory + sizes.size * BATCH_HEADER_BYTES)
      return part
    },
    release(handle) {
      views.get(handle)?.fill(0xdd, BATCH_HEADER_BYTES)
      views.delete(handle)
      heldBytes -= sizes.get(handle) ?? 0
      sizes.delete(handle)
      store.release(handle)
    },
  }
}
