import type { ErrorCode } from '../public';

export class RateLimiterError extends Error {
  override name = 'RateLimiterError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

/** A value for a message. Objects and anything like a URL may hold a password, and stay hidden. */
function describe(value: unknown): string {
  if (typeof value === 'string') {
    if (/:\/\/|@|password/i.test(value)) return 'a string like a URL';
    return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  }
  if (Array.isArray(value)) return `an array of ${value.length}`;
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'bigint') return `${value}n`;
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

export function invalid(argument: string, value: unknown, accepted: string): RateLimiterError {
  return misuse(`${argument} must be ${accepted}, but got ${describe(value)}`);
}

export function misuse(message: string): RateLimiterError {
  return new RateLimiterError('INVALID_ARGUMENT', message);
}

export function unsupported(message: string): RateLimiterError {
  return new RateLimiterError('UNSUPPORTED', message);
}

export function tooOld(peer: string, version: number): RateLimiterError {
  return unsupported(`this adapter of sliding-limiter needs ${peer} ${version} or later`);
}

export function closed(): RateLimiterError {
  return new RateLimiterError('CLOSED', 'the limiter is closed');
}

export function messageOf(error: unknown): string {
  return String((error as Error | undefined)?.message ?? error);
}

/** Wraps a thrown primitive, since a framework takes `next(undefined)` or `next('route')` to mean "go on". */
export function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null ? (thrown as Error) : new Error(String(thrown));
}
