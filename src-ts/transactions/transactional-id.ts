/**
 * The producer id and epoch behind a `transactionalId`. Only the first request for them fences other producers; each
 * later one names the epoch that we hold, so that a fenced producer cannot take the id back from its successor.
 */
import type { ProducerIdAndEpoch } from '../accumulator/producer-batch.js'
import { errorOf, refusal, type Failure } from '../common/failure.js'
import { ErrorCode, protocolError } from '../protocol/error-codes.js'
import { InitProducerId } from '../protocol/messages.js'
import type { ProducerObserver } from '../telemetry/contract.js'
import { Coordinator, type CoordinatorOptions } from './coordinator.js'
import { offersVersion2, type Holder } from './requests.js'

const FIRST_VERSION_THAT_BUMPS = 3
/** The last is what a successor leaves behind when it uses up the epochs, and gets a new producer id. */
const FENCED: number[] = [
  ErrorCode.INVALID_PRODUCER_EPOCH,
  ErrorCode.PRODUCER_FENCED,
  ErrorCode.INVALID_PRODUCER_ID_MAPPING,
]
/** Permissions can be granted later, and an unexplained error can pass. */
const WORTH_ANOTHER_INIT: number[] = [
  ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
  ErrorCode.UNKNOWN_SERVER_ERROR,
  ErrorCode.TRANSACTION_ABORTABLE,
]

export interface TransactionalIdOptions extends CoordinatorOptions {
  transactionalId: string
  transactionTimeoutMs: number
  observer: ProducerObserver
}

export class TransactionalId {
  readonly name: string
  readonly coordinator: Coordinator
  holder: Holder | null = null
  /** Once set, transactions are over for this connection of the producer. */
  fatalFailure: Failure | null = null
  /** Sequences have a gap, or a request of this epoch may still be on its way. The next transaction needs a new one. */
  needsNewEpoch = false
  /** False before Kafka 2.5. */
  canBumpEpoch = false
  isVersion2 = false
  readonly #options: TransactionalIdOptions
  #offersVersion2 = false
  #preparing: Promise<void> | null = null

  constructor(options: TransactionalIdOptions) {
    this.#options = options
    this.name = options.transactionalId
    this.coordinator = new Coordinator(options, 'transaction', this.name)
  }

  /** Resolves when a transaction may begin. Calls made meanwhile join the one under way. */
  prepare(): Promise<void> {
    return (this.#preparing ??= this.#prepare().finally(() => (this.#preparing = null)))
  }

  adopt({ producerId, epoch }: ProducerIdAndEpoch): void {
    this.holder = { transactionalId: this.name, producerId, epoch }
    this.needsNewEpoch = false
  }

  /** Ends transactions for good, over this code. */
  giveUp(errorCode: number, step: string): Failure {
    const isFenced = FENCED.includes(errorCode)
    const otherCause =
      errorCode === ErrorCode.INVALID_PRODUCER_ID_MAPPING
        ? 'it was unused for longer than the broker\'s "transactional.id.expiration.ms"'
        : 'the transaction outlasted "transactionTimeout"'
    const advice = isFenced
      ? `Another producer has taken over this "transactionalId", or ${otherCause}. ` +
        'Unless another should go on with it, disconnect and connect again'
      : 'This producer cannot go on with transactions: correct the cause, then disconnect and connect again'
    const where = `The coordinator of "${this.name}" refused to ${step}`
    return (this.fatalFailure ??= refusal(protocolError(errorCode), where, advice, isFenced ? 'fenced' : null))
  }

  async #prepare(): Promise<void> {
    if (this.fatalFailure !== null) throw errorOf(this.fatalFailure)
    const isUpgrade = !this.isVersion2 && this.#wantsVersion2()
    const old = this.holder
    if (old === null || ((this.needsNewEpoch || isUpgrade) && this.canBumpEpoch)) await this.#init()
    // A wiped coordinator can hand out the old id and epoch again, whose sequences are partly used.
    const { holder } = this
    if (holder !== old && holder?.producerId === old?.producerId && holder?.epoch === old?.epoch) await this.#init()
    this.isVersion2 = this.#wantsVersion2()
  }

  #wantsVersion2(): boolean {
    return this.#offersVersion2 && this.#options.network.featureLevel('transaction.version') >= 2
  }

  async #init(): Promise<void> {
    const { transactionTimeoutMs, scheduler, observer } = this.#options
    const { holder } = this
    const startedAtMs = scheduler.nowMs()
    const { errorCode, response } = await this.coordinator.ask({
      api: InitProducerId,
      build: (version, channel) => {
        this.canBumpEpoch = version >= FIRST_VERSION_THAT_BUMPS
        this.#offersVersion2 = offersVersion2(channel)
        if (holder !== null && !this.canBumpEpoch) throw errorOf(this.giveUp(ErrorCode.UNSUPPORTED_VERSION, 'bump'))
        return {
          transactionalId: this.name,
          transactionTimeoutMs,
          producerId: holder?.producerId,
          producerEpoch: holder?.epoch,
        }
      },
      errorCodeOf: (reply) => reply.errorCode || (reply.producerId < 0n ? ErrorCode.UNKNOWN_SERVER_ERROR : 0),
    })
    observer.waited('txn-init', scheduler.nowMs() - startedAtMs)
    if (WORTH_ANOTHER_INIT.includes(errorCode)) throw protocolError(errorCode)
    if (errorCode !== 0 || response === null) throw errorOf(this.giveUp(errorCode, 'give it a producer id'))
    this.adopt({ producerId: response.producerId, epoch: response.producerEpoch })
  }
}
