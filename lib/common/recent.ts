/** Long keys weigh more, so that the bound holds for memory and not only for entries. */
const CHARACTERS_PER_WEIGHT = 128;

/** Copies a string that will be kept. In V8 a substring is a view, which keeps its whole parent alive. */
export function detached(text: string): string {
  return ` ${text}`.slice(1);
}

/** A map that keeps at least the `capacity` keys set most recently, and at most twice as many. */
export class RecentMap<Value> {
  #young = new Map<string, Value>();
  #old = new Map<string, Value>();
  #weight = 0;
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get isEmpty(): boolean {
    return this.#young.size + this.#old.size === 0;
  }

  get(key: string): Value | undefined {
    return this.#young.get(key) ?? this.#old.get(key);
  }

  set(key: string, value: Value): void {
    if (this.#young.has(key)) {
      this.#young.set(key, value);
      return;
    }
    const weight = weightOf(key);
    if (weight > this.#capacity) return;
    if (this.#weight >= this.#capacity) {
      this.#old = this.#young;
      this.#young = new Map();
      this.#weight = 0;
    }
    this.#weight += weight;
    this.#old.delete(key);
    this.#young.set(detached(key), value);
  }

  delete(key: string): void {
    if (this.#young.delete(key)) this.#weight -= weightOf(key);
    this.#old.delete(key);
  }

  deleteWhere(isStale: (value: Value) => boolean): void {
    for (const generation of [this.#old, this.#young]) {
      for (const [key, value] of generation) if (isStale(value)) this.delete(key);
    }
  }
}

export function weightOf(key: string): number {
  return 1 + Math.floor(key.length / CHARACTERS_PER_WEIGHT);
}
