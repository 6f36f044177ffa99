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
  socket?: { destroy?(): unknown }
  connect(): Promise<unknown>
  disconnect(): Promise<unknown>
}

export interface Cluster {
  connectionPoolBuilder: { build(destination?: unknown): Promise<{ pool: object[]; destroy(): Promise<void> }> }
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

/** `history` is shared by all the connections of one consumer or admin. `closings` counts KafkaJS's own disconnects. */
function signIn(
  connection: Connection,
  credentials: Credentials,
  history: { hasLoggedIn: boolean },
  closings: () => number,
): void {
  connection.sasl = asProvider(credentials)
  renewNoSoonerThanHalfway(connection)
  const key = privateKey(connection, 'Connection:authenticate')
  const authenticate = Reflect.get(connection, key) as () => Promise<void>
  const connect = connection.connect.bind(connection)

  async function logIn(followsRenewal = false): Promise<void> {
    const isRenewal = connection.authenticatedAt !== null
    const closingsBefore = closings()
    try {
      await authenticate()
      history.hasLoggedIn = true
    } catch (error) {
      // The broker takes no second handshake on a socket whose login was left half done.
      await connection.disconnect()
      // KafkaJS would take this socket's end for that of the next.
      connection.socket?.destroy?.()
      // A renewal can fall due before any request, whose whole call would fail. The request has not been written yet.
      if (isRenewal && closings() === closingsBefore) return connect().then(() => logIn(true))
      const mayPass =
        isRenewal || followsRenewal || (history.hasLoggedIn && SELF_RENEWING.test(String(credentials.mechanism)))
      // This is the error after which KafkaJS opens a new connection, and restarts a consumer.
      throw mayPass ? new KafkaJSConnectionError(messageOf(error), { broker: connection.broker }) : error
    }
  }

  let login: Promise<void> | null = null
  Reflect.set(connection, key, () => (login ??= logIn().finally(() => (login = null))))
  // A request that comes between the two sockets must not open a third.
  connection.connect = () => login ?? connect()
}

/** Patches instances and never a prototype: under pnpm, the application's own KafkaJS can be this very copy. */
export function shareSignIn<Upstream extends Cluster>(cluster: Upstream): Upstream {
  const history = { hasLoggedIn: false }
  const { build } = cluster.connectionPoolBuilder
  cluster.connectionPoolBuilder.build = async (destination) => {
    const connections = await build(destination)
    const destroy = connections.destroy.bind(connections)
    let closings = 0
    connections.destroy = () => {
      closings++
      return destroy()
    }
    for (const connection of connections.pool as Connection[]) {
      if (connection.sasl) signIn(connection, connection.sasl, history, () => closings)
    }
    return connections
  }
  return cluster
}
