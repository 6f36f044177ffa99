/** `kafkawire/spool`: a queue on disk in front of a producer. It uses the producer's public API alone. */
import { isBuiltin } from 'node:module'
import type { Spool } from '../../types/spool.js'
import { checkProducer, readOptions } from './arguments.js'
import { SpoolError } from './errors.js'
import { createSpool } from './spool.js'

export { SpoolError } from './errors.js'
export { SPOOL_ID_HEADER } from './record.js'

export async function openSpool(producer: unknown, options: unknown): Promise<Spool<unknown, unknown>> {
  if (!isBuiltin('node:sqlite')) {
    const message = `kafkawire/spool needs node:sqlite, which Node ${process.versions.node} lacks. Use Node 22.13 or later`
    throw new SpoolError('unsupported-runtime', message)
  }
  const checked = checkProducer(producer)
  const { path, maxBytes } = readOptions(options)
  return createSpool(checked, path, maxBytes)
}
