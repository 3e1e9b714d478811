// Keeps middlewares that have equal limits and no name apart in Redis, by numbering them as they are made.
//
// Every process of an app makes them in the same order as it starts. Once one has served, the order depends on
// the traffic, so the numbers start again: a middleware that is made for each request always gets the first.

import { RecentMap } from '../common/recent';
import { type Weak, weak } from '../common/weak';
import { mountOf } from '../limiter/mount';
import { testMode } from '../store/memory/sharing';

export interface Numbered {
  stats(): { allowed: number; denied: number };
}

let [haveRequestsBegun, isAtStartUp] = [false, false];

/** The middlewares of one count that were made with no request in between. */
class Round {
  hasServed = false;
  /** A site has made a middleware again, and got the same number. */
  hasRepeated = false;
  readonly #members: Weak<Numbered>[] = [];
  /** By the stack that made them, their numbers, and how many it has made in this run of the code. */
  readonly #numbersBySite = new Map<string, number[]>();
  readonly #madeBySite = new Map<string, number>();

  constructor(public hasWarned: boolean) {}

  get isClosed(): boolean {
    return this.#members.every((member) => {
      const limiter = member.deref();
      return limiter !== undefined && mountOf(limiter).isClosed;
    });
  }

  /** A limiter that was dropped, or that is called without its middleware, was made for a request too. */
  get isOver(): boolean {
    const stats = this.#members.at(-1)?.deref()?.stats();
    return this.hasServed || stats === undefined || stats.allowed + stats.denied > 0;
  }

  nextNumber(): number {
    const next = this.#members.length + 1;
    if (!haveRequestsBegun || isAtStartUp) return next;
    // Several requests may each make a middleware before any is used. They do so from the same place.
    const site = new Error().stack ?? '';
    const [numbers, made] = [this.#numbersBySite.get(site) ?? [], this.#madeBySite.get(site) ?? 0];
    if (this.#madeBySite.size === 0) void Promise.resolve().then(() => this.#madeBySite.clear());
    this.#madeBySite.set(site, made + 1);
    this.#numbersBySite.set(site, numbers);
    this.hasRepeated = made < numbers.length;
    numbers[made] ??= next;
    return numbers[made];
  }

  add(number: number, limiter: Numbered): void {
    this.#members[number - 1] = weak(limiter);
  }
}

const rounds = new RecentMap<Round>(10_000);
const roundsByLimiter = new WeakMap<object, Round>();

function startOver(): void {
  rounds.deleteWhere(() => true);
  haveRequestsBegun = false;
}

/** `make` gets the middleware's number among those on `counts`, from 1. `warn` says that a number is given again. */
export function makeNumbered<Limiter extends Numbered>(
  counts: string,
  make: (number: number) => Limiter,
  warn: () => void,
): Limiter {
  // Each test may build the app anew.
  testMode()?.resets.add(startOver);
  let round = rounds.get(counts);
  if (round === undefined || round.isClosed) {
    round = new Round(false);
  } else if (round.isOver) {
    if (!round.hasWarned) warn();
    round = new Round(true);
  }
  rounds.set(counts, round);
  const number = round.nextNumber();
  if (round.hasRepeated && !round.hasWarned) warn();
  round.hasWarned ||= round.hasRepeated;
  const limiter = make(number);
  round.add(number, limiter);
  roundsByLimiter.set(limiter, round);
  return limiter;
}

/** For a framework whose middlewares are never made for a request, but often from one place. */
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

// Node tells of a first request before that has made anything. Elsewhere the first use of a middleware does.
const REQUEST_START = 'http.server.request.start';
const channels = globalThis.process?.getBuiltinModule?.('node:diagnostics_channel');
channels?.subscribe(REQUEST_START, noteRequest);

export function noteServing(limiter: object): void {
  haveRequestsBegun = true;
  const round = roundsByLimiter.get(limiter);
  if (round) round.hasServed = true;
}
