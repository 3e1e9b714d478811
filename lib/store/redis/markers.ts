// Removes a first try's marker once Redis has answered it. Otherwise each settlement would leave a key for long.

import { detached } from '../../common/recent';
import { type Change, type Once, RETIRE, type Retirement } from '../../model/request';
import type { Connection } from './connection';

/** Markers go in rounds, since Redis pays far more for a command than for one more call in it. */
const ROUND_MS = 1000;
/** A client may have sent the command twice, and the first copy may still be on its way. */
const RESEND_MS = 3_600_000;

type Send = (id: string, request: Retirement) => Promise<unknown>;

export class Markers {
  readonly #connection: Connection;
  readonly #send: Send;
  readonly #due: [string, Retirement][] = [];

  constructor(connection: Connection, send: Send) {
    this.#connection = connection;
    this.#send = send;
  }

  retire(id: string, request: Change, once: Once): void {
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
