// The limit on what one fetch decompresses to, on replies that KafkaJS's own encoders write.
import { gzipSync } from 'node:zlib'
import test from 'ava'
import Encoder from 'kafkajs-upstream/src/protocol/encoder'
import encodeMessageSet from 'kafkajs-upstream/src/protocol/messageSet'
import encodeRecord from 'kafkajs-upstream/src/protocol/recordBatch/record/v0'
import { RecordBatch } from 'kafkajs-upstream/src/protocol/recordBatch/v0'
import Fetch from 'kafkajs-upstream/src/protocol/requests/fetch'
import { CompressionCodecs, CompressionTypes } from '../../src-ts/index.js'
import { withFetchLimit } from '../../src-ts/kafkajs/fetch-limit.js'

const MIB = 2 ** 20
const { GZIP, ZSTD, None } = CompressionTypes

async function batchOf(compression, ...values) {
  const records = values.map((value, offsetDelta) => encodeRecord({ offsetDelta, value }))
  return (await RecordBatch({ compression, records, lastOffsetDelta: values.length - 1 })).buffer
}

const oldMessageOf = (messageVersion, value, compression = None) =>
  encodeMessageSet({ messageVersion, compression, entries: [{ key: 'key', value, compression }] }).buffer

const oldWrapperOf = (messageVersion, value) =>
  oldMessageOf(messageVersion, gzipSync(oldMessageOf(messageVersion, value), { level: 1 }), GZIP)

/** A reply with a partition for each list of batches. */
function replyOf(version, partitions) {
  const reply = new Encoder()
  if (version >= 1) reply.writeInt32(0)
  if (version >= 7) reply.writeInt16(0).writeInt32(0)
  reply.writeInt32(1).writeString('orders').writeInt32(partitions.length)
  for (const [index, batches] of partitions.entries()) {
    reply.writeInt32(index).writeInt16(0).writeInt64(9)
    if (version >= 4) reply.writeInt64(8)
    if (version >= 5) reply.writeInt64(1)
    if (version >= 4) reply.writeInt32(1).writeInt64(7).writeInt64(3)
    if (version >= 11) reply.writeInt32(-1)
    reply.writeBytes(Buffer.concat(batches))
  }
  return reply.buffer
}

const exchangeOf = (version) => Fetch.protocol({ version })({ topics: [] })

async function recordCounts(...partitions) {
  const { responses } = await withFetchLimit(exchangeOf(11)).response.decode(replyOf(11, partitions))
  return responses[0].partitions.map(({ messages }) => messages.length)
}

test.serial('below the limit, a reply of every version reads as it does in KafkaJS', async (t) => {
  const batches = await Promise.all(Object.values(CompressionTypes).map((type) => batchOf(type, 'a', null, 'b')))
  const old = [0, 1].flatMap((format) => [oldMessageOf(format, 'plain'), oldWrapperOf(format, 'wrapped')])
  for (const version of Fetch.versions) {
    const recent = version >= 4 ? [batches, [batches[1], batches[0].subarray(0, -1)]] : []
    const reply = replyOf(version, [...recent, [], old])
    const exchange = exchangeOf(version)
    t.deepEqual(await withFetchLimit(exchange).response.decode(reply), await exchange.response.decode(reply))
  }
})

for (const name of ['GZIP', 'Snappy', 'LZ4', 'ZSTD']) {
  test.serial(`${name} batches past 256 MiB in all are left out, and none after them is read`, async (t) => {
    const large = await batchOf(CompressionTypes[name], Buffer.alloc(90 * MIB))
    const [small, plain] = [await batchOf(CompressionTypes[name], 'small'), await batchOf(None, 'plain')]
    t.deepEqual(await recordCounts([large], [large, large, small, plain], [small], [plain]), [1, 1, 0, 1])
  })
}

test.serial('messages of the old formats count too', async (t) => {
  const large = oldWrapperOf(1, Buffer.alloc(130 * MIB))
  t.deepEqual(await recordCounts([large, large, oldMessageOf(1, 'plain')]), [1])
})

test.serial("what an application's codec gives counts too", async (t) => {
  const large = await batchOf(ZSTD, Buffer.alloc(130 * MIB))
  const builtIn = CompressionCodecs[ZSTD]
  CompressionCodecs[ZSTD] = () => ({ ...builtIn() })
  t.teardown(() => void (CompressionCodecs[ZSTD] = builtIn))
  t.deepEqual(await recordCounts([large, large, large]), [2])
})

test.serial('a batch that can never be read fails for good, but only once nothing is ahead of it', async (t) => {
  const plain = await batchOf(None, 'plain')
  const tooMany = await batchOf(GZIP, 'a')
  tooMany.writeInt32BE(2 ** 19, 57)
  const corrupt = (await batchOf(GZIP, 'a')).fill(1, 61)
  for (const bad of [await batchOf(GZIP, Buffer.alloc(256 * MIB)), tooMany, corrupt]) {
    t.deepEqual(await recordCounts([plain, bad, plain]), [1])
    t.false((await t.throwsAsync(recordCounts([bad, plain]), { message: /GZIP.*268435456/ })).retriable)
  }
})
