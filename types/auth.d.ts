/** `kafkawire/auth`: values for the `sasl` option that fetch, cache and renew their own tokens. */
import type { ConnectionOptions } from 'node:tls'

export interface BearerToken {
  value: string
  extensions?: Record<string, string>
  /** Called when a broker refuses this token. */
  onRefused?: () => void
}

/** For the `sasl` option. Every producer, consumer and admin that is given this object shares its token. */
export interface TokenSasl {
  mechanism: 'oauthbearer'
  oauthBearerProvider: () => Promise<BearerToken>
}

export interface OAuthOptions {
  /** The issuer's token endpoint, an `https:` or `http:` URL. */
  tokenEndpoint: string | URL
  clientId: string
  clientSecret: string
  /** Several scopes are separated by spaces. */
  scope?: string
  /** Sent to the broker beside the token, such as Confluent Cloud's `logicalCluster`. */
  extensions?: Readonly<Record<string, string>>
  /** TLS options for the endpoint, such as `ca`. The brokers' `ssl` does not apply to it. */
  ssl?: ConnectionOptions
  /** Form-encodes the id and secret, as RFC 6749 asks. Default: false, as in Java and librdkafka. */
  urlEncodeCredentials?: boolean
  /** The limit on one request for a token. Default: 5000. */
  timeoutMs?: number
}

/** Signs in with OAuth's client credentials grant (KIP-768). Nothing is fetched until the first login. */
export function oauthClientCredentials(options: OAuthOptions): TokenSasl

export interface AwsCredentials {
  accessKeyId: string
  secretAccessKey: string
  sessionToken?: string
  expiration?: Date
}

/** Give at most one of `credentials`, `profile` and `roleArn`. With none, AWS's default chain finds the credentials. */
export interface MskIamOptions {
  /** The cluster's region. Default: `AWS_REGION`, or else `AWS_DEFAULT_REGION`. */
  region?: string
  /** Keys, or a provider of the AWS SDK. */
  credentials?: AwsCredentials | (() => Promise<AwsCredentials>)
  /** A profile in AWS's shared files. */
  profile?: string
  /** A role to assume, with the default chain's credentials. */
  roleArn?: string
  roleSessionName?: string
  /** The module `aws-msk-iam-sasl-signer-js`. Import it and pass it to have a bundler include it. */
  signer?: object
  /** The limit on finding credentials for one token. Default: 5000. */
  timeoutMs?: number
}

/** Signs in to Amazon MSK with IAM. It needs the package `aws-msk-iam-sasl-signer-js`, and throws without it. */
export function mskIam(options?: MskIamOptions): TokenSasl
