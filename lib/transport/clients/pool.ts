// A node-redis pool, used one connection at a time, since commands on several would lose their order.

import { BorrowedConnection, type Connection, type Sender } from './node-redis-connection';

export interface Pool {
  readonly tasksQueueLength: number;
  execute(task: (connection: Connection) => Promise<void>): Promise<unknown>;
}

export function poolSender(pool: Pool, options: object): Sender {
  let borrowed: BorrowedConnection | undefined;
  const sender: Sender = {
    call(command) {
      // Steady load would keep the connection for good, so give it back when the app's own commands are waiting.
      if (!borrowed?.inFlight || (borrowed.isGranted && pool.tasksQueueLength > 0))
        borrowed = new BorrowedConnection((task) => pool.execute(task));
      return borrowed.use((connection) => {
        sender.connection = connection;
        // A pool also lends connections that are down, which would queue the command and send it late.
        if (!connection.isReady) throw new Error("the pool's connection is down");
        return connection.sendCommand(command, options);
      });
    },
  };
  return sender;
}
