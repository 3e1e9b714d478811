export interface Ranked {
  /** The highest goes first, and among equals the lowest `number`. */
  readonly priority: number;
  readonly number: number;
  /** Where the heap has it, or -1. With that, an item leaves from the middle as fast as from the top. */
  index: number;
}

const precedes = (one: Ranked, other: Ranked) =>
  one.priority === other.priority ? one.number < other.number : one.priority > other.priority;

export class Heap<Item extends Ranked> {
  readonly items: Item[] = [];

  get first(): Item | undefined {
    return this.items[0];
  }

  add(item: Item): void {
    this.#settle(item, this.items.push(item) - 1);
  }

  remove(item: Item): void {
    const { index } = item;
    if (index < 0) return;
    item.index = -1;
    const last = this.items.pop() as Item;
    if (last !== item) this.#settle(last, index);
  }

  /** Puts the item in the gap at `from`, and moves it up or down to where it belongs. */
  #settle(item: Item, from: number): void {
    const { items } = this;
    let gap = from;
    for (;;) {
      const [parent, left] = [(gap - 1) >> 1, 2 * gap + 1];
      const child = left + 1 < items.length && precedes(items[left + 1], items[left]) ? left + 1 : left;
      const rises = gap > 0 && precedes(item, items[parent]);
      if (!rises && !(child < items.length && precedes(items[child], item))) break;
      const next = rises ? parent : child;
      items[gap] = items[next];
      items[gap].index = gap;
      gap = next;
    }
    items[gap] = item;
    item.index = gap;
  }
}
