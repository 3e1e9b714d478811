// `wait` and `waitAll` of a rate limiter. Only programs that call them load this folder.

import type { Timers } from '../../common/timers';
import { identityOf } from '../../common/weak';
import type { Decision } from '../../public';
import type { Member } from '../group';
import { RateDesk } from './rate-desk';
import { neverFits, type Stop, Waiters, type WaitSettings } from './waiters';

export { readWaitSettings, Waiters } from './waiters';

export type WaitingMember = Member & Stop;

function keyOf({ id, request: { policy, limits, parameters } }: Member): string {
  return `${identityOf(policy)} ${limits} ${parameters} ${id.length} ${id}`;
}

function checkCost({ backend, request: { cost, limits, calendar } }: Member): void {
  const limit = Math.min(...limits);
  // Credits or an override may give more room than the request's limits.
  if (cost > limit && !calendar && !backend.overrides) throw neverFits(cost, limit);
}

/** Resolves to each member's decision. */
export function waitFor(
  given: readonly WaitingMember[],
  settings: WaitSettings,
  timers: Timers,
): Promise<Decision[]> {
  for (const member of given) checkCost(member);
  // Calls that list the same limits in another order belong in the same line.
  const members = given.toSorted((one, other) => (keyOf(one) < keyOf(other) ? -1 : 1));
  const openDesk = () => new RateDesk(members, timers);
  const admitted = Waiters.join(
    { key: members.map(keyOf).join(), stops: members, asked: members, openDesk },
    settings,
  );
  return given.length === 1
    ? admitted
    : admitted.then((all) => given.map((member) => all[members.indexOf(member)]));
}
