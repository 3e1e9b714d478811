// One transport, shared by the limiters that have its target and timeout, and what is known of its server.

import type { Timers } from '../../common/timers';
import { WeakValues } from '../../common/weak';
import type { Platform } from '../../platform/platform';
import { type Codec, codecOf, EXPIRY_CLOCK, TIME_CLOCK } from '../../protocol/codec';
import { decodeAll, ErrorReply, encodeAll, type Reply, type Word } from '../../protocol/resp';
import type { Destination, SendOptions, Transport } from '../../transport/transport';
import { StoreFailure } from '../store';
import { Interruptions } from './interruptions';
import { isDemotion, isUnknownScript, mayForbidTime, refusal } from './refusals';

/** A connection goes when the last limiter that holds it is closed or collected. */
const shared = new WeakValues<string, Connection>();

/** One for all connections to the address that is tried when none is configured. */
const DEFAULT_REDIS = { isKnown: false };

const PATIENT: SendOptions = { maxWaitMs: Number.POSITIVE_INFINITY };

export interface Response {
  readonly reply: Reply;
  readonly server: string;
}

export class Connection {
  readonly transport: Transport;
  readonly interruptions: Interruptions;
  readonly codec: Codec;
  readonly timers: Timers;
  readonly timeoutMs: number;
  /** Whether there is a Redis at all: one was configured, or one has answered. */
  readonly presence: { isKnown: boolean };
  /** Called when every server is back after a failure. */
  readonly onRecovery = new WeakValues<number, () => void>();
  /** How often that has been, since the address may then lead somewhere new. */
  recoveries = 0;
  /** Calls that await Redis, of all limiters. */
  pending = 0;
  /** Set once the server has refused keys of several slots. */
  hasSlots = false;
  clock = TIME_CLOCK;
  /** The error that made the scripts stop asking for `TIME`. */
  #timeRefusal = '';
  readonly #key: string;
  #users = 0;

  private constructor(key: string, platform: Platform, destination: Destination, timeoutMs: number) {
    this.#key = key;
    this.codec = codecOf(platform);
    this.timers = platform.timers;
    this.timeoutMs = timeoutMs;
    this.presence = destination.isDefault ? DEFAULT_REDIS : { isKnown: true };
    this.transport = destination.open({
      timeoutMs,
      onRecovery: () => {
        this.recoveries++;
        for (const listener of this.onRecovery.values()) listener();
      },
    });
    this.interruptions = new Interruptions(this.transport);
  }

  /**
   * The destination's connection, until `release`. Nothing starts before its first command. Each
   * timeout has its own, so that a patient limiter cannot keep a hasty one on a dead socket.
   */
  static acquire(platform: Platform, destination: Destination, timeoutMs: number): Connection {
    const key = `${timeoutMs} ${destination.key}`;
    const connection = shared.obtain(key, () => new Connection(key, platform, destination, timeoutMs));
    connection.#users++;
    return connection;
  }

  release(): void {
    if (--this.#users > 0) return;
    shared.delete(this.#key);
    this.transport.close();
  }

  get isCluster(): boolean {
    return this.hasSlots || this.transport.topology === 'cluster';
  }

  /** Whether a script that was refused with this clock should run again with the other. */
  switchesClock(clock: number, text: string): boolean {
    if (clock !== TIME_CLOCK || !mayForbidTime(text)) return false;
    [this.clock, this.#timeRefusal] = [EXPIRY_CLOCK, text];
    return true;
  }

  /** The failure that an error reply stands for. */
  refusal(server: string, text: string, clock = TIME_CLOCK): StoreFailure {
    // The address may lead to the new primary by now.
    if (isDemotion(text)) this.transport.reconnect(server, text);
    if (clock === TIME_CLOCK || !mayForbidTime(text)) return refusal(server, text);
    this.clock = TIME_CLOCK;
    return refusal(server, this.#timeRefusal);
  }

  /** Sends commands that decide nothing, in a row. It rejects with a `StoreFailure` if any gets no reply. */
  sendAll(commands: readonly (readonly Word[])[], options = PATIENT): Promise<Response[]> {
    return new Promise((resolve, reject) => {
      const responses: Response[] = [];
      let left = commands.length;
      this.transport.send(encodeAll(commands), options, {
        replied(indexes, replies, server) {
          for (const [at, reply] of decodeAll(replies).entries()) responses[indexes[at]] = { reply, server };
          left -= indexes.length;
          if (left === 0) resolve(responses);
        },
        failed: (_, error, mayHaveRun) => reject(new StoreFailure(error, mayHaveRun, true)),
      });
    });
  }

  /** Runs one of `lua/`'s other scripts. It rejects with a `StoreFailure`, for an error reply too. */
  async runScript(
    name: string,
    keys: readonly Word[],
    args: readonly Word[],
    options = PATIENT,
  ): Promise<Response> {
    for (let withSource = false; ; ) {
      const { clock } = this;
      const { sha, source } = this.codec.script(name, clock);
      const start = withSource ? ['EVAL', source] : ['EVALSHA', sha];
      const [{ reply, server }] = await this.sendAll(
        [[...start, `${keys.length}`, ...keys, ...args]],
        options,
      );
      if (!(reply instanceof ErrorReply)) return { reply, server };
      if (isUnknownScript(reply.message) && !withSource) withSource = true;
      else if (!this.switchesClock(clock, reply.message)) throw this.refusal(server, reply.message, clock);
    }
  }
}
