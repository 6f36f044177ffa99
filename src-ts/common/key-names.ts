/** Tells what a key was meant to be, whatever its spelling. Options and properties files share this. */

/** Words that add nothing to a name, as in `useTls` and `KAFKA_ACKS`. */
const FILLERS = /^(?:(?:kafka|producer|client|default|custom|use|enable|is|with|force|require|required|request)\.)+/

/** In lower case with dots between its words: `sslOptions`, `ssl_options` and `KAFKA_SSL_OPTIONS` give `ssl.options`. */
export function plainName(key: string): string {
  return key
    .replace(/([a-z\d])([A-Z])/g, '$1.$2')
    .replace(/([A-Z])([A-Z][a-z])/g, '$1.$2')
    .toLowerCase()
    .replace(/[\s._-]+/g, '.')
    .replace(FILLERS, '')
}

/** Whether at most `edits` insertions, deletions or replacements turn one into the other. */
function isWithin(edits: number, a: string, b: string): boolean {
  if (Math.abs(a.length - b.length) > edits) return false
  let same = 0
  while (same < a.length && a[same] === b[same]) same++
  if (same === a.length || same === b.length) return true
  return (
    edits > 0 &&
    (isWithin(edits - 1, a.slice(same + 1), b.slice(same + 1)) ||
      isWithin(edits - 1, a.slice(same + 1), b.slice(same)) ||
      isWithin(edits - 1, a.slice(same), b.slice(same + 1)))
  )
}

/** A short name must match but for case and separators, since `url` is two edits from `ssl`. */
export function isSpellingOf(key: string, name: string): boolean {
  const [typed, meant] = [key, name].map((text) => text.toLowerCase().replace(/[._-]/g, ''))
  return isWithin(meant.length < 5 ? 0 : meant.length < 8 ? 1 : 2, typed, meant)
}

/** The names that KafkaJS, Java, librdkafka, kafka-node and others give to what decides security, placement or delivery. */
const DECIDING = {
  ssl: /^((ssl|tls|mtls|tsl|(trust|key)\.?store)(\.|$)|ca(\.?(file|cert|path))?$|(cert|pfx|secure|reject\.unauthorized)$)/,
  securityProtocol: /^security(\.?protocol)?$/,
  sasl: /^((sasl|sals|jaas|oauth\.?bearer)(\.|$)|(user\.?name|password|mechanism|auth|authentication|credentials)$)/,
  socketFactory: /^socket\.?factory$/,
  brokers: /^((bootstrap|seed)\.?(servers?|brokers?)|(metadata\.)?broker\.?list|brokers)$/,
  clusterId: /^cluster\.?id$/,
  createPartitioner: /^(create\.)?partitioner(\.(type|class|cb|fn|factory|ignore\.keys))?$/,
  allowAutoTopicCreation: /^(allow\.)?auto\.?(create\.?topics?|topic\.creation)(\.enable)?$/,
  acks: /^acks?$/,
  idempotent: /^idempoten(t|ce|cy)$/,
  transactionalId: /^transaction(al)?\.?id$/,
  interceptors: /^interceptors?(\.classes)?$/,
}

export type Deciding = keyof typeof DECIDING

/** A slip in these is as telling as their own name. `cluster` and `broker` may well be a framework's. */
const LONG_NAMES: Deciding[] = [
  'securityProtocol',
  'socketFactory',
  'createPartitioner',
  'allowAutoTopicCreation',
  'idempotent',
  'transactionalId',
  'interceptors',
]

/** The setting that `key` stands for, if that is one which must never be ignored. */
export function decidedBy(key: string): Deciding | undefined {
  const name = plainName(key)
  const exact = (Object.keys(DECIDING) as Deciding[]).find((setting) => DECIDING[setting].test(name))
  return exact ?? LONG_NAMES.find((setting) => isSpellingOf(key, setting))
}
