// The frames that Java's client made (see WireVectors.java), with their values under our field names.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import * as messages from '../../../src-ts/protocol/messages.js'

const RENAMED = {
  v3_and_below_transactional_id: 'transactionalId',
  v3_and_below_producer_id: 'producerId',
  v3_and_below_producer_epoch: 'producerEpoch',
  v3_and_below_topics: 'topics',
  results_by_topic_v3_and_below: 'results',
  results_by_partition: 'results',
  partition_error_code: 'errorCode',
  generation_id_or_member_epoch: 'generationId',
}

const camelCase = (name) => RENAMED[name] ?? name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())

function revive(value) {
  if (Array.isArray(value)) return value.map(revive)
  if (typeof value === 'string' && /^-?\d+n$/.test(value)) return BigInt(value.slice(0, -1))
  if (typeof value === 'string' && value.startsWith('0x')) return Buffer.from(value.slice(2), 'hex')
  if (typeof value !== 'object' || value === null) return value
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [camelCase(name), revive(field)]))
}

export const apis = Object.values<any>(messages).filter((each) => each.request)

/** Each is `{ api, version, side, full, value, frame }`. The correlation id is 7 and the client id "java". */
export const vectors = readFileSync(join(__dirname, 'vectors.jsonl'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .map((row) => ({
    ...row,
    api: apis.find(({ name }) => name === row.api),
    value: revive(row.value),
    frame: Buffer.from(row.frame, 'hex'),
  }))
