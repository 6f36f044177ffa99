// Feeds damaged replies to the decoder and, in random pieces, to a connection with requests in flight.
//
//   npx tsx __test__/fuzz/replies.ts <seconds> [seed]
//
// The decoder must return a value or throw MalformedMessageError. The connection must not throw, must end each request
// exactly once, and must deliver the intact replies that come before the damage. Any case replays from its seed.
import assert from 'node:assert/strict'
import { setImmediate } from 'node:timers/promises'
import { ClientProduce } from '../../src-ts/protocol/client-produce.js'
import { decodeResponse } from '../../src-ts/protocol/frames.js'
import { Produce } from '../../src-ts/protocol/messages.js'
import { MalformedMessageError } from '../../src-ts/protocol/reader.js'
import { replyBytes, scriptedNetwork, send } from '../support/wire/scripted-network.js'
import { vectors } from '../support/wire/vectors.js'
import { SeededRandom } from '../support/virtual-random.js'

const replies = vectors
  .filter(({ side }) => side === 'response')
  .map((reply) => ({
    ...reply,
    request: vectors.find((v) => v.api === reply.api && v.version === reply.version && v.side === 'request').value,
    decoded: decodeResponse(reply.api, reply.version, reply.frame),
  }))

/** Lengths and counts at the edges of their types. */
const EDGES = [
  '00',
  '7f',
  '80',
  'ff',
  '7fff',
  'ffff',
  '8000',
  '7fffffff',
  'ffffffff',
  '80000000',
  'ffffffff0f',
  'ffffffffff',
]
const DECODES_PER_CASE = 20

function damage(original, below) {
  let bytes = Buffer.from(original)
  for (let edits = 1 + below(3); edits > 0; edits--) {
    const at = below(bytes.length)
    const edge = Buffer.from(EDGES[below(EDGES.length)], 'hex')
    const [before, after] = [bytes.subarray(0, at), bytes.subarray(at)]
    const other = replies[below(replies.length)].frame
    bytes = Buffer.concat(
      [
        [before, Buffer.of(after[0] ^ (1 << below(8))), after.subarray(1)],
        [before, edge, after.subarray(edge.length)],
        [before, edge, after],
        [before, after.subarray(1 + below(8))],
        [before, other.subarray(below(other.length))],
        [before],
      ][below(6)],
    )
  }
  return bytes
}

function decodeDamaged(below, counts) {
  const { api, version, frame } = replies[below(replies.length)]
  try {
    decodeResponse(api === Produce && below(2) ? ClientProduce : api, version, damage(frame, below))
    counts.decoded++
  } catch (error) {
    if (!(error instanceof MalformedMessageError)) throw error
    counts.refused++
  }
}

/** The vectors name many clusters, and a connection refuses the Metadata of any but its first. */
const ofOneCluster = (reply) => (reply.clusterId ? { ...reply, clusterId: 'fuzzed' } : reply)

async function streamDamaged(below) {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  const chosen = Array.from({ length: 1 + below(5) }, () => replies[below(replies.length)])
  const calls = chosen.map(({ api, version, request }) => send(channel, api, request, { version }))
  const frames = chosen.map(({ value }, i) => replyBytes(socket.requests[i], ofOneCluster(value)))
  const intact = below(frames.length + 1)
  const stream = Buffer.concat(frames.map((frame, i) => (i === intact ? damage(frame, below) : frame)))
  for (let at = 0; at < stream.length;) socket.emit('data', stream.subarray(at, (at += 1 + below(below(2) ? 6 : 600))))
  socket.emit('end')
  await world.network.close()

  calls.forEach(({ responses, errors, releases }, i) => {
    assert.equal(responses.length + errors.length, 1)
    assert.equal(releases, 1)
    if (i < intact) assert.deepEqual(responses, [ofOneCluster(chosen[i].decoded)])
    for (const error of errors) assert.match(error.name, /^KafkaJSConnection(Closed)?Error$/)
  })
}

/** Runs the cases from `seed` upwards while `goOn(casesSoFar)` holds. */
export async function fuzzReplies(seed, goOn) {
  const counts = { streams: 0, decoded: 0, refused: 0 }
  for (; goOn(counts.streams); counts.streams++) {
    const random = new SeededRandom(seed + counts.streams)
    const below = (limit) => Math.floor(random.next() * limit)
    try {
      for (let i = 0; i < DECODES_PER_CASE; i++) decodeDamaged(below, counts)
      await streamDamaged(below)
    } catch (cause) {
      throw new Error(`The case with seed ${seed + counts.streams} failed`, { cause })
    }
    if (counts.streams % 100 === 0) await setImmediate()
  }
  return counts
}

if (require.main === module) {
  const [seconds, seed = Date.now() % 2 ** 31] = process.argv.slice(2).map(Number)
  if (!(seconds > 0) || !Number.isInteger(seed)) {
    console.error('Usage: npx tsx __test__/fuzz/replies.ts <seconds> [seed]')
    process.exit(2)
  }
  const endMs = Date.now() + seconds * 1000
  void fuzzReplies(seed, () => Date.now() < endMs).then((counts) => {
    console.log({ seed, ...counts, peakRssMiB: Math.round(process.resourceUsage().maxRSS / 1024) })
  })
}
