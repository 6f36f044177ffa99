/** One HTTP POST of a form. It uses Node's own client because `fetch` takes no TLS options. */
import type { Agent, IncomingMessage } from 'node:http'
import type { ConnectionOptions } from 'node:tls'

/** No token comes near this, and the other side may not be a token endpoint at all. */
const MAX_REPLY_BYTES = 1024 * 1024

export interface Reply {
  status: number
  body: string
}

interface Settings {
  authorization?: string
  ssl?: ConnectionOptions
  /** Without one the request goes through Node's global agent, and so through any proxy that is set there. */
  agent?: Agent
  signal: AbortSignal
}

export async function postForm(
  url: URL,
  form: Record<string, string>,
  { authorization, ssl, agent, signal }: Settings,
): Promise<Reply> {
  const { request } = (
    url.protocol === 'https:' ? require('node:https') : require('node:http')
  ) as typeof import('node:https')
  const headers = {
    ...(authorization && { authorization }),
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    // Requests are minutes apart, and a kept socket might be dead by the next.
    connection: 'close',
  }
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, { ...ssl, method: 'POST', headers, agent, signal }, resolve)
      .on('error', reject)
      .end(new URLSearchParams(form).toString())
  })

  const chunks: Buffer[] = []
  let sizeBytes = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    sizeBytes += chunk.length
    if (sizeBytes > MAX_REPLY_BYTES) throw new Error(`its reply is larger than ${MAX_REPLY_BYTES} bytes`)
    chunks.push(chunk)
  }
  return { status: response.statusCode!, body: Buffer.concat(chunks).toString() }
}
