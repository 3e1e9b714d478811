// What moves commands to Redis and replies back. A transport does not act on what they mean.

import type { RateLimiterError } from '../common/errors';
import type { Input } from '../protocol/calls';
import type { Codec, Output } from '../protocol/codec';
import type { TurnKeeper } from './turn-keeper';

/**
 * Gets the outcome of each command of one `send`, exactly once and never before `send` returns.
 * `indexes` are the commands' places in that `send`.
 */
export interface Receiver {
  /** `replies` has one RESP2 value for each index, in a row. Redis's errors are replies too. */
  replied(indexes: Uint32Array, replies: Uint8Array, server: string): void;
  failed(indexes: Uint32Array, error: RateLimiterError, mayHaveRun: boolean): void;
}

/** The same for the calls of one `sendCalls`, which it knows by their places in that. */
export interface CallReceiver {
  /** `output` starts with the outcomes of `count` calls, and is valid until this returns. `server` comes with errors. */
  answered(output: Output, count: number, server: string): void;
  failed(numbers: Uint32Array, error: RateLimiterError, mayHaveRun: boolean): void;
}

export interface SendOptions {
  /** A command that has not left after this long is never sent, and fails. */
  readonly maxWaitMs: number;
  /** The cluster slot whose server gets the commands. Default: that of each script's first key. */
  readonly slot?: number;
  /** The commands go ahead of all that have not left yet, except other urgent ones. */
  readonly isUrgent?: boolean;
}

/** Hears of connections, whether or not any command fails. */
export interface LinkWatcher {
  disconnected(): void;
  /** A server can be reached again, or for the first time. */
  connected(): void;
}

export interface Transport {
  /** `'unknown'` is one address, which may be a proxy. It becomes `'cluster'` if that redirects. */
  readonly topology: 'sentinel' | 'cluster' | 'unknown';
  /** Whether a command whose reply was lost may run a second time. */
  readonly resends: boolean;
  /** False from a failure until every server is connected and answering again. */
  readonly isHealthy: boolean;
  /** Only where replies do not come through the event loop's own sockets. */
  readonly turns?: TurnKeeper;
  /** Sends RESP commands, given in a row, and keeps their order for each server unless they are urgent. */
  send(commands: Uint8Array, options: SendOptions, receiver: Receiver): void;
  /** Sends calls, as script commands. */
  sendCalls(codec: Codec, calls: Input, options: SendOptions, receiver: CallReceiver): void;
  /** Seeks a new connection in place of one to a server that can no longer be trusted. */
  reconnect(server: string, cause: string): void;
  /** While it has a watcher, it looks for a lost server even with nothing to send. That is no outage. */
  watch(watcher: LinkWatcher | undefined): void;
  close(): void;
}

export interface TransportSettings {
  /** How long a server may stay silent while commands wait for it. */
  readonly timeoutMs: number;
  /** Called when `isHealthy` turns true. */
  readonly onRecovery: () => void;
}

export interface Destination {
  /** Equal for options that lead to the same place in the same way. It may hold a password. */
  readonly key: string;
  /** Equal for options that name the same database in any way. Sentinels, a cluster and a pool show none. */
  readonly place: string | undefined;
  /** Nobody has said where Redis is, so there may be none. */
  readonly isDefault: boolean;
  /** What the app's client puts before every key. */
  readonly keyPrefix: string;
  open(settings: TransportSettings): Transport;
}
