// One of a vendor's limits as it was last seen, and how long a call must wait for it.

import { clamp } from '../common/clamp';
import type { Report } from './headers';
import type { Amount, Note } from './notes';

/** A vendor reads its counts when a call arrives, which is within this long, however late it answers. */
const LONGEST_WAY_MS = 1000;
/** The bounds of a meter's `periodMs`. */
const [SHORTEST_PERIOD_MS, LONGEST_PERIOD_MS] = [1000, 60_000];
/** What is left for other apps on the same limit, whose calls show only in a later response. */
const [BUCKET_RESERVE, BUCKET_RESERVE_MS, WINDOW_RESERVE, MOST_WINDOW_RESERVE] = [0.15, 9000, 0.04, 20];
/** A window's reserve is used up by single calls this far apart, each of which shows whether more is free. */
const PROBE_PAUSE_MS = 1000;
/** A reset is rounded up to this, so the expiry of a call of ours just before it is the true time. */
const RESET_ROUNDING_MS = 1000;
/** The part of a window for which a call counts twice, in case another app bursts just as we do. */
const YOUNG_SHARE = 1 / 8;
const [DOUBLING_SHARE, SHORTEST_DOUBLING_MS, LONGEST_DOUBLING_MS] = [1 / 16, 250, 1000];
const NEVER = Number.POSITIVE_INFINITY;

export const LONGEST_FLIGHT_MS = LONGEST_PERIOD_MS;

/** This is stored in a note. */
export interface Meter extends Pick<Report, 'isBucket' | 'isSized' | 'remaining' | 'windowMs'> {
  readonly limit: number;
  /** When the vendor had that much left. */
  readonly readAt: number;
  readonly resetAt: number;
  /** For how long a call that has no answer yet counts against it. */
  readonly periodMs: number;
  readonly longestResetMs?: number;
}

/** What a call has to share a meter with. */
export interface Crowd {
  /** The fleet's calls that were sent within the last `ms`, and have no answer. */
  inFlight(ms: number): Amount;
  /** The calls that other processes have kept waiting for longer. */
  readonly ahead: Amount;
  /** The age of the oldest call in flight, or 0. */
  readonly oldestMs: number;
  /** For how long no call has been sent or begun to wait, of those that are in flight or ahead. */
  readonly quietMs: number;
}

/** The meter's units for a unit of ours, which is a call or, if it is sized, a weight of 1. */
export interface Rates {
  readonly own: number;
  /** This is higher where other apps spend the limit while our calls are on their way. */
  readonly inFlight: number;
}

export const unitsOf = ({ isSized }: Meter, { calls, weight }: Amount) => (isSized ? weight : calls);

/** How many calls may be in flight while the room is unknown. A refusal comes quickly, so that doubles while no answer does. */
export function slowStart({ oldestMs }: Crowd, periodMs: number): number {
  const doublingMs = clamp(periodMs * DOUBLING_SHARE, SHORTEST_DOUBLING_MS, LONGEST_DOUBLING_MS);
  return 2 ** Math.floor(oldestMs / doublingMs);
}

/** Rounding hides the rate of a bucket that is nearly full. */
function refillMs({ limit, remaining, readAt, resetAt }: Omit<Meter, 'periodMs'>): number | undefined {
  const used = limit - remaining;
  return used >= limit / 20 ? ((resetAt - readAt) * limit) / used : undefined;
}

/** A window that was first seen near its end looks short, so its length counts as unknown until the next one. */
function lengthMs(
  { resetAt, longestResetMs = 0 }: Omit<Meter, 'periodMs'>,
  sentAt: number,
  before?: Meter,
): number | undefined {
  if (!before || sentAt < before.resetAt) return undefined;
  return Math.max(longestResetMs, Math.min(before.periodMs, resetAt - before.resetAt));
}

export function meterOf(report: Report, sentAt: number, seenAt: number, before: Meter | undefined): Meter {
  const { isBucket, isSized, remaining, windowMs } = report;
  const { ms, isSpan } = report.reset ?? { ms: windowMs ?? SHORTEST_PERIOD_MS, isSpan: true };
  const limit = Math.max(report.limit ?? before?.limit ?? 1, remaining);
  const readAt = Math.min(seenAt, sentAt + LONGEST_WAY_MS);
  const resetAt = Math.max(isBucket ? readAt : sentAt + 1, Math.ceil((isSpan ? readAt : seenAt) + ms));
  const longestResetMs = Math.max(resetAt - readAt, before?.longestResetMs ?? 0);
  const meter = { isBucket, isSized, limit, remaining, readAt, resetAt, windowMs, longestResetMs };
  const spanMs =
    (isBucket ? refillMs(meter) : (windowMs ?? lengthMs(meter, sentAt, before))) ?? before?.periodMs ?? NEVER;
  return {
    ...meter,
    periodMs: Math.round(clamp(spanMs, SHORTEST_PERIOD_MS, LONGEST_PERIOD_MS)),
  };
}

/** How a reading that was seen at `now` stands to others. Of two whose calls overlapped, the one with less room wins. */
export function orderOf({ isBucket, resetAt, remaining }: Meter, now: number): Pick<Note, 'seenAt' | 'rank'> {
  if (isBucket) return { seenAt: now, rank: -resetAt };
  // That of a window which has ended gives way to any of the next.
  return { seenAt: Math.min(now, resetAt), rank: resetAt > now ? remaining : Number.MAX_SAFE_INTEGER };
}

/** What the vendor would have left at `time` if nobody had called since. */
export function levelAt({ isBucket, limit, remaining, readAt, resetAt }: Meter, time: number): number {
  if (!isBucket || time <= readAt) return remaining;
  return time >= resetAt ? limit : remaining + ((limit - remaining) * (time - readAt)) / (resetAt - readAt);
}

/** When the call fits, unless an answer comes first. */
export function bucketDueAt(bucket: Meter, rates: Rates, call: Amount, crowd: Crowd): number {
  const { limit, remaining, readAt, resetAt, periodMs } = bucket;
  const perMs = (limit - remaining) / (resetAt - readAt) || limit / periodMs;
  const reserve = Math.floor(Math.min(limit * BUCKET_RESERVE, perMs * BUCKET_RESERVE_MS));
  const others =
    rates.inFlight * unitsOf(bucket, crowd.inFlight(periodMs)) + rates.own * unitsOf(bucket, crowd.ahead);
  // A size is only our guess, so the vendor gets to judge even one that looks too large.
  const needed = Math.min(limit, rates.own * unitsOf(bucket, call) + reserve) + others;
  if (needed <= remaining) return 0;
  return needed > limit ? NEVER : readAt + (needed - remaining) / perMs;
}

/** As `bucketDueAt`. `expiryAfter` says when `count` more of this process's calls will have left the window. */
export function windowDueAt(
  window: Meter,
  rates: Rates,
  call: Amount,
  crowd: Crowd,
  expiryAfter: (time: number, count: number) => number,
): number {
  const { limit, remaining, readAt, resetAt, periodMs } = window;
  const [inFlight, own] = [crowd.inFlight(periodMs), rates.own * unitsOf(window, call)];
  const needed = own + rates.inFlight * unitsOf(window, inFlight) + rates.own * unitsOf(window, crowd.ahead);
  const young = unitsOf(window, crowd.inFlight(periodMs * YOUNG_SHARE));
  const reserve = Math.min(Math.ceil(limit * WINDOW_RESERVE), MOST_WINDOW_RESERVE);
  if (needed + Math.max(young, reserve) <= remaining) return 0;

  // The window may be a sliding one, so its reset is no promise of more than one call.
  const others = inFlight.calls + crowd.ahead.calls;
  const mayProbe =
    others + call.calls === 1 ||
    (others + call.calls <= slowStart(crowd, periodMs) && needed + reserve <= limit);
  // Another app may have taken the reserve since, and would take a single free place too.
  const lastSecond = resetAt - RESET_ROUNDING_MS;
  const freedAt = expiryAfter(own > remaining ? Math.max(readAt, lastSecond) : readAt, reserve);
  const isWorthWaiting = freedAt < resetAt + RESET_ROUNDING_MS;
  const resetDueAt = mayProbe ? Math.max(resetAt, isWorthWaiting ? freedAt : 0) : NEVER;
  if (inFlight.calls + call.calls > 1) return resetDueAt;
  const probeAt = readAt + PROBE_PAUSE_MS;
  return Math.min(resetDueAt, freedAt, own <= remaining && probeAt < lastSecond ? probeAt : NEVER);
}
