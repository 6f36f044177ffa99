/** Spring Boot's `spring.kafka.*` keys, as the Java producer's own. */
import { nameOf, refuse, type Entry } from './source.js'

export const SPRING_KEY = /^spring\.kafka\./i
const SECTIONS = /^spring\.kafka\.(producer\.)?(?:properties(?:\.(.+)|\[(.+)\])|(.+))$/i
const OTHER_CLIENTS = /^(consumer|admin|streams|listener|template|retry)\./i
const PLACEHOLDER = /\$\{([\w.-]+)(?::([^{}]*))?\}/g
const UNITS: Record<string, number> = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 }

/** Spring takes `key-store-type`, `keyStoreType` and `key_store_type` alike. Java has dots, but none in `keystore`. */
function javaName(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, '$1.$2')
    .toLowerCase()
    .replace(/[_-]/g, '.')
    .replace(/(key|trust)\.store/, '$1store')
}

/** As Spring does: from the environment, the file or the default. What is left unfilled is refused when it is read. */
function fillIn(text: string, entries: ReadonlyMap<string, unknown>): string {
  return text.replace(PLACEHOLDER, (whole, name: string, fallback: string | undefined) => {
    const variable = name.replaceAll('.', '_').replaceAll('-', '').toUpperCase()
    return String(process.env[name] ?? process.env[variable] ?? entries.get(name) ?? fallback ?? whole)
  })
}

function javaValue(entry: Entry, key: string, text: string): string {
  if (key === 'batch.size' || key === 'buffer.memory') {
    return text.replace(/^(\d+)\s*([kmg]?b)$/i, (_, count, unit: string) => String(count * UNITS[unit.toLowerCase()]))
  }
  if (!key.endsWith('store.location')) return text
  if (text.startsWith('classpath:')) refuse(`${nameOf(entry)} is on Java's class path. Give the file's own path`)
  return text.replace(/^file:(\/\/)?(\/(?=[a-z]:))?/i, '')
}

/** In the order of Spring's precedence, since the last of a key counts: `producer.` over common, `properties.` over named. */
export function fromSpring(entries: readonly Entry[]): Entry[] {
  if (!entries.some(({ key }) => SPRING_KEY.test(key))) return [...entries]
  const profile = entries.find(({ key }) => /^spring\.config\.activate\./i.test(key))
  if (profile) refuse(`${nameOf(profile)} makes part of the file conditional. Pass only the part that applies`)

  const values = new Map(entries.map(({ key, value }) => [key, value]))
  const ranked = entries.map((entry): [rank: number, entry: Entry] => {
    const [, producer, dotted, bracketed, named] = SECTIONS.exec(entry.key) ?? []
    const property = dotted ?? bracketed
    if (property === undefined && (named === undefined || OTHER_CLIENTS.test(named))) return [0, entry]
    const key = property ?? javaName(named)
    const value = typeof entry.value === 'string' ? javaValue(entry, key, fillIn(entry.value, values)) : entry.value
    return [(producer ? 3 : 1) + (property ? 1 : 0), { ...entry, key, value, writtenAs: entry.key }]
  })
  return ranked.toSorted(([a], [b]) => a - b).map(([, entry]) => entry)
}
