// References that let a dropped limiter be collected.

export interface Weak<Value> {
  deref(): Value | undefined;
}

/** workerd lacks WeakRef at older compatibility dates. There, a limiter is freed only by `close`. */
export const HAS_WEAK_REFS = 'WeakRef' in globalThis;

export function weak<Value extends object>(value: Value): Weak<Value> {
  return HAS_WEAK_REFS ? new WeakRef(value) : { deref: () => value };
}

/** For a timer that must not keep the task's owner alive. The owner has to hold the task. */
export function weakly(task: () => void): () => void {
  const reference = weak(task);
  return () => reference.deref()?.();
}

/** A map that keeps none of its values alive. */
export class WeakValues<Key, Value extends object> {
  readonly #references = new Map<Key, Weak<Value>>();
  #purgeAt = 16;

  get(key: Key): Value | undefined {
    return this.#references.get(key)?.deref();
  }

  /** The key's value, made if there is none. */
  getOrCreate(key: Key, make: () => Value): Value {
    const known = this.get(key);
    if (known) return known;
    if (this.#references.size >= this.#purgeAt) this.#purgeAt = 16 + 2 * this.values().length;
    const value = make();
    this.#references.set(key, weak(value));
    return value;
  }

  delete(key: Key): void {
    this.#references.delete(key);
  }

  values(): Value[] {
    const alive = [];
    for (const [key, reference] of this.#references) {
      const value = reference.deref();
      if (value) alive.push(value);
      else this.#references.delete(key);
    }
    return alive;
  }
}

const identities = new WeakMap<object, number>();
let lastIdentity = 0;

/** A number that stands for the object in a text key. */
export function identityOf(value: object): number {
  if (!identities.has(value)) identities.set(value, ++lastIdentity);
  return identities.get(value) as number;
}
