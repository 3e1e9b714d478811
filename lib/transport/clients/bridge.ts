// The little that a transport needs of the app's own client. Clients are known by their shape, and never loaded.

import { misuse } from '../../common/errors';
import type { Timers } from '../../common/timers';
import type { Transport } from '../transport';
import type { Argument, Command } from './command';
import { ioredisBridge, isIoredis } from './ioredis';
import { isNodeRedis, nodeRedisBridge } from './node-redis';

export type ClientState = 'ready' | 'connecting' | 'closed';

export interface Route {
  /** The address of the server that has the key, as far as the client knows. */
  serverOf(key: Argument): string;
  /** Whether a command for the key would leave now. */
  state(key: Argument): ClientState;
  /** Resolves to the reply with Buffers for strings. */
  call(command: Command): Promise<unknown>;
  /** Calls the listener when the key's connection ends. It returns a way to cancel that, if it can listen yet. */
  onceLost(key: Argument, listener: () => void): (() => void) | undefined;
}

export interface Bridge extends Route {
  readonly topology: Transport['topology'];
  readonly keyPrefix: string;
  copy?(): Copy | undefined;
}

/** A second client with the same settings. It never reconnects, and once connected keeps no process alive. */
export interface Copy {
  readonly bridge: Bridge;
  connect(): Promise<unknown>;
  /** Follows the app's client, if that has left the database of its settings. */
  selectDatabase(): Promise<unknown>;
  close(): void;
}

/** Gives nothing for settings, and throws for an object that is neither those nor a client. */
export function bridgeFor(option: unknown, timers: Timers): Bridge | undefined {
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
