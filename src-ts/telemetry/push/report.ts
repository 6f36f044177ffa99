/** Turns a producer's metrics into what a subscription asks for, under the names that Java's producer pushes. */
import type { ProducerMetrics } from '../../../index.js'
import type { Subscription } from '../../protocol/telemetry-messages.js'
import { encodeMetrics, type Labels, type Series } from './otlp.js'

const PREFIX = 'org.apache.kafka.producer.'
/** A push is encoded in one turn of the event loop, which sends wait for. This many points take a few milliseconds. */
const MAX_TOPIC_POINTS = 2000

/** The counters at the last push that a broker accepted, from which the next push's deltas are counted. */
export interface Baseline {
  readonly atMs: number
  readonly totals: ReadonlyMap<string, number>
}

export interface Report {
  readonly payload: Buffer
  readonly baseline: Baseline
}

type Group = [infix: string, labels: Labels, values: Record<string, number>]

export function reportOf(
  { producer, nodes, topics }: ProducerMetrics,
  { requestedMetrics, deltaTemporality, telemetryMaxBytes }: Subscription,
  resource: Labels,
  baseline: Baseline,
  wallMs: number,
): Report {
  const totals = new Map<string, number>()

  function seriesOf(groups: Group[]): Series[] {
    const byName = new Map<string, Series>()
    for (const [infix, labels, values] of groups) {
      for (const [metric, reading] of Object.entries(values)) {
        const name = `${PREFIX}${infix}${metric.replaceAll('-', '.')}`
        const isCounter = metric.endsWith('-total')
        const key = `${name} ${Object.values(labels).join()}`
        const before = isCounter && deltaTemporality ? (baseline.totals.get(key) ?? 0) : 0
        if (isCounter) totals.set(key, reading)
        if (!requestedMetrics.some((prefix) => prefix === '*' || name.startsWith(prefix))) continue
        if (!byName.has(name)) byName.set(name, { name, isCounter, points: [] })
        // A topic that was idle for long is forgotten, and counts from zero again.
        byName.get(name)?.points.push({ labels, value: reading < before ? reading : reading - before })
      }
    }
    return [...byName.values()]
  }

  const ofNodes = Object.entries(nodes).map(([id, values]): Group => ['node.', { node_id: `node-${id}` }, values])
  const essential = seriesOf([['', {}, producer], ...ofNodes])
  const ofTopics = seriesOf(Object.entries(topics).map(([topic, values]) => ['topic.', { topic }, values]))
  const period = { startedAtMs: baseline.atMs, endedAtMs: wallMs, isDelta: deltaTemporality }
  const topicPoints = ofTopics.reduce((count, { points }) => count + points.length, 0)
  const whole = topicPoints > MAX_TOPIC_POINTS ? null : encodeMetrics(resource, [...essential, ...ofTopics], period)
  return {
    payload: whole !== null && whole.length <= telemetryMaxBytes ? whole : encodeMetrics(resource, essential, period),
    baseline: deltaTemporality ? { atMs: wallMs, totals } : baseline,
  }
}
