/** A first-in, first-out list from which any item can also leave at no cost. The items carry their own links. */

export interface Linked<Item> {
  /** Only the list sets these. Both are null while the item is in no list. */
  previous: Item | null
  next: Item | null
}

export class LinkedList<Item extends Linked<Item>> {
  first: Item | null = null
  last: Item | null = null
  length = 0

  /** For an item that is in this list or in none. */
  has(item: Item): boolean {
    return item.previous !== null || this.first === item
  }

  /** Links the item in before `next`, or last. */
  insert(item: Item, next: Item | null = null): void {
    const previous = next === null ? this.last : next.previous
    item.previous = previous
    item.next = next
    if (previous === null) this.first = item
    else previous.next = item
    if (next === null) this.last = item
    else next.previous = item
    this.length++
  }

  /** Does nothing for an item that has left already. */
  remove(item: Item): void {
    if (!this.has(item)) return
    const { previous, next } = item
    if (previous === null) this.first = next
    else previous.next = next
    if (next === null) this.last = previous
    else next.previous = previous
    item.previous = item.next = null
    this.length--
  }

  /** A copy, which stays valid while items come and go. */
  toArray(): Item[] {
    const items = []
    for (let item = this.first; item !== null; item = item.next) items.push(item)
    return items
  }
}
