// The transport over the addon's own sockets. `src/transport/` does the work, on its own thread.

import type { Addon, Listener, NativeTarget, Session } from '../addon';
import { Chore } from '../common/chore';
import { closed, messageOf, misuse, RateLimiterError } from '../common/errors';
import { timers } from '../common/node-timers';
import { decodeAll } from '../protocol/resp';
import { CredentialSource, type Login } from './credentials';
import { withDecryptedKeys } from './private-key';
import type { Target } from './target';
import type { LinkWatcher, Receiver, SendOptions, Transport, TransportSettings } from './transport';

// The numbers of `src/transport/report.rs` and `src/node/report.rs`.
const [OUTCOMES, DOWN, UP, CLUSTER, LOGIN_WANTED, CRASHED, DISCONNECTED, CONNECTED] = [
  0, 1, 2, 3, 4, 5, 6, 7,
];
const [REPLIED, TIMED_OUT, MAY_HAVE_RUN] = [0, 2, 4];
const [HEAD_WORDS, GROUP_WORDS] = [2, 5];
const REOPEN_PAUSE_MS = 100;

/** One `send`, until each of its commands has an outcome. */
interface Batch {
  readonly receiver: Receiver;
  readonly count: number;
  unsettled: number;
  /** The indexes that have had their outcome, while others have not. */
  settled: Uint32Array[] | undefined;
}

const resolved = Promise.resolve();

/** Tells Jest's --detectOpenHandles that a session keeps nothing open once its commands have settled. */
function idleResource() {
  return { hasRef: () => false };
}

function unsettledIndexes({ count, settled = [] }: Batch): Uint32Array {
  const done = new Set(settled.flatMap((indexes) => [...indexes]));
  return Uint32Array.from({ length: count }, (_, index) => index).filter((index) => !done.has(index));
}

export class NativeTransport implements Transport {
  topology: Transport['topology'];
  readonly resends = false;
  isHealthy = true;
  readonly #addon: Addon;
  readonly #target: NativeTarget;
  readonly #settings: TransportSettings;
  readonly #credentials: CredentialSource | undefined;
  #session: Session | undefined;
  /** The addon holds it, and through it this object, only while commands are pending. */
  #listener: Listener | undefined;
  #held = false;
  readonly #batches = new Map<number, Batch>();
  #lastBatch = 0;
  #watcher: LinkWatcher | undefined;
  /** The last news of a connection was its end. */
  #isDisconnected = false;
  readonly #reopen = new Chore(timers, REOPEN_PAUSE_MS, () => {
    if (this.#watcher && this.#session) this.#addon.reopen(this.#session);
  });

  /** Checks the TLS settings. Nothing starts before the first `send`. */
  constructor(addon: Addon, target: Target, settings: TransportSettings) {
    this.#addon = addon;
    this.#settings = settings;
    this.topology = target.sentinel ? 'sentinel' : target.cluster ? 'cluster' : 'unknown';
    const { credentials, username } = target.access;
    this.#credentials = credentials && new CredentialSource(credentials, username, (it) => this.#logIn(it));
    const opened = withDecryptedKeys(target);
    try {
      this.#target = addon.readTarget(opened);
    } catch (error) {
      throw misuse(`redis.tls.${messageOf(error)}`);
    }
  }

  /** The commands are copied, so the caller may reuse their buffer. */
  send(commands: Uint8Array, { maxWaitMs, slot, isUrgent }: SendOptions, receiver: Receiver): void {
    if (commands.length === 0) return;
    // It wraps around within V8's small integers.
    const id = (this.#lastBatch + 1) & 0x3fffffff;
    this.#lastBatch = id;
    let count: number;
    try {
      this.#session ??= this.#start();
      count = this.#addon.sendCommands(this.#session, id, commands, maxWaitMs, slot, isUrgent);
    } catch (error) {
      count = decodeAll(commands).length;
      void resolved.then(() => this.#crash(messageOf(error)));
    }
    this.#batches.set(id, { receiver, count, unsettled: count, settled: undefined });
    this.#hold(true);
  }

  reconnect(server: string, cause: string): void {
    if (this.#session) this.#addon.reconnect(this.#session, server, cause);
  }

  watch(watcher: LinkWatcher | undefined): void {
    this.#watcher = watcher;
    if (this.#isDisconnected) this.#noteDisconnection();
  }

  /** Pending commands fail with `CLOSED`. A later `send` would start afresh. */
  close(): void {
    this.#stop(closed());
  }

  #start(): Session {
    const listener: Listener = (event, outcomes, texts) => {
      // A stopped session's last reports mean nothing now.
      if (listener !== this.#listener) return;
      if (event === OUTCOMES) this.#deliver(outcomes, texts);
      else if (event === DOWN) this.isHealthy = false;
      else if (event === UP) this.#recover();
      else if (event === CLUSTER) this.topology = 'cluster';
      else if (event === LOGIN_WANTED) void this.#credentials?.ask();
      else if (event === CRASHED) this.#crash('its thread crashed');
      else if (event === DISCONNECTED) this.#noteDisconnection();
      else if (event === CONNECTED) this.#noteConnection();
    };
    this.#listener = listener;
    return this.#addon.startSession(this.#target, this.#settings.timeoutMs, listener, idleResource());
  }

  #logIn(answer: Login | string): void {
    if (!this.#session) return;
    if (typeof answer === 'string') this.#addon.refuseLogin(this.#session, answer);
    else this.#addon.provideLogin(this.#session, answer.username, answer.password);
  }

  /** An attempt that fails is reported as another disconnection. */
  #noteDisconnection(): void {
    this.#isDisconnected = true;
    this.#watcher?.disconnected();
    if (this.#watcher) this.#reopen.schedule();
  }

  #noteConnection(): void {
    this.#isDisconnected = false;
    this.#watcher?.connected();
  }

  #recover(): void {
    if (this.isHealthy) return;
    this.isHealthy = true;
    this.#settings.onRecovery();
  }

  #deliver(buffer: ArrayBuffer, texts: string[]): void {
    const words = new Uint32Array(buffer, 0, buffer.byteLength >>> 2);
    const groupsEnd = HEAD_WORDS + GROUP_WORDS * words[0];
    let nextIndex = groupsEnd;
    let nextReply = 4 * (groupsEnd + words[1]);
    let error: RateLimiterError | undefined;
    for (let at = HEAD_WORDS; at < groupsEnd; at += GROUP_WORDS) {
      const indexes = new Uint32Array(buffer, 4 * nextIndex, words[at + 1]);
      const receiver = this.#settle(words[at], indexes);
      const status = words[at + 2];
      const text = texts[words[at + 3]];
      if (status === REPLIED) {
        receiver?.replied(indexes, new Uint8Array(buffer, nextReply, words[at + 4]), text);
      } else {
        if (error?.message !== text)
          error = new RateLimiterError(status & TIMED_OUT ? 'STORE_TIMEOUT' : 'STORE_UNAVAILABLE', text);
        receiver?.failed(indexes, error, (status & MAY_HAVE_RUN) !== 0);
      }
      nextIndex += indexes.length;
      nextReply += words[at + 4];
    }
    if (this.#batches.size === 0) this.#hold(false);
  }

  /** There is no receiver if an earlier one has closed the transport. */
  #settle(id: number, indexes: Uint32Array): Receiver | undefined {
    const batch = this.#batches.get(id);
    if (!batch) return undefined;
    batch.unsettled -= indexes.length;
    if (batch.unsettled === 0) {
      this.#batches.delete(id);
    } else {
      batch.settled ??= [];
      batch.settled.push(indexes);
    }
    return batch.receiver;
  }

  #hold(held: boolean): void {
    if (!this.#session || held === this.#held) return;
    this.#addon.hold(this.#session, held);
    this.#held = held;
  }

  /** The next `send` starts a new session. */
  #crash(cause: string): void {
    this.isHealthy = false;
    this.#stop(new RateLimiterError('STORE_UNAVAILABLE', `the Redis client failed: ${cause}`));
  }

  #stop(error: RateLimiterError): void {
    this.#hold(false);
    this.#credentials?.stop();
    if (this.#session) this.#addon.stopSession(this.#session);
    [this.#session, this.#listener] = [undefined, undefined];
    const lost = [...this.#batches.values()];
    this.#batches.clear();
    for (const batch of lost) batch.receiver.failed(unsettledIndexes(batch), error, true);
  }
}
