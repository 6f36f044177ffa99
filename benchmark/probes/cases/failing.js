/** Whether failing costs more than succeeding. */
import { setTimeout as sleep } from 'node:timers/promises'
import { cpuMsOf, longestStallMs } from '../meters.js'
import { STOP, VALUE, connectBefore, freshText, sendOne, times } from '../traffic.js'

const cluster = { topics: { orders: 1 } }
const DAY_MS = 86_400_000
const GZIP_FOR_A_MOMENT = { compression: 1, timeoutMs: 200 }

const countRejected = (outcomes) => outcomes.filter(({ status }) => status === 'rejected').length

export const probes = {
  'bad-records': {
    title: 'the broker refuses every tenth of 2,000 calls, with a round trip of 10 ms and a delivery timeout of 10 s',
    cluster,
    figures: { failed: { label: 'good calls that failed', atMost: 0 }, took: { label: 'ms until all had settled' } },
    async run(lab) {
      const slow = ['delay', 'Produce', 10, { times: Infinity }]
      const producer = await connectBefore(lab, slow, { deliveryTimeoutMs: 10_000 })
      const tomorrow = { timestamp: String(Date.now() + DAY_MS) }
      const startMs = performance.now()
      const outcomes = await Promise.allSettled(
        times(2000, (index) => sendOne(producer, 'orders', index % 10 ? {} : tomorrow)),
      )
      const failed = countRejected(outcomes.filter((_, index) => index % 10))
      await lab.report({ failed, took: performance.now() - startMs })
    },
  },

  'mass-abort': {
    title: 'the broker stops; one signal aborts 100,000 sends',
    cluster,
    figures: {
      stall: { label: 'longest stall, ms', atMost: 100 },
      failed: { label: 'calls failed', atLeast: 100_000 },
    },
    async run(lab) {
      const producer = await connectBefore(lab, STOP)
      const controller = new AbortController()
      const { signal } = controller
      const send = () => producer.send({ topic: 'orders', messages: [{ value: VALUE }], signal })
      const settled = Promise.allSettled(times(100_000, send))
      await sleep(200)
      const stall = await longestStallMs(() => (controller.abort(), settled))
      await lab.report({ stall, failed: countRejected(await settled) })
    },
  },

  'gzip-timeouts': {
    title: 'the broker stops; for 3 s, 4,000 sends a second of 1 KB with gzip each reach their `timeoutMs`',
    cluster,
    figures: {
      cpu: { label: 'ms of CPU for each second', atMost: 500 },
      failed: { label: 'calls failed', atLeast: 12_000 },
    },
    async run(lab) {
      const producer = await connectBefore(lab, STOP)
      const send = () =>
        producer.send({ topic: 'orders', messages: [{ value: freshText(1000) }], ...GZIP_FOR_A_MOMENT })
      const rounds = []
      const cpuMs = await cpuMsOf(async () => {
        for (
          const startMs = performance.now();
          rounds.length < 300;
          await sleep(Math.max(startMs + 10 * rounds.length - performance.now(), 0))
        )
          rounds.push(Promise.allSettled(times(40, send)).then(countRejected))
        await Promise.all(rounds)
      })
      const failed = (await Promise.all(rounds)).reduce((sum, count) => sum + count)
      await lab.report({ cpu: cpuMs / 3, failed })
    },
  },

  'oversized-calls': {
    title: 'a second call of 30 MB, to a broker that has refused batches above 1 MB',
    cluster,
    figures: { sent: { label: 'MB on the wire', atMost: 1.25 * 30 } },
    async run(lab) {
      const producer = await lab.connect()
      const send = () => producer.send({ topic: 'orders', messages: times(3000, () => ({ value: freshText(10_000) })) })
      const sentMb = () => producer.metrics().producer['outgoing-byte-total'] / 1e6
      await send()
      const beforeMb = sentMb()
      await send()
      await lab.report({ sent: sentMb() - beforeMb })
    },
  },
}
