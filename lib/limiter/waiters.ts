// `wait`: a line for each id that has waiters.

import { closed, RateLimiterError } from '../common/errors';
import { RecentMap } from '../common/recent';
import type { Request } from '../model/request';
import type { Decision } from '../public';
import { whenAborted } from './aborts';
import { Line, type LineContext, type Waiter } from './line';

const REMEMBERED_IDS = 1000;

export class Waiters {
  count = 0;
  readonly #context: LineContext;
  readonly #lines = new Map<string, Line>();
  /** Of lines that have emptied, since workers that loop are soon back, all at once. */
  readonly #lastCounts = new RecentMap<readonly number[] | undefined>(REMEMBERED_IDS);
  #onIdle: (() => void) | undefined;

  constructor(context: Omit<LineContext, 'onIdle'>) {
    this.#context = {
      ...context,
      onIdle: ({ id, counts }) => {
        this.#lines.delete(id);
        this.#lastCounts.set(id, counts);
        if (this.#lines.size === 0) this.#onIdle?.();
      },
    };
  }

  /** The id is kept, so it must be `detached`. */
  join(id: string, request: Request, signal: AbortSignal | undefined): Promise<Decision> {
    const [{ cost, policy }, limit] = [request, Math.min(...request.limits)];
    if (cost > limit)
      throw new RateLimiterError('COST_EXCEEDS_LIMIT', `a cost of ${cost} can never fit a limit of ${limit}`);
    const line = this.#lines.get(id) ?? new Line(this.#context, id, this.#lastCounts.get(id));
    if (line.length >= policy.maxWaiters) {
      throw new RateLimiterError(
        'QUEUE_FULL',
        `${policy.maxWaiters} calls already wait for this id, which is maxWaiters`,
      );
    }
    this.#lines.set(line.id, line);
    return this.#stand(line, request, signal);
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

  #stand(line: Line, request: Request, signal: AbortSignal | undefined): Promise<Decision> {
    return new Promise((resolve, reject) => {
      const stopWatching = signal && whenAborted(signal, (error) => line.leave(waiter, error));
      const end = () => {
        this.count--;
        stopWatching?.();
      };
      const waiter: Waiter = {
        request,
        admit: (decision) => {
          end();
          resolve(decision);
        },
        dismiss: (error) => {
          end();
          reject(error);
        },
        isInLine: false,
        previous: undefined,
        next: undefined,
      };
      this.count++;
      line.join(waiter);
    });
  }
}
