/** A run's results on disk: JSON, and the tables as Markdown beside it. Both are written again after each workload. */
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { UsageError } from './options.js'
import { renderReport } from './report/tables.js'
import { WORKLOADS } from './workloads.js'

const isSame = (one, other) => one.name === other.name && one.broker === other.broker

/** A workload that `--broker` has moved takes its place by name. */
function placeOf(workload) {
  const place = WORKLOADS.findIndex((other) => isSame(workload, other))
  return place === -1 ? WORKLOADS.findIndex(({ name }) => name === workload.name) : place
}

export const hasFailure = ({ results }) => Object.values(results).some(({ error }) => error)

export function readResults(path) {
  if (!existsSync(path)) throw new UsageError(`There are no results in ${path}.`)
  return JSON.parse(readFileSync(path, 'utf8'))
}

export class ResultsFile {
  #path

  /** `setting` describes the run. With `resume`, the workloads that the file has already are kept. */
  constructor({ out, resume }, setting) {
    this.#path = out
    const earlier = resume ? readResults(out) : { ...setting, clients: {}, workloads: [] }
    for (const field of ['machine', 'node', 'rounds', 'seconds']) {
      if (earlier[field] === setting[field]) continue
      throw new UsageError(`--resume needs the same ${field} as in ${out}: ${earlier[field]}, not ${setting[field]}.`)
    }
    this.run = { ...earlier, commands: [...new Set([...earlier.commands, ...setting.commands])] }
  }

  /** Whether each of the workload's clients has a result there, and none of them failed. */
  has(workload) {
    const found = this.run.workloads.find((other) => isSame(workload, other))
    return found !== undefined && !hasFailure(found) && workload.clients.every((name) => name in found.results)
  }

  /** Takes the place of an earlier result of that workload. */
  add({ name, title, group, broker, rate }, results) {
    const workload = { name, title, group, broker, rate, results }
    const others = this.run.workloads.filter((other) => !isSame(workload, other))
    this.run.workloads = [...others, workload].sort((one, other) => placeOf(one) - placeOf(other))

    mkdirSync(dirname(this.#path), { recursive: true })
    // Renamed into place, so that a run which is killed leaves a whole file.
    writeFileSync(`${this.#path}.part`, JSON.stringify(this.run))
    renameSync(`${this.#path}.part`, this.#path)
    writeFileSync(`${this.#path.replace(/\.json$/, '')}.md`, `${renderReport(this.run)}\n`)
  }
}
