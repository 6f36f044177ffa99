/** The spools that are open in this thread, where the metrics exporters find them without loading the spool's code. */
import type { SpoolStatus } from '../../types/spool.js'

export interface OpenSpool {
  readonly producer: object
  readonly path: string
  status(): SpoolStatus
}

const all = new Set<OpenSpool>()
const listeners = new Set<() => void>()

export const openSpools = {
  list: (): OpenSpool[] => [...all],
  of: (producer: object): OpenSpool[] => [...all].filter((spool) => spool.producer === producer),

  /** Returns the function that takes the spool out again. */
  enter(spool: OpenSpool): () => void {
    all.add(spool)
    for (const listener of listeners) listener()
    return () => void all.delete(spool)
  },

  /** Returns the function that removes the listener. */
  onEnter(listener: () => void): () => void {
    listeners.add(listener)
    return () => void listeners.delete(listener)
  },
}
