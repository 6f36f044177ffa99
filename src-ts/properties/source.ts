/**
 * The settings being translated, read by name and type. It remembers which were used, so that none is dropped
 * unnoticed. Any value may be a secret or have one run into it, so an error names the key and never the value.
 */
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { plainName } from '../common/key-names.js'

export type Dialect = 'java' | 'librdkafka'

export interface Entry {
  key: string
  value: unknown
  /** The key in the file, where that has a prefix or is Spring's name. */
  writtenAs?: string
  /** Absent when the settings came as an object. */
  line?: number
  /** For an option inside another setting's value, that setting's key. */
  within?: string
}

/** A setting's name, or all the names that it goes by: Java's first, then librdkafka's aliases. */
export type Names = string | readonly string[]

/** The longest time that Node's timers take, and the largest value of most settings in both clients. */
export const INT32_MAX = 2 ** 31 - 1

const PLACEHOLDER = /\$\{[^{}]+\}|\{\{[^{}]+\}\}|<[A-Z][A-Z_ -]{3,}>/
const QUOTED = /^["'“‘].*["'”’]$/s
const COMMENT = /(^|\s)(#\s|\/\/\s)|\s(#|;\s*\S)/
/** The quoted options of a JAAS line, which may hold anything. */
const QUOTED_OPTION = /=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')/g

export function refuse(problem: string): never {
  throw new KafkaJSNonRetriableError(`fromProperties: ${problem}`)
}

export function nameOf(entry: Entry): string {
  const { writtenAs: key = entry.key, line, within } = entry
  if (within !== undefined) return `${key} (in ${within})`
  return line === undefined ? key : `${key} (line ${line})`
}

function textOf(entry: Entry): string {
  const { value } = entry
  if (Array.isArray(value)) return value.join(',')
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString()
  if (typeof value === 'object' || typeof value === 'function')
    refuse(`${entry.key} must be text, a number or a boolean`)
  const text = String(value)
  if (entry.line === undefined) return text
  if (PLACEHOLDER.test(text)) refuse(`${nameOf(entry)} has a placeholder that was not filled in`)
  if (QUOTED.test(text)) refuse(`${nameOf(entry)} is in quotes, which would be part of its value. Remove them`)
  if (COMMENT.test(text.replace(QUOTED_OPTION, '='))) {
    refuse(`${nameOf(entry)} ends in a comment, which would be part of its value. Move it to a line of its own`)
  }
  if (text.includes('\ufffd')) refuse(`${nameOf(entry)} was not decoded properly. Pass the file as a Buffer`)
  return text
}

export class Source {
  readonly dialect: Dialect
  readonly #entries: readonly Entry[]
  /** Each entry's place in `#entries`, by its key in lower case. */
  readonly #places = new Map<string, number[]>()
  readonly #used = new Set<Entry>()

  constructor(entries: readonly Entry[], dialect: Dialect) {
    this.#entries = entries
    this.dialect = dialect
    entries.forEach(({ key }, place) => {
      const name = key.toLowerCase()
      if (this.#places.get(name)?.push(place) === undefined) this.#places.set(name, [place])
    })
  }

  /** As written, even if empty. Of a key that is given twice the last counts, as in both clients. */
  raw(names: Names): string | undefined {
    const found = this.#find(names)
    for (const entry of found) this.#used.add(entry)
    return found.length > 0 ? textOf(found.at(-1)!) : undefined
  }

  /** Trimmed. An empty value counts as absent. */
  text(names: Names): string | undefined {
    return this.raw(names)?.trim() || undefined
  }

  required(names: Names): string {
    return this.text(names) ?? this.refuse(names, 'is missing or empty')
  }

  /** The items between commas or spaces. */
  list(names: Names): string[] | undefined {
    return this.text(names)?.match(/[^\s,]+/g) ?? undefined
  }

  /** A value above `max` is cut to it: files say "no limit" with Java's largest long. */
  integer(names: Names, min = 0, max = INT32_MAX): number | undefined {
    const text = this.text(names)
    if (text === undefined) return undefined
    if (/^[+-]?\d{1,19}$/.test(text) && Number(text) >= min) return Math.min(Number(text), max)
    return this.refuse(names, `must be a whole number, ${min} or more, with no unit, separator or comment`)
  }

  /** Takes any letter case. */
  choice<T>(names: Names, choices: Readonly<Record<string, T>>, advice = ''): T | undefined {
    const text = this.text(names)?.toLowerCase()
    if (text === undefined) return undefined
    const chosen = Object.keys(choices).find((choice) => choice.toLowerCase() === text)
    if (chosen !== undefined) return choices[chosen]
    return this.refuse(names, `must be one of ${Object.keys(choices).join(', ')}${advice && `. ${advice}`}`)
  }

  boolean(names: Names): boolean | undefined {
    return this.choice(names, { true: true, false: false, 1: true, 0: false })
  }

  /** Whether an unread entry says under another name, such as `kafka.acks`, what a key that was read says. */
  repeatsUsed({ key, value }: Entry): boolean {
    const last = this.#entries[this.#places.get(plainName(key))?.at(-1) ?? -1] as Entry | undefined
    return last !== undefined && this.#used.has(last) && last.value === value
  }

  /** Counts settings as used without reading them. */
  accept(...keys: string[]): void {
    for (const entry of keys.flatMap((key) => this.#find(key))) this.#used.add(entry)
  }

  /** Takes back a reading: the setting turned out to have no effect. */
  ignore(names: Names): void {
    for (const entry of this.#find(names)) this.#used.delete(entry)
  }

  unused(): Entry[] {
    return this.#entries.filter((entry) => !this.#used.has(entry))
  }

  refuse(names: Names, problem: string): never {
    const entry = this.#find(names).at(-1)
    return refuse(`${entry === undefined ? [names].flat()[0] : nameOf(entry)} ${problem}`)
  }

  /** Java knows no aliases, so in its dialect an alias never overrides Java's own name. */
  #find(names: Names): Entry[] {
    const places = [names].flat().map((name) => this.#places.get(name) ?? [])
    const found = this.dialect === 'java' && places[0].length > 0 ? places[0] : places.flat().toSorted((a, b) => a - b)
    return found.map((place) => this.#entries[place])
  }
}

/** A config holds only what was set, so that spreading it over another erases nothing. */
export function withoutUndefined<T extends object>(config: T): T {
  return Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined)) as T
}
