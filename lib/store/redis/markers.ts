// Clears away the markers of first tries that Redis has answered, or each settlement would leave a key for long.

import { detached } from '../../common/recent';
import { type Once, RETIRE, type Request } from '../../model/request';
import type { Connection } from './connection';

/** They go in rounds, since a command costs Redis far more than one more call in it. */
const ROUND_MS = 1000;
/** A client may have sent the command twice, and the first copy may still be on its way. */
const RESEND_MS = 3_600_000;

type Send = (id: string, request: Request) => Promise<unknown>;

export class Markers {
  readonly #connection: Connection;
  readonly #send: Send;
  readonly #due: [string, Request][] = [];

  constructor(connection: Connection, send: Send) {
    this.#connection = connection;
    this.#send = send;
  }

  retire(id: string, request: Request, once: Once): void {
    const { transport, timers } = this.#connection;
    const ms = transport.resends ? RESEND_MS : 0;
    if (once.ms <= ms) return;
    const retirement = { ...request, operation: RETIRE, once: { ...once, ms } };
    if (this.#due.push([detached(id), retirement]) === 1) timers.unrefTimeout(ROUND_MS, () => this.flush());
  }

  /** A marker that this misses still expires. */
  flush(): void {
    for (const [id, request] of this.#due.splice(0)) this.#send(id, request).catch(() => {});
  }
}
