/** Finds the client options with which no connection could ever be made, without trying one. */
import type { Logger } from '../../index.js'
import { KafkaJSNonRetriableError, messageOf, withoutArgument } from '../common/errors.js'
import type { ClientSettings } from '../common/settings.js'
import { chooseMechanism } from './sasl/choose.js'
import type { Credentials } from './sasl/mechanism.js'
import { badSeedError, parseSeeds } from './seeds.js'

export function checkClient({ brokers, ssl, sasl, socketFactory }: ClientSettings, logger: Logger): void {
  const seeds = typeof brokers === 'function' ? null : parseSeeds(brokers)
  if (seeds?.every((seed) => seed === null)) throw badSeedError(seeds, 0)
  if (sasl) chooseMechanism(sasl as unknown as Credentials, { host: '', port: 0, logger })
  if (ssl === null || typeof ssl !== 'object' || socketFactory !== null) return
  try {
    ;(require('node:tls') as typeof import('node:tls')).createSecureContext(ssl)
  } catch (error) {
    throw new KafkaJSNonRetriableError(`Invalid option "ssl": ${withoutArgument(messageOf(error))}`)
  }
}
