// Reaches the new primary when the app's client is still connected to an old one, which is now a replica.
//
// Our scripts report READONLY inside a successful reply, where no client looks. So we first provoke the bare
// error, for `reconnectOnError` or the client's Sentinel logic to act on. If the client stays on the replica, we
// may not drop its connection, so commands go through a copy of the client until it reconnects or closes.

import { messageOf } from '../../common/errors';
import { PendingCount } from '../../common/pending-count';
import type { Timers } from '../../common/timers';
import { randomUuid } from '../../common/uuid';
import type { Bridge, ClientCopy, ClientState, Route } from './bridge';
import type { Argument, Command } from './command';

const CHECK_PAUSE_MS = 500;
/** A check needs a timeout, since a client may queue a command or keep trying to connect. */
const CHECK_TIMEOUT_MS = 5000;
/** Restates the error, since clients match its start and Redis 6.2 would put other text there. */
const WRITE_PROBE = `local reply = redis.pcall('DEL', KEYS[1])
if type(reply) == 'table' and reply.err:find('READONLY') then
  return { err = "READONLY You can't write against a read only replica." }
end
return reply`;

interface ActiveCopy extends ClientCopy {
  readonly calls: PendingCount;
  readonly cancelWatches: readonly ((() => void) | undefined)[];
}

export class PrimaryFinder implements Route {
  readonly #client: Bridge;
  readonly #timers: Timers;
  readonly #onSwitch: () => void;
  #active: ActiveCopy | undefined;
  /** The check that is under way, with the copy that it tries. */
  #check: { copy?: ClientCopy | undefined } | undefined;
  #nextCheckAt = 0;

  /** `onSwitch` is called when commands move from the client to a copy, or away from a copy. */
  constructor(client: Bridge, timers: Timers, onSwitch: () => void) {
    this.#client = client;
    this.#timers = timers;
    this.#onSwitch = onSwitch;
  }

  serverOf(key: Argument): string {
    return this.#client.serverOf(key);
  }

  state(key: Argument): ClientState {
    const state = this.#client.state(key);
    return state === 'ready' && this.#active ? this.#active.bridge.state(key) : state;
  }

  call(command: Command): Promise<unknown> {
    const active = this.#active;
    return active ? active.calls.during(() => active.bridge.call(command)) : this.#client.call(command);
  }

  onceLost(key: Argument, listener: () => void): (() => void) | undefined {
    return (this.#active?.bridge ?? this.#client).onceLost(key, listener);
  }

  /** Looks for the primary if the key's server refuses writes. `key` is any of the limiter's keys. */
  async findPrimary(key: Argument): Promise<void> {
    // A cluster needs no check, since its replicas redirect.
    if (this.#client.topology === 'cluster' || this.#timers.now() < this.#nextCheckAt) return;
    this.#abandonCheck();
    const check: { copy?: ClientCopy | undefined } = {};
    [this.#check, this.#nextCheckAt] = [check, this.#timers.now() + CHECK_TIMEOUT_MS];
    const unusedKey = Buffer.concat([Buffer.from(key), Buffer.from(randomUuid())]);
    const write = ['EVAL', WRITE_PROBE, '1', unusedKey];
    try {
      if (!(await this.#staysOnReplica(write, key)) || check !== this.#check) return;
      const copy = this.#client.copy?.();
      if (!copy) return;
      check.copy = copy;
      await copy.connect();
      await copy.bridge.call(write);
      await copy.selectDatabase();
      if (check !== this.#check || this.#client.state(key) !== 'ready') return;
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
    const active = this.#active;
    this.#retireCopy();
    active?.close();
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

  /** Uses the copy until it or the client loses its connection. */
  #switchTo(copy: ClientCopy, key: Argument): void {
    this.#retireCopy();
    const switchBack = () => {
      this.#retireCopy();
      this.#onSwitch();
    };
    const cancelWatches = [this.#client, copy.bridge].map((route) => route.onceLost(key, switchBack));
    this.#active = { ...copy, calls: new PendingCount(), cancelWatches };
    this.#onSwitch();
  }

  /** The copy closes once its commands have settled. */
  #retireCopy(): void {
    if (!this.#active) return;
    const { cancelWatches, calls, close } = this.#active;
    this.#active = undefined;
    for (const cancel of cancelWatches) cancel?.();
    void calls.drain().then(close);
  }
}
