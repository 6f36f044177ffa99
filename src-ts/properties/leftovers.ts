/** Judges the settings that nothing has read. One that decides security, placement or delivery is refused. */
import type { KafkaConfig } from '../../index.js'
import { decidedBy, plainName } from '../common/key-names.js'
import { nameOf, refuse, type Dialect, type Entry, type Source } from './source.js'

/** What shares a file with a producer. Java's producer reads none of it. */
const OTHER_PROGRAMS =
  /^(schema\.registry|consumer|admin|confluent|listener|zookeeper|server|management|spring(?!\.cloud\.stream)|(basic|bearer)\.auth)\./i

/** Keys that weaken nothing when they are dropped. */
const WITHOUT_EFFECT = [
  /^ssl\.(truststore\.(type|password)|keystore\.type|endpoint\.identification\.algorithm)$/i,
  /^ssl\.((key|trust)manager\.algorithm|secure\.random\.implementation)$/i,
  /^sasl\.(kerberos\.(service\.name|kinit\.cmd|min\.time\..*|ticket\.renew\..*)|login\.(refresh|retry)\..*)$/i,
  // A broker's own, and those that say how to read or validate a token, which is the broker's job.
  /^(ssl\.(client\.auth|principal\.mapping\.rules)|sasl\.enabled\.mechanisms|\w+\.(mechanism\.)?inter\.broker\.protocol)$/i,
  /^sasl\.oauthbearer\.((scope|sub)\.claim\.name|clock\.skew\.seconds|expected\.\w+|jwks\..*)$/i,
  // The readers know these, and leave one unread only where another key overrides it in its own client too.
  /^(partitioner\.ignore\.keys|request\.required\.acks|metadata\.broker\.list|sasl\.mechanisms)$/i,
]

/** Interceptors that only watch. Any other may mask or encrypt what is sent. */
const WATCHER = /\.(Monitoring|Tracing|OpenTelemetry)ProducerInterceptor$/
/** Switches for guarantees that kafkawire does not give, and Spring's for settings that it keeps elsewhere. */
const UNSUPPORTED =
  /^(gapless\.guarantee|transaction\.two\.phase\.commit\.enable|transaction\.id\.prefix|security\.providers)$/
const SECURITY_WORD = /(^|[._-])(ssl|tls|sasl)([._-]|$)/i
/** Gives away a misspelt `security.protocol`. */
const SECURITY_VALUE = /^(ssl|sasl_ssl|sasl_plaintext)$/i

/** The end of the error for a class or a callback of the other client's. */
export function onlyInCode(option: string): string {
  return `is not safe to ignore. Give producer() its counterpart as "${option}", and drop the key with "overrides"`
}

function isHarmless({ key, value }: Entry): boolean {
  if (value === '' || OTHER_PROGRAMS.test(key) || WITHOUT_EFFECT.some((pattern) => pattern.test(key))) return true
  if (String(value) === 'false' && (UNSUPPORTED.test(plainName(key)) || key === 'jaas.enabled')) return true
  return (
    decidedBy(key) === 'interceptors' &&
    String(value)
      .split(',')
      .every((name) => WATCHER.test(name.trim()))
  )
}

function problemWith(entry: Entry, dialect: Dialect, client: KafkaConfig, hasProtocol: boolean): string | undefined {
  const key = entry.key.replace(/\[\d+\]$/, '')
  const layer = /^(ssl|sasl)\./.exec(key.toLowerCase())?.[1] as 'ssl' | 'sasl' | undefined
  if (layer !== undefined && client[layer] === undefined) {
    return `is set, but security.protocol does not turn ${layer.toUpperCase()} on. Set one or remove the other`
  }
  const setting = decidedBy(key)
  if (setting === 'interceptors' || setting === 'createPartitioner') return onlyInCode(setting)
  // An application's bare `username` or `password` is as likely its database's.
  const isOurs = setting === 'sasl' ? /sasl|jaas|oauth/i.test(key) : setting !== undefined
  // Under an unknown prefix a key is another program's, unless the file would otherwise say nothing of security.
  const mayBeOurs = !hasProtocol && (SECURITY_WORD.test(key) || SECURITY_VALUE.test(String(entry.value)))
  if (!isOurs && !mayBeOurs && !UNSUPPORTED.test(plainName(key))) return undefined
  const kind = mayBeOurs || SECURITY_WORD.test(key) ? 'a security setting' : 'a setting'
  return `is ${kind} that is not supported in the ${dialect} dialect, and is not safe to ignore`
}

/** Returns the keys that have no effect, as they were written. */
export function judgeLeftovers(source: Source, client: KafkaConfig): string[] {
  const hasProtocol = source.text('security.protocol') !== undefined
  const unused = source.unused()
  for (const entry of unused) {
    if (isHarmless(entry) || source.repeatsUsed(entry)) continue
    const problem = problemWith(entry, source.dialect, client, hasProtocol)
    if (problem !== undefined) refuse(`${nameOf(entry)} ${problem}`)
  }
  return [...new Set(unused.map(({ key, writtenAs }) => writtenAs ?? key))]
}
