/** Reads the text of a properties file into entries. An error gives a line's number and never its content. */
import { isUtf8 } from 'node:buffer'
import { refuse, type Dialect, type Entry } from './source.js'

/** Spring writes a map's key, and a list's index, in brackets. */
const ENTRY = /^([\w.-]+(?:\[[\w.-]+\])?)(?:\s*[=:]|\s|$)(.*)$/s
/** A line that reads as a setting of its own. A broker's `host:port` and a line of base64 do not. */
const SETTING = /^([\w-]+(\.[\w-]+)+|acks|retries|partitioner)(\s*=|\s*:(?!\d+\s*(,|\\|$))|\s+[^\s,\\])/i
/** Up to its semicolon, a JAAS value is made of options that read as settings. */
const OPEN_JAAS_VALUE = /^[\w.-]*jaas\.config\b(?!.*;\s*$)/is
/** A setting that must not get lost, found where a line break is missing before it. */
const RUN_IN =
  /security\.protocol[=:\s]+(?:sasl_|ssl)|(?:(?:ssl|sasl)\.[a-z.]{1,60}|enable\.idempotence|transactional\.id|partitioner[a-z.]{0,30}|interceptor\.classes|bootstrap\.servers|auto\.create\.topics)\s*=|acks\s*=\s*(?:all|-?[01])\b/i
/** In a comment, only a setting that touches the word before it has lost its line: others are examples. */
const RUN_INTO_COMMENT = /[a-z\d)]security\.protocol\s*=\s*(?:sasl_|ssl)/i
const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r', f: '\f' }

/** Windows tools save UTF-16 with a byte-order mark, and Java's own encoding for these files is Latin-1. */
export function decode(view: ArrayBufferView): string {
  const bytes = Buffer.from(view.buffer, view.byteOffset, view.byteLength)
  if (bytes.length % 2 === 0) {
    if (bytes[0] === 0xff && bytes[1] === 0xfe) return bytes.toString('utf16le')
    if (bytes[0] === 0xfe && bytes[1] === 0xff) return Buffer.from(bytes).swap16().toString('utf16le')
  }
  return bytes.toString(isUtf8(bytes) ? 'utf8' : 'latin1')
}

/** librdkafka's files have no escapes, so there a backslash that ends a word belongs to it. */
function continues(line: string, dialect: Dialect): boolean {
  if (dialect === 'librdkafka') return /[\s,=]\\$/.test(line)
  let backslashes = 0
  while (line[line.length - 1 - backslashes] === '\\') backslashes++
  return backslashes % 2 === 1
}

/** Trimming also takes away a byte-order mark. */
function linesOf(text: string): string[] {
  if (text.includes('\0')) refuse('the text has NUL characters. If the file is UTF-16, pass it as a Buffer')
  return text.split(/\r\n|\r|\n/).map((line) => line.trim())
}

function refuseRunIn(line: number): never {
  refuse(`line ${line} has another setting run into it, which would be lost. Start that on a line of its own`)
}

function* logicalLines(text: string, dialect: Dialect): Generator<{ content: string; line: number }> {
  const lines = linesOf(text)
  for (let index = 0; index < lines.length; index++) {
    const line = index + 1
    if (/^([#!]|$)/.test(lines[index])) {
      if (RUN_INTO_COMMENT.test(lines[index])) refuseRunIn(line)
      continue
    }
    let content = ''
    while (continues(lines[index] ?? '', dialect)) {
      content += lines[index++].slice(0, -1)
      // Java would silently lose the setting. If that is security.protocol, it would connect in plaintext.
      if (SETTING.test(lines[index] ?? '') && !OPEN_JAAS_VALUE.test(content)) {
        const advice = dialect === 'java' ? 'Remove the backslash, or write it as \\\\' : 'Remove the backslash'
        refuse(
          `line ${index} ends in a backslash, which makes the setting on line ${index + 1} part of its value. ${advice}`,
        )
      }
    }
    yield { content: content + (lines[index] ?? ''), line }
  }
}

/** For telling the dialect, so it applies neither dialect's rules for backslashes. */
export function keysIn(text: string): string[] {
  return linesOf(text)
    .filter((line, index, lines) => SETTING.test(line) || !lines[index - 1]?.endsWith('\\'))
    .flatMap((line) => ENTRY.exec(line)?.[1] ?? [])
}

function unescape(value: string, line: number): string {
  return value.replace(/\\(u[0-9a-fA-F]{4}|.)/gs, (_, escape: string) => {
    if (escape === 'u') refuse(`line ${line} has a \\u without four hex digits. Write a backslash as \\\\`)
    return escape.length > 1 ? String.fromCharCode(parseInt(escape.slice(1), 16)) : (ESCAPES[escape] ?? escape)
  })
}

export function parseText(text: string, dialect: Dialect): Entry[] {
  return Array.from(logicalLines(text, dialect), ({ content, line }) => {
    const [, key, value] = ENTRY.exec(content) ?? []
    // A lone word may be the tail of a secret, which must not come back as an ignored key.
    if (key === undefined || (key === content && !key.includes('.'))) {
      refuse(`line ${line} is not "key=value". A comment starts with #, and a value goes on only after a backslash`)
    }
    // A JAAS line's options read as settings, up to its semicolon.
    if (RUN_IN.test(/jaas\.config\]?$/i.test(key) ? (/;[^;"']*$/.exec(value)?.[0] ?? '') : value)) refuseRunIn(line)
    return { key, value: (dialect === 'java' ? unescape(value, line) : value).trim(), line }
  })
}
