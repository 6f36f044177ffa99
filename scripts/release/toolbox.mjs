// The programs that a rehearsal builds and runs with. Each is fetched once, from conda-forge, Debian or its makers' own
// package, into a folder outside the checkout that also keeps cargo's builds.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { MissingPrerequisite, probe, runQuietly } from '../../tools/kafka/programs.mjs'

export const TOOLBOX = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'kafkawire-rehearsal')

/** conda-forge's compiler, source and arm64 library must be of one version. */
const RUST_VERSION = '1.94.0'
const ZIG_REQUIREMENTS = fileURLToPath(new URL('requirements.txt', import.meta.url))

export function requireProgram(program, remedy) {
  if (probe(`command -v ${program}`) === null) throw new MissingPrerequisite(`${program} is not on the PATH: ${remedy}`)
}

/** Resolves to the folder `name`, which `fill` makes anew unless it has once finished with the same `recipe`. */
export async function kept(name, recipe, fill) {
  const folder = join(TOOLBOX, name)
  const receipt = `${folder}.done`
  if (existsSync(folder) && existsSync(receipt) && readFileSync(receipt, 'utf8') === recipe) return folder
  console.log(`Setting up ${folder}`)
  mkdirSync(TOOLBOX, { recursive: true })
  for (const path of [receipt, folder]) rmSync(path, { recursive: true, force: true })
  await fill(folder)
  writeFileSync(receipt, recipe)
  return folder
}

export const fromCondaForge = (name, specs, platform = 'linux-64') =>
  kept(name, specs.join(), (folder) => {
    requireProgram('micromamba', 'see https://mamba.readthedocs.io')
    const source = ['--override-channels', '--channel', 'conda-forge', '--platform', platform]
    return runQuietly('micromamba', ['create', '--yes', '--prefix', folder, ...source, ...specs])
  })

/** Resolves to the package's own folder. */
export async function fromNpm(name, packageName, version) {
  const spec = `${packageName}@${version}`
  const install = (folder) => runQuietly('npm', ['install', '--prefix', folder, '--ignore-scripts', '--no-audit', spec])
  return join(await kept(name, spec, install), 'node_modules', packageName)
}

/** A Debian 13 file system for another CPU. The packages are only unpacked, so none of their scripts run. */
export const fromDebian = (architecture, packageName) =>
  kept(`debian-${architecture}`, packageName, async (folder) => {
    requireProgram('mmdebstrap', 'apt install mmdebstrap')
    const flags = ['--variant=extract', `--arch=${architecture}`, `--include=${packageName}`]
    await runQuietly('mmdebstrap', [...flags, 'trixie', folder])
    symlinkSync('usr/lib', join(folder, 'lib'))
  })

/** Makes this process build with a Rust and a Zig that reach every target, so that no rustup is needed. */
export async function useCrossCompilers() {
  const specs = ['rust', 'rust-src', 'rust-std-aarch64-unknown-linux-gnu'].map((name) => `${name}=${RUST_VERSION}`)
  const rust = await fromCondaForge('rust', specs)
  const zig = await kept('zig', readFileSync(ZIG_REQUIREMENTS, 'utf8'), async (folder) => {
    requireProgram('python3', 'apt install python3-venv')
    await runQuietly('python3', ['-m', 'venv', folder])
    await runQuietly(join(folder, 'bin', 'pip'), ['install', '--requirement', ZIG_REQUIREMENTS])
  })
  process.env.PATH = [join(rust, 'bin'), join(zig, 'bin'), process.env.PATH].join(delimiter)
  process.env.CARGO_TARGET_DIR = join(TOOLBOX, 'target')
}
