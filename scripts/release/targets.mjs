// The targets of a release: `napi.targets` in package.json, with everything that follows from each triple.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { platformArchTriples } from '@napi-rs/triples'
import { ROOT } from '../lib/prepare.mjs'

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))

export const BINARIES = join(ROOT, 'target', 'npm', 'binaries')
export const TARBALLS = join(ROOT, 'target', 'npm', 'tarballs')

/** Where `npm pack` leaves a package of this release. */
export const tarballOf = (name) => join(TARBALLS, `${name.replace('@', '').replace('/', '-')}-${manifest.version}.tgz`)

/** GitHub's runners, so that each binary is tested on its own kind of machine. */
const RUNNERS = {
  linux: { x64: 'ubuntu-24.04', arm64: 'ubuntu-24.04-arm' },
  darwin: { x64: 'macos-15-intel', arm64: 'macos-15' },
  win32: { x64: 'windows-2025', arm64: 'windows-11-arm' },
}

const known = Object.values(platformArchTriples).flatMap((byArch) => Object.values(byArch).flat())

export function targetOf(triple) {
  const { platform, arch, abi, platformArchABI } = known.find((each) => each.triple === triple) ?? {}
  if (!manifest.napi.targets.includes(triple) || !platform) {
    throw new Error(`${triple} is not a target; use one of ${manifest.napi.targets.join(', ')}.`)
  }
  return {
    triple,
    platform,
    arch,
    libc: platform === 'linux' ? { gnu: 'glibc', musl: 'musl' }[abi] : undefined,
    // Scoped, since npm's spam filter refuses new unscoped names that end like `-win32-x64-msvc`.
    packageName: `@${manifest.name}/${platformArchABI}`,
    binary: `${manifest.napi.binaryName}.${platformArchABI}.node`,
    runner: RUNNERS[platform][arch],
  }
}

export const targets = manifest.napi.targets.map(targetOf)
