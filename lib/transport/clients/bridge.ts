// What a transport needs of the app's own client. Clients are recognised by their shape, and never imported.

import type { Destination, Transport } from '../transport';
import type { Argument, Command } from './command';

export type ClientState = 'ready' | 'connecting' | 'closed';

export interface Route {
  /** The address of the server that has the key, as far as the client knows. */
  serverOf(key: Argument): string;
  /** Whether a command for the key would leave now. */
  state(key: Argument): ClientState;
  /** Resolves to the reply with Buffers for strings. */
  call(command: Command): Promise<unknown>;
  /** Calls the listener when the key's connection ends. Returns a cancel function, or nothing if it cannot listen. */
  onceLost(key: Argument, listener: () => void): (() => void) | undefined;
}

export interface Bridge extends Route, Pick<Destination, 'place' | 'keyPrefix'> {
  readonly topology: Transport['topology'];
  copy?(): ClientCopy | undefined;
}

/** A second client with the same settings. It never reconnects, and once connected keeps no process alive. */
export interface ClientCopy {
  readonly bridge: Bridge;
  connect(): Promise<unknown>;
  /** Selects the database that the app's client is on, if it differs from the one in the settings. */
  selectDatabase(): Promise<unknown>;
  close(): void;
}
