// Nothing that a caller passes, changes later or does from a hook harms another call, or loses its own record.
import { Serializers } from '../../src-ts/calls/built-in-serializers.js'
import { MOMENT_MS, numbered, padded, simulate } from '../support/simulate.js'
import { inBothVersions, transacting, TRANSACTION_VERSIONS } from '../support/transacting.js'
import { test } from '../support/virtual-test.js'

const bytesOf = (text) => new Uint8Array(Buffer.from(text))
const transfer = ({ buffer }) => structuredClone(buffer, { transfer: [buffer] })
const raise = () => {
  throw new Error('The getter broke')
}

/** The ways in which a call's records are kept for later. */
const SET_UPS = {
  'no hook': {},
  'a custom partitioner': { createPartitioner: () => () => 0 },
  'an interceptor': { interceptors: [{ onSend: (record) => record, onAcknowledgement() {} }] },
  'an asynchronous key serializer': { keySerializer: async () => 'key' },
  'a built-in serializer and a custom partitioner': {
    valueSerializer: Serializers.bytes,
    createPartitioner: () => () => 0,
  },
  'a full buffer and a custom partitioner': {
    bufferMemory: 10_000,
    fillerBytes: 9800,
    createPartitioner: () => () => 0,
  },
}

/** Sends a call between two good ones, which must be written whatever becomes of it. Gives its error, or null. */
async function betweenNeighbours(t, { fillerBytes = 10, ...options }, makeCall) {
  const simulation = await simulate(t, options)
  const { producer, run, all, watch, send, logs, stored } = simulation
  const before = send(bytesOf(padded('before', fillerBytes)))
  const call = watch(makeCall(producer))
  await all([before, send(bytesOf('after'))])
  const error = await run(
    call.then(
      () => null,
      (thrown) => thrown,
    ),
  )
  await run(send(bytesOf('later')))
  t.deepEqual(stored(), ['before', ...(error ? [] : ['mine']), 'after', 'later'])
  t.deepEqual(
    logs.filter((line) => /internal/i.test(line)),
    [],
  )
  if (error) t.is(error.outcome, 'not-written')
  return { ...simulation, error }
}

for (const [setUp, options] of Object.entries(SET_UPS)) {
  for (const [change, act] of Object.entries<any>({
    "transfers its value's ArrayBuffer": ({ message }) => transfer(message.value),
    "transfers a header's ArrayBuffer": ({ message }) => transfer(message.headers.trace),
    "shrinks its value's ArrayBuffer": ({ message }) => message.value.buffer.resize(0),
    'empties its array of messages': ({ messages }) => (messages.length = 0),
    'gives its message getters that throw': ({ message }) => {
      for (const field of ['key', 'value', 'headers', 'partition', 'timestamp'])
        Object.defineProperty(message, field, { get: raise })
    },
  })) {
    test(`with ${setUp}, a caller that ${change} after the call has its record stored as it was`, async (t) => {
      const { cluster, error } = await betweenNeighbours(t, options, (producer) => {
        const value = new Uint8Array(new (ArrayBuffer as any)(300, { maxByteLength: 300 }))
        value.set(bytesOf(padded('mine', 300)))
        const messages = [{ key: 'key', value, headers: { trace: bytesOf('abc') } }]
        const call = producer.send({ topic: 'orders', messages })
        act({ messages, message: messages[0] })
        return call
      })
      t.is(error, null)
      t.is(cluster.records('orders')[1].headers.join(), 'trace,abc')
    })
  }

  test(`with ${setUp}, a message that cannot be read fails only its own call`, async (t) => {
    const revoked = Proxy.revocable({}, {})
    revoked.revoke()
    for (const bad of [
      revoked.proxy,
      Object.defineProperty({}, 'value', { get: raise, enumerable: true }),
      { value: bytesOf('bad'), headers: Object.defineProperty({}, 'trace', { get: raise, enumerable: true }) },
      { value: bytesOf('bad'), headers: revoked.proxy },
      { value: bytesOf('bad'), timestamp: { valueOf: raise, toString: raise } },
    ]) {
      const messages = [{ value: bytesOf('mine') }, bad]
      const { error } = await betweenNeighbours(t, options, (producer) => producer.send({ topic: 'orders', messages }))
      t.true(error instanceof Error)
    }
  })

  test(`with ${setUp}, bytes that lie about their length harm no other call`, async (t) => {
    for (const length of [0, 2, 1_000_000, -1, Number.NaN]) {
      const { producer, run, all, watch, send, stored } = await simulate(t, { ...options, fillerBytes: undefined })
      const value = Object.defineProperties(bytesOf('mine'), {
        length: { value: length },
        byteLength: { value: length },
      })
      const before = send(bytesOf('before'))
      const call = watch(producer.send({ topic: 'audit', messages: [{ value }] }))
      await all([before, send(bytesOf('after')), call.catch(() => {})])
      await run(send(bytesOf('later')))
      t.deepEqual(stored(), ['before', 'after', 'later'], `length ${length}`)
    }
  })
}

test('a serializer whose result is transferred soon after it is handed over harms no other call', async (t) => {
  const valueSerializer = async (value) => {
    if (typeof value !== 'string') return value
    const result = bytesOf(value)
    setImmediate(() => transfer(result))
    return result
  }
  const options = { valueSerializer, bufferMemory: 10_000, fillerBytes: 9800, createPartitioner: () => () => 0 }
  await betweenNeighbours(t, options, (producer) => producer.produce({ topic: 'orders', value: padded('mine', 300) }))
})

test('a signal whose methods throw harms no other call', async (t) => {
  for (const method of ['addEventListener', 'removeEventListener']) {
    const signal = Object.assign(new AbortController().signal, { [method]: raise })
    await betweenNeighbours(t, {}, (producer) => producer.produce({ topic: 'orders', value: 'mine' }, { signal }))
  }
})

for (const [thrown, make] of Object.entries({
  'a frozen error': () => Object.freeze(new Error('No such schema')),
  'an error with getters that throw': () =>
    Object.defineProperty(new Error('No such schema'), 'outcome', { get: raise, set: raise, enumerable: true }),
  'an object that cannot be shown': () => Object.create(null),
})) {
  for (const hook of ['valueSerializer', 'partitioner']) {
    test(`a ${hook} that throws ${thrown} fails only its own call`, async (t) => {
      const check = (value) => {
        if (value === 'mine') throw make()
        return value
      }
      const options =
        hook === 'partitioner'
          ? {
              createPartitioner:
                () =>
                ({ message }) => (check(message.value), 0),
            }
          : { valueSerializer: check }
      const { error } = await betweenNeighbours(t, options, (producer) =>
        producer.produce({ topic: 'orders', value: 'mine' }),
      )
      t.not(error, null)
    })
  }
}

test('a getter that throws a revoked proxy harms no other call', async (t) => {
  const { proxy, revoke } = Proxy.revocable({}, {})
  revoke()
  const { producer, run, all, send, failure, stored } = await simulate(t)
  await run(send('first'))
  const message = {
    get value() {
      throw proxy
    },
  }
  await failure(producer.send({ topic: 'orders', messages: [message] }))
  t.like(await all([send('a'), send('b')]), [[{ baseOffset: '1' }], [{ baseOffset: '2' }]])
  t.deepEqual(stored(), ['first', 'a', 'b'])
})

test('a request whose getter throws makes its call reject, and not throw', async (t) => {
  const { producer, failure } = await simulate(t)
  const messages = [{ value: 'a' }]
  for (const [method, field, rest] of [
    ['send', 'topic', { messages }],
    ['send', 'messages', { topic: 'orders' }],
    ['send', 'signal', { topic: 'orders', messages }],
    ['sendBatch', 'topicMessages', {}],
    ['produce', 'topic', { value: 'a' }],
  ] as const) {
    const call = producer[method](Object.defineProperty(rest, field, { get: raise }))
    t.like(await failure(call), { message: 'The getter broke', outcome: 'not-written' }, `${field} of ${method}()`)
  }
})

/** Like a cached request to a schema registry that has timed out. A DOMException's getters read private state. */
function timedOutSerializer() {
  const error = new DOMException('The operation timed out', 'TimeoutError')
  return () => Promise.reject(error)
}

test('calls that fail with the same DOMException each get an error that can be read', async (t) => {
  const { send, failure } = await simulate(t, { valueSerializer: timedOutSerializer() })
  for (const call of [send('a'), send('b')])
    t.like(await failure(call), { name: 'TimeoutError', code: DOMException.TIMEOUT_ERR, outcome: 'not-written' })
})

test('writes without a callback that fail with the same DOMException keep no later call from its answer', async (t) => {
  const { world, producer, send, failure } = await simulate(t, { valueSerializer: timedOutSerializer() })
  for (const value of ['a', 'b']) producer.write({ topic: 'orders', value })
  await world.advance(1000)
  const later = send('c')
  await world.advance(1000)
  t.is(later.state, 'rejected')
  t.is((await failure(producer.flush())).failedCount, 2)
})

/** Writes at each level of an endless recursion, so that the stack runs out inside the producer. */
function overflowStack(t, producer, callback) {
  const dive = () => {
    producer.write({ topic: 'orders', value: 'deep' }, callback)
    dive()
  }
  t.throws(dive, { instanceOf: RangeError })
}

test("after a caller's stack overflow, every record that is acknowledged is in the log", async (t) => {
  // The batch is large enough to stay open, so that the record after the overflow joins those before it.
  const { world, producer, run, send, stored } = await simulate(t, { batchSize: 900_000 })
  await run(send('first'))
  const acknowledged = []
  const noting = (value) => (error, receipt) => error ?? acknowledged.push({ value, offset: receipt.offset })
  overflowStack(t, producer, noting('deep'))
  producer.write({ topic: 'orders', value: 'after' }, noting('after'))
  await world.advance(1000)
  const log = stored()
  t.deepEqual(
    acknowledged.filter(({ value, offset }) => log[offset] !== value),
    [],
  )
})

for (const [where, options] of Object.entries<any>({
  'a plain call': {},
  'a call with hooks': {
    interceptors: [{ onSend: (record) => record, onAcknowledgement() {} }],
    valueSerializer: (value) => value,
  },
})) {
  test(`after a stack overflow in ${where}, flush() resolves`, async (t) => {
    const { producer, run, send } = await simulate(t, options)
    await run(send('first'))
    for (let round = 0; round < 3; round++) overflowStack(t, producer, () => {})
    await run(producer.flush())
    t.is(producer.health().oldestRecordAgeMs, 0)
  })
}

test("after a caller's stack overflow, later sends are written", async (t) => {
  const { world, producer, run, all, send, stored } = await simulate(t)
  await run(send('first'))
  overflowStack(t, producer, () => {})
  await world.advance(1000)
  await all([send('a'), send('b')])
  t.deepEqual(
    stored().filter((value) => value !== 'deep'),
    ['first', 'a', 'b'],
  )
})

const HOOKS_THAT_RUN = {
  'an interceptor': (act) => ({ interceptors: [{ onSend: ({ value }) => void act(value) }] }),
  'a serializer': (act) => ({ valueSerializer: (value) => (act(value), value) }),
  'an asynchronous serializer': (act) => ({
    valueSerializer: async (value) => (act(value), await Promise.resolve(), value),
  }),
  'a partitioner': (act) => ({
    createPartitioner:
      () =>
      ({ message }) => (act(message.value), 0),
  }),
}

for (const [hook, optionsFor] of Object.entries(HOOKS_THAT_RUN)) {
  for (const [version, flavour] of TRANSACTION_VERSIONS) {
    test(`version ${version}: commit() from ${hook} waits for that record and includes it`, async (t) => {
      for (const earlier of [[], ['earlier']]) {
        let commit
        const options = optionsFor((value) => value === 'last' && (commit = via.commit().then(() => stored())))
        const { producer, via, run, send, stored } = await transacting(t, flavour, options)
        for (const value of earlier) await run(send(value, { via }))
        await run(send('last', { via }))
        t.deepEqual(await run(commit), [...earlier, 'last'])
        const next = await run(producer.transaction())
        await run(send('aborted', { via: next }))
        await run(next.abort())
        t.deepEqual(stored(), [...earlier, 'last'])
      }
    })

    test(`version ${version}: abort() from ${hook} keeps that record out of the next transaction`, async (t) => {
      let abort
      const options = optionsFor((value) => value === 'last' && (abort = via.abort()))
      const { via, run, send, stored, commitNext } = await transacting(t, flavour, options)
      await run(send('earlier', { via }))
      await run(send('last', { via }).catch(() => {}))
      await run(abort)
      await commitNext('next')
      t.deepEqual(stored(), ['next'])
    })
  }

  for (const method of ['flush', 'disconnect']) {
    test(`${method}() from ${hook} waits for that record`, async (t) => {
      let wait
      const options = optionsFor(() => (wait = producer[method]().then(() => stored())))
      const { producer, run, send, stored } = await simulate(t, { ...options, lingerMs: 1000 })
      await run(send('a'))
      t.deepEqual(await run(wait), ['a'])
    })
  }
}

inBothVersions(
  'commit() from a serializer that then throws commits nothing',
  async (t, { world, via, run, watch, send, failure, stored, commitNext }) => {
    await run(send('earlier', { via }))
    let commit
    await failure(send({ act: () => (commit = watch(via.commit())) }, { via }))
    t.is((await failure(commit)).outcome, 'not-written')
    await world.advance(MOMENT_MS)
    await commitNext('next')
    t.deepEqual(stored(), ['next'])
  },
  { valueSerializer: (value) => (value.act ? (value.act(), raise()) : value) },
)

test('with an interceptor, a call of 130,000 messages is written whole', async (t) => {
  let heard = 0
  const interceptors = [{ onSend: (record) => record, onAcknowledgement: () => void heard++ }]
  const { cluster, producer, run } = await simulate(t, { interceptors })
  await run(producer.send({ topic: 'orders', messages: numbered(130_000).map(() => ({ value: null })) }))
  t.deepEqual([cluster.partition('orders', 0).endOffset, heard], [130_000, 130_000])
})

test('a send whose signal is already aborted meets only its interceptors, and spoils its transaction', async (t) => {
  const ran = []
  const { producer, run, send, failure, stored } = await simulate(t, {
    transactionalId: 'checkout',
    valueSerializer: (value) => (ran.push('serializer'), value),
    createPartitioner: () => () => (ran.push('partitioner'), 0),
    interceptors: [
      { onSend: () => void ran.push('onSend'), onAcknowledgement: (error) => void ran.push(error?.reason) },
    ],
  })
  const via = await run(producer.transaction())
  await run(send('first', { via }))
  ran.length = 0
  t.is((await failure(send('a', { via, signal: AbortSignal.abort() }))).reason, 'aborted')
  t.deepEqual(ran, ['onSend', 'aborted'])
  t.is((await failure(via.commit())).reason, 'transaction-aborted')
  t.deepEqual(stored(), [])
})
