import test from 'ava'
import { runInNewContext } from 'node:vm'
import { isBuiltInSerializer, Serializers } from '../../src-ts/calls/built-in-serializers.js'

const hex = (bytes) => Buffer.from(bytes).toString('hex')

test('numbers and booleans are written big-endian, at their full width', (t) => {
  t.is(hex(Serializers.short(-2)), 'fffe')
  t.is(hex(Serializers.integer(258)), '00000102')
  t.is(hex(Serializers.long(-(2n ** 63n))), '8000000000000000')
  t.is(hex(Serializers.long(Number.MAX_SAFE_INTEGER)), '001fffffffffffff')
  t.is(hex(Serializers.float(-Infinity)), 'ff800000')
  t.is(hex(Serializers.double(1.5)), '3ff8000000000000')
  t.is(hex(Serializers.boolean(false)), '00')
})

test('null stays null, and an empty value stays empty', (t) => {
  for (const serialize of Object.values(Serializers)) t.deepEqual([serialize(null), serialize(undefined)], [null, null])
  t.is(Serializers.string(''), '')
  t.is(Serializers.json(0), '0')
})

test('a UUID is written in lower case, so that it hashes as it does in Java', (t) => {
  t.is(Serializers.uuid('550E8400-E29B-41D4-A716-446655440000'), '550e8400-e29b-41d4-a716-446655440000')
})

test('bytes from another realm are bytes', (t) => {
  t.is(hex(Serializers.bytes(runInNewContext('new Uint8Array([1, 2])'))), '0102')
  t.is(hex(Serializers.bytes(runInNewContext('new Uint8Array([3]).buffer'))), '03')
})

test('data that would be coerced, cut or wrapped is refused, and left out of the error', (t) => {
  const refused = {
    string: [4111, {}],
    bytes: ['4111', new Uint16Array(1)],
    json: [() => {}],
    uuid: ['4111', 4111],
    short: [32768, -32769, 1.5, '4111'],
    integer: [2 ** 31, NaN, 4111n],
    long: [2n ** 63n, 2 ** 53, 0.5, '4111'],
    float: [1e39, '4111'],
    double: ['4111', 4111n],
    boolean: [0, 'true'],
  }
  for (const [name, values] of Object.entries(refused)) {
    for (const value of values) {
      const error = t.throws(() => Serializers[name](value), { message: new RegExp(`^Serializers.${name} takes`) })
      t.notRegex(error.message, /4111/)
    }
  }
})

test('a wrapper is not taken for a built-in serializer', (t) => {
  t.true(Object.values(Serializers).every(isBuiltInSerializer))
  t.false(isBuiltInSerializer((data) => Serializers.json(data)))
})
