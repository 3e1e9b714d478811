// Puts the traffic through a real limiter.
//
// Ids do not affect each other, so they take turns on one key, a whole window apart. The store then holds
// one log however many ids there are, and has nothing to evict.

import RateLimiter from '../../entries/index';
import type { Advance } from '../output/progress';
import type { Limit } from './limit';
import type { ByIdAndTime, Traffic } from './traffic';

export interface Denials {
  /** 1 for each denied request. */
  readonly ofRequest: Uint8Array;
  /** How many requests each window had no room for. */
  readonly ofWindow: number[];
}

const KEY = 'replay';
/** A new limiter takes over here, long before the clock would lose a millisecond. */
const CLOCK_END = 2 ** 42;
const PROGRESS_STEP = 2 ** 14;

function totalCost(traffic: Traffic, requests: ReturnType<ByIdAndTime>): number {
  let total = 0;
  for (let at = 0; at < requests.length; at++) total += traffic.costOf(requests[at]);
  return total;
}

export async function decide(
  traffic: Traffic,
  requestsOf: ByIdAndTime,
  limits: readonly Limit[],
  advance: Advance,
): Promise<Denials> {
  const denials = { ofRequest: new Uint8Array(traffic.length), ofWindow: limits.map(() => 0) };
  const windows = limits.map(({ limit, ms }) => ({ limit, windowInSeconds: ms / 1000 }));
  const longestMs = Math.max(...limits.map(({ ms }) => ms));
  let [now, done] = [0, 0];
  const [{ burst }] = limits;
  const algorithm = burst === undefined ? 'log' : 'bucket';
  const open = () => new RateLimiter(windows, { algorithm, burst, store: 'memory', clock: () => now });
  let limiter = open();
  const alwaysFits = burst ?? Math.min(...limits.map(({ limit }) => limit));

  for (let id = 0; id < traffic.ids.count; id++) {
    const requests = requestsOf(id);
    // Most ids never ask for as much in all as one window holds.
    if (totalCost(traffic, requests) <= alwaysFits) {
      done += requests.length;
      continue;
    }
    if (now > CLOCK_END) {
      await limiter.close();
      [now, limiter] = [0, open()];
    }
    // A bucket may take longer than a window to refill.
    if (burst !== undefined) await limiter.reset(KEY);
    const shift = now + longestMs - traffic.times[requests[0]];
    for (let at = 0; at < requests.length; at++) {
      const request = requests[at];
      const cost = traffic.costOf(request);
      now = traffic.times[request] + shift;
      const decision = await limiter.consume(KEY, cost === 1 ? undefined : { cost });
      if (!decision.allowed) {
        denials.ofRequest[request] = 1;
        for (let index = 0; index < limits.length; index++) {
          if (decision.windows[index].remaining < cost) denials.ofWindow[index]++;
        }
      }
      if (++done % PROGRESS_STEP === 0) advance(done);
    }
  }
  await limiter.close();
  return denials;
}
