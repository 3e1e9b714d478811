import { chargeOf } from '../../model/decision';
import type { Adjustment, Control, Correction, DecisionRequest } from '../../model/request';
import type { Decision, WindowUsage } from '../../public';

/** How the fallback starts from what Redis last showed. A rule's descriptor chooses one. */
export interface OutageStart {
  /** Whether it remembers no id. */
  readonly isEmpty: boolean;
  /** Takes note of Redis's answer, and returns whether it remembers the id. */
  noteDecision(id: string, request: DecisionRequest, decision: Decision): boolean;
  /** Takes note of an overdraft in Redis, or with negative units of a refund. */
  noteCorrection(id: string, request: Correction, units: number): void;
  /** Takes note of a change that Redis has made to a quota. */
  noteAdjustment?(id: string, request: Adjustment): void;
  /** A quota's credits, as Redis last showed them. */
  creditsOf?(id: string, request: DecisionRequest): number;
  noteControl(id: string, request: Control): void;
  /** Decides in the fallback's table. With `isRationed`, a call that costs more than the share may still fit. */
  decide(id: string, request: DecisionRequest, isRationed: boolean): Float64Array;
}

const isHalfFull = ({ count, limit }: WindowUsage) => count > 0 && 2 * count >= limit;

/** Other ids start an outage from nothing, since remembering them all would cost every call. */
export const isWorthRemembering = (decision: Decision): boolean =>
  (!decision.allowed && chargeOf(decision).blockedMs > 0) || decision.windows.some(isHalfFull);
