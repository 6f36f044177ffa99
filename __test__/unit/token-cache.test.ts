// The token cache on a clock of the test's own. Its source takes 10 ms over a token that lives for 100 s.
import test from 'ava'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { TokenCache } from '../../src-ts/auth/token-cache.js'

function setUp(random = 0.5) {
  let nowMs = 0
  const timers = new Set<{ atMs: number; callback: () => void; isBackground?: boolean }>()
  function setTimer(delayMs, callback, isBackground = false) {
    const timer = { atMs: nowMs + delayMs, callback, isBackground }
    timers.add(timer)
    return () => void timers.delete(timer)
  }
  function stopwatch() {
    const startedAtMs = nowMs
    return () => nowMs - startedAtMs
  }

  const source = { state: 'up', askedAtMs: [], signals: [], issued: 0 }
  async function fetch(signal) {
    source.askedAtMs.push(nowMs)
    source.signals.push(signal)
    await new Promise((resolve) => source.state !== 'silent' && setTimer(10, resolve))
    if (source.state === 'down') throw new Error('The source is down')
    return { value: `token ${++source.issued}`, lifetimeMs: 100_000 }
  }
  const warnings = []
  const cache = new TokenCache(
    { name: 'The source', timeoutMs: 5000, fetch },
    { stopwatch, setTimer, random: () => random, warn: (message) => warnings.push(message) },
  )

  async function fireNext(untilMs = Infinity) {
    await nextTurn()
    const [next] = [...timers].toSorted((a, b) => a.atMs - b.atMs)
    if (next === undefined || next.atMs > untilMs) return false
    nowMs = Math.max(nowMs, next.atMs)
    timers.delete(next)
    next.callback()
    return true
  }
  async function advanceTo(atMs) {
    while (await fireNext(atMs));
    nowMs = atMs
  }
  /** One login: its token or its error, and how long it waited. */
  async function login() {
    const waitedMs = stopwatch()
    let result
    cache.get().then(
      (token) => (result = { token, waitedMs: waitedMs() }),
      (error) => (result = { error, waitedMs: waitedMs() }),
    )
    for (await nextTurn(); !result; await nextTurn()) if (!(await fireNext())) throw new Error('The login hangs')
    return result
  }
  /** As for a frozen process: time passes, and no timer has fired yet. */
  const thawAt = (atMs) => void (nowMs = atMs)
  return { cache, source, warnings, timers, advanceTo, login, thawAt, now: () => nowMs }
}

test('logins that come together share one fetch, and later ones need none', async (t) => {
  const { cache, source, advanceTo, login } = setUp()
  const together = Promise.all(Array.from({ length: 20 }, () => cache.get()))
  await advanceTo(60_000)
  t.deepEqual([...new Set(await together)], ['token 1'])
  t.deepEqual(await login(), { token: 'token 1', waitedMs: 0 })
  t.deepEqual(source.askedAtMs, [0])
})

test('a token is renewed in the background, at a random point from 70% to 80% of its life', async (t) => {
  for (const [random, atMs] of [
    [0, 70_010],
    [0.99, 79_910],
  ]) {
    const { source, advanceTo, login } = setUp(random)
    await login()
    await advanceTo(90_000)
    t.deepEqual(source.askedAtMs.map(Math.round), [0, atMs])
    t.deepEqual(await login(), { token: 'token 2', waitedMs: 0 })
  }
})

test('a cache that nobody uses holds no process open, and stops fetching', async (t) => {
  const { source, timers, advanceTo, login } = setUp()
  await login()
  t.deepEqual(
    [...timers].map(({ isBackground }) => isBackground),
    [true],
  )
  await advanceTo(1_000_000)
  t.is(source.askedAtMs.length, 2)
  t.is(timers.size, 0)
  t.like(await login(), { token: 'token 3' })
})

test('while the source is down the last valid token is given at once, with one warning', async (t) => {
  const { source, warnings, advanceTo, login } = setUp()
  await login()
  source.state = 'down'
  for (const atMs of [76_000, 85_000, 90_000]) {
    await advanceTo(atMs)
    t.deepEqual(await login(), { token: 'token 1', waitedMs: 0 })
  }
  t.deepEqual(warnings, ['kafkawire could not renew a token that expires in 24 s: The source is down'])
  await advanceTo(92_000)
  source.state = 'up'
  await advanceTo(98_000)
  t.deepEqual(await login(), { token: 'token 2', waitedMs: 0 })
})

test('an expired token is never given, and eager logins ask a failing source about once a second', async (t) => {
  const { source, advanceTo, login, now } = setUp()
  await login()
  source.state = 'down'
  await advanceTo(99_500)
  while (now() < 110_000) t.is((await login()).error?.message, 'The source is down')
  t.true(source.askedAtMs.filter((atMs) => atMs >= 100_000).length <= 11)
  source.state = 'up'
  t.like(await login(), { token: 'token 2' })
})

test('a fetch that is never answered is aborted, with an error that may be retried', async (t) => {
  const { source, login } = setUp()
  source.state = 'silent'
  const { error, waitedMs } = await login()
  t.like(error, { message: 'The source gave no token within 5000 ms', retriable: true })
  t.is(waitedMs, 5000)
  t.true(source.signals[0].aborted)
})

test('a silent source holds up a login for a second at most while the old token is valid', async (t) => {
  const { source, advanceTo, login } = setUp()
  await login()
  source.state = 'silent'
  await advanceTo(75_500)
  t.deepEqual(await login(), { token: 'token 1', waitedMs: 1000 })
})

test('a process that was frozen past the expiry gets a new token, from one fetch', async (t) => {
  const { source, login, thawAt } = setUp()
  await login()
  thawAt(500_000)
  t.like(await login(), { token: 'token 2' })
  t.deepEqual(source.askedAtMs, [0, 500_000])
})

test('a refused token is replaced once, however many connections report it and however late', async (t) => {
  const { cache, source, login } = setUp()
  await login()
  for (let connection = 0; connection < 25; connection++) {
    cache.refuse('token 1')
    t.like(await login(), { token: 'token 2' })
  }
  t.is(source.askedAtMs.length, 2)
})

test('while every token is refused the source is asked ever less often, until one has served', async (t) => {
  const { cache, source, advanceTo, login, now } = setUp()
  while (now() < 125_000) {
    cache.refuse((await login()).token)
    await advanceTo(now() + 100)
  }
  const seconds = source.askedAtMs.map((atMs) => Math.floor(atMs / 1000))
  t.deepEqual(seconds, [0, 0, 1, 3, 7, 15, 31, 61, 91, 121])
  await advanceTo(155_000)
  await login()
  await advanceTo(231_000)
  const { token } = await login()
  cache.refuse(token)
  t.not((await login()).token, token)
})

test('a refused token is tried again while the source has no other, with a warning', async (t) => {
  const { cache, source, warnings, login } = setUp()
  cache.refuse((await login()).token)
  source.state = 'down'
  t.like(await login(), { token: 'token 1' })
  t.regex(warnings.join(), /The source is down/)
  source.state = 'up'
  t.like(await login(), { token: 'token 2' })
})
