/** Makes one call of `send`, `sendBatch`, `produce` or `write`, and enters it and its answer in the ledger. */
import type { Receipt, SendFailure, WireProducer, WireTransaction } from '../../../index.js'
import { someMs } from '../../support/virtual-random.js'
import type { Call, TransactionEntry } from './ledger.js'
import { addEntry, messageOf, pickFlaw, reuse } from './records.js'
import type { Scene } from './scene.js'

/** Each makes a batch of over a megabyte: one that can be split, and one that cannot. */
const HUGE_CALLS = [[400_000, 400_000, 400_000], [1_100_000]]

export interface Within {
  handle: WireTransaction
  entry: TransactionEntry
}

export function newCall(scene: Scene, method: Call['method'], within: Within | null): Call {
  const { plan, random, ledger, world } = scene
  const hasOptions = method === 'send' || method === 'sendBatch'
  const { acks, compression } = hasOptions
    ? { acks: random.pick(plan.load.acks), compression: random.pick(plan.load.codecs) }
    : plan.options.sendDefaults
  return {
    id: ledger.calls.length,
    session: scene.session,
    method,
    nestedIn: scene.hooks.running,
    entries: [],
    acks: within ? -1 : acks,
    compression,
    transaction: within?.entry ?? null,
    mayFail: !scene.connected,
    startMs: world.nowMs,
    settled: null,
    error: null,
    reply: null,
  }
}

/** Resolves when the call has settled, either way. */
export function makeRandomCall(scene: Scene, within: Within | null): Promise<Call> {
  const { plan, random, world } = scene
  const write = random.chance(plan.load.silentChance) ? 'silent write' : 'write'
  const method = random.pick(['send', 'send', 'sendBatch', 'produce', within ? 'send' : write] as const)
  const call = newCall(scene, method, within)
  const topics = Object.keys(plan.cluster.topics)
  const isSingle = method !== 'send' && method !== 'sendBatch'
  for (let sections = method === 'sendBatch' ? random.int(1, 3) : 1; sections > 0; sections--) {
    const topic = random.pick(topics)
    const partition = random.chance(0.5) ? random.int(0, plan.cluster.topics[topic].partitions - 1) : undefined
    const count = isSingle ? 1 : random.int(1, random.pick([1, 1, 3, 3, 6, 25]))
    const badAt = random.chance(plan.load.badChance) ? random.int(0, count - 1) : -1
    for (let index = 0; index < count; index++) {
      addEntry(scene, call, topic, { partition, flaw: index === badAt ? pickFlaw(scene, topic) : undefined })
    }
    if (plan.hangsUp && !isSingle && call.id < 10 && random.chance(0.25)) {
      for (const sizeBytes of random.pick(HUGE_CALLS))
        addEntry(scene, call, topic, { partition: partition ?? 0, sizeBytes })
    }
  }
  if (random.chance(plan.load.timeoutChance)) {
    call.timeoutMs = someMs(random, plan.load.longestPauseMs)
    call.mayFail = true
  }
  if (method === 'silent write') return Promise.resolve(scene.silentWrites.make(call))
  let signal: AbortSignal | undefined
  if (random.chance(plan.load.signalChance)) {
    const controller = new AbortController()
    signal = controller.signal
    call.mayFail = true
    void world.sleep(someMs(random, plan.load.longestPauseMs) - 1).then(async () => {
      if (call.settled) return
      scene.ledger.trace(() => `app    signal of call ${call.id}`)
      controller.abort()
      await world.sleep(1)
      if (!call.settled) scene.ledger.violation('a signal ends its call', `call ${call.id} goes on`)
    })
  }
  return perform(scene, call, within?.handle ?? scene.producer, signal)
}

/** One good record at `acks: -1`. */
export function makeProbe(
  scene: Scene,
  topic: string,
  partition: number,
  { within = null, sizeBytes, mayFail = false }: { within?: Within | null; sizeBytes?: number; mayFail?: boolean } = {},
): Promise<Call> {
  const call = { ...newCall(scene, 'send', within), acks: -1 }
  call.mayFail ||= mayFail
  addEntry(scene, call, topic, { partition, sizeBytes })
  return perform(scene, call, within?.handle ?? scene.producer, undefined)
}

function perform(
  scene: Scene,
  call: Call,
  sender: WireProducer | WireTransaction,
  signal?: AbortSignal,
): Promise<Call> {
  const { ledger, producer } = scene
  const { method, entries, acks, compression, timeoutMs } = call
  const messages = entries.map((entry) => messageOf(scene, entry))
  const [{ topic }] = entries
  if (call.transaction && call.mayFail) call.transaction.mayFail = true
  const settle = ledger.open(call)
  return new Promise((resolve) => {
    let hasReturned = false
    const finish = (error: SendFailure | null) => {
      if (!hasReturned) ledger.violation('a callback is never synchronous', `call ${call.id}`)
      settle(error)
      resolve(call)
      if (method === 'write') scene.hooks.enter('callback', entries[0])
    }
    const onReceipt = ({ partition, offset }: Receipt) => {
      entries[0].told = { outcome: 'written', partition, offset: offset ?? undefined }
      finish(null)
    }
    const onReply = (reply: Call['reply']) => {
      call.reply = reply
      finish(null)
    }
    // Each of these may stand beside the messages, or in an argument of its own.
    const limits = { signal, timeoutMs }
    const [beside, apart] = method === 'write' || scene.random.chance(0.5) ? [limits, undefined] : [{}, limits]
    scene.hooks.during(call, () => {
      if (method === 'write') {
        producer.write({ topic, ...messages[0], ...beside }, (error, receipt) =>
          error ? finish(error) : onReceipt(receipt),
        )
      } else if (method === 'produce') {
        sender.produce({ topic, ...messages[0], ...beside }, apart).then(onReceipt, finish)
      } else if (method === 'send') {
        sender.send({ topic, messages, acks, compression, ...beside }, apart).then(onReply, finish)
      } else {
        const topicMessages = entries.map((entry, index) => ({ topic: entry.topic, messages: [messages[index]] }))
        sender.sendBatch({ topicMessages, acks, compression, ...beside }, apart).then(onReply, finish)
      }
    })
    hasReturned = true
    for (const message of messages) reuse(message)
  })
}
