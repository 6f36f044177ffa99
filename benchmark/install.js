/** Installs and builds the peers. Each function resolves to the peer's version, or throws why it cannot be had. */
import { execFile } from 'node:child_process'
import { readFileSync, readdirSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { kafkaClassPath, kafkaVersion } from '../tools/kafka/jars.mjs'
import { MissingPrerequisite, probe, requireJava, runQuietly } from '../tools/kafka/programs.mjs'
import { install } from '../scripts/lib/prepare.mjs'
import { BENCHMARK, CACHE } from './paths.js'

const CONFLUENT = '@confluentinc/kafka-javascript'

export const GO_DRIVER = join(CACHE, 'franz-go')
export const NULL_BROKER = join(CACHE, 'null-broker')
const JAVA_CLASSES = join(CACHE, 'java')

const versionAt = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version

/** With this process's Node first on the PATH, so that an addon is built for the Node that will load it. */
function npm(args, env = {}) {
  const PATH = dirname(process.execPath) + delimiter + process.env.PATH
  return runQuietly('npm', args, { cwd: BENCHMARK, env: { ...process.env, PATH, ...env } })
}

/** Imports a package in another process, as the code in `folder` would. */
async function checkLoads(name, folder) {
  const args = ['--input-type=module', '--eval', `await import('${name}')`]
  await promisify(execFile)(process.execPath, args, { cwd: folder }).catch(({ stderr }) => {
    throw new Error(`it does not load on Node ${process.version}: ${/^\w*Error.*/m.exec(stderr)?.[0] ?? stderr}`)
  })
}

async function load(name) {
  await checkLoads(name, BENCHMARK)
  return versionAt(join(BENCHMARK, 'node_modules', name))
}

export async function checkBuilt(checkout) {
  await checkLoads('kafkawire', checkout).catch((error) => {
    throw new Error(`${error.message}\nRun \`npm run build\` in ${checkout}`)
  })
  return versionAt(checkout)
}

export async function installNodePeer(name) {
  await install(BENCHMARK)
  return load(name)
}

export function installConfluent() {
  async function download() {
    console.error("Fetching Confluent's binary")
    await npm(['rebuild', CONFLUENT])
    return load(CONFLUENT)
  }
  async function compile() {
    console.error("Building Confluent's client from source against the system's libraries, which takes minutes")
    const prefix = join(dirname(process.execPath), '..')
    const env = { CKJS_LINKING: 'dynamic', npm_config_nodedir: prefix, CPATH: join(prefix, 'include') }
    await npm(['rebuild', CONFLUENT, '--build-from-source'], env).catch((error) => {
      throw new Error(`its build needs a C++ compiler and the headers of zstd, lz4, OpenSSL and zlib\n${error.message}`)
    })
    return load(CONFLUENT)
  }
  return installNodePeer(CONFLUENT).catch(download).catch(compile)
}

/** Only the producer's own jars, so that the JVM does not open the broker's as well. */
export async function javaClassPath() {
  const folder = dirname(await kafkaClassPath(kafkaVersion()))
  const jars = readdirSync(folder).filter((name) => /^(kafka-clients|slf4j|lz4|snappy|zstd)-/.test(name))
  return [JAVA_CLASSES, ...jars.map((name) => join(folder, name))].join(delimiter)
}

export async function installJava(classPath, source = join(BENCHMARK, 'drivers', 'java', 'Driver.java')) {
  requireJava('javac')
  await runQuietly('javac', ['-cp', classPath, '-d', JAVA_CLASSES, source])
  return `${kafkaVersion()} on Java ${/version "(.+?)"/.exec(probe('java -version'))[1]}`
}

export async function buildWithGo(program, source) {
  if (probe('go version') === null) {
    throw new MissingPrerequisite('Go is needed, and `go` is not on the PATH. Get it from https://go.dev/dl.')
  }
  await runQuietly('go', ['build', '-buildvcs=false', '-o', program, source], { cwd: BENCHMARK })
}

export const buildNullBroker = () => buildWithGo(NULL_BROKER, './null-broker')

export async function installFranzGo(program = GO_DRIVER, source = './drivers/go') {
  await buildWithGo(program, source)
  const build = probe(`go version -m "${program}"`)
  return `${/franz-go\tv(\S+)/.exec(build)[1]} on Go ${/: go(\S+)/.exec(build)[1]}`
}
