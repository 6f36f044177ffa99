/** The settings that become the config of `new Kafka()`. */
import type { KafkaConfig } from '../../index.js'
import { readSasl } from './sasl.js'
import { withoutUndefined, type Source } from './source.js'
import { readTls } from './tls.js'

const BROKERS = ['bootstrap.servers', 'metadata.broker.list']
const ADDRESS = /^(?:(\w+):\/\/)?(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?\/?$/i
const PROTOCOL = 'security.protocol'
const PROTOCOLS = { PLAINTEXT: 'plaintext', SSL: 'ssl', SASL_PLAINTEXT: 'sasl_plaintext', SASL_SSL: 'sasl_ssl' }

/** Java's. KafkaJS's one second is too short for a TLS handshake with a distant cluster. */
const CONNECTION_TIMEOUT_MS = 10_000

/** Java takes any listener's name before `://` and disregards it, so a prefix turns no layer on. */
function promisesMore(prefix: string, protocol: string): boolean {
  const promisesTls = /ssl|tls|https|kafkas|(?<!in|un|non_?)secure/i.test(prefix)
  return (promisesTls && !protocol.endsWith('ssl')) || (/sasl/i.test(prefix) && !protocol.startsWith('sasl'))
}

/** An empty value, as an unset variable leaves in a template, must not mean plaintext. */
function readProtocol(source: Source): string {
  const protocol = source.choice(PROTOCOL, PROTOCOLS)
  if (protocol === undefined && source.raw(PROTOCOL) !== undefined)
    source.refuse(PROTOCOL, `is empty. Set it to one of ${Object.keys(PROTOCOLS).join(', ')}`)
  return protocol ?? 'plaintext'
}

/** A file that was made for Kafka's command-line tools names no broker. */
function readBrokers(source: Source, protocol: string): string[] | undefined {
  if (source.raw(BROKERS) === undefined) return undefined
  const addresses = source.list(BROKERS) ?? source.refuse(BROKERS, 'is empty')
  return addresses.map((address, index) => {
    const [, scheme, host, port = source.dialect === 'librdkafka' ? '9092' : '0'] = ADDRESS.exec(address) ?? []
    if (host === undefined || Number(port) < 1 || Number(port) > 65535) {
      source.refuse(BROKERS, `must list host:port addresses between commas, and item ${index + 1} is not one`)
    }
    if (scheme !== undefined && promisesMore(scheme, protocol)) {
      source.refuse(
        BROKERS,
        `has a prefix that disagrees with security.protocol, which is ${protocol.toUpperCase()}. Only that key turns TLS or SASL on`,
      )
    }
    return `${host}:${port}`
  })
}

export function readClient(source: Source): KafkaConfig {
  const protocol = readProtocol(source)
  const brokers = readBrokers(source, protocol)
  const setUpMs = source.integer('socket.connection.setup.timeout.ms', 1)
  return withoutUndefined({
    brokers: brokers!,
    clientId: source.text('client.id'),
    ssl: protocol.endsWith('ssl') ? readTls(source) : undefined,
    sasl: protocol.startsWith('sasl') ? readSasl(source, brokers ?? []) : undefined,
    connectionTimeout: setUpMs ?? CONNECTION_TIMEOUT_MS,
    // librdkafka's limit covers the login too.
    authenticationTimeout: source.dialect === 'librdkafka' ? setUpMs : undefined,
    requestTimeout: source.integer(source.dialect === 'java' ? 'request.timeout.ms' : 'socket.timeout.ms', 1),
  })
}
