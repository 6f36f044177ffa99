/** Many items, each with the earliest time at which it asked to be looked at. A binary heap keeps that free of scans. */

interface Deadline<Item> {
  readonly item: Item
  readonly atMs: number
}

export class Deadlines<Item> {
  /** May also hold deadlines that were removed, or replaced by an earlier one of the same item. Those are skipped when they come up. */
  #heap: Deadline<Item>[] = []
  readonly #earliest = new Map<Item, number>()

  get nextAtMs(): number {
    return this.#heap.length === 0 ? Infinity : this.#heap[0].atMs
  }

  /** Replaced deadlines included. */
  get size(): number {
    return this.#heap.length
  }

  /** Does nothing if the item is due by then already. */
  add(item: Item, atMs: number): void {
    if (atMs >= (this.#earliest.get(item) ?? Infinity)) return
    this.#earliest.set(item, atMs)
    const heap = this.#heap
    let at = heap.length
    for (; at > 0 && heap[(at - 1) >> 1].atMs > atMs; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1]
    heap[at] = { item, atMs }
    this.#dropStale()
  }

  has(item: Item): boolean {
    return this.#earliest.size > 0 && this.#earliest.has(item)
  }

  items(): Iterable<Item> {
    return this.#earliest.keys()
  }

  remove(item: Item): void {
    if (this.#earliest.size === 0 || !this.#earliest.delete(item)) return
    if (this.#earliest.size === 0) this.#heap = []
    else this.#dropStale()
  }

  /** Removes and returns an item whose time has come; null if there is none. */
  takeDue(nowMs: number): Item | null {
    while (this.nextAtMs <= nowMs) {
      const { item, atMs } = this.#pop()
      if (this.#earliest.get(item) === atMs && this.#earliest.delete(item)) return item
    }
    return null
  }

  /** Keeps the heap near the number of items. A sorted array is a heap. */
  #dropStale(): void {
    if (this.#heap.length <= 2 * this.#earliest.size + 64) return
    this.#heap = Array.from(this.#earliest, ([item, atMs]) => ({ item, atMs })).sort((a, b) => a.atMs - b.atMs)
  }

  #pop(): Deadline<Item> {
    const heap = this.#heap
    const [first] = heap
    const last = heap.pop() as Deadline<Item>
    let at = 0
    for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.length && heap[child + 1].atMs < heap[child].atMs) child++
      if (heap[child].atMs >= last.atMs) break
      heap[at] = heap[child]
    }
    if (heap.length > 0) heap[at] = last
    return first
  }
}
