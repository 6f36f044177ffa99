/**
 * Owns one socket, whoever made it. It says when written bytes are free again, never calls back from inside one of its
 * own methods, and closes in bounded time.
 */
import { Socket } from 'node:net'
import type { DialOptions, Runtime } from '../common/runtime.js'
import type { ClientSettings } from '../common/settings.js'
import { dial } from './dial.js'

/** How long a closing socket may wait for the other side to read what is left. */
const LINGER_MS = 1000

export type Loss = { kind: 'unopened' | 'error'; cause: unknown } | { kind: 'ended' | 'timeout' }

/** Nothing is called after `onLost` or `close`. */
export interface TransportListener {
  onConnect(): void
  onData(chunk: Buffer): void
  onLost(loss: Loss): void
}

export interface Write {
  /** A live socket has taken every byte. */
  readonly onTaken: (() => void) | null
  /** The chunks will not be read again. Called once, whatever becomes of the socket. */
  onReleased(): void
}

export class Transport {
  /** Resolves when the socket is gone and every write is released. */
  readonly gone: Promise<void>
  /** TCP has connected, whatever has become of TLS. */
  isAccepted = false
  readonly #runtime: Runtime
  #listener: TransportListener | null
  #socket: Socket | null = null
  /** False for a `socketFactory` socket that may keep what it is given, never call back, or lack most methods. */
  #native = false
  #lost = false
  readonly #unreleased = new Set<Write>()
  /** Writes to a foreign socket that wait for its callback or for `drain`. */
  readonly #untaken = new Set<Write>()
  /** While this is not null, events wait in it for the end of the turn. */
  #held: (() => void)[] | null = null
  #cancelLinger: (() => void) | null = null
  #resolveGone!: () => void

  constructor(
    target: { host: string; port: number; failures: number },
    client: ClientSettings,
    runtime: Runtime,
    listener: TransportListener,
  ) {
    this.#runtime = runtime
    this.#listener = listener
    this.gone = new Promise((resolve) => (this.#resolveGone = resolve))
    const onConnect = (): void => this.#emit(() => this.#listener?.onConnect())
    const options: DialOptions = { host: target.host, port: target.port, ssl: client.ssl, onConnect }
    this.#holdingEvents('unopened', () => {
      const factory = client.socketFactory as Runtime['dial'] | null
      const socket = factory
        ? factory(options)
        : runtime.dial
          ? runtime.dial(options)
          : dial(options, target.failures, this.#received)
      if (typeof socket?.on !== 'function') throw new TypeError('socketFactory must return a socket')
      this.#socket = socket
      this.#native = !factory || isPlainSocket(socket)
      this.#listen(socket)
    })
  }

  /** With a null `write` nobody is told what becomes of the bytes, which spares the socket a tick. */
  write(chunks: Buffer[], write: Write | null): void {
    if (write !== null) this.#unreleased.add(write)
    this.#holdingEvents('error', () => {
      if (this.#native) this.#writeViews(this.#socket!, chunks, write)
      else this.#writeCopy(this.#socket!, chunks, write ?? { onTaken: null, onReleased() {} })
    })
  }

  /** With `linger`, bytes that the socket has taken are given time to arrive. */
  close(linger: boolean): void {
    this.#listener = null
    const socket = this.#socket
    // A foreign socket may clean up only in `end`, the one way in which KafkaJS closes it.
    if (socket && (linger || !this.#native)) {
      attempt(() => socket.end())
      if (!this.#native) attempt(() => socket.unref())
      if (!this.#lost && typeof socket.destroy === 'function') {
        this.#cancelLinger = this.#runtime.setTimer(LINGER_MS, () => this.#destroy())
        return
      }
    }
    this.#destroy()
  }

  #listen(socket: Socket): void {
    socket.on('connect', () => (this.isAccepted = true))
    socket.on('error', (cause) => this.#emit(() => this.#lose({ kind: 'error', cause })))
    socket.on('end', () => this.#emit(() => this.#lose({ kind: 'ended' })))
    socket.on('timeout', () => this.#emit(() => this.#lose({ kind: 'timeout' })))
    socket.on('close', () =>
      this.#emit(() => {
        this.#lose({ kind: 'ended' })
        this.#finish()
      }),
    )
    socket.on('data', (data: Buffer) => this.#received(this.#native ? data : Buffer.from(data)))
    if (!this.#native) socket.on('drain', () => this.#untaken.forEach((write) => this.#copyTaken(write)))
  }

  readonly #received = (chunk: Buffer): void => this.#emit(() => this.#listener?.onData(chunk))

  #writeViews(socket: Socket, chunks: Buffer[], write: Write | null): void {
    const last = chunks.length - 1
    if (last > 0) socket.cork()
    for (let i = 0; i < last; i++) socket.write(chunks[i])
    socket.write(chunks[last], write === null ? undefined : (error) => this.#viewsWritten(write, error))
    if (last > 0) socket.uncork()
  }

  #viewsWritten(write: Write, error?: Error | null): void {
    // Node also reports success for a write that `destroy` cut short.
    const taken = !error && !this.#socket!.destroyed
    this.#emit(() => {
      this.#release(write)
      if (taken && this.#listener) write.onTaken?.()
    })
  }

  #writeCopy(socket: Socket, chunks: Buffer[], write: Write): void {
    const copy = Buffer.concat(chunks)
    this.#emit(() => this.#release(write))
    this.#untaken.add(write)
    const hasRoom = socket.write(copy, 'binary', (cause) => {
      if (cause) this.#emit(() => this.#lose({ kind: 'error', cause }))
      else this.#copyTaken(write)
    })
    if (hasRoom !== false) this.#copyTaken(write)
  }

  #copyTaken(write: Write): void {
    this.#emit(() => {
      if (this.#untaken.delete(write) && this.#listener && !this.#socket!.destroyed) write.onTaken?.()
    })
  }

  #release(write: Write): void {
    if (this.#unreleased.delete(write)) write.onReleased()
  }

  #lose(loss: Loss): void {
    this.#lost = true
    if (this.#cancelLinger) this.#destroy()
    const listener = this.#listener
    this.#listener = null
    listener?.onLost(loss)
  }

  #destroy(): void {
    this.#cancelLinger?.()
    this.#cancelLinger = null
    attempt(() => this.#socket?.destroy())
    // A native socket may read the bytes of a write until it says that it has closed.
    if (!this.#native) this.#emit(() => this.#finish())
  }

  #finish(): void {
    for (const write of this.#unreleased) this.#release(write)
    this.#resolveGone()
  }

  #emit(event: () => void): void {
    if (this.#held) this.#held.push(event)
    else event()
  }

  /** Calls into the socket, which may throw or raise events before it returns. */
  #holdingEvents(kindIfThrown: 'unopened' | 'error', call: () => void): void {
    const alreadyHeld = this.#held !== null
    const held = (this.#held ??= [])
    try {
      call()
    } catch (cause) {
      held.push(() => this.#lose({ kind: kindIfThrown, cause }))
    }
    if (alreadyHeld) return
    if (held.length === 0) this.#held = null
    else this.#runtime.defer(() => this.#replay(held))
  }

  #replay(events: (() => void)[]): void {
    // Events raised meanwhile queue behind these, and wait for another turn.
    for (const event of events.splice(0)) event()
    if (events.length === 0) this.#held = null
    else this.#runtime.defer(() => this.#replay(events))
  }
}

/** Node's own socket, alive and with its way of writing untouched. */
function isPlainSocket(socket: Socket): boolean {
  const writers = ['write', '_write', '_writev'] as const
  return (
    socket instanceof Socket && !socket.destroyed && writers.every((name) => socket[name] === Socket.prototype[name])
  )
}

/** A socket that cannot even be closed leaves nothing more to be done. */
function attempt(action: () => unknown): void {
  try {
    action()
  } catch {}
}
