import test from 'ava'
import fc from 'fast-check'
import { exponentialBackoffMs, policyBackoffMs } from '../../src-ts/common/backoff.js'
import { ClientProduce } from '../../src-ts/protocol/client-produce.js'
import { ErrorCode, protocolError } from '../../src-ts/protocol/error-codes.js'
import {
  decodeRequest,
  decodeResponse,
  encodeRequest,
  encodeResponse,
  FrameSplitter,
  peekRequestHeader,
} from '../../src-ts/protocol/frames.js'
import { ApiVersions, EndTxn, Metadata, Produce, ZERO_UUID } from '../../src-ts/protocol/messages.js'
import { fuzzReplies } from '../fuzz/replies.js'
import { apis, vectors } from '../support/wire/vectors.js'

const seed = 20_240
const malformed = { name: 'MalformedMessageError' }
const titleOf = ({ api, version, side }) => `${api.name} v${version} ${side}`
const withoutLength = ({ chunks }) => Buffer.concat(chunks).subarray(4)

const encode = ({ api, version, side }, value) =>
  side === 'request' ? encodeRequest(api, version, 7, 'java', value) : encodeResponse(api, version, 7, value)
const decode = ({ api, version, side }, frame) =>
  side === 'request' ? decodeRequest(api, frame) : decodeResponse(api, version, frame)

/** Leaves out the fields that `model` lacks, which decoding fills with defaults. */
function fieldsLike(model, value) {
  if (Array.isArray(value)) return value.map((element, i) => fieldsLike(model?.[i], element))
  if (model?.constructor !== Object) return value
  return Object.fromEntries(Object.keys(model).map((name) => [name, fieldsLike(model[name], value[name])]))
}

/** Any value with the types of the sample. */
function arbitraryLike(sample) {
  if (Array.isArray(sample)) return fc.array(arbitraryLike(sample[0]), { maxLength: 3 })
  if (Buffer.isBuffer(sample)) {
    const length = fc.constantFrom(0, 1, 126, 127, 2047, 2048, 16_383, 70_000)
    return fc.tuple(length, fc.nat(255)).map(([size, byte]) => Buffer.alloc(size, byte))
  }
  if (typeof sample === 'boolean') return fc.boolean()
  if (typeof sample === 'bigint')
    return fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-(2n ** 33n), 2n ** 33n))
  if (typeof sample === 'number') {
    const limit = [2 ** 7, 2 ** 15, 2 ** 31].find((size) => sample < size)
    return fc.integer({ min: -limit, max: limit - 1 })
  }
  if (typeof sample === 'string') {
    return sample.length === 32
      ? fc.uuid().map((id) => id.replaceAll('-', ''))
      : fc.string({ unit: 'binary', size: 'medium' })
  }
  const fields = Object.entries(sample).map(([name, field]) => [name, arbitraryLike(field)])
  return fc.record(Object.fromEntries(fields), { noNullPrototype: true })
}

test("every version of every message is written and read as Java's client does it", (t) => {
  for (const api of apis) {
    const count = vectors.filter((vector) => vector.api === api).length
    t.is(count, 4 * (api.maxVersion - api.minVersion + 1), `${api.name} has vectors for each version`)
  }
  for (const vector of vectors) {
    const { chunks, sizeBytes } = encode(vector, vector.value)
    const bytes = Buffer.concat(chunks)
    t.is(bytes.subarray(4).toString('hex'), vector.frame.toString('hex'), titleOf(vector))
    t.deepEqual([bytes.readInt32BE(), sizeBytes], [vector.frame.length, bytes.length], titleOf(vector))
    t.deepEqual(fieldsLike(vector.value, decode(vector, vector.frame)), vector.value, titleOf(vector))
  }
})

test('any value survives a round trip in every version', (t) => {
  for (const vector of vectors.filter(({ full }) => full)) {
    const property = fc.property(arbitraryLike(vector.value), (value) => {
      fc.pre(vector.api !== ApiVersions || value.errorCode !== ErrorCode.UNSUPPORTED_VERSION)
      t.deepEqual(fieldsLike(value, decode(vector, withoutLength(encode(vector, value)))), value, titleOf(vector))
    })
    fc.assert(property, { seed, numRuns: 15 })
  }
})

const produceVectors = (side) => vectors.filter((vector) => vector.api === Produce && vector.side === side)

test("the producer's own Produce codec writes the bytes that the general one does, in every version", (t) => {
  for (const vector of produceVectors('request').filter(({ full }) => full)) {
    const property = fc.property(arbitraryLike(vector.value), (value) => {
      const request = decode(vector, withoutLength(encode(vector, value)))
      t.deepEqual(
        withoutLength(encode({ ...vector, api: ClientProduce }, request)),
        withoutLength(encode(vector, value)),
      )
    })
    fc.assert(property, { seed, numRuns: 30 })
  }
})

test("the producer's own Produce codec reads what the general one does, whether or not anything was refused", (t) => {
  const exact = (value) => (value >= -(2n ** 52n) + 2n ** 32n && value < 2n ** 52n ? Number(value) : value)
  const expectedOf = ({ responses, ...rest }, version) => ({
    ...rest,
    responses: responses.map(({ name, topicId, partitionResponses }) => ({
      key: version >= 13 ? topicId : name,
      partitionResponses: partitionResponses.map((each) => ({
        ...each,
        baseOffset: exact(each.baseOffset),
        logAppendTimeMs: exact(each.logAppendTimeMs),
        logStartOffset: exact(each.logStartOffset),
      })),
    })),
  })
  for (const vector of produceVectors('response')) {
    const { version, full } = vector
    const partition = fc.record({ index: fc.nat(), baseOffset: fc.bigInt(2n ** 52n - 2n, 2n ** 52n + 1n) })
    const accepted = fc.record({ name: fc.string(), partitionResponses: fc.array(partition) })
    const values = full ? arbitraryLike(vector.value) : fc.record({ responses: fc.array(accepted) })
    const property = fc.property(values, fc.boolean(), (value, isAsAsked) => {
      const frame = withoutLength(encode(vector, value))
      const general = decode(vector, frame)
      const topicData = isAsAsked ? general.responses : general.responses.toReversed()
      t.deepEqual(decodeResponse(ClientProduce, version, frame, Infinity, { topicData }), expectedOf(general, version))
      const cut = frame.subarray(0, -1)
      t.throws(() => decodeResponse(ClientProduce, version, cut, Infinity, { topicData }), malformed)
    })
    fc.assert(property, { seed, numRuns: 30, examples: [[vector.value, true]] })
  }
})

test('a message cut short anywhere is refused', (t) => {
  for (const vector of vectors.filter(({ full }) => !full)) {
    for (let length = 0; length < vector.frame.length; length++) {
      t.throws(() => decode(vector, vector.frame.subarray(0, length)), malformed, `${titleOf(vector)} at ${length}`)
    }
  }
})

test('a field that a version lacks is not written, and is read as its default', (t) => {
  const partition = { index: 3, logStartOffset: 9n, errorMessage: 'x', currentLeader: { leaderId: 1, leaderEpoch: 2 } }
  const response = { responses: [{ name: 'a', topicId: 'f'.repeat(32), partitionResponses: [partition] }] }
  const defaults = { errorCode: 0, baseOffset: -1n, logAppendTimeMs: -1n, logStartOffset: -1n, errorMessage: null }
  const expected = { index: 3, ...defaults, recordErrors: [], currentLeader: { leaderId: -1, leaderEpoch: -1 } }
  t.deepEqual(decodeResponse(Produce, 3, withoutLength(encodeResponse(Produce, 3, 1, response))), {
    responses: [{ name: 'a', topicId: ZERO_UUID, partitionResponses: [expected] }],
    throttleTimeMs: 0,
    nodeEndpoints: [],
  })
})

test('unknown tagged fields are skipped', (t) => {
  const frame = Buffer.from('00000007 01 05 02 abcd 00000009 0033 02 08 01 ff 09 00'.replaceAll(' ', ''), 'hex')
  t.like(decodeResponse(EndTxn, 3, frame), { throttleTimeMs: 9, errorCode: 51 })
})

test('a count larger than the reply is refused before any element is read', (t) => {
  const frame = Buffer.from('00000007' + '00000000' + '7fffffff' + '00', 'hex')
  t.throws(() => decodeResponse(Metadata, 4, frame), {
    ...malformed,
    message: /2147483647 is given and 1 bytes remain/,
  })
})

test('a request header can be read before its API is known', (t) => {
  const header = peekRequestHeader(withoutLength(encodeRequest(Metadata, 12, 2 ** 31 - 1, null, {})))
  t.deepEqual(header, { apiKey: 3, apiVersion: 12, correlationId: 2 ** 31 - 1, clientId: null })
})

test('large records are passed on uncopied, and small ones are copied', (t) => {
  const [small, large] = [Buffer.alloc(100, 1), Buffer.alloc(5000, 2)]
  const partitionData = [small, large].map((records, index) => ({ index, records }))
  const frame = encodeRequest(Produce, 12, 1, 'c', { acks: 1, timeoutMs: 1, topicData: [{ name: 'a', partitionData }] })
  t.true(frame.chunks.includes(large))
  small.fill(9)
  t.deepEqual(decodeRequest(Produce, withoutLength(frame)).topicData[0].partitionData[0].records, Buffer.alloc(100, 1))
})

test('a frame of 2,000 batches stays as it was while later frames are written', (t) => {
  const partitionData = Array.from({ length: 2000 }, (_, index) => ({ index, records: Buffer.alloc(170, index) }))
  const request = { acks: 1, timeoutMs: 1, topicData: [{ name: 'a', partitionData }] }
  const first = encodeRequest(Produce, 12, 1, 'c', request)
  encodeRequest(Produce, 7, 2, 'other', request)
  t.deepEqual(decodeRequest(Produce, withoutLength(first)).topicData[0].partitionData, partitionData)
})

test('a request that cannot be encoded says why and leaves nothing behind', (t) => {
  const clean = withoutLength(encodeRequest(Metadata, 9, 1, 'c', {}))
  t.throws(() => encodeRequest(Metadata, 9, 1, 'c', { topics: [{ name: 'x'.repeat(40_000) }] }), { message: /32767/ })
  t.throws(() => encodeRequest(Produce, 9, 1, 'c', { acks: 1 }), { message: /timeoutMs is missing/ })
  t.throws(() => encodeRequest(Produce, 9, 1, 'c', { acks: 1, timeoutMs: 2 ** 31 }), { name: 'RangeError' })
  t.throws(() => encodeRequest(Metadata, -1, 1, 'c', {}), { message: /outside 2 to 13/ })
  t.deepEqual(withoutLength(encodeRequest(Metadata, 9, 1, 'c', {})), clean)
})

test('frames come out whole however the stream is cut', (t) => {
  const frames = fc.array(fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)))
  const property = fc.property(frames, fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }), (sent, cuts) => {
    const stream = Buffer.concat(sent.flatMap((frame) => [Buffer.of(0, 0, 0, frame.length), frame]))
    const splitter = new FrameSplitter()
    const received = []
    for (let at = 0, i = 0; at < stream.length; i++) {
      splitter.push(stream.subarray(at, (at += cuts[i % cuts.length])))
      for (let frame; (frame = splitter.next());) received.push(frame)
    }
    t.deepEqual([received, splitter.bufferedBytes], [sent, 0])
  })
  fc.assert(property, { seed })
})

test('damaged replies neither crash the client nor leave a request unanswered', async (t) => {
  const counts = await fuzzReplies(seed, (cases) => cases < 500)
  t.true(counts.decoded > 0 && counts.refused > 0)
})

test("error codes become KafkaJS's errors, and newer ones keep their names", (t) => {
  t.like(protocolError(6), { name: 'KafkaJSProtocolError', type: 'NOT_LEADER_FOR_PARTITION', code: 6, retriable: true })
  t.like(protocolError(90), { type: 'INVALID_PRODUCER_EPOCH', code: 47, retriable: false })
  t.like(protocolError(120), { type: 'TRANSACTION_ABORTABLE', code: 120, retriable: false })
  t.like(protocolError(100), { type: 'UNKNOWN_TOPIC_ID', code: 100, retriable: true })
  t.like(protocolError(9999), { type: 'KAFKAJS_UNKNOWN_ERROR_CODE', code: -99, message: 'Unknown error code 9999' })
  t.not(protocolError(6), protocolError(6))
  const nameless = Object.values(ErrorCode).filter((code) => protocolError(code).code === -99)
  t.deepEqual(nameless, [ErrorCode.NONE])
})

test('backoff grows, varies and stops at its limit', (t) => {
  const java = (failures, random) => exponentialBackoffMs(50, 1000, failures, () => random)
  t.deepEqual([java(1, 0.5), java(2, 0.5), java(5, 0.5), java(6, 0.5), java(5000, 0.5)], [50, 100, 800, 1000, 1000])
  t.deepEqual([java(1, 0), java(1, 0.999), java(9, 0), java(9, 0.999)], [40, 60, 800, 1000])
  t.is(exponentialBackoffMs(0, 1000, 5000, Math.random), 0)

  const policy = { retries: 5, initialRetryTime: 300, maxRetryTime: 30_000, factor: 0.2, multiplier: 2 }
  const kafkajs = (failures, random) => policyBackoffMs(policy, failures, () => random)
  t.deepEqual([kafkajs(1, 0.5), kafkajs(3, 0.5), kafkajs(1, 0), kafkajs(99, 0.999)], [300, 1200, 240, 30_000])
})
