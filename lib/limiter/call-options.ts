import { type Fields, readLimits, units } from '../common/input';
import type { Policy } from '../model/policy';
import type { DecisionRequest } from '../model/request';
import { requireFeature } from '../model/rule';

/** The rule's options with the call's own, or undefined if the call has none. */
function ruleOptionsOf({ rule, ruleOptions }: Policy, options: Fields): Fields | undefined {
  let merged: Record<string, unknown> | undefined;
  for (const option of rule.options) {
    // A database has null where a customer has no zone or anchor.
    if (options[option] === undefined || options[option] === null) continue;
    merged ??= { ...ruleOptions };
    merged[option] = options[option];
  }
  return merged;
}

/** `base` with a call's own cost, limit and options of the rule. */
export function withCallOptions(base: DecisionRequest, options: Fields): DecisionRequest {
  const { policy } = base;
  const { rule, windows, longestMs } = policy;
  const cost = options.cost === undefined ? 1 : units('cost', options.cost);
  if (cost !== 1) requireFeature(rule, 'costs', 'a cost other than 1');
  const own = ruleOptionsOf(policy, options);
  if (options.limit === undefined && !own) return cost === 1 ? base : { ...base, cost };

  const asked =
    options.limit === undefined
      ? windows.map(({ limit }) => limit)
      : readLimits(options.limit, windows.length);
  const ruleOptions = own ?? policy.ruleOptions;
  const { limits, parameters, calendar } = rule.terms(asked, longestMs, ruleOptions);
  return { ...base, cost, limits, parameters, calendar, ruleOptions };
}
