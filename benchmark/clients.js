/** The clients: which workloads each can run, how long it needs to warm up, and the command that starts its driver. */
import { join } from 'node:path'
import {
  GO_DRIVER,
  checkBuilt,
  installConfluent,
  installFranzGo,
  installJava,
  installNodePeer,
  javaClassPath,
} from './install.js'
import { BENCHMARK, ROOT } from './paths.js'
import { FEATURE_CLIENTS } from './workloads.js'

export const JVM_FLAGS = ['-XX:+UseParallelGC', '-Xmx1g', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn']
/** KafkaJS sets a negative timeout, which Node would report in the middle of the progress lines. */
export const QUIET_KAFKAJS = '--disable-warning=TimeoutNegativeWarning'

const NODE_DRIVER = join(BENCHMARK, 'drivers', 'node', 'main.js')

const hasNoFeature = ({ feature }) => !feature

/** The job as `name=value` arguments, for the drivers whose language has no JSON parser to hand. */
function jobArguments(job) {
  const headers = job.headers && Object.entries(job.headers).map((header) => header.join(':'))
  return Object.entries({ ...job, headers })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${value}`)
}

/** Every client by name, in the order of the tables' columns. A peer is tried at each of its `lingers` and `threads`. */
export function defineClients({ base, nodeFlags, producerOptions }) {
  const node = (settings, flags = []) => ({
    warmupSeconds: 2.5,
    command(job) {
      return [
        process.execPath,
        QUIET_KAFKAJS,
        ...flags,
        ...nodeFlags,
        NODE_DRIVER,
        JSON.stringify({ ...job, ...settings }),
      ]
    },
  })

  /** A checkout's clients: `send()` and `write()`. */
  function kafkawire(name, checkout, settings) {
    const variant = (label, supports, more) => {
      return {
        label,
        install: () => checkBuilt(checkout),
        isOurs: true,
        supports,
        ...more,
        ...node({ adapter: 'kafkaJsApi', checkout, ...settings, ...more }),
      }
    }
    const canWrite = ({ feature, rate, perCall, headers }) => !feature && rate === 0 && perCall === 1 && !headers
    return {
      [name]: variant(name, () => true),
      [`${name}-write`]: variant(`${name} write()`, canWrite, { api: 'write' }),
    }
  }

  // A binary that does not load must fail the run, not pass the portable core off as the native one.
  const ours = { producerOptions: { core: 'native', ...producerOptions } }

  function withFeature([name, { label, job }]) {
    const supports = ({ group }) => group === 'features'
    const client = { label, install: () => checkBuilt(ROOT), supports, storesNothing: job.adapter === 'spanAlone' }
    return [name, { ...client, ...node({ adapter: 'kafkaJsApi', checkout: ROOT, ...ours, ...job }) }]
  }

  let classPath
  return {
    ...kafkawire('kafkawire', ROOT, ours),
    ...Object.fromEntries(Object.entries(FEATURE_CLIENTS).map(withFeature)),
    'kafkawire-portable': {
      label: 'kafkawire portable',
      install: () => checkBuilt(ROOT),
      supports: (workload) => hasNoFeature(workload) && workload.compression !== 'lz4',
      ...node({ adapter: 'kafkaJsApi', checkout: ROOT, producerOptions: { core: 'portable', ...producerOptions } }, [
        '--no-addons',
      ]),
    },
    ...(base && kafkawire('base', base)),
    kafkajs: {
      label: 'KafkaJS',
      install: () => installNodePeer('kafkajs'),
      supports: ({ compression, feature }) =>
        ['none', 'gzip'].includes(compression) && [undefined, 'transaction', 'wrappedPartitioner'].includes(feature),
      ...node({ adapter: 'kafkaJsApi' }),
    },
    platformatic: {
      label: 'Platformatic',
      install: () => installNodePeer('@platformatic/kafka'),
      supports: hasNoFeature,
      ...node({ adapter: 'platformatic' }),
    },
    confluent: {
      label: 'Confluent',
      install: installConfluent,
      supports: hasNoFeature,
      lingers: [0, 5],
      ...node({ adapter: 'confluent' }),
    },
    java: {
      label: 'Java',
      install: async () => installJava((classPath = await javaClassPath())),
      supports: hasNoFeature,
      lingers: [0, 5],
      // At most: the warm-up ends as soon as the JIT compiler is done.
      warmupSeconds: 40,
      command: (job) => ['java', ...JVM_FLAGS, '-cp', classPath, 'Driver', ...jobArguments(job)],
    },
    'franz-go': {
      label: 'franz-go',
      install: installFranzGo,
      supports: hasNoFeature,
      lingers: [0, 5],
      // Where the broker shares few cores, handing each record from thread to thread can cost more than it gains.
      threads: [0, 1],
      warmupSeconds: 1.5,
      command: (job) => [GO_DRIVER, ...jobArguments(job)],
    },
  }
}
