/** Looks at every request as a broker takes it up, and checks what must hold even of those that are never applied. */
import type { Exchange, SentBatch } from '../../../src-ts/testing/exchange.js'
import { hasValidChecksum, readRecords } from '../../../src-ts/testing/record-batch.js'
import { idOf } from './records.js'
import type { Scene } from './scene.js'

export class WireWatch {
  /** Requests that were applied after the client had given up on their connection. */
  readonly late: { api: string; atMs: number }[] = []
  /** The record that each sequence number was given to, in each cluster. */
  private readonly owners = new Map<string, Map<number, number>>()
  /** The highest seen, by producer id. */
  private readonly epochs = new Map<bigint, number>()
  /** That takes InitProducerId 3: Kafka 2.5, and a producer that hang-ups have not made step down. */
  private canBumpEpoch = true

  constructor(private readonly scene: Scene) {}

  see(exchange: Exchange): void {
    const { ledger, world, plan } = this.scene
    const { api, connection, batches } = exchange
    const carried = batches.map((batch) => this.check(exchange as Exchange<'Produce'>, batch))
    const name = `broker ${exchange.nodeId}/${connection.id} ${api} v${exchange.version}`
    ledger.trace(() => `${name} ${api === 'Produce' ? carried.join('; ') : brief(exchange.request)}`)
    if (exchange.is('InitProducerId') && exchange.request.transactionalId !== null)
      this.canBumpEpoch = exchange.version >= 3
    if (api === 'EndTxn') ledger.count(`EndTxn, transactions version ${exchange.version >= 5 ? 2 : 1}`)
    const sizeBytes = batches.reduce((sum, batch) => sum + batch.bytes.length, 0)
    if (batches.length > 1 && sizeBytes > (plan.options.maxRequestSize ?? 1_000_000)) {
      ledger.violation('requests are bounded', `${batches.length} batches of ${sizeBytes} bytes went in one`)
    }

    const apply = exchange.apply.bind(exchange)
    exchange.apply = () => {
      const isReplaced = [...world.cluster.connections].some(
        (to) => to.nodeId === exchange.nodeId && to.id > connection.id,
      )
      if (!exchange.response && (!connection.open || isReplaced)) this.late.push({ api, atMs: world.nowMs })
      apply()
      if (exchange.is('InitProducerId') && exchange.request.producerId < 0n) this.granted(exchange)
      const results = exchange.is('Produce')
        ? exchange.response?.responses?.flatMap((one) => one.partitionResponses)
        : []
      if (results?.some((result) => result?.recordErrors?.length)) ledger.count('bad records named')
      if (api !== 'ApiVersions') ledger.trace(() => `${name}   answer ${brief(exchange.response)}`)
      return exchange
    }
  }

  /** A new session cannot know that a wiped coordinator has refused an earlier session's batches under the same id. */
  private granted({ request, response }: Exchange<'InitProducerId'>): void {
    if (request.transactionalId === null || !response) return
    const { index } = this.scene.incarnations.current
    const ofGrant = new RegExp(`^${index} \\S+ true \\S+ id ${response.producerId} epoch ${response.producerEpoch}$`)
    for (const scope of this.owners.keys()) if (ofGrant.test(scope)) this.owners.delete(scope)
  }

  /** Returns a description of the batch. */
  private check({ request }: Exchange<'Produce'>, batch: SentBatch): string {
    const { ledger, plan, incarnations } = this.scene
    const stamp = `${batch.topic}${batch.partition} id ${batch.producerId} epoch ${batch.producerEpoch}`
    if (!hasValidChecksum(batch.bytes)) {
      ledger.violation('bytes arrive as they were written', `a batch for ${stamp} has a wrong CRC`)
      return stamp
    }
    const ids = readRecords(batch.bytes).map(idOf)
    for (const id of ids) {
      const { call } = ledger.entries[id]
      const isAsAsked = call.acks === request.acks && call.compression === batch.codec
      if (!isAsAsked || batch.transactional !== (call.transaction !== null)) {
        ledger.violation("a record travels with its call's options", `#${id} went with acks ${request.acks}`)
      }
    }
    const wasRefused = plan.refusesProducerIds || (plan.hasOldFormat && /^a?$/.test(batch.topic))
    if (batch.producerId < 0n && request.acks === -1 && plan.options.idempotent !== false) {
      ledger.count('batch without a sequence')
      if (!wasRefused) ledger.violation('only a refusal ends deduplication', `#${ids[0]} went without a sequence`)
    }
    if (batch.producerEpoch > (this.epochs.get(batch.producerId) ?? Infinity)) {
      ledger.count(batch.transactional ? 'epoch bump, transactional' : 'epoch bump, plain')
    }
    this.epochs.set(batch.producerId, Math.max(batch.producerEpoch, this.epochs.get(batch.producerId) ?? -1))
    // Without a new epoch, the sequences of a transaction's refused batches have to be used again.
    const mayReuse = batch.transactional && !this.canBumpEpoch
    if (batch.producerId >= 0n && batch.topic !== '' && !mayReuse) {
      // A new session cannot know what an earlier one wrote, under an old id, to a cluster that looked the same.
      const { index: incarnation, isLookalike } = incarnations.current
      const session = isLookalike ? ledger.entries[ids[0]].call.session.startMs : 0
      // A coordinator may refuse a transaction's old id only after its batch has been sent.
      const scope = `${incarnation} ${session} ${incarnation > 0 && batch.transactional} ${stamp}`
      const owners = this.owners.get(scope) ?? new Map<number, number>()
      this.owners.set(scope, owners)
      if (owners.has(batch.baseSequence)) ledger.count('batch sent again')
      const reused = ids.findIndex((id, index) => (owners.get(batch.baseSequence + index) ?? id) !== id)
      if (reused >= 0) ledger.violation('a sequence is given once', `${stamp} gave #${ids[reused]} another's number`)
      ids.forEach((id, index) => owners.set(batch.baseSequence + index, id))
    }
    return `${stamp} sequence ${batch.baseSequence} #${ids.join(',')}`
  }
}

const DULL = /^(host|port|clusterId|controllerId|.*Nodes|offlineReplicas|log\w+|nodeEndpoints|include\w+|client\w+)$/

function brief(message: unknown): string {
  const text = JSON.stringify(message, (key, value) =>
    DULL.test(key) ? undefined : typeof value === 'bigint' ? `${value}` : value,
  )
  return text.replaceAll('"', '')
}
