/** The requests in flight on one connection. Replies come in request order; each request ends exactly once. */
import { KafkaJSRequestTimeoutError, messageOf } from '../common/errors.js'
import type { Api } from '../protocol/api.js'
import {
  BASE_REPLY_BYTES,
  decodeResponse,
  encodeRequest,
  FrameSplitter,
  maxReplyBytes,
  peekCorrelationId,
} from '../protocol/frames.js'
import type { NetworkOptions, RequestHandler, RequestInfo } from './contract.js'
import type { Transport, Write } from './transport.js'

/** Correlation ids wrap at 2^31. */
const ID_MASK = 0x7fffffff
/** A garbled throttle time must not silence a connection for days. */
const MAX_THROTTLE_MS = 300_000

/** One object serves the pipeline and the transport, so that a request needs no closure. */
class Pending implements Write {
  deadlineMs = Infinity
  /** Set only for a request that expects no reply. */
  onTaken: (() => void) | null = null

  constructor(
    readonly api: Api<never, unknown>,
    readonly request: unknown,
    readonly handler: RequestHandler<unknown>,
    readonly info: RequestInfo,
    readonly sentAtMs: number,
    readonly replyEntries: number,
  ) {}

  onReleased(): void {
    this.handler.onReleased?.()
  }
}

/** What the pipeline needs of its connection. */
export interface PipelineOwner {
  readonly nodeId: number
  readonly address: string
  /** Called before the handler of a request that has succeeded. Null for one that expects no reply. */
  onProgress(answered: RequestInfo | null, durationMs: number): void
  onUnreadable(problem: string): void
}

export class Pipeline {
  readonly splitter = new FrameSplitter()
  /** Nothing may be sent before this time (KIP-219). */
  throttledUntilMs = -Infinity
  readonly #owner: PipelineOwner
  readonly #transport: Transport
  readonly #options: NetworkOptions
  #awaitingReply: Pending[] = []
  /** Requests that expect no reply, until the socket has taken them. */
  #awaitingWrite: Pending[] = []
  #nextId = 0
  /** The id after that of the last reply. */
  #firstUnansweredId = 0
  #failure: Error | null = null

  constructor(owner: PipelineOwner, transport: Transport, options: NetworkOptions) {
    this.#owner = owner
    this.#transport = transport
    this.#options = options
  }

  get inFlight(): number {
    return this.#awaitingReply.length + this.#awaitingWrite.length
  }

  /** Whether a request that expects no reply has been sent since the last one that the broker answered. */
  get hasUnconfirmedWrites(): boolean {
    return ((this.#nextId - this.#firstUnansweredId) & ID_MASK) > this.#awaitingReply.length
  }

  get unanswered(): RequestInfo[] {
    return this.#awaitingReply.map(({ info }) => info)
  }

  get deadlineMs(): number {
    return this.#oldest()?.deadlineMs ?? Infinity
  }

  send<Request, Response>(
    api: Api<Request, Response>,
    version: number,
    request: Request,
    handler: RequestHandler<Response>,
    expectsResponse: boolean,
  ): void {
    const { client, runtime, observer } = this.#options
    const correlationId = this.#nextId
    const { chunks, sizeBytes } = encodeRequest(api, version, correlationId, client.clientId, request)
    if (this.#failure) return this.#refuse(handler, this.#failure)

    this.#nextId = (correlationId + 1) & ID_MASK
    const info: RequestInfo = {
      nodeId: this.#owner.nodeId,
      broker: this.#owner.address,
      correlationId,
      apiName: api.name,
      apiKey: api.key,
      apiVersion: version,
      sentAt: runtime.wallMs(),
      sizeBytes,
    }
    const sentAtMs = this.#options.nowMs()
    const pending = new Pending(api, request, handler, info, sentAtMs, api.replyEntries?.(request) ?? 0)
    if (client.enforceRequestTimeout) pending.deadlineMs = sentAtMs + client.requestTimeoutMs
    if (expectsResponse) this.#awaitingReply.push(pending)
    else this.#awaitWrite(pending)
    this.#transport.write(chunks, expectsResponse && handler.onReleased === undefined ? null : pending)
    observer.requestSent(info)
    // The connection had no deadline, and now it has one.
    if (this.inFlight === 1 && !handler.wakesByItself) this.#options.wake()
  }

  receive(chunk: Buffer): void {
    this.splitter.push(chunk)
    // A handler may close the connection.
    while (!this.#failure) {
      let frame: Buffer | null
      let response: unknown
      const pending = this.#awaitingReply[0] as Pending | undefined
      this.splitter.maxFrameBytes = pending ? maxReplyBytes(pending.api, pending.replyEntries) : BASE_REPLY_BYTES
      try {
        frame = this.splitter.next()
        if (!frame) return
        if (!this.#answers(pending, peekCorrelationId(frame))) continue
        response = decodeResponse(pending.api, pending.info.apiVersion, frame, pending.replyEntries, pending.request)
      } catch (error) {
        return this.#owner.onUnreadable(`${pending ? `to ${pending.api.name}` : 'to no request'}: ${messageOf(error)}`)
      }
      this.#awaitingReply.shift()
      this.#complete(pending, response, frame.length)
    }
  }

  /** The error for the request whose deadline is `deadlineMs`. `detail` follows KafkaJS's words. */
  timeoutError(detail = ''): Error {
    const { apiName, apiKey, apiVersion, broker, correlationId, sentAt } = this.#oldest()!.info
    return new KafkaJSRequestTimeoutError(
      `Request ${apiName}(key: ${apiKey}, version: ${apiVersion}) timed out${detail}`,
      {
        broker,
        correlationId,
        createdAt: sentAt,
        sentAt,
        pendingDuration: 0,
      },
    )
  }

  /** Fails what is in flight, in the order sent, and whatever is sent later. */
  fail(error: Error): void {
    this.#failure = error
    const timedOut = error instanceof KafkaJSRequestTimeoutError ? this.#oldest() : undefined
    const failed = [...this.#awaitingReply, ...this.#awaitingWrite].sort(
      (a, b) => this.#position(a.info.correlationId, this.#nextId) - this.#position(b.info.correlationId, this.#nextId),
    )
    this.#awaitingReply = []
    this.#awaitingWrite = []
    for (const pending of failed) {
      this.#options.observer.requestFailed(pending.info, error, pending === timedOut)
      pending.handler.onFailure(error)
    }
  }

  /** False for a reply to a request that expected none, which Event Hubs sends. It throws for any other stranger. */
  #answers(pending: Pending | undefined, id: number): pending is Pending {
    const dueId = pending ? pending.info.correlationId : this.#nextId
    const from = this.#firstUnansweredId
    const isDue = pending !== undefined && id === dueId
    if (!isDue && (id < 0 || this.#position(id, from) >= this.#position(dueId, from))) {
      throw new Error(`its correlation id is ${id}${pending ? `, not ${dueId}` : ''}`)
    }
    this.#firstUnansweredId = (id + 1) & ID_MASK
    return isDue
  }

  #position(id: number, fromId: number): number {
    return (id - fromId) & ID_MASK
  }

  #oldest(): Pending | undefined {
    const reply = this.#awaitingReply[0] as Pending | undefined
    const write = this.#awaitingWrite[0] as Pending | undefined
    return !reply || (write && write.deadlineMs < reply.deadlineMs) ? write : reply
  }

  #refuse(handler: RequestHandler<unknown>, failure: Error): void {
    this.#options.runtime.defer(() => {
      handler.onReleased?.()
      handler.onFailure(failure)
    })
  }

  #awaitWrite(pending: Pending): void {
    this.#awaitingWrite.push(pending)
    pending.onTaken = () => {
      // A socket takes bytes in order, so those before this request have been taken too.
      while (this.#awaitingWrite.includes(pending)) this.#complete(this.#awaitingWrite.shift()!, null, 0)
    }
  }

  #complete(pending: Pending, response: unknown, responseBytes: number): void {
    const nowMs = this.#options.nowMs()
    const throttleMs = Math.max((response as { throttleTimeMs?: number } | null)?.throttleTimeMs ?? 0, 0)
    if (throttleMs > 0 && pending.info.apiVersion >= (pending.api.throttlesFrom ?? Infinity)) {
      this.#pause(nowMs, Math.min(throttleMs, MAX_THROTTLE_MS))
    }
    this.#owner.onProgress(response === null ? null : pending.info, nowMs - pending.sentAtMs)
    this.#options.observer.requestCompleted(pending.info, responseBytes, nowMs - pending.sentAtMs, throttleMs)
    pending.handler.onResponse(response)
    if (!pending.handler.wakesByItself) this.#options.wake()
  }

  /** The broker reads nothing meanwhile, so the requests in flight get that much longer. */
  #pause(nowMs: number, pauseMs: number): void {
    this.throttledUntilMs = Math.max(this.throttledUntilMs, nowMs + pauseMs)
    for (const pending of [...this.#awaitingReply, ...this.#awaitingWrite]) pending.deadlineMs += pauseMs
  }
}
