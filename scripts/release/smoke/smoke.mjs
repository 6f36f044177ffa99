// `smoke.mjs <package> <brokers> <topic> [binary]`: produces with every codec through `require`, `import` and a worker
// thread, while other workers are terminated in mid-send. It fails if the loader chose another file than `binary`. Copy
// this folder to where the package is installed.
import { once } from 'node:events'
import { createRequire } from 'node:module'
import { basename } from 'node:path'
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads'
import { CODECS, callsOf } from './records.mjs'

const { role, args } = isMainThread ? { role: 'main', args: process.argv.slice(2) } : workerData
const [packageName, brokers, topic, expectedBinary] = args
const require = createRequire(import.meta.url)

async function connect({ Kafka, CompressionTypes, Partitioners }) {
  // An emulated CPU is slow to connect.
  const kafka = new Kafka({ brokers: brokers.split(','), connectionTimeout: 30_000 })
  const producer = kafka.producer({ core: 'native', createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  const send = (codec, messages) => producer.send({ topic, compression: CompressionTypes[codec], messages })
  return { producer, send }
}

async function produce(sender, library) {
  const { producer, send } = await connect(library)
  for (const codec of CODECS) for (const messages of callsOf(sender, codec)) await send(codec, messages)
  await producer.disconnect()
}

/** Keeps a large send open for each codec, and reports once one has been acknowledged. */
async function produceForever(library) {
  const { send } = await connect(library)
  const value = Array.from({ length: 30_000 }, (_, index) => index ** 2).join()
  await Promise.all(
    CODECS.map(async (codec) => {
      for (;;) {
        await send(codec, [{ partition: 1, value }])
        parentPort.postMessage('sending')
      }
    }),
  )
}

/** Starts a worker, and resolves to it at its first message. */
async function hearFrom(workerRole) {
  const worker = new Worker(new URL(import.meta.url), { workerData: { role: workerRole, args } })
  await once(worker, 'message')
  return worker
}

const terminateInMidSend = async () => (await hearFrom('doomed')).terminate()

if (role === 'doomed') await produceForever(await import(packageName))
if (role === 'worker') {
  await produce('worker', await import(packageName))
  parentPort.postMessage('done')
}
if (role === 'main') {
  // First while no other thread has the addon, since the runtime may then unload it.
  await terminateInMidSend()
  await Promise.all([
    produce('require', require(packageName)),
    import(packageName).then((library) => produce('import', library)),
    hearFrom('worker'),
    terminateInMidSend(),
  ])
  const binary = basename(Object.keys(require.cache).find((path) => path.endsWith('.node')))
  if (expectedBinary && binary !== expectedBinary) throw new Error(`The loader chose ${binary}, not ${expectedBinary}.`)
  const runtime = ['bun', 'deno', 'node'].find((name) => process.versions[name])
  console.log(`${runtime} ${process.versions[runtime]} loaded ${binary}`)
}
