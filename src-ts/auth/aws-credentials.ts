/** Finds AWS credentials with the SDK that AWS's signer depends on, always under the same role session name. */
import type { AwsCredentials } from '../../types/auth.js'

export type CredentialsProvider = () => Promise<AwsCredentials>

/** The part of `@aws-sdk/credential-providers` that is used, spelt out so that kafkawire compiles without it. */
export type AwsSdk = Record<
  'fromIni' | 'fromNodeProviderChain' | 'fromTemporaryCredentials' | 'fromWebToken',
  (options: object) => CredentialsProvider
>

export interface AwsIdentity {
  region: string
  profile?: string
  roleArn?: string
  roleSessionName?: string
  roleExternalId?: string
}

interface RoleRequest {
  RoleArn: string
  RoleSessionName: string
  WebIdentityToken?: string
}

/** The name that AWS's signer uses. */
const DEFAULT_SESSION_NAME = 'MSKSASLDefaultSession'
/** The SDK's own names hold the time. The name is part of the principal, which a broker lets no session change. */
const MADE_UP_SESSION_NAME = /^aws-sdk-js-(session-)?\d+$/
const MAX_ATTEMPTS = 3

/** Each call starts afresh: the SDK's providers keep credentials that are about to expire, or that MSK has refused. */
export function findAwsCredentials(sdk: AwsSdk, identity: AwsIdentity): Promise<AwsCredentials> {
  const { region, profile, roleArn, roleSessionName, roleExternalId } = identity
  const clientConfig = { region, maxAttempts: MAX_ATTEMPTS }
  const sessionName = (proposed: string): string =>
    roleSessionName ?? (MADE_UP_SESSION_NAME.test(proposed) ? DEFAULT_SESSION_NAME : proposed)
  const assume = (
    masterCredentials: AwsCredentials | CredentialsProvider,
    request: RoleRequest & { ExternalId?: string },
  ) => {
    const params = { ...request, RoleSessionName: sessionName(request.RoleSessionName) }
    return sdk.fromTemporaryCredentials({ masterCredentials, params, clientConfig })()
  }
  const options = {
    clientConfig,
    // The files are read again, since an agent may have rotated the keys in them.
    ignoreCache: true,
    maxRetries: MAX_ATTEMPTS,
    roleSessionName: roleSessionName ?? DEFAULT_SESSION_NAME,
    roleAssumer: assume,
    roleAssumerWithWebIdentity: ({ RoleArn, RoleSessionName, WebIdentityToken }: RoleRequest) =>
      sdk.fromWebToken({
        roleArn: RoleArn,
        roleSessionName: sessionName(RoleSessionName),
        webIdentityToken: WebIdentityToken,
        clientConfig,
      })(),
  }
  const found = profile ? sdk.fromIni({ ...options, profile }) : sdk.fromNodeProviderChain(options)
  if (!roleArn) return found()
  return assume(found, { RoleArn: roleArn, RoleSessionName: DEFAULT_SESSION_NAME, ExternalId: roleExternalId })
}
