/** Turns certificates and keys, however they were saved, into the strict PEM that OpenSSL reads. */
import { createPrivateKey, X509Certificate } from 'node:crypto'
import { decode } from './text.js'

export type PemKind = 'CERTIFICATE' | 'PRIVATE KEY' | 'X509 CRL'

const BEGIN = /-----BEGIN ([A-Z\d ]+)-----/g
/** An encrypted key of the old kind has two lines of headers before its base64. */
const REST_OF_BLOCK = /(?:\s*(Proc-Type: \S+\s+DEK-Info: [\w,-]+)\s)?([\sA-Za-z\d+/=]+)-----END /y

/** OpenSSL skips an indented block without a word, and continued lines leave a block on one line. */
function blockAt(text: string, begin: RegExpExecArray): string {
  REST_OF_BLOCK.lastIndex = begin.index + begin[0].length
  const [, headers, base64] = REST_OF_BLOCK.exec(text) ?? []
  if (base64 === undefined) throw new Error('a PEM block that is cut short or has stray characters')
  const head = headers === undefined ? '' : `${headers.replace(/\s+DEK/, '\nDEK')}\n\n`
  return `${begin[0]}\n${head}${base64.replace(/\s/g, '').replace(/.{1,64}/g, '$&\n')}-----END ${begin[1]}-----\n`
}

function fromDer(bytes: Buffer, kind: PemKind): string {
  if (kind === 'CERTIFICATE') return new X509Certificate(bytes).toString()
  if (kind === 'X509 CRL') return `-----BEGIN X509 CRL-----${bytes.toString('base64')}-----END X509 CRL-----`
  const key = createPrivateKey({ key: bytes, format: 'der', type: 'pkcs8' })
  return key.export({ format: 'pem', type: 'pkcs8' }) as string
}

function textOf(content: Buffer | string, kind: PemKind): string {
  if (typeof content === 'string') return content
  const isDer = content[0] === 0x30 && content[1] >= 0x80
  try {
    return isDer ? fromDer(content, kind) : decode(content)
  } catch {
    throw new Error(`binary data that is not a ${kind.toLowerCase()}. If it is PKCS7 or encrypted, convert it to PEM`)
  }
}

/** Every block of that kind. An error's message says what the content has instead, and quotes none of it. */
export function toPem(content: Buffer | string, kind: PemKind): string {
  const text = textOf(content, kind)
  const begins = [...text.matchAll(BEGIN)] as RegExpExecArray[]
  const blocks = begins.filter(([, label]) => label.endsWith(kind)).map((begin) => blockAt(text, begin))
  if (blocks.length === 0) {
    const found = begins.length > 0 ? `, only a block of the kind ${begins[0][1]}` : ''
    throw new Error(`no ${kind.toLowerCase()} in PEM or DER form${found}`)
  }
  // Node drops a trusted certificate that it cannot parse, and all that follow.
  if (kind === 'CERTIFICATE') blocks.forEach(checkCertificate)
  return blocks.join('')
}

function checkCertificate(block: string, index: number): X509Certificate {
  try {
    return new X509Certificate(block)
  } catch {
    throw new Error(`a damaged certificate: number ${index + 1}`)
  }
}
