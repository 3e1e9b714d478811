// What ids asked for, and what limiters that are not exact would have let through.

import type { Limit } from './limit';
import type { Traffic } from './traffic';

/** The most units in any span of `ms`, leaving out the requests that `denied` marks. */
export function peakOf(traffic: Traffic, requests: Uint32Array, ms: number, denied?: Uint8Array): number {
  const { times } = traffic;
  let peak = 0;
  for (let at = 0, oldest = 0, sum = 0; at < requests.length; at++) {
    const request = requests[at];
    if (denied?.[request]) continue;
    for (; times[requests[oldest]] <= times[request] - ms; oldest++) {
      if (!denied?.[requests[oldest]]) sum -= traffic.costOf(requests[oldest]);
    }
    sum += traffic.costOf(request);
    if (sum > peak) peak = sum;
  }
  return peak;
}

/** A fixed window, aligned to the clock. The two-counter kind adds a shrinking share of the previous count. */
class Counter {
  readonly #limit: Limit;
  readonly #weighsPrevious: boolean;
  #period = Number.NEGATIVE_INFINITY;
  #previous = 0;
  count = 0;

  constructor(limit: Limit, weighsPrevious: boolean) {
    this.#limit = limit;
    this.#weighsPrevious = weighsPrevious;
  }

  fits(time: number, cost: number): boolean {
    const { limit, ms } = this.#limit;
    const period = Math.floor(time / ms);
    if (period !== this.#period) {
      this.#previous = this.#weighsPrevious && period === this.#period + 1 ? this.count : 0;
      this.#period = period;
      this.count = 0;
    }
    return (this.#previous * ((period + 1) * ms - time)) / ms + this.count + cost <= limit;
  }
}

/** For each limit, the most that this kind of limiter would have let the id have within one window. */
export function admittedPeaks(
  kind: 'fixedWindow' | 'twoCounters',
  traffic: Traffic,
  requests: Uint32Array,
  limits: readonly Limit[],
  scratch: Uint8Array,
): number[] {
  const counters = limits.map((limit) => new Counter(limit, kind === 'twoCounters'));
  for (let at = 0; at < requests.length; at++) {
    const request = requests[at];
    const cost = traffic.costOf(request);
    let fits = true;
    for (const counter of counters) fits &&= counter.fits(traffic.times[request], cost);
    if (fits) for (const counter of counters) counter.count += cost;
    scratch[request] = fits ? 0 : 1;
  }
  return limits.map(({ ms }) => peakOf(traffic, requests, ms, scratch));
}
