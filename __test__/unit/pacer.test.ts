// The pacer against a model of a broker: one request at a time for `commitMs`, and `linkMs` of distance beside that.
import test from 'ava'
import { Pacer } from '../../src-ts/sender/pacer.js'

const STEP_MS = 0.05
const ARRIVAL_EVERY_STEPS = 10
const SMALL = 1000

class Model {
  pacer = new Pacer(5)
  nowMs = 0
  waiting: number[] = []
  inFlight: any[] = []
  latencies: number[] = []
  busyUntilMs = 0
  stalledUntilMs = 0
  steps = 0
  /** Changes the next request: `extraMs` of work, `sizeBytes`, `isOrdinary`. */
  quirks: any[] = []

  constructor(
    public commitMs: number,
    public linkMs: number,
  ) {}

  /** A record comes every half millisecond. Returns the median time of those that were answered. */
  run(durationMs: number): number {
    this.latencies = []
    for (const endMs = this.nowMs + durationMs; this.nowMs < endMs; this.nowMs += STEP_MS) {
      if (this.steps++ % ARRIVAL_EVERY_STEPS === 0) this.waiting.push(this.nowMs)
      if (this.nowMs < this.stalledUntilMs) continue
      while (this.inFlight[0]?.replyAtMs <= this.nowMs) {
        const { request, records, isOrdinary } = this.inFlight.shift()
        this.pacer.ended(request, isOrdinary, this.nowMs)
        for (const atMs of records) this.latencies.push(this.nowMs - atMs)
      }
      const mayGo = this.inFlight.length < 5 && this.pacer.nextRequestAtMs(this.nowMs) <= this.nowMs
      if (this.waiting.length > 0 && mayGo) this.send(this.quirks.shift())
    }
    return this.latencies.toSorted((a, b) => a - b)[this.latencies.length >> 1]
  }

  send({ extraMs = 0, sizeBytes = SMALL, isOrdinary = true } = {}) {
    this.busyUntilMs = Math.max(this.busyUntilMs, this.nowMs) + this.commitMs + extraMs
    const request = this.pacer.sent(sizeBytes, this.nowMs)
    this.inFlight.push({
      request,
      isOrdinary,
      records: this.waiting.splice(0),
      replyAtMs: this.busyUntilMs + this.linkMs,
    })
  }

  /** A round trip, and half of the time between two evenly spaced requests that keep the broker free of a queue. */
  get bestMs(): number {
    const roundTripMs = this.commitMs + this.linkMs
    return roundTripMs + Math.max(this.commitMs, roundTripMs / 5) / 2
  }
}

const SETTINGS = {
  'a fast broker': [0.2, 0],
  'a commit of 3 ms': [3, 0],
  'a commit of 30 ms': [30, 0],
  'a link of 30 ms': [0.1, 30],
  'a link of 60 ms': [0.1, 60],
  'a commit of 3 ms and a link of 10 ms': [3, 10],
}

function expectNearBest(t, model: Model, medianMs: number) {
  t.true(medianMs <= 1.15 * model.bestMs + STEP_MS, `${medianMs.toFixed(1)} ms, where ${model.bestMs} is the best`)
}

for (const [before, [commitMs, linkMs]] of Object.entries(SETTINGS)) {
  for (const [after, setting] of Object.entries(SETTINGS)) {
    test(`it is near the best pace with ${before}, and a second after a change to ${after}`, (t) => {
      const model = new Model(commitMs, linkMs)
      model.run(1000)
      expectNearBest(t, model, model.run(1000))
      ;[model.commitMs, model.linkMs] = setting
      model.run(1000)
      expectNearBest(t, model, model.run(300))
    })
  }

  for (const [upset, strike] of Object.entries({
    'a stalled event loop': (model) => (model.stalledUntilMs = model.nowMs + 80),
    'one slow reply': (model) => model.quirks.push({ extraMs: 80 }),
    'a throttle': (model) => model.quirks.push(...Array(3).fill({ extraMs: 25, isOrdinary: false })),
    'a lost connection': (model) => {
      for (const { request } of model.inFlight.splice(0)) model.pacer.ended(request, false, model.nowMs)
      model.stalledUntilMs = model.nowMs + 80
    },
    'large requests among the small': (model) => {
      for (let i = 0; i < 4; i++) model.quirks.push({ extraMs: 20, sizeBytes: 1_000_000 }, {})
    },
  })) {
    test(`with ${before}, what it has learned outlasts ${upset}`, (t) => {
      const model = new Model(commitMs, linkMs)
      model.run(2000)
      const { roundTripMs } = model.pacer
      strike(model)
      for (let step = 0; step < 80; step++) {
        model.run(5)
        t.true(
          Math.abs(model.pacer.roundTripMs - roundTripMs) <= 0.1 * roundTripMs + STEP_MS,
          `${model.pacer.roundTripMs} ms`,
        )
      }
      expectNearBest(t, model, model.run(200))
    })
  }
}
