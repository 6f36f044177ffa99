/** Tries the addresses of the `brokers` option one at a time, in list order, wrapping round. */
import { KafkaJSConnectionError, messageOf, withoutRetry } from '../common/errors.js'
import { setupTimeoutMs, type Shared } from './connection.js'
import { backOff, Peer } from './peer.js'
import { badSeedError, parseSeeds } from './seeds.js'

export class Bootstrap {
  /** The address being tried or used. */
  current: Peer | null = null
  /** The addresses tried so far, at their places in the list. */
  #tried: (Peer | undefined)[] = []
  #turn = 0
  /** The reading of the list that is under way. One that is no longer here is ignored when it ends. */
  #lookup: { deadlineMs: number } | null = null
  #lookupFailures = 0
  #lookupRetryAtMs = -Infinity
  readonly #shared: Shared

  constructor(shared: Shared) {
    this.#shared = shared
  }

  get tried(): Peer[] {
    return this.#tried.filter((peer) => peer !== undefined)
  }

  get obstacle(): string | null {
    const peer = [this.current, ...this.tried].find((one) => one?.obstacle)
    return peer?.obstacle ?? (this.#lookup ? 'The "brokers" function has not answered' : null)
  }

  /** Moves to the next address unless one is in hand. Returns when to ask again, if no wake-up will say so. */
  want(nowMs: number): number {
    if (this.#lookup || this.current?.connection || this.current?.isWanted) return Infinity
    if (nowMs < this.#lookupRetryAtMs) return this.#lookupRetryAtMs
    const { options } = this.#shared
    const { brokers } = options.client
    const lookup = (this.#lookup = { deadlineMs: Infinity })
    if (typeof brokers !== 'function') {
      this.#dialNext(lookup, brokers)
      return Infinity
    }
    lookup.deadlineMs = nowMs + setupTimeoutMs(options, this.#lookupFailures)
    Promise.resolve()
      .then(() => brokers())
      .then(
        (list) => this.#dialNext(lookup, list),
        (thrown: unknown) => {
          const error = new KafkaJSConnectionError(`Failed to connect: "config.brokers" threw: ${messageOf(thrown)}`)
          error.cause = thrown
          // KafkaJS gives up at once. A producer that is already running has records to lose, and tries again.
          this.#fail(lookup, this.#shared.hasWorked ? error : withoutRetry(error))
        },
      )
    options.wake()
    return Infinity
  }

  poll(nowMs: number): number {
    if (this.#lookup && nowMs >= this.#lookup.deadlineMs) {
      this.#fail(this.#lookup, new KafkaJSConnectionError('Failed to connect: "config.brokers" did not answer in time'))
    }
    return Math.min(this.current?.poll(nowMs) ?? Infinity, this.#lookup?.deadlineMs ?? Infinity)
  }

  /** Gives up the address in hand. */
  stop(): void {
    const { current } = this
    this.current = this.#lookup = null
    current?.close()
  }

  /** The same, and the next address will be the first. */
  restart(): void {
    this.#turn = 0
    this.stop()
  }

  #dialNext(lookup: object, list: unknown): void {
    if (lookup !== this.#lookup) return
    const { options } = this.#shared
    let peer: Peer
    try {
      peer = this.#nextPeer(list)
    } catch (error) {
      return options.runtime.defer(() => this.#fail(lookup, error as Error))
    }
    this.#lookup = null
    this.#lookupFailures = 0
    this.current = peer
    peer.want(options.nowMs())
  }

  #nextPeer(list: unknown): Peer {
    const seeds = [...parseSeeds(list), ...this.#shared.knownCluster.extraSeeds]
    const index = this.#turn++ % seeds.length
    const seed = seeds[index]
    if (!seed) throw badSeedError(seeds, index)
    this.#tried.length = seeds.length
    const known = this.#tried[index]
    if (known?.host === seed.host && known.port === seed.port) return known
    const report = (peer: Peer, error: Error): void => this.#shared.options.onConnectFailure(peer.nodeId, error)
    const peer = new Peer({ nodeId: -1 - index, ...seed }, this.#shared, report)
    // A function that gives a new address each time must not escape the backoff.
    if (known) peer.inheritBackoff(known)
    return (this.#tried[index] = peer)
  }

  #fail(lookup: object, error: Error): void {
    if (lookup !== this.#lookup) return
    const { options } = this.#shared
    this.#lookup = null
    this.#lookupRetryAtMs = backOff(this.#shared, { nodeId: -1 }, error, ++this.#lookupFailures)
    options.onConnectFailure(-1, error)
    options.wake()
  }
}
