// Turns a store's numbers into a Decision.

import type { Decision, Usage, WindowUsage } from '../public';
import type { Admission } from './admission';
import type { Calendar, Standing } from './calendar';
import {
  ALLOWED,
  BLOCK_STARTED,
  BLOCKED_MS,
  COUNT,
  commonLength,
  DECIDING,
  GENERATION,
  HIT_TIME,
  LIMIT,
  NO_CHARGE,
  NO_WINDOW,
  RESET_MS,
  usageAt,
  VERDICT,
  WAIT_MS,
} from './numbers';
import type { Policy } from './policy';
import type { DecisionRequest, Request } from './request';

/** What a decision did in its store, kept out of users' reach. */
export interface Charge {
  readonly policy: Policy;
  readonly id: string;
  /** The rule's, as the call had them. */
  readonly parameters: readonly number[];
  readonly calendar: Calendar | undefined;
  /** A quota's, unless `onStoreError` assumed the answer. */
  readonly standing: Standing | undefined;
  /** With `hitTime`, names the hit. It is `NO_CHARGE` where there is none. */
  readonly generation: number;
  readonly hitTime: number;
  /** The units that no refund has taken or is taking. */
  units: number;
  /** Whether `onStoreError` made it. */
  readonly isOffline: boolean;
  /** What Redis is to get for it, if a budget admitted it in an outage. */
  admission?: Admission;
  /** What is left of the block that denied it, or of its wait behind a waiter's place. */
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

/** The units that one of the decision's windows admits in the long run. */
export function sustainedLimitOf(decision: Decision, { limit }: Usage = decision): number {
  const charge = chargeOf(decision);
  return charge?.policy.rule.sustainedLimit?.(charge.parameters) ?? limit;
}

function readUsage(index: number, policy: Policy, answer: ArrayLike<number>, at: number): WindowUsage {
  const window = policy.windows[index];
  const usage = at + usageAt(index);
  const limit = answer[usage + LIMIT];
  const count = answer[usage + COUNT];
  return {
    name: window.name,
    limit,
    windowInSeconds: window.seconds,
    count,
    remaining: answer[at + BLOCKED_MS] > 0 || count > limit ? 0 : limit - count,
    resetMs: answer[usage + RESET_MS],
  };
}

/** Undefined if the rule has none, or no store gave the answer. */
export function standingOf(request: Request, answer: ArrayLike<number>, at: number): Standing | undefined {
  if (request.calendar === undefined) return undefined;
  const from = at + commonLength(request);
  return from < answer.length ? request.policy.rule.readStanding?.(answer, from) : undefined;
}

export function readDecision(
  id: string,
  request: DecisionRequest,
  answer: ArrayLike<number>,
  at: number,
  degraded: boolean,
): Decision {
  const { policy } = request;
  const allowed = answer[at + VERDICT] === ALLOWED;
  let deciding = readUsage(0, policy, answer, at);
  const standing = standingOf(request, answer, at);
  if (standing) {
    // The answer's limit includes the credits, which users see only in `remaining`.
    deciding.limit = Math.min(deciding.limit, request.limits[0]);
    deciding.windowInSeconds = (standing.current.end - standing.current.start) / 1000;
  }
  const windows = [deciding];
  for (let index = 1; index < policy.windows.length; index++) {
    const usage = readUsage(index, policy, answer, at);
    windows.push(usage);
    if (usage.limit - usage.count < deciding.limit - deciding.count) deciding = usage;
  }
  if (!allowed && answer[at + DECIDING] !== NO_WINDOW) deciding = windows[answer[at + DECIDING]];

  const decision: Decision = {
    allowed,
    limit: deciding.limit,
    count: deciding.count,
    remaining: deciding.remaining,
    retryAfterMs: allowed ? 0 : Math.max(answer[at + WAIT_MS], answer[at + BLOCKED_MS]),
    resetMs: deciding.resetMs,
    windows,
    degraded,
  };
  const generation = answer[at + GENERATION];
  new Charged(decision, {
    policy,
    id,
    parameters: request.parameters,
    calendar: request.calendar,
    standing,
    generation,
    hitTime: answer[at + HIT_TIME],
    units: generation === NO_CHARGE ? 0 : request.cost,
    isOffline: degraded,
    blockedMs: answer[at + BLOCKED_MS],
    startedBlock: answer[at + VERDICT] === BLOCK_STARTED,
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
