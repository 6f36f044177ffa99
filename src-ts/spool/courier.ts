/** What takes a lane's records to Kafka, and then off the file: at-least-once.ts or exactly-once.ts. */
import type { WireProducer } from '../../index.js'
import type { HomeCluster } from './home-cluster.js'
import type { StoredRecord } from './record.js'
import type { Store } from './store.js'

export interface Courier {
  /** The file still holds records that Kafka has acknowledged. Settling those takes no broker. */
  readonly hasAcknowledged: boolean
  /**
   * Resolves when Kafka has all of the records. They may stay in the file until the next `deliver` or `settle`,
   * so a read that follows at once must start after them.
   */
  deliver(records: StoredRecord[]): Promise<void>
  /** Resolves when the file holds no record that Kafka is known to have, and can be read from its start. */
  settle(): Promise<void>
}

export interface CourierOptions {
  producer: WireProducer<unknown, unknown>
  store: Store
  home: HomeCluster
  /** Aborts the sends under way. */
  signal: AbortSignal
}

/** A record leaves the file on an acknowledgement, so only the strongest will do, whatever `sendDefaults` says. */
export const SEND_OPTIONS = { encoded: true, acks: -1 } as const
