/**
 * Puts messages into frames and takes them out, for clients and for brokers. An encoded frame begins with its int32
 * length; the frames that the splitter yields and the decoders take are what follows that length.
 */
import type { Api, ServedApi } from './api.js'
import { ErrorCode } from './error-codes.js'
import { ApiVersions } from './messages.js'
import { MalformedMessageError, Reader } from './reader.js'
import { string } from './schema.js'
import { Writer } from './writer.js'

export interface EncodedFrame {
  /** To be written in order. Large `records` are among them as they were given, not copied. */
  readonly chunks: Buffer[]
  readonly sizeBytes: number
}

export interface RequestHeader {
  apiKey: number
  apiVersion: number
  correlationId: number
  clientId: string | null
}

const LENGTH_BYTES = 4
/** Java's brokers accept no more by default. */
const MAX_FRAME_BYTES = 100 * 1024 * 1024
/** What any reply may hold, beside that which its API's `replyEntries` asks for. */
export const BASE_REPLY_BYTES = 1024 * 1024
const BASE_REPLY_ENTRIES = 1000
/** Room for an entry with an error text. */
const REPLY_ENTRY_BYTES = 1024
/** An ApiVersions reply of version 0 that lists no API. */
const BARE_VERSION_REFUSAL = Buffer.of(0, ErrorCode.UNSUPPORTED_VERSION, 0, 0, 0, 0)

/** The client id keeps its int16 length in flexible versions too. */
const HEADER_LAYOUT = { version: 0, flexible: false }
const clientIdCodec = string.nullable().description.codec(HEADER_LAYOUT, true)

function readRequestHeader(reader: Reader): RequestHeader {
  const [apiKey, apiVersion, correlationId] = [reader.int16(), reader.int16(), reader.int32()]
  return { apiKey, apiVersion, correlationId, clientId: clientIdCodec.read(reader) }
}

const writer = new Writer(64 * 1024)

export function encodeRequest<Request>(
  api: Api<Request, unknown>,
  version: number,
  correlationId: number,
  clientId: string | null,
  request: Request,
): EncodedFrame {
  beginFrame()
  writer.int16(api.key)
  writer.int16(version)
  writer.int32(correlationId)
  clientIdCodec.write(writer, clientId)
  if (version >= api.flexibleFrom) writer.unsignedVarint(0)
  api.request(version).write(writer, request)
  return endFrame()
}

export function peekRequestHeader(frame: Buffer): RequestHeader {
  return readRequestHeader(new Reader(frame))
}

/** Buffers in the result are views of the frame. */
export function decodeRequest<Request>(api: ServedApi<Request, never>, frame: Buffer): Request {
  const reader = new Reader(frame)
  const { apiVersion } = readRequestHeader(reader)
  if (apiVersion >= api.flexibleFrom) reader.skipTaggedFields()
  const request = api.request(apiVersion).read(reader)
  if (reader.remaining > 0) throw reader.malformed(`${reader.remaining} bytes follow the request`)
  return request
}

/** A broker that refuses an ApiVersions version answers in version 0. */
export function encodeResponse<Response>(
  api: ServedApi<unknown, Response>,
  version: number,
  correlationId: number,
  response: Response,
): EncodedFrame {
  beginFrame()
  writer.int32(correlationId)
  if (responseHeaderHasTags(api, version)) writer.unsignedVarint(0)
  api.response(version).write(writer, response)
  return endFrame()
}

export function peekCorrelationId(frame: Buffer): number {
  return new Reader(frame).int32()
}

/** The largest reply to a request for which the API gave these `replyEntries`. */
export function maxReplyBytes(api: Api<never, unknown>, replyEntries: number): number {
  return Math.min(BASE_REPLY_BYTES + replyEntries * (api.replyEntryBytes ?? REPLY_ENTRY_BYTES), MAX_FRAME_BYTES)
}

/** Buffers in the result are views of the frame. Bytes after the last field are ignored, as Java ignores them. */
export function decodeResponse<Response>(
  api: Api<never, Response>,
  version: number,
  frame: Buffer,
  replyEntries = Infinity,
  request?: unknown,
): Response {
  const reader = new Reader(frame, BASE_REPLY_ENTRIES + replyEntries)
  reader.skip(4)
  if (responseHeaderHasTags(api, version)) reader.skipTaggedFields()
  const versionRefused =
    api.key === ApiVersions.key && reader.remaining >= 2 && frame.readInt16BE(4) === ErrorCode.UNSUPPORTED_VERSION
  if (!versionRefused) return api.response(version).read(reader, request)
  try {
    return api.response(0).read(reader)
  } catch {
    // librdkafka's mock cluster follows the error code with a layout of its own. The code alone is enough to ask again.
    return api.response(0).read(new Reader(BARE_VERSION_REFUSAL))
  }
}

/** ApiVersions is the exception because its reply must be readable before a version is agreed. */
function responseHeaderHasTags(api: { key: number; flexibleFrom: number }, version: number): boolean {
  return version >= api.flexibleFrom && api.key !== ApiVersions.key
}

function beginFrame(): void {
  // What is there was left by a message that could not be encoded.
  if (writer.sizeBytes > 0) writer.take()
  writer.int32(0)
}

function endFrame(): EncodedFrame {
  const { sizeBytes } = writer
  const chunks = writer.take()
  chunks[0].writeInt32BE(sizeBytes - LENGTH_BYTES, 0)
  return { chunks, sizeBytes }
}

/** Cuts a stream into frames. A frame that arrives in pieces is joined once, when the last piece is there. */
export class FrameSplitter {
  #chunks: Buffer[] = []
  /** How much of the first chunk has been consumed. */
  #offset = 0
  #bufferedBytes = 0

  constructor(public maxFrameBytes = MAX_FRAME_BYTES) {}

  /** More than 0 once `next` has returned null means that a frame has begun and not ended. */
  get bufferedBytes(): number {
    return this.#bufferedBytes
  }

  push(chunk: Buffer): void {
    if (chunk.length === 0) return
    this.#chunks.push(chunk)
    this.#bufferedBytes += chunk.length
  }

  /** The next whole frame, or null. It throws as soon as it sees an impossible length. */
  next(): Buffer | null {
    if (this.#bufferedBytes < LENGTH_BYTES) return null
    if (this.#chunks[0].length - this.#offset < LENGTH_BYTES) this.#join()
    const frameBytes = this.#chunks[0].readInt32BE(this.#offset)
    if (frameBytes < 0 || frameBytes > this.maxFrameBytes) {
      throw new MalformedMessageError(`a frame claims ${frameBytes} bytes, and the limit is ${this.maxFrameBytes}`)
    }
    const sizeBytes = LENGTH_BYTES + frameBytes
    if (this.#bufferedBytes < sizeBytes) return null
    if (this.#chunks[0].length - this.#offset < sizeBytes) this.#join()

    const frame = this.#chunks[0].subarray(this.#offset + LENGTH_BYTES, this.#offset + sizeBytes)
    this.#offset += sizeBytes
    this.#bufferedBytes -= sizeBytes
    if (this.#offset === this.#chunks[0].length) {
      this.#chunks.shift()
      this.#offset = 0
    }
    return frame
  }

  #join(): void {
    this.#chunks[0] = this.#chunks[0].subarray(this.#offset)
    this.#chunks = [Buffer.concat(this.#chunks, this.#bufferedBytes)]
    this.#offset = 0
  }
}
