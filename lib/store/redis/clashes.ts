// Refuses limiters that would harm each other through the keys that they share.
//
// A counter logs its hits at the end of their slice, a prefetch at the end of its time, and no hit is
// logged before an earlier one. So another limiter's hits would land in the future too, and keep its
// short window shut until then.

import { unsupported } from '../../common/errors';
import { identityOf, WeakValues } from '../../common/weak';
import { mostPrefetchMs, type Policy } from '../../model/policy';

const isCounter = (policy: Policy) => policy.sliceMs > 1;
const logsAhead = (policy: Policy) => isCounter(policy) || policy.prefetchMs > 0;
const hasShorterWindow = (policy: Policy) => policy.windows.some(({ ms }) => ms < policy.longestMs);

type Claims = WeakValues<string, WeakValues<number, Policy>>;
const [aheadOfTime, layeredLogs]: Claims[] = [new WeakValues(), new WeakValues()];

function refuseClash(ahead: Policy, layered: Policy): void {
  if (!isCounter(ahead) && ahead.prefetchMs <= mostPrefetchMs(layered.windows)) return;
  const [one, cause] = isCounter(ahead)
    ? ['a counter', "the counter's rounded times"]
    : [`a limiter with prefetchMs ${ahead.prefetchMs}`, 'hits that are logged so far ahead'];
  throw unsupported(
    `${one} and a limiter with several windows cannot share the name '${ahead.name}' and their longest window, since ${cause} would keep the shorter windows shut. Give one of them another \`name\`.`,
  );
}

/** Returns a function that gives the claim up. It also goes once that function is collected. */
export function claimKeyspace(counts: string, policy: Policy): () => void {
  const kinds: Claims[] = [];
  if (logsAhead(policy)) {
    for (const layered of layeredLogs.get(counts)?.values() ?? []) refuseClash(policy, layered);
    kinds.push(aheadOfTime);
  }
  if (hasShorterWindow(policy)) {
    for (const ahead of aheadOfTime.get(counts)?.values() ?? []) refuseClash(ahead, policy);
    kinds.push(layeredLogs);
  }
  const own = kinds.map((kind) => kind.obtain(counts, () => new WeakValues()));
  for (const claims of own) claims.obtain(identityOf(policy), () => policy);
  return () => {
    for (const claims of own) claims.delete(identityOf(policy));
  };
}
