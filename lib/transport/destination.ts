import { misuse } from '../common/errors';
import type { Timers } from '../common/timers';
import { identityOf } from '../common/weak';
import { ClientTransport } from './client';
import type { Bridge } from './clients/bridge';
import { ioredisBridge, isIoredis } from './clients/ioredis';
import { isNodeRedis, nodeRedisBridge } from './clients/node-redis';
import type { Destination } from './transport';

interface Platform {
  readonly timers: Timers;
  nativeDestination(option: unknown): Destination;
}

/** Returns a bridge for a client and nothing for settings. Throws for a promise or an unsupported client. */
function bridgeFor(option: unknown, timers: Timers): Bridge | undefined {
  if (typeof option !== 'object' || option === null) return undefined;
  if (isIoredis(option)) return ioredisBridge(option);
  if (isNodeRedis(option)) return nodeRedisBridge(option, timers);
  const { then, sendCommand, get, eval: evaluate } = option as Record<string, unknown>;
  if (typeof then === 'function')
    throw misuse('redis is a promise; await it, or pass the client that it resolves to');
  if ([sendCommand, get, evaluate].some((method) => typeof method === 'function')) {
    throw misuse(
      'redis is no client of ioredis, iovalkey or node-redis 4 or later. Pass one of those, or a URL.',
    );
  }
  return undefined;
}

/** Reads the `redis` option: the app's own client, or where the Rust connection should go. */
export function destinationOf(platform: Platform, option: unknown): Destination {
  const bridge = bridgeFor(option, platform.timers);
  if (bridge === undefined) return platform.nativeDestination(option);
  return {
    key: `client ${identityOf(option as object)}`,
    place: bridge.place,
    isDefault: false,
    keyPrefix: bridge.keyPrefix,
    open: (settings) => new ClientTransport(bridge, platform.timers, settings),
  };
}
