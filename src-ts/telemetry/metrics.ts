/** A producer's sensors, and the snapshot that gives them Java's metric names. */
import type { ProducerMetrics } from '../../index.js'
import type { Gauges, Wait } from './contract.js'
import { Latency } from './latency.js'
import { Sensor, type Reading } from './sensor.js'

function meter(name: string, { rate, total }: Reading): Record<string, number> {
  return { [`${name}-rate`]: rate, [`${name}-total`]: total }
}

function countMeter(name: string, { countRate, countTotal }: Reading): Record<string, number> {
  return { [`${name}-rate`]: countRate, [`${name}-total`]: countTotal }
}

function spread(name: string, { avg, max }: Reading): Record<string, number> {
  return { [`${name}-avg`]: avg, [`${name}-max`]: max }
}

/** Kept for each topic, and once more for the whole producer. */
class RecordSensors {
  readonly written = new Sensor()
  readonly batchBytes = new Sensor()
  readonly compression = new Sensor()
  readonly retried = new Sensor()
  readonly failed = new Sensor()

  batchWritten(nowMs: number, recordCount: number, wireBytes: number, rawBytes: number): void {
    this.written.record(nowMs, recordCount)
    this.batchBytes.record(nowMs, wireBytes)
    this.compression.record(nowMs, wireBytes / rawBytes)
  }

  read(nowMs: number): Record<string, number> {
    return {
      ...meter('record-send', this.written.read(nowMs)),
      ...meter('byte', this.batchBytes.read(nowMs)),
      ...meter('record-retry', this.retried.read(nowMs)),
      ...meter('record-error', this.failed.read(nowMs)),
    }
  }
}

/** Kept for each broker, and once more for the whole producer. */
class TrafficSensors {
  readonly requestBytes = new Sensor()
  readonly responseBytes = new Sensor()
  /** Of Produce requests alone, as in Java. */
  readonly latencyMs = new Latency()

  read(nowMs: number): Record<string, number> {
    const requests = this.requestBytes.read(nowMs)
    const responses = this.responseBytes.read(nowMs)
    return {
      ...countMeter('request', requests),
      ...meter('outgoing-byte', requests),
      ...spread('request-size', requests),
      ...countMeter('response', responses),
      ...meter('incoming-byte', responses),
      ...this.latencyMs.read('request-latency', nowMs),
    }
  }
}

export class Metrics {
  readonly records = new RecordSensors()
  readonly recordBytes = new Sensor()
  readonly queueTimeMs = new Sensor()
  readonly sendLatencyMs = new Latency()
  readonly recordsPerRequest = new Sensor()
  readonly splits = new Sensor()
  readonly exhaustions = new Sensor()
  readonly waitsMs: Record<Wait, Sensor> = {
    'bufferpool-wait': new Sensor(),
    'metadata-wait': new Sensor(),
    flush: new Sensor(),
    'txn-init': new Sensor(),
    'txn-begin': new Sensor(),
    'txn-send-offsets': new Sensor(),
    'txn-commit': new Sensor(),
    'txn-abort': new Sensor(),
  }

  readonly traffic = new TrafficSensors()
  readonly throttleMs = new Sensor()
  readonly opened = new Sensor()
  readonly closed = new Sensor()
  /** Each records how long the exchange took. */
  readonly authentications = { successful: new Sensor(), failed: new Sensor() }
  readonly reauthentications = { successful: new Sensor(), failed: new Sensor() }

  private readonly topics = new Map<string, RecordSensors>()
  private readonly nodes = new Map<number, TrafficSensors>()

  topic(name: string): RecordSensors {
    let sensors = this.topics.get(name)
    if (sensors === undefined) this.topics.set(name, (sensors = new RecordSensors()))
    return sensors
  }

  forgetTopic(name: string): void {
    this.topics.delete(name)
  }

  /** Null for a bootstrap address, which is no broker of its own. */
  node(nodeId: number): TrafficSensors | null {
    if (nodeId < 0) return null
    let sensors = this.nodes.get(nodeId)
    if (sensors === undefined) this.nodes.set(nodeId, (sensors = new TrafficSensors()))
    return sensors
  }

  snapshot(nowMs: number, gauges: Gauges): ProducerMetrics {
    const topics = [...this.topics].map(([name, sensors]) => [
      name,
      { ...sensors.read(nowMs), 'compression-rate': sensors.compression.read(nowMs).avg },
    ])
    const pacers = new Map(gauges.pacers)
    const nodes = [...this.nodes].map(([nodeId, sensors]) => {
      const { roundTripMs = 0, serviceMs = 0, window = 0 } = pacers.get(nodeId) ?? {}
      const learned = { 'pacer-round-trip-time': roundTripMs, 'pacer-service-time': serviceMs, 'pacer-window': window }
      return [nodeId, { ...sensors.read(nowMs), ...learned }]
    })
    return {
      producer: { ...this.readRecords(nowMs), ...this.readMemory(nowMs, gauges), ...this.readNetwork(nowMs, gauges) },
      topics: Object.fromEntries(topics),
      nodes: Object.fromEntries(nodes),
    }
  }

  private readRecords(nowMs: number): Record<string, number> {
    return {
      ...this.records.read(nowMs),
      ...meter('batch-split', this.splits.read(nowMs)),
      ...spread('record-size', this.recordBytes.read(nowMs)),
      ...spread('batch-size', this.records.batchBytes.read(nowMs)),
      ...spread('record-queue-time', this.queueTimeMs.read(nowMs)),
      ...this.sendLatencyMs.read('send-latency', nowMs),
      'records-per-request-avg': this.recordsPerRequest.read(nowMs).avg,
      'compression-rate-avg': this.records.compression.read(nowMs).avg,
    }
  }

  private readMemory(nowMs: number, gauges: Gauges): Record<string, number> {
    const waits = Object.entries(this.waitsMs).map(([what, sensor]) => [
      `${what}-time-ns-total`,
      Math.round(sensor.read(nowMs).total * 1e6),
    ])
    return {
      'buffer-total-bytes': gauges.bufferMemory,
      'buffer-available-bytes': Math.max(0, gauges.bufferMemory - gauges.bufferedBytes),
      'waiting-threads': gauges.waitingCalls,
      ...meter('buffer-exhausted', this.exhaustions.read(nowMs)),
      'bufferpool-wait-ratio': this.waitsMs['bufferpool-wait'].read(nowMs).rate / 1000,
      ...Object.fromEntries(waits),
    }
  }

  private readNetwork(nowMs: number, gauges: Gauges): Record<string, number> {
    const traffic = this.traffic.read(nowMs)
    const opened = this.opened.read(nowMs)
    const closed = this.closed.read(nowMs)
    const renewed = this.reauthentications.successful.read(nowMs)
    return {
      ...traffic,
      'network-io-rate': traffic['request-rate'] + traffic['response-rate'],
      'network-io-total': traffic['request-total'] + traffic['response-total'],
      'requests-in-flight': gauges.brokers.reduce((all, { inFlight }) => all + inFlight, 0),
      ...spread('produce-throttle-time', this.throttleMs.read(nowMs)),
      'metadata-age': Number.isFinite(gauges.metadataAgeMs) ? gauges.metadataAgeMs / 1000 : 0,
      'connection-count': Math.max(0, opened.total - closed.total),
      ...meter('connection-creation', opened),
      ...meter('connection-close', closed),
      ...countMeter('successful-authentication', this.authentications.successful.read(nowMs)),
      ...countMeter('failed-authentication', this.authentications.failed.read(nowMs)),
      ...countMeter('successful-reauthentication', renewed),
      ...countMeter('failed-reauthentication', this.reauthentications.failed.read(nowMs)),
      ...spread('reauthentication-latency', renewed),
    }
  }
}
