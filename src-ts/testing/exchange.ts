/**
 * One request and what becomes of it. An interceptor gets it before it is applied and may call these methods, which
 * chain. When the interceptor returns, whatever is left to do is done, unless it was held, delayed or ended.
 */
import type { ServedRequestOf, ServedResponseOf } from '../protocol/api.js'
import { encodeResponse, type RequestHeader } from '../protocol/frames.js'
import type { ApiName } from './behaviour.js'
import type { Call } from './handlers/call.js'
import type { Apis, Service } from './handlers/index.js'
import { topicNameOf } from './handlers/produce.js'
import { Later } from './later.js'
import { HEADER_BYTES, readHeader, type BatchHeader } from './record-batch.js'
import type { SaslSession } from './sasl-session.js'
import type { ClusterState } from './state.js'

/** The connection that a request came on, as far as answering it needs. */
export interface ExchangeConnection {
  readonly cluster: ClusterState
  readonly nodeId: number
  readonly session: SaslSession
  readonly abandoned: boolean
  repliesAreLost: boolean
  after(delayMs: number, action: () => void): void
  send(frame: Buffer): void
  readNext(pauseMs: number): void
  close(): void
  reset(): void
}

export type SentBatch = BatchHeader & { topic: string; partition: number; bytes: Buffer }

/** A reader at the end of the log is answered after this long, in place of a long poll. */
const EMPTY_FETCH_DELAY_MS = 20

export class Exchange<Name extends ApiName = ApiName> {
  readonly api: Name
  readonly version: number
  readonly clientId: string | null
  readonly nodeId: number
  /** When the broker took it up, on the monotonic clock. */
  readonly atMs: number
  /** Those of a Produce request, as they arrived. */
  readonly batches: SentBatch[]
  /** Null until it has been applied or failed. An interceptor may edit or replace it. */
  response: ServedResponseOf<Apis[Name]> | null = null
  private state: 'open' | 'held' | 'ended' = 'open'
  private throttleMs = 0
  /** Set if the response waits for other clients. `response` is empty until then. */
  private later: Later<unknown> | null = null

  constructor(
    readonly connection: ExchangeConnection,
    private readonly service: Service,
    private readonly header: RequestHeader,
    readonly request: ServedRequestOf<Apis[Name]>,
  ) {
    this.api = service.name as Name
    this.version = header.apiVersion
    this.clientId = header.clientId
    this.nodeId = connection.nodeId
    this.atMs = connection.cluster.clock.monotonicMs()
    this.batches = this.is('Produce') ? batchesOf(this) : []
  }

  /** Whether nobody has held or ended it. */
  get open(): boolean {
    return this.state === 'open'
  }

  is<Other extends ApiName>(api: Other): this is Exchange<Other> {
    return (this.api as ApiName) === api
  }

  /** The broker acts on it now, unless it has already. What follows befalls the reply only. */
  apply(): this {
    this.response ??= this.handle(() => 0)
    return this
  }

  /** Answers with this code, for everything or for the chosen topics and partitions. The others proceed as usual. */
  fail(errorCode: number, only?: (topic: string, partition: number) => boolean): this {
    this.response = this.handle((topic, partition = -1) =>
      !only || (topic !== undefined && only(topic, partition)) ? errorCode : 0,
    )
    return this
  }

  /** Reports a quota's delay, and ignores the connection for that long (KIP-219). */
  throttle(ms: number): this {
    this.throttleMs = Math.ceil(ms)
    return this
  }

  /** Nothing more happens on its connection until `release`, which works even after the client has gone. */
  hold(): this {
    if (this.state === 'open') this.state = 'held'
    return this
  }

  delay(ms: number): this {
    this.connection.after(ms, () => this.release())
    return this.hold()
  }

  /** Applies it if need be, and replies. */
  release(): void {
    if (!this.end()) return
    const { connection } = this.apply()
    if (this.is('Produce') && this.request.acks === 0 && !connection.cluster.behaviour.repliesToAcksZero) {
      // Closing the connection is the only way to tell such a client of an error.
      const failed = this.response?.responses?.some((topic) => topic.partitionResponses?.some((one) => one.errorCode))
      return failed ? connection.close() : connection.readNext(this.throttleMs)
    }
    if (this.later) {
      return this.later.whenGiven((response) => {
        this.response = response as typeof this.response
        // A reply lets the connection's next request in, which must not find the group halfway through a change.
        connection.after(0, () => this.reply(this.throttleMs))
      })
    }
    // Before KIP-219 a broker throttles by holding the reply back, and since then by pausing after it.
    const pauseMs = this.version < (this.service.api.throttlesFrom ?? 0) ? 0 : this.throttleMs
    const waitMs = this.waitBeforeReplyMs() + this.throttleMs - pauseMs
    if (waitMs > 0) connection.after(waitMs, () => this.reply(pauseMs))
    else this.reply(pauseMs)
  }

  /** The request is lost, and so is all that follows it: the connection stays open and silent. */
  drop(): void {
    this.end()
  }

  /** It is applied, and so are those behind it, but no reply reaches the client any more. */
  dropReply(): void {
    this.connection.repliesAreLost = true
    this.release()
  }

  /** Resets the connection, with no reply. */
  reset(): void {
    if (this.end()) this.connection.reset()
  }

  /** It is applied, and the connection closes after this share of the reply. */
  cutReply(share = 0.5): void {
    if (!this.end()) return
    const frame = this.apply().encode()
    this.connection.send(frame.subarray(0, Math.floor(frame.length * share)))
    this.connection.close()
  }

  /** It is applied, and `change` rewrites the reply, length included. By default the correlation id is spoiled. */
  garbleReply(change = (frame: Buffer): Buffer => frame.fill(0xa5, 4)): void {
    if (!this.end()) return
    this.connection.send(change(this.apply().encode()))
    this.connection.readNext(0)
  }

  /** False if it has ended already, or died with its broker. */
  private end(): boolean {
    const alive = this.state !== 'ended' && !this.connection.abandoned
    this.state = 'ended'
    return alive
  }

  private handle(forced: Call['forced']): ServedResponseOf<Apis[Name]> {
    const { cluster, nodeId, session } = this.connection
    const { version, clientId, response: earlier } = this
    const call = { cluster, nodeId, session, version, clientId: clientId ?? '', forced, earlier }
    const answer = this.service.handle(this.request, call)
    this.later = answer instanceof Later ? answer : null
    return (this.later ? {} : answer) as ServedResponseOf<Apis[Name]>
  }

  private waitBeforeReplyMs(): number {
    if (this.is('Produce')) return this.connection.cluster.node(this.nodeId).commitMs
    if (!this.is('Fetch')) return 0
    const found = this.response?.responses?.some((topic) => topic.partitions?.some((one) => one.records?.length))
    return found ? 0 : Math.min(this.request.maxWaitMs, EMPTY_FETCH_DELAY_MS)
  }

  private reply(pauseMs: number): void {
    this.connection.send(this.encode())
    const refused = (this.is('SaslHandshake') || this.is('SaslAuthenticate')) && this.response?.errorCode
    if (refused) this.connection.close()
    else this.connection.readNext(pauseMs)
  }

  private encode(): Buffer {
    const response = this.throttleMs ? { ...(this.response as object), throttleTimeMs: this.throttleMs } : this.response
    return Buffer.concat(encodeResponse(this.service.api, this.version, this.header.correlationId, response).chunks)
  }
}

function batchesOf({ request, connection }: Exchange<'Produce'>): SentBatch[] {
  return request.topicData.flatMap((data) => {
    const topic = topicNameOf(connection.cluster, data)
    return data.partitionData.flatMap(({ index: partition, records: bytes }) =>
      bytes && bytes.length >= HEADER_BYTES ? [Object.assign(readHeader(bytes), { topic, partition, bytes })] : [],
    )
  })
}
