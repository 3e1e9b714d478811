import { misuse } from '../../common/errors';
import { MAX_OVERRIDES, type Override } from '../../model/override';
import type { MaybePromise } from '../store';

/** Where a limiter's overrides are kept. Its calls fail with a `StoreFailure`. */
export interface OverrideBook {
  /** From this process's own copy. */
  get(id: string): Override | undefined;
  /** Resolves once that copy can be trusted. It is undefined if the copy already can. */
  catchUp(): Promise<unknown> | undefined;
  /** Resolves to false if there is no room. */
  set(id: string, override: Omit<Override, 'until'>, ms: number): MaybePromise<boolean>;
  /** Resolves to whether the id had one. */
  clear(id: string): MaybePromise<boolean>;
  list(): MaybePromise<[id: string, Override][]>;
}

/** Ids are kept whole in every process, so they are bounded. */
const MAX_ID_LENGTH = 1024;

export function checkOverrideId(id: string): void {
  if (id.length > MAX_ID_LENGTH)
    throw misuse(`an override's id may have ${MAX_ID_LENGTH} characters, but this one has ${id.length}`);
}

export const noRoom = () =>
  misuse(
    `the limiter has ${MAX_OVERRIDES} overrides already; clear some, or pass such limits with each call`,
  );
