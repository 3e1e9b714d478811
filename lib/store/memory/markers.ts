import { detached } from '../../common/recent';
import { type Once, SETTLED_BEFORE, TOO_OLD } from '../../model/request';

/** The receipts that were settled and the grants that were made, each until it expires. */
export class Markers {
  /** By their life, then by token and id. Those of one life come in nearly the order in which they expire. */
  readonly #deadlines = new Map<number, Map<string, number>>();

  get isEmpty(): boolean {
    return this.#deadlines.size === 0;
  }

  /** Leaves a marker, or gives the reason why the change must not run. */
  leave(id: string, { token, ms, isFromHit }: Once, hitTime: number, now: number): number | undefined {
    const deadline = (isFromHit ? hitTime : now) + ms;
    if (deadline <= now) return TOO_OLD;
    const deadlines = this.#deadlines.get(ms) ?? new Map<string, number>();
    // Two ids may each have a grant with the same key.
    const name = `${token} ${id}`;
    if ((deadlines.get(name) ?? now) > now) return SETTLED_BEFORE;
    this.#deadlines.set(ms, deadlines.set(detached(name), deadline));
    return undefined;
  }

  sweep(now: number): void {
    for (const [ms, deadlines] of this.#deadlines) {
      for (const [name, deadline] of deadlines) {
        if (deadline > now) break;
        deadlines.delete(name);
      }
      if (deadlines.size === 0) this.#deadlines.delete(ms);
    }
  }

  clear(): void {
    this.#deadlines.clear();
  }
}
