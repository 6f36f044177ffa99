// Windows x64 on a Linux machine. The released binary needs Microsoft's compiler, so the same source is built for
// `gnullvm` in its place and run under Wine. That tests our code on Windows' API, but not the binary that is released.
import { cpSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { ROOT, heading } from '../lib/prepare.mjs'
import { BINARIES, targetOf } from './targets.mjs'
import { TOOLBOX, fromCondaForge, kept, requireProgram } from './toolbox.mjs'

export const WINDOWS = targetOf('x86_64-pc-windows-msvc')
const STAND_IN_TRIPLE = 'x86_64-pc-windows-gnullvm'

/** Rust's standard library takes its random numbers from bcryptprimitives.dll, which Wine 8 lacks. */
const BCRYPT_PRIMITIVES = `
unsigned char SystemFunction036(void *bytes, unsigned long count);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
`

/** Leaves the stand-in in BINARIES, under the name of the real binary. */
export async function buildStandIn() {
  heading(`Building a stand-in for ${WINDOWS.binary}`)
  // napi's build script demands these two files, though the addon looks Node's functions up at run time.
  const libnode = join(TOOLBOX, 'libnode')
  mkdirSync(libnode, { recursive: true })
  writeFileSync(join(libnode, 'libnode.dll'), '')
  writeFileSync(join(libnode, 'node.lib'), '!<arch>\n')
  const args = ['zigbuild', '--release', '--locked', '--target', STAND_IN_TRIPLE, '-Zbuild-std=std,panic_unwind']
  const env = { ...process.env, LIBNODE_PATH: libnode, RUSTC_BOOTSTRAP: '1' }
  await runQuietly('cargo-zigbuild', args, { cwd: ROOT, env })
  const library = join(process.env.CARGO_TARGET_DIR, STAND_IN_TRIPLE, 'release', 'wire_core.dll')
  cpSync(library, join(BINARIES, WINDOWS.binary))
}

/** Resolves to the command that runs Windows' Node. */
export async function nodeUnderWine(version) {
  requireProgram('wine', 'apt install wine wine64')
  // Without the overrides, Wine offers to download a .NET runtime and a browser engine.
  const wine = (prefix) => [`WINEPREFIX=${prefix}`, 'WINEDEBUG=-all', 'WINEDLLOVERRIDES=mscoree,mshtml=', 'wine']
  const prefix = await kept('wine', BCRYPT_PRIMITIVES, async (folder) => {
    await runQuietly('env', [...wine(folder), 'winecfg', '-v', 'win10'])
    const cwd = join(folder, 'drive_c', 'windows', 'system32')
    writeFileSync(join(cwd, 'bcryptprimitives.c'), BCRYPT_PRIMITIVES)
    const flags = ['-target', 'x86_64-windows-gnu', '-shared', '-ladvapi32', '-o', 'bcryptprimitives.dll']
    await runQuietly('python3', ['-m', 'ziglang', 'cc', 'bcryptprimitives.c', ...flags], { cwd })
  })
  const node = await fromCondaForge(`node-${version}-windows`, [`nodejs=${version}`], 'win-64')
  return ['env', ...wine(prefix), join(node, 'node.exe')]
}
