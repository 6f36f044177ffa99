/**
 * The table of waiting records. A row holds a run: records of one topic, with consecutive numbers, that were added in
 * one commit. A row for each record would drain slower than it fills, since SQLite rewrites every page that it deletes
 * small rows from, and merely unlinks the pages of a large one (benchmark/spool). Callers open the transaction.
 */
import type { Totals } from './contract.js'
import { checkedBody, checksumOf, type Row } from './format.js'
import { splitRecords } from './record.js'
import type { Statements } from './sqlite.js'

/** Taking part of a run writes the rest again, so runs are kept short. */
const MAX_RUN_BYTES = 64 * 1024

export interface Entry {
  seq: number
  topic: string
  addedAtMs: number
  /** The record, as record.ts lays it out. */
  bytes: Buffer
}

type Run = Row & { count: number; added_at: number }

export class Runs {
  readonly #path: string
  readonly #sql: Statements

  constructor(path: string, sql: Statements) {
    this.#path = path
    this.#sql = sql
  }

  topics(): string[] {
    const rows = this.#sql<Run>('SELECT DISTINCT topic FROM runs').all()
    return rows.map(({ topic }) => topic)
  }

  oldest(): Totals['oldest'] {
    const select = 'SELECT seq - count + 1 AS seq, added_at AS addedAtMs FROM runs ORDER BY runs.seq LIMIT 1'
    return this.#sql<Totals['oldest']>(select).get() ?? null
  }

  /** The entries share a topic and a time, and their numbers rise. */
  insert(entries: Entry[]): void {
    const insert = this.#sql('INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)')
    let run: Buffer[] = []
    let runBytes = 0
    entries.forEach(({ seq, topic, addedAtMs, bytes }, index) => {
      run.push(bytes)
      runBytes += bytes.length
      const next = entries[index + 1]
      if (next?.seq === seq + 1 && runBytes + next.bytes.length <= MAX_RUN_BYTES) return
      const body = Buffer.concat(run, runBytes)
      insert.run(seq, run.length, topic, addedAtMs, checksumOf(topic, body), body)
      run = []
      runBytes = 0
    })
  }

  /** In the order of their numbers. A null topic stands for all. */
  *after(afterSeq: number, topic: string | null): Generator<Entry> {
    const runs =
      topic === null
        ? this.#sql<Run>('SELECT * FROM runs WHERE seq > ? ORDER BY seq').iterate(afterSeq)
        : this.#sql<Run>('SELECT * FROM runs WHERE seq > ? AND topic = ? ORDER BY seq').iterate(afterSeq, topic)
    for (const run of runs) yield* this.#entriesOf(run).filter(({ seq }) => seq > afterSeq)
  }

  /** Deletes, unread, the runs of which every record is in `wanted`, and takes their numbers out of `wanted`. */
  dropWhole(wanted: Set<number>): { topic: string; count: number; sizeBytes: number }[] {
    const select = this.#sql<Run & { sizeBytes: number }>(
      'SELECT seq, count, topic, length(body) AS sizeBytes FROM runs WHERE seq IN (SELECT value FROM json_each(?))',
    )
    return select.all(JSON.stringify([...wanted])).filter(({ seq: lastSeq, count }) => {
      const seqs = Array.from({ length: count }, (_, index) => lastSeq - index)
      if (!seqs.every((seq) => wanted.has(seq))) return false
      for (const seq of seqs) wanted.delete(seq)
      this.#sql('DELETE FROM runs WHERE seq = ?').run(lastSeq)
      return true
    })
  }

  /** Deletes these records and returns them. The rest of their runs stay, under the same numbers. */
  take(seqs: Iterable<number>): Entry[] {
    const wanted = new Set(seqs)
    const taken: Entry[] = []
    for (const seq of wanted) {
      const run = this.#sql<Run>('SELECT * FROM runs WHERE seq >= ? ORDER BY seq LIMIT 1').get(seq)
      if (run === undefined) continue
      const kept: Entry[] = []
      for (const entry of this.#entriesOf(run)) (wanted.delete(entry.seq) ? taken : kept).push(entry)
      this.#sql('DELETE FROM runs WHERE seq = ?').run(run.seq)
      this.insert(kept)
    }
    return taken
  }

  /** A run is filed under the number of its last record. */
  #entriesOf(run: Run): Entry[] {
    const { topic, added_at: addedAtMs } = run
    const firstSeq = run.seq - run.count + 1
    const records = splitRecords(checkedBody(this.#path, run))
    return records.map((bytes, index) => ({ seq: firstSeq + index, topic, addedAtMs, bytes }))
  }
}
