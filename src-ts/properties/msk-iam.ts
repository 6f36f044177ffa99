/** The settings of AWS's Java library for MSK. MSK takes the same identity over OAUTHBEARER, which is what is used here. */
import type { MskIamOptions, TokenSasl } from '../../types/auth.js'
import { mskIam, regionInEnvironment } from '../auth/msk-iam.js'
import { JAAS, readJaas } from './jaas.js'
import type { Source } from './source.js'

const LOGIN_HANDLER = 'sasl.login.callback.handler.class'
const CLIENT_HANDLER = 'sasl.client.callback.handler.class'
const AWS_HANDLER = /\.IAM(Client|OAuthBearerLogin)CallbackHandler$/
const REGION_IN_ADDRESS = /\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:amazonaws\.com(?:\.cn)?|api\.aws):\d+$/i
/** These tune the Java library, and do not change who signs in. */
const WITHOUT_EFFECT = ['awsdebugcreds', 'awsstsregion', 'awsmaxretries', 'awsmaxbackofftimems']

export const usesMskHandler = (source: Source): boolean => AWS_HANDLER.test(source.text(LOGIN_HANDLER) ?? '')

function readIdentity(options: Source): MskIamOptions {
  options.accept(...WITHOUT_EFFECT)
  return {
    profile: options.text('awsprofilename'),
    roleArn: options.text('awsrolearn'),
    roleSessionName: options.text('awsrolesessionname'),
    roleExternalId: options.text('awsroleexternalid'),
  }
}

export function readMskIam(source: Source, brokers: readonly string[], loginModule: string): TokenSasl {
  for (const key of [LOGIN_HANDLER, CLIENT_HANDLER]) {
    const handler = source.text(key)
    if (handler !== undefined && !AWS_HANDLER.test(handler)) source.refuse(key, "names a class that is not AWS's own")
  }
  const identity = readJaas(source, { name: loginModule, usualOptions: '' }, readIdentity)
  if (identity.profile && identity.roleArn) source.refuse(JAAS, 'has both awsProfileName and awsRoleArn. Keep one')
  if (identity.roleExternalId && !identity.roleArn) source.refuse(JAAS, 'has awsRoleExternalId without awsRoleArn')

  const region = REGION_IN_ADDRESS.exec(brokers[0])?.[1].toLowerCase() ?? regionInEnvironment()
  if (region === undefined) source.refuse('bootstrap.servers', "does not show the cluster's region. Set AWS_REGION")
  return mskIam({ ...identity, region })
}
