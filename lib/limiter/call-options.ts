import { invalid } from '../common/errors';
import { defined, type Fields, limitOf, units } from '../common/input';
import type { DecisionRequest } from '../model/request';
import { requireFeature } from '../model/rule';

function readLimits(limit: unknown, count: number): number[] {
  if (!Array.isArray(limit) && count === 1) return [limitOf('limit', limit)];
  if (!Array.isArray(limit) || limit.length !== count) {
    throw invalid('limit', limit, `an array of ${count}, with one limit per window`);
  }
  return Array.from(limit, (one, index) => limitOf(`limit[${index}]`, one));
}

/** `base` with a call's own cost, limit and options of the rule. */
export function withCallOptions(base: DecisionRequest, options: Fields): DecisionRequest {
  const { rule, ruleOptions, windows, longestMs } = base.policy;
  const cost = options.cost === undefined ? 1 : units('cost', options.cost);
  if (cost !== 1) requireFeature(rule, 'costs', 'a cost other than 1');
  const setsRuleOption = rule.options.some((option) => options[option] !== undefined);
  if (options.limit === undefined && !setsRuleOption) return cost === 1 ? base : { ...base, cost };

  const asked =
    options.limit === undefined
      ? windows.map(({ limit }) => limit)
      : readLimits(options.limit, windows.length);
  const { limits, parameters } = rule.terms(
    asked,
    longestMs,
    setsRuleOption ? { ...ruleOptions, ...defined(options) } : ruleOptions,
  );
  return { ...base, cost, limits, parameters };
}
