// What Redis last said of an id's log, kept as an upper bound on its count at any later time.

import { chargeOf } from '../../model/decision';
import type { DecisionRequest } from '../../model/request';
import type { Decision } from '../../public';

/** Times are by the timers' clock. */
export interface LastKnownUsage {
  readonly until: number;
  readonly blockedUntil: number;
  readonly wasDenied: boolean;
  /** Triples of time, window length and units: from that time on, that window holds at most those units. */
  readonly steps: readonly number[];
}

export function usageOf({ policy, cost }: DecisionRequest, decision: Decision, now: number): LastKnownUsage {
  const steps: number[] = [];
  for (const [index, { ms }] of policy.windows.entries()) {
    const { count, resetMs, limit } = decision.windows[index];
    // Only the oldest hit's time is known, so the others may be as young as the answer.
    steps.push(0, ms, count, now + resetMs, ms, count - 1, now + ms + policy.sliceMs - 1, ms, 0);
    if (!decision.allowed && cost <= limit) steps.push(now + decision.retryAfterMs, ms, limit - cost);
  }
  const blockedUntil = now + chargeOf(decision).blockedMs;
  return {
    until: Math.max(blockedUntil, now + policy.longestMs + policy.sliceMs),
    blockedUntil,
    wasDenied: !decision.allowed,
    // A copy has no spare capacity, and so takes less memory.
    steps: steps.slice(),
  };
}

/** For windows whose units all expire at one time. */
export function usageOfCounts(
  counts: readonly { ms: number; count: number; resetMs: number }[],
  now: number,
): LastKnownUsage {
  return {
    until: now + Math.max(0, ...counts.map(({ resetMs }) => resetMs)),
    blockedUntil: 0,
    wasDenied: false,
    steps: counts.flatMap(({ ms, count, resetMs }) =>
      count > 0 ? [0, ms, count, now + resetMs, ms, 0] : [],
    ),
  };
}

export function unitsAt({ steps }: LastKnownUsage, windowMs: number, time: number): number {
  let units: number | undefined;
  for (let at = 0; at < steps.length; at += 3) {
    if (steps[at] <= time && steps[at + 1] === windowMs)
      units = Math.min(units ?? steps[at + 2], steps[at + 2]);
  }
  return Math.max(0, units ?? 0);
}

/** The times after `now` at which a bound falls. */
export function stepsAfter({ steps }: LastKnownUsage, now: number): number[] {
  return steps.filter((value, at) => at % 3 === 0 && value > now);
}

/** Applies a refund or an overdraft. The times at which windows are empty do not move. */
export function withChange(usage: LastKnownUsage, units: number): LastKnownUsage {
  return {
    ...usage,
    steps: usage.steps.map((value, at) => (at % 3 === 2 && value > 0 ? value + units : value)),
  };
}
