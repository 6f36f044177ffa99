/** Checks what the user hands to the spool. */
import { resolve } from 'node:path'
import type { WireProducer } from '../../index.js'
import type { SpoolOptions } from '../../types/spool.js'
import { MAX_TIMER_MS } from '../common/times.js'

const DEFAULT_MAX_BYTES = 1024 ** 3
const DEFAULT_CLOSE_TIMEOUT_MS = 5000

export function checkProducer(producer: unknown): WireProducer<unknown, unknown> {
  if (typeof (producer as Partial<WireProducer> | null)?.encode === 'function') {
    return producer as WireProducer<unknown, unknown>
  }
  throw new TypeError('openSpool() takes a producer that kafkawire made')
}

export function readOptions(given: unknown): Required<SpoolOptions> {
  const options = typeof given === 'object' ? given : null
  const { path, maxBytes = DEFAULT_MAX_BYTES, ...others } = (options ?? {}) as Partial<SpoolOptions>
  if (typeof path !== 'string' || path === '' || path.includes('\0')) {
    throw new TypeError('openSpool() needs the option "path", the name of a file')
  }
  if (!Number.isSafeInteger(maxBytes) || maxBytes < 1) throw new TypeError('"maxBytes" must be a whole number above 0')
  const [unknown] = Object.keys(others)
  if (unknown !== undefined) throw new TypeError(`openSpool() has no option "${unknown}", only "path" and "maxBytes"`)
  // This also keeps SQLite from reading ":memory:" or "file:..." as anything but a file's name.
  return { path: resolve(path), maxBytes }
}

export function readCloseOptions(given: unknown): number {
  const { timeoutMs = DEFAULT_CLOSE_TIMEOUT_MS } = (given ?? {}) as { timeoutMs?: unknown }
  if (typeof timeoutMs === 'number' && timeoutMs >= 0) return Math.min(timeoutMs, MAX_TIMER_MS)
  throw new TypeError('"timeoutMs" must be a number that is not negative')
}

export function readSignal(given: unknown): AbortSignal | undefined {
  const { signal } = (given ?? {}) as { signal?: AbortSignal }
  if (signal === undefined || typeof signal?.addEventListener === 'function') return signal
  throw new TypeError('"signal" must be an AbortSignal')
}

export function checkId(id: unknown): string {
  if (typeof id === 'string') return id
  throw new TypeError('The argument must be the "id" of a record that was set aside')
}
