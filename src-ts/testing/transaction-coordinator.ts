/**
 * Hands out producer ids and keeps the state of each transactional id, as Kafka's coordinator does in transaction
 * versions 1 and 2 (KIP-890). Its methods answer with Kafka's newest error codes; handlers map them for old requests.
 */
import type { Clock } from './clock.js'
import { Code } from './codes.js'

/** A partition, or the committed offsets: something that a transaction writes to, and that its marker reaches. */
export interface Participant {
  writeMarker(producerId: bigint, epoch: number, commit: boolean, timeMs: number): void
}

export interface ProducerIdentity {
  producerId: bigint
  producerEpoch: number
}

type Answer = ProducerIdentity & { errorCode: number }

export interface Transaction extends ProducerIdentity {
  /** `ending` lasts until the markers are written. It and `ended` go with `committed`. */
  state: 'empty' | 'ongoing' | 'ending' | 'ended'
  committed: boolean
  /** The identity before the last bump, while its holder may ask again for an answer that it missed. */
  previous: ProducerIdentity | null
  timeoutMs: number
  participants: Set<Participant>
  cancelTimer(): void
}

/** The one epoch above it is kept for the marker that fences its holder. */
const LAST_EPOCH = 32766
const MAX_TIMEOUT_MS = 900_000

function refused(errorCode: number): Answer {
  return { errorCode, producerId: -1n, producerEpoch: -1 }
}

function granted({ producerId, producerEpoch }: ProducerIdentity): Answer {
  return { errorCode: Code.NONE, producerId, producerEpoch }
}

function same(one: ProducerIdentity | null, other: ProducerIdentity): boolean {
  return one?.producerId === other.producerId && one.producerEpoch === other.producerEpoch
}

export class TransactionCoordinator {
  readonly transactions = new Map<string, Transaction>()
  nextProducerId = 1000n
  /** The epoch that a new producer id starts with. Kafka's is 0; a higher one brings the last epoch within reach. */
  firstEpoch = 0
  /** How long markers take. Meanwhile the transactional id answers CONCURRENT_TRANSACTIONS. */
  markerDelayMs: () => number = () => 0
  private firstGrantedId: bigint | null = null

  constructor(
    private readonly clock: Clock,
    private readonly transactionVersion: () => number,
  ) {}

  newProducer(): Answer {
    return granted({ producerId: this.newProducerId(), producerEpoch: this.firstEpoch })
  }

  /** `held` is the identity that the caller wants bumped (KIP-360), or null to take the id from whoever has it. */
  init(transactionalId: string, timeoutMs: number, held: ProducerIdentity | null): Answer {
    if (transactionalId === '') return refused(Code.INVALID_REQUEST)
    if (timeoutMs <= 0 || timeoutMs > MAX_TIMEOUT_MS) return refused(Code.INVALID_TRANSACTION_TIMEOUT)
    const transaction = this.transactions.get(transactionalId)
    if (!transaction) return this.create(transactionalId, timeoutMs)
    const repeated = held !== null && same(transaction.previous, held)
    if (held && held.producerId !== transaction.producerId && !repeated) return refused(Code.PRODUCER_FENCED)
    // Kafka aborts before it compares epochs, so a fenced producer's attempt ends its successor's transaction.
    if (transaction.state === 'ongoing') {
      this.fence(transaction)
      return refused(Code.CONCURRENT_TRANSACTIONS)
    }
    if (transaction.state === 'ending') return refused(Code.CONCURRENT_TRANSACTIONS)
    if (held && !repeated && !same(held, transaction)) return refused(Code.PRODUCER_FENCED)
    if (!repeated) this.bump(transaction, held)
    transaction.state = 'empty'
    transaction.timeoutMs = timeoutMs
    return granted(transaction)
  }

  add(transactionalId: string, sender: ProducerIdentity, participants: Participant[]): number {
    const transaction = this.writable(transactionalId, sender)
    if (typeof transaction === 'number') return transaction
    if (transaction.state !== 'ongoing') {
      transaction.state = 'ongoing'
      transaction.cancelTimer = this.clock.setTimer(transaction.timeoutMs, () => this.fence(transaction))
    }
    for (const participant of participants) transaction.participants.add(participant)
    return Code.NONE
  }

  /** Whether the sender has added the participant to a transaction that is still open. */
  verify(transactionalId: string, sender: ProducerIdentity, participant: Participant): number {
    const transaction = this.writable(transactionalId, sender)
    if (typeof transaction === 'number') return transaction
    return transaction.participants.has(participant) ? Code.NONE : Code.TRANSACTION_ABORTABLE
  }

  /** Version 1: the epoch stays, so a repeat cannot be told from the end of the next transaction. */
  end(transactionalId: string, sender: ProducerIdentity, commit: boolean): Answer {
    const transaction = this.transactions.get(transactionalId)
    if (transaction?.producerId !== sender.producerId) return refused(Code.INVALID_PRODUCER_ID_MAPPING)
    if (transaction.producerEpoch !== sender.producerEpoch) return refused(Code.PRODUCER_FENCED)
    if (transaction.state !== 'ongoing') return this.endAgain(transaction, commit)
    this.writeMarkers(transaction, commit, transaction.producerEpoch)
    return granted(transaction)
  }

  /** Version 2: every end bumps the epoch, and an abort is allowed with nothing written. */
  endAndBump(transactionalId: string, sender: ProducerIdentity, commit: boolean): Answer {
    const transaction = this.transactions.get(transactionalId)
    if (!transaction) return refused(Code.INVALID_PRODUCER_ID_MAPPING)
    const { state } = transaction
    if (state === 'ending') return refused(Code.CONCURRENT_TRANSACTIONS)
    const sameId = transaction.producerId === sender.producerId
    const repeated = sameId
      ? transaction.producerEpoch === sender.producerEpoch + 1
      : same(transaction.previous, sender)
    if (!sameId && !repeated) return refused(Code.INVALID_PRODUCER_ID_MAPPING)
    if (repeated && state === 'ended') return this.endAgain(transaction, commit)
    if (!same(sender, transaction)) return refused(Code.PRODUCER_FENCED)
    if (commit && state !== 'ongoing') return refused(Code.INVALID_TXN_STATE)
    this.writeMarkers(transaction, commit, sender.producerEpoch + 1)
    this.bump(transaction, sender)
    return granted(transaction)
  }

  /** Does now what the transaction's timeout would do. */
  timeOut(transactionalId: string): void {
    const transaction = this.transactions.get(transactionalId)
    if (transaction?.state === 'ongoing') this.fence(transaction)
  }

  stop(): void {
    for (const transaction of this.transactions.values()) transaction.cancelTimer()
  }

  /** Stops this coordinator, and gives one with the same settings that knows no producer. */
  afterWipe(): TransactionCoordinator {
    this.stop()
    const { firstEpoch, markerDelayMs } = this
    const nextProducerId = this.firstGrantedId ?? this.nextProducerId
    const successor = new TransactionCoordinator(this.clock, this.transactionVersion)
    return Object.assign(successor, { nextProducerId, firstEpoch, markerDelayMs })
  }

  private newProducerId(): bigint {
    this.firstGrantedId ??= this.nextProducerId
    return this.nextProducerId++
  }

  private create(transactionalId: string, timeoutMs: number): Answer {
    const answer = this.newProducer()
    this.transactions.set(transactionalId, {
      producerId: answer.producerId,
      producerEpoch: answer.producerEpoch,
      state: 'empty',
      committed: false,
      previous: null,
      timeoutMs,
      participants: new Set(),
      cancelTimer() {},
    })
    return answer
  }

  private writable(transactionalId: string, sender: ProducerIdentity): Transaction | number {
    const transaction = this.transactions.get(transactionalId)
    if (transaction?.producerId !== sender.producerId) return Code.INVALID_PRODUCER_ID_MAPPING
    if (transaction.producerEpoch !== sender.producerEpoch) return Code.PRODUCER_FENCED
    return transaction.state === 'ending' ? Code.CONCURRENT_TRANSACTIONS : transaction
  }

  private endAgain(transaction: Transaction, commit: boolean): Answer {
    if (transaction.state === 'empty' || transaction.committed !== commit) return refused(Code.INVALID_TXN_STATE)
    return transaction.state === 'ending' ? refused(Code.CONCURRENT_TRANSACTIONS) : granted(transaction)
  }

  private bump(transaction: Transaction, held: ProducerIdentity | null): void {
    transaction.previous = held && { producerId: held.producerId, producerEpoch: held.producerEpoch }
    if (transaction.producerEpoch < LAST_EPOCH) {
      transaction.producerEpoch++
    } else {
      transaction.producerId = this.newProducerId()
      transaction.producerEpoch = 0
    }
  }

  private fence(transaction: Transaction): void {
    this.writeMarkers(transaction, false, transaction.producerEpoch + 1)
    if (this.transactionVersion() >= 2) return this.bump(transaction, transaction)
    transaction.previous = null
    transaction.producerEpoch++
  }

  private writeMarkers(transaction: Transaction, commit: boolean, epoch: number): void {
    const { producerId, participants } = transaction
    const write = () => {
      const timeMs = Math.floor(this.clock.wallMs())
      for (const participant of participants) participant.writeMarker(producerId, epoch, commit, timeMs)
      participants.clear()
      transaction.state = 'ended'
    }
    transaction.cancelTimer()
    transaction.state = 'ending'
    transaction.committed = commit
    const delayMs = this.markerDelayMs()
    if (delayMs > 0) transaction.cancelTimer = this.clock.setTimer(delayMs, write)
    else write()
  }
}
