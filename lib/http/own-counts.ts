// Limiters that middlewares make share counts only if they have the same name, on Redis and in memory alike.
// Those with equal limits and no name are kept apart in Redis by numbering them as they are made.
//
// Every process of an app makes them in the same order at start-up. After one has served a request, the order
// depends on traffic, so numbering restarts. A middleware that is made for each request thus always gets number 1.

import { RecentMap } from '../common/recent';
import { warn } from '../common/warnings';
import { type Weak, weak } from '../common/weak';
import { mountOf } from '../limiter/mount';
import { testMode } from '../store/memory/sharing';

interface Numbered {
  readonly name: string;
  close(): Promise<void>;
  stats(): { allowed: number; denied: number };
}

let [haveRequestsBegun, isAtStartUp] = [false, false];

/** Middlewares that would share counts, and were made with no request in between. */
class Sequence {
  hasServed = false;
  readonly #members: Weak<Numbered>[] = [];
  /** By stack trace: the numbers given to each call site, and how many it has made since the last microtask. */
  readonly #numbersBySite = new Map<string, number[]>();
  readonly #madeBySite = new Map<string, number>();

  constructor(public hasWarned: boolean) {}

  get isClosed(): boolean {
    return this.#members.every((member) => {
      const limiter = member.deref();
      return limiter !== undefined && mountOf(limiter).isClosed;
    });
  }

  /** The last limiter also counts as used if it was collected, or was called without its middleware. */
  get hasBeenUsed(): boolean {
    const stats = this.#members.at(-1)?.deref()?.stats();
    return this.hasServed || stats === undefined || stats.allowed + stats.denied > 0;
  }

  warnOfReuse(limit: string): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    warn(
      'SHARED_COUNT',
      `a middleware with ${limit} was made after requests had begun, and shares the count of an earlier one in Redis. Make it once, and give it a \`name\` of its own.`,
    );
  }

  nextNumber(limit: string): number {
    const next = this.#members.length + 1;
    if (!haveRequestsBegun || isAtStartUp) return next;
    // Several requests may each make a middleware before any is used. One call site gets the same numbers each time.
    const callSite = new Error().stack ?? '';
    const [numbers, made] = [this.#numbersBySite.get(callSite) ?? [], this.#madeBySite.get(callSite) ?? 0];
    if (this.#madeBySite.size === 0) void Promise.resolve().then(() => this.#madeBySite.clear());
    this.#madeBySite.set(callSite, made + 1);
    this.#numbersBySite.set(callSite, numbers);
    if (made < numbers.length) this.warnOfReuse(limit);
    numbers[made] ??= next;
    return numbers[made];
  }

  add(number: number, limiter: Numbered): void {
    this.#members[number - 1] = weak(limiter);
  }
}

const sequences = new RecentMap<Sequence>(10_000);
const sequencesByLimiter = new WeakMap<object, Sequence>();
const named = new WeakSet<object>();

function reset(): void {
  sequences.deleteWhere(() => true);
  haveRequestsBegun = false;
}

/**
 * Returns `asked`, the limiter that a middleware's options made. If it has no name and would share an earlier
 * limiter's counts, returns one with a numbered name, made by `rename`. `limit` is the text for a warning.
 */
export function withOwnCounts<Limiter extends Numbered>(
  asked: Limiter,
  { isNamed, limit }: { isNamed: boolean; limit: string },
  rename: (name: string) => Limiter,
): Limiter {
  const { counts } = mountOf(asked);
  if (isNamed) named.add(asked);
  if (isNamed || counts === undefined) return asked;
  // Each test may build the app anew.
  testMode()?.resets.add(reset);
  let sequence = sequences.get(counts);
  if (sequence === undefined || sequence.isClosed) {
    sequence = new Sequence(false);
  } else if (sequence.hasBeenUsed) {
    sequence.warnOfReuse(limit);
    sequence = new Sequence(true);
  }
  sequences.set(counts, sequence);
  const number = sequence.nextNumber(limit);
  const limiter = number === 1 ? asked : rename(`${asked.name}#${number}`);
  if (limiter !== asked) void asked.close();
  sequence.add(number, limiter);
  sequencesByLimiter.set(limiter, sequence);
  return limiter;
}

/** Numbers as at start-up. It is for a framework that makes many middlewares at one call site, and none per request. */
export function atStartUp<Result>(make: () => Result): Result {
  isAtStartUp = true;
  try {
    return make();
  } finally {
    isAtStartUp = false;
  }
}

function noteRequest(): void {
  haveRequestsBegun = true;
  channels?.unsubscribe(REQUEST_START, noteRequest);
}

// Node publishes the first request before its handler can make a middleware. Other runtimes rely on `noteFirstRequest`.
const REQUEST_START = 'http.server.request.start';
const channels = globalThis.process?.getBuiltinModule?.('node:diagnostics_channel');
channels?.subscribe(REQUEST_START, noteRequest);

/** A middleware calls this before its first decision. `app` is any object that stands for the whole app. */
export function noteFirstRequest(limiter: object, app?: object): void {
  haveRequestsBegun = true;
  const sequence = sequencesByLimiter.get(limiter);
  if (sequence) sequence.hasServed = true;
  if (app && named.has(limiter)) mountOf(limiter).shareWithin?.(app);
}
