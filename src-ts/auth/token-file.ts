/** A token or an assertion that another program keeps in a file, as Kubernetes does for a service account. */
import { readFile } from 'node:fs/promises'
import type { OAuthTokenFileOptions, TokenSasl } from '../../types/auth.js'
import { KafkaJSError } from '../common/errors.js'
import { Arguments } from './arguments.js'

/**
 * An error may be retried, since the file may be in the middle of being replaced. It names the file by `what` and not
 * by its path, in whose place the token itself may have been given.
 */
export async function readToken(path: string, what: string): Promise<string> {
  const failure = (problem: string): Error => new KafkaJSError(`The ${what} file ${problem}`, { retriable: true })
  const text = await readFile(path, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw failure(`cannot be read (${error.code})`)
  })
  const token = text.trim()
  if (/^[!-~]+$/.test(token)) return token
  throw failure(token === '' ? 'is empty' : 'must hold the token alone, on one line and in UTF-8')
}

/** There is no cache: a login is rare, and always gets what the file holds now. */
export function oauthTokenFile(options: OAuthTokenFileOptions): TokenSasl {
  const given = new Arguments('oauthTokenFile', options)
  given.allowOnly(['path', 'extensions'])
  const [path, extensions] = [given.requiredText('path'), given.extensions()]
  return {
    mechanism: 'oauthbearer',
    oauthBearerProvider: async () => ({ value: await readToken(path, 'token'), extensions }),
  }
}
