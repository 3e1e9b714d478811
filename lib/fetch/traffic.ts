// What each process has on its way to a vendor, and what it keeps waiting.

import { type Crowd, LONGEST_FLIGHT_MS } from './meter';
import { type Amount, NOTHING, plus } from './notes';

/** Calls of about one age are listed together: this finely, or to a quarter of their age. */
const FINEST_COHORT_MS = 64;

export interface Flight {
  readonly weight: number;
  sentAt: number;
}

type Cohort = readonly [sentAt: number, calls: number, weight: number];

/** This is stored in a note. */
export interface Traffic {
  readonly flights: readonly Cohort[];
  /** The first call of its line, if the vendor's limits have held that up. */
  readonly waiting?: { readonly since: number; readonly weight: number } | undefined;
}

export function cohortsOf(flights: Iterable<Flight>, now: number): Cohort[] {
  const byTime = new Map<number, Cohort>();
  for (const { sentAt, weight } of flights) {
    if (now - sentAt > LONGEST_FLIGHT_MS) continue;
    const step = 2 ** Math.floor(Math.log2(Math.max(FINEST_COHORT_MS, (now - sentAt) / 4)));
    const time = Math.ceil(sentAt / step) * step;
    const [, calls = 0, sum = 0] = byTime.get(time) ?? [];
    byTime.set(time, [time, calls + 1, sum + weight]);
  }
  return [...byTime.values()];
}

/** The crowd as a call of the process with the traffic `own` finds it. */
export function crowdOf(own: Traffic, others: readonly Traffic[], now: number): Crowd {
  const cohorts = [own, ...others].flatMap(({ flights }) => flights);
  const since = own.waiting?.since ?? Number.POSITIVE_INFINITY;
  const ahead = others.flatMap(({ waiting }) => (waiting && waiting.since < since ? waiting : []));
  const times = cohorts.map(([sentAt]) => sentAt);
  const total = (amounts: Amount[]) => amounts.reduce(plus, NOTHING);
  return {
    inFlight: (ms) =>
      total(cohorts.filter(([sentAt]) => sentAt > now - ms).map(([, calls, weight]) => ({ calls, weight }))),
    ahead: total(ahead.map(({ weight }) => ({ calls: 1, weight }))),
    oldestMs: now - Math.min(now, ...times),
    quietMs: Math.max(0, now - Math.max(...times, ...ahead.map((waiting) => waiting.since))),
  };
}
