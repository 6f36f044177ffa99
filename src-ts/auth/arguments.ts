/** Checks the options of a sign-in function. Any of them may be a secret, so an error never quotes a value. */
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { MAX_TIMER_MS } from '../common/times.js'

/** With the pause before a fetch, this fits in the 10 s that a connection has for its set-up. */
export const DEFAULT_TIMEOUT_MS = 5000

type Name<Options> = keyof Options & string

export class Arguments<Options extends object> {
  readonly #caller: string
  readonly #options: Partial<Options>

  constructor(caller: string, options: Options | undefined) {
    this.#caller = caller
    this.#options = options ?? {}
    if (typeof this.#options !== 'object') this.refuse('the options must be an object')
  }

  refuse(problem: string): never {
    throw new KafkaJSNonRetriableError(`${this.#caller}: ${problem}`)
  }

  /** A misspelt scope or role would otherwise sign in with other rights. */
  allowOnly(names: readonly Name<Options>[]): void {
    const unknown = Object.keys(this.#options).find((name) => !names.includes(name as Name<Options>))
    if (unknown !== undefined) this.refuse(`"${unknown}" is not an option. The options are ${names.join(', ')}`)
  }

  /** An empty string, as from an empty environment variable, counts as absent. */
  text(name: Name<Options>): string | undefined {
    const value: unknown = this.#options[name] ?? ''
    if (typeof value !== 'string') this.refuse(`"${name}" must be a string`)
    return value || undefined
  }

  requiredText(name: Name<Options>): string {
    return this.text(name) ?? this.refuse(`"${name}" is missing or empty`)
  }

  object<Key extends Name<Options>>(name: Key): Options[Key] | undefined {
    const value = (this.#options[name] ?? undefined) as Options[Key] | undefined
    if (value === undefined || (typeof value === 'object' && !(Symbol.iterator in value!))) return value
    return this.refuse(`"${name}" must be a plain object`)
  }

  /** A copy of an object whose every field has a value. */
  pairs(name: Name<Options>): Record<string, string> {
    const entries = Object.entries(this.object(name) ?? {}).map(([key, value]) =>
      value === undefined || value === null ? this.refuse(`"${name}.${key}" has no value`) : [key, String(value)],
    )
    return Object.fromEntries(entries)
  }

  /** The option `extensions`, whose names RFC 7628 restricts. */
  extensions(): Record<string, string> {
    const extensions = this.pairs('extensions' as Name<Options>)
    if (Object.keys(extensions).every((key) => /^[a-z]+$/i.test(key) && key !== 'auth')) return extensions
    return this.refuse('the name of an extension is letters only, and not "auth"')
  }

  seconds(name: Name<Options>): number | undefined {
    const value: unknown = this.#options[name] ?? undefined
    if (value === undefined || (Number.isSafeInteger(value) && Number(value) >= 0)) return value as number | undefined
    return this.refuse(`"${name}" must be a whole number of seconds`)
  }

  timeoutMs(): number {
    const timeoutMs = Number((this.#options as { timeoutMs?: number }).timeoutMs ?? DEFAULT_TIMEOUT_MS)
    if (timeoutMs > 0) return Math.min(timeoutMs, MAX_TIMER_MS)
    return this.refuse('"timeoutMs" must be a number of milliseconds above 0')
  }
}
