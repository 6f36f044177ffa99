// Imports a file with one JSON object on each line, keyed by its `id`. The file is read only as fast as Kafka takes it.
import { open } from 'node:fs/promises'
import { pipeline } from 'node:stream/promises'
import { CompressionTypes, Kafka } from 'kafkawire'

const { KAFKA_BROKERS = 'localhost:9092' } = process.env
const [path, topic] = process.argv.slice(2)
if (!topic) throw new Error('Usage: node import-file.mjs <file> <topic>')

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g

function idOf(line) {
  const { id } = JSON.parse(line)
  if (typeof id === 'string' || Number.isSafeInteger(id)) return String(id)
  if (typeof id !== 'number') throw new Error('The id is not a string or a number')
  // JSON.parse rounds above 2^53, which would give two ids one key. In quotes, a number keeps its digits.
  return JSON.parse(line.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`))).id
}

function keyOf(line, lineNumber) {
  try {
    return idOf(line)
  } catch (cause) {
    throw new Error(`Line ${lineNumber} of ${path} is not a JSON object with an id`, { cause })
  }
}

async function* messages() {
  const file = await open(path)
  let lineNumber = 0
  for await (const line of file.readLines()) {
    lineNumber++
    const value = line.trim()
    if (value !== '') yield { key: keyOf(value, lineNumber), value }
  }
}

const producer = new Kafka({ clientId: 'importer', brokers: KAFKA_BROKERS.split(',') }).producer({ lingerMs: 20 })
await producer.connect()
try {
  // Resolves once every record is acknowledged.
  await pipeline(messages(), producer.stream({ topic, compression: CompressionTypes.ZSTD }))
  console.log(`Imported ${producer.metrics().producer['record-send-total']} records into ${topic}`)
} finally {
  await producer.disconnect()
}
