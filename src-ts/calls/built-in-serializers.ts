/** The built-in serializers. Each writes what Java's serializer of that name does, and refuses what it would have to coerce. */
import { types } from 'node:util'

type BuiltIn<T> = (data: T | null | undefined) => string | Uint8Array | null

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i

/** `encode` returns undefined for data that it refuses. The error names the data's type and never its content. */
function serializer<T>(
  name: string,
  accepts: string,
  encode: (data: T) => string | Uint8Array | undefined,
): BuiltIn<T> {
  return (data) => {
    if (data === null || data === undefined) return null
    const encoded = encode(data)
    if (encoded !== undefined) return encoded
    throw new TypeError(`Serializers.${name} takes ${accepts}, and cannot write this ${typeof data}`)
  }
}

function written(sizeBytes: number, write: (bytes: Buffer) => void): Buffer {
  const bytes = Buffer.allocUnsafe(sizeBytes)
  write(bytes)
  return bytes
}

function signedInteger(name: string, sizeBytes: number): BuiltIn<number> {
  const limit = 2 ** (8 * sizeBytes - 1)
  return serializer(name, `an integer from ${-limit} to ${limit - 1}`, (data) => {
    if (!Number.isInteger(data) || data < -limit || data >= limit) return undefined
    return written(sizeBytes, (bytes) => bytes.writeIntBE(data, 0, sizeBytes))
  })
}

/** `JSON.stringify` writes `{}` for a Promise, a Map or a Set. Only text with a `{}` in it needs the slower, checking pass. */
function toJson(data: unknown): string | undefined {
  const text = JSON.stringify(data) as string | undefined
  return text?.includes('{}') ? JSON.stringify(data, refuseHiddenContent) : text
}

function refuseHiddenContent(_name: string, value: unknown): unknown {
  if (types.isPromise(value)) throw new TypeError('Serializers.json cannot write a Promise: await it first')
  if (!(types.isMap(value) || types.isSet(value)) || value.size === 0) return value
  throw new TypeError('Serializers.json cannot write a Map or a Set: turn it into an object or an array first')
}

export const Serializers = {
  string: serializer<string>('string', 'a string', (data) => (typeof data === 'string' ? data : undefined)),

  bytes: serializer<Uint8Array | ArrayBuffer>('bytes', 'a Buffer, a Uint8Array or an ArrayBuffer', (data) => {
    if (types.isUint8Array(data)) return data
    return types.isAnyArrayBuffer(data) ? new Uint8Array(data) : undefined
  }),

  json: serializer<unknown>('json', 'what JSON can hold', toJson),

  // Java prints a UUID in lower case, and the case decides a key's partition.
  uuid: serializer<string>('uuid', 'a UUID in its 36-character form', (data) =>
    typeof data === 'string' && UUID.test(data) ? data.toLowerCase() : undefined,
  ),

  short: signedInteger('short', 2),
  integer: signedInteger('integer', 4),

  long: serializer<bigint | number>('long', 'a BigInt of 64 bits or a safe integer', (data) => {
    const fits = typeof data === 'bigint' ? BigInt.asIntN(64, data) === data : Number.isSafeInteger(data)
    return fits ? written(8, (bytes) => bytes.writeBigInt64BE(BigInt(data))) : undefined
  }),

  float: serializer<number>('float', 'a number within the range of 32 bits', (data) => {
    if (typeof data !== 'number' || Number.isFinite(data) !== Number.isFinite(Math.fround(data))) return undefined
    return written(4, (bytes) => bytes.writeFloatBE(data))
  }),

  double: serializer<number>('double', 'a number', (data) =>
    typeof data === 'number' ? written(8, (bytes) => bytes.writeDoubleBE(data)) : undefined,
  ),

  boolean: serializer<boolean>('boolean', 'true or false', (data) =>
    typeof data === 'boolean' ? Buffer.of(data ? 1 : 0) : undefined,
  ),
}

const builtIns = new Set<unknown>(Object.values(Serializers))

/** A built-in serializer is synchronous and never looks at its second argument. */
export function isBuiltInSerializer(candidate: unknown): candidate is BuiltIn<unknown> {
  return builtIns.has(candidate)
}
