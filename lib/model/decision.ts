// Turns a store's numbers into a Decision. `src/engine/request.rs` describes them.

import type { Decision, WindowUsage } from '../public';
import type { Admission } from './admission';
import type { Policy } from './policy';
import { CONSUME, type Request } from './request';

export const DENIED = 0;
export const ALLOWED = 1;
export const BLOCKED = 2;
const BLOCK_STARTED = 3;
export const NO_CHARGE = -1;
export const ANSWER_WINDOWS = 4;

/** What a decision did in its store, kept out of users' reach. */
export interface Charge {
  readonly policy: Policy;
  readonly id: string;
  /** With `hitTime`, names the hit. It is `NO_CHARGE` where there is none. */
  readonly generation: number;
  readonly hitTime: number;
  /** Those that no refund has taken or is taking. */
  units: number;
  /** Whether `onStoreError` made it. */
  readonly isOffline: boolean;
  /** If so, and the limiter is a budget, what Redis is to get for it. */
  admission?: Admission;
  /** What is left of the block that denied it. */
  readonly blockedMs: number;
  readonly startedBlock: boolean;
}

class Given {
  constructor(object: object) {
    // biome-ignore lint/correctness/noConstructorReturn: this is how a subclass adds a private field to a plain object
    return object;
  }
}

/** A decision stays a plain object, yet no copy of it carries the charge. A WeakMap is far slower. */
class Charged extends Given {
  readonly #charge: Charge;

  constructor(decision: Decision, charge: Charge) {
    super(decision);
    this.#charge = charge;
  }

  static of(value: Decision): Charge;
  static of(value: unknown): Charge | undefined;
  static of(value: unknown): Charge | undefined {
    return typeof value === 'object' && value !== null && #charge in value ? value.#charge : undefined;
  }
}

export const chargeOf = Charged.of;

function readUsage(index: number, request: Request, answer: ArrayLike<number>, at: number): WindowUsage {
  const window = request.policy.windows[index];
  const limit = request.limits[index];
  const count = answer[at + ANSWER_WINDOWS + 2 * index];
  return {
    name: window.name,
    limit,
    windowInSeconds: window.seconds,
    count,
    remaining: answer[at] >= BLOCKED || count > limit ? 0 : limit - count,
    resetMs: answer[at + ANSWER_WINDOWS + 2 * index + 1],
  };
}

export function readDecision(
  id: string,
  request: Request,
  answer: ArrayLike<number>,
  at: number,
  degraded: boolean,
): Decision {
  const { policy } = request;
  const allowed = answer[at] === ALLOWED;
  let deciding = readUsage(0, request, answer, at);
  const windows = [deciding];
  for (let index = 1; index < policy.windows.length; index++) {
    const usage = readUsage(index, request, answer, at);
    windows.push(usage);
    if (usage.limit - usage.count < deciding.limit - deciding.count) deciding = usage;
  }
  if (!allowed && answer[at + 2] >= 0) deciding = windows[answer[at + 2]];

  const decision: Decision = {
    allowed,
    limit: deciding.limit,
    count: deciding.count,
    remaining: deciding.remaining,
    retryAfterMs: allowed ? 0 : answer[at + 1],
    resetMs: deciding.resetMs,
    windows,
    degraded,
  };
  const generation = allowed && request.operation === CONSUME ? answer[at + 1] : NO_CHARGE;
  new Charged(decision, {
    policy,
    id,
    generation,
    hitTime: allowed ? answer[at + 2] : 0,
    units: generation === NO_CHARGE ? 0 : request.cost,
    isOffline: degraded,
    blockedMs: answer[at + 3],
    startedBlock: answer[at] === BLOCK_STARTED,
  });
  return decision;
}

/** A copy of a denial as it reads `elapsedMs` later. It holds no id. */
export function agedDenial(denial: Decision, elapsedMs: number): Decision {
  const aged: Decision = {
    ...denial,
    retryAfterMs: Math.max(1, denial.retryAfterMs - elapsedMs),
    resetMs: Math.max(0, denial.resetMs - elapsedMs),
    windows: denial.windows.map((usage) => ({ ...usage, resetMs: Math.max(0, usage.resetMs - elapsedMs) })),
  };
  const charge = chargeOf(denial);
  new Charged(aged, elapsedMs === 0 ? { ...charge, id: '', startedBlock: false } : charge);
  return aged;
}
