/** A stream of messages into one topic. It reports on all of them together, when it finishes or fails. */
import { finished } from 'node:stream/promises'
import type { SendFailure } from '../../../index.js'
import { someMs } from '../../support/virtual-random.js'
import { newCall } from './calls.js'
import { describeError, type Entry } from './ledger.js'
import { addEntry, messageOf, pickFlaw, reuse } from './records.js'
import type { Scene } from './scene.js'

export async function runStream(scene: Scene): Promise<void> {
  const { plan, random, world, ledger, producer, hooks } = scene
  const topic = random.pick(Object.keys(plan.cluster.topics))
  const options = { acks: random.pick(plan.load.acks), compression: random.pick(plan.load.codecs) }
  const stream = producer.stream({ topic, ...options })
  const entries: Entry[] = []
  ledger.streams.push(entries)
  const ended = finished(stream)
  let isOver = false
  let wake = () => {}
  void ended.catch(() => {}).then(() => ((isOver = true), wake()))

  // Each message waits for the last one to be taken, so that it enters the ledger just as it reaches the producer.
  for (let left = random.int(1, plan.load.large ? 5 : 15); left > 0 && !isOver && !stream.destroyed; left--) {
    const call = { ...newCall(scene, 'stream', null), ...options }
    const flaw = random.chance(plan.load.badChance) ? pickFlaw(scene, topic) : undefined
    const entry = addEntry(scene, call, topic, { flaw })
    entries.push(entry)
    ledger.enter(call)
    const message = messageOf(scene, entry)
    await new Promise<void>((resolve) => {
      wake = resolve
      hooks.running = call
      stream.write(message, () => resolve())
      hooks.running = null
    })
    call.wasOvertaken = ledger.calls.at(-1) !== call
    // A stream may keep a message until it has called back, as any Writable may.
    reuse(message)
    if (random.chance(0.3)) await world.sleep(someMs(random, plan.load.longestPauseMs) - 1)
  }

  const { maxBlockMs, deliveryTimeoutMs } = plan.options
  const error = await ledger.attempt('the end of a stream', maxBlockMs + deliveryTimeoutMs, () => (stream.end(), ended))
  ledger.count(error ? 'stream destroyed' : 'stream finished')
  entries.forEach((entry, index) => (entry.told = fateOf(index, error)))
  if (
    error &&
    plan.calm &&
    plan.load.reconnects === 0 &&
    !entries.some(({ call }) => call.mayFail) &&
    !ledger.cannotRetry(error)
  ) {
    ledger.violation('no failure without a cause', `a stream: ${describeError(error)}`)
  }
}

/** An error lists the messages that were sent and are not known to be written. */
function fateOf(index: number, error: SendFailure | null): Entry['told'] {
  if (error && index >= error.takenCount!) return { outcome: 'not-written' }
  const { outcome = 'written', partition, offset } = error?.results.find((result) => result.index === index) ?? {}
  return { outcome, partition, offset }
}
