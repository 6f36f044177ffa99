// `node scripts/release/pack.mjs [triple...]`: packs the main package and these targets, by default all, from the
// binaries in target/npm/binaries.
import { packAll } from './tarballs.mjs'
import { targetOf, targets } from './targets.mjs'

const triples = process.argv.slice(2)

await packAll(triples.length > 0 ? triples.map(targetOf) : targets)
