// Packs the built binaries and the main package into TARBALLS, and checks what each tarball holds.
import { execSync } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { publint } from 'publint'
import { formatMessage } from 'publint/utils'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { buildLookalike } from '../build-lookalike.mjs'
import { ROOT, heading } from '../lib/prepare.mjs'
import { mainManifest, platformManifest } from './manifests.mjs'
import { noticesFor } from './notices.mjs'
import { BINARIES, TARBALLS, manifest } from './targets.mjs'

/** Inside the checkout, so that the compiler finds node_modules. */
const STAGE = join(TARBALLS, '..', 'stage')

/** Throws unless `files` are exactly the `expected` ones. */
export function checkFileList(name, files, expected) {
  const problems = [
    ...expected.filter((file) => !files.includes(file)).map((file) => `lacks ${file}`),
    ...files.filter((file) => !expected.includes(file)).map((file) => `should not hold ${file}`),
  ]
  if (problems.length > 0) throw new Error(`The tarball of ${name} ${problems.join(', ')}.`)
}

function stage(manifest, copies) {
  const folder = join(STAGE, manifest.name)
  for (const path of ['LICENSE', ...copies]) cpSync(join(ROOT, path), join(folder, path), { recursive: true })
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`)
  return folder
}

async function pack(folder, expected) {
  const output = execSync(`npm pack --json --pack-destination "${TARBALLS}"`, { cwd: folder, encoding: 'utf8' })
  const [{ name, filename, files, size }] = Object.values(JSON.parse(output))
  const paths = files.map(({ path }) => path)
  checkFileList(name, paths, ['package.json', 'LICENSE', 'README.md', ...expected])
  const tarball = new Uint8Array(readFileSync(join(TARBALLS, filename))).buffer
  const { messages, pkg } = await publint({ pack: { tarball }, level: 'warning' })
  if (messages.length > 0) {
    throw new Error(`publint objects to ${name}:\n${messages.map((each) => formatMessage(each, pkg)).join('\n')}`)
  }
  console.log(`${filename}: ${files.length} files, ${Math.round(size / 1000)} kB`)
}

function packPlatform(target) {
  const manifest = platformManifest(target)
  const folder = stage(manifest, [])
  cpSync(join(BINARIES, target.binary), join(folder, target.binary))
  writeFileSync(join(folder, 'README.md'), `${manifest.description}. It is installed with that package.\n`)
  writeFileSync(join(folder, 'NOTICES.txt'), noticesFor(target))
  return pack(folder, [target.binary, 'NOTICES.txt'])
}

const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((file) => file.endsWith(ending))
    .map((file) => `${folder}/${file.replaceAll('\\', '/')}`)

/** Compiled afresh, so that nothing left over in the checkout's dist is published. */
async function packMain() {
  const pages = manifest.files.filter((file) => file.endsWith('.md'))
  const manual = [...pages, ...filesIn('docs', ''), ...filesIn('examples', '')]
  const sources = ['index.d.ts', 'types', 'src', 'src-ts', 'tsconfig.json']
  const folder = stage(mainManifest(), ['README.md', ...manual, ...sources])
  cpSync(join(BINARIES, 'binding.d.ts'), join(folder, 'native', 'binding.d.ts'))
  await runQuietly('npm', ['exec', '--no', '--', 'tsc', '--project', folder], { cwd: ROOT })
  const compiled = filesIn('src-ts', '.ts').map((file) => file.replace(/^src-ts(.*)ts$/, 'dist$1js'))
  const written = ['index.d.ts', ...filesIn('types', '.d.ts'), ...filesIn('src', '.js')]
  await pack(folder, [...manual, ...compiled, ...buildLookalike(folder), ...written])
}

export async function packAll(targets) {
  heading(`Packing into ${TARBALLS}`)
  for (const folder of [STAGE, TARBALLS]) rmSync(folder, { recursive: true, force: true })
  mkdirSync(TARBALLS, { recursive: true })
  for (const target of targets) await packPlatform(target)
  await packMain()
}
