// `consumeAll`: several limits, charged all or not at all.

import { invalid, misuse, unsupported } from '../common/errors';
import type { PendingCount } from '../common/pending-count';
import { chargeOf } from '../model/decision';
import { NO_CHARGE } from '../model/numbers';
import { CHECK, type DecisionRequest } from '../model/request';
import { requireFeature } from '../model/rule';
import type { Decision, GroupDecision } from '../public';
import type { Backend } from '../store/backend';
import { asItIs, type MaybePromise } from '../store/store';
import type { Ledger } from './ledger';
import type { Observers } from './observers';

export const MAX_ENTRIES = 16;
const PATHS = Array.from({ length: MAX_ENTRIES }, (_, index) => `entries[${index}]`);

/** One entry, with the parts of its limiter that a group needs. */
export interface Member {
  readonly id: string;
  readonly request: DecisionRequest;
  readonly backend: Backend;
  readonly ledger: Ledger;
  readonly observers: Observers;
  readonly groups: PendingCount;
}

const isAllowed = ({ allowed }: Decision) => allowed;
const isCharged = (decision: Decision) => chargeOf(decision).generation !== NO_CHARGE;

export function readMembers<Kind extends Member>(
  method: string,
  entries: unknown,
  memberOf: (entry: unknown, path: string) => Kind,
): Kind[] {
  if (!Array.isArray(entries) || entries.length > MAX_ENTRIES) {
    throw invalid('entries', entries, `an array of up to ${MAX_ENTRIES} of { limiter, id, cost, limit }`);
  }
  const members: Kind[] = [];
  for (const entry of entries) {
    const path = PATHS[members.length];
    const member = memberOf(entry, path);
    const { id, backend, request } = member;
    requireFeature(request.policy.rule, 'groups', method);
    if (members.length > 0 && backend.target !== members[0].backend.target) {
      throw unsupported(
        `${path} is on another store or Redis target than entries[0], so they cannot be charged together`,
      );
    }
    const twin = members.findIndex(
      (other) => other.id === id && other.backend.keyspace() === backend.keyspace(),
    );
    if (twin >= 0)
      throw misuse(
        `entries[${twin}] and ${path} name the same limiter and id twice; add their costs up in one entry`,
      );
    members.push(member);
  }
  return members;
}

export function decideAll(members: readonly Member[]): MaybePromise<Decision[]> {
  if (members.length === 0 || !members[0].backend.keeper) return decideLocally(members, false);
  const catchingUp = [];
  for (const { id, backend } of members) {
    const { keeper, overrides } = backend;
    if (keeper?.isBehind(id)) catchingUp.push(keeper.backlog.catchUp(id, keeper));
    const reading = overrides?.catchUp();
    if (reading) catchingUp.push(reading);
  }
  if (catchingUp.length === 0) return decideOnRedis(members);
  return Promise.all(catchingUp).then(() => decideOnRedis(members));
}

export function outcomeOf(members: readonly Member[], decisions: Decision[]): GroupDecision {
  const allowed = decisions.every(isAllowed);
  let retryAfterMs = 0;
  for (let index = 0; index < decisions.length; index++) {
    const decision = decisions[index];
    const { id, request, observers } = members[index];
    // An entry that fit in a denied group was only looked at.
    if (decision.allowed === allowed) observers.decided(id, request.cost, decision);
    retryAfterMs = Math.max(retryAfterMs, decision.retryAfterMs);
  }
  return { allowed, retryAfterMs, degraded: decisions.some(({ degraded }) => degraded), decisions };
}

/** This is atomic: nothing else runs between the checks and the charges, and passing time only frees room. */
function decideLocally(members: readonly Member[], isOffline: boolean): Decision[] {
  const decide = (change: Partial<DecisionRequest>) =>
    members.map(
      ({ id, request, backend }) =>
        backend.store.decide(id, { ...request, ...change, isOffline }, asItIs) as Decision,
    );
  const checks = decide({ operation: CHECK });
  return checks.every(isAllowed) ? decide({}) : checks;
}

function decideOnRedis(members: readonly Member[]): Promise<Decision[]> {
  const group: unknown[] = [];
  const asking = members.map(({ id, request, backend }) =>
    backend.store.decide(id, { ...request, group }, asItIs),
  );
  members[0].backend.keeper?.redis.sendGroup(group);
  const complete = () => completeOnRedis(members, asking);
  return Promise.all(asking).then((first) => (first.every(isCharged) ? first : complete()), complete);
}

/** For a group that one step did not charge whole. */
async function completeOnRedis(
  members: readonly Member[],
  asking: MaybePromise<Decision>[],
): Promise<Decision[]> {
  const first = await allOrNone(members, asking);
  if (!first.every(isAllowed)) return first;
  if (first.every(({ degraded }) => degraded)) return decideLocally(members, true);

  // The keys lie on several servers, or Redis answered for only some of them.
  const charging = members.map(({ id, request, backend }, index) =>
    isCharged(first[index])
      ? first[index]
      : backend.store.decide(id, { ...request, isOffline: first[index].degraded }, asItIs),
  );
  return allOrNone(members, charging, first);
}

/** Unless all were allowed, refunds the entries that were charged. Their `checks` then stand for their decisions. */
async function allOrNone(
  members: readonly Member[],
  asking: MaybePromise<Decision>[],
  checks?: Decision[],
): Promise<Decision[]> {
  const all = Promise.all(asking);
  const decisions = await all.catch(() => undefined);
  if (decisions?.every(isAllowed) || (decisions && !decisions.some(isCharged))) return decisions;

  const refunds = asking.map(async (pending, index) =>
    members[index].ledger.takeBack(chargeOf(await pending)),
  );
  await Promise.allSettled(refunds);
  return (await all).map((decision, index) => (decision.allowed && checks ? checks[index] : decision));
}
