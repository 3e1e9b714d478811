// One of the `limits` that the user has stated, and the limiter that counts it.

import { clamp } from '../common/clamp';
import { messageOf, RateLimiterError } from '../common/errors';
import { MAX_SECONDS, units } from '../common/input';
import type { Warnings } from '../common/warnings';
import type { Member } from '../limiter/group';
import { type Limiter, PARTS } from '../limiter/limiter';
import type { WaitingMember } from '../limiter/waiting/wait';
import { chargeOf } from '../model/decision';
import type { Decision } from '../public';
import { readCopy } from './bodies';
import type { Call } from './call';
import type { LimitSettings } from './settings';

/** A call counts for this much longer than the window, since one may reach the vendor sooner than an earlier one did. */
const [MARGIN_SHARE, LEAST_MARGIN_MS, MOST_MARGIN_MS] = [1 / 20, 100, 1000];
/** From this window on, the margin covers the opening of a connection too. */
const ROOMY_WINDOW_MS = 10_000;

export class Limit {
  readonly limiter: Limiter;
  readonly #settings: LimitSettings;
  readonly #marginMs: number;
  readonly #warnings: Warnings;

  constructor(
    settings: LimitSettings,
    warnings: Warnings,
    open: (limit: number, seconds: number) => Limiter,
  ) {
    const { limit, windowMs } = settings;
    this.#settings = settings;
    this.#warnings = warnings;
    this.#marginMs = clamp(windowMs * MARGIN_SHARE, LEAST_MARGIN_MS, MOST_MARGIN_MS);
    this.limiter = open(limit, Math.min((windowMs + this.#marginMs) / 1000, MAX_SECONDS));
  }

  get settles(): boolean {
    return this.#settings.actualCost !== undefined;
  }

  async memberFor(id: string, call: Call): Promise<WaitingMember> {
    const { path, limit, windowMs, cost: given = 1 } = this.#settings;
    const cost = units(
      `the result of ${path}.cost`,
      typeof given === 'function' ? await given(call.copy()) : given,
    );
    if (cost > limit)
      throw new RateLimiterError(
        'COST_EXCEEDS_LIMIT',
        `a cost of ${cost} can never fit ${path}, which is ${limit} in ${windowMs / 1000} s`,
      );
    return this.limiter[PARTS]().waiter(id, { cost });
  }

  /** Makes a call count from now, if it may have reached the vendor `delayMs` after its charge. */
  async moveIfLate({ ledger, request }: Member, decision: Decision, delayMs: number): Promise<void> {
    if (this.settles || this.#settings.windowMs >= ROOMY_WINDOW_MS || delayMs <= this.#marginMs / 2) return;
    const charge = chargeOf(decision);
    await Promise.all([ledger.addTo(charge, request.cost), ledger.takeBack(charge)]);
  }

  /** It takes its copy of the response at once. */
  async settle({ ledger }: Member, decision: Decision, request: Request, response: Response): Promise<void> {
    const { path, actualCost } = this.#settings;
    try {
      const cost = await readCopy(response, (copy) => actualCost?.(request, copy));
      if (cost !== undefined && cost !== null) await ledger.settle(decision, units('its result', cost), true);
    } catch (error) {
      // The message may quote the response, so only ours is shown.
      const cause =
        error instanceof RateLimiterError ? messageOf(error) : `it threw a ${(error as Error)?.name}`;
      this.#warnings.once('UNSETTLED', `${path}.actualCost failed, so the estimate stands: ${cause}`);
    }
  }
}
