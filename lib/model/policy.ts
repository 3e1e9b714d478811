// The constructor's arguments, checked and with their defaults.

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
import type { StoreErrorPolicy } from '../public';

const MAX_WINDOWS = 8;
const COUNTER_SLICES = 60;
/** A limiter with a window this long is a budget: what it admits in an outage is not forgotten. */
export const BUDGET_MS = 86_400_000;
export const DEFAULT_TIMEOUT_MS = 500;

export const LIMITER_OPTIONS = [
  'store',
  'redis',
  'onStoreError',
  'outageShare',
  'timeoutMs',
  'maxWaitMs',
  'name',
  'prefix',
  'blockInSeconds',
  'algorithm',
  'layout',
  'denyCacheMs',
  'prefetchMs',
  'maxKeys',
  'maxWaiters',
  'trackDenials',
  'clock',
] as const;

export interface PolicyWindow {
  readonly name: string;
  readonly limit: number;
  readonly ms: number;
  readonly seconds: number;
}

export interface Policy {
  readonly windows: readonly PolicyWindow[];
  readonly longestMs: number;
  /** 1 for the log. */
  readonly sliceMs: number;
  readonly blockMs: number;
  readonly store: 'redis' | 'memory';
  readonly redis: unknown;
  readonly onStoreError: StoreErrorPolicy;
  readonly outageShare: number | undefined;
  readonly timeoutMs: number;
  readonly maxWaitMs: number;
  readonly name: string;
  readonly prefix: string;
  readonly layout: 'compact' | 'zset';
  readonly denyCacheMs: number;
  readonly prefetchMs: number;
  readonly maxKeys: number;
  readonly maxWaiters: number;
  readonly trackDenials: boolean;
  readonly clock: (() => number) | undefined;
}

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

/** Hits that are logged ahead are held longer, and this keeps that to a small part of any window. */
export const mostPrefetchMs = (windows: readonly PolicyWindow[]): number =>
  Math.floor(Math.min(...windows.map(({ ms }) => ms)) / 10);

function readPrefetchMs(given: unknown, windows: readonly PolicyWindow[]): number {
  const ms = given === undefined ? 0 : wholeNumber('prefetchMs', given, 0, MAX_DELAY_MS);
  const most = mostPrefetchMs(windows);
  if (ms > most) throw invalid('prefetchMs', given, `at most ${most}, a tenth of the shortest window`);
  return ms;
}

export const defaultPrefix = (layout: unknown): string => (layout === 'zset' ? 'rate_limit:' : 'sl:');

export const isBudget = ({ longestMs }: Policy): boolean => longestMs >= BUDGET_MS;

export function refusedOnZset(feature: string): Error {
  return unsupported(
    `layout 'zset' is a plain set of hits per id and cannot do ${feature}; use layout 'compact'`,
  );
}

export function readPolicy(first: unknown, second: unknown, third: unknown): Policy {
  const listed = Array.isArray(first);
  if (listed && third !== undefined)
    throw invalid('the argument after windows and options', third, 'left out');
  const options = fields('options', listed ? second : third, LIMITER_OPTIONS);
  const name = optionalName('name', options.name);
  const windows = listed ? readWindows(first, name) : [readWindow('', first, second, name)];
  const longestMs = Math.max(...windows.map(({ ms }) => ms));
  const blockMs = optionalDuration('blockInSeconds', options.blockInSeconds);

  const isCounter = choice('algorithm', options.algorithm, ['log', 'counter']) === 'counter';
  if (isCounter && windows.length > 1) {
    throw unsupported(`algorithm 'counter' takes one window, but got ${windows.length}; use algorithm 'log'`);
  }
  const trackDenials = choice('trackDenials', options.trackDenials, [false, true]);
  const prefetchMs = readPrefetchMs(options.prefetchMs, windows);
  const layout = choice('layout', options.layout, ['compact', 'zset']);
  if (layout === 'zset') {
    if (windows.length > 1) throw refusedOnZset('several windows');
    if (isCounter) throw refusedOnZset("algorithm 'counter'");
    if (blockMs > 0) throw refusedOnZset('blockInSeconds');
    if (trackDenials) throw refusedOnZset('trackDenials');
    if (prefetchMs > 0) throw refusedOnZset('prefetchMs');
    if (name !== undefined) throw refusedOnZset('name (a prefix keeps its policies apart)');
  }

  const {
    prefix = defaultPrefix(layout),
    outageShare,
    timeoutMs = DEFAULT_TIMEOUT_MS,
    denyCacheMs = 100,
    maxKeys = 1_000_000,
  } = options;
  if (typeof prefix !== 'string') throw invalid('prefix', prefix, 'a string');
  return {
    windows,
    longestMs,
    sliceMs: isCounter ? Math.ceil(longestMs / COUNTER_SLICES) : 1,
    blockMs,
    store: choice('store', options.store, ['redis', 'memory']),
    redis: options.redis,
    onStoreError: choice('onStoreError', options.onStoreError, ['memory', 'allow', 'deny', 'throw']),
    outageShare: outageShare === undefined ? undefined : share('outageShare', outageShare),
    timeoutMs: wholeNumber('timeoutMs', timeoutMs, 1, MAX_DELAY_MS),
    maxWaitMs: optionalBound('maxWaitMs', options.maxWaitMs, MAX_DELAY_MS),
    name: name ?? nameFromLimits(windows),
    prefix,
    layout,
    denyCacheMs: wholeNumber('denyCacheMs', denyCacheMs, 0, MAX_DELAY_MS),
    prefetchMs,
    maxKeys: wholeNumber('maxKeys', maxKeys, 1, 1_000_000_000),
    maxWaiters: optionalBound('maxWaiters', options.maxWaiters, 1_000_000_000),
    trackDenials,
    clock: optionalFunction('clock', options.clock as Policy['clock']),
  };
}
