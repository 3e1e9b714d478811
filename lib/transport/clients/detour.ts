// Gets past a primary that has become a replica and kept its connections.
//
// Our scripts report READONLY inside a good reply, where no client looks. So the client is first shown
// the bare error, for `reconnectOnError` or its Sentinel logic to act on. If it stays, its connection
// is still not ours to drop, and commands go by a copy of it until it has reconnected or closed.

import { messageOf } from '../../common/errors';
import type { Timers } from '../../common/timers';
import { randomUuid } from '../../common/uuid';
import type { Bridge, ClientState, Copy, Route } from './bridge';
import type { Argument, Command } from './command';

const CHECK_PAUSE_MS = 500;
/** A client may hold on to a command, or to an attempt to connect. */
const CHECK_PATIENCE_MS = 5000;
/** Redis 6.2 would wrap the error in more text, and clients look at its start. */
const WRITE = `local reply = redis.pcall('DEL', KEYS[1])
if type(reply) == 'table' and reply.err:find('READONLY') then
  return { err = "READONLY You can't write against a read only replica." }
end
return reply`;

/** A copy of the client, which closes once it is retired and its commands have settled. */
class Spare {
  readonly #onEnd: (() => void)[] = [];
  #inFlight = 0;
  #isRetired = false;

  constructor(readonly copy: Copy) {}

  async call(command: Command): Promise<unknown> {
    this.#inFlight++;
    try {
      return await this.copy.bridge.call(command);
    } finally {
      if (--this.#inFlight === 0 && this.#isRetired) this.copy.close();
    }
  }

  /** Calls the listener if the route loses its connection while this is in use. */
  endsWith(route: Route, key: Argument, listener: () => void): void {
    const cancel = route.onceLost(key, listener);
    if (cancel) this.#onEnd.push(cancel);
  }

  retire(): void {
    this.#isRetired = true;
    for (const cancel of this.#onEnd) cancel();
    if (this.#inFlight === 0) this.copy.close();
  }
}

export class Detour implements Route {
  readonly #own: Bridge;
  readonly #timers: Timers;
  readonly #onSwitch: () => void;
  #spare: Spare | undefined;
  /** The check that is under way, with the copy that it tries. */
  #check: { copy?: Copy | undefined } | undefined;
  #nextCheckAt = 0;

  /** `onSwitch` is called when commands start to go another way. */
  constructor(own: Bridge, timers: Timers, onSwitch: () => void) {
    this.#own = own;
    this.#timers = timers;
    this.#onSwitch = onSwitch;
  }

  serverOf(key: Argument): string {
    return this.#own.serverOf(key);
  }

  state(key: Argument): ClientState {
    const state = this.#own.state(key);
    return state === 'ready' && this.#spare ? this.#spare.copy.bridge.state(key) : state;
  }

  call(command: Command): Promise<unknown> {
    return (this.#spare ?? this.#own).call(command);
  }

  onceLost(key: Argument, listener: () => void): (() => void) | undefined {
    return (this.#spare?.copy.bridge ?? this.#own).onceLost(key, listener);
  }

  /** Looks for the primary, if the server of this key of the limiter's takes no writes. */
  async check(key: Argument): Promise<void> {
    // A cluster's replica redirects.
    if (this.#own.topology === 'cluster' || this.#timers.now() < this.#nextCheckAt) return;
    this.#abandonCheck();
    const check: { copy?: Copy | undefined } = {};
    [this.#check, this.#nextCheckAt] = [check, this.#timers.now() + CHECK_PATIENCE_MS];
    const unused = Buffer.concat([Buffer.from(key), Buffer.from(randomUuid())]);
    const write = ['EVAL', WRITE, '1', unused];
    try {
      if (!(await this.#staysOnReplica(write, key)) || check !== this.#check) return;
      const copy = this.#own.copy?.();
      if (!copy) return;
      check.copy = copy;
      await copy.connect();
      await copy.bridge.call(write);
      await copy.selectDatabase();
      if (check !== this.#check || this.#own.state(key) !== 'ready') return;
      check.copy = undefined;
      this.#switchTo(copy, key);
    } catch {
      // The address leads to no primary yet. The next refusal starts another check.
    } finally {
      if (check === this.#check) {
        this.#abandonCheck();
        this.#nextCheckAt = this.#timers.now() + CHECK_PAUSE_MS;
      }
    }
  }

  close(): void {
    this.#abandonCheck();
    this.#spare?.retire();
    this.#spare?.copy.close();
    this.#spare = undefined;
  }

  async #staysOnReplica(write: Command, key: Argument): Promise<boolean> {
    if (this.state(key) !== 'ready') return false;
    const refusal = await this.call(write).then(() => '', messageOf);
    return refusal.startsWith('READONLY') && this.state(key) === 'ready';
  }

  #abandonCheck(): void {
    this.#check?.copy?.close();
    this.#check = undefined;
  }

  #switchTo(copy: Copy | undefined, key: Argument): void {
    this.#spare?.retire();
    this.#spare = copy && new Spare(copy);
    if (copy) {
      for (const route of [this.#own, copy.bridge])
        this.#spare?.endsWith(route, key, () => this.#switchTo(undefined, key));
    }
    this.#onSwitch();
  }
}
