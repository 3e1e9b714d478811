// The transport over the addon's own sockets. `src/transport/` does the work, on its own thread.

import type { Addon, Listener, NativeTarget, Session } from '../addon';
import { Chore } from '../common/chore';
import { closed, messageOf, misuse, RateLimiterError } from '../common/errors';
import { timers } from '../common/node-timers';
import { ANSWER_SIZE } from '../model/numbers';
import { type Input, MAX_CALLS } from '../protocol/calls';
import { type Codec, nextOutcome } from '../protocol/codec';
import { decodeAll } from '../protocol/resp';
import { CredentialSource, type Login } from './credentials';
import { withDecryptedKeys } from './private-key';
import type { Target } from './target';
import type {
  CallReceiver,
  LinkWatcher,
  Receiver,
  SendOptions,
  Transport,
  TransportSettings,
} from './transport';
import { TurnKeeper } from './turn-keeper';

// The numbers of `src/transport/report.rs` and `src/node/report.rs`.
const [ANSWERED, DOWN, UP, CLUSTER, LOGIN_WANTED, CRASHED, DISCONNECTED, CONNECTED, REPLIED] = [
  0, 1, 2, 3, 4, 5, 6, 7, 8,
];
const [FAILED, TIMED_OUT, MAY_HAVE_RUN] = [16, 1, 2];
const REOPEN_PAUSE_MS = 100;
/** The others export libuv's functions too, but have loops of their own. In Bun, calling one ends the process. */
const HAS_LIBUV = !['bun', 'deno', 'electron'].some((runtime) => runtime in process.versions);

/** One `send` or `sendCalls`, until each of its commands or calls has an outcome. */
interface Batch {
  readonly receiver: Receiver | CallReceiver;
  readonly count: number;
  /** The indexes that have had their outcome, while others have not. */
  readonly settled: number[];
}

/** All sessions share it, since each outcome is read before the next is written. */
const outcomes = { numbers: new Float64Array(MAX_CALLS * (3 + ANSWER_SIZE)), bytes: new Uint8Array() };
const resolved = Promise.resolve();

/** Tells Jest's --detectOpenHandles that a session keeps nothing open once its commands have settled. */
function idleResource() {
  return { hasRef: () => false };
}

function unsettledIndexes({ count, settled }: Batch): Uint32Array {
  const done = new Set(settled);
  return Uint32Array.from({ length: count }, (_, index) => index).filter((index) => !done.has(index));
}

export class NativeTransport implements Transport {
  topology: Transport['topology'];
  readonly resends = false;
  isHealthy = true;
  readonly turns = new TurnKeeper(timers);
  readonly #addon: Addon;
  readonly #target: NativeTarget;
  readonly #settings: TransportSettings;
  readonly #credentials: CredentialSource | undefined;
  #session: Session | undefined;
  /** The addon holds it, and through it this object, only while commands are pending. */
  #listener: Listener | undefined;
  #held = false;
  readonly #batches = new Map<number, Batch>();
  #nextBatch = 0;
  /** An outage fails many batches alike, and an error is slow to make. */
  #lastError: RateLimiterError | undefined;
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
    let count: number;
    try {
      count = this.#addon.sendCommands(this.#open(), this.#nextBatch, commands, maxWaitMs, slot, isUrgent);
    } catch (error) {
      count = decodeAll(commands).length;
      this.#crashSoon(error);
    }
    this.#expect(receiver, count);
  }

  /** The addon encodes them, and decodes their replies. */
  sendCalls(
    _: Codec,
    calls: Input,
    { maxWaitMs, isUrgent = false }: SendOptions,
    receiver: CallReceiver,
  ): void {
    const { numbers, numberCount, bytes, byteCount } = calls;
    try {
      this.#addon.sendCalls(
        this.#open(),
        this.#nextBatch,
        numbers,
        numberCount,
        bytes,
        byteCount,
        maxWaitMs,
        isUrgent,
      );
    } catch (error) {
      this.#crashSoon(error);
    }
    this.#expect(receiver, calls.callCount);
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

  #expect(receiver: Batch['receiver'], count: number): void {
    this.#batches.set(this.#nextBatch, { receiver, count, settled: [] });
    // It wraps around within V8's small integers.
    this.#nextBatch = (this.#nextBatch + 1) & 0x3fffffff;
  }

  /** The session, which is held from now until no batch is left. */
  #open(): Session {
    this.#session ??= this.#start();
    this.#hold(true);
    return this.#session;
  }

  #start(): Session {
    const listener: Listener = (event, batch, count, bytes, text = '') => {
      // A stopped session's last reports mean nothing now.
      if (listener !== this.#listener) return;
      this.turns.noteReport();
      if (event === ANSWERED) this.#takeAnswers(batch, count, bytes, text);
      else if (event >= REPLIED) this.#takeOutcome(event, batch, count, bytes as ArrayBuffer, text);
      else if (event === DOWN) this.isHealthy = false;
      else if (event === UP) this.#recover();
      else if (event === CLUSTER) this.topology = 'cluster';
      else if (event === LOGIN_WANTED) void this.#credentials?.ask();
      else if (event === CRASHED) this.#crash('its thread crashed');
      else if (event === DISCONNECTED) this.#noteDisconnection();
      else if (event === CONNECTED) this.#noteConnection();
    };
    this.#listener = listener;
    return this.#addon.startSession(
      this.#target,
      this.#settings.timeoutMs,
      listener,
      outcomes.numbers,
      idleResource(),
      HAS_LIBUV,
    );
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

  #takeAnswers(id: number, count: number, errors: ArrayBuffer | undefined, server: string): void {
    const [batch, { numbers }] = [this.#batches.get(id) as Batch, outcomes];
    if (!this.#endsWith(id, batch, count)) {
      for (let taken = 0, at = 0; taken < count; taken++, at = nextOutcome(numbers, at))
        batch.settled.push(numbers[at]);
    }
    const output = errors ? { numbers, bytes: new Uint8Array(errors) } : outcomes;
    (batch.receiver as CallReceiver).answered(output, count, server);
    if (this.#batches.size === 0) this.#hold(false);
  }

  /** Takes the replies to commands, or the failure of commands or calls. */
  #takeOutcome(event: number, id: number, count: number, bytes: ArrayBuffer, text: string): void {
    const [batch, indexes] = [this.#batches.get(id) as Batch, new Uint32Array(bytes, 0, count)];
    if (!this.#endsWith(id, batch, count)) for (const index of indexes) batch.settled.push(index);
    if (event & FAILED) {
      const code = event & TIMED_OUT ? 'STORE_TIMEOUT' : 'STORE_UNAVAILABLE';
      if (this.#lastError?.message !== text) this.#lastError = new RateLimiterError(code, text);
      batch.receiver.failed(indexes, this.#lastError, (event & MAY_HAVE_RUN) !== 0);
    } else {
      (batch.receiver as Receiver).replied(indexes, new Uint8Array(bytes, 4 * count), text);
    }
    if (this.#batches.size === 0) this.#hold(false);
  }

  /** Forgets the batch if `count` more outcomes are its last. */
  #endsWith(id: number, batch: Batch, count: number): boolean {
    return batch.settled.length + count === batch.count && this.#batches.delete(id);
  }

  #hold(held: boolean): void {
    if (!this.#session || held === this.#held) return;
    this.#addon.hold(this.#session, held);
    this.#held = held;
    this.#lastError = undefined;
  }

  /** No receiver may hear of it before its `send` has returned. */
  #crashSoon(error: unknown): void {
    void resolved.then(() => this.#crash(messageOf(error)));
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
