// `npm run release:from-source`: installs the last commit outside the checkout in the two ways that need no registry,
// from a fresh clone's `npm pack` and from a git URL, and runs the smoke test on each.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { runQuietly } from '../../tools/kafka/programs.mjs'
import { ROOT, install, main } from '../lib/prepare.mjs'
import { Outcomes } from './outcomes.mjs'

await main(async () => {
  await install(ROOT)
  const { smokeTest, withApplication } = await import('./smoke-test.mjs')
  const { manifest } = await import('./targets.mjs')

  const outcomes = new Outcomes()
  const clone = mkdtempSync(join(tmpdir(), 'kafkawire-clone-'))
  try {
    await runQuietly('git', ['clone', ROOT, clone])
    await outcomes.attempt('The tarball of `npm pack`', async () => {
      await runQuietly('npm', ['pack'], { cwd: clone })
      return withApplication(['--ignore-scripts', join(clone, `${manifest.name}-${manifest.version}.tgz`)], smokeTest)
    })
    const url = `git+${pathToFileURL(clone)}`
    await outcomes.attempt('A git URL', () => withApplication(['--allow-git=root', url], smokeTest))
  } finally {
    rmSync(clone, { recursive: true, force: true })
  }
  return outcomes.report()
})
