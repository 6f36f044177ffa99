/** The forms that a message's headers can take. */
import { invalidData, invalidType } from './bytes.js'

export type HeaderValues = Record<string, unknown>

/** Whether the headers are an object's own properties. A `Map`, a `Headers` or an array holds pairs instead. */
export function isPlainHeaders(headers: unknown): headers is HeaderValues {
  if (typeof headers !== 'object' || headers === null) throw invalidType('Message headers', 'an object', headers)
  if (headers instanceof Promise) throw new TypeError('Message headers are a Promise: await it first')
  return !(Symbol.iterator in headers)
}

export function headerPairsOf(headers: unknown): [name: string, value: unknown][] {
  return Array.from(headers as Iterable<unknown>, (entry) => {
    if (!Array.isArray(entry)) throw invalidType('An entry of the message headers', 'a [name, value] pair', entry)
    const [name, value]: unknown[] = entry
    if (typeof name !== 'string') throw invalidType('A header name', 'a string', name)
    return [name, value]
  })
}

/** The headers as hooks see them. An object stays as it is, and pairs are read into one. */
export function headerValuesOf(headers: unknown): HeaderValues {
  if (isPlainHeaders(headers)) return headers
  const values = new Map<string, unknown[]>()
  for (const [name, value] of headerPairsOf(headers))
    if (values.get(name)?.push(value) === undefined) values.set(name, [value])
  return Object.fromEntries(Array.from(values, ([name, list]) => [name, list.length === 1 ? list[0] : list.flat()]))
}

export function invalidHeader(name: string, value: unknown): TypeError {
  return invalidData(`The value of the header "${name.slice(0, 100)}"`, value)
}
