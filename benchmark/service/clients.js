/** The producers that the service is run with. Those of one `server` share the figures of that server without Kafka. */
import { join } from 'node:path'
import { JVM_FLAGS, QUIET_KAFKAJS } from '../clients.js'
import { checkBuilt, installFranzGo, installJava, installNodePeer, javaClassPath } from '../install.js'
import { BENCHMARK, CACHE, ROOT } from '../paths.js'

const FOLDER = join(BENCHMARK, 'service')
const GO_SERVICE = join(CACHE, 'franz-go-service')
/** A thread that ends takes its CPU time out of the count. */
const KEEP_THREADS = '-XX:-UseDynamicNumberOfCompilerThreads'

/** Our own fixed settings, the best of which the default is measured against. */
export const FIXED = ['base', 'one-in-flight', 'linger-5']

export function defineClients({ base, nodeFlags, producerOptions }) {
  const node = (label, install, setting) => ({
    label,
    install,
    server: 'node',
    // V8 goes on compiling for some 30,000 requests, on threads that would count as the request's CPU.
    warmupSeconds: 6,
    command: (job) => [
      process.execPath,
      QUIET_KAFKAJS,
      ...nodeFlags,
      join(FOLDER, 'node.js'),
      ...job,
      JSON.stringify(setting),
    ],
  })
  const kafkawire = (label, checkout, options) =>
    node(label, () => checkBuilt(checkout), { checkout, options: { core: 'native', ...options } })
  const installKafkaJs = () => installNodePeer('kafkajs')

  let classPath
  const java = (label, setting) => ({
    label,
    install: async () => installJava((classPath = await javaClassPath()), join(FOLDER, 'Service.java')),
    server: 'java',
    warmupSeconds: 8,
    command: (job) => ['java', ...JVM_FLAGS, KEEP_THREADS, '-cp', classPath, 'Service', ...job, setting],
  })
  const franzGo = (label, setting) => ({
    label,
    install: () => installFranzGo(GO_SERVICE, './service/franz-go'),
    server: 'go',
    warmupSeconds: 0.5,
    command: (job) => [GO_SERVICE, ...job, setting],
  })

  return {
    kafkawire: kafkawire('kafkawire', ROOT, producerOptions),
    ...(base && { base: kafkawire('five in flight, unpaced', base) }),
    'one-in-flight': kafkawire('one in flight', ROOT, { maxInFlightRequests: 1 }),
    'linger-5': kafkawire('`lingerMs: 5`', ROOT, { lingerMs: 5 }),
    kafkajs: node('KafkaJS', installKafkaJs, {}),
    java: java('Java', 'defaults'),
    'java-0': java('Java, linger 0', 'linger-0'),
    'franz-go': franzGo('franz-go', 'defaults'),
    'franz-go-0': franzGo('franz-go, linger 0', 'linger-0'),
    frame: { ...node('a ready-made frame', installKafkaJs, { isFrame: true }), onlyIfNamed: true },
  }
}
