import test from 'ava'
import { typeErrors } from './application.js'
import { readPage } from './markdown.js'

const rows = Array.from(readPage('docs/configuration.md').matchAll(/^\| \**`(\w+)`\** +\| ([^|]+)\|/gm))

/** The options whose "Where" column has `place`, as an object literal. */
const listedFor = (place: string) =>
  JSON.stringify(Object.fromEntries(rows.filter(([, , where]) => where.includes(place)).map(([, name]) => [name, 0])))

test('the options table lists every option that the typings declare, and no other', async (t) => {
  // A missing name and a surplus one are both errors in a literal of these types.
  const program = `
    import type { CallOptions, KafkaConfig, WireProducerConfig } from 'kafkawire'
    const client: Record<keyof KafkaConfig, 0> = ${listedFor('client')}
    const producer: Record<keyof WireProducerConfig, 0> = ${listedFor('producer')}
    const call: Record<keyof CallOptions | 'encoded', 0> = ${listedFor('call')}`
  t.is(await typeErrors(t, { 'options.mts': program }), '')
})
