// What middleware needs of a limiter beyond its public methods. The key is a registered symbol, since an
// edge bundle has a copy of the classes that knows no other's instances.

import type { Policy } from '../model/policy';
import type { Backend } from '../store/backend';
import type { OpenRequests } from './open-requests';

/** A method, since inspecting a getter would show the policy's password. */
export const MOUNT: unique symbol = Symbol.for('sliding-limiter.mount');

export type Mount = Pick<Backend, 'counts' | 'shareWithin'> & { readonly isClosed: boolean };

export interface RateMount extends Mount {
  readonly policy: Policy;
  /** From its first call on, `close` waits for the requests that are added. */
  openRequests(): OpenRequests;
  /** Waits for the open requests, as `close` does. */
  drain(): Promise<void>;
}

export interface PermitMount extends Mount {
  readonly leaseMs: number;
  /** Aborts the permit's signal, and leaves it held. */
  interrupt(permit: object, cause: string): void;
}

export const mountOf = <Kind extends Mount = Mount>(limiter: object): Kind =>
  (limiter as { [MOUNT](): Kind })[MOUNT]?.();

/** Undefined for anything but a `RateLimiter`. */
export const policyOf = (limiter: unknown): Policy | undefined => mountOf<RateMount>(Object(limiter))?.policy;
