// Real Kafka for tests, scripts and benchmarks. Import this file from .ts or .mjs alike.
//
//   const kafka = await startKafka()
//   const topic = await createTopic(kafka, { partitions: 3, configs: { 'max.message.bytes': 10_000_000 } })
//   ... produce to kafka.brokers ...
//   const records = await readTopic(kafka, topic)
//   await kafka.stop()
//
// `startKafka()` gives the brokers in KAFKA_BROKERS (`npm test` shares one broker that way), else a container where a
// Docker engine answers, else Apache Kafka's jars on Java. KAFKA_RUNTIME=docker or =java settles that last choice.
// KAFKA_VERSION picks 4.4.0 (the default), 3.9.2, 2.8.2 or 2.1.0, which runs on the JDK 8 in JAVA8_HOME.
// No process or data folder outlives this process.
//
// Any of these options asks for a cluster of one's own, which always runs from the jars:
//   nodes       how many; their ids start at 1. Three or more get replication 3 and a minimum ISR of 2
//   properties  extra lines of server.properties, as an object
//   listeners   beside the plaintext one: { SECURE: 'SASL_SSL' }, or, to advertise another address,
//               { PROXIED: { protocol: 'PLAINTEXT', advertise: (nodeId) => '127.0.0.1:19092' } }
//   formatArgs  extra arguments of `kafka-storage format`, such as --add-scram (not on 2.x)
// These also pick the jars over a container, but give way to KAFKA_BROKERS:
//   logDir      the folder to make the data folder in, in place of the system's temporary one
//   jvmFlags    in place of the defaults, which favour a quick start over peak speed
//
// The result has `brokers` (addresses), `description` and `stop()`. From the jars it also has `listeners.NAME` (the
// bound addresses) and `nodes`, each with `id`, `address`, `kill()`, `restart()`, `pause()` and `resume()`,
// and `wipe({ newId })`, which starts them all again on empty disks (not on 2.x).
//
// The helpers take that result, or any `{ brokers }`; topics.mjs and java-client.mjs have the details.
//   createTopic(kafka, { name, partitions, replicationFactor, configs })  its name, made up unless given
//   deleteTopic(kafka, topic)
//   endOffsets(kafka, topic)                                  numbers, by partition
//   withAdmin(kafka, (admin) => ...)                          KafkaJS's admin client, for anything else
//   readTopic(kafka, topic, { isolation, atLeast, settled })  what Java's consumer reads
//   scanTopic(kafka, topic, options, onRecord)                the same, without holding the records
//   transactionStates(kafka)                                  such as 'Ongoing', one for each transactional id
//   javaPartitions(keys, partitionCount)                      where Java's producer would put each key
import { canUseContainer, startContainer } from './container.mjs'
import { startFromJars } from './jar-cluster.mjs'
import { kafkaVersion } from './jars.mjs'

export { javaPartitions, readTopic, scanTopic, transactionStates } from './java-client.mjs'
export { isOlderThan, kafkaVersion } from './jars.mjs'
export { MissingPrerequisite } from './programs.mjs'
export { createTopic, deleteTopic, endOffsets, uniqueName, withAdmin } from './topics.mjs'

export async function startKafka(options = {}) {
  const { nodes, properties, listeners, formatArgs, logDir, jvmFlags } = options
  const version = kafkaVersion()
  if (nodes || properties || listeners || formatArgs) return startFromJars(version, options)

  if (process.env.KAFKA_BROKERS) {
    const brokers = process.env.KAFKA_BROKERS.split(',').map((address) => address.trim())
    return { brokers, description: 'the cluster in KAFKA_BROKERS', stop: async () => {} }
  }
  if (!logDir && !jvmFlags && canUseContainer(version)) return startContainer(version)
  return startFromJars(version, options)
}
