// What a store is asked to do. A request's `operation` tells which of the kinds below it is.

import type { Fields } from '../common/input';
import type { Admission } from './admission';
import type { Policy } from './policy';
import { newToken, receiptLifeMs } from './receipt';
import type { Terms } from './rule';

export const [CONSUME, ATTEMPT, PEEK, CHECK] = [0, 1, 2, 3] as const;
export const [REFUND, OVERDRAW, BLOCK, UNBLOCK, RESET, BACKFILL, RETIRE] = [4, 5, 6, 7, 8, 9, 10] as const;
export const [ACQUIRE, CLAIM, RENEW, RELEASE, ABANDON] = [11, 12, 13, 14, 15] as const;
export const [RESTART, SET_USAGE, GRANT, CLAIM_ALERT, RESTORE, LEAVE] = [16, 17, 18, 19, 20, 21] as const;

/** The generation in a refund that names its hit by time alone. */
export const ANY_GENERATION = 0;

/** What a change with `once` gives if it did not run. */
export const [SETTLED_BEFORE, TOO_OLD] = [-1, -2];

/** A client may have sent a command twice, and the first copy may still be on its way for this long. */
export const RESEND_MS = 3_600_000;

/** Of all changes with one token, only the first runs. It leaves a marker, which stops the others. */
export interface Once {
  readonly token: string;
  /** How long the marker lives. The change is refused after that. */
  readonly ms: number;
  /** Whether that time counts from the request's `hitTime`, and not from now. */
  readonly isFromHit: boolean;
  /** Any process may have the token of a receipt, which a grant's key counts as. Only this very call has had that of a first try. */
  readonly kind: 'receipt' | 'first try' | 'retry';
}

export interface Basics extends Terms {
  readonly policy: Policy;
  readonly cost: number;
}

/** What the way to a store reads of any request. Each kind requires the fields that it uses. */
interface Routed extends Basics {
  /** The rule's options with the call's own. */
  readonly ruleOptions?: Fields;
  readonly blockMs?: number;
  /** How far from now the hit is logged: ahead for a prefetch, and back for a backfill. */
  readonly offsetMs?: number;
  /** With `hitTime`, names a hit. */
  readonly generation?: number;
  readonly hitTime?: number;
  readonly once?: Once | undefined;
  /** That of a waiter that may hold the id's place, as `lua/common/place.lua` describes it. */
  readonly ticket?: number | undefined;
  /** Collects the calls that Redis must decide in one step. */
  readonly group?: unknown[] | undefined;
  /** Charges or gives back prefetched units, so no call of the user's awaits it. */
  readonly isPrefetch?: boolean;
  /** Goes ahead of the calls that wait for Redis, with no cap and no deadline. */
  readonly isUrgent?: boolean;
  /** Called if Redis may run the request, or has run it, and its caller gets no answer. */
  readonly onDoubt?: (() => void) | undefined;
}

/** Gives a decision. `ATTEMPT` charges a denial too, and `CHECK` is a `PEEK` whose denial starts a block. */
export interface DecisionRequest extends Routed {
  readonly operation: typeof CONSUME | typeof ATTEMPT | typeof PEEK | typeof CHECK;
  readonly blockMs: number;
  /** A try on behalf of `wait`, whose denials only the limiter sees. */
  readonly isWaiting: boolean;
  /** Goes to the fallback alone, since it follows up on an answer that Redis did not give. */
  readonly isOffline: boolean;
}

/** Changes what a hit cost, and gives the units that it moved. */
export interface Correction extends Routed {
  readonly operation: typeof REFUND | typeof OVERDRAW;
  readonly generation: number;
  readonly hitTime: number;
  /** If Redis cannot take it now, it is made later and does not fail. */
  readonly mayWait?: boolean;
  /** Whether the fallback made the hit. */
  readonly isOffline?: boolean;
  /** Set if a budget admitted the hit in an outage. */
  readonly admission?: Admission | undefined;
}

/** Gives 1 for a block that was lifted, and otherwise 0. `RESTART` is a reset that keeps a quota's credits. */
export interface Control extends Routed {
  readonly operation: typeof BLOCK | typeof UNBLOCK | typeof RESET | typeof RESTART;
}

/** Changes a quota. `src/model/request.rs` explains the operations. */
export interface Adjustment extends Routed {
  readonly operation: typeof SET_USAGE | typeof GRANT | typeof RESTORE;
}

/** Gives the share up to which the alerts of the period at `hitTime` had been claimed before. */
export interface Claim extends Routed {
  readonly operation: typeof CLAIM_ALERT;
  /** Gets that result if the backlog had to send the claim. */
  readonly onResult: (claimedBefore: number) => void;
}

/** Logs in Redis what was admitted in an outage, and gives the time that the hit got. */
export interface Backfill extends Routed {
  readonly operation: typeof BACKFILL;
}

/** Leaves the marker of `once` only `once.ms` more to live. */
export interface Retirement extends Routed {
  readonly operation: typeof RETIRE;
}

/** Gives the permits that the id then holds, negated unless this one is among them. `lua/rules/permits.lua` has the operations. */
export interface PermitRequest extends Routed {
  readonly operation: typeof ACQUIRE | typeof CLAIM | typeof RENEW | typeof RELEASE | typeof ABANDON;
  /** Gets Redis's time. */
  readonly onTime?: ((now: number) => void) | undefined;
}

/** Gives up the id's place, if this ticket has it. */
export interface Leaving extends Routed {
  readonly operation: typeof LEAVE;
  readonly ticket: number;
}

/** The changes that a limiter asks of its store. */
export type StoreChange = Correction | Control | Adjustment;
/** Gives one number. */
export type Change = StoreChange | Claim | Backfill | Retirement | PermitRequest | Leaving;
export type Request = DecisionRequest | Change;

export const isDecision = (request: Request): request is DecisionRequest => request.operation <= CHECK;

/** A request that is made from a waiter's copies its ticket, and has no use for it. */
export const ticketOf = ({ ticket, operation }: Request): number | undefined =>
  ticket !== undefined && (operation <= CHECK || operation === ACQUIRE || operation === LEAVE)
    ? ticket
    : undefined;

export const isCorrection = (request: Request): request is Correction =>
  request.operation === REFUND || request.operation === OVERDRAW;

export const isAdjustment = (request: Request): request is Adjustment =>
  request.operation === SET_USAGE || request.operation === GRANT;

/** Whether the request can bring a quota to a share that raises an alert. */
export const mayAlert = ({ operation }: Request) =>
  operation === CONSUME ||
  operation === CHECK ||
  operation === OVERDRAW ||
  operation === BACKFILL ||
  operation === SET_USAGE;

export const isReset = ({ operation }: Request) => operation === RESET || operation === RESTART;

/** Whether the decision charges its cost if it allows. */
export const charges = ({ operation }: DecisionRequest) => operation === CONSUME || operation === ATTEMPT;

/** A plain `consume`, which a wrapper may answer without asking the store behind it. */
export const isPlainConsume = (request: DecisionRequest) =>
  request.operation === CONSUME && !request.isWaiting && !request.isOffline && !request.group;

export function basicsOf(
  policy: Policy,
  { limits, parameters, calendar }: Terms = policy.terms,
  cost = 1,
): Basics {
  return { policy, cost, limits, parameters, calendar };
}

export function plainRequest(policy: Policy, operation: DecisionRequest['operation']): DecisionRequest {
  const { blockMs, ruleOptions } = policy;
  return {
    ...basicsOf(policy),
    ruleOptions,
    operation,
    blockMs,
    isWaiting: false,
    isOffline: false,
    group: undefined,
  };
}

/** Makes a correction safe to send again. A refund's marker need not outlast a hit that expires. */
export function firstTry({ operation, policy }: Pick<Correction | Claim, 'operation' | 'policy'>): Once {
  const isFromHit = operation === REFUND && policy.rule.hitsExpire;
  const ms = isFromHit ? policy.longestMs : receiptLifeMs(policy.longestMs);
  return { token: newToken(), ms, isFromHit, kind: 'first try' };
}
