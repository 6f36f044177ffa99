/** The service on `node:http`. Its last argument is JSON that names the producer; service.js describes the rest. */
import { once } from 'node:events'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { connect } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { readPool } from '../drivers/node/load.js'

const require = createRequire(import.meta.url)
const [addresses, topic, keysFile, valuesFile, json] = process.argv.slice(2)
const brokers = addresses.split(',')
const [keys, values] = [readPool(keysFile), readPool(valuesFile)]
const { checkout, options, isFrame } = JSON.parse(json)
let sentCount = 0

/** The kafkawire in `checkout`, or else KafkaJS, which makes one request for each call. */
async function openProducer() {
  const { Kafka, Partitioners, logLevel } = checkout
    ? createRequire(join(checkout, 'package.json'))('kafkawire')
    : require('kafkajs')
  const kafka = new Kafka({ brokers, logLevel: logLevel.WARN, connectionTimeout: 10_000 })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options })
  await producer.connect()
  return {
    send: (key, value) => producer.send({ topic, messages: [{ key, value }] }),
    requestCount: () => (checkout ? producer.metrics().producer['request-total'] : sentCount),
  }
}

/** The least that any producer must do: one write of a request that was encoded beforehand, and the wait for its reply. */
async function openFrameWriter() {
  const topicData = [{ topic, partitions: [{ partition: 0, messages: [{ key: keys[0], value: values[0] }] }] }]
  const request = require('kafkajs/src/protocol/requests/produce/v7/request')({ acks: -1, timeout: 30_000, topicData })
  const { buffer: frame } = await require('kafkajs/src/protocol/request')({
    request,
    correlationId: 1,
    clientId: 'frame',
  })

  const waiting = []
  let replyBytes = 0
  let unreadBytes = 0
  function callback(length, bytes) {
    // The same request always gets a reply of the same length.
    replyBytes ||= 4 + bytes.readInt32BE(0)
    for (unreadBytes += length; unreadBytes >= replyBytes; unreadBytes -= replyBytes) waiting.shift()()
  }
  const [host, port] = brokers[0].split(':')
  const socket = connect({ host, port, noDelay: true, onread: { buffer: Buffer.alloc(65_536), callback } })
  await once(socket, 'connect')
  function send() {
    socket.write(frame)
    return new Promise((resolve) => waiting.push(resolve))
  }
  return { send, requestCount: () => sentCount }
}

const { send, requestCount } = await (isFrame ? openFrameWriter() : openProducer())

// The callers keep their connections for the whole run. A failed send ends the process.
const server = createServer({ keepAliveTimeout: 0, headersTimeout: 0, requestTimeout: 0 }, async (request, reply) => {
  if (request.url === '/event') {
    const index = sentCount++
    await send(keys[index % keys.length], values[index % values.length])
  }
  reply.writeHead(204).end()
})
await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 1024 }), 'listening')

console.log(server.address().port)
createInterface({ input: process.stdin })
  .on('line', () => console.log(requestCount()))
  .on('close', () => process.exit())
