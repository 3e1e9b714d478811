// What is behind a `limitedFetch`. A call gets a permit, then its turn, and its response teaches the fleet.

import { closed, invalid, RateLimiterError } from '../common/errors';
import { PendingCount } from '../common/pending-count';
import { RecentMap } from '../common/recent';
import { endsWithin } from '../common/tasks';
import type { Timers } from '../common/timers';
import { Warnings, warn } from '../common/warnings';
import { WeakValues } from '../common/weak';
import { outcomeOf } from '../limiter/group';
import type { Limiter } from '../limiter/limiter';
import { Observers } from '../limiter/observers';
import { SHUTDOWN_MS } from '../limiter/open-requests';
import { readSignal, unlessAborted } from '../limiter/waiting/aborts';
import { RateDesk } from '../limiter/waiting/rate-desk';
import type { WaitingMember } from '../limiter/waiting/wait';
import { readWaitSettings, Waiters, type WaitSettings } from '../limiter/waiting/waiters';
import type { Platform } from '../platform/platform';
import { codecOf } from '../protocol/codec';
import type { ConcurrencyLimiter, Permit, RateLimiter, StoreErrorPolicy } from '../public';
import { type Board, openBoard } from './board';
import { whenDone } from './bodies';
import { type Arguments, Call } from './call';
import { type Answer, type Asked, FetchDesk } from './desk';
import { defaultKey, hashedKey } from './key';
import { Limit } from './limit';
import type { FetchStats } from './public';
import type { Settings } from './settings';
import type { Flight } from './traffic';
import { Vendor, type VendorContext } from './vendor';

const REMEMBERED_VENDORS = 1000;

/** A call whose turn has come. */
interface Admitted extends Answer {
  readonly id: string;
  readonly vendor: Vendor;
  readonly members: readonly WaitingMember[];
  readonly permit: Permit | undefined;
}

const warnOfWaiting = ({ message }: Error) =>
  warn('DEGRADED', `${message}. The calls of limitedFetch now wait until it answers.`);

export class Fetcher implements VendorContext {
  readonly board: Board;
  readonly timers: Timers;
  readonly onStoreError: StoreErrorPolicy;
  readonly startsSlowly: boolean;
  readonly work = new PendingCount();
  isClosed = false;
  readonly #settings: Settings;
  readonly #platform: Platform;
  readonly #limits: readonly Limit[];
  readonly #permits: ConcurrencyLimiter | undefined;
  readonly #waiters: Waiters;
  readonly #vendors = new WeakValues<string, Vendor>();
  /** Keeps idle vendors, for what this process has learned of their prices. */
  readonly #recentVendors = new RecentMap<Vendor>(REMEMBERED_VENDORS);
  readonly #settling = new PendingCount();
  readonly #tally = { sent: 0, refused: 0, inFlight: 0 };
  #closing: Promise<void> | undefined;

  constructor(settings: Settings, platform: Platform, Class: typeof RateLimiter) {
    const { policy, storeOptions, limits, concurrency } = settings;
    const [warnings, observers] = [new Warnings(), new Observers(platform, policy)];
    this.#settings = settings;
    this.#platform = platform;
    this.timers = platform.timers;
    this.onStoreError = policy.onStoreError;
    this.startsSlowly = limits.length === 0;
    this.board = openBoard({ platform, policy, warnings, observers });
    this.#waiters = new Waiters(policy.maxWaiters);
    observers.onRecovery(() => this.#waiters.wakeAll());
    const named = (name: string) => ({ ...storeOptions, name });
    this.#limits = limits.map(
      (limit) =>
        new Limit(
          limit,
          warnings,
          (...size) => new Class(...size, named(`${policy.name}/${limit.kind}`)) as Limiter,
        ),
    );
    this.#permits = concurrency ? new Class.ConcurrencyLimiter(concurrency, named(policy.name)) : undefined;
    if (policy.onStoreError === 'deny') observers.listeners.add('degraded', warnOfWaiting, false);
    // The board warns of an outage for all of them.
    for (const limiter of this.#limiters) limiter.on('degraded', () => {});
  }

  async fetch(...args: Arguments): Promise<Response> {
    const call = new Call(...args);
    const send = () => (this.#settings.fetch ?? globalThis.fetch)(...call.arguments);
    // SDKs fetch a `data:` URL to find the class of the responses.
    if (!call.url.protocol.startsWith('http')) return send();
    const requests = this.#limits.map((limit) => (limit.settles ? call.copy() : undefined));
    const admitted = await this.#admit(call).catch((error) => {
      throw error instanceof RateLimiterError && error.code === 'ABORTED' ? error.cause : error;
    });
    let response: Response | undefined;
    try {
      response = await this.#send(admitted, send);
      if (response.ok) this.#settle(admitted, requests, response);
      return response;
    } finally {
      if (admitted.permit) whenDone(response, admitted.permit.release);
    }
  }

  stats(): FetchStats {
    const storeErrors = this.#limiters.reduce(
      (sum, limiter) => sum + limiter.stats().storeErrors,
      this.board.failures,
    );
    return {
      ...this.#tally,
      waiting: this.#waiters.count + (this.#permits?.stats().waiting ?? 0),
      storeErrors,
    };
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      await Promise.all([this.#waiters.close(), this.#permits?.close()]);
      this.isClosed = true;
      await endsWithin(SHUTDOWN_MS, this.timers.timeout, this.#settling.drain());
      await this.work.drain();
      await Promise.all([this.board.close(), ...this.#limits.map(({ limiter }) => limiter.close())]);
    })();
    return this.#closing;
  }

  get #limiters(): {
    on(event: 'degraded', listener: () => void): unknown;
    stats(): { storeErrors: number };
  }[] {
    return [...this.#limits.map(({ limiter }) => limiter), ...(this.#permits ? [this.#permits] : [])];
  }

  async #admit(call: Call): Promise<Admitted> {
    const { id, asked, settings } = await unlessAborted(readSignal(call.signal), this.#describe(call));
    // The permit comes first, or calls that had their turn long ago could all start at once.
    const permit = await this.#permits?.wait(id, settings);
    try {
      return { ...(await this.#waitInLine(id, asked, settings)), id, members: asked.members, permit };
    } catch (error) {
      void permit?.release();
      throw error;
    }
  }

  /** Asks the user's functions. */
  async #describe(call: Call): Promise<{ id: string; asked: Asked; settings: WaitSettings }> {
    const { priority: given } = this.#settings;
    const id = await this.#keyOf(call);
    const members = await Promise.all(this.#limits.map((limit) => limit.memberFor(id, call)));
    // A cost may be a better guess at the tokens than ours, or count something else.
    const weight = Math.max(await call.weight(), ...members.map(({ request }) => request.cost));
    const priority = typeof given === 'function' ? await given(call.copy()) : given;
    return { id, asked: { members, weight }, settings: readWaitSettings({ priority, signal: call.signal }) };
  }

  async #keyOf(call: Call): Promise<string> {
    const [{ key }, { hash }] = [this.#settings, codecOf(this.#platform)];
    if (key === undefined) return defaultKey(call, hash);
    const own: unknown = typeof key === 'function' ? await key(call.copy()) : key;
    if (typeof own !== 'string' && typeof own !== 'number')
      throw invalid('the result of key', own, 'a string or a number');
    return hashedKey(`${own}`, hash);
  }

  async #waitInLine(id: string, asked: Asked, settings: WaitSettings): Promise<Answer & { vendor: Vendor }> {
    if (this.#closing) throw closed();
    // It may have fired just as the permit came.
    readSignal(settings.signal);
    const vendor = this.#vendors.getOrCreate(id, () => new Vendor(this, id));
    this.#recentVendors.set(id, vendor);
    const { members } = asked;
    const visit = {
      key: id,
      stops: [{ waiters: this.#waiters, id }, ...members],
      asked,
      openDesk: () =>
        new FetchDesk(
          vendor,
          this.board,
          members.length > 0 ? new RateDesk(members, this.timers) : undefined,
        ),
    };
    const answer = await Waiters.join(visit, settings);
    outcomeOf(members, answer.decisions);
    return { ...answer, vendor };
  }

  async #send(
    { id, vendor, claim, members, decisions }: Admitted,
    send: () => Promise<Response>,
  ): Promise<Response> {
    const flight = claim.flight as Flight;
    const claimedAt = flight.sentAt;
    flight.sentAt = this.board.now();
    const opensConnection = vendor.connections.take(flight.sentAt);
    this.#tally.sent++;
    this.#tally.inFlight++;
    try {
      const response = await send();
      const now = this.board.now();
      vendor.connections.giveBack(now);
      if (vendor.answered(flight, response)) this.#tally.refused++;
      // This process may have been busy, and of a new connection we know only that it was open by the answer.
      const delayMs = (opensConnection ? now : flight.sentAt) - claimedAt;
      for (const [index, limit] of this.#limits.entries())
        this.#inBackground(() => limit.moveIfLate(members[index], decisions[index], delayMs));
      return response;
    } catch (error) {
      vendor.retract(flight);
      throw error;
    } finally {
      this.#tally.inFlight--;
      if (vendor.isWaiting) this.#waiters.wake(id);
    }
  }

  #settle({ members, decisions }: Admitted, requests: (Request | undefined)[], response: Response): void {
    for (const [index, request] of requests.entries())
      if (request)
        this.#inBackground(() =>
          this.#limits[index].settle(members[index], decisions[index], request, response),
        );
  }

  #inBackground(correct: () => Promise<void>): void {
    if (!this.isClosed) void this.#settling.during(correct);
  }
}
