// A connection that a node-redis pool or Sentinel client lends for the length of a task.

import type { Connection } from './node-redis-connection';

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
