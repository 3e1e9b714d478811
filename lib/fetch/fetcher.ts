// What is behind a `limitedFetch`. A call gets a permit, then its turn, and its response teaches the fleet.

import { finished } from 'node:stream';
import { closed, invalid, RateLimiterError } from '../common/errors';
import { PendingCount } from '../common/pending-count';
import { RecentMap } from '../common/recent';
import type { Timers } from '../common/timers';
import { Warnings } from '../common/warnings';
import { WeakValues } from '../common/weak';
import { outcomeOf } from '../limiter/group';
import type { Limiter } from '../limiter/limiter';
import { Observers } from '../limiter/observers';
import { RateDesk } from '../limiter/waiting/rate-desk';
import type { WaitingMember } from '../limiter/waiting/wait';
import { readWaitSettings, Waiters, type WaitSettings } from '../limiter/waiting/waiters';
import type { Platform } from '../platform/platform';
import { codecOf } from '../protocol/codec';
import type { ConcurrencyLimiter, Permit, RateLimiter, StoreErrorPolicy } from '../public';
import { type Board, openBoard } from './board';
import { Call } from './call';
import { type Answer, FetchDesk } from './desk';
import { defaultKey, safeKey } from './key';
import { Limit } from './limit';
import type { FetchStats } from './public';
import type { Settings } from './settings';
import type { Flight } from './traffic';
import { Vendor, type VendorContext } from './vendor';

const REMEMBERED_VENDORS = 1000;
/** How long `close` waits for the `actualCost` of responses that have come. */
const CLOSE_PATIENCE_MS = 5000;

type Arguments = Parameters<typeof fetch>;

/** A call whose turn has come. */
interface Admitted extends Answer {
  readonly id: string;
  readonly vendor: Vendor;
  readonly members: readonly WaitingMember[];
  readonly permit: Permit | undefined;
}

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
    const named = (part: string | number) => ({ ...storeOptions, name: `${policy.name}/${part}` });
    this.#limits = limits.map(
      (limit, index) => new Limit(limit, warnings, (...size) => new Class(...size, named(index)) as Limiter),
    );
    this.#permits = concurrency ? new Class.ConcurrencyLimiter(concurrency, named('calls')) : undefined;
    // The board warns of an outage for all of them.
    for (const limiter of this.#limiters) limiter.on('degraded', () => {});
  }

  async fetch(...args: Arguments): Promise<Response> {
    const send = () => (this.#settings.fetch ?? globalThis.fetch)(...args);
    const call = new Call(...args);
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
      if (admitted.permit) releaseAfter(response, admitted.permit);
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
      await new Promise<void>((resolve) => {
        const cancel = this.timers.timeout(CLOSE_PATIENCE_MS, resolve);
        void this.#settling.drain().then(cancel).then(resolve);
      });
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
    const { priority } = this.#settings;
    const id = await this.#keyOf(call);
    const members = await Promise.all(this.#limits.map((limit) => limit.memberFor(id, call)));
    const settings = {
      signal: call.signal,
      priority: typeof priority === 'function' ? await priority(call.copy()) : priority,
    };
    // The permit comes first, or calls that had their turn long ago could all start at once.
    const permit = await this.#permits?.wait(id, settings);
    try {
      return {
        ...(await this.#waitInLine(id, call, members, readWaitSettings(settings))),
        id,
        members,
        permit,
      };
    } catch (error) {
      void permit?.release();
      throw error;
    }
  }

  async #keyOf(call: Call): Promise<string> {
    const [{ key }, { hash }] = [this.#settings, codecOf(this.#platform)];
    if (key === undefined) return defaultKey(call, hash);
    const own: unknown = typeof key === 'function' ? await key(call.copy()) : key;
    if (typeof own !== 'string' && typeof own !== 'number')
      throw invalid('the result of key', own, 'a string or a number');
    return safeKey(`${own}`, call, hash);
  }

  async #waitInLine(
    id: string,
    call: Call,
    members: WaitingMember[],
    settings: WaitSettings,
  ): Promise<Answer & { vendor: Vendor }> {
    if (this.#closing) throw closed();
    const vendor = this.#vendors.getOrCreate(id, () => new Vendor(this, id));
    this.#recentVendors.set(id, vendor);
    const costs = members
      .filter((_, index) => this.#limits[index].isSized)
      .map(({ request }) => request.cost);
    const visit = {
      key: id,
      stops: [{ waiters: this.#waiters, id }, ...members],
      asked: { members, weight: costs.length > 0 ? Math.max(1, ...costs) : call.weight },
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

/** A stream of events is at work until it ends. Any other body may never be read, and must not hold a permit. */
function releaseAfter(response: Response | undefined, permit: Permit): void {
  const body = response?.headers?.get('content-type')?.startsWith('text/event-stream') && response.body;
  if (body) finished(body as unknown as NodeJS.ReadableStream, permit.release);
  else void permit.release();
}
