/** A delegation token (KIP-48) signs in over SCRAM, with its id as the name and its HMAC in base64 as the password. */
import type { DelegationTokenOptions, DelegationTokenSasl } from '../../types/auth.js'
import { Arguments } from './arguments.js'

export function delegationToken(options: DelegationTokenOptions): DelegationTokenSasl {
  const given: Arguments<DelegationTokenOptions> = new Arguments('delegationToken', options)
  given.allowOnly(['tokenId', 'hmac', 'mechanism'])
  const mechanism = given.text('mechanism')?.toLowerCase() ?? 'scram-sha-256'
  if (mechanism !== 'scram-sha-256' && mechanism !== 'scram-sha-512') {
    given.refuse('"mechanism" must be scram-sha-256 or scram-sha-512')
  }
  return { mechanism, username: given.requiredText('tokenId'), password: given.requiredText('hmac'), tokenAuth: true }
}
