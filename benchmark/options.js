/** The command line, checked. README.md explains each flag. */
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { MissingPrerequisite } from '../tools/kafka/programs.mjs'

const text = { type: 'string' }
const toggle = { type: 'boolean' }

/** With any of these the run is no longer the published one. */
const FILTERS = {
  workloads: text,
  clients: text,
  broker: text,
  rounds: text,
  seconds: text,
  warmup: text,
  linger: text,
  commit: text,
  link: text,
  options: text,
  'node-flag': { ...text, multiple: true },
}

export class UsageError extends Error {}

/** A mistake in the flags and a missing program need no stack trace. */
export async function runCommand(command) {
  try {
    await command()
  } catch (error) {
    console.error(error instanceof UsageError || error instanceof MissingPrerequisite ? error.message : error)
    process.exit(1)
  }
}

/** Throws unless every name is known. */
export function checkNames(flag, names, known) {
  const unknown = names?.find((name) => !known.includes(name))
  if (unknown !== undefined) throw new UsageError(`--${flag} has "${unknown}"; choose from ${known.join(', ')}.`)
}

const BENCHMARK_FLAGS = {
  ...FILTERS,
  base: text,
  out: text,
  resume: toggle,
  render: text,
  serve: toggle,
  'skip-build': toggle,
  help: toggle,
}
const FLAGS = { ...BENCHMARK_FLAGS, probes: text, settings: text }

function parse(args, options) {
  try {
    return parseArgs({ args, options }).values
  } catch (error) {
    throw new UsageError(`${error.message}\n--help lists the flags.`)
  }
}

function parseObject(json) {
  try {
    const value = JSON.parse(json)
    if (value?.constructor === Object) return value
  } catch {
    // Reported below, like any other text that is not an object.
  }
  throw new UsageError(`--options takes a JSON object, such as '{"lingerMs":5}', not ${json}.`)
}

/** `names` are the flags that the command takes. */
export function readOptions(args, names = Object.keys(BENCHMARK_FLAGS)) {
  const flags = parse(args, Object.fromEntries(names.map((name) => [name, FLAGS[name]])))
  checkNames('broker', flags.broker === undefined ? [] : [flags.broker], ['kafka', 'null'])
  if ((flags.commit ?? flags.link) !== undefined && flags.broker !== 'null') {
    throw new UsageError('--commit and --link need --broker null.')
  }
  function number(flag, what, isValid) {
    if (flags[flag] === undefined) return undefined
    const value = Number(flags[flag])
    if (Number.isFinite(value) && isValid(value)) return value
    throw new UsageError(`--${flag} takes ${what}, not "${flags[flag]}".`)
  }
  const duration = (flag) => number(flag, 'seconds above 0', (value) => value > 0)
  const count = (flag, least) =>
    number(flag, `a whole number from ${least}`, (value) => Number.isInteger(value) && value >= least)
  // npm runs a script from the package's folder, wherever it was typed.
  const path = (flag) => flags[flag] && resolve(process.env.INIT_CWD ?? '', flags[flag])

  const isFiltered = Object.keys(FILTERS).some((flag) => flag in flags)

  return {
    isFiltered,
    /** What a reader would type to measure the same, without the flags that name this machine's folders. */
    command(program) {
      const given = [...Object.keys(FILTERS), 'settings'].filter((flag) => flag in flags)
      const words = given.flatMap((flag) => [flags[flag]].flat().map((value) => `--${flag}=${value}`))
      return [program, ...(words.length > 0 ? ['--', ...words] : [])].join(' ')
    },
    workloads: flags.workloads?.split(','),
    clients: flags.clients?.split(','),
    probes: flags.probes?.split(','),
    settings: flags.settings?.split(','),
    broker: flags.broker,
    delays: { commitMs: count('commit', 0) ?? 0, linkMs: count('link', 0) ?? 0 },
    rounds: count('rounds', 1) ?? 3,
    seconds: duration('seconds') ?? 1,
    warmupSeconds: duration('warmup'),
    lingerMs: count('linger', 0),
    base: path('base'),
    producerOptions: flags.options === undefined ? undefined : parseObject(flags.options),
    nodeFlags: flags['node-flag'] ?? [],
    out: path('out'),
    resume: flags.resume,
    render: path('render'),
    serve: flags.serve,
    skipBuild: flags['skip-build'],
    help: flags.help,
  }
}
