/** `kafkawire/auth`: values for the `sasl` option, for the sign-ins that take more than a name and a password. */
export { delegationToken } from './delegation-token.js'
export { kerberos } from './kerberos.js'
export { mskIam } from './msk-iam.js'
export { oauthClientCredentials, oauthJwtBearer } from './oauth.js'
export { oauthTokenFile } from './token-file.js'
