/**
 * Signs a consumer's or an admin's connections in with the producer's mechanisms. KafkaJS's own take a refused OAuth
 * token for an accepted one, know no delegation tokens, and stop a consumer for good when one renewal fails.
 */
import type { AuthenticationProviderArgs } from 'kafkajs-upstream'
import { KafkaJSConnectionError, messageOf } from '../common/errors.js'
import { exchangeOver } from '../common/sasl-rounds.js'
import { chooseMechanism } from '../network/sasl/choose.js'
import type { Credentials } from '../network/sasl/mechanism.js'
import { privateKey } from './private-key.js'

/** Their credentials are fetched anew for a login, so the next may succeed. A refused password stays refused. */
const SELF_RENEWING = /^(oauthbearer|gssapi)$/i

/** The part of KafkaJS's `Connection` that concerns SASL. */
interface Connection {
  broker: string
  sasl: Credentials | null | undefined
  /** Null until the present socket has logged in. */
  authenticatedAt: unknown
  sessionLifetime: { toNumber(): number }
  reauthenticationThreshold: number
  disconnect(): Promise<unknown>
}

interface Cluster {
  connectionPoolBuilder: { build(destination?: unknown): Promise<{ pool: object[] }> }
}

/** A `sasl` for KafkaJS that reads the application's at each login, and that KafkaJS has no cause to write into. */
function asProvider(credentials: Credentials): Credentials {
  return {
    get mechanism() {
      return credentials.mechanism
    },
    authenticationProvider: ({ saslAuthenticate, ...context }: AuthenticationProviderArgs) => ({
      authenticate: () => chooseMechanism(credentials, context)(credentials, exchangeOver(saslAuthenticate)),
    }),
  }
}

/** KafkaJS renews a session shorter than the threshold before every request, and Kafka allows one renewal a second. */
function renewNoSoonerThanHalfway(connection: Connection): void {
  const thresholdMs = connection.reauthenticationThreshold
  Object.defineProperty(connection, 'reauthenticationThreshold', {
    get: () => Math.min(thresholdMs, Math.floor(connection.sessionLifetime.toNumber() / 2)),
  })
}

/** `history` is shared by all the connections of one consumer or admin. */
function signIn(connection: Connection, credentials: Credentials, history: { hasLoggedIn: boolean }): void {
  connection.sasl = asProvider(credentials)
  renewNoSoonerThanHalfway(connection)
  const key = privateKey(connection, 'Connection:authenticate')
  const authenticate = Reflect.get(connection, key) as () => Promise<void>
  Reflect.set(connection, key, async () => {
    const isRenewal = connection.authenticatedAt !== null
    try {
      await authenticate()
      history.hasLoggedIn = true
    } catch (error) {
      // The broker takes no second handshake on a socket whose login was left half done.
      await connection.disconnect()
      const mayPass = isRenewal || (history.hasLoggedIn && SELF_RENEWING.test(String(credentials.mechanism)))
      // This is the error after which KafkaJS opens a new connection, and restarts a consumer.
      throw mayPass ? new KafkaJSConnectionError(messageOf(error), { broker: connection.broker }) : error
    }
  })
}

/** Patches instances and never a prototype: under pnpm, the application's own KafkaJS can be this very copy. */
export function shareSignIn<Upstream extends Cluster>(cluster: Upstream): Upstream {
  const history = { hasLoggedIn: false }
  const { build } = cluster.connectionPoolBuilder
  cluster.connectionPoolBuilder.build = async (destination) => {
    const connections = await build(destination)
    for (const connection of connections.pool as Connection[]) {
      if (connection.sasl) signIn(connection, connection.sasl, history)
    }
    return connections
  }
  return cluster
}
