// The constructor's arguments, checked and with their defaults.

import { invalid } from '../common/errors';
import { duration, fields, isInfinite, limitOf } from '../common/input';
import { readPolicy, STORE_OPTIONS } from '../limiter/settings';
import type { Policy } from '../model/policy';
import { permits } from '../rules/permits';

export const CONCURRENCY_OPTIONS = [
  'leaseSeconds',
  'maxHoldSeconds',
  ...STORE_OPTIONS,
  'maxWaiters',
] as const;

const [MIN_LEASE_MS, MAX_LEASE_MS] = [100, 86_400_000];

export interface Settings extends Policy {
  readonly leaseMs: number;
  readonly maxHoldMs: number;
}

export function readSettings(givenLimit: unknown, options: unknown): Settings {
  const limit = limitOf('limit', givenLimit);
  const given = fields('options', options, CONCURRENCY_OPTIONS);
  const { leaseSeconds = 30, maxHoldSeconds = 3600, name = `${limit}`, ...storeOptions } = given;
  const leaseMs = duration('leaseSeconds', leaseSeconds);
  if (leaseMs < MIN_LEASE_MS || leaseMs > MAX_LEASE_MS) {
    throw invalid('leaseSeconds', leaseSeconds, `from ${MIN_LEASE_MS / 1000} to ${MAX_LEASE_MS / 1000}`);
  }
  return {
    ...readPolicy(limit, leaseSeconds, { ...storeOptions, name }, permits),
    leaseMs,
    maxHoldMs: isInfinite(maxHoldSeconds)
      ? Number.POSITIVE_INFINITY
      : duration('maxHoldSeconds', maxHoldSeconds),
  };
}
