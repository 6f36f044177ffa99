// An HTTP service that writes each order to Kafka, with a readiness probe, Prometheus metrics and a graceful shutdown.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Kafka } from 'kafkawire'
import { registerMetrics } from 'kafkawire/prometheus'
import { register } from 'prom-client'

const { KAFKA_BROKERS = 'localhost:9092', HOST = '127.0.0.1', PORT = '3000', SEND_TIMEOUT_MS = '5000' } = process.env
const MAX_ORDER_BYTES = 100_000

const producer = new Kafka({ clientId: 'order-service', brokers: KAFKA_BROKERS.split(',') }).producer()
registerMetrics(producer, { registry: register })

async function postOrder(request, id) {
  if (!(Number(request.headers['content-length']) <= MAX_ORDER_BYTES)) {
    return [413, JSON.stringify({ reason: `Give a Content-Length of at most ${MAX_ORDER_BYTES}` })]
  }
  const value = Buffer.concat(await request.toArray())
  try {
    // Without a deadline, a send waits out an outage for two minutes: longer than an HTTP client would.
    const timeoutMs = Number(SEND_TIMEOUT_MS)
    const { partition, offset } = await producer.produce({ topic: 'orders', key: id, value }, { timeoutMs })
    return [201, JSON.stringify({ partition, offset })]
  } catch (error) {
    // 'not-written' is safe to send again. After 'unknown', a second try may store the order twice.
    return [503, JSON.stringify({ outcome: error.outcome, reason: error.reason })]
  }
}

function readiness() {
  const { status, reasons } = producer.health()
  // A degraded producer still delivers, as during a failover.
  return [status === 'ok' || status === 'degraded' ? 200 : 503, JSON.stringify({ status, reasons })]
}

async function route(request) {
  const id = /^\/orders\/([\w-]+)$/.exec(request.url)?.[1]
  if (request.method === 'POST' && id) return postOrder(request, id)
  if (request.url === '/ready') return readiness()
  if (request.url === '/metrics') return [200, await register.metrics(), register.contentType]
  return [404, JSON.stringify({ reason: 'not-found' })]
}

const server = createServer(async (request, response) => {
  try {
    const [status, body, type = 'application/json'] = await route(request)
    // A connection that was kept alive would hold up the shutdown.
    if (!server.listening) response.setHeader('connection', 'close')
    response.writeHead(status, { 'content-type': type }).end(body)
  } catch (error) {
    response.destroy(error) // The client left in mid-request.
  }
})

await producer.connect()
await once(server.listen(Number(PORT), HOST), 'listening')
console.log(`Listening on http://${HOST}:${server.address().port}`)

await Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')])
// In this order: take no new request, answer those in progress, then let the producer go.
await once(server.close(), 'close')
await producer.disconnect({ timeoutMs: 10_000 })
