/**
 * Keys that are no option of the object that they are in. Frameworks pass their own, so most are ignored, with a warning
 * if they look meant. One that decides security, placement or delivery is refused, unless what it asks for is in force
 * anyway: many programs hand one object to both `new Kafka()` and `producer()`.
 */
import { isDeepStrictEqual } from 'node:util'
import type { KafkaConfig, Logger } from '../../index.js'
import { KafkaJSNonRetriableError } from '../common/errors.js'
import { decidedBy, isSpellingOf, plainName, type Deciding } from '../common/key-names.js'
import type { ProducerSettings } from '../common/settings.js'
import { CLIENT_KEYS, PRODUCER_KEYS } from './known-keys.js'
import { switchOf } from './options.js'

type Fields = Readonly<Record<string, unknown>>

/** Whether what a key asks for is in force, by the setting that the key stands for. */
type InForce = Partial<Record<Deciding, (value: unknown) => boolean>>

const ADVICE: Record<Deciding, string> = {
  ssl: 'Give new Kafka() "ssl": true, or the options of tls.connect',
  securityProtocol: 'Give new Kafka() "ssl" and "sasl"',
  sasl: 'Give new Kafka() "sasl": { mechanism, username, password }',
  socketFactory: 'Give new Kafka() "socketFactory"',
  brokers: 'Give new Kafka() "brokers"',
  clusterId: 'Give producer() "clusterId"',
  createPartitioner: 'Give producer() "createPartitioner": a function that returns the partitioner',
  allowAutoTopicCreation: 'Give producer() "allowAutoTopicCreation"',
  acks: 'Give producer() "sendDefaults": { acks }, with -1 for all, or set "acks" on each send',
  idempotent: 'Give producer() "idempotent"',
  transactionalId: 'Give producer() "transactionalId"',
  interceptors: 'Give producer() "interceptors"',
}

/** What Node calls the TLS options that other clients name otherwise. The first match counts. */
const TLS_OPTIONS: [meant: RegExp, option: string][] = [
  [/verif|insecure|unauthori[sz]ed/, 'rejectUnauthorized'],
  [/password|pass\.?phrase/, 'passphrase'],
  [/(^|\.)(ca|cas|cacert|cafile|root|trust|truststore)(\.|$)/, 'ca'],
  [/p12|pkcs12|pfx|key\.?store/, 'pfx'],
  [/cert/, 'cert'],
  [/(^|\.)key/, 'key'],
  [/^(server\.?name|sni)$/, 'servername'],
  [/^min\.?version$/, 'minVersion'],
  [/^cipher/, 'ciphers'],
  [/^crl/, 'crl'],
  [/^context$/, 'secureContext'],
]
/** The options of `tls.connect` that the patterns above would match. */
const NODE_TLS_KEYS = new Set([
  ...TLS_OPTIONS.map(([, option]) => option),
  ...'allowPartialTrustChain clientCertEngine privateKeyEngine privateKeyIdentifier requestCert ticketKeys'.split(' '),
  ...'keylog certificateCompression SNICallback'.split(' '),
])

const isObject = (value: unknown): value is Fields => typeof value === 'object' && value !== null

/** Inherited keys too, since options are read by name. A key without a value asks for nothing. */
function unknownKeys(given: unknown, known: readonly string[]): string[] {
  const keys: string[] = []
  if (!isObject(given)) return keys
  for (const key in given) if (!known.includes(key) && given[key] != null && given[key] !== '') keys.push(key)
  return keys
}

/** The value stays out of the message: it may be a password. */
function refuse(key: string, place: string, advice: string): never {
  const files = key.includes('.') ? ". fromProperties() translates another client's settings" : ''
  throw new KafkaJSNonRetriableError(
    `"${key}" is not an option of ${place}, and is not safe to ignore. ${advice}${files}`,
  )
}

function refuseDeciding(given: unknown, known: readonly string[], place: string, inForce: InForce): void {
  for (const key of unknownKeys(given, known)) {
    const value = (given as Fields)[key]
    // Confluent's client takes KafkaJS's options inside this key.
    if (key === 'kafkaJS') refuseDeciding(value, [], `${place} when it is inside "kafkaJS"`, inForce)
    const setting = decidedBy(key)
    if (setting !== undefined && inForce[setting]?.(value) === false) refuse(key, place, ADVICE[setting])
  }
}

function isSame(a: unknown, b: unknown): boolean {
  return typeof a === 'string' && typeof b === 'string' ? a.toLowerCase() === b.toLowerCase() : isDeepStrictEqual(a, b)
}

/** For `ssl` and `sasl`: the value is off, or only turns on what is on, or is the option or one of its fields. */
function isPartOf(option: unknown, value: unknown): boolean {
  const wanted = switchOf(value)
  if (wanted !== undefined) return !wanted || Boolean(option)
  if (isObject(value) && option === true) return Object.keys(value).length === 0
  return [option, ...(isObject(option) ? Object.values(option) : [])].some((part) => isSame(part, value))
}

function connectionInForce({ ssl, sasl, socketFactory, brokers }: KafkaConfig): InForce {
  const addresses = (list: unknown) => (typeof list === 'string' ? list.split(/\s*,\s*/) : list)
  return {
    ssl: (value) => isPartOf(ssl, value),
    sasl: (value) => isPartOf(sasl, value),
    securityProtocol(value) {
      if (typeof value !== 'string') return isPartOf(ssl, value)
      return (Boolean(ssl) || !/ssl|tls/i.test(value)) && (Boolean(sasl) || !/sasl/i.test(value))
    },
    socketFactory: (value) => value === socketFactory,
    brokers: (value) => isSame(addresses(value), addresses(brokers)),
  }
}

function deliveryInForce(settings: ProducerSettings, options: Fields): InForce {
  return {
    clusterId: (value) => value === settings.clusterId,
    createPartitioner: (value) => value === options.createPartitioner || value === settings.partitioner,
    allowAutoTopicCreation: (value) => switchOf(value) === settings.allowAutoTopicCreation,
    acks: (value) => Number(isSame(value, 'all') ? -1 : value) === settings.sendDefaults.acks,
    // Deduplication is on by default wherever acks is -1, and harms nobody who asked for none.
    idempotent: (value) =>
      switchOf(value) === false || (settings.idempotent !== false && settings.sendDefaults.acks === -1),
    transactionalId: (value) => typeof value === 'boolean' || value === settings.transactionalId,
    interceptors: (value) => [value].flat().every((each) => settings.interceptors.some((used) => used === each)),
  }
}

/** Node ignores what it does not know, so `caFile` would leave the public authorities trusted. */
function refuseTlsKeys(ssl: Fields): void {
  for (const key of unknownKeys(ssl, [...NODE_TLS_KEYS])) {
    const option = TLS_OPTIONS.find(([meant]) => meant.test(plainName(key)))?.[1]
    if (option !== undefined && ssl[option] === undefined) refuse(key, '"ssl"', `Node calls that "${option}"`)
  }
}

/** Refuses what would leave a connection less safe than the client's config asks. */
export function refuseClientKeys(config: KafkaConfig): void {
  const inForce = connectionInForce(config)
  const { ssl, sasl, securityProtocol } = inForce
  refuseDeciding(config, CLIENT_KEYS, 'new Kafka()', inForce)
  // A socket factory gets `ssl`, and a provider gets `sasl`: each may read keys of its own there.
  if (isObject(config.ssl) && !config.socketFactory) {
    refuseTlsKeys(config.ssl as Fields)
    refuseDeciding(config.ssl, [...NODE_TLS_KEYS], '"ssl"', { sasl: (value) => !isObject(value) || sasl!(value) })
  }
  const hasProvider = isObject(config.sasl) && Object.values(config.sasl).some((field) => typeof field === 'function')
  if (!hasProvider || !config.ssl) refuseDeciding(config.sasl, [], '"sasl"', { ssl, securityProtocol })
}

/** `place` is the call that took `options`, such as `consumer()`. */
export function refuseConnectionKeys(config: KafkaConfig, options: unknown, place: string): void {
  refuseDeciding(options, [], place, connectionInForce(config))
}

function adviceFor(key: string, known: readonly string[]): string | undefined {
  const name = plainName(key)
  if (name === 'acks') return 'set it on each send, or as "sendDefaults.acks", with -1 for all'
  if (/^compression(\.(type|codec))?$/.test(name)) {
    return 'set it on each send, or as "sendDefaults.compression", to one of CompressionTypes, such as CompressionTypes.GZIP'
  }
  if (/^timeout(ms)?$/i.test(key)) return 'give "timeoutMs" to each send, or "deliveryTimeoutMs" to producer()'
  if (name === 'retries') return 'did you mean "retry.retries"?'
  const isMeant = (option: string) => [key, `${key}Ms`, key.replace(/ms$/i, '')].some((as) => isSpellingOf(as, option))
  const own = known.find(isMeant)
  if (own !== undefined) return `did you mean "${own}"?`
  const [others, place] = known === CLIENT_KEYS ? [PRODUCER_KEYS, 'producer()'] : [CLIENT_KEYS, 'new Kafka()']
  const other = others.find(isMeant)
  return other && `give "${other}" to ${place}`
}

/** A key that `other` has too is no slip: the program shares one object between the two. */
function warnOfKeys(kind: 'client' | 'producer', given: Fields, other: Fields, logger: Logger): void {
  const [known, othersKnown] = kind === 'client' ? [CLIENT_KEYS, PRODUCER_KEYS] : [PRODUCER_KEYS, CLIENT_KEYS]
  const notes = unknownKeys(given, known).flatMap((key) => {
    if (key === 'kafkaJS') return ['"kafkaJS" (move its options out of it)']
    const advice = othersKnown.includes(key) && other[key] !== undefined ? undefined : adviceFor(key, known)
    return advice === undefined ? [] : [`"${key}" (${advice})`]
  })
  if (notes.length > 0) logger.warn(`Ignoring unknown ${kind} options: ${notes.join(', ')}`)
}

/** Judges the unknown keys of the client and of one producer, whose `settings` are made. */
export function checkProducerKeys(
  config: KafkaConfig,
  given: object,
  settings: ProducerSettings,
  logger: Logger,
): void {
  const [client, options] = [config, given] as unknown as Fields[]
  const delivery = deliveryInForce(settings, options)
  refuseDeciding(options, PRODUCER_KEYS, 'producer()', { ...connectionInForce(config), ...delivery })
  // The producer's own word on an option outranks a stray one in the client, which other producers share.
  const overridden = PRODUCER_KEYS.filter((key) => options[key] != null)
  refuseDeciding(client, [...CLIENT_KEYS, ...overridden], 'new Kafka()', delivery)
  if (!overridden.includes('sendDefaults')) refuseDeciding(client.sendDefaults, [], 'new Kafka()', delivery)
  const [stray] = unknownKeys(options.sendDefaults, ['acks', 'timeout', 'compression'])
  if (stray !== undefined) refuse(stray, '"sendDefaults"', 'That takes "acks", "timeout" and "compression"')

  warnOfKeys('client', client, options, logger)
  warnOfKeys('producer', options, client, logger)
}
