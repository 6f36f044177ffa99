import test from 'ava'
import fc from 'fast-check'
import { Partitioners as KafkaJS } from 'kafkajs-upstream'
import { gzipSync } from 'node:zlib'
import { WITHOUT_PRODUCER } from '../../src-ts/partitioners/callable.js'
import { Partitioners, builtInOf } from '../../src-ts/partitioners/index.js'

const SEEDED = { seed: 794, numRuns: 500 }
const NO_KEY = new Uint8Array(0)

const range = (count) => Array.from({ length: count }, (_, index) => index)
const metadata = (count, leaderless = []) =>
  range(count).map((partitionId) => ({ partitionId, leader: leaderless.includes(partitionId) ? -1 : 1 }))
const ask = (partitioner, message, partitionMetadata, topic = 'orders') =>
  partitioner({ topic, partitionMetadata, message })

/** A placement as the send path holds it. `draws` stand in for chance, in a cycle. */
function place(factory, { partitionCount = 3, batchSize = 100, draws = [0], settings = {}, ...rest } = {}) {
  const topic = {
    partitionCount,
    available: rest.available ?? range(partitionCount),
    queueLength: () => 0,
    hasOpenBatch: () => false,
    leaderOf: (partition) => partition % 2,
    waitingSinceMs: () => Infinity,
    ...rest,
  }
  let drawn = 0
  const placement = builtInOf(factory())(topic, {
    batchSize,
    keyless: { ...WITHOUT_PRODUCER.keyless, ...settings },
    random: () => draws[drawn++ % draws.length],
    nowMs: () => 1000,
    rackOf: (nodeId) => ['even', 'odd'][nodeId],
  })
  const keyless = (count, sizeBytes = 50) => range(count).map(() => placement.choose(NO_KEY, 0, -1, sizeBytes))
  return { topic, placement, keyless }
}

test("keys hash to the values that Java's murmur2 gives", (t) => {
  const hashes = { '': 275646681, a: -1563381124, abc: 479470107, kafka: -798503068, kafkawire: -999355466 }
  for (const factory of [Partitioners.DefaultPartitioner, Partitioners.StickyPartitioner]) {
    const { placement } = place(factory, { partitionCount: 2 ** 31, available: [0] })
    for (const [key, hash] of Object.entries(hashes)) {
      t.is(placement.choose(Buffer.from(key), 0, key.length, 0), hash & 0x7fffffff)
    }
  }
})

for (const name of ['DefaultPartitioner', 'LegacyPartitioner']) {
  test(`${name} places any key where KafkaJS does`, (t) => {
    const keys = fc.oneof(fc.string({ unit: 'binary' }), fc.uint8Array({ maxLength: 40 }).map(Buffer.from), fc.nat())
    const [ours, theirs] = [Partitioners[name](), KafkaJS[name]()]
    const partitions = metadata(97, [3])
    const agrees = (key) => ask(ours, { key }, partitions) === ask(theirs, { key }, partitions)
    t.notThrows(() => fc.assert(fc.property(keys, agrees), SEEDED))
  })

  test(`${name} reads no byte outside the key`, (t) => {
    const { placement } = place(Partitioners[name], { partitionCount: 9973 })
    const agrees = (before, key, after) =>
      placement.choose(Buffer.concat([before, key, after]), before.length, key.length, 0) ===
      placement.choose(key, 0, key.length, 0)
    t.notThrows(() => fc.assert(fc.property(fc.uint8Array(), fc.uint8Array(), fc.uint8Array(), agrees), SEEDED))
  })
}

test("Crc32Partitioner takes zlib's checksum of the key, unsigned", (t) => {
  const { placement } = place(Partitioners.Crc32Partitioner, { partitionCount: 9973 })
  const agrees = (key) => {
    const gzipped = gzipSync(key)
    const slab = Buffer.concat([Buffer.of(1), key, Buffer.of(2)])
    return placement.choose(slab, 1, key.length, 0) === gzipped.readUInt32LE(gzipped.length - 8) % 9973
  }
  t.notThrows(() => fc.assert(fc.property(fc.uint8Array({ minLength: 1 }), agrees), SEEDED))
})

test('an empty key is a key to murmur2, and no key to Crc32Partitioner', (t) => {
  const partitionsUsed = (partitioner) => new Set(range(6).map(() => ask(partitioner, { key: '' }, metadata(3)))).size
  t.is(partitionsUsed(Partitioners.DefaultPartitioner()), 1)
  t.is(partitionsUsed(Partitioners.Crc32Partitioner()), 3)
})

test('every partitioner obeys a partition that the message names', (t) => {
  for (const factory of Object.values(Partitioners)) t.is(ask(factory(), { key: 'a', partition: 0 }, metadata(12)), 0)
})

test('keyless messages take the partitions that have a leader in turn, counted for each topic', (t) => {
  const partitioner = Partitioners.DefaultPartitioner()
  const chosen = range(6).map(() => {
    ask(partitioner, {}, metadata(3), 'constructor')
    return ask(partitioner, { key: null }, metadata(4, [1]))
  })
  t.deepEqual(chosen.slice(0, 3).sort(), [0, 2, 3])
  t.deepEqual(chosen.slice(3), chosen.slice(0, 3))
})

test('round robin uses every partition while none has a leader, and follows a list that shrinks', (t) => {
  const { topic, keyless } = place(Partitioners.RoundRobinPartitioner, { partitionCount: 4, available: [] })
  t.deepEqual(keyless(7), [1, 2, 3, 0, 1, 2, 3])
  topic.available = [1, 3]
  t.deepEqual(keyless(3), [1, 3, 1])
})

test('RoundRobinPartitioner and UniformStickyPartitioner ignore keys', (t) => {
  for (const partitioner of [Partitioners.RoundRobinPartitioner(), Partitioners.UniformStickyPartitioner()]) {
    const chosen = range(200).map(() => ask(partitioner, { key: 'a', value: 'x'.repeat(20_000) }, metadata(3)))
    t.is(new Set(chosen).size, 3)
  }
})

test("the sticky partitioner moves on after a batch's worth of bytes", (t) => {
  const { keyless } = place(Partitioners.StickyPartitioner, { draws: [0, 0.5, 0.9] })
  t.deepEqual(keyless(6), [0, 0, 1, 1, 2, 2])
})

test("the sticky partitioner fills an open batch first, up to two batches' worth", (t) => {
  const { keyless } = place(Partitioners.StickyPartitioner, { draws: [0, 0.5], hasOpenBatch: () => true })
  t.deepEqual(keyless(6), [0, 0, 0, 0, 1, 1])
})

test('the sticky partitioner leaves a partition that loses its leader, and still chooses when all have', (t) => {
  const { topic, keyless } = place(Partitioners.StickyPartitioner)
  t.deepEqual(keyless(1, 1), [0])
  topic.available = [1, 2]
  t.deepEqual(keyless(1, 1), [1])
  topic.available = []
  t.deepEqual(keyless(3, 100), [1, 0, 0])
})

test('the sticky partitioner weighs a partition by how much shorter its queue is than the longest', (t) => {
  const { keyless } = place(Partitioners.StickyPartitioner, {
    batchSize: 0,
    queueLength: (partition) => [0, 4, 1][partition],
    draws: range(10).map((tenth) => (tenth + 0.5) / 10),
  })
  t.deepEqual(keyless(10), [0, 0, 0, 0, 0, 1, 2, 2, 2, 2])
})

test('a wrapper is not taken for the partitioner that it wraps, and may swap the key', (t) => {
  const inner = Partitioners.DefaultPartitioner()
  const wrapper = (args) => inner({ ...args, keyBytes: Buffer.from('a'), message: { key: 'abc' } })
  t.is(builtInOf(wrapper), null)
  t.is(ask(wrapper, { key: 'a' }, metadata(100)), 7)
})

test('a wrapped partitioner sees a leader come and go in the same array', (t) => {
  const partitioner = Partitioners.DefaultPartitioner()
  const partitions = metadata(3)
  const chosen = () => [...new Set(range(6).map(() => ask(partitioner, {}, partitions)))].toSorted()
  t.deepEqual(chosen(), [0, 1, 2])
  partitions[1].leader = -1
  t.deepEqual(chosen(), [0, 2])
  partitions[1].leader = 1
  t.deepEqual(chosen(), [0, 1, 2])
})

const distinct = (partitions) => [...new Set(partitions)].toSorted()

for (const name of ['DefaultPartitioner', 'StickyPartitioner']) {
  const spread = (settings) => place(Partitioners[name], { partitionCount: 4, draws: [0, 0.3, 0.6, 0.9], settings })

  test(`${name} keeps keyless records in the preferred rack while it has a leader, and keys where they were`, (t) => {
    const { topic, keyless, placement } = spread({ rack: 'odd' })
    t.deepEqual(distinct(keyless(16)), [1, 3])
    // Java's murmur2 of "a" is 584102524.
    t.is(placement.choose(Buffer.from('a'), 0, 1, 0), 0)
    topic.available = [0, 2]
    t.deepEqual(distinct(keyless(16)), [0, 2])
  })

  test(`${name} avoids stalled partitions, also in the preferred rack, unless all are`, (t) => {
    const { topic, keyless } = spread({ rack: 'odd', stalledAfterMs: 100 })
    const usedWith = (sinceMs) => {
      topic.waitingSinceMs = (partition) => sinceMs[partition]
      return distinct(keyless(20).slice(4))
    }
    t.deepEqual(usedWith([950, 950, 950, 850]), [1])
    t.deepEqual(usedWith([950, 850, Infinity, 850]), [0, 2])
    t.deepEqual(usedWith([0, 0, 0, 0]), [1, 3])
  })

  test(`${name} moves on after stickyBytes, though the batch has room`, (t) => {
    const options = { batchSize: 1000, draws: [0, 0.5], hasOpenBatch: () => true, settings: { stickyBytes: 100 } }
    t.deepEqual(place(Partitioners[name], options).keyless(6), [0, 0, 1, 1, 0, 0])
  })
}

test('without adaptive partitioning the length of a queue does not count', (t) => {
  const options = { draws: [0.2], queueLength: (partition) => (partition === 0 ? 9 : 0) }
  const first = (isAdaptive) =>
    place(Partitioners.StickyPartitioner, { ...options, settings: { isAdaptive } }).keyless(1)
  t.deepEqual([true, false].flatMap(first), [1, 0])
})
