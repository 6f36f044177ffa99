/** Memory while the broker takes nothing, and what it costs to fail a full buffer. */
import { setTimeout as sleep } from 'node:timers/promises'
import { MIB, liveHeapMib, longestStallMs, meterLiveMemory, peakRssMib, watchMemory } from '../meters.js'
import { STALL, STOP, VALUE, connectBefore, flood, freshText, sendOne, times, writeUntilFull } from '../traffic.js'

const cluster = { topics: { orders: 6 } }

/** The defaults of `bufferMemory` and `maxWaitingBytes`. */
const BUFFER_MIB = 64
const WAITING_MIB = 256

const RISE = { label: 'MiB added to the peak RSS' }
const heldAtMost = (atMost) => ({ label: 'MiB held', atMost })
const withinBothLimits = {
  held: heldAtMost(1.25 * (BUFFER_MIB + WAITING_MIB)),
  rise: RISE,
  failed: { label: 'calls failed' },
}

/** `call(producer)` makes one call, which nobody awaits. */
function flooding({
  title,
  fault = STALL,
  options,
  callCount,
  perTurn,
  call,
  figures = withinBothLimits,
  makesGarbage,
}) {
  async function run(lab) {
    const liveMib = makesGarbage && meterLiveMemory(lab)
    const producer = await connectBefore(lab, fault, options)
    const startMib = makesGarbage && liveMib()
    const grownMib = makesGarbage ? () => liveHeapMib().then(() => liveMib() - startMib) : await watchMemory()
    const peakBeforeMib = peakRssMib()
    const tally = await flood(callCount, () => call(producer), perTurn)
    await lab.report({ rise: peakRssMib() - peakBeforeMib, held: await grownMib(), failed: tally.failedCount })
  }
  return { title, cluster, figures, limitSeconds: 120, run }
}

/** Fills the buffer through `write()`. Then `giveUp(producer)`, or time alone, fails every record. */
function failing({ title, options, heapMib, giveUp }) {
  async function run(lab) {
    const producer = await connectBefore(lab, STOP, options)
    let openCount
    let onAllFailed
    const allFailed = new Promise((resolve) => (onAllFailed = resolve))
    openCount = writeUntilFull(producer, { topic: 'orders', value: VALUE }, () => --openCount === 0 && onAllFailed())
    const peakBeforeMib = peakRssMib()
    const stall = await longestStallMs(() => Promise.all([giveUp?.(producer), allFailed]))
    await lab.report({ stall, rise: peakRssMib() - peakBeforeMib })
  }
  const figures = { stall: { label: 'longest stall, ms', atMost: 100 }, rise: RISE }
  return { title, cluster, figures, nodeFlags: [`--max-old-space-size=${heapMib}`], limitSeconds: 120, run }
}

/** Sends once to each of 20,000 topics, and then leaves them alone for longer than `metadataMaxIdleMs`. */
function forgetting({ title, faults }) {
  async function run(lab) {
    const producer = await lab.connect({ metadataMaxIdleMs: 500, metadataMaxAge: 500 })
    await sendOne(producer, 'orders')
    await lab.order(...faults)
    const startMib = await liveHeapMib()
    const grownMib = async () => (await liveHeapMib()) - startMib
    let failed = 0
    for (let group = 0; group < 20; group++) {
      await Promise.all(times(1000, (index) => sendOne(producer, `tenant-${group}-${index}`).catch(() => failed++)))
    }
    await sleep(1500)
    // An idle producer has no timer, so it is given an occasion to tidy up.
    await sendOne(producer, 'orders').catch(() => {})
    await lab.report({ failed, idle: await grownMib() })
    await producer.disconnect()
    await lab.report({ closed: await grownMib() })
  }
  const figures = {
    failed: { label: 'calls failed' },
    idle: { label: 'MiB of live heap once they are idle', atMost: 5 },
    closed: { label: 'after `disconnect()`', atMost: 5 },
  }
  return { title, cluster, figures, limitSeconds: 120, run }
}

const expiry = { deliveryTimeoutMs: 3000 }
const largeBuffer = Buffer.alloc(500_000, 'v')
const TOPIC_AUTHORIZATION_FAILED = 29

export const probes = {
  'write-full': {
    title: 'the broker stops, and `write()` takes 100 B records until it returns false',
    cluster,
    figures: { taken: { label: 'records taken' }, held: heldAtMost(1.5 * BUFFER_MIB) },
    async run(lab) {
      const producer = await connectBefore(lab, STOP)
      const grownMib = await watchMemory()
      const taken = writeUntilFull(producer, { topic: 'orders', value: VALUE })
      await lab.report({ taken, held: await grownMib() })
    },
  },
  expiry: failing({ title: 'those records expire', options: expiry, heapMib: 4096 }),
  'expiry-512': failing({ title: 'those records expire in a heap of 512 MiB', options: expiry, heapMib: 512 }),
  disconnect: failing({
    title: '`disconnect()` gives up on those records',
    heapMib: 4096,
    giveUp: (producer) => producer.disconnect({ timeoutMs: 100 }),
  }),

  'async-serializer': flooding({
    title: 'the broker stops; 10,000 sends of a 50 KB object through an async serializer, under limits of 4 + 16 MiB',
    fault: STOP,
    options: {
      bufferMemory: 4 * MIB,
      maxWaitingBytes: 16 * MIB,
      valueSerializer: async (value) => Buffer.from(JSON.stringify(value)),
    },
    callCount: 10_000,
    perTurn: 10_000,
    makesGarbage: true,
    call: (producer) => sendOne(producer, 'orders', { value: { text: freshText(50_000) } }),
    figures: { ...withinBothLimits, held: heldAtMost(1.25 * (4 + 16)) },
  }),
  'small-sends': flooding({
    title: 'the broker stalls; unawaited sends of 100 B, until they are refused',
    callCount: 3_000_000,
    perTurn: 1000,
    call: (producer) => sendOne(producer, 'orders', { value: largeBuffer.toString('latin1', 0, 100) }),
  }),
  'large-sends': flooding({
    title: 'the broker stalls; 1,000 unawaited sends of a 500 KB string',
    callCount: 1000,
    call: (producer) => sendOne(producer, 'orders', { value: freshText(500_000) }),
  }),
  'large-partitioned': flooding({
    title: 'the same with Buffers and a custom partitioner',
    options: { createPartitioner: () => () => 0 },
    callCount: 1000,
    call: (producer) => sendOne(producer, 'orders', { value: largeBuffer }),
  }),
  'large-aborted': {
    title: 'the broker stalls and the buffer is full; behind a call that waits, 2,000 sends of 500 KB are aborted',
    cluster,
    figures: withinBothLimits,
    async run(lab) {
      const producer = await connectBefore(lab, STALL)
      const grownMib = await watchMemory()
      const send = (signal) => producer.send({ topic: 'orders', messages: [{ value: freshText(500_000) }], signal })
      const peakBeforeMib = peakRssMib()
      await flood(200, () => send())
      const tally = await flood(2000, () => {
        const controller = new AbortController()
        setImmediate(() => controller.abort())
        return send(controller.signal)
      })
      await lab.report({ rise: peakRssMib() - peakBeforeMib, held: await grownMib(), failed: tally.failedCount })
    },
  },

  'idle-topics': forgetting({ title: '20,000 topics take one record each', faults: [] }),
  'refused-topics': forgetting({
    title: '20,000 topics are refused',
    faults: [['fail', 'Metadata', TOPIC_AUTHORIZATION_FAILED, { times: Infinity }]],
  }),

  'healthy-burst': {
    title: 'no outage: 900,000 unawaited sends of 100 B in one turn, which the limits must still let through',
    cluster: { ...cluster, isNull: true },
    figures: { failed: { label: 'calls failed', atMost: 0 } },
    async run(lab) {
      const producer = await lab.connect()
      await sendOne(producer, 'orders')
      const tally = await flood(900_000, () => sendOne(producer, 'orders'), Infinity)
      await producer.flush()
      await sleep(10)
      await lab.report({ failed: tally.failedCount })
    },
  },
}
