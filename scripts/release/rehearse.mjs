// `npm run release:rehearse`: builds and packs a release as far as a Linux x64 machine can, and runs the packed binaries
// against real Kafka on every platform that can run here. It publishes nothing.
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { MissingPrerequisite } from '../../tools/kafka/programs.mjs'
import { ROOT, install, main } from '../lib/prepare.mjs'
import { Outcomes } from './outcomes.mjs'
import { useCrossCompilers } from './toolbox.mjs'

await main(async () => {
  if (process.platform !== 'linux' || process.arch !== 'x64') throw new MissingPrerequisite('Rehearse on Linux x64.')
  await install(ROOT)
  const { buildBinary } = await import('./binary.mjs')
  const { runtimes } = await import('./runtimes.mjs')
  const { smokeTest, withApplication } = await import('./smoke-test.mjs')
  const { packAll } = await import('./tarballs.mjs')
  const { BINARIES, manifest, tarballOf, targetOf, targets } = await import('./targets.mjs')
  const { WINDOWS, buildStandIn } = await import('./windows-stand-in.mjs')

  await useCrossCompilers()
  const linux = targets.filter(({ platform }) => platform === 'linux')
  for (const target of linux) await buildBinary(target)

  const outcomes = new Outcomes()
  try {
    await buildStandIn()
    const packed = [...linux, WINDOWS]
    await packAll(packed)
    // Every platform's package goes into one application, by force, so that the loader has to choose among them.
    const tarballs = [manifest.name, ...packed.map(({ packageName }) => packageName)].map(tarballOf)
    await withApplication(['--ignore-scripts', '--omit=optional', '--force', ...tarballs], async (application) => {
      console.log(`Using ${application.kafka.description}`)
      for (const { triple, name, command } of runtimes) {
        const { binary } = targetOf(triple)
        await outcomes.attempt(`${triple}, ${name}`, async () => smokeTest(application, await command(), binary))
      }
    })
  } finally {
    // The stand-in has the real binary's name, and must never be taken for it.
    for (const file of [join(BINARIES, WINDOWS.binary), tarballOf(WINDOWS.packageName)]) rmSync(file, { force: true })
  }
  for (const { triple, runner } of targets.filter((target) => !linux.includes(target))) {
    outcomes.skip(triple, `not built or run, since it needs its own system. The Release workflow uses ${runner}`)
  }
  return outcomes.report()
})
