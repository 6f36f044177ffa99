/** The built-in partitioners, and how the send path recognises one so as to ask its placement directly. */
import type { Partitioner } from '../../index.js'
import { toCallable } from './callable.js'
import { crc32, fnv1a, legacyMurmur2, murmur2, type KeyHash } from './hashes.js'
import type { BuiltInFactory } from './built-in.js'
import { ByKey, RoundRobin, Sticky } from './policies.js'

const factories = new WeakMap<object, BuiltInFactory>()

function builtIn(createBuiltIn: BuiltInFactory): () => Partitioner {
  return () => {
    const partitioner = toCallable(createBuiltIn)
    factories.set(partitioner, createBuiltIn)
    return partitioner
  }
}

const roundRobin: BuiltInFactory = (topic, options) => new RoundRobin(topic, options)
const sticky: BuiltInFactory = (topic, options) => new Sticky(topic, options)
const roundRobinUnlessSticky: BuiltInFactory = (topic, options) =>
  (options.keyless.stickyBytes === null ? roundRobin : sticky)(topic, options)

function byKey(hash: KeyHash, minKeyLength: number, keyless = roundRobinUnlessSticky): () => Partitioner {
  return builtIn((topic, options) => new ByKey(topic, hash, minKeyLength, keyless(topic, options)))
}

const DefaultPartitioner = byKey(murmur2, 0)

export const Partitioners = {
  DefaultPartitioner,
  LegacyPartitioner: byKey(legacyMurmur2, 0),
  JavaCompatiblePartitioner: DefaultPartitioner,
  StickyPartitioner: byKey(murmur2, 0, sticky),
  UniformStickyPartitioner: builtIn(sticky),
  RoundRobinPartitioner: builtIn(roundRobin),
  // librdkafka's `consistent_random` spreads empty keys as it does null ones.
  Crc32Partitioner: byKey(crc32, 1),
}

/** By the values of librdkafka's `partitioner`. Those without `_random` put all keyless records on one partition. */
export const LIBRDKAFKA_PARTITIONERS = {
  random: Partitioners.RoundRobinPartitioner,
  consistent: byKey(crc32, -1),
  consistent_random: Partitioners.Crc32Partitioner,
  murmur2: byKey(murmur2, -1),
  murmur2_random: DefaultPartitioner,
  fnv1a: byKey(fnv1a, -1),
  fnv1a_random: byKey(fnv1a, 0),
}

/** Null for any function that one of `Partitioners` did not return, a wrapper around one included. */
export function builtInOf(partitioner: Partitioner): BuiltInFactory | null {
  return factories.get(partitioner) ?? null
}
