/** The producer's count of held bytes, which it does not expose: each is seen when a call first asks it for room. */
import assert from 'node:assert/strict'
import { ProducerMemory } from '../../../src-ts/accumulator/producer-memory.js'

const seen = new Set<ProducerMemory>()
const { hadRoomBefore } = ProducerMemory.prototype
ProducerMemory.prototype.hadRoomBefore = function (ownBytes) {
  seen.add(this)
  return hadRoomBefore.call(this, ownBytes)
}

/** Those seen since the last call that still count something, or that got back more than they were given. */
export function takeUnbalancedBudgets(hasSent: boolean): string[] {
  assert(seen.size > 0 || !hasSent, 'Records were sent, but no count of memory was seen: this check watches nothing')
  const unbalanced = [...seen].filter(({ heldBytes, headroomUsedBytes }) => heldBytes !== 0 || headroomUsedBytes !== 0)
  seen.clear()
  return unbalanced.map((each) => `${each.heldBytes} bytes held, ${each.headroomUsedBytes} of them headroom`)
}
