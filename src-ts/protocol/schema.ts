/**
 * The language that messages are described in. A description gives the TypeScript types and, for each version, a codec
 * that both reads and writes; what depends on the version is decided when that codec is built, not for each message.
 */
import type { Reader } from './reader.js'
import { utf8BytesOf, Writer } from './writer.js'

export const ZERO_UUID = '0'.repeat(32)

export interface Codec<In, Out> {
  write: (writer: Writer, value: In) => void
  /** A reply's codec may be told which request it answers. */
  read(reader: Reader, request?: unknown): Out
}

/** Flexible versions have varint lengths and tagged fields (KIP-482). */
export interface Layout {
  readonly version: number
  readonly flexible: boolean
}

interface Description<In, Out> {
  readonly codec: (layout: Layout, nullable: boolean) => Codec<In, Out>
  /** The value of a field that is left out, or that the version lacks. */
  readonly fallback: () => Out
  readonly optional?: boolean
  readonly nullable?: boolean
  readonly since?: number
  readonly until?: number
  readonly tag?: number
}

/** `In` is what may be written, `Out` what is read. */
export class Field<In, Out = In, Optional extends boolean = false> {
  declare readonly types: { in: In; out: Out; optional: Optional }

  constructor(readonly description: Description<In, Out>) {}

  since(version: number): Field<In, Out, Optional> {
    return new Field({ ...this.description, since: version })
  }

  /** Up to and including this version. */
  until(version: number): Field<In, Out, Optional> {
    return new Field({ ...this.description, until: version })
  }

  /** Gives the field a default, so that it may be left out. */
  or(value: Out): Field<In, Out, true> {
    return new Field({ ...this.description, optional: true, fallback: () => value })
  }

  /** For strings, bytes and arrays. Null becomes the default of a field that has none. */
  nullable(): Field<In | null, Out | null, true> {
    const description = this.description as Description<In | null, Out | null>
    const fallback = description.optional ? description.fallback : () => null
    return new Field({ ...description, nullable: true, optional: true, fallback })
  }

  /** A tagged field travels only when it differs from its default. Declare tags in rising order. */
  tagged(tag: number): Field<In, Out, true> {
    return new Field({ ...this.description, optional: true, tag })
  }
}

interface AnyField {
  readonly types: { in: unknown; out: unknown; optional: boolean }
  readonly description: Description<never, unknown>
}
export type Fields = Record<string, AnyField>

type Flat<T> = { [K in keyof T]: T[K] } & {}
type OptionalKeys<F extends Fields> = { [K in keyof F]: F[K]['types']['optional'] extends true ? K : never }[keyof F]
export type Written<F extends Fields> = Flat<
  { [K in Exclude<keyof F, OptionalKeys<F>>]: F[K]['types']['in'] } & { [K in OptionalKeys<F>]?: F[K]['types']['in'] }
>
export type Read<F extends Fields> = Flat<{ [K in keyof F]: F[K]['types']['out'] }>

function fixed<T>(zero: T, write: Codec<T, T>['write'], read: Codec<T, T>['read']): Field<T> {
  return new Field({ codec: () => ({ write, read }), fallback: () => zero })
}

export const boolean = fixed<boolean>(
  false,
  (writer, value) => writer.int8(value ? 1 : 0),
  (reader) => reader.int8() !== 0,
)
export const int8 = fixed<number>(
  0,
  (writer, value) => writer.int8(value),
  (reader) => reader.int8(),
)
export const int16 = fixed<number>(
  0,
  (writer, value) => writer.int16(value),
  (reader) => reader.int16(),
)
export const int32 = fixed<number>(
  0,
  (writer, value) => writer.int32(value),
  (reader) => reader.int32(),
)
export const int64 = fixed<bigint>(
  0n,
  (writer, value) => writer.int64(value),
  (reader) => reader.int64(),
)
/** 32 hex digits. */
export const uuid = fixed<string>(
  ZERO_UUID,
  (writer, value) => writer.uuid(value),
  (reader) => reader.uuid(ZERO_UUID),
).or(ZERO_UUID)

type Prefix = Codec<number, number>
const INT16_PREFIX = int16.description.codec({ version: 0, flexible: false }, false)
const INT32_PREFIX = int32.description.codec({ version: 0, flexible: false }, false)
const COMPACT_PREFIX: Prefix = {
  write: (writer, length) => writer.unsignedVarint(length + 1),
  read: (reader) => reader.unsignedVarint() - 1,
}

/** The length of an array or of bytes. */
export function lengthPrefix({ flexible }: Layout): Prefix {
  return flexible ? COMPACT_PREFIX : INT32_PREFIX
}

/** A value behind its length, where -1 stands for null. */
function prefixed<In, Out>(
  prefix: Prefix,
  nullable: boolean,
  write: (writer: Writer, value: In) => void,
  read: (reader: Reader, length: number) => Out,
): Codec<In, Out> {
  return {
    write(writer, value) {
      if (value !== null) write(writer, value)
      else if (nullable) prefix.write(writer, -1)
      else throw new TypeError('A field that cannot be null is null')
    },
    read(reader) {
      const length = prefix.read(reader)
      if (length === -1 && nullable) return null as Out
      reader.checkLength(length)
      return read(reader, length)
    },
  }
}

const MAX_STRING_BYTES = 0x7fff

/** A string of which only the first bytes are read, for text that ends up in an error or a log. */
export function clipped(keptBytes: number): Field<string> {
  return new Field<string>({
    fallback: () => '',
    codec({ flexible }, nullable) {
      const prefix = flexible ? COMPACT_PREFIX : INT16_PREFIX
      const write = (writer: Writer, value: string): void => {
        const sizeBytes = utf8BytesOf(value)
        if (sizeBytes > MAX_STRING_BYTES) {
          throw new RangeError(`A string of ${sizeBytes} bytes exceeds Kafka's limit of ${MAX_STRING_BYTES}`)
        }
        prefix.write(writer, sizeBytes)
        writer.text(value, sizeBytes)
      }
      const read = (reader: Reader, sizeBytes: number): string => {
        const value = reader.text(Math.min(sizeBytes, keptBytes))
        if (sizeBytes > keptBytes) reader.skip(sizeBytes - keptBytes)
        return value
      }
      return prefixed(prefix, nullable, write, read)
    },
  })
}

export const string = clipped(MAX_STRING_BYTES)

/** Also Kafka's `records` type. */
export const bytes = new Field<Buffer>({
  fallback: () => Buffer.alloc(0),
  codec(layout, nullable) {
    const prefix = lengthPrefix(layout)
    const write = (writer: Writer, value: Buffer): void => {
      prefix.write(writer, value.length)
      writer.bytes(value)
    }
    return prefixed(prefix, nullable, write, (reader, length) => reader.bytes(length))
  },
})

/** Empty by default. */
export function array<In, Out>(element: Field<In, Out, boolean>): Field<readonly In[], Out[], true> {
  return new Field({
    optional: true,
    fallback: () => [],
    codec(layout, nullable) {
      const prefix = lengthPrefix(layout)
      const codec = element.description.codec(layout, false)
      const write = (writer: Writer, values: readonly In[]): void => {
        prefix.write(writer, values.length)
        for (let i = 0; i < values.length; i++) codec.write(writer, values[i])
      }
      // Numbers take little more heap than they take bytes, so the limit on a frame's size is enough for them.
      const holdsEntries = typeof element.description.fallback() !== 'number'
      const read = (reader: Reader, count: number): Out[] => {
        if (holdsEntries) reader.expectEntries(count)
        if (count === 0) return []
        // Grown as elements are read, so that a false count allocates nothing. A literal has no spare room.
        const values = [codec.read(reader)]
        for (let i = 1; i < count; i++) values.push(codec.read(reader))
        return values
      }
      return prefixed(prefix, nullable, write, read)
    },
  })
}

/** An array of structs. */
export function structs<F extends Fields>(fields: F): Field<readonly Written<F>[], Read<F>[], true> {
  return array(struct(fields))
}

export function struct<F extends Fields>(fields: F): Field<Written<F>, Read<F>> {
  const entries = Object.entries(fields)
  // Shared by every message that lacks the struct, as each partition of a Produce reply lacks a new leader.
  let absent: Struct | undefined
  const defaults = (): Struct =>
    Object.fromEntries(entries.map(([name, field]) => [name, field.description.fallback()]))
  return new Field({
    codec: (layout) => structCodec(entries, layout) as Codec<Written<F>, Read<F>>,
    fallback: () => (absent ??= Object.freeze(defaults())) as Read<F>,
  })
}

type Struct = Record<string, unknown>

interface Member extends Codec<unknown, unknown> {
  readonly name: string
  readonly optional: boolean
  readonly fallback: () => unknown
  readonly tag: number | undefined
}

function structCodec(entries: [string, AnyField][], layout: Layout): Codec<Struct, Struct> {
  const inline: Member[] = []
  const tagged: Member[] = []
  const reads = entries.map(([name, { description }]) => {
    const { since = 0, until = Infinity, optional = false, nullable = false, fallback, tag } = description
    if (layout.version < since || layout.version > until) return { name, read: fallback }
    const { read, write } = description.codec(layout, nullable) as Codec<unknown, unknown>
    const members = tag === undefined ? inline : tagged
    members.push({ name, optional, fallback, tag, read, write })
    return { name, read: tag === undefined ? read : fallback }
  })
  // A constructor of its own lets V8 allocate each struct at its full size, where `{}` would grow twice.
  const Decoded = function () {} as unknown as new () => Struct
  Decoded.prototype = Object.prototype

  return {
    write(writer, value) {
      for (let i = 0; i < inline.length; i++) {
        const member = inline[i]
        const given = value[member.name]
        if (given === undefined && !member.optional) throw new TypeError(`The field ${member.name} is missing`)
        member.write(writer, given === undefined ? member.fallback() : given)
      }
      if (!layout.flexible) return
      if (tagged.length === 0) writer.unsignedVarint(0)
      else writeTagged(writer, tagged, value)
    },
    read(reader) {
      const value = new Decoded()
      // Every field is set, in one order, so that all decoded structs of a type share a shape.
      for (let i = 0; i < reads.length; i++) value[reads[i].name] = reads[i].read(reader)
      if (layout.flexible) readTagged(reader, tagged, value)
      return value
    },
  }
}

function writeTagged(writer: Writer, members: Member[], value: Struct): void {
  const present: [number, Buffer][] = []
  for (const member of members) {
    if (value[member.name] === undefined) continue
    const encoded = encodeAlone(member, value[member.name])
    if (!encoded.equals(encodeAlone(member, member.fallback()))) present.push([member.tag!, encoded])
  }
  writer.unsignedVarint(present.length)
  for (const [tag, encoded] of present) {
    writer.unsignedVarint(tag)
    writer.unsignedVarint(encoded.length)
    writer.bytes(encoded)
  }
}

function encodeAlone(member: Member, value: unknown): Buffer {
  const writer = new Writer(64)
  member.write(writer, value)
  return Buffer.concat(writer.take())
}

function readTagged(reader: Reader, members: Member[], value: Struct): void {
  for (let count = reader.unsignedVarint(); count > 0; count--) {
    const tag = reader.unsignedVarint()
    const sizeBytes = reader.unsignedVarint()
    const member = members.find((candidate) => candidate.tag === tag)
    if (member) value[member.name] = reader.within(sizeBytes, member.read)
    else reader.skip(sizeBytes)
  }
}
