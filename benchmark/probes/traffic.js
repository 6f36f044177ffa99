/** Ways to load a producer that several probes share. */
import { randomBytes } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'

export const KEY = '0123456789abcdef'
export const VALUE = 'v'.repeat(100)

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

/** A flat string that shares its bytes with no other, as one read from a socket is. */
export const freshText = (sizeBytes) => randomBytes(sizeBytes / 2).toString('hex')

export const sendOne = (producer, topic, more) => producer.send({ topic, messages: [{ value: VALUE, ...more }] })

/** `laneCount` callers, each of which awaits one call after another. */
export function callInLanes(callCount, call, laneCount = 1000) {
  let left = callCount
  async function lane() {
    while (left-- > 0) await call()
  }
  return Promise.all(times(laneCount, lane))
}

/** Writes until the producer says to slow down, and returns how many records it took. */
export function writeUntilFull(producer, record, onSettled = () => {}) {
  let recordCount = 1
  while (producer.write(record, onSettled)) recordCount++
  return recordCount
}

/** By then the limits have long been reached, and further errors would only take time. */
const ENOUGH_FAILURES = 10_000

/** Makes calls and awaits none, `perTurn` in each turn of the event loop. The tally goes on counting rejections. */
export async function flood(callCount, call, perTurn = 10, enoughFailures = ENOUGH_FAILURES) {
  const tally = { failedCount: 0 }
  const countFailure = () => void tally.failedCount++
  for (let index = 1; index <= callCount && tally.failedCount < enoughFailures; index++) {
    call().catch(countFailure)
    if (index % perTurn === 0) await nextTurn()
  }
  return tally
}

export const STOP = ['stopBroker', 1]
export const STALL = ['delay', 'Produce', 600_000, { times: Infinity }]

/** Resolves to a producer that knows the topic "orders", and whose broker has since met the fault. */
export async function connectBefore(lab, fault, options) {
  const producer = await lab.connect(options)
  await sendOne(producer, 'orders')
  await lab.order(fault)
  return producer
}
