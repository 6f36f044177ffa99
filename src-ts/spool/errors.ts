/** The error for whatever the spool itself refuses or cannot do. */
import type { SpoolErrorReason } from '../../types/spool.js'

export class SpoolError extends Error {
  override readonly name = 'SpoolError'
  readonly reason: SpoolErrorReason

  constructor(reason: SpoolErrorReason, message: string) {
    super(message)
    this.reason = reason
  }
}

export const closedError = (): SpoolError => new SpoolError('closed', 'The spool is closed')
