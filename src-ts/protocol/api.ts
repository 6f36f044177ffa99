/** One of Kafka's APIs: its key, the versions that we speak, and a codec for each of them. */
import { type Codec, type Fields, type Layout, type Read, struct, type Written } from './schema.js'

interface Identity {
  readonly key: number
  readonly name: string
  readonly minVersion: number
  readonly maxVersion: number
  /** The first version with varint lengths and tagged fields. */
  readonly flexibleFrom: number
  /** From this version a throttled reply comes at once, and it is the client that must pause (KIP-219). */
  readonly throttlesFrom?: number
  /** How many bytes of a reply to allow for each of `replyEntries`, where the usual allowance is too much. */
  readonly replyEntryBytes?: number
}

/** An API as a client uses it. */
export interface Api<Request, Response> extends Identity {
  readonly request: (version: number) => Pick<Codec<Request, unknown>, 'write'>
  readonly response: (version: number) => Pick<Codec<never, Response>, 'read'>
  /** For a reply that grows with its request: how many topics, partitions and so on the reply could have to list. */
  readonly replyEntries?: (request: Request) => number
}

/** An API as a broker uses it. */
export interface ServedApi<Request, Response> extends Identity {
  readonly request: (version: number) => Codec<never, Request>
  readonly response: (version: number) => Codec<Response, unknown>
}

/** Both an `Api` and a `ServedApi`. What is written may leave out fields with defaults; what is read has them all. */
export interface DescribedApi<Request extends Fields, Response extends Fields> extends Identity {
  readonly request: (version: number) => Codec<Written<Request>, Read<Request>>
  readonly response: (version: number) => Codec<Written<Response>, Read<Response>>
  readonly replyEntries?: (request: Written<Request>) => number
}

export type RequestOf<A> = A extends Api<infer Request, unknown> ? Request : never
export type ResponseOf<A> = A extends Api<never, infer Response> ? Response : never
export type ServedRequestOf<A> = A extends ServedApi<infer Request, never> ? Request : never
export type ServedResponseOf<A> = A extends ServedApi<unknown, infer Response> ? Response : never

export function defineApi<Request extends Fields, Response extends Fields>(
  description: Identity & {
    request: Request
    response: Response
    replyEntries?: (request: Written<Request>) => number
  },
): DescribedApi<Request, Response> {
  return {
    ...description,
    request: codecsOf(description, description.request),
    response: codecsOf(description, description.response),
  }
}

function codecsOf<F extends Fields>(api: Identity, fields: F): (version: number) => Codec<Written<F>, Read<F>> {
  return byVersion(api, (layout) => struct(fields).description.codec(layout, false))
}

/** A version's codec is built when it is first used. */
export function byVersion<Built>(api: Identity, codecFor: (layout: Layout) => Built): (version: number) => Built {
  const codecs: Built[] = []
  const build = (version: number): Built => {
    if (!(version >= api.minVersion && version <= api.maxVersion)) {
      throw new RangeError(`${api.name} version ${version} is outside ${api.minVersion} to ${api.maxVersion}`)
    }
    return codecFor({ version, flexible: version >= api.flexibleFrom })
  }
  return (version) => (codecs[version] ??= build(version))
}
