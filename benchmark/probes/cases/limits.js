/** Whether the memory limits hold for every sender and hook, and refuse only those who ignore back-pressure. */
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { startOpenTelemetry } from '../../drivers/node/spans.js'
import { MIB, meterLiveMemory, watchMemory } from '../meters.js'
import { STALL, STOP, connectBefore, flood, freshText, sendOne, times } from '../traffic.js'

const cluster = { topics: { orders: 6, cold: 6 } }
const LIMITS = { bufferMemory: 16 * MIB, maxWaitingBytes: 16 * MIB }
const HELD = { label: 'MiB held', atMost: 1.25 * 32 }
/** A producer that refuses everything holds nothing, and must not pass. */
const TAKEN = { label: 'calls taken', atLeast: 1000 }
const NONE_REFUSED = { label: 'calls refused', atMost: 0 }

const hearsAcknowledgements = { interceptors: [{ onAcknowledgement() {} }] }

/** Memory is weighed in the turn of the last call, so that refusals which are yet to be told count too. */
function flooding({ title, fault = STOP, options, callCount = 100_000, prepare, call }) {
  async function run(lab) {
    prepare?.(lab)
    const liveMib = meterLiveMemory(lab)
    const producer = await connectBefore(lab, fault, { ...LIMITS, ...options })
    const startMib = liveMib()
    const tally = await flood(callCount, () => call(producer), 2000, Infinity)
    const held = liveMib() - startMib
    for (let told = -1; told < tally.failedCount; await sleep(100)) told = tally.failedCount
    await lab.report({ held, taken: callCount - tally.failedCount })
  }
  return { title, cluster, figures: { held: HELD, taken: TAKEN }, limitSeconds: 120, run }
}

/** The application fills the rest of Node's shared 8 KB slab, which a small copy made from it would keep alive. */
function smallBuffer() {
  for (let count = 0; count < 2; count++) Buffer.allocUnsafe(4000).fill(1)
  return Buffer.from('0123456789')
}

function burst(topic) {
  async function run(lab) {
    const producer = await lab.connect()
    await sendOne(producer, 'orders')
    const calls = times(400_000, () => sendOne(producer, topic, { value: '0123456789' }))
    await lab.report({ refused: (await Promise.allSettled(calls)).filter(({ reason }) => reason).length })
  }
  const title = `default limits, a healthy broker: 400,000 sends of 10 B in one turn, to the topic "${topic}"`
  return { title, cluster: { ...cluster, isNull: true }, figures: { refused: NONE_REFUSED }, run }
}

export const probes = {
  refused: flooding({
    title: 'the broker stops; 400,000 unawaited sends, 2,000 a turn',
    callCount: 400_000,
    call: (producer) => sendOne(producer, 'orders'),
  }),
  'slabs-cold': flooding({
    title: "a topic's first metadata never comes; sends of small Buffers",
    fault: ['delay', 'Metadata', 600_000, { times: Infinity }],
    call: (producer) => sendOne(producer, 'cold', { value: smallBuffer() }),
  }),
  'slabs-acknowledged': flooding({
    title: 'the broker stops; sends with a small Buffer as a header, and `onAcknowledgement`',
    options: hearsAcknowledgements,
    call: (producer) => sendOne(producer, 'orders', { headers: { id: smallBuffer() } }),
  }),
  'many-headers': flooding({
    title: 'the broker stops; sends with 30 headers, and `onAcknowledgement`',
    options: hearsAcknowledgements,
    callCount: 50_000,
    call: (producer) =>
      sendOne(producer, 'orders', { headers: Object.fromEntries(times(30, (index) => [`h${index}`, freshText(16)])) }),
  }),
  traced: flooding({
    title: 'the broker stops; sends under `kafkawire/otel`',
    prepare: ({ load }) => load('kafkawire/otel').instrument(startOpenTelemetry(load)),
    call: (producer) => sendOne(producer, 'orders'),
  }),

  'slow-serializer': {
    title: '`write()` takes 500 KB objects for an async serializer that does not answer, until it returns false',
    cluster,
    figures: { held: HELD, taken: { label: 'records taken', atLeast: 2 } },
    async run(lab) {
      // The serializer keeps each object, as one that waits for a schema registry does.
      const answered = sleep(600_000)
      const valueSerializer = (value) => (value.text ? answered.then(() => value.text) : value)
      const producer = await connectBefore(lab, STALL, { ...LIMITS, valueSerializer })
      const grownMib = await watchMemory()
      let taken = 1
      while (taken < 2000 && producer.write({ topic: 'orders', value: { text: freshText(500_000) } }, () => {})) taken++
      await lab.report({ taken, held: await grownMib() })
    },
  },

  'patient-writers': {
    title: 'a healthy broker; 2,000 writers of 50 KB records, each of which waits for room when `write()` says false',
    cluster: { ...cluster, isNull: true },
    figures: { refused: NONE_REFUSED, written: { label: 'records written', atLeast: 10_000 } },
    async run(lab) {
      const producer = await lab.connect(LIMITS)
      await sendOne(producer, 'orders')
      const record = { topic: 'orders', value: freshText(50_000) }
      const counts = { refused: 0, written: 0 }
      const count = (error) => void counts[error ? 'refused' : 'written']++
      async function writer() {
        await producer.waitForRoom()
        for (let left = 5; left > 0; left--) if (!producer.write(record, count)) await producer.waitForRoom()
      }
      // The writers join one by one, so each has had the chance to see that the buffer is full.
      const writers = []
      while (writers.length < 2000) {
        writers.push(writer())
        await Promise.resolve()
      }
      await Promise.all(writers)
      await producer.flush()
      await nextTurn()
      await lab.report(counts)
    },
  },
  'burst-warm': burst('orders'),
  'burst-cold': burst('cold'),
}
