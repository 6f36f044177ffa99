/**
 * Holds the one token that every connection logs in with. It runs one fetch at a time, renews the token early, and goes
 * on giving out the last valid token while its source fails. A token that nobody asked for is not renewed, so the cache
 * falls silent by itself once its clients have disconnected. A token that a broker refuses is replaced.
 */
import type { BearerToken, TokenSasl } from '../../types/auth.js'
import { exponentialBackoffMs } from '../common/backoff.js'
import { KafkaJSError, messageOf } from '../common/errors.js'
import { MAX_TIMER_MS } from '../common/times.js'

/** A token is renewed at a random point between these shares of its life, so that replicas do not all ask at once. */
const RENEW_FROM = 0.7
const RENEW_UNTIL = 0.8
/** A token must still be valid when it reaches the broker. */
const EXPIRY_MARGIN_MS = 1000
/** How long a login waits for an overdue renewal before it makes do with the old token. */
const PATIENCE_MS = 1000
const MIN_PAUSE_MS = 100
const MAX_PAUSE_MS = 1000
const MAX_BACKGROUND_RETRY_MS = 10_000
/** While brokers refuse one new token after another, each is kept twice as long as the last, within these bounds. */
const MIN_REFUSED_AGE_MS = 1000
const MAX_REFUSED_AGE_MS = 30_000

export interface Token {
  value: string
  /** From the moment at which the fetch resolves. */
  lifetimeMs: number
}

export interface TokenSource {
  /** Begins a sentence, such as "The token endpoint https://...". */
  name: string
  timeoutMs: number
  /** Its errors reach the user and the log as they are, so they must hold no secret. */
  fetch(signal: AbortSignal): Promise<Token>
}

export interface Environment {
  /** Starts a stopwatch, and returns the function that reads it in milliseconds. */
  stopwatch(): () => number
  /** Returns the function that cancels the timer. A background timer does not keep the process alive. */
  setTimer(delayMs: number, callback: () => void, isBackground?: boolean): () => void
  random(): number
  warn(message: string): void
}

const SYSTEM: Environment = {
  // The monotonic clock may stand still while a machine is suspended, and the wall clock may be set back.
  stopwatch() {
    const [wallMs, monotonicMs] = [Date.now(), performance.now()]
    return () => Math.max(Date.now() - wallMs, performance.now() - monotonicMs)
  },
  setTimer(delayMs, callback, isBackground) {
    const timer = setTimeout(callback, Math.min(delayMs, MAX_TIMER_MS))
    if (isBackground) timer.unref()
    return () => clearTimeout(timer)
  },
  random: Math.random,
  warn: (message) => process.emitWarning(message, { code: 'KAFKAWIRE_TOKEN_RENEWAL' }),
}

interface HeldToken {
  value: string
  ageMs(): number
  /** Both are 0 or less once the time has come. */
  untilRenewalMs(): number
  untilExpiryMs(): number
  wasUsed: boolean
  /** Null unless a broker has refused the token. */
  replaceAtAgeMs: number | null
}

export class TokenCache {
  readonly #source: TokenSource
  readonly #environment: Environment
  #held: HeldToken | null = null
  #fetching: Promise<HeldToken> | null = null
  /** Fetches in a row that failed. */
  #failures = 0
  /** Tokens in a row that a broker refused. */
  #refusals = 0
  #cancelRenewal: (() => void) | null = null

  constructor(source: TokenSource, environment = SYSTEM) {
    this.#source = source
    this.#environment = environment
  }

  /** Rejects only when no valid token is held and a fetch has just failed. */
  async get(): Promise<string> {
    const old = this.#held
    if (old !== null && old.untilExpiryMs() > 0) {
      // If the source is down, a refused token is still the best there is: only one broker may be at fault.
      if (old.ageMs() >= (old.replaceAtAgeMs ?? Infinity)) await this.#fetchOnce().catch(() => {})
      else if (old.untilRenewalMs() <= 0) await this.#giveRenewalAChance(old)
    }
    const token = this.#held !== null && this.#held.untilExpiryMs() > 0 ? this.#held : await this.#fetchOnce()
    if (!token.wasUsed) this.#renewIn(token.untilRenewalMs())
    token.wasUsed = true
    return token.value
  }

  /** Every connection reports the same refusal, some only after the token was replaced, so a token counts once. */
  refuse(value: string): void {
    const token = this.#held
    if (token?.value !== value || token.replaceAtAgeMs !== null) return
    const earlier = this.#refusals++
    token.replaceAtAgeMs =
      earlier === 0
        ? 0
        : exponentialBackoffMs(MIN_REFUSED_AGE_MS, MAX_REFUSED_AGE_MS, earlier, this.#environment.random)
  }

  /** The broker ends a session with its token, so a new token is worth a short wait unless the source is known to fail. */
  async #giveRenewalAChance(old: HeldToken): Promise<void> {
    const renewal = this.#fetchOnce().catch(() => {})
    if (this.#failures > 0) return
    await new Promise<void>((resolve) => {
      const cancel = this.#environment.setTimer(Math.min(PATIENCE_MS, old.untilExpiryMs() / 4), resolve)
      void renewal.then(cancel).then(resolve)
    })
  }

  #fetchOnce(): Promise<HeldToken> {
    return (this.#fetching ??= this.#fetch().finally(() => (this.#fetching = null)))
  }

  async #fetch(): Promise<HeldToken> {
    const { setTimer, random } = this.#environment
    if (this.#failures > 0) {
      // However eagerly connections retry, a source that is struggling gets about one request a second.
      const pauseMs = exponentialBackoffMs(MIN_PAUSE_MS, MAX_PAUSE_MS, this.#failures, random)
      await new Promise<void>((resolve) => setTimer(pauseMs, resolve))
    }
    try {
      return this.#hold(await this.#fetchInTime())
    } catch (error) {
      this.#noteFailure(error)
      throw error
    }
  }

  #fetchInTime(): Promise<Token> {
    const { name, timeoutMs, fetch } = this.#source
    const controller = new AbortController()
    return new Promise((resolve, reject) => {
      const cancel = this.#environment.setTimer(timeoutMs, () => {
        reject(new KafkaJSError(`${name} gave no token within ${timeoutMs} ms`, { retriable: true }))
        controller.abort()
      })
      fetch(controller.signal).finally(cancel).then(resolve, reject)
    })
  }

  #hold({ value, lifetimeMs }: Token): HeldToken {
    const ageMs = this.#environment.stopwatch()
    const renewAfterMs = lifetimeMs * (RENEW_FROM + (RENEW_UNTIL - RENEW_FROM) * this.#environment.random())
    const usableForMs = lifetimeMs - Math.min(EXPIRY_MARGIN_MS, lifetimeMs / 10)
    this.#failures = 0
    if (this.#held?.replaceAtAgeMs === null) this.#refusals = 0
    this.#cancelRenewal?.()
    return (this.#held = {
      value,
      ageMs,
      untilRenewalMs: () => renewAfterMs - ageMs(),
      untilExpiryMs: () => usableForMs - ageMs(),
      wasUsed: false,
      replaceAtAgeMs: null,
    })
  }

  /** While the old token lasts no login fails, so only the warning tells of a secret that has been revoked. */
  #noteFailure(error: unknown): void {
    this.#failures++
    const leftMs = this.#held?.untilExpiryMs() ?? 0
    if (leftMs <= 0) return
    this.#renewIn(Math.min(leftMs / 4, MAX_BACKGROUND_RETRY_MS))
    if (this.#failures > 1) return
    const leftSeconds = Math.ceil(leftMs / 1000)
    this.#environment.warn(`kafkawire could not renew a token that expires in ${leftSeconds} s: ${messageOf(error)}`)
  }

  #renewIn(delayMs: number): void {
    this.#cancelRenewal?.()
    const renew = (): void => void this.#fetchOnce().catch(() => {})
    this.#cancelRenewal = this.#environment.setTimer(Math.max(delayMs, 0), renew, true)
  }
}

/** The value for the `sasl` option that logs in with this source's tokens. */
export function cachedTokenSasl(source: TokenSource, extensions?: BearerToken['extensions']): TokenSasl {
  const cache = new TokenCache(source)
  return {
    mechanism: 'oauthbearer',
    async oauthBearerProvider() {
      const value = await cache.get()
      return { value, extensions, onRefused: () => cache.refuse(value) }
    },
  }
}
