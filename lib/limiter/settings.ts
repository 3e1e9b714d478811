// Reads the constructor's arguments into a policy.

import { invalid, unsupported } from '../common/errors';
import {
  choice,
  duration,
  fields,
  limitOf,
  optionalBound,
  optionalDuration,
  optionalFunction,
  optionalName,
  share,
  wholeNumber,
} from '../common/input';
import { MAX_DELAY_MS } from '../common/timers';
import { MAX_WINDOWS } from '../model/numbers';
import { mostPrefetchMs, type Policy, type PolicyWindow } from '../model/policy';
import { type Rule, requireFeature } from '../model/rule';
import { RULE_OPTIONS, ruleFor } from '../rules/algorithms';

export const DEFAULT_TIMEOUT_MS = 500;

/** A `ConcurrencyLimiter` takes these too. */
export const STORE_OPTIONS = [
  'store',
  'redis',
  'onStoreError',
  'outageShare',
  'timeoutMs',
  'maxWaitMs',
  'name',
  'prefix',
] as const;

export const LIMITER_OPTIONS = [
  ...STORE_OPTIONS,
  'blockInSeconds',
  'algorithm',
  'layout',
  'denyCacheMs',
  'prefetchMs',
  'maxKeys',
  'maxWaiters',
  'trackDenials',
  'overrides',
  'clock',
  ...RULE_OPTIONS,
] as const;

/** For another package's middleware, which judges each count by its own limit. */
export const HOSTED_OPTIONS = LIMITER_OPTIONS.filter((option) => option !== 'overrides');

function readWindow(path: string, limit: unknown, seconds: unknown, name: string | undefined): PolicyWindow {
  const checked = limitOf(`${path}limit`, limit);
  const ms = duration(`${path}windowInSeconds`, seconds);
  return { name: name ?? `${checked}-in-${ms / 1000}s`, limit: checked, ms, seconds: ms / 1000 };
}

function readWindows(list: readonly unknown[], limiterName: string | undefined): PolicyWindow[] {
  if (list.length === 0 || list.length > MAX_WINDOWS) {
    throw invalid('windows', list, `an array of 1 to ${MAX_WINDOWS} windows`);
  }
  return Array.from(list, (item, index) => {
    const path = `windows[${index}]`;
    const window = fields(path, item, ['limit', 'windowInSeconds', 'name']);
    const name = optionalName(`${path}.name`, window.name) ?? (list.length === 1 ? limiterName : undefined);
    return readWindow(`${path}.`, window.limit, window.windowInSeconds, name);
  });
}

function nameFromLimits(windows: readonly PolicyWindow[]): string {
  const parts = windows.map(({ limit, ms }) => `${limit}/${ms}`);
  return parts.sort().join(',');
}

function readPrefetchMs(given: unknown, windows: readonly PolicyWindow[]): number {
  const ms = given === undefined ? 0 : wholeNumber('prefetchMs', given, 0, MAX_DELAY_MS);
  const most = mostPrefetchMs(windows);
  if (ms > most) throw invalid('prefetchMs', given, `at most ${most}, a tenth of the shortest window`);
  return ms;
}

/** Without `ownRule`, the options choose the rule. */
export function readPolicy(first: unknown, second: unknown, third: unknown, ownRule?: Rule): Policy {
  const listed = Array.isArray(first);
  if (listed && third !== undefined)
    throw invalid('the argument after windows and options', third, 'left out');
  const options = fields('options', listed ? second : third, [
    ...LIMITER_OPTIONS,
    ...(ownRule?.options ?? []),
  ]);
  const name = optionalName('name', options.name);
  const windows = listed ? readWindows(first, name) : [readWindow('', first, second, name)];
  const longestMs = Math.max(...windows.map(({ ms }) => ms));
  const blockMs = optionalDuration('blockInSeconds', options.blockInSeconds);
  const trackDenials = choice('trackDenials', options.trackDenials, [false, true]);
  const overrides = choice('overrides', options.overrides, [false, true]);
  const prefetchMs = readPrefetchMs(options.prefetchMs, windows);

  const rule = ownRule ?? ruleFor(options);
  if (windows.length > 1) requireFeature(rule, 'several windows');
  if (blockMs > 0) requireFeature(rule, 'blocks', 'blockInSeconds');
  if (trackDenials) requireFeature(rule, 'trackDenials');
  if (overrides) requireFeature(rule, 'overrides');
  if (prefetchMs > 0) requireFeature(rule, 'prefetchMs');
  if (name !== undefined && rule.hasForeignKeys)
    throw unsupported(rule.refusal('name (a prefix keeps its policies apart)'));
  const ruleOptions = Object.fromEntries(rule.options.map((option) => [option, options[option]]));
  const terms = rule.terms(
    windows.map(({ limit }) => limit),
    longestMs,
    ruleOptions,
  );

  const {
    prefix = rule.defaultPrefix,
    outageShare,
    timeoutMs = DEFAULT_TIMEOUT_MS,
    denyCacheMs = 100,
    maxKeys = 1_000_000,
  } = options;
  if (typeof prefix !== 'string') throw invalid('prefix', prefix, 'a string');
  return {
    rule,
    ruleOptions,
    terms,
    windows,
    longestMs,
    sliceMs: rule.sliceMs?.(longestMs) ?? 1,
    blockMs,
    store: choice('store', options.store, ['redis', 'memory']),
    redis: options.redis,
    onStoreError: choice('onStoreError', options.onStoreError, ['memory', 'allow', 'deny', 'throw']),
    outageShare: outageShare === undefined ? undefined : share('outageShare', outageShare),
    timeoutMs: wholeNumber('timeoutMs', timeoutMs, 1, MAX_DELAY_MS),
    maxWaitMs: optionalBound('maxWaitMs', options.maxWaitMs, MAX_DELAY_MS),
    name: name ?? nameFromLimits(windows) + (rule.nameSuffix?.(terms) ?? ''),
    prefix,
    denyCacheMs: wholeNumber('denyCacheMs', denyCacheMs, 0, MAX_DELAY_MS),
    prefetchMs,
    maxKeys: wholeNumber('maxKeys', maxKeys, 1, 1_000_000_000),
    maxWaiters: optionalBound('maxWaiters', options.maxWaiters, 1_000_000_000),
    trackDenials,
    overrides,
    clock: optionalFunction('clock', options.clock as Policy['clock']),
  };
}
