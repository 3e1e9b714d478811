// A node-redis pool, used one connection at a time, since commands on several would lose their order.

import { Lease } from './lease';
import type { Caller, Member } from './member';

export interface Pool {
  readonly tasksQueueLength: number;
  execute(task: (member: Member) => Promise<void>): Promise<unknown>;
}

export function poolCaller(pool: Pool, options: object): Caller {
  let lease: Lease<Member> | undefined;
  const caller: Caller = {
    call(command) {
      // Under steady load a lease would never end, so it makes way for the app's own commands.
      if (!lease?.inFlight || (lease.isGranted && pool.tasksQueueLength > 0))
        lease = new Lease((task) => pool.execute(task));
      return lease.use((member) => {
        caller.member = member;
        // A pool lends out connections that are down, and they would keep the command for later.
        if (!member.isReady) throw new Error("the pool's connection is down");
        return member.sendCommand(command, options);
      });
    },
  };
  return caller;
}
