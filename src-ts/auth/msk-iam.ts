/** Amazon MSK's IAM access control, over OAUTHBEARER. AWS's own signer makes the token. */
import { createRequire } from 'node:module'
import type { MskIamOptions, TokenSasl } from '../../types/auth.js'
import { KafkaJSError, KafkaJSSASLAuthenticationError, messageOf } from '../common/errors.js'
import { Arguments } from './arguments.js'
import { findAwsCredentials, type AwsSdk, type CredentialsProvider } from './aws-credentials.js'
import { cachedTokenSasl, type Token } from './token-cache.js'

const SIGNER = 'aws-msk-iam-sasl-signer-js'
const SDK = '@aws-sdk/credential-providers'

/** The part of the optional package that is used, spelt out so that kafkawire compiles without it. */
interface Signer {
  /** `expiryTime` is in milliseconds on the wall clock. */
  generateAuthTokenFromCredentialsProvider(options: {
    region: string
    awsCredentialsProvider: CredentialsProvider
  }): Promise<{ token: string; expiryTime: number }>
}

const firstLine = (error: unknown): string => messageOf(error).split('\n')[0]

/**
 * Loads the signer, or a package that it depends on. Bundlers do not follow this `require`. If they did, all who lack
 * the optional package would get a warning or an error.
 */
function load(given: Arguments<MskIamOptions>, name: string): unknown {
  try {
    return createRequire(createRequire(__filename).resolve(SIGNER))(name)
  } catch (error) {
    const advice = `Run \`npm install ${SIGNER}\`. In a bundle, give mskIam() that module as "signer", and "credentials" from ${SDK}`
    return given.refuse(`AWS's signer could not be loaded (${firstLine(error)}). ${advice}`)
  }
}

export const regionInEnvironment = (): string | undefined =>
  process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined

function chooseCredentials(
  given: Arguments<MskIamOptions>,
  region: string,
  { credentials }: MskIamOptions,
): CredentialsProvider {
  const [profile, roleArn] = [given.text('profile'), given.text('roleArn')]
  const [roleSessionName, roleExternalId] = [given.text('roleSessionName'), given.text('roleExternalId')]
  if ([credentials, profile, roleArn].filter(Boolean).length > 1) {
    given.refuse('give only one of "credentials", "profile" and "roleArn"')
  }
  if (roleExternalId && !roleArn) given.refuse('"roleExternalId" needs "roleArn"')
  if (typeof credentials === 'function') return credentials
  if (credentials?.accessKeyId && credentials.secretAccessKey) return async () => credentials
  if (credentials) given.refuse('"credentials" must be a function, or have an accessKeyId and a secretAccessKey')
  const sdk = load(given, SDK) as AwsSdk
  return () => findAwsCredentials(sdk, { region, profile, roleArn, roleSessionName, roleExternalId })
}

async function sign(signer: Signer, region: string, credentials: CredentialsProvider): Promise<Token> {
  // Told of an expiry that is near, the signer writes a fraction into X-Amz-Expires, which must be a whole number.
  const { expiration, ...keys } = await credentials()
  const keysEndMs = expiration ? new Date(expiration).getTime() : Infinity
  if (!(keysEndMs > Date.now())) throw new Error('the credentials have expired')
  const awsCredentialsProvider = async () => keys
  const { token, expiryTime } = await signer.generateAuthTokenFromCredentialsProvider({
    region,
    awsCredentialsProvider,
  })
  return { value: token, lifetimeMs: Math.min(expiryTime, keysEndMs) - Date.now() }
}

/**
 * The SDK reports a credential source that is down just as it does one that is absent, so only a denial is final. Its
 * error may carry the signed request, and STS quotes that request, with its session token, after the first line.
 */
function signingError(error: unknown): Error {
  const status = (error as { $metadata?: { httpStatusCode?: number } } | null)?.$metadata?.httpStatusCode
  const message = `AWS's signer gave no token for MSK${status ? ` (status ${status})` : ''}: ${firstLine(error)}`
  return status === 403 ? new KafkaJSSASLAuthenticationError(message) : new KafkaJSError(message, { retriable: true })
}

export function mskIam(options?: MskIamOptions): TokenSasl {
  const given = new Arguments('mskIam', options)
  given.allowOnly([
    'region',
    'credentials',
    'profile',
    'roleArn',
    'roleSessionName',
    'roleExternalId',
    'signer',
    'timeoutMs',
  ])
  const region = given.text('region') ?? regionInEnvironment() ?? given.refuse('give "region", or set AWS_REGION')
  const credentials = chooseCredentials(given, region, options ?? {})
  const signer = (given.object('signer') ?? load(given, SIGNER)) as Signer
  if (typeof signer.generateAuthTokenFromCredentialsProvider !== 'function') {
    given.refuse(`"signer" must be the module ${SIGNER}`)
  }
  return cachedTokenSasl({
    name: "AWS's signer",
    timeoutMs: given.timeoutMs(),
    fetch: () => sign(signer, region, credentials).catch((error) => Promise.reject(signingError(error))),
  })
}
