// Whether keys lie on one server, and so may share a command.
//
// An address may be a proxy that routes a script by its first key. The other keys would then be counted
// on the wrong server, silently. To find out, we set a beacon key and look for it from many random keys.
// That search is too costly for a connection that serves one request, so it waits until batches have had
// enough keys to repay it.

import { randomUuid } from '../../common/uuid';
import { TIME_CLOCK } from '../../protocol/codec';
import type { Keys } from '../../protocol/keys';
import { ErrorReply } from '../../protocol/resp';
import type { MaybePromise } from '../store';
import type { Call } from './call';
import type { Connection } from './connection';
import { isCrossSlot } from './refusals';

/** Even if the beacon's server has nine tenths of the keys, this many looks miss the other only once in 700,000. */
const LOOKS = 128;
const RETRY_MS = 1000;
/** The search starts after this many keys. Until then each gets a command, or a look, of its own. */
const KEYS_BEFORE_SEARCH = 16;

interface Finding {
  verdict: MaybePromise<boolean>;
  /** A failed search proves nothing, and is tried again after this. */
  until: number;
  readonly recoveries: number;
}

export class Colocation {
  readonly #connection: Connection;
  readonly #own: Keys;
  /** By the other keys' prefix, which may have a hash tag or a route of its own. */
  readonly #findings = new Map<string, Finding>();
  /** The groups that were found on one server before the search. */
  readonly #checkedGroups = new Set<string>();
  #keysSeen = 0;

  constructor(connection: Connection, own: Keys) {
    this.#connection = connection;
    this.#own = own;
  }

  /** Whether a batch's keys may share a command. */
  allowsBatch(calls: readonly Call[]): MaybePromise<boolean> {
    if (this.#isEarly) this.#keysSeen += calls.filter(({ request }) => !request.group).length;
    return !this.#isEarly && this.includes(this.#own);
  }

  /** Whether these very keys lie on one server. */
  holdsGroup(calls: readonly Call[]): MaybePromise<boolean> {
    if (calls.length < 2) return true;
    if (this.#isEarly) return this.#checkGroup(calls);
    const verdicts = calls.map(({ keys }) => this.includes(keys));
    if (verdicts.every((verdict) => verdict === true)) return true;
    return Promise.all(verdicts).then((all) => !all.includes(false));
  }

  /** Whether all keys with `other`'s prefix lie on a server that has keys with this one's. */
  includes(other: Keys): MaybePromise<boolean> {
    const { isCluster, transport, recoveries, timers } = this.#connection;
    if (isCluster || transport.topology === 'sentinel') return !isCluster;
    const known = this.#findings.get(other.prefix);
    if (known?.recoveries === recoveries && (known.verdict === true || timers.now() < known.until))
      return known.verdict;

    const finding: Finding = { verdict: false, until: Number.POSITIVE_INFINITY, recoveries };
    const samples = Array.from({ length: LOOKS }, () => other.auxiliaryKey(randomUuid()));
    finding.verdict = this.#compare(samples).then((verdict) => {
      if (verdict === undefined) finding.until = timers.now() + RETRY_MS;
      finding.verdict = verdict === true;
      return finding.verdict;
    });
    this.#findings.set(other.prefix, finding);
    return finding.verdict;
  }

  /** The search is needed, and would not pay yet. */
  get #isEarly(): boolean {
    const connection = this.#connection;
    return (
      this.#keysSeen <= KEYS_BEFORE_SEARCH &&
      connection.transport.topology === 'unknown' &&
      !connection.hasSlots
    );
  }

  #checkGroup(calls: readonly Call[]): MaybePromise<boolean> {
    this.#keysSeen += calls.length;
    const name = JSON.stringify([
      this.#connection.recoveries,
      calls.map(({ keys, id }) => [keys.keyspace, id]),
    ]);
    if (this.#checkedGroups.has(name)) return true;
    const [first, ...others] = calls.map(({ keys, id }) => keys.of(id));
    return this.#compare(others, first).then((verdict) => {
      if (verdict) this.#checkedGroups.add(name);
      return verdict === true;
    });
  }

  /** Whether the keys lie on the server of `home`, which is by default a random one of our own. */
  async #compare(keys: readonly Uint8Array[], home?: Uint8Array): Promise<boolean | undefined> {
    const connection = this.#connection;
    const { source } = connection.codec.script('colocation', TIME_CLOCK);
    const beacon = this.#own.auxiliaryKey(randomUuid());
    const step = (key: Uint8Array, name: string) => ['EVAL', source, '2', key, beacon, name];
    const looks = keys.map((key) => step(key, 'look'));
    const responses = await connection
      .sendAll([step(home ?? beacon, 'light'), ...looks, step(home ?? beacon, 'clear')])
      .catch(() => []);
    const replies = responses.slice(0, -1).map(({ reply }) => reply);
    connection.hasSlots ||= replies.some(
      (reply) => reply instanceof ErrorReply && isCrossSlot(reply.message),
    );
    if (connection.hasSlots || (replies[0] === 1 && replies.includes(0))) return false;
    return replies.length > 0 && replies.every((reply) => reply === 1) ? true : undefined;
  }
}
