/** Reads one object of the user's options. Each method returns a usable value or throws, naming the option. */
import type { ConnectionOptions } from 'node:tls'
import type { Logger } from '../../index.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'

/** The largest number that Kafka's 32-bit fields and Node's timers take. */
export const INT32_MAX = 2 ** 31 - 1

/** Kafka's strings have a 16-bit length. */
const MAX_STRING_BYTES = 32767
const MAX_QUOTED_LENGTH = 24
/** What an environment variable holds when it is meant as "off", or as "on". */
const MEANT_AS_FALSE = /^(false|f|no|n|off|0|none|disabled?|)$/i
const MEANT_AS_TRUE = /^(true|t|yes|y|on|1|enabled?|required?)$/i

function describe(value: unknown): string {
  if (typeof value === 'string') {
    return value.length > MAX_QUOTED_LENGTH ? `a string of ${value.length} characters` : JSON.stringify(value)
  }
  if (typeof value === 'function') return 'a function'
  if (typeof value === 'bigint') return `${value}n`
  if (Array.isArray(value)) return 'an array'
  return typeof value === 'object' && value !== null ? 'an object' : String(value)
}

export function invalidOption(name: string, accepts: string, received: string): Error {
  return new KafkaJSNonRetriableError(`Invalid option "${name}": it takes ${accepts}, but got ${received}`)
}

/** Options often come straight from environment variables, so a number may be written as a string. */
export function toNumber(value: unknown): number {
  if (typeof value === 'string' && value.trim() !== '') return Number(value)
  return typeof value === 'number' ? value : NaN
}

/** What a boolean, 0 or 1, or text such as 'false' says. Undefined for anything else. */
export function switchOf(value: unknown): boolean | undefined {
  if (!['boolean', 'number', 'string'].includes(typeof value)) return undefined
  const text = String(value).trim()
  if (MEANT_AS_FALSE.test(text)) return false
  return MEANT_AS_TRUE.test(text) ? true : undefined
}

/** The client's `ssl`. Only a real `false` lowers security: KafkaJS takes the text 'false' for true. */
export function tlsOption(client: Options): ConnectionOptions | boolean | null {
  const ssl = client.given('ssl')
  if (!ssl) return ssl === undefined ? null : false
  if (switchOf(ssl) === true) return true
  const accepts = 'the booleans true and false (text cannot turn it off)'
  if (switchOf(ssl) === false) throw client.invalid('ssl', accepts)
  // Not quoted: text or bytes here may be a private key.
  if (Object.prototype.toString.call(ssl) !== '[object Object]') {
    const kind = Object.prototype.toString.call(ssl).slice(8, -1)
    throw invalidOption('ssl', 'true, or options for tls.connect such as { ca }', `a value of type ${kind}`)
  }
  const options = client.nested('ssl')
  const verifies = options.given('rejectUnauthorized')
  if (typeof verifies === 'string' && verifies !== '' && !switchOf(verifies)) {
    throw options.invalid('rejectUnauthorized', accepts)
  }
  return ssl as ConnectionOptions
}

export class Options {
  private readonly values: Readonly<Record<string, unknown>>

  /** `prefix` is the path of a nested object, with its dot. */
  constructor(
    values: unknown,
    private readonly logger: Logger | undefined,
    private readonly prefix = '',
  ) {
    this.values = (values ?? {}) as Record<string, unknown>
  }

  /** Undefined for null too. */
  given(name: string): unknown {
    return this.values[name] ?? undefined
  }

  invalid(name: string, accepts: string): Error {
    return invalidOption(this.prefix + name, accepts, describe(this.values[name]))
  }

  /** Text means what it says. Any other value goes by truthiness, as in KafkaJS. */
  flag(name: string, fallback: boolean): boolean {
    const value = this.values[name]
    if (typeof value !== 'string') return value === undefined ? fallback : Boolean(value)
    const meant = switchOf(value)
    if (meant === undefined) throw this.invalid(name, 'true or false')
    return meant
  }

  text(name: string): string | undefined {
    const value = this.given(name)
    if (value === undefined) return undefined
    if (typeof value === 'string' && Buffer.byteLength(value) <= MAX_STRING_BYTES) return value
    throw this.invalid(name, `a string of at most ${MAX_STRING_BYTES} bytes`)
  }

  callback<Callback>(name: string): Callback | undefined {
    const value = this.given(name)
    if (value !== undefined && typeof value !== 'function') throw this.invalid(name, 'a function')
    return value as Callback | undefined
  }

  nested(name: string): Options {
    const value = this.given(name)
    if (value !== undefined && (typeof value !== 'object' || Array.isArray(value)))
      throw this.invalid(name, 'an object')
    return new Options(value, this.logger, `${this.prefix}${name}.`)
  }

  integer(name: string, min: number, max: number, accepts: string): number | undefined {
    if (this.given(name) === undefined) return undefined
    const value = toNumber(this.values[name])
    if (Number.isInteger(value) && value >= min && value <= max) return value
    throw this.invalid(name, accepts)
  }

  bytes(name: string, min: number, max = Number.MAX_SAFE_INTEGER): number | undefined {
    const range = max === Number.MAX_SAFE_INTEGER ? `${min} or more` : `from ${min} to ${max}`
    return this.integer(name, min, max, `a whole number of bytes, ${range}`)
  }

  /** Anything longer than a timer can wait, Infinity included, becomes that: nearly 25 days. */
  durationMs(name: string, min: number): number | undefined {
    if (this.given(name) === undefined) return undefined
    const value = toNumber(this.values[name])
    if (value >= min) return Math.min(value, INT32_MAX)
    throw this.invalid(name, `a number of milliseconds, ${min} or more`)
  }

  /** One of KafkaJS's numbers that it cannot work without. */
  kafkajsPositive(name: string): number | undefined {
    const value = this.kafkajsNumber(name)
    if (value !== undefined && value <= 0) throw this.invalid(name, 'a number above 0')
    return value === undefined ? undefined : Math.min(Math.ceil(value), INT32_MAX)
  }

  /** One of KafkaJS's numbers where a negative value acts as 0. */
  kafkajsNonNegative(name: string, max = INT32_MAX): number | undefined {
    const value = this.kafkajsNumber(name)
    if (value !== undefined && value < 0) this.warn(name, 'so 0 is used')
    return value === undefined ? undefined : Math.min(Math.max(value, 0), max)
  }

  warn(name: string, consequence: string): void {
    this.logger?.warn(`Option "${this.prefix}${name}" is ${describe(this.values[name])}, ${consequence}`)
  }

  /** An environment variable that is empty or unset gives `''` or NaN. KafkaJS runs with those, so they only warn. */
  private kafkajsNumber(name: string): number | undefined {
    const given = this.given(name)
    if (given === undefined) return undefined
    if (given === '' || Number.isNaN(given)) {
      this.warn(name, 'so its default is used')
      return undefined
    }
    const value = toNumber(given)
    if (Number.isNaN(value)) throw this.invalid(name, 'a number')
    return value
  }
}
