/** `kafkawire/auth`: values for the `sasl` option, for the sign-ins that take more than a name and a password. */
import type { Agent } from 'node:http'
import type { ConnectionOptions } from 'node:tls'
import type { Mechanism } from 'kafkajs-upstream'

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

export interface TokenEndpointOptions {
  /** The issuer's token endpoint, an `https:` or `http:` URL. */
  tokenEndpoint: string | URL
  /** Several scopes are separated by spaces. */
  scope?: string
  /** Whom the token is for. Auth0 needs it. */
  audience?: string
  /** More fields for the request, such as `resource`. */
  parameters?: Readonly<Record<string, string>>
  /** Sent to the broker beside the token, such as Confluent Cloud's `logicalCluster`. */
  extensions?: Readonly<Record<string, string>>
  /** TLS options for the endpoint, such as `ca`. The brokers' `ssl` does not apply to it. */
  ssl?: ConnectionOptions
  /** Carries the request, such as through a proxy. Default: Node's global agent. */
  agent?: Agent
  /** The limit on one request for a token. Default: 5000. */
  timeoutMs?: number
}

/** A JWT that is signed anew for each request. Give `privateKey` or `privateKeyFile`. */
export interface SignedAssertion {
  /** In PEM form. */
  privateKey?: string | Buffer
  /** Read for each request. */
  privateKeyFile?: string
  passphrase?: string
  /** Default: RS256 for an RSA key, ES256 for a P-256 key. */
  algorithm?: 'RS256' | 'PS256' | 'ES256'
  /** By default `aud` is the endpoint, and `iss` and `sub` are any `clientId`. The times and `jti` are always set. */
  claims?: Readonly<Record<string, unknown>>
  /** Such as `kid` or `x5t`. */
  header?: Readonly<Record<string, unknown>>
  /** Java's JSON file of `header` and `payload`. It is read for each request, and overrides `header` and `claims`. */
  templateFile?: string
  /** Default: 300. */
  lifetimeSeconds?: number
  /** How far `nbf` lies in the past. Default: 60. */
  backdateSeconds?: number
}

/** A JWT to sign, a file that holds one and is read for each request, or a function that gives one. */
export type Assertion = SignedAssertion | { file: string } | (() => string | Promise<string>)

/** Give `clientId` and `clientSecret`, or `clientAssertion`. */
export interface OAuthOptions extends TokenEndpointOptions {
  clientId?: string
  clientSecret?: string
  clientAssertion?: Assertion
  /** Form-encodes the id and secret, as RFC 6749 asks. Default: false, as in Java and librdkafka. */
  urlEncodeCredentials?: boolean
}

/** Signs in with OAuth's client credentials grant (KIP-768). Nothing is fetched until the first login. */
export function oauthClientCredentials(options: OAuthOptions): TokenSasl

export interface OAuthJwtBearerOptions extends TokenEndpointOptions {
  assertion: Assertion
}

/** Signs in with OAuth's JWT bearer grant (RFC 7523). Nothing is fetched until the first login. */
export function oauthJwtBearer(options: OAuthJwtBearerOptions): TokenSasl

export interface OAuthTokenFileOptions {
  path: string
  extensions?: Readonly<Record<string, string>>
}

/** Signs in with the token that a file holds at each login. */
export function oauthTokenFile(options: OAuthTokenFileOptions): TokenSasl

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
  /** Names the session of any role that is assumed. Default: the profile's, or else `MSKSASLDefaultSession`. */
  roleSessionName?: string
  /** For a `roleArn` whose trust policy asks for an external id. */
  roleExternalId?: string
  /** The module `aws-msk-iam-sasl-signer-js`. In a bundle, import it and pass it, together with `credentials`. */
  signer?: object
  /** The limit on finding credentials for one token. Default: 5000. */
  timeoutMs?: number
}

/** Signs in to Amazon MSK with IAM. It needs the package `aws-msk-iam-sasl-signer-js`, and throws without it. */
export function mskIam(options?: MskIamOptions): TokenSasl

/** Give at most one of `keytab` and `ticketCache`. With neither, the user's own tickets are used. */
export interface KerberosOptions {
  /** Such as `orders@EXAMPLE.COM`. Default: the first in the keytab, or the cache's own. */
  principal?: string
  /** The path of a keytab, from which tickets are got and renewed. */
  keytab?: string
  /** A cache that `kinit` or an agent keeps filled: a path, or a name such as `KEYRING:persistent:1000`. */
  ticketCache?: string
  /** The first part of the brokers' principals. Default: `kafka`. */
  serviceName?: string
  /** The limit on one step of a login, such as getting a ticket. Default: 5000. */
  timeoutMs?: number
}

export interface KerberosSasl extends Mechanism {
  mechanism: 'gssapi'
}

/** Signs in with Kerberos. It needs the package `kerberos`, and throws without it. */
export function kerberos(options?: KerberosOptions): KerberosSasl

export interface DelegationTokenOptions {
  tokenId: string
  /** In base64, as `kafka-delegation-tokens` prints it. */
  hmac: string
  /** Default: `scram-sha-256`. */
  mechanism?: 'scram-sha-256' | 'scram-sha-512'
}

export type DelegationTokenSasl = { username: string; password: string; tokenAuth: true } & (
  { mechanism: 'scram-sha-256' } | { mechanism: 'scram-sha-512' }
)

/** Signs in with a delegation token (KIP-48). */
export function delegationToken(options: DelegationTokenOptions): DelegationTokenSasl
