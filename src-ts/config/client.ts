/** What `new Kafka()`, `consumer()` and `admin()` check before KafkaJS's own code, which goes by truthiness, gets it. */
import type { KafkaConfig } from '../../index.js'
import { CLIENT_KEYS } from './known-keys.js'
import { Options, tlsOption } from './options.js'
import { refuseClientKeys, refuseConnectionKeys } from './unknown-keys.js'

/** The switches of KafkaJS's client and consumer. */
const SWITCHES = ['enforceRequestTimeout', 'allowAutoTopicCreation', 'readUncommitted']

/** The switches that are given as text, as booleans. */
function switchesInText(given: unknown): Record<string, boolean> {
  const options = new Options(given, undefined)
  const inText = SWITCHES.filter((name) => typeof options.given(name) === 'string')
  return Object.fromEntries(inText.map((name) => [name, options.flag(name, false)]))
}

/** Read once, as KafkaJS does, so inherited fields count and later changes do not. Unknown keys stay, for producers to judge. */
export function captureClient(given: KafkaConfig | undefined): KafkaConfig {
  const fields = (given ?? {}) as Record<string, unknown>
  const names = [...CLIENT_KEYS]
  for (const name in fields) if (!CLIENT_KEYS.includes(name)) names.push(name)
  const config = Object.fromEntries(names.map((name) => [name, fields[name]])) as unknown as KafkaConfig
  Object.assign(config, switchesInText(config), { ssl: tlsOption(new Options(config, undefined)) ?? undefined })
  refuseClientKeys(config)
  return config
}

/** The options of a consumer or an admin, as KafkaJS should get them. */
export function delegatedOptions<Given>(config: KafkaConfig, given: Given, place: 'consumer()' | 'admin()'): Given {
  refuseConnectionKeys(config, given, place)
  const switches = switchesInText(given)
  return Object.keys(switches).length === 0 ? given : { ...given, ...switches }
}
