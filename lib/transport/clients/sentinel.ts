// A node-redis Sentinel client, or a lease from its `acquire()`.
//
// Its commands share one lease on the primary's connection. In version 5, those that start while the
// first still asks for it each wait for a lease of their own, which under steady traffic never comes.
// So the shared lease is taken first, in a turn where no other command can start.

import type { Timers } from '../../common/timers';
import type { Command } from './command';
import { Lease } from './lease';
import type { Caller, Member } from './member';

/** The app may be waiting for the connection, which the client does not show. */
const MAKE_WAY_AFTER_MS = 100;

export interface SentinelClient {
  /** Joins the shared lease. The public `use` would wait for good on a client with `reserveClient`. */
  _execute(isReadonly: boolean, task: (member: Member) => Promise<void>): Promise<unknown>;
  sendCommand(isReadonly: boolean, command: Command, options: object): Promise<unknown>;
}

export function sentinelCaller(client: SentinelClient, options: object, timers: Timers): Caller {
  let lease: Lease<Member> | undefined;
  let since = 0;
  const caller: Caller = {
    call(command) {
      if (!lease?.inFlight || (lease.isGranted && timers.now() > since + MAKE_WAY_AFTER_MS)) {
        const previous = lease?.ended;
        since = timers.now();
        lease = new Lease(async (task) => {
          await previous;
          await new Promise<void>(timers.nextTurn);
          return client._execute(false, task);
        });
      }
      return lease.use((member) => {
        caller.member = member;
        // Not the member's own, since the client follows a failover.
        return client.sendCommand(false, command, options);
      });
    },
  };
  return caller;
}
