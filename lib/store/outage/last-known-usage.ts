// What Redis last said of an id, as a bound on what it still counts at any later time.

import { chargeOf } from '../../model/decision';
import type { Request } from '../../model/request';
import type { Decision } from '../../public';

/** Times are by the timers' clock. */
export interface Sighting {
  readonly until: number;
  readonly blockedUntil: number;
  readonly wasDenied: boolean;
  /** In threes: from a time on, the window of a length holds at most some units. */
  readonly steps: readonly number[];
}

export function sightingOf({ policy, cost }: Request, decision: Decision, now: number): Sighting {
  const steps: number[] = [];
  for (const [index, { ms }] of policy.windows.entries()) {
    const { count, resetMs, limit } = decision.windows[index];
    // Only the oldest hit's time is known, so the others may be as young as the answer.
    steps.push(0, ms, count, now + resetMs, ms, count - 1, now + ms + policy.sliceMs - 1, ms, 0);
    if (!decision.allowed && cost <= limit) steps.push(now + decision.retryAfterMs, ms, limit - cost);
  }
  const blockedUntil = now + chargeOf(decision).blockedMs;
  // The copy has no spare room.
  return {
    until: Math.max(blockedUntil, now + policy.longestMs + policy.sliceMs),
    blockedUntil,
    wasDenied: !decision.allowed,
    steps: steps.slice(),
  };
}

/** Of windows whose units all go at one time. */
export function sightingOfCounts(
  counts: readonly { ms: number; count: number; resetMs: number }[],
  now: number,
): Sighting {
  return {
    until: now + Math.max(0, ...counts.map(({ resetMs }) => resetMs)),
    blockedUntil: 0,
    wasDenied: false,
    steps: counts.flatMap(({ ms, count, resetMs }) =>
      count > 0 ? [0, ms, count, now + resetMs, ms, 0] : [],
    ),
  };
}

export function unitsAt({ steps }: Sighting, windowMs: number, time: number): number {
  let units: number | undefined;
  for (let at = 0; at < steps.length; at += 3) {
    if (steps[at] <= time && steps[at + 1] === windowMs)
      units = Math.min(units ?? steps[at + 2], steps[at + 2]);
  }
  return Math.max(0, units ?? 0);
}

/** The times after `now` at which a bound falls. */
export function stepsAfter({ steps }: Sighting, now: number): number[] {
  return steps.filter((value, at) => at % 3 === 0 && value > now);
}

/** After a refund or an overdraft. A window that was to be empty by some time still is. */
export function withChange(sighting: Sighting, units: number): Sighting {
  return {
    ...sighting,
    steps: sighting.steps.map((value, at) => (at % 3 === 2 && value > 0 ? value + units : value)),
  };
}
