// What a Linux x64 machine can run the packed binaries on. `command` resolves to the words that stand in for `node`,
// or throws a MissingPrerequisite.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { MissingPrerequisite } from '../../tools/kafka/programs.mjs'
import { TOOLBOX, fromCondaForge, fromDebian, fromNpm, requireProgram } from './toolbox.mjs'
import { WINDOWS, nodeUnderWine } from './windows-stand-in.mjs'

const X64 = 'x86_64-unknown-linux-gnu'

const node = async (version) => join(await fromCondaForge(`node-${version}`, [`nodejs=${version}`]), 'bin', 'node')

function qemu(cpu) {
  requireProgram(`qemu-${cpu}`, 'apt install qemu-user')
  return `qemu-${cpu}`
}

/** Neither Debian nor conda-forge builds Node for musl, so the maintainer supplies the file system that has one. */
function nodeOnMusl(arch, cpu) {
  const root = join(TOOLBOX, `musl-${arch}`)
  const program = join(root, 'usr', 'local', 'bin', 'node')
  if (!existsSync(program)) {
    throw new MissingPrerequisite(`there is no Node for musl: unpack the ${arch} image of node:alpine into ${root}`)
  }
  return [qemu(cpu), '-L', root, program]
}

export const runtimes = [
  ...[20, 22, 24, 26].map((version) => ({
    triple: X64,
    name: `Node ${version}`,
    command: async () => [await node(version)],
  })),
  {
    triple: X64,
    name: 'Bun',
    command: async () => [join(await fromNpm('bun', '@oven/bun-linux-x64', '1.5'), 'bin', 'bun')],
  },
  {
    triple: X64,
    name: 'Deno',
    async command() {
      const deno = join(await fromNpm('deno', '@deno/linux-x64-glibc', '2.9'), 'deno')
      return [deno, 'run', '--allow-ffi', '--allow-read', '--allow-env', '--allow-net']
    },
  },
  {
    triple: X64,
    name: 'Node under qemu, on a CPU without SSE 4.2',
    command: async () => [qemu('x86_64'), '-cpu', 'qemu64', await node(20)],
  },
  {
    triple: 'aarch64-unknown-linux-gnu',
    name: 'Node under qemu',
    async command() {
      const [emulator, root] = [qemu('aarch64'), await fromDebian('arm64', 'nodejs')]
      return [emulator, '-L', root, join(root, 'usr', 'bin', 'node')]
    },
  },
  { triple: 'x86_64-unknown-linux-musl', name: 'Node under qemu', command: async () => nodeOnMusl('x64', 'x86_64') },
  {
    triple: 'aarch64-unknown-linux-musl',
    name: 'Node under qemu',
    command: async () => nodeOnMusl('arm64', 'aarch64'),
  },
  { triple: WINDOWS.triple, name: 'a stand-in binary, on Node under Wine', command: () => nodeUnderWine(22) },
]
