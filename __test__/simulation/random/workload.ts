/** The application: senders, transactions and reconnections side by side, and afterwards the demand for progress. */
import type { SendFailure } from '../../../index.js'
import { someMs } from '../../support/virtual-random.js'
import { makeProbe, makeRandomCall } from './calls.js'
import { CLOSING_THROTTLE_SHARE } from './faults.js'
import { describeError } from './ledger.js'
import type { Scene } from './scene.js'
import { runStream } from './streams.js'
import { runProbeTransaction, runRandomTransaction } from './transactions.js'

/** How long closing may wait for a socket to take what was written to it. */
const CLOSE_LINGER_MS = 1000
/** Beside the request timeouts that find silent connections: throttling, backoffs and refreshes. */
const RECOVERY_MS = 20_000

export async function runWorkload(scene: Scene): Promise<void> {
  const { senders, streams } = scene.plan.load
  await connect(scene)
  await Promise.all([
    ...Array.from({ length: senders }, () => send(scene)),
    ...Array.from({ length: streams }, () => runStream(scene)),
    transact(scene),
    reconnect(scene),
  ])
}

/** On a healed cluster every partition must take a record, or be known to be gone, and a transaction must commit. */
export async function demandProgress(scene: Scene, mayBeFenced: () => boolean): Promise<void> {
  const { plan, ledger, world } = scene
  async function insist(what: string, attempt: () => Promise<SendFailure | null>): Promise<void> {
    const untilMs = world.nowMs + 2 * plan.requestTimeout + RECOVERY_MS
    for (let pauseMs = 10; ; pauseMs *= 1.5) {
      const isLast = world.nowMs > untilMs
      const error = await attempt()
      if (!error) return
      if (isLast) return ledger.violation('progress resumes', `${what} still fails: ${describeError(error)}`)
      await world.sleep(Math.ceil(pauseMs))
    }
  }
  const isElsewhere = plan.clusterId !== 'any' && scene.session.clusterId !== world.cluster.clusterId
  if (scene.connected && isElsewhere) await disconnect(scene, undefined)
  if (!scene.connected) await insist('connect()', () => connect(scene))
  for (const [topic, { partitions }] of Object.entries(plan.cluster.topics)) {
    for (let partition = 0; partition < partitions; partition++) {
      const isGone = partition >= world.cluster.topic(topic).partitions.length
      // A shorter limit may end the call before the producer has asked often enough to be sure.
      if (isGone && plan.options.maxBlockMs < RECOVERY_MS) continue
      await insist(`a send to ${topic}${partition}${isGone ? ', which is gone,' : ''}`, async () => {
        const { error } = await makeProbe(scene, topic, partition)
        return isGone && error?.reason === 'unknown-partition' ? null : error
      })
    }
  }
  if (plan.load.transactions === 0) return
  let hasReconnected = false
  await insist('a transaction', async () => {
    const error = await runProbeTransaction(scene)
    if (error && !hasReconnected && isFinal(scene, error) && mayBeFenced()) {
      // What went to a lookalike under an old id may have used up the next epochs, and each connect() passes only one.
      hasReconnected = !scene.incarnations.current.isLookalike
      await disconnect(scene, undefined)
      await insist('connect()', () => connect(scene))
    }
    return error
  })
}

export async function disconnect(scene: Scene, timeoutMs: number | undefined): Promise<void> {
  const { ledger, producer, world, plan } = scene
  scene.connected = false
  scene.closing = true
  const last = ledger.transactions.at(-1)
  if (last) last.mayFail = true
  const checkSettled = ledger.expectSettled('disconnect()')
  const hear = scene.silentWrites.expectReport('disconnect()')
  const { maxBlockMs, deliveryTimeoutMs } = plan.options
  const boundMs =
    (timeoutMs ?? maxBlockMs + deliveryTimeoutMs + plan.requestTimeout * (1 + CLOSING_THROTTLE_SHARE)) + CLOSE_LINGER_MS
  const error = await ledger.attempt(`disconnect(${timeoutMs ?? ''})`, boundMs, () =>
    producer.disconnect({ timeoutMs }),
  )
  scene.closing = false
  hear(error)
  checkSettled()
  // A destroyed socket reports its end in the next turn of the event loop.
  await world.sleep(1)
  if (world.liveTimers + world.liveSockets > 0) {
    ledger.violation('nothing is left behind', `${world.liveTimers} timers and ${world.liveSockets} sockets`)
  }
}

/**
 * Whether only a new connection of the producer brings transactions back. Before Kafka 2.5 any doubt is final. So is
 * a transactional id that a wipe has taken, of which a coordinator with vague errors never says so.
 */
function isFinal({ world, incarnations }: Scene, error: SendFailure): boolean {
  const { release, vagueEndTxnErrors } = world.cluster.behaviour
  const isIdLost = incarnations.all.length > 1 && (vagueEndTxnErrors || /disconnect and connect/.test(error.message))
  return error.reason === 'fenced' || release < 2.5 || isIdLost
}

async function connect(scene: Scene): Promise<SendFailure | null> {
  const session = (scene.session = { startMs: scene.world.nowMs, clusterId: null })
  const error = await scene.ledger.attempt('connect()', Infinity, () => scene.producer.connect())
  scene.connected = !error
  if (!error) session.clusterId = scene.producer.cluster().clusterId
  if (error && scene.plan.isFaultless) scene.ledger.violation('no failure without a cause', describeError(error))
  return error
}

function pause({ world, random, plan }: Scene): Promise<void> {
  return world.sleep(someMs(random, plan.load.longestPauseMs) - 1)
}

async function send(scene: Scene): Promise<void> {
  const { random, plan, ledger, producer } = scene
  const { maxBlockMs, deliveryTimeoutMs } = plan.options
  const [awaitChance, pauseChance] = [random.pick([0, 0.1, 0.5]), random.pick([0.2, 0.8])]
  for (let step = 0; step < plan.load.steps; step++) {
    const settled = makeRandomCall(scene, null)
    if (random.chance(awaitChance)) await settled
    if (random.chance(pauseChance)) await pause(scene)
    if (random.chance(0.03)) {
      const checkSettled = ledger.expectSettled('flush()')
      const hear = scene.silentWrites.expectReport('flush()')
      const error = await ledger.attempt('flush()', maxBlockMs + deliveryTimeoutMs, () => producer.flush())
      hear(error)
      checkSettled()
    }
    if (random.chance(0.03)) await ledger.attempt('waitForRoom()', Infinity, () => producer.waitForRoom())
  }
}

async function transact(scene: Scene): Promise<void> {
  for (let left = scene.plan.load.transactions; left > 0; left--) {
    await runRandomTransaction(scene)
    if (scene.random.chance(0.3) || !scene.connected) await pause(scene)
  }
}

async function reconnect(scene: Scene): Promise<void> {
  const { plan, random, world } = scene
  for (let left = plan.load.reconnects; left > 0; left--) {
    await world.sleep(someMs(random, plan.load.longestPauseMs * 10))
    await disconnect(scene, plan.calm ? undefined : random.pick([undefined, 0, 5, 100, 2000]))
    await connect(scene)
  }
}
