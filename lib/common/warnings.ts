export type WarningKind =
  | 'CLOCK'
  | 'DEGRADED'
  | 'DENIALS'
  | 'DROPPED'
  | 'EVICTION'
  | 'FORWARDED_FOR'
  | 'LISTENER'
  | 'OVERLOAD'
  | 'OVERRIDES'
  | 'PER_WORKER'
  | 'QUEUE_FULL'
  | 'SHARED_COUNT'
  | 'SHARED_ID'
  | 'TRUST_PROXY'
  | 'UNSETTLED'
  | 'WRONG_TYPE';

export function warn(kind: WarningKind, message: string): void {
  const text = `sliding-limiter: ${message}`;
  if (typeof globalThis.process?.emitWarning === 'function') {
    process.emitWarning(text, { type: 'RateLimiterWarning', code: `SLIDING_LIMITER_${kind}` });
  } else {
    console.warn(text);
  }
}

/** Gives each kind of warning once. */
export class Warnings {
  readonly #given = new Set<WarningKind>();

  once(kind: WarningKind, message: string): void {
    if (this.#given.has(kind)) return;
    this.#given.add(kind);
    warn(kind, message);
  }
}
