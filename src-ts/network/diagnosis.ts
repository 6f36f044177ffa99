/** Words a connection's failure: KafkaJS's message first, then the set-up mistake that most often lies behind it. */
import { KafkaJSConnectionClosedError, KafkaJSConnectionError, messageOf, withoutArgument } from '../common/errors.js'
import type { ClientSettings } from '../common/settings.js'
import type { Loss } from './transport.js'

export interface Circumstances {
  readonly host: string
  readonly port: number
  readonly address: string
  readonly nodeId: number
  readonly ssl: ClientSettings['ssl']
  readonly usesSasl: boolean
  /** How far the connection came. It is `working` once a request after the set-up has been answered. */
  readonly stage: 'dialling' | 'negotiating' | 'authenticating' | 'unproven' | 'working'
  /** TCP has connected, which matters while `dialling` waits for TLS. */
  readonly isAccepted: boolean
  /** Whether this address has ever been ready, and whether any has ever worked. What has worked is not set up wrongly. */
  readonly addressHasWorked: boolean
  readonly clusterHasWorked: boolean
  /** Part of a reply had arrived. */
  readonly midReply: boolean
}

const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/
const CERTIFICATE_REFUSED = /ALERT_(BAD_CERTIFICATE|CERTIFICATE_|UNKNOWN_CA)/
/** Under TLS 1.3, Kafka 2.8 refuses a client certificate with an alert that cannot be decrypted. */
const UNREADABLE_ALERT = /BAD_RECORD_MAC/
/** Under TLS 1.2, Kafka 2.1 refuses a client certificate with a message out of turn, in place of an alert. */
const OUT_OF_TURN = /^ERR_SSL_UNEXPECTED_MESSAGE$/
/** How `-----BEGIN` starts in base64, the form in which Kubernetes shows a secret. */
const PEM_IN_BASE64 = 'LS0tLS1CRUdJ'
const HUNG_UP = /^(ECONNRESET|EPIPE|)$/

export function lossError(loss: Loss, at: Circumstances): Error {
  const { host, port, address: broker } = at
  if (!('cause' in loss)) {
    if (loss.kind === 'timeout') return timeoutError(at, isInHandshake(at) ? silenceHint(at) : hintFor('ETIMEDOUT', at))
    const words = at.midReply ? 'Closed connection in the middle of a reply' : 'Closed connection'
    return new KafkaJSConnectionClosedError(withHint(words, hintFor('', at)), { host, port })
  }
  const { code, errors } = (loss.cause ?? {}) as { code?: string; errors?: unknown }
  // When every address of a name fails, Node gives a list of errors and no message.
  const text = (Array.isArray(errors) ? errors : [loss.cause]).map(messageOf).join('; ').trim()
  if (loss.kind === 'unopened') {
    const hint = contentsHint(at, 'cert') ?? contentsHint(at, 'key') ?? contentsHint(at, 'pfx')
    return new KafkaJSConnectionError(withHint(`Failed to connect: ${withoutArgument(text)}`, hint), { broker, code })
  }
  return new KafkaJSConnectionError(withHint(`Connection error: ${text}`, hintFor(String(code), at)), { broker, code })
}

function timeoutError(at: Circumstances, hint: string | null): Error {
  return new KafkaJSConnectionError(withHint('Connection timeout', hint), { broker: at.address })
}

export function dialTimeoutError(at: Circumstances, limitMs: number, nextLimitMs: number): Error {
  if (!isInHandshake(at)) return timeoutError(at, hintFor('ETIMEDOUT', at))
  const advice =
    nextLimitMs > limitMs
      ? `The next attempt gets ${nextLimitMs} ms`
      : 'If the link or the broker is slow, allow a longer "connectionTimeout"'
  return timeoutError(at, `${unfinishedHandshake(at)} within ${limitMs} ms. ${advice}`)
}

export function setupTimeoutError(at: Circumstances): Error {
  return timeoutError(at, silenceHint(at) ?? unfinishedLogin(at))
}

/** For a server that has accepted TCP and has sent no answer since. Null in any other circumstances. */
export function silenceHint(at: Circumstances): string | null {
  if (isInHandshake(at)) return `${unfinishedHandshake(at)} in time`
  if (at.stage !== 'negotiating') return null
  const cause = at.addressHasWorked
    ? 'the broker may be frozen or overloaded'
    : 'check that it is a Kafka listener, and not a proxy or forwarded port with no live broker behind it'
  return `${at.address} accepted the connection, but did not answer ApiVersions in time: ${cause}`
}

function isInHandshake({ stage, ssl, isAccepted }: Circumstances): boolean {
  return stage === 'dialling' && Boolean(ssl) && isAccepted
}

function unfinishedHandshake({ address }: Circumstances): string {
  return `${address} accepted the connection, but did not finish the TLS handshake`
}

export function unfinishedLogin({ address }: Circumstances): string {
  return `${address} was reached, but SASL did not finish in time`
}

/**
 * Node takes a file's contents for these options, and passes over a `ca` that it cannot read. The value is not quoted:
 * it may be a key in some other form.
 */
function contentsHint({ ssl }: Circumstances, name: 'ca' | 'cert' | 'key' | 'pfx'): string | null {
  const given: unknown[] = typeof ssl === 'object' ? [ssl?.[name]].flat() : []
  for (const text of given) {
    if (typeof text !== 'string' || text === '') continue
    if (text.startsWith(PEM_IN_BASE64)) return `ssl.${name} is PEM text encoded in base64: decode it first`
    if (text.includes('-----\\n')) return `ssl.${name} has the two characters \\n where PEM needs line breaks`
    if (!text.includes('-----BEGIN')) {
      return `ssl.${name} takes the contents of a file, but looks like a path: give it fs.readFileSync(path)`
    }
  }
  return null
}

/** `opening` is the first chunk that the connection received. */
export function unreadableReplyError(problem: string, opening: Buffer | null, at: Circumstances): Error {
  let hint: string | null = null
  if (at.stage === 'negotiating') {
    const isTlsRecord = (opening?.[0] === 0x15 || opening?.[0] === 0x16) && opening[1] === 0x03
    hint = isTlsRecord ? `${at.address} speaks TLS: set the ssl option` : `Check that ${at.address} is a Kafka listener`
  }
  const words = `Connection error: unreadable reply from ${at.address} ${problem}`
  return new KafkaJSConnectionError(withHint(words, hint), { broker: at.address })
}

/** `code` is empty for an orderly close. */
function hintFor(code: string, at: Circumstances): string | null {
  if (UNTRUSTED.test(code)) {
    return contentsHint(at, 'ca') ?? `The certificate of ${at.address} is not trusted: give its authority in ssl.ca`
  }
  if (CERTIFICATE_REFUSED.test(code))
    return `${at.address} wants a client certificate that it trusts: see ssl.cert and ssl.key`
  if (!at.clusterHasWorked && !at.midReply) {
    const hungUp = HUNG_UP.test(code)
    if (at.stage === 'dialling' && at.ssl && (hungUp || /WRONG_VERSION_NUMBER|PACKET_LENGTH/.test(code))) {
      return `${at.address} may not speak TLS: check the port and the ssl option`
    }
    if (at.stage === 'dialling' && OUT_OF_TURN.test(code)) {
      return `${at.address} broke off the TLS handshake: it may want a client certificate that it trusts (ssl.cert and ssl.key)`
    }
    if (at.stage === 'negotiating' && (hungUp || UNREADABLE_ALERT.test(code))) {
      const need = at.ssl ? 'a client certificate (ssl.cert and ssl.key)' : 'TLS (the ssl option)'
      return `${at.address} hung up before its first reply: it may be starting, or need ${need}`
    }
    if (at.stage === 'unproven' && hungUp && !at.usesSasl) {
      return `${at.address} hung up at the first request that needs a login: it may need the sasl option`
    }
  }
  if (at.stage === 'dialling' && at.nodeId >= 0 && !at.addressHasWorked) {
    return `The cluster gives ${at.address} as the address of broker ${at.nodeId}: if that broker is up, check that its advertised.listeners can be reached from here`
  }
  return null
}

function withHint(words: string, hint: string | null): string {
  return hint ? `${words.replace(/[.:\s]+$/, '')}. ${hint}` : words
}
