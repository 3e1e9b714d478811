import type { RateLimiterError } from '../common/errors';

/** Why a store gave no answer. Users see only its `error`. */
export class StoreFailure {
  constructor(
    readonly error: RateLimiterError,
    readonly mayHaveRun: boolean,
    /** False if Redis is well, and only this call or key failed. */
    readonly isOutage: boolean,
  ) {}

  /** Whether the command may still be on its way. An error reply shows that it is not. */
  get mayRunLate(): boolean {
    return this.mayHaveRun && this.error.code !== 'STORE_REFUSED' && this.error.code !== 'WRONG_TYPE';
  }
}

export function rethrow(failure: unknown): never {
  throw failure instanceof StoreFailure ? failure.error : failure;
}
