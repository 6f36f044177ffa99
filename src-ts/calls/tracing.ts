/** Runs a call inside the `kafkawire:send` tracing channel, in the order of events that `tracePromise` has. */
import { AsyncResource } from 'node:async_hooks'
import type { SendFailure } from '../../index.js'
import type { RecordBuffer } from '../accumulator/record-buffer.js'
import { sendChannel, type SendContext } from '../telemetry/channels.js'
import { topicMessages, type TopicMessages } from './arguments.js'
import type { PendingSend, SendWatcher } from './pending-send.js'
import { resultsOf } from './results.js'

/** The heap of a traced call, and what a tracer keeps for each message: a span, its attributes, and a copy with headers. */
const CALL_HEAP_BYTES = 1024
const RECORD_HEAP_BYTES = 3072

/** The producer, as a trace names it. */
export interface TraceSubject {
  readonly clientId: string
  producer(): SendContext['producer']
  clusterId(): string | null
}

class TraceWatcher implements SendWatcher {
  nextWatcher: SendWatcher | null = null
  readonly #asyncContext = new AsyncResource('kafkawire.trace')
  readonly #send: PendingSend
  readonly #context: SendContext & { result?: unknown; error?: unknown }

  constructor(send: PendingSend, context: SendContext) {
    this.#send = send
    this.#context = context
  }

  /** The trace's context keeps the caller's messages for as long as the call is open. */
  staged(records: RecordBuffer, from: number): void {
    const count = records.count - from
    this.#send.addHeldBytes(count * RECORD_HEAP_BYTES + records.packedBytes(from, count))
  }

  settled(error: SendFailure | null): void {
    this.#asyncContext.runInAsyncScope(this.#publish, this, error)
  }

  #publish(error: SendFailure | null): void {
    const context = this.#context
    context.results = error?.results ?? resultsOf(this.#send.layout)
    if (error === null) context.result = this.#send.result()
    else {
      context.error = error
      sendChannel.error.publish(context)
    }
    sendChannel.asyncStart.publish(context)
    sendChannel.asyncEnd.publish(context)
  }
}

/** `proceed` gets the messages as the channel's subscribers have left them. */
export function traced(
  subject: TraceSubject,
  operation: SendContext['operation'],
  transactional: boolean,
  send: PendingSend,
  topics: readonly TopicMessages[],
  proceed: (topics: TopicMessages[]) => void,
): void {
  const context: SendContext = {
    producer: subject.producer(),
    clientId: subject.clientId,
    clusterId: subject.clusterId(),
    operation,
    transactional,
    topicMessages: topics.map(({ topic, messages }) => ({ topic, messages })),
  }
  sendChannel.start.runStores(context, () => {
    try {
      send.watch(new TraceWatcher(send, context), CALL_HEAP_BYTES)
      proceed(context.topicMessages.map(({ topic, messages }) => topicMessages(topic, messages)))
    } finally {
      sendChannel.end.publish(context)
    }
  })
}
