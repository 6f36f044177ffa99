/** The operations on an open file. Each write is one commit, and the totals change only with a commit. */
import type { Doubt, Limits, Opened, Operations, Parcel, Refusal, Rows, Totals } from './contract.js'
import { DiskSpace } from './disk-space.js'
import { checkedBody, checksumOf, type Row } from './format.js'
import { idOf, splitRecords } from './record.js'
import { Runs, type Entry } from './runs.js'
import { statementsOf, type Database, type Statements } from './sqlite.js'

/** What a record may cost beside its own bytes: a row of its own in the file, or its framing on the wire. */
const OVERHEAD_BYTES = 32

type Counts = Omit<Totals, 'oldest'>
type Stored = Pick<Entry, 'seq' | 'topic' | 'bytes'>

/** A record's topic may be in a row and in the index. */
const overheadOf = (topic: string): number => 2 * Buffer.byteLength(topic) + OVERHEAD_BYTES
/** What a record counts towards `maxBytes`. */
const sizeOf = (topic: string, bytes: Uint8Array): number => bytes.length + overheadOf(topic)

export class Tables implements Omit<Operations, 'open'> {
  readonly space: DiskSpace
  readonly #path: string
  readonly #database: Database
  readonly #sql: Statements
  readonly #runs: Runs
  readonly #maxBytes: number
  #counts: Counts

  constructor(path: string, database: Database, maxBytes: number) {
    this.space = new DiskSpace(path, database)
    this.#path = path
    this.#database = database
    this.#sql = statementsOf(database)
    this.#runs = new Runs(path, this.#sql)
    this.#maxBytes = maxBytes
    const bytes = (count: string): string =>
      `total(length(body) + ${count} * (2 * octet_length(topic) + ${OVERHEAD_BYTES}))`
    this.#counts = this.#sql<Counts>(
      `SELECT total(count) AS depth, coalesce(max(seq), 0) AS lastSeq, (SELECT count(*) FROM set_aside) AS setAside,
         ${bytes('count')} + (SELECT ${bytes('1')} FROM set_aside) AS bytes FROM runs`,
    ).get() as Counts
  }

  describe(): Opened {
    return { topics: this.#runs.topics(), ...this.#state() }
  }

  totals(): Totals {
    return { ...this.#counts, oldest: this.#runs.oldest() }
  }

  append(parcel: Parcel): number[] {
    this.space.checkRoomFor(Math.min(parcel.bytes.byteLength, this.#maxBytes))
    const addedAtMs = Date.now()
    return this.#commit('FULL', (counts) => {
      const leftOut: number[] = []
      const topics = new Map<string, Entry[]>()
      splitRecords(Buffer.from(parcel.bytes)).forEach((bytes, index) => {
        const topic = parcel.topics[index]
        const sizeBytes = sizeOf(topic, bytes)
        if (counts.bytes + sizeBytes > this.#maxBytes) return void leftOut.push(index)
        counts.bytes += sizeBytes
        if (!topics.has(topic)) topics.set(topic, [])
        topics.get(topic)?.push({ seq: 0, topic, addedAtMs, bytes })
      })
      for (const entries of topics.values()) this.#enqueue(counts, entries)
      return leftOut
    })
  }

  read(topic: string | null, afterSeq: number, limits: Limits): Rows {
    return pack(this.#runs.after(afterSeq, topic), limits)
  }

  /** Not synced: should a power cut undo it, the records are sent again, as after any crash. */
  remove(seqs: number[]): void {
    this.#commit('NORMAL', (counts) => this.#delete(counts, seqs))
  }

  setAside(seqs: number[], refusal: Refusal): void {
    const insert = this.#sql('INSERT INTO set_aside VALUES (NULL, ?, ?, ?, ?, ?)')
    this.#commit('FULL', (counts) => {
      for (const { topic, bytes } of this.#runs.take(seqs)) {
        insert.run(String(idOf(bytes)), JSON.stringify(refusal), topic, checksumOf(topic, bytes), bytes)
        counts.depth--
        counts.setAside++
      }
    })
  }

  readSetAside(afterSeq: number, limits: Limits): Rows & { refusals: Refusal[] } {
    const select = this.#sql<Row & { error: string }>('SELECT * FROM set_aside WHERE seq > ? ORDER BY seq')
    const refusals: Refusal[] = []
    function* entries(path: string): Generator<Stored> {
      for (const row of select.iterate(afterSeq)) {
        refusals.push(JSON.parse(row.error) as Refusal)
        yield { seq: row.seq, topic: row.topic, bytes: checkedBody(path, row) }
      }
    }
    return { ...pack(entries(this.#path), limits), refusals }
  }

  retry(id: string): string | null {
    return this.#commit('FULL', (counts) => {
      const entry = this.#takeSetAside(counts, id)
      if (entry !== null) this.#enqueue(counts, [{ ...entry, addedAtMs: Date.now() }])
      return entry?.topic ?? null
    })
  }

  discard(id: string): boolean {
    return this.#commit('FULL', (counts) => {
      const entry = this.#takeSetAside(counts, id)
      if (entry !== null) counts.bytes -= sizeOf(entry.topic, entry.bytes)
      return entry !== null
    })
  }

  rememberCluster(clusterId: string): void {
    this.#commit('FULL', () => this.#sql('UPDATE state SET cluster_id = ?').run(clusterId))
  }

  recordDoubt(doubt: Doubt): void {
    this.#commit('FULL', () => this.#sql('UPDATE state SET doubt = ?').run(JSON.stringify(doubt)))
  }

  /** Synced, since Kafka keeps the answer to a doubt for only a week. */
  resolveDoubt(isCommitted: boolean): void {
    const throughSeq = (isCommitted && this.#state().doubt?.throughSeq) || 0
    const seqs: number[] = []
    for (const { seq } of this.#runs.after(0, null)) {
      if (seq > throughSeq) break
      seqs.push(seq)
    }
    this.#commit('FULL', (counts) => {
      this.#delete(counts, seqs)
      this.#sql('UPDATE state SET doubt = NULL').run()
    })
  }

  close(): void {
    this.#database.close()
  }

  #state(): Omit<Opened, 'topics'> {
    const [state] = this.#sql<{ cluster_id: string | null; doubt: string | null }>('SELECT * FROM state').all()
    return { clusterId: state.cluster_id, doubt: JSON.parse(state.doubt ?? 'null') as Doubt | null }
  }

  /** Gives the entries the next numbers. */
  #enqueue(counts: Counts, entries: Entry[]): void {
    for (const entry of entries) entry.seq = ++counts.lastSeq
    this.#runs.insert(entries)
    counts.depth += entries.length
  }

  #delete(counts: Counts, seqs: number[]): void {
    const wanted = new Set(seqs)
    for (const { topic, count, sizeBytes } of this.#runs.dropWhole(wanted)) {
      counts.depth -= count
      counts.bytes -= sizeBytes + count * overheadOf(topic)
    }
    for (const { topic, bytes } of this.#runs.take(wanted)) {
      counts.depth--
      counts.bytes -= sizeOf(topic, bytes)
    }
  }

  #takeSetAside(counts: Counts, id: string): Stored | null {
    const [row] = this.#sql<Row>('DELETE FROM set_aside WHERE id = ? RETURNING *').all(id)
    if (row === undefined) return null
    counts.setAside--
    return { seq: row.seq, topic: row.topic, bytes: checkedBody(this.#path, row) }
  }

  /** With FULL the commit is on the disk on return. With NORMAL it outlives the process, but not a power cut. */
  #commit<Result>(synchronous: 'FULL' | 'NORMAL', work: (counts: Counts) => Result): Result {
    const counts = { ...this.#counts }
    this.#database.exec(`PRAGMA synchronous = ${synchronous}; BEGIN`)
    try {
      const result = work(counts)
      this.#database.exec('COMMIT')
      this.#counts = counts
      return result
    } catch (error) {
      try {
        this.#database.exec('ROLLBACK')
      } catch {
        // After most errors of the disk, SQLite has rolled back by itself.
      }
      throw error
    }
  }
}

function pack(source: Iterable<Stored>, limits: Limits): Rows {
  const taken: Stored[] = []
  let [sizeBytes, isCut] = [0, false]
  for (const entry of source) {
    const wireBytes = sizeBytes + entry.bytes.length + OVERHEAD_BYTES * taken.length
    isCut = taken.length === limits.recordCount || (taken.length > 0 && wireBytes > limits.sizeBytes)
    if (isCut) break
    taken.push(entry)
    sizeBytes += entry.bytes.length
  }
  const packed = Buffer.allocUnsafeSlow(sizeBytes)
  taken.reduce((at, { bytes }) => at + bytes.copy(packed, at), 0)
  const [seqs, topics] = [taken.map(({ seq }) => seq), taken.map(({ topic }) => topic)]
  return { bytes: packed.buffer as ArrayBuffer, topics, seqs, isCut }
}
