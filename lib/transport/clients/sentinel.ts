// A node-redis Sentinel client, or what its `acquire()` returns.
//
// The client's commands share one borrowed connection to the primary. In version 5, a command that starts while
// the first is still borrowing waits for a connection of its own, which under steady traffic never comes.
// So we borrow first, in a turn of the event loop in which no other command can start.

import type { Timers } from '../../common/timers';
import type { Command } from './command';
import { BorrowedConnection, type Connection, type Sender } from './node-redis-connection';

/** The client does not show whether the app is waiting for the connection, so we give it back this often. */
const MAX_BORROW_MS = 100;

export interface SentinelClient {
  /** Borrows the shared connection. The public `use` would wait for good on a client with `reserveClient`. */
  _execute(isReadonly: boolean, task: (connection: Connection) => Promise<void>): Promise<unknown>;
  sendCommand(isReadonly: boolean, command: Command, options: object): Promise<unknown>;
}

export function sentinelSender(client: SentinelClient, options: object, timers: Timers): Sender {
  let borrowed: BorrowedConnection | undefined;
  let borrowedAt = 0;
  const sender: Sender = {
    call(command) {
      if (!borrowed?.inFlight || (borrowed.isGranted && timers.now() > borrowedAt + MAX_BORROW_MS)) {
        const previous = borrowed?.returned;
        borrowedAt = timers.now();
        borrowed = new BorrowedConnection(async (task) => {
          await previous;
          await new Promise<void>(timers.nextTurn);
          return client._execute(false, task);
        });
      }
      return borrowed.use((connection) => {
        sender.connection = connection;
        // Send through the client, which follows a failover. The connection does not.
        return client.sendCommand(false, command, options);
      });
    },
  };
  return sender;
}
