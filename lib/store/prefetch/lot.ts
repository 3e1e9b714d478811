// Units that were charged ahead in one call, and the time in which they may be used.

import { chargeOf } from '../../model/decision';
import type { Decision } from '../../public';

/** Redis drops the fraction of a millisecond from its time. */
const ROUNDING_MS = 1;
/** Twice the most by which NTP slews a clock. */
const CLOCK_DRIFT = 0.001;

export class Lot {
  /** The units that are not yet handed out or given back. */
  units: number;
  readonly generation: number;
  readonly hitTime: number;
  /** By the timers' clock. */
  readonly until: number;
  /** The timers' clock stands still while the machine is suspended, and this one does not. */
  readonly #wallUntil: number;

  /** Redis ran the charge after `sentAt`, so the time under which it is logged comes after `until`. */
  constructor(answer: Decision, sentAt: number, wallSentAt: number) {
    const { units, generation, hitTime, policy } = chargeOf(answer);
    const lifeMs = policy.prefetchMs * (1 - CLOCK_DRIFT) - ROUNDING_MS;
    this.units = units;
    this.generation = generation;
    this.hitTime = hitTime;
    this.until = sentAt + lifeMs;
    this.#wallUntil = wallSentAt + lifeMs;
  }

  isUsable(now: number): boolean {
    return now < this.until && Date.now() < this.#wallUntil;
  }
}
