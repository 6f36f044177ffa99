/**
 * KafkaJS's own codec registry, with our codecs where it has none. The delegated consumer reads through it; the
 * producer goes to it only for an entry that the application has replaced.
 */
import type * as declared from '../../index.js'
import { KafkaJSNonRetriableError, KafkaJSNotImplemented, messageOf } from '../common/errors.js'
import { compress, decompress } from '../addon/choose-core.js'

export interface Codec {
  compress(encoder: { buffer: Buffer }): Buffer | Promise<Buffer>
  decompress(bytes: Buffer): Buffer | Promise<Buffer>
}
type CodecFactory = () => Codec

export const { Types: CompressionTypes, Codecs: CompressionCodecs } =
  require('kafkajs-upstream/src/protocol/message/compression') as {
    Types: typeof declared.CompressionTypes
    Codecs: Record<number, CodecFactory | undefined>
  }

/** For one fetch of a consumer, and for one call of a built-in codec. */
export const MAX_DECOMPRESSED_BYTES = 256 * 1024 * 1024

/** The factories that the producer need not call, with the codec that each stands for. */
const builtIn = new Map<CodecFactory, number>()

async function decompressBuiltIn(type: number, bytes: Buffer, maxBytes: number): Promise<Buffer> {
  try {
    return await decompress(type, bytes, maxBytes)
  } catch (cause) {
    const name = Object.entries(CompressionTypes).find(([, value]) => value === type)?.[0] ?? `codec ${type}`
    // The consumer would fetch the same batch for ever after an error that did not say it was final.
    throw new KafkaJSNonRetriableError(
      `Cannot decompress a ${name} batch within the limit of ${MAX_DECOMPRESSED_BYTES} bytes: ${messageOf(cause)}`,
      { cause },
    )
  }
}

function builtInCodec(type: number): Codec {
  return {
    compress: (encoder) => compress(type, encoder.buffer),
    decompress: (bytes) => decompressBuiltIn(type, bytes, MAX_DECOMPRESSED_BYTES),
  }
}

function isPlaceholder(factory: CodecFactory | undefined): boolean {
  try {
    factory?.()
    return factory === undefined
  } catch (error) {
    return error instanceof KafkaJSNotImplemented
  }
}

// The application may share this registry through its own copy of KafkaJS, and may have filled it already.
for (const name of ['Snappy', 'LZ4', 'ZSTD'] as const) {
  const type = CompressionTypes[name]
  if (!isPlaceholder(CompressionCodecs[type])) continue
  const codec = builtInCodec(type)
  const factory = (): Codec => codec
  builtIn.set(factory, type)
  CompressionCodecs[type] = factory
}

/** The application's codec for one batch, or null if the core's own is to be used. */
export function userCodec(type: number): Codec | null {
  const factory = CompressionCodecs[type]
  if (!factory || builtIn.get(factory) === type) return null
  const codec = factory()
  if (type === CompressionTypes.GZIP && codec === require('kafkajs-upstream/src/protocol/message/compression/gzip')) {
    builtIn.set(factory, type)
    return null
  }
  return codec
}

/** An application's codec takes no limit, so its output can be longer than `maxBytes`. */
export async function decompressWithin(type: number, bytes: Buffer, maxBytes: number): Promise<Buffer> {
  const codec = userCodec(type)
  return codec === null ? decompressBuiltIn(type, bytes, maxBytes) : codec.decompress(bytes)
}
