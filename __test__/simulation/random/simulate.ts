/** One run of the real producer against the test cluster: load under faults, healing, progress, then the audit. */
import type { Exchange } from '../../../src-ts/testing/exchange.js'
import { Audit } from './audit.js'
import { takeUnbalancedBudgets } from './budgets.js'
import { Faults } from './faults.js'
import { demandIsolation } from './isolation.js'
import { LookalikeWatch } from './lookalike-watch.js'
import { watchOpenCalls } from './memory-watch.js'
import { Quirks } from './quirks.js'
import { createScene, type Scene } from './scene.js'
import { SplitWatch } from './split-watch.js'
import { Tracer } from './tracer.js'
import { auditTransactions } from './transaction-audit.js'
import { WireWatch } from './wire-watch.js'
import { demandProgress, disconnect, runWorkload } from './workload.js'

export interface Report {
  /** Null for a clean run. */
  failure: string | null
  counts: Map<string, number>
}

const LIMIT = { limitMs: 24 * 3_600_000 }
const MAX_VIOLATIONS_SHOWN = 4

/** Runs must not overlap, since each takes the process's stray errors for its own. */
export async function simulate(seed: number, print?: (line: string) => void): Promise<Report> {
  const scene = createScene(seed, print)
  const { ledger } = scene
  ledger.count(`cluster ${scene.plan.cluster.flavour}`)
  print?.(JSON.stringify(scene.plan))
  const onStray = (error: unknown) => ledger.violation('no internal error', `${(error as Error)?.stack ?? error}`)
  process.on('unhandledRejection', onStray).on('uncaughtException', onStray)
  const tracer = scene.plan.traces ? new Tracer(scene) : null
  try {
    await play(scene)
    scene.hooks.audit()
    tracer?.audit()
  } catch (error) {
    const open = Array.from(ledger.pending, ({ what }) => what).join(', ')
    ledger.violation('the run ends', `${(error as Error).stack}\n  unsettled: ${open || 'nothing'}`)
  } finally {
    process.off('unhandledRejection', onStray).off('uncaughtException', onStray)
    tracer?.stop()
    takeUnbalancedBudgets(false)
    scene.hooks.stop()
    scene.store.trim()
  }
  const { violations, counts } = ledger
  if (violations.length === 0) return { failure: null, counts }
  const lines = [...violations.slice(0, MAX_VIOLATIONS_SHOWN), `replay: npm run simulate -- --seed ${seed}`]
  return { failure: `Seed ${seed} failed:\n  ${lines.join('\n  ')}`, counts }
}

async function play(scene: Scene): Promise<void> {
  const { world, ledger, random, store, producer, plan } = scene
  const { cluster } = world
  const wire = new WireWatch(scene)
  const splits = new SplitWatch(scene)
  const lookalikes = new LookalikeWatch(scene)
  const quirks = new Quirks(scene)
  const faults = new Faults(scene, quirks)
  const checkOpenCalls = watchOpenCalls(plan, ledger)
  const see = (exchange: Exchange) => {
    checkOpenCalls(world.nowMs)
    for (const watcher of [scene.neighbours, wire, splits, lookalikes, faults]) watcher.see(exchange)
  }
  cluster.intercept('*', see, { times: Infinity })
  const allSettled = () => world.runUntilTrue(() => ledger.pending.size === 0, LIMIT)

  if (random.chance(0.3)) scene.neighbours.arrive()
  await world.runUntil(runWorkload(scene), LIMIT)
  if (random.chance(0.5)) await allSettled()
  faults.heal()
  await allSettled()
  const mayBeFenced = () =>
    cluster.behaviour.release < 2.5 ||
    faults.hasFenced ||
    world.nowMs > plan.options.transactionTimeout ||
    wire.late.some(({ api }) => /Txn|InitProducerId/.test(api))
  await world.runUntil(demandProgress(scene, mayBeFenced), LIMIT)
  if (ledger.violations.length === 0) await world.runUntil(demandIsolation(scene), LIMIT)
  await world.runUntil(disconnect(scene, undefined), LIMIT)
  await world.runUntilTrue(() => world.loop.nextMs === Infinity, LIMIT)

  const { batches, usedBytes } = store.stats()
  const { bufferedBytes } = producer.health()
  if (batches + usedBytes + bufferedBytes > 0) {
    ledger.violation('the pool ends full', `${batches} batches hold ${usedBytes} bytes; ${bufferedBytes} are charged`)
  }
  for (const budget of takeUnbalancedBudgets(ledger.entries.some(({ told }) => told?.outcome === 'written')))
    ledger.violation('the pool ends full', budget)
  for (const objection of cluster.objections) {
    if (!quirks.explains(objection)) ledger.violation('requests are well formed', objection)
  }
  ledger.count('batch split', producer.metrics().producer['batch-split-total'])
  const audit = new Audit(scene, faults.amnesias, lookalikes)
  audit.run()
  splits.audit()
  scene.silentWrites.audit(audit)
  auditTransactions(scene, audit, faults.amnesias, wire)
}
