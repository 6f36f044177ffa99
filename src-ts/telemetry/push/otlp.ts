/** Encodes OpenTelemetry's `MetricsData` as a Protocol Buffer. The numbers are the fields' in `metrics.proto`. */
import { Writer } from '../../protocol/writer.js'

export type Labels = Record<string, string>

export interface Point {
  readonly labels: Labels
  readonly value: number
}

export interface Series {
  readonly name: string
  /** A counter's points cover the time from `startedAtMs`. Any other series is a gauge. */
  readonly isCounter: boolean
  readonly points: Point[]
}

/** Times are on the wall clock. */
export interface Period {
  readonly startedAtMs: number
  readonly endedAtMs: number
  /** Whether counters start again with each push. */
  readonly isDelta: boolean
}

const WIRE_TYPE = { varint: 0, fixed64: 1, delimited: 2 }
const TEMPORALITY = { delta: 1, cumulative: 2 }

const writer = new Writer(4096)

function varints(...values: number[]): Buffer {
  for (const value of values) writer.unsignedVarint(value)
  return Buffer.concat(writer.take())
}

function integer(field: number, value: number): Buffer {
  return varints(field * 8 + WIRE_TYPE.varint, value)
}

/** A bigint is a `fixed64`, and a number a `double`. */
function eightBytes(field: number, value: bigint | number): Buffer {
  const body = Buffer.alloc(8)
  if (typeof value === 'bigint') body.writeBigUInt64LE(value)
  else body.writeDoubleLE(value)
  return Buffer.concat([varints(field * 8 + WIRE_TYPE.fixed64), body])
}

function nested(field: number, parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts)
  return Buffer.concat([varints(field * 8 + WIRE_TYPE.delimited, body.length), body])
}

const text = (field: number, value: string): Buffer => nested(field, [Buffer.from(value)])
const time = (field: number, ms: number): Buffer => eightBytes(field, BigInt(Math.round(ms)) * 1_000_000n)

function attributes(field: number, labels: Labels): Buffer[] {
  return Object.entries(labels).map(([key, value]) => nested(field, [text(1, key), nested(2, [text(1, value)])]))
}

function metric({ name, isCounter, points }: Series, { startedAtMs, endedAtMs, isDelta }: Period): Buffer[] {
  const times = isCounter ? [time(2, startedAtMs), time(3, endedAtMs)] : [time(3, endedAtMs)]
  const dataPoints = points.map(({ labels, value }) =>
    nested(1, [...times, eightBytes(4, value), ...attributes(7, labels)]),
  )
  if (!isCounter) return [text(1, name), nested(5, dataPoints)]
  const temporality = integer(2, isDelta ? TEMPORALITY.delta : TEMPORALITY.cumulative)
  const isMonotonic = integer(3, 1)
  return [text(1, name), nested(7, [...dataPoints, temporality, isMonotonic])]
}

export function encodeMetrics(resource: Labels, series: readonly Series[], period: Period): Buffer {
  const scopeMetrics = nested(
    2,
    series.map((one) => nested(2, metric(one, period))),
  )
  return nested(1, [nested(1, attributes(1, resource)), scopeMetrics])
}
