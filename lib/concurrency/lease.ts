import { randomUuid } from '../common/uuid';
import type { CLAIM, RENEW } from '../model/request';
import type { Cohort } from './cohorts';
import type { Hold } from './permit';

/** One token, from the call that asks for it until Redis is known not to have it. Times are by the timers' clock. */
export class Lease {
  state: 'asked for' | 'held' | 'ended' = 'asked for';
  hold: Hold | undefined;
  /** Set while there is work to do for it. */
  cohort: Cohort<Lease> | undefined;
  /** Whether Redis may have the token. */
  mayBeStored = false;
  /** Whether a command that would add the token may still be on its way. */
  isInDoubt = false;
  /** False while the permit runs on the word of `onStoreError`. */
  isConfirmed = false;
  /** The renewal or claim that is on its way. */
  sending: typeof RENEW | typeof CLAIM | undefined;
  /** The connection's count of interruptions when Redis last had the permit. */
  interruptions = 0;
  validUntil = 0;
  /** When `maxHoldSeconds` ends the permit. Once it has ended, when the tries to free it stop. */
  endsAt = 0;
  /** When a command that failed is tried again. */
  retryAt = Number.POSITIVE_INFINITY;
  #token: readonly number[] | undefined;

  constructor(readonly id: string) {}

  /** Two numbers of 48 random bits. */
  get token(): readonly number[] {
    if (this.#token) return this.#token;
    const uuid = randomUuid();
    this.#token = [uuid.slice(0, 8) + uuid.slice(9, 13), uuid.slice(24)].map((hex) =>
      Number.parseInt(hex, 16),
    );
    return this.#token;
  }
}
