// producer.encode() and the option `encoded`: hooks run once, however long a record is kept in between.
import test from 'ava'
import { simulate } from '../support/simulate.js'

const interceptors = [{ onSend: (record) => ({ ...record, value: { ...record.value, card: 'masked' } }) }]
const payment = { topic: 'orders', key: 'k', value: { card: '4111' }, headers: { via: ['a', 'b'] }, timestamp: '1234' }

for (const [kind, valueSerializer] of Object.entries({
  synchronous: (value) => JSON.stringify(value),
  asynchronous: async (value) => JSON.stringify(value),
})) {
  test(`a record is encoded without a connection by a ${kind} serializer, and then stored as it is`, async (t) => {
    const { cluster, producer, run } = await simulate(t, { connected: false, interceptors, valueSerializer })
    const encoded = await producer.encode(payment)
    const [key, value] = [Buffer.from('k'), Buffer.from('{"card":"masked"}')]
    const headers = ['a', 'b'].map((text) => ['via', Buffer.from(text)])
    t.deepEqual(encoded, { topic: 'orders', key, value, headers, partition: null, timestamp: 1234 })

    await run(producer.connect())
    await run(producer.produce(encoded, { encoded: true }))
    await run(producer.send({ topic: 'orders', messages: [encoded], encoded: true }))
    t.like(
      cluster.records('orders'),
      [0, 1].map(() => ({ key, value, headers, timestamp: 1234 })),
    )
  })
}

test("a record's own field cannot turn the hooks off", async (t) => {
  const { producer, run, stored } = await simulate(t, {
    interceptors,
    valueSerializer: (value) => JSON.stringify(value),
  })
  await run(producer.produce({ ...payment, encoded: true }))
  t.deepEqual(stored(), ['{"card":"masked"}'])
})

test('encode() refuses what a send would', async (t) => {
  const { producer } = await simulate(t, { connected: false })
  for (const fields of [{ topic: '' }, { value: undefined }, { value: 7 }, { partition: -1 }, { timestamp: 'now' }])
    await t.throwsAsync(producer.encode({ topic: 'orders', value: 'a', ...fields }))
})

test("encode() rejects if the key's serializer does, whenever the value's answers", async (t) => {
  for (const [keyTicks, valueTicks] of [
    [0, 0],
    [0, 1],
    [1, 0],
    [2, 0],
  ]) {
    const after = async (ticks) => {
      for (let tick = 0; tick < ticks; tick++) await Promise.resolve()
    }
    const { producer, failure } = await simulate(t, {
      keySerializer: () =>
        after(keyTicks).then(() => {
          throw new Error('bad key')
        }),
      valueSerializer: (value) => after(valueTicks).then(() => value),
    })
    t.is((await failure(producer.encode({ topic: 'orders', key: 'k', value: 'v' }))).message, 'bad key')
  }
})
