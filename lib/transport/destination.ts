import type { Timers } from '../common/timers';
import { identityOf } from '../common/weak';
import { ClientTransport } from './client';
import { bridgeFor } from './clients/bridge';
import { placeOfClient } from './place';
import type { Destination } from './transport';

interface Platform {
  readonly timers: Timers;
  nativeDestination(option: unknown): Destination;
}

/** Reads the `redis` option: the app's own client, or where the Rust connection should go. */
export function destinationOf(platform: Platform, option: unknown): Destination {
  const bridge = bridgeFor(option, platform.timers);
  if (bridge === undefined) return platform.nativeDestination(option);
  return {
    key: `client ${identityOf(option as object)}`,
    place: placeOfClient(option as object, bridge.topology),
    isDefault: false,
    keyPrefix: bridge.keyPrefix,
    open: (settings) => new ClientTransport(bridge, platform.timers, settings),
  };
}
