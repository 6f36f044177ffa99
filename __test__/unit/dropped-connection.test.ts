// What the network does once it is told that a caller has given up.
import test from 'ava'
import { produce, scriptedNetwork, send } from '../support/wire/scripted-network.js'

/** A connection with a Produce request in flight, whose caller has given up after 5 s. */
async function givenUp(world = scriptedNetwork(), { socket, channel } = world.connect()) {
  const call = produce(channel)
  await world.advance(5000)
  world.network.callerGaveUp(1)
  return { world, socket, channel, call }
}

test('a connection that stays silent takes no more requests, and is replaced after 250 ms', async (t) => {
  const { world, socket, call } = await givenUp()
  t.deepEqual([world.network.channelTo(1), world.poll()], [null, 5250])
  await world.advance(250)
  t.true(socket.destroyed)
  t.like(call.errors, [{ name: 'KafkaJSRequestTimeoutError', retriable: true }])
  t.like(world.network.brokerStates(), [{ state: 'idle' }])
  t.truthy(world.connect().channel)
  t.like(world.logs, [{ label: 'WARN' }])
})

test('time in which the process was frozen counts', async (t) => {
  const { world, socket } = await givenUp()
  world.frozenMs = 30_000
  world.poll()
  t.true(socket.destroyed)
})

test('one byte of a reply clears the doubt', async (t) => {
  const { world, socket, channel } = await givenUp()
  socket.emit('data', Buffer.of(0))
  await world.advance(10_000)
  t.is(world.network.channelTo(1), channel)
})

test('a broker gets twice as long as its last Produce request took', async (t) => {
  const world = scriptedNetwork()
  const link = world.connect()
  produce(link.channel)
  await world.advance(3000)
  link.socket.reply()
  await givenUp(world, link)
  t.is(world.poll() - world.nowMs, 6000)
})

test('a replacement is kept until it has answered a Produce request, and for 10 s', async (t) => {
  for (const [answers, restMs, isReplaced] of [
    [false, 20_000, false],
    [true, 1000, false],
    [true, 20_000, true],
  ] as const) {
    const { world } = await givenUp()
    await world.advance(250)
    const link = world.connect()
    ;(answers ? produce : send)(link.channel)
    link.socket.reply()
    await world.advance(restMs)
    await givenUp(world, link)
    await world.advance(10_000)
    t.is(link.socket.destroyed, isReplaced)
  }
})

test('a connection that owes no reply, or has announced a throttle, is left alone', async (t) => {
  const world = scriptedNetwork()
  const [idle, throttled] = [world.connect(1), world.connect(2)]
  for (let count = 0; count < 2; count++) produce(throttled.channel)
  throttled.socket.reply({ throttleTimeMs: 20_000 })
  world.network.callerGaveUp(null)
  await world.advance(10_000)
  t.deepEqual([idle.socket.destroyed, throttled.socket.destroyed], [false, false])
})

test('a caller that waited for any broker puts each that owes a reply in doubt', async (t) => {
  const world = scriptedNetwork()
  const { socket, channel } = world.connect()
  send(channel)
  world.network.callerGaveUp(null)
  await world.advance(250)
  t.true(socket.destroyed)
})
