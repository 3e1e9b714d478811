// Refuses limiters that would harm each other through the keys that they share.
//
// A counter and a prefetch both log hits in the future, and no hit is logged before an earlier one.
// So another limiter's hits would land in the future too, and keep its short window shut until then.

import { unsupported } from '../../common/errors';
import { identityOf, WeakValues } from '../../common/weak';
import { mostPrefetchMs, type Policy } from '../../model/policy';

const isCounter = (policy: Policy) => policy.sliceMs > 1;
const hasShorterWindow = (policy: Policy) => policy.windows.some(({ ms }) => ms < policy.longestMs);

/** The open limiters, by their counts. */
const policiesByCounts = new WeakValues<string, WeakValues<number, Policy>>();

function refuseClash(ahead: Policy, layered: Policy): void {
  if (!hasShorterWindow(layered)) return;
  if (!isCounter(ahead) && ahead.prefetchMs <= mostPrefetchMs(layered.windows)) return;
  const [one, cause] = isCounter(ahead)
    ? ['a counter', "the counter's rounded times"]
    : [`a limiter with prefetchMs ${ahead.prefetchMs}`, 'hits that are logged so far ahead'];
  throw unsupported(
    `${one} and a limiter with several windows cannot share the name '${ahead.name}' and their longest window, since ${cause} would keep the shorter windows shut. Give one of them another \`name\`.`,
  );
}

/** Returns a function that forgets the limiter. It is forgotten too once that function is collected. */
export function refuseClashes(counts: string, policy: Policy): () => void {
  if (!isCounter(policy) && policy.prefetchMs === 0 && !hasShorterWindow(policy)) return () => {};
  const others = policiesByCounts.getOrCreate(counts, () => new WeakValues());
  for (const other of others.values()) {
    refuseClash(policy, other);
    refuseClash(other, policy);
  }
  others.getOrCreate(identityOf(policy), () => policy);
  return () => others.delete(identityOf(policy));
}
