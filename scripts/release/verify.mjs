// `node scripts/release/verify.mjs <triple> [command...]`: installs the packed main package and one platform's in an
// empty folder, and runs the smoke test there. The command stands in for `node`: `bun`, or `docker run ... node`.
import { main } from '../lib/prepare.mjs'
import { smokeTest, withApplication } from './smoke-test.mjs'
import { manifest, tarballOf, targetOf } from './targets.mjs'

const [triple, ...command] = process.argv.slice(2)

await main(async () => {
  const { packageName, binary } = targetOf(triple)
  const hasCommand = command.length > 0
  // The command may run on another platform than npm does, and npm installs a foreign package only by force.
  const flags = ['--ignore-scripts', '--omit=optional', ...(hasCommand ? ['--force'] : [])]
  await withApplication([...flags, tarballOf(manifest.name), tarballOf(packageName)], async (application) => {
    console.log(await smokeTest(application, hasCommand ? command : undefined, binary))
  })
  return true
})
