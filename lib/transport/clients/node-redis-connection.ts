// One connection of node-redis: a plain client, or a part of a pool, a cluster or a Sentinel client.

import type { Address } from '../place';
import type { Command } from './command';
import type { Emitter } from './events';

/** What every kind of client has. */
export interface Client {
  readonly isOpen: boolean;
  /** A pool has none. */
  readonly isReady?: boolean;
  /** The promise API of a version 4 client in `legacyMode`. */
  readonly v4: Pick<Client, 'sendCommand'>;
  readonly options?: Address & {
    readonly legacyMode?: boolean;
    readonly database?: number;
    readonly socket?: Address;
  };
  sendCommand(...args: unknown[]): Promise<unknown>;
}

export interface Connection extends Client, Emitter {
  listenerCount(event: string): number;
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

/** A connection that a pool or Sentinel client lends for the length of a task. */
export class BorrowedConnection {
  isGranted = false;
  inFlight = 0;
  /** Resolves once the client has the connection back, or has refused to lend it. */
  readonly returned: Promise<unknown>;
  readonly #connection: Promise<Connection>;
  #giveBack = () => {};

  constructor(borrow: (task: (connection: Connection) => Promise<void>) => Promise<unknown>) {
    let returned!: Promise<unknown>;
    this.#connection = new Promise((grant, refuse) => {
      const hold = (connection: Connection) =>
        new Promise<void>((giveBack) => {
          this.#giveBack = giveBack;
          grant(connection);
        });
      returned = borrow(hold).catch(refuse);
    });
    this.returned = returned;
  }

  /** The connection goes back once its last command has settled. */
  async use(send: (connection: Connection) => Promise<unknown>): Promise<unknown> {
    this.inFlight++;
    try {
      const connection = await this.#connection;
      this.isGranted = true;
      return await send(connection);
    } finally {
      if (--this.inFlight === 0) this.#giveBack();
    }
  }
}
