// `wait`: a line for each id that has waiters.

import { closed, RateLimiterError } from '../common/errors';
import { RecentMap } from '../common/recent';
import { whenAborted } from './aborts';
import { type Demand, Line, type LineSource, type Waiter } from './line';

const REMEMBERED_IDS = 1000;

export class Waiters<Asked extends Demand, Answer extends { readonly allowed: boolean }> {
  count = 0;
  readonly #source: LineSource<Asked, Answer>;
  readonly #maxWaiters: number;
  readonly #lines = new Map<string, Line<Asked, Answer>>();
  /** The counts of lines that have emptied. Workers that loop are soon back, and may then all ask at once. */
  readonly #lastCounts = new RecentMap<readonly number[] | undefined>(REMEMBERED_IDS);
  #onIdle: (() => void) | undefined;

  constructor(source: LineSource<Asked, Answer>, maxWaiters: number) {
    this.#source = source;
    this.#maxWaiters = maxWaiters;
  }

  /** The id is kept, so it must be `detached`. */
  join(id: string, request: Asked, signal: AbortSignal | undefined): Promise<Answer> {
    const [{ cost }, limit] = [request, this.#source.mostCost(request)];
    if (cost > limit)
      throw new RateLimiterError('COST_EXCEEDS_LIMIT', `a cost of ${cost} can never fit a limit of ${limit}`);
    const line = this.#lines.get(id) ?? this.#open(id);
    if (line.length >= this.#maxWaiters)
      throw new RateLimiterError(
        'QUEUE_FULL',
        `${this.#maxWaiters} calls already wait for this id, which is maxWaiters`,
      );
    return new Promise((resolve, reject) => {
      const stopWatching = signal && whenAborted(signal, (error) => line.leave(waiter, error));
      const leaving =
        <Value>(settle: (value: Value) => void) =>
        (value: Value) => {
          this.count--;
          stopWatching?.();
          settle(value);
        };
      const waiter: Waiter<Asked, Answer> = { request, admit: leaving(resolve), dismiss: leaving(reject) };
      this.count++;
      line.join(waiter);
    });
  }

  /** Room may have come sooner than the store said. */
  wake(id: string): void {
    this.#lines.get(id)?.wake();
  }

  wakeAll(): void {
    for (const line of this.#lines.values()) line.wake();
  }

  /** Resolves once the tries under way have ended, and given back what they got. */
  async close(): Promise<void> {
    const error = closed();
    for (const line of this.#lines.values()) line.dismissAll(error);
    if (this.#lines.size === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
  }

  #open(id: string): Line<Asked, Answer> {
    const line: Line<Asked, Answer> = new Line(this.#source, id, this.#lastCounts.get(id), () => {
      this.#lines.delete(id);
      this.#lastCounts.set(id, line.counts);
      if (this.#lines.size === 0) this.#onIdle?.();
    });
    this.#lines.set(id, line);
    return line;
  }
}
