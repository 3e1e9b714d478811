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
