/** Pushing a client's metrics to the broker (KIP-714). These are loaded only for a cluster that offers them. */
import { defineApi, type ResponseOf } from './api.js'
import { array, boolean, bytes, int16, int32, int8, string, uuid } from './schema.js'

const versions = { minVersion: 0, maxVersion: 0, flexibleFrom: 0, throttlesFrom: 0 }
const outcome = { throttleTimeMs: int32.or(0), errorCode: int16.or(0) }

export const GetTelemetrySubscriptions = defineApi({
  key: 71,
  name: 'GetTelemetrySubscriptions',
  ...versions,
  /** The zero id asks the broker for one. */
  request: { clientInstanceId: uuid },
  response: {
    ...outcome,
    clientInstanceId: uuid,
    subscriptionId: int32.or(0),
    acceptedCompressionTypes: array(int8),
    pushIntervalMs: int32.or(0),
    telemetryMaxBytes: int32.or(0),
    deltaTemporality: boolean.or(false),
    /** Prefixes of names. None asks for nothing, and '*' for everything. */
    requestedMetrics: array(string),
  },
})

export const PushTelemetry = defineApi({
  key: 72,
  name: 'PushTelemetry',
  ...versions,
  request: {
    clientInstanceId: uuid,
    subscriptionId: int32,
    terminating: boolean,
    compressionType: int8.or(0),
    /** OpenTelemetry's `MetricsData`. */
    metrics: bytes,
  },
  response: outcome,
})

export type Subscription = ResponseOf<typeof GetTelemetrySubscriptions>
