/** The `sasl` option: which mechanism the settings ask for, and the credentials of those that take a password. */
import type { SASLOptions } from '../../index.js'
import type { KerberosSasl } from '../../types/auth.js'
import { readJaas, refuseForm } from './jaas.js'
import { readKerberos, usesKerberos } from './kerberos.js'
import { readMskIam, usesMskHandler } from './msk-iam.js'
import { readOidc } from './oidc.js'
import type { Source } from './source.js'
import { readStrimzi, usesStrimziHandler } from './strimzi.js'

const MECHANISM = ['sasl.mechanism', 'sasl.mechanisms']
const MECHANISMS = {
  PLAIN: 'plain',
  'SCRAM-SHA-256': 'scram-sha-256',
  'SCRAM-SHA-512': 'scram-sha-512',
  OAUTHBEARER: 'oauthbearer',
  GSSAPI: 'gssapi',
  AWS_MSK_IAM: 'msk-iam',
} as const
const IN_CODE = 'For another mechanism, leave SASL out of the settings and give `sasl` to new Kafka() yourself'

interface Credentials {
  username: string
  password: string
  /** The two are a delegation token's id and HMAC. */
  tokenAuth?: true
}

function javaCredentials(source: Source, mechanism: string): Credentials {
  const name = mechanism === 'plain' ? 'PlainLoginModule' : 'ScramLoginModule'
  const module = { name, usualOptions: 'username="..." password="..."' }
  return readJaas(source, module, (options) => {
    const required = (key: string): string => options.raw(key) || refuseForm(source, module)
    const isToken = mechanism !== 'plain' && options.boolean('tokenauth')
    return {
      username: required('username'),
      password: required('password'),
      ...(isToken && { tokenAuth: true as const }),
    }
  })
}

function librdkafkaCredentials(source: Source): Credentials {
  const required = (key: string): string => source.raw(key) || source.refuse(key, 'is missing or empty')
  return { username: required('sasl.username'), password: required('sasl.password') }
}

export function readSasl(source: Source, brokers: readonly string[]): SASLOptions | KerberosSasl {
  const mechanism =
    source.choice(MECHANISM, MECHANISMS, IN_CODE) ??
    (usesKerberos(source) ? 'gssapi' : undefined) ??
    source.refuse(MECHANISM, `is missing or empty. Set it to one of ${Object.keys(MECHANISMS).join(', ')}`)
  if (mechanism === 'gssapi') return readKerberos(source)
  if (mechanism === 'msk-iam') return readMskIam(source, brokers, 'IAMLoginModule')
  if (mechanism === 'oauthbearer') {
    if (usesStrimziHandler(source)) return readStrimzi(source)
    return usesMskHandler(source) ? readMskIam(source, brokers, 'OAuthBearerLoginModule') : readOidc(source)
  }
  const credentials = source.dialect === 'java' ? javaCredentials(source, mechanism) : librdkafkaCredentials(source)
  return { mechanism, ...credentials } as SASLOptions
}
