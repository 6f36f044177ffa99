/** What probes measure with: memory held, CPU time, the event loop's longest stall, and a wait with a limit. */
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { getHeapStatistics } from 'node:v8'

export const MIB = 2 ** 20

const collect = () => globalThis.gc({ type: 'major', execution: 'sync', flavor: 'last-resort' })

export async function liveHeapMib() {
  // Buffers are freed a moment after the collection that finds them dead.
  for (let pass = 0; pass < 2; pass++) {
    collect()
    await sleep(50)
  }
  return getHeapStatistics().used_heap_size / MIB
}

export const peakRssMib = () => process.resourceUsage().maxRSS / 1024

/**
 * Live heap plus native memory. RSS alone would follow V8's young generation, so the heap's pages are taken out of it
 * and only the live objects are put back.
 */
async function heldMib() {
  const liveMib = await liveHeapMib()
  return liveMib + (process.memoryUsage.rss() - getHeapStatistics().total_physical_size) / MIB
}

/** Resolves to a function that gives the MiB which the process holds beyond what it holds now. */
export async function watchMemory() {
  const startMib = await heldMib()
  return async () => (await heldMib()) - startMib
}

/**
 * For a probe whose own garbage would stay in the allocator, and so in the RSS. Returns a function that gives the MiB
 * of live heap, Buffers and native batch memory, without a turn of the event loop. Call it before making the producer.
 */
export function meterLiveMemory({ load }) {
  const core = load('./dist/addon/native.js')
  const { createBatchStore } = core
  const stores = []
  core.createBatchStore = () => stores[stores.push(createBatchStore()) - 1]
  return () => {
    // Buffers are freed by the collection after the one that finds them dead.
    for (let pass = 0; pass < 2; pass++) collect()
    const [{ usedBytes, idleBytes }] = stores.map((store) => store.stats())
    return (getHeapStatistics().used_heap_size + process.memoryUsage().external + usedBytes + idleBytes) / MIB
  }
}

/** Of all the process's threads. */
export async function cpuMsOf(action) {
  const before = process.cpuUsage()
  await action()
  const { user, system } = process.cpuUsage(before)
  return (user + system) / 1000
}

/** A clock that stands while this thread waits for a core, so that a busy machine adds nothing to a stall. */
function ownClockMs() {
  if (process.platform !== 'linux') return performance.now()
  const [, queuedNs] = readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')
  return performance.now() - queuedNs / 1e6
}

/** The longest time between two turns of the event loop during `action`. */
export async function longestStallMs(action) {
  let longestMs = 0
  let lastMs = ownClockMs()
  function tick() {
    const nowMs = ownClockMs()
    longestMs = Math.max(longestMs, nowMs - lastMs)
    lastMs = nowMs
  }
  const timer = setInterval(tick, 2)
  await action()
  tick()
  clearInterval(timer)
  return longestMs
}

const PATIENCE_MS = 3000

/** The milliseconds until `call` succeeds, or else what happened, in words. */
export function waitMs(call) {
  const startMs = performance.now()
  const outcome = call().then(
    () => performance.now() - startMs,
    (error) => `failed: ${error.reason ?? error.name}`,
  )
  return Promise.race([outcome, sleep(PATIENCE_MS, `over ${PATIENCE_MS}`)])
}
