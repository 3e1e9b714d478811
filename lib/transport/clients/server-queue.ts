// The commands for one server behind the app's client, and the clock on that server's silence.
//
// A client keeps what it gets while it is offline, and sends it however late. So commands wait here,
// where a timeout can still stop them.

import { closed, messageOf, RateLimiterError } from '../../common/errors';
import type { Timers } from '../../common/timers';
import { weakly } from '../../common/weak';
import { ErrorReply, encodeAll } from '../../protocol/resp';
import type { ErrorCode } from '../../public';
import type { LinkWatcher, Receiver, TransportSettings } from '../transport';
import type { Route } from './bridge';
import { type Argument, type Command, FIRST_KEY } from './command';
import { ReplyPacer } from './reply-pacer';

const MAX_IN_FLIGHT = 32;
const MAX_TICK_MS = 20;
const PROBE_PAUSE_MS = 100;
/** A client that does not resend may leave a command unsettled for good, so no probe is awaited for longer. */
const PROBE_PATIENCE_MS = 2000;
/** Redis starts an error with a code in capitals, and a client's own errors are sentences. */
const ERROR_REPLY = /^[A-Z]{3,} /;

/** One `send`'s commands for one server. */
export interface Pipeline {
  readonly receiver: Receiver;
  readonly deadline: number;
  readonly isUrgent: boolean;
  readonly indexes: number[];
  readonly commands: Command[];
}

/** Probes for a server that is down or has lost its connection. Each is a script on `key`. */
interface Search {
  readonly key: Argument;
  nextProbeAt: number;
  readonly onTimer: () => void;
}

/** A command that got no reply. */
class Loss {
  constructor(readonly cause: string) {}
}

function outcomeOf(error: unknown): ErrorReply | Loss {
  // Some of node-redis's errors have only their class to tell.
  const message = messageOf(error) || (error as object).constructor.name;
  return ERROR_REPLY.test(message) ? new ErrorReply(message) : new Loss(message);
}

export class ServerQueue {
  /** The last command's key. A probe on it reaches this server. */
  key: Argument | undefined;
  readonly #address: string;
  readonly #route: Route;
  readonly #timers: Timers;
  readonly #settings: TransportSettings;
  readonly #replyPacer: ReplyPacer;
  #unsent: Pipeline[] = [];
  readonly #sent = new Set<Pipeline>();
  /** While this is set, commands fail with it at once. */
  #fault: RateLimiterError | undefined;
  #search: Search | undefined;
  #watcher: LinkWatcher | undefined;
  #stopListening: (() => void) | undefined;
  #silentMs = 0;
  #isTicking = false;

  constructor(address: string, route: Route, timers: Timers, settings: TransportSettings) {
    this.#address = address;
    this.#route = route;
    this.#timers = timers;
    this.#settings = settings;
    this.#replyPacer = new ReplyPacer(timers);
  }

  get isHealthy(): boolean {
    return this.#fault === undefined;
  }

  send(pipeline: Pipeline): void {
    if (this.#fault) {
      fail(pipeline, this.#fault, false);
      return;
    }
    if (this.#sent.size + this.#unsent.length === 0) this.#silentMs = 0;
    this.key = pipeline.commands[0][FIRST_KEY];
    const place = pipeline.isUrgent ? this.#unsent.findIndex(({ isUrgent }) => !isUrgent) : -1;
    if (place < 0) this.#unsent.push(pipeline);
    else this.#unsent.splice(place, 0, pipeline);
    this.#flush();
    if (!this.#isTicking) this.#tickLater();
  }

  watch(watcher: LinkWatcher | undefined): void {
    this.#stopListening?.();
    [this.#watcher, this.#stopListening] = [watcher, undefined];
    if (!watcher && this.isHealthy) this.#search = undefined;
    this.#listen();
  }

  noteDisconnection(): void {
    if (!this.#watcher || this.key === undefined) return;
    this.#watcher.disconnected();
    this.#startSearch(this.key);
  }

  close(): void {
    this.#failAll(closed());
    this.#fault = undefined;
    this.watch(undefined);
  }

  #flush(): void {
    while (this.#unsent.length > 0 && this.#sent.size < MAX_IN_FLIGHT) {
      const [pipeline] = this.#unsent;
      const state = this.#route.state(pipeline.commands[0][FIRST_KEY]);
      if (state === 'closed') {
        this.#goDown(pipeline, 'STORE_UNAVAILABLE', 'the client is closed, or was never connected');
        return;
      }
      if (state === 'connecting') return;
      this.#unsent.shift();
      if (this.#timers.now() > pipeline.deadline)
        fail(pipeline, this.#error('STORE_TIMEOUT', 'no turn within maxWaitMs'), false);
      else void this.#exchange(pipeline);
    }
  }

  #call(command: Command): Promise<unknown> {
    try {
      return this.#route.call(command).catch(outcomeOf);
    } catch (error) {
      return Promise.resolve(outcomeOf(error));
    }
  }

  async #exchange(pipeline: Pipeline): Promise<void> {
    const { commands } = pipeline;
    this.#sent.add(pipeline);
    const replies =
      commands.length === 1
        ? [await this.#call(commands[0])]
        : await Promise.all(commands.map((command) => this.#call(command)));
    const held = this.#replyPacer.hold(this.#sent.size);
    if (held) await held;
    if (!this.#sent.has(pipeline)) return;
    const loss = replies.find((reply) => reply instanceof Loss);
    if (loss) {
      this.#goDown(pipeline, 'STORE_UNAVAILABLE', loss.cause);
      return;
    }
    this.#sent.delete(pipeline);
    this.#silentMs = 0;
    if (this.#search) this.#endSearch();
    else this.#listen();
    pipeline.receiver.replied(Uint32Array.from(pipeline.indexes), encodeAll(replies), this.#address);
    this.#flush();
  }

  /** Silence is counted tick by tick, so that a busy event loop adds little to it. */
  #tickLater(): void {
    const { timeoutMs } = this.#settings;
    const [tickMs, since] = [Math.min(MAX_TICK_MS, timeoutMs / 4), this.#timers.now()];
    this.#isTicking = true;
    this.#timers.timeout(tickMs, () => {
      this.#isTicking = false;
      this.#flush();
      const [waiting = this.#unsent[0]] = this.#sent;
      if (waiting === undefined) return;
      this.#silentMs += Math.min(this.#timers.now() - since, timeoutMs / 4 + 1);
      if (this.#silentMs < timeoutMs) this.#tickLater();
      else if (this.#sent.size > 0)
        this.#goDown(waiting, 'STORE_TIMEOUT', `no answer within ${timeoutMs} ms`);
      else this.#goDown(waiting, 'STORE_UNAVAILABLE', `the client did not connect within ${timeoutMs} ms`);
    });
  }

  #error(code: ErrorCode, cause: string): RateLimiterError {
    return new RateLimiterError(code, `Redis at ${this.#address}: ${cause.replace(/\.$/, '')}`);
  }

  #goDown({ commands }: Pipeline, code: ErrorCode, cause: string): void {
    this.#fault = this.#error(code, cause);
    this.#failAll(this.#fault);
    this.#watcher?.disconnected();
    this.#startSearch(commands[0][FIRST_KEY]);
  }

  #failAll(error: RateLimiterError): void {
    for (const pipeline of this.#sent) fail(pipeline, error, true);
    for (const pipeline of this.#unsent.splice(0)) fail(pipeline, error, false);
    this.#sent.clear();
  }

  #listen(): void {
    if (!this.#watcher || this.#stopListening || this.#search || this.key === undefined) return;
    if (this.#route.state(this.key) !== 'ready') this.noteDisconnection();
    else this.#stopListening = this.#route.onceLost(this.key, () => this.noteDisconnection());
  }

  #startSearch(key: Argument): void {
    this.#stopListening?.();
    this.#stopListening = undefined;
    const onTimer = () => {
      if (this.#search?.onTimer !== onTimer) return;
      void this.#probe(this.#search);
      this.#timers.unrefTimeout(PROBE_PAUSE_MS, weakly(onTimer));
    };
    this.#search = { key, nextProbeAt: 0, onTimer };
    this.#timers.unrefTimeout(PROBE_PAUSE_MS, weakly(onTimer));
  }

  async #probe(search: Search): Promise<void> {
    const { key } = search;
    if (this.#route.state(key) !== 'ready') return;
    // After a failover on a cluster, nothing goes to this address any more.
    if (this.#route.serverOf(key) === this.#address) {
      if (this.#timers.now() < search.nextProbeAt) return;
      search.nextProbeAt = this.#timers.now() + PROBE_PATIENCE_MS;
      // A script, since a client may send a read to a replica.
      const reply = await this.#call(['EVAL', 'return 1', '1', key]);
      search.nextProbeAt = 0;
      if (reply instanceof Loss || search !== this.#search) return;
    }
    this.#endSearch();
  }

  #endSearch(): void {
    const wasDown = !this.isHealthy;
    [this.#fault, this.#search] = [undefined, undefined];
    this.#watcher?.connected();
    this.#listen();
    if (wasDown) this.#settings.onRecovery();
  }
}

/** Later, since a receiver must not hear before `send` has returned. */
function fail({ receiver, indexes }: Pipeline, error: RateLimiterError, mayHaveRun: boolean): void {
  void Promise.resolve().then(() => receiver.failed(Uint32Array.from(indexes), error, mayHaveRun));
}
