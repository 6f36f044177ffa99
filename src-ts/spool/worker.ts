/** The thread that owns a spool's file. `node:sqlite` blocks its caller, which here is not the user's event loop. */
import { parentPort, type MessagePort } from 'node:worker_threads'
import type { Parcel, Opened, Reply, Request, Totals } from './contract.js'
import { openFile } from './open-file.js'
import { explain } from './sqlite.js'
import { Tables } from './tables.js'

/** Shrinking gives way to the records: its steps are far apart while requests come, and close while none do. */
const BUSY_PAUSE_MS = 100
const IDLE_PAUSE_MS = 5

const port = parentPort as MessagePort
let path: string
let tables: Tables
let totals: Totals
let nextShrink: NodeJS.Timeout | undefined
/** A request has come since the last step. */
let isBusy = false

function open(given: string, maxBytes: number): Opened {
  path = given
  tables = new Tables(path, openFile(path), maxBytes)
  return tables.describe()
}

function shrink(): void {
  nextShrink = undefined
  try {
    if (tables.space.shrink()) nextShrink = setTimeout(shrink, isBusy ? BUSY_PAUSE_MS : IDLE_PAUSE_MS)
    isBusy = false
  } catch {
    // No record depends on this. It is tried again after the next request, which reports a failing disk itself.
  }
}

function close(): void {
  clearTimeout(nextShrink)
  shrink()
  clearTimeout(nextShrink)
  tables.close()
}

port.on('message', ({ name, args }: Request) => {
  try {
    if (name === 'close') {
      close()
      return port.postMessage({ result: undefined, totals } satisfies Reply)
    }
    const result: unknown = Reflect.apply(name === 'open' ? open : tables[name], tables, args)
    totals = tables.totals()
    isBusy = true
    nextShrink ??= setTimeout(shrink, BUSY_PAUSE_MS)
    const bytes = (result as Partial<Parcel> | undefined)?.bytes
    port.postMessage({ result, totals } satisfies Reply, bytes ? [bytes] : [])
  } catch (error) {
    const { reason, message } = explain(error, path)
    port.postMessage({ reason, message } satisfies Reply)
  }
})
