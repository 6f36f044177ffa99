// AWS's Security Token Service, and a container's credentials endpoint, on loopback. Both give the made-up secret key.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { KEYS } from './fake-aws.js'

export const SESSION_TOKEN = 'hunter2-session-token'

export async function startFakeSts() {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const sts = {
    origin: `http://127.0.0.1:${(server.address() as any).port}`,
    /** The form of each request to STS. */
    requests: [] as Record<string, string>[],
    lifeMs: 3_600_000,
    /** While set, STS answers with this status. */
    failure: 0,
    stop: () => void server.close().closeAllConnections(),
  }
  server.on('request', async (request, response) => {
    const keys = { SecretAccessKey: KEYS.secretAccessKey, Expiration: new Date(Date.now() + sts.lifeMs).toISOString() }
    if (request.url === '/container') {
      return response.end(JSON.stringify({ AccessKeyId: 'CONTAINERKEY', Token: SESSION_TOKEN, ...keys }))
    }
    const form = Object.fromEntries(new URLSearchParams((await request.toArray()).join('')))
    sts.requests.push(form)
    const tag = (name, content) => `<${name}>${content}</${name}>`
    if (sts.failure) {
      // As STS does for a wrong signature, it goes on to quote the request.
      const message = tag('Message', `Not now\n\nx-amz-security-token:${SESSION_TOKEN}`)
      return response.writeHead(sts.failure).end(tag('ErrorResponse', tag('Error', tag('Code', 'Refused') + message)))
    }
    const fields = Object.entries({ AccessKeyId: 'ROLEKEY', SessionToken: SESSION_TOKEN, ...keys })
    const credentials = tag('Credentials', fields.map(([name, value]) => tag(name, value)).join(''))
    response.end(tag(`${form.Action}Response`, tag(`${form.Action}Result`, credentials)))
  })
  return sts
}
