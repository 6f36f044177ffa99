/** Listens on the channel of sends as a tracer does: it adds a header to copies of the messages, and notes the end. */
import { tracingChannel } from 'node:diagnostics_channel'
import type { MessageResult } from '../../../index.js'
import { isAnswered, type Call } from './ledger.js'
import { idOfMessage } from './records.js'
import type { Scene } from './scene.js'

interface SendContext {
  operation: string
  transactional: boolean
  topicMessages: { topic: string; messages: readonly { value?: unknown; headers?: Record<string, unknown> }[] }[]
  results?: MessageResult[]
  error?: unknown
}

const channel = tracingChannel<unknown, SendContext>('kafkawire:send')

export class Tracer {
  private readonly spans = new Map<Call, { context: SendContext; endCount: number }>()
  private readonly byContext = new Map<SendContext, { endCount: number }>()
  private readonly subscribers = {
    start: (context: SendContext) => this.start(context),
    asyncEnd: (context: SendContext) => void this.byContext.get(context)!.endCount++,
  }

  constructor(private readonly scene: Scene) {
    channel.subscribe(this.subscribers as never)
  }

  stop(): void {
    channel.unsubscribe(this.subscribers as never)
  }

  /** Each call has one span, which ends once and with what the caller was told. */
  audit(): void {
    const { ledger } = this.scene
    for (const call of ledger.calls) {
      const violation = (detail: string) => ledger.violation('a trace tells the truth', `call ${call.id} ${detail}`)
      const { context, endCount } = this.spans.get(call) ?? {}
      // A stream that has failed takes no more messages.
      if (!context && call.method === 'stream' && call.entries[0].told?.outcome === 'not-written') continue
      if (!context || endCount !== 1) {
        violation(`ended ${endCount ?? 0} spans`)
        continue
      }
      const operation = isAnswered(call) ? call.method : 'write'
      if (context.operation !== operation || context.transactional !== (call.transaction !== null)) {
        violation(`was traced as ${context.operation}, transactional: ${context.transactional}`)
      }
      if (isAnswered(call) && (context.error ?? null) !== call.error) violation(`ended with ${context.error}`)
      const counts = new Map<string, number>()
      for (const { id, topic, told } of call.entries) {
        const index = counts.get(topic) ?? 0
        counts.set(topic, index + 1)
        const result = context.results?.find((one) => one.topic === topic && one.index === index)
        const isAsTold =
          result && Object.entries(told ?? {}).every(([name, is]) => (is ?? result[name]) === result[name])
        if (!isAsTold) violation(`has ${JSON.stringify(result)} for #${id}, which was told ${JSON.stringify(told)}`)
      }
    }
  }

  private start(context: SendContext): void {
    const { ledger } = this.scene
    // A message without a value cannot be recognised, but a span starts inside its call, which is then the newest.
    const call = ledger.entries[idOfMessage(context.topicMessages[0].messages[0])]?.call ?? ledger.calls.at(-1)!
    ledger.count('call traced')
    // A stream offers a message again that was refused for lack of room, and the last span tells its fate.
    if (this.spans.has(call) && call.method !== 'stream')
      ledger.violation('a trace tells the truth', `call ${call.id} started twice`)
    this.spans.set(call, { context, endCount: 0 })
    this.byContext.set(context, this.spans.get(call)!)
    context.topicMessages = context.topicMessages.map(({ topic, messages }) => ({
      topic,
      messages: messages.map((message) => {
        ledger.entries[idOfMessage(message)]?.addedHeaders.set('t', 'x')
        return { ...message, headers: { ...message.headers, t: 'x' } }
      }),
    }))
  }
}
