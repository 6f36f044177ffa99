/** One SASL authentication, first or renewed. */
import { KafkaJSSASLAuthenticationError, KafkaJSServerDoesNotSupportApiKey, messageOf } from '../../common/errors.js'
import type { Api } from '../../protocol/api.js'
import { ErrorCode, protocolError } from '../../protocol/error-codes.js'
import { SaslAuthenticate, SaslHandshake } from '../../protocol/messages.js'
import type { Channel, NetworkOptions } from '../contract.js'
import { Stopwatch } from '../stopwatch.js'
import { chooseMechanism } from './choose.js'
import { authenticationFailed, shortened, type Credentials, type Exchange } from './mechanism.js'
import { Session } from './session.js'

/**
 * Resolves to null for a session without an end. It rejects only with errors; those of the user's code are not wrapped.
 *
 * Nothing else may be in flight from the handshake on. A renewal gives `takeConnection`, which is called only when the
 * mechanism has its first message in hand: until then, a provider that fails or hangs leaves the old session serving.
 */
export async function authenticate(
  channel: Channel,
  { host, port }: { host: string; port: number },
  { client, logger, runtime }: NetworkOptions,
  takeConnection?: () => Promise<void>,
): Promise<Session | null> {
  const credentials = client.sasl as unknown as Credentials
  if (typeof credentials.mechanism !== 'string') {
    throw new KafkaJSSASLAuthenticationError('SASL: sasl.mechanism must be a name such as "plain" or "scram-sha-512"')
  }
  const name = credentials.mechanism.toUpperCase()
  let handshaken = takeConnection ? undefined : handshake(channel, name)
  if (handshaken) await handshaken
  const mechanism = chooseMechanism(credentials, { host, port, logger: logger.namespace(`SaslAuthenticator-${name}`) })

  const age = new Stopwatch(runtime)
  let lifetimeMs = 0
  let isAccepted = false
  let isOver = false
  const exchange: Exchange = async (authBytes) => {
    // A provider may keep its callback, and by then the connection carries records.
    if (isOver) throw authenticationFailed(name, 'saslAuthenticate was called after authenticate() had finished')
    isAccepted = false
    await (handshaken ??= takeConnection?.().then(() => handshake(channel, name)))
    age.restart()
    const response = await call(channel, SaslAuthenticate, { authBytes })
    if (response.errorCode !== ErrorCode.NONE) {
      const error = protocolError(response.errorCode)
      throw response.errorMessage ? reworded(error, response.errorMessage) : error
    }
    isAccepted = true
    lifetimeMs = Number(response.sessionLifetimeMs)
    return response.authBytes
  }
  try {
    await mechanism(credentials, exchange)
  } catch (thrown) {
    throw typeof (thrown as Error | null)?.message === 'string' ? thrown : authenticationFailed(name, messageOf(thrown))
  } finally {
    isOver = true
  }
  if (!isAccepted) throw authenticationFailed(name, 'authenticate() finished before the broker had accepted it')
  return lifetimeMs > 0 ? new Session(age, lifetimeMs, client.reauthenticationThresholdMs) : null
}

async function handshake(channel: Channel, mechanism: string): Promise<void> {
  const { errorCode, mechanisms } = await call(channel, SaslHandshake, { mechanism })
  if (errorCode === ErrorCode.NONE) return
  const error = protocolError(errorCode)
  if (errorCode === ErrorCode.UNSUPPORTED_SASL_MECHANISM) {
    throw reworded(
      error,
      `${error.message}. ${channel.address} offers ${shortened(mechanisms.join(', ')) || 'none'}, not ${mechanism}`,
    )
  }
  if (errorCode === ErrorCode.ILLEGAL_SASL_STATE) {
    throw reworded(error, `${error.message}. ${channel.address} may not use SASL: check the port and the sasl option`)
  }
  throw error
}

function reworded(error: Error, message: string): Error {
  error.message = message
  return error
}

function call<Request, Response>(channel: Channel, api: Api<Request, Response>, request: Request): Promise<Response> {
  return new Promise((resolve, reject) => {
    const version = channel.versionOf(api)
    if (version < 0) {
      const message = `${channel.address} speaks no version of ${api.name} that SASL needs`
      throw new KafkaJSServerDoesNotSupportApiKey(message, { apiKey: api.key, apiName: api.name })
    }
    channel.send(api, version, request, { onResponse: (response) => resolve(response!), onFailure: reject })
  })
}
