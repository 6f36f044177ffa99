/** SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and the password's bytes without SASLprep. */
import { promisify } from 'node:util'
import { authenticationFailed, invalidLogin, labelled, type Mechanism } from './mechanism.js'

const MIN_ITERATIONS = 4096
/** Kafka allows 16384. Without a limit, the other side could occupy a thread for hours. */
const MAX_ITERATIONS = 100_000
const GS2_HEADER = 'n,,'

export function saslName(name: string): string {
  return name.replaceAll('=', '=3D').replaceAll(',', '=2C')
}

/** `fixedNonce` replaces the random one, to reproduce a published exchange. */
export function scram(hash: 'sha256' | 'sha512', fixedNonce?: string): Mechanism {
  const label = `SCRAM ${hash.toUpperCase()}`
  return async (credentials, exchange) => {
    const { username, password } = credentials
    if (typeof username !== 'string') throw invalidLogin(`SASL ${label} authentication`, credentials, 'username')
    if (typeof password !== 'string') throw invalidLogin(`SASL ${label} authentication`, credentials, 'password')
    const crypto = require('node:crypto') as typeof import('node:crypto')
    const hmac = (key: Buffer, text: string): Buffer => crypto.createHmac(hash, key).update(text).digest()
    const refuse = (reason: string): Error => authenticationFailed(label, reason, [password])
    const send = labelled(exchange, label, [password])
    const round = async (message: string): Promise<string> => {
      const reply = (await send(Buffer.from(message))).toString()
      if (reply.startsWith('e=')) throw refuse(reply.slice(2))
      return reply
    }

    const clientNonce = fixedNonce ?? crypto.randomBytes(24).toString('hex')
    // With this extension the broker looks the name up among its delegation tokens, and not its users (KIP-48).
    const extension = credentials.tokenAuth === true ? ',tokenauth=true' : ''
    const clientFirst = `n=${saslName(username)},r=${clientNonce}${extension}`
    const serverFirst = await round(GS2_HEADER + clientFirst)
    const [, nonce, salt, count] = /^r=([^,]+),s=([^,]+),i=(\d{1,10})(?:,|$)/.exec(serverFirst) ?? []
    if (!nonce) throw refuse("the broker's challenge is malformed")
    if (!nonce.startsWith(clientNonce)) throw refuse("the broker's nonce does not begin with the client's")
    const iterations = Number(count)
    if (iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS) {
      throw refuse(`the broker asks for ${iterations} iterations, outside ${MIN_ITERATIONS} to ${MAX_ITERATIONS}`)
    }

    const keyBytes = hash === 'sha256' ? 32 : 64
    const salted = await promisify(crypto.pbkdf2)(password, Buffer.from(salt, 'base64'), iterations, keyBytes, hash)
    const clientKey = hmac(salted, 'Client Key')
    const withoutProof = `c=${Buffer.from(GS2_HEADER).toString('base64')},r=${nonce}`
    const transcript = `${clientFirst},${serverFirst},${withoutProof}`
    const signature = hmac(crypto.createHash(hash).update(clientKey).digest(), transcript)
    const proof = Buffer.from(clientKey.map((byte, i) => byte ^ signature[i]))
    const serverFinal = await round(`${withoutProof},p=${proof.toString('base64')}`)

    const given = Buffer.from(/^v=([^,]*)/.exec(serverFinal)?.[1] ?? '', 'base64')
    const expected = hmac(hmac(salted, 'Server Key'), transcript)
    if (given.length !== expected.length || !crypto.timingSafeEqual(given, expected)) {
      throw refuse("the broker's signature is wrong, so it does not know the password")
    }
  }
}
