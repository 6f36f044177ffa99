/** Java's `sasl.jaas.config`: one login module and its options. */
import { Source, type Entry } from './source.js'

export const JAAS = 'sasl.jaas.config'
const HEAD = /^([\w.$]+)\s+(?:required|requisite|sufficient|optional)\b/i
const OPTION = /\s*([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([\w.$@+/-]+=*)(?=[\s;]|$))/gy
/** A quoted option, which may hold anything, or one of Java's two kinds of comment. `//` may be part of a bare value. */
const QUOTED_OR_COMMENT = /("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)|\/\*.*?(?:\*\/|$)|(?<![\w.$@+/=-])\/\/[^\r\n]*/gs
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }

export interface LoginModule {
  /** Without its package, which shaded clients rename. */
  name: string
  /** For errors, such as `username="..." password="..."`. */
  usualOptions: string
}

/** Java reads a quoted option with `StreamTokenizer`, whose escapes apply after the file's own. */
function unquote(quoted: string): string {
  return quoted.replace(/\\(?:([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))/g, (_, octal: string | undefined, other: string) =>
    octal === undefined ? (ESCAPES[other] ?? other) : String.fromCharCode(parseInt(octal, 8)),
  )
}

export function refuseForm(source: Source, { name, usualOptions }: LoginModule): never {
  const form = `<package>.${name} required${usualOptions && ` ${usualOptions}`};`
  return source.refuse(JAAS, `must read ${form} with a backslash ending each line but the last`)
}

/** Whether the line names this login module. It does not count as a reading of the line. */
export function namesModule(source: Source, name: string): boolean {
  return source.unused().some(({ key, value }) => key.toLowerCase() === JAAS && String(value).includes(`.${name}`))
}

/** Any other setting is refused for having a comment, so the line's are taken out before it is checked as they are. */
function withoutComments(source: Source): string {
  const entry = source.unused().findLast(({ key }) => key.toLowerCase() === JAAS)
  if (typeof entry?.value !== 'string') return source.required(JAAS)
  source.accept(JAAS)
  let endsInComment = false
  const blank = (match: string, quoted: string | undefined, at: number, whole: string): string => {
    endsInComment = quoted === undefined && at + match.length === whole.length && !/^\/\*.*\*\/$/s.test(match)
    return quoted ?? ' '
  }
  const value = entry.value.replace(QUOTED_OR_COMMENT, blank).trim()
  // Continued lines are one line, so a `//` in the first would silently take the options of the others with it.
  if (endsInComment && !value.endsWith(';')) {
    source.refuse(JAAS, 'has a comment that runs to the end of the setting and hides its semicolon. Use /* and */')
  }
  return new Source([{ ...entry, value }], source.dialect).required(JAAS)
}

/** Hands the options to `read` as settings of their own, and refuses the line if `read` leaves one unused. */
export function readJaas<T>(source: Source, module: LoginModule, read: (options: Source) => T): T {
  const line = withoutComments(source)
  const [head, className] = HEAD.exec(line) ?? refuseForm(source, module)
  if (!className.endsWith(`.${module.name}`)) source.refuse(JAAS, `must name ${module.name}, to match sasl.mechanism`)

  const entries: Entry[] = []
  let end = head.length
  for (const [whole, key, doubleQuoted, singleQuoted, bare] of line.slice(end).matchAll(OPTION)) {
    entries.push({ key, value: bare ?? unquote(doubleQuoted ?? singleQuoted), within: JAAS })
    end += whole.length
  }
  if (!/^\s*;?$/.test(line.slice(end))) refuseForm(source, module)

  const options = new Source(entries, 'java')
  const result = read(options)
  // `serviceName` is Kerberos's, and Java ignores it here too.
  options.accept('servicename')
  const [unused] = options.unused()
  if (unused === undefined) return result
  // A stray quote makes the tail of a password look like an option, so only a name of a known family is repeated.
  const name = /^(tokenauth$|aws[A-Z]|unsecuredLogin|(use|try)FirstPass$|(ssl|oauth)\.)/.test(unused.key)
    ? ` (${unused.key})`
    : ''
  return source.refuse(
    JAAS,
    `has an option that is not supported${name}: number ${entries.indexOf(unused) + 1} in the line`,
  )
}
