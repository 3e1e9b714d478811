// A limiter's overrides in Redis: one hash with a version. docs/internals/storage.md has the format.

import { fromUtf8 } from '../../common/utf8';
import type { Override } from '../../model/override';
import { newToken } from '../../model/receipt';
import type { Keys } from '../../protocol/keys';
import { type Reply, textOf } from '../../protocol/resp';
import type { Connection } from '../redis/connection';

/** No hash has this version, so a read with it gets everything. */
export const UNKNOWN_VERSION = '?';

export interface Reading {
  /** Redis's time. */
  readonly now: number;
  readonly version: string;
  /** Undefined if the reader had this version. Some may have ended. */
  readonly overrides: Map<string, Override> | undefined;
  /** The windows of the limiter that last read them, which come with the overrides. */
  readonly spans: number[] | undefined;
}

export interface Writing {
  readonly now: number;
  readonly versionBefore: string;
  readonly version: string;
  /** When the new or the removed override ends. It is 0 if nothing was written. */
  readonly until: number;
}

const readNumbers = (text: string) => text.split(',').map(Number);

/** Undefined for a field that holds no override. */
function readEntry(field: string, value: string): [string, Override] | undefined {
  const [, until, ...lists] = /^(\d+) (\d+(?:,\d+)*) (\d+(?:,\d+)*)$/.exec(value) ?? [];
  const [spans, limits] = lists.map(readNumbers);
  if (!until || spans.length !== limits.length || !field.startsWith('"')) return undefined;
  try {
    return [JSON.parse(field), { spans, limits, until: Number(until) }];
  } catch {
    return undefined;
  }
}

export class StoredOverrides {
  readonly #connection: Connection;
  readonly #key: Uint8Array;

  constructor(connection: Connection, keys: Keys) {
    this.#connection = connection;
    this.#key = keys.auxiliaryKey('overrides');
  }

  /** A limiter gives its `spans`, so that the command line can check an override against them. */
  async read(knownVersion = UNKNOWN_VERSION, spans: readonly number[] = []): Promise<Reading> {
    const { now, version, result } = await this.#run(['read', knownVersion, spans.join()]);
    if (!Array.isArray(result)) return { now, version, overrides: undefined, spans: undefined };
    const overrides = new Map<string, Override>();
    let ownSpans: number[] | undefined;
    for (let at = 0; at < result.length; at += 2) {
      const [field, value] = [fromUtf8(result[at] as Uint8Array), textOf(result[at + 1])];
      const entry = readEntry(field, value);
      if (entry) overrides.set(...entry);
      else if (field === 'windows') ownSpans = readNumbers(value);
    }
    return { now, version, overrides, spans: ownSpans };
  }

  set(id: string, { spans, limits }: Omit<Override, 'until'>, ms: number): Promise<Writing> {
    return this.#write('set', id, `${spans} ${limits}`, `${ms}`);
  }

  clear(id: string): Promise<Writing> {
    return this.#write('clear', id);
  }

  async #write(action: string, id: string, ...rest: string[]): Promise<Writing> {
    const version = newToken();
    // JSON keeps a lone surrogate, and its quotes keep ids apart from the hash's other fields.
    const reply = await this.#run([action, version, JSON.stringify(id), ...rest]);
    const until = reply.result as number;
    return { now: reply.now, versionBefore: reply.version, version: until ? version : reply.version, until };
  }

  async #run(args: readonly string[]) {
    // Urgent, so that a long queue of decisions does not hold an override back.
    const options = { maxWaitMs: Number.POSITIVE_INFINITY, isUrgent: true };
    const { reply, server } = await this.#connection.runScript('overrides', [this.#key], args, options);
    const [refusal, now, version, result] = reply as [Uint8Array, number, Uint8Array, Reply];
    if (refusal.length > 0) throw this.#connection.refusal(server, textOf(refusal));
    return { now, version: textOf(version), result };
  }
}
