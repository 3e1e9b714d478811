// What every limiter on Redis starts from, be it for rates or for permits.

import { codecOf } from '../../protocol/codec';
import { Keys } from '../../protocol/keys';
import { destinationOf } from '../../transport/destination';
import type { Destination } from '../../transport/transport';
import type { StoreContext } from '../store';

export interface Link {
  readonly destination: Destination;
  readonly keys: Keys;
  /** Equal for limiters that are sure to share counts. */
  readonly sharedCounts: string;
  /** Equal for limiters that may, since some destinations do not show which database they lead to. */
  readonly counts: string;
}

export function linkOf({ platform, policy }: StoreContext): Link {
  const destination = destinationOf(platform, policy.redis);
  const { key, place, keyPrefix } = destination;
  const keys = new Keys({ ...policy, prefix: keyPrefix + policy.prefix }, codecOf(platform).hash);
  return {
    destination,
    keys,
    sharedCounts: `${keys.keyspace} ${place ?? key}`,
    counts: `${keys.keyspace} ${place}`,
  };
}
