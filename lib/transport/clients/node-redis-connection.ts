// One connection of node-redis: a plain client, or a part of a pool, a cluster or a Sentinel client.

import type { Command } from './command';
import type { Emitter } from './events';

export interface Connection extends Emitter {
  readonly isOpen: boolean;
  readonly isReady: boolean;
  readonly options?: { readonly database?: number; readonly socket?: object };
  listenerCount(event: string): number;
  sendCommand(command: Command, options?: object): Promise<unknown>;
  duplicate(overrides: object): Connection;
  connect(): Promise<unknown>;
  unref?(): void;
  /** Version 4 has only `disconnect`. */
  destroy?(): void;
  disconnect(): Promise<unknown>;
}

/** How commands reach a kind of client. */
export interface Sender {
  call(command: Command): Promise<unknown>;
  /** The connection that carried the last command. */
  connection?: Connection;
}
