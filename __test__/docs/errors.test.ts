import test from 'ava'
import { typeErrors } from './application.js'
import { readPage } from './markdown.js'

const page = readPage('docs/errors.md')

/** The words in the table under this heading, as an object literal. A row counts only if it says what to do. */
function listedUnder(heading: string, text: string): string {
  const section = text.split(/^## /m).find((part) => part.startsWith(`${heading}\n`))
  const rows = Array.from(section.matchAll(/^\| `([a-z-]+)` +\| +\S[^|]*\| +\S[^|]*\|$/gm)).slice(1)
  return JSON.stringify(Object.fromEntries(rows.map(([, word]) => [word, 0])))
}

// A missing word and a surplus one are both errors in a literal of these types.
const programFor = (text: string) => `
  import type { FailureReason, MessageResult, SendFailure, SendStage } from 'kafkawire'
  const reasons: Record<FailureReason, 0> = ${listedUnder('Reason', text)}
  const stages: Record<SendStage, 0> = ${listedUnder('Stage', text)}
  const outcomes: Record<SendFailure['outcome'] | MessageResult['outcome'], 0> = ${listedUnder('Outcome', text)}`

test('the errors page explains every reason, stage and outcome that the typings declare, and no other', async (t) => {
  t.is(await typeErrors(t, { 'errors.mts': programFor(page) }), '')
})

test('a missing row and a surplus row are both noticed', async (t) => {
  const wrong = page.replace(/^\| `fenced`.*\n/m, '').replace('| `paced`', '| `raced`')
  const complaints = await typeErrors(t, { 'errors.mts': programFor(wrong) })
  t.regex(complaints, /fenced/)
  t.regex(complaints, /raced/)
})
