// Made-up AWS credentials, and a check of an MSK token that follows AWS's description of Signature Version 4.
import { createHash, createHmac } from 'node:crypto'
import { Socket } from 'node:net'
import { devNull } from 'node:os'

export const KEYS = { accessKeyId: 'FAKEACCESSKEY', secretAccessKey: 'hunter2-not-a-real-key' }

/** With this, the SDK finds its keys at once and reads no file. Spread it over the real environment. */
export const AWS_ENVIRONMENT = {
  ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (name.startsWith('AWS_') ? [[name, '']] : []))),
  AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_EC2_METADATA_DISABLED: 'true',
}

/** From now on this process connects to 127.0.0.1 alone, whatever address the SDK may come up with. */
export function allowOnlyLoopback() {
  const { connect } = Socket.prototype
  Socket.prototype.connect = function (...args: any[]) {
    const { host } = args.flat()[0]
    if (host !== '127.0.0.1') throw new Error(`A test tried to connect to ${host}`)
    return connect.apply(this, args)
  }
}

const sha256 = (text: string) => createHash('sha256').update(text).digest('hex')

/** Who signed the token, and for where. Throws unless it was signed with the secret key of `KEYS`. */
export function verifyMskToken(token: string) {
  const { host, searchParams: query } = new URL(Buffer.from(token, 'base64url').toString())
  const [accessKeyId, ...scope] = query.get('X-Amz-Credential').split('/')
  const signedQuery = [...query]
    .filter(([name]) => name !== 'X-Amz-Signature' && name !== 'User-Agent')
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .toSorted()
  const request = ['GET', '/', signedQuery.join('&'), `host:${host}\n`, 'host', sha256('')].join('\n')
  const text = ['AWS4-HMAC-SHA256', query.get('X-Amz-Date'), scope.join('/'), sha256(request)].join('\n')
  const signature = [...scope, text].reduce(
    (key, part) => createHmac('sha256', key).update(part).digest(),
    Buffer.from(`AWS4${KEYS.secretAccessKey}`),
  )
  if (signature.toString('hex') !== query.get('X-Amz-Signature')) throw new Error('The signature does not match')
  if (!/^[1-9]\d*$/.test(query.get('X-Amz-Expires'))) throw new Error('X-Amz-Expires is not a whole number')
  if (query.get('Action') !== 'kafka-cluster:Connect') throw new Error('The token is for another action')
  return { accessKeyId, region: scope[1] }
}
