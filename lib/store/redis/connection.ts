// One transport, shared by the limiters that have its target and timeout, and what is known of its server.

import { RateLimiterError } from '../../common/errors';
import type { Timers } from '../../common/timers';
import { WeakValues } from '../../common/weak';
import type { Platform } from '../../platform/platform';
import { MAX_CALLS } from '../../protocol/calls';
import { type Codec, codecOf, EXPIRY_CLOCK, TIME_CLOCK } from '../../protocol/codec';
import { decodeAll, ErrorReply, encodeAll, type Reply, type Word } from '../../protocol/resp';
import type { Destination, SendOptions, Transport } from '../../transport/transport';
import { StoreFailure } from '../failure';
import { Interruptions } from './interruptions';
import {
  isCrossSlot,
  isDemotion,
  isForbidden,
  isSlotMoving,
  isUnknownScript,
  mayForbidTime,
  refusal,
  timeOfMiss,
} from './refusals';

/** A connection goes when the last limiter that holds it is closed or collected. */
const shared = new WeakValues<string, Connection>();

/** The `presence` of the default address, which all connections to it share. */
const DEFAULT_REDIS = { isKnown: false };

const PATIENT: SendOptions = { maxWaitMs: Number.POSITIVE_INFINITY };

const MAX_PENDING = 250_000;
const MAX_TRIES = 16;
const SLOT_MOVE_PAUSE_MS = 20;

/** How script commands are sent this time. */
export interface Attempt {
  /** A group still has all its keys in one command. */
  readonly oneKeyPerCommand: boolean;
  /** How many of the commands carry the script's source in place of its digest. */
  readonly withSource: number;
  readonly tries: number;
}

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
  /** How many recoveries there have been. After each, the address may lead to another server. */
  recoveries = 0;
  /** Calls that await Redis, of all limiters. */
  pending = 0;
  /** Set once the server has refused keys of several slots. */
  hasSlots = false;
  clock = TIME_CLOCK;
  /** How far Redis's clock is ahead of the timers'. It is a guess until that proves wrong. */
  redisLeadMs: number;
  /** The error that made the scripts stop asking for `TIME`. */
  #timeRefusal = '';
  readonly #key: string;
  #users = 0;
  #overflow: StoreFailure | undefined;

  private constructor(key: string, platform: Platform, destination: Destination, timeoutMs: number) {
    this.#key = key;
    this.codec = codecOf(platform);
    this.timers = platform.timers;
    this.timeoutMs = timeoutMs;
    this.redisLeadMs = Date.now() - this.timers.now();
    this.presence = destination.isDefault ? DEFAULT_REDIS : { isKnown: true };
    this.transport = destination.open({
      timeoutMs,
      onRecovery: () => {
        this.recoveries++;
        this.interruptions.writeBack();
        for (const listener of this.onRecovery.values()) listener();
      },
    });
    this.interruptions = new Interruptions(this.transport);
  }

  /**
   * The destination's connection, until `release`. It connects at its first command. Each timeout gets
   * its own, or a limiter with a long one would keep a limiter with a short one on a dead socket.
   */
  static acquire(platform: Platform, destination: Destination, timeoutMs: number): Connection {
    const key = `${timeoutMs} ${destination.key}`;
    const connection = shared.getOrCreate(key, () => new Connection(key, platform, destination, timeoutMs));
    connection.#users++;
    return connection;
  }

  release(): void {
    if (--this.#users > 0) return;
    shared.delete(this.#key);
    this.transport.close();
  }

  /** What a new call fails with, while too many wait already. */
  get overflow(): StoreFailure | undefined {
    if (this.pending < MAX_PENDING) return undefined;
    const message = `${MAX_PENDING} calls already wait for Redis`;
    this.#overflow ??= new StoreFailure(new RateLimiterError('QUEUE_FULL', message), false, false);
    return this.#overflow;
  }

  get isCluster(): boolean {
    return this.hasSlots || this.transport.topology === 'cluster';
  }

  /** Calls `again` if the error shows that a script did not run and that another try may do. Returns whether it will. */
  retries(attempt: Attempt, clock: number, text: string, again: (next: Attempt) => void): boolean {
    if (attempt.tries === MAX_TRIES) return false;
    const next = { ...attempt, withSource: 0, tries: attempt.tries + 1 };
    this.hasSlots ||= isCrossSlot(text);
    const redisTime = timeOfMiss(text);
    if (redisTime !== undefined) {
      // Half a millisecond keeps rounding from putting the next guess before that time.
      this.redisLeadMs = redisTime + 0.5 - this.timers.now();
      again(next);
    } else if (isUnknownScript(text)) {
      // One source serves the commands behind it, unless a proxy spreads them over several servers.
      again({ ...next, withSource: attempt.withSource === 0 ? 1 : MAX_CALLS });
    } else if (!attempt.oneKeyPerCommand && (isCrossSlot(text) || isSlotMoving(text) || isForbidden(text))) {
      // An ACL may forbid only one limiter's keys, which must not fail the others' calls.
      again({ ...next, oneKeyPerCommand: true });
    } else if (isSlotMoving(text)) {
      this.timers.timeout(SLOT_MOVE_PAUSE_MS, () => again(next));
    } else if (clock === TIME_CLOCK && mayForbidTime(text)) {
      [this.clock, this.#timeRefusal] = [EXPIRY_CLOCK, text];
      again(next);
    } else return false;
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

  /** Runs a script that decides nothing. It rejects with a `StoreFailure`, for an error reply too. */
  runScript(
    name: string,
    keys: readonly Word[],
    args: readonly Word[],
    options = PATIENT,
  ): Promise<Response> {
    return new Promise((resolve, reject) => {
      const send = (attempt: Attempt) => {
        const { clock } = this;
        const { sha, source } = this.codec.script(name, clock);
        const start = attempt.withSource > 0 ? ['EVAL', source] : ['EVALSHA', sha];
        this.sendAll([[...start, `${keys.length}`, ...keys, ...args]], options).then(
          ([{ reply, server }]) => {
            if (!(reply instanceof ErrorReply)) resolve({ reply, server });
            else if (!this.retries(attempt, clock, reply.message, send))
              reject(this.refusal(server, reply.message, clock));
          },
          reject,
        );
      };
      send({ oneKeyPerCommand: true, withSource: 0, tries: 1 });
    });
  }
}
