/** Amazon MSK's IAM access control, over OAUTHBEARER. AWS's own signer finds the credentials and makes the token. */
import { createRequire } from 'node:module'
import type { AwsCredentials, MskIamOptions, TokenSasl } from '../../types/auth.js'
import { KafkaJSError, KafkaJSSASLAuthenticationError, messageOf } from '../common/errors.js'
import { Arguments } from './arguments.js'
import { cachedTokenSasl } from './token-cache.js'

const SIGNER = 'aws-msk-iam-sasl-signer-js'

/** `expiryTime` is in milliseconds on the wall clock. */
type Sign<Options = void> = (options: Options) => Promise<{ token: string; expiryTime: number }>

/** The part of the optional package that is used, spelt out so that kafkawire compiles without it. */
interface Signer {
  generateAuthToken: Sign<{ region: string; awsRoleSessionName?: string }>
  generateAuthTokenFromProfile: Sign<{ region: string; awsProfileName: string }>
  generateAuthTokenFromRole: Sign<{ region: string; awsRoleArn: string; awsRoleSessionName?: string }>
  generateAuthTokenFromCredentialsProvider: Sign<{ region: string; awsCredentialsProvider(): Promise<AwsCredentials> }>
}

/** Bundlers do not follow this `require`. If they did, all who lack the optional package would get a warning or an error. */
function loadSigner(given: Arguments<MskIamOptions>): Signer {
  try {
    return createRequire(__filename)(SIGNER) as Signer
  } catch (error) {
    const advice = `Run \`npm install ${SIGNER}\`. In a bundle, import it and pass it to mskIam() as "signer"`
    return given.refuse(`AWS's signer could not be loaded (${messageOf(error).split('\n')[0]}). ${advice}`)
  }
}

export const regionInEnvironment = (): string | undefined =>
  process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || undefined

function chooseSigning(given: Arguments<MskIamOptions>, { credentials }: MskIamOptions): Sign {
  const region = given.text('region') ?? regionInEnvironment() ?? given.refuse('give "region", or set AWS_REGION')
  const [awsProfileName, awsRoleArn] = [given.text('profile'), given.text('roleArn')]
  const awsRoleSessionName = given.text('roleSessionName')
  if ([credentials, awsProfileName, awsRoleArn].filter(Boolean).length > 1) {
    given.refuse('give only one of "credentials", "profile" and "roleArn"')
  }
  if (credentials && typeof credentials !== 'function' && !(credentials.accessKeyId && credentials.secretAccessKey)) {
    given.refuse('"credentials" must be a function, or have an accessKeyId and a secretAccessKey')
  }
  const signer = (given.object('signer') as Signer | undefined) ?? loadSigner(given)
  if (typeof signer.generateAuthToken !== 'function') given.refuse(`"signer" must be the module ${SIGNER}`)

  if (credentials) {
    const awsCredentialsProvider = typeof credentials === 'function' ? credentials : async () => credentials
    return () => signer.generateAuthTokenFromCredentialsProvider({ region, awsCredentialsProvider })
  }
  if (awsProfileName) return () => signer.generateAuthTokenFromProfile({ region, awsProfileName })
  if (awsRoleArn) return () => signer.generateAuthTokenFromRole({ region, awsRoleArn, awsRoleSessionName })
  return () => signer.generateAuthToken({ region, awsRoleSessionName })
}

/**
 * The SDK reports a credential source that is down just as it does one that is absent, so only a denial is final. Its
 * error is not kept as the cause, because it may carry the signed request.
 */
function signingError(error: unknown): Error {
  const status = (error as { $metadata?: { httpStatusCode?: number } } | null)?.$metadata?.httpStatusCode
  const message = `AWS's signer gave no token for MSK${status ? ` (status ${status})` : ''}: ${messageOf(error)}`
  return status === 403 ? new KafkaJSSASLAuthenticationError(message) : new KafkaJSError(message, { retriable: true })
}

export function mskIam(options?: MskIamOptions): TokenSasl {
  const given = new Arguments('mskIam', options)
  given.warnOfUnknown(['region', 'credentials', 'profile', 'roleArn', 'roleSessionName', 'signer'])
  const sign = chooseSigning(given, options ?? {})
  return cachedTokenSasl({
    name: "AWS's signer",
    timeoutMs: given.timeoutMs(),
    async fetch() {
      try {
        const { token, expiryTime } = await sign()
        return { value: token, lifetimeMs: expiryTime - Date.now() }
      } catch (error) {
        throw signingError(error)
      }
    },
  })
}
