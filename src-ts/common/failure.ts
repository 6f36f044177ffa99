/**
 * Why records failed. One failure can strike many calls, so it is a recipe: each call gets an error of its own, which
 * says what happened, what became of that call's records, and what to do.
 */
import type { FailureReason, SendStage } from '../../index.js'
import { KafkaJSError, KafkaJSNonRetriableError, KafkaJSNumberOfRetriesExceeded } from './errors.js'

/** Where records are held up. */
export interface Holdup {
  readonly stage: SendStage
  /** `host:port` of the partition's leader, if it has one. */
  readonly broker?: string
  /** Names the stage, the topic, and the partition and the broker as far as they are known. */
  readonly text: string
}

export function holdup(stage: SendStage, subject: string, awaited: string, broker?: string): Holdup {
  return { stage, broker, text: `${subject} was waiting for ${awaited} (stage: ${stage.replace('-', ' ')})` }
}

export interface Failure {
  readonly reason: FailureReason | null
  /** For an abort or a timeout. */
  readonly holdup?: Holdup
  /** `fate` is a sentence on whether the call's records were written. */
  createError(fate: string): unknown
}

function sentences(...parts: string[]): string {
  return parts
    .filter((part) => part !== '')
    .map((part) => (/[.?]$/.test(part) ? part : `${part}.`))
    .join(' ')
}

/** A new error of the same class, with the same fields. */
export function copyError(error: Error, message = error.message): Error {
  const copy = new Error(message, 'cause' in error ? { cause: error.cause } : undefined)
  Object.setPrototypeOf(copy, Object.getPrototypeOf(error) as object)
  // A class's getters, such as DOMException's, can read private state that the copy lacks.
  for (let from = Object.getPrototypeOf(error); from instanceof Error; from = Object.getPrototypeOf(from)) {
    for (const [key, { get }] of Object.entries(Object.getOwnPropertyDescriptors(from))) {
      if (get === undefined || Object.hasOwn(copy, key)) continue
      const set = (value: unknown): unknown => Object.defineProperty(copy, key, { value, writable: true })
      Object.defineProperty(copy, key, { get: () => Reflect.get(error, key), set, configurable: true })
    }
  }
  for (const key of Object.keys(error)) {
    if (key === 'stack') continue
    const field =
      key === 'message' ? { value: message } : (Object.getOwnPropertyDescriptor(error, key) as PropertyDescriptor)
    Object.defineProperty(copy, key, {
      ...field,
      ...('value' in field && { writable: true }),
      enumerable: true,
      configurable: true,
    })
  }
  return copy
}

/** An error from the broker or the network. Its class and first words stay as KafkaJS reports them. */
export function refusal(error: Error, where: string, advice: string, reason: FailureReason | null = null): Failure {
  return { reason, createError: (fate) => copyError(error, sentences(error.message, where, fate, advice)) }
}

/** A failure that trying again would not cure. */
export function finalFailure(reason: FailureReason, what: string, advice = '', cause?: unknown): Failure {
  return { reason, createError: (fate) => new KafkaJSNonRetriableError(sentences(what, fate, advice), { cause }) }
}

/** Time or attempts ran out. The cause is retriable, which is what makes a KafkaJS consumer that produces restart. */
export function exhaustion(
  reason: FailureReason,
  what: string,
  advice: string,
  last: { error: Error | null; retryCount: number; retryTime: number } = { error: null, retryCount: 0, retryTime: 0 },
): Failure {
  let cause = last.error
  return {
    reason,
    createError(fate) {
      const error = new KafkaJSNumberOfRetriesExceeded((cause ??= new KafkaJSError(what)), last)
      error.message = sentences(what, fate, advice)
      error.stack = `${error.name}: ${error.message}${error.stack?.replace(/^.*/, '') ?? ''}`
      return error
    },
  }
}

export function bufferFull(why: string): Failure {
  const advice = 'Send more slowly, by awaiting sends or waitForRoom(), or raise that limit'
  return exhaustion('buffer-full', `The producer's buffer is full: ${why}`, advice)
}

/** Thrown by the user's partitioner, serializer or codec: the first call gets that very value, others a copy. */
export function thrownFailure(thrown: unknown): Failure {
  let isTaken = false
  return {
    reason: null,
    createError() {
      if (isTaken && thrown instanceof Error) return copyError(thrown)
      isTaken = true
      return thrown ?? new KafkaJSNonRetriableError('A partitioner, serializer or codec threw without an error')
    },
  }
}

/** The failure as an error of its own, where no call's records are concerned. */
export function errorOf(failure: Failure): Error {
  const error = failure.createError('') as Error
  return failure.reason === null ? error : Object.assign(error, { reason: failure.reason })
}

export function disconnectedError(): Error {
  return Object.assign(new KafkaJSError('The producer is disconnected', { retriable: true }), {
    reason: 'disconnected',
  })
}
