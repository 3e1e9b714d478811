// The lines that wait on one limiter. A line that waits on several limiters is known to each.

import { closed, invalid, RateLimiterError } from '../../common/errors';
import { type Fields, toNumber } from '../../common/input';
import { PendingCount } from '../../common/pending-count';
import { RecentMap } from '../../common/recent';
import { readSignal, whenAborted } from './aborts';
import { type Desk, Line, type Waiter } from './line';

const REMEMBERED_LINES = 1000;

/** One of the limits that a call waits for. The id is kept, so it must be `detached`. */
export interface Stop {
  readonly waiters: Waiters;
  readonly id: string;
}

export interface Visit<Asked, Answer> {
  /** Equal for calls that wait for the same limits, and so stand in one line. */
  readonly key: string;
  readonly stops: readonly Stop[];
  readonly asked: Asked;
  openDesk(): Desk<Asked, Answer>;
}

export interface WaitSettings {
  readonly priority: number;
  readonly signal: AbortSignal | undefined;
}

export function readPriority(given: unknown = 0): number {
  const isNegative = typeof given === 'string' && given.startsWith('-');
  const priority = isNegative ? -toNumber(given.slice(1)) : toNumber(given);
  if (Number.isNaN(priority)) throw invalid('priority', given, 'a number');
  return priority;
}

export const readWaitSettings = ({ priority, signal }: Fields): WaitSettings => ({
  priority: readPriority(priority),
  signal: readSignal(signal),
});

export const neverFits = (cost: number, limit: number) =>
  new RateLimiterError('COST_EXCEEDS_LIMIT', `a cost of ${cost} can never fit a limit of ${limit}`);

interface Crowd {
  count: number;
  readonly lines: Set<Pick<Line<unknown, unknown>, 'wake' | 'dismissAll'>>;
}

export class Waiters {
  count = 0;
  readonly #maxWaiters: number;
  readonly #crowds = new Map<string, Crowd>();
  /** The lines whose first stop is here, by their keys. */
  readonly #lines = new Map<string, unknown>();
  /** The room of lines that have emptied. Workers that loop are soon back, and may then all ask at once. */
  readonly #lastRooms = new RecentMap<readonly number[] | undefined>(REMEMBERED_LINES);
  readonly #openLines = new PendingCount();
  #joined = 0;

  constructor(maxWaiters: number) {
    this.#maxWaiters = maxWaiters;
  }

  static join<Asked, Answer>(
    visit: Visit<Asked, Answer>,
    { priority, signal }: WaitSettings,
  ): Promise<Answer> {
    const { key, stops, asked } = visit;
    for (const { waiters, id } of stops) waiters.#checkLength(id);
    const home = stops[0].waiters;
    const line = (home.#lines.get(key) as Line<Asked, Answer> | undefined) ?? home.#open(visit);
    return new Promise((resolve, reject) => {
      const stopWatching = signal && whenAborted(signal, (error) => line.leave(waiter, error));
      const leaving =
        <Value>(settle: (value: Value) => void) =>
        (value: Value) => {
          for (const { waiters, id } of stops) waiters.#add(id, -1);
          stopWatching?.();
          settle(value);
        };
      const waiter: Waiter<Asked, Answer> = {
        asked,
        priority,
        number: home.#joined++,
        index: -1,
        isInLine: true,
        admit: leaving(resolve),
        dismiss: leaving(reject),
      };
      for (const { waiters, id } of stops) waiters.#add(id, 1);
      line.join(waiter);
    });
  }

  /** Room may have come sooner than the store said. */
  wake(id: string): void {
    for (const line of this.#crowds.get(id)?.lines ?? []) line.wake();
  }

  wakeAll(): void {
    for (const id of this.#crowds.keys()) this.wake(id);
  }

  /** Resolves once the tries under way have ended, and given back what they got. */
  async close(): Promise<void> {
    const error = closed();
    for (const { lines } of this.#crowds.values()) for (const line of lines) line.dismissAll(error);
    await this.#openLines.drain();
  }

  #checkLength(id: string): void {
    if ((this.#crowds.get(id)?.count ?? 0) < this.#maxWaiters) return;
    throw new RateLimiterError(
      'QUEUE_FULL',
      `${this.#maxWaiters} calls already wait for this id, which is maxWaiters`,
    );
  }

  #add(id: string, change: number): void {
    this.count += change;
    (this.#crowds.get(id) as Crowd).count += change;
  }

  #open<Asked, Answer>({ key, stops, openDesk }: Visit<Asked, Answer>): Line<Asked, Answer> {
    const line: Line<Asked, Answer> = new Line(openDesk(), this.#lastRooms.get(key), () => {
      this.#lines.delete(key);
      this.#lastRooms.set(key, line.room);
      for (const { waiters, id } of stops) {
        const { lines } = waiters.#crowds.get(id) as Crowd;
        lines.delete(line);
        if (lines.size === 0) waiters.#crowds.delete(id);
        waiters.#openLines.end();
      }
    });
    this.#lines.set(key, line);
    for (const { waiters, id } of stops) {
      const crowd = waiters.#crowds.get(id) ?? { count: 0, lines: new Set() };
      crowd.lines.add(line);
      waiters.#crowds.set(id, crowd);
      waiters.#openLines.begin();
    }
    return line;
  }
}
