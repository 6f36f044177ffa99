// A call of several topics goes on as a whole, unless that would hold up other calls.
import { ALWAYS, label, MOMENT_MS, numbered, padded } from '../support/simulate.js'
import { test } from '../support/virtual-test.js'
import { MIB, warmedUp } from '../support/warmed-up.js'

const HOOKS = {
  'no hook': () => ({}),
  'a serializer': (seen) => ({ valueSerializer: (value) => (seen.push(value), value) }),
  'an async serializer': (seen) => ({ valueSerializer: async (value) => (seen.push(value), value) }),
  'a partitioner': (seen) => ({
    createPartitioner:
      () =>
      ({ message }) => (seen.push(message.value), message.partition),
  }),
}

/** A call for `place`, and then for orders[0]. */
const spanning = (place, name, signal?) => ({
  signal,
  topicMessages: [
    { topic: place.topic, messages: [{ partition: place.partition ?? 0, value: `${label(name)} there` }] },
    { topic: 'orders', messages: [{ partition: 0, value: name }] },
  ],
})
const MISSING = { topic: 'missing' }

for (const [hook, optionsOf] of Object.entries<any>(HOOKS)) {
  test(`calls that also name a missing topic delay no send to their other one, with ${hook}`, async (t) => {
    const seen = []
    const { cluster, producer, watch, all, send, resolvesPromptly, stored } = await warmedUp(t, optionsOf(seen))
    const calls = ['a', 'b'].map((name) => watch(producer.sendBatch(spanning(MISSING, name))))
    await resolvesPromptly(send('later'))
    t.deepEqual(stored(), ['first', 'a', 'b', 'later', 'first'])
    t.like(calls, [{ state: 'pending' }, { state: 'pending' }])

    cluster.createTopic('missing')
    await all(calls)
    t.like(await calls[1], [
      { topicName: 'missing', baseOffset: '1' },
      { topicName: 'orders', baseOffset: '2' },
    ])
    t.deepEqual(stored('missing'), ['a there', 'b there'])
    const eachOnce = hook === 'no hook' ? [] : ['a', 'a there', 'b', 'b there', 'later']
    t.deepEqual(seen.filter((value) => value !== 'first').sort(), eachOnce)
  })

  for (const [lack, place] of Object.entries({ topic: MISSING, partition: { topic: 'audit', partition: 7 } })) {
    test(`a call that others passed ends partial if its ${lack} stays missing, with ${hook}`, async (t) => {
      const { producer, watch, send, resolvesPromptly, failure, stored } = await warmedUp(t, optionsOf([]))
      const call = watch(producer.sendBatch(spanning(place, 'a')))
      await resolvesPromptly(send('later'))
      t.like(await failure(call), {
        outcome: 'partial',
        results: [
          { topic: place.topic, outcome: 'not-written' },
          { topic: 'orders', outcome: 'written', partition: 0, offset: '1' },
        ],
      })
      t.deepEqual(stored(), ['first', 'a', 'later', 'first'])
      t.is(producer.health().bufferedBytes, 0)
    })
  }
}

for (const count of [1, 3]) {
  test(`${count} calls that name a missing topic and hold no other up write nothing`, async (t) => {
    const { producer, watch, failure, stored } = await warmedUp(t)
    const calls = numbered(count).map((name) => watch(producer.sendBatch(spanning(MISSING, name))))
    for (const call of calls) t.like(await failure(call), { outcome: 'not-written' })
    t.deepEqual(stored(), ['first', 'first'])
  })
}

test('a send passes calls for a missing topic, though more of them have come behind it', async (t) => {
  const { producer, watch, send, resolvesPromptly } = await warmedUp(t)
  watch(producer.sendBatch(spanning(MISSING, 'a')))
  const between = send('between')
  watch(producer.sendBatch(spanning(MISSING, 'b')))
  await resolvesPromptly(between)
})

test('a call for a missing partition does not hold up a call for the same two topics', async (t) => {
  const { producer, watch, resolvesPromptly } = await warmedUp(t, { retry: { initialRetryTime: 3000 } })
  watch(producer.sendBatch(spanning({ topic: 'audit', partition: 7 }, 'a')))
  await resolvesPromptly(watch(producer.sendBatch(spanning({ topic: 'audit' }, 'b'))))
})

test('a call for a missing partition does not hold up a call for the same one topic', async (t) => {
  const { send, resolvesPromptly } = await warmedUp(t, { retry: { initialRetryTime: 3000 } })
  const waiting = send('a', { topic: 'audit', partition: 7 })
  await resolvesPromptly(send('b', { topic: 'audit' }))
  t.is(waiting.state, 'pending')
})

test('a call stays behind one for a new partition, when its new topic comes in the same reply', async (t) => {
  const { world, cluster, producer, watch, all, send, stored } = await warmedUp(t, { retry: { retries: 10 } })
  const added = { topic: 'audit', partition: 1 }
  const calls = [send('other', MISSING), send('older', added)]
  const topicMessages = [
    { topic: 'missing', messages: [{ value: 'beside' }] },
    { topic: 'audit', messages: [{ partition: 1, value: 'newer' }] },
  ]
  calls.push(watch(producer.sendBatch({ topicMessages })))
  await world.advance(0)
  cluster.createTopic('missing')
  cluster.addPartitions('audit', 2)
  await all(calls)
  t.deepEqual(stored('audit'), ['first', 'older', 'newer'])
})

test('records that go ahead give back the memory that they held while they waited', async (t) => {
  const { cluster, producer, watch, all, send, stored } = await warmedUp(t, { maxWaitingBytes: 4 * MIB })
  cluster.createTopic('fresh')
  cluster.intercept('Metadata', (exchange) => exchange.delay(800), ALWAYS)
  const names = numbered(35)
  const calls = names.map((name) => watch(producer.sendBatch(spanning({ topic: 'fresh' }, padded(name, 100_000)))))
  await all([...calls, send('later')])
  t.deepEqual(stored(), ['first', ...names, 'later', 'first'])
})

test('aborting a call that others have passed takes back the part that still waits', async (t) => {
  const { world, cluster, producer, watch, send, resolvesPromptly, failure, stored } = await warmedUp(t)
  const controller = new AbortController()
  const call = watch(producer.sendBatch(spanning(MISSING, 'a', controller.signal)))
  await resolvesPromptly(send('later'))
  controller.abort()
  t.like(await failure(call), { reason: 'aborted', outcome: 'partial', stage: 'metadata' })
  cluster.createTopic('missing')
  await world.advance(5000)
  t.deepEqual(stored('missing'), [])
})

test('a call whose ready topic finds no memory fails whole, and once', async (t) => {
  const { world, cluster, producer, watch, send, flood, failure, stored } = await warmedUp(t, { maxWaitingBytes: 0 })
  cluster.moveLeader('orders', 0, -1)
  await world.advance(MOMENT_MS)
  flood({}, 200_000)
  const call = watch(producer.sendBatch(spanning(MISSING, padded('a', 300_000))))
  send('later')
  t.like(await failure(call), { reason: 'buffer-full', outcome: 'not-written' })
  cluster.createTopic('missing')
  await world.advance(5000)
  t.deepEqual(stored('missing'), [])
})
