/** The application's code that the producer calls: serializers, a partitioner and interceptors, any of which may send. */
import { AsyncLocalStorage } from 'node:async_hooks'
import type { Interceptor, Partitioner, Receipt, SendFailure } from '../../../index.js'
import { Partitioners } from '../../../src-ts/partitioners/index.js'
import { Serializers } from '../../../src-ts/calls/built-in-serializers.js'
import { makeRandomCall } from './calls.js'
import type { Call, Entry } from './ledger.js'
import type { Plan } from './plan.js'
import { idOfMessage } from './records.js'
import type { Scene } from './scene.js'

type Hook = 'onSend' | 'serializer' | 'partitioner' | 'onAcknowledgement' | 'callback'

export class Hooks {
  /** The outermost call that has not yet returned to the application. */
  running: Call | null = null
  /** Each hook with the id of a record that it has run for. */
  private readonly seen = new Set<string>()
  private readonly acknowledgements = new Map<Entry, [SendFailure | null, Receipt]>()
  private readonly context = new AsyncLocalStorage<Call>()
  private sendCount = 0
  private isSending = false

  constructor(
    private readonly sceneOf: () => Scene,
    private readonly takeTime: () => Promise<void>,
  ) {}

  optionsFor({ partitioner, keySerializer, valueSerializer, intercepts }: Plan) {
    return {
      createPartitioner: partitioner === 'custom' ? () => this.byValueLength : Partitioners[partitioner],
      keySerializer: keySerializer && Serializers[keySerializer],
      valueSerializer: valueSerializer === 'async' ? this.serialize : valueSerializer && Serializers[valueSerializer],
      interceptors: intercepts ? [this.unreliable, this.stamping] : undefined,
    }
  }

  /** Runs `make`, which hands the call to the producer, in an async context of the call's own. */
  during(call: Call, make: () => void): void {
    const outer = this.running
    this.running ??= call
    if (this.sceneOf().plan.tracksContext) this.context.run(call, make)
    else make()
    this.running = outer
  }

  /** A context that is in use slows every promise of the process. */
  stop(): void {
    this.context.disable()
  }

  /** The producer has called the application about this record. */
  enter(hook: Hook, entry: Entry): void {
    const scene = this.sceneOf()
    const { ledger, random, plan } = scene
    const visit = `${hook} for #${entry.id}`
    // A stream offers a message again that was refused for lack of room.
    if (this.seen.has(visit) && entry.call.method !== 'stream') ledger.violation('a hook runs once for a record', visit)
    this.seen.add(visit)
    // A stream takes its messages when it sees fit, so they have no caller's context.
    if (plan.tracksContext && entry.call.method !== 'stream') {
      const found = this.context.getStore()
      ledger.count(`context of ${hook}`)
      if (found !== entry.call)
        ledger.violation("a hook runs in its call's context", `${visit} was in that of call ${found?.id}`)
    }
    if (this.isSending || scene.healed || this.sendCount >= plan.load.sendsFromHooks || !random.chance(0.1)) return
    this.sendCount++
    ledger.count(`send from ${hook}`)
    ledger.trace(() => `app    ${visit} sends`)
    this.isSending = true
    void makeRandomCall(scene, null)
    this.isSending = false
  }

  /** Interceptors hear of each record what its caller does. */
  audit(): void {
    const { ledger, plan } = this.sceneOf()
    if (!plan.intercepts) return
    for (const entry of ledger.entries) {
      const { id, told, call } = entry
      const violation = (detail: string) => ledger.violation('interceptors see every record', `#${id} ${detail}`)
      const heard = this.acknowledgements.get(entry)
      const wasIntercepted = this.seen.has(`onSend for #${id}`)
      if (!wasIntercepted && told && told.outcome !== 'not-written') violation('never reached onSend')
      else if (!heard) {
        if (wasIntercepted) violation('never reached onAcknowledgement')
      } else if (told) {
        const [error, { topic, partition, offset }] = heard
        const isAsTold =
          error === (told.outcome === 'written' ? null : (call.error ?? error)) &&
          (error === null) === (told.outcome === 'written') &&
          topic === entry.topic &&
          partition === (told.partition ?? partition) &&
          offset === (told.offset ?? offset)
        if (!isAsTold) violation(`was heard at ${partition}@${offset} with ${error}, and told ${JSON.stringify(told)}`)
      }
    }
  }

  private entryOf(message: Parameters<typeof idOfMessage>[0]): Entry {
    return this.sceneOf().ledger.entries[idOfMessage(message)]
  }

  private readonly serialize = (data: string | Uint8Array) => {
    const entry = this.entryOf({ value: data })
    const { ledger, random } = this.sceneOf()
    if (!this.running && entry.call.method !== 'stream')
      ledger.violation('a serializer runs at the call', `#${entry.id}`)
    const copy = typeof data === 'string' ? data : Buffer.from(data)
    this.enter('serializer', entry)
    const serialized = () => {
      if (entry.flaw === 'unserializable') throw new Error('No such schema')
      return copy
    }
    return random.chance(0.3) ? serialized() : this.takeTime().then(serialized)
  }

  private readonly byValueLength: Partitioner = ({ message, valueBytes, partitionMetadata }) => {
    const entry = this.entryOf({ value: valueBytes, headers: message.headers })
    const { ledger } = this.sceneOf()
    const sizeBytes = valueBytes?.length ?? 0
    if (sizeBytes !== Buffer.byteLength(entry.value ?? ''))
      ledger.violation('records arrive intact', `the partitioner got ${sizeBytes} bytes for #${entry.id}`)
    this.enter('partitioner', entry)
    return (entry.chosenPartition = message.partition ?? sizeBytes % partitionMetadata.length)
  }

  /** It stands for one that masks a secret: a record that it has not dealt with must not be sent. */
  private readonly unreliable: Interceptor = {
    onSend: (record) => {
      if (this.entryOf(record).flaw !== 'unmaskable') return
      this.sceneOf().ledger.count('onSend failed')
      if (this.sceneOf().random.chance(0.5)) return Promise.resolve(record) as never
      throw new Error('The interceptor broke')
    },
    onAcknowledgement: () => {
      if (this.sceneOf().random.chance(0.05)) throw new Error('The interceptor broke')
    },
  }

  private readonly stamping: Interceptor = {
    onSend: (record) => {
      const entry = this.entryOf(record)
      entry.addedHeaders.set('i', `${entry.id}`)
      this.enter('onSend', entry)
      return { ...record, headers: { ...record.headers, i: `${entry.id}` } }
    },
    onAcknowledgement: (error, receipt, headers) => {
      const { ledger } = this.sceneOf()
      const entry = ledger.entries[Number(headers.id)]
      if (!entry || (error === null && headers.i !== headers.id))
        return ledger.violation('interceptors see every record', 'onAcknowledgement got other headers')
      if (entry.call.settled) ledger.violation('interceptors hear before the caller', `#${entry.id}`)
      this.acknowledgements.set(entry, [error, { ...receipt }])
      this.enter('onAcknowledgement', entry)
    },
  }
}
