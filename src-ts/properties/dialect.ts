/** Tells whose settings these are from keys that only one client knows. It never guesses: keys would change partition. */
import { refuse, type Dialect } from './source.js'
import { SPRING_KEY } from './spring.js'

const ONLY_JAVA = [
  SPRING_KEY,
  /^sasl\.jaas\.config$/,
  /^sasl\.(login|client)\.callback\.handler\.class$/,
  /^(key|value)\.serializer$/,
  /^ssl\.truststore\./,
  /^ssl\.keystore\.(type|key|certificate\.chain)$/,
  /^ssl\.(protocol|enabled\.protocols)$/,
  /^partitioner\./,
  /^compression\.\w+\.level$/,
  /^(buffer\.memory|max\.block\.ms|max\.request\.size|metadata\.max\.idle\.ms|interceptor\.classes)$/,
]

const ONLY_LIBRDKAFKA = [
  /^sasl\.(username|password|mechanisms)$/,
  /^sasl\.oauthbearer\.(method|client\.id|client\.secret|extensions)$/,
  /^ssl\.(ca|certificate|key)\.(location|pem)$/,
  /^(queue\.buffering|message|topic\.metadata)\./,
  /^socket\.(timeout\.ms|keepalive\.enable)$/,
  /^compression\.(codec|level)$/,
  /^(metadata\.broker\.list|request\.required\.acks|partitioner|enable\.ssl\.certificate\.verification)$/,
  /_cb$/,
]

const ASK = "Pass { dialect: 'java' } or { dialect: 'librdkafka' }: the two put the same key on different partitions"

export function detectDialect(keys: readonly string[]): Dialect {
  const [java, librdkafka] = [ONLY_JAVA, ONLY_LIBRDKAFKA].map((patterns) =>
    keys.find((key) => patterns.some((pattern) => pattern.test(key.toLowerCase()))),
  )
  if (java && librdkafka) refuse(`${java} is Java's setting and ${librdkafka} is librdkafka's. ${ASK}`)
  if (!java && !librdkafka) refuse(`these settings could be Java's or librdkafka's. ${ASK}`)
  return java ? 'java' : 'librdkafka'
}
