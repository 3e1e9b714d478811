// Admits the calls of busy ids from units that were charged ahead. It denies nothing: every other
// call goes to the store that it wraps. docs/internals/architecture.md says why the limit still holds.

import { Chore } from '../../common/chore';
import { ExpiringMap } from '../../common/expiring';
import { detached, weightOf } from '../../common/recent';
import type { Timers } from '../../common/timers';
import { chargeOf } from '../../model/decision';
import type { Policy } from '../../model/policy';
import type { DecisionRequest, StoreChange } from '../../model/request';
import { isCorrection, isPlainConsume, OVERDRAW, RESET } from '../../model/request';
import type { Decision } from '../../public';
import type { Backend } from '../backend';
import { asItIs, type Finish, type MaybePromise, type Store, type StoreContext } from '../store';
import { Lot } from './lot';
import { halfOf, leastLot, mostHeld, Stock, type Usage } from './stock';
import { Supplier } from './supplier';

/** The most ids in each map. */
const CAPACITY = 10_000;
/** How long an id is left alone after a charge ahead that was of no use. */
const PAUSE_MS = 1000;
/** Orders wait a quarter of the time that a lot has left when the next is ordered, and no longer than this. */
const [ORDER_ROUNDS_PER_LIFE, MAX_ORDER_DELAY_MS] = [32, 50];
const SWEEPS_PER_LIFE = 4;
const MAX_SWEEP_PAUSE_MS = 1000;

const isOverHalf = ({ windows }: Decision) => windows.some(({ count, limit }) => count > halfOf(limit));

/** `redis` goes past the denial cache and the answers of `onStoreError`. */
export function withPrefetching(backend: Backend, redis: Store, { platform, policy }: StoreContext): Backend {
  const supplier = new Supplier(redis, policy);
  const store = new Prefetcher(backend.store, supplier, policy, platform.timers);
  return {
    ...backend,
    store,
    async close() {
      store.close();
      await supplier.calls.drain();
      await backend.close();
    },
  };
}

class Prefetcher implements Store {
  readonly #store: Store;
  readonly #supplier: Supplier;
  readonly #policy: Policy;
  readonly #timers: Timers;
  /** Ids that have just had one call. A second one opens a stock. */
  readonly #seen: ExpiringMap<Usage & { readonly until: number }>;
  readonly #paused: ExpiringMap<{ readonly until: number }>;
  readonly #stocks = new Map<string, Stock>();
  /** Orders for lots go together, since Redis pays far more for a command than for one more call in it. */
  readonly #orders = new Map<Stock, DecisionRequest>();
  readonly #ordering: Chore;
  readonly #sweeping: Chore;
  #weight = 0;

  constructor(store: Store, supplier: Supplier, policy: Policy, timers: Timers) {
    this.#store = store;
    this.#supplier = supplier;
    this.#policy = policy;
    this.#timers = timers;
    this.#seen = new ExpiringMap(CAPACITY, timers);
    this.#paused = new ExpiringMap(CAPACITY, timers);
    this.#ordering = new Chore(
      timers,
      Math.min(policy.prefetchMs / ORDER_ROUNDS_PER_LIFE, MAX_ORDER_DELAY_MS),
      () => {
        for (const [stock, request] of this.#orders) this.#restock(stock, request, 0, timers.now());
        this.#orders.clear();
      },
    );
    const sweepMs = Math.min(policy.prefetchMs / SWEEPS_PER_LIFE, MAX_SWEEP_PAUSE_MS);
    this.#sweeping = new Chore(timers, sweepMs, () => this.#sweep(timers.now()));
  }

  decide<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): MaybePromise<Result> {
    const result = this.#decide(id, request);
    return result instanceof Promise
      ? result.then(finish.bind(undefined, id, request))
      : finish(id, request, result);
  }

  #decide(id: string, request: DecisionRequest): MaybePromise<Decision> {
    if (!isPlainConsume(request)) return this.#decideExactly(id, request);
    const now = this.#timers.now();
    const stock = this.#stocks.get(id) ?? this.#open(id, request, now);
    if (stock === undefined) return this.#ask(id, request, undefined);
    if (!stock.serves(request.limits)) {
      this.#pause(id, PAUSE_MS);
      return this.#ask(id, request, undefined);
    }
    const isBusy = now - stock.lastCallAt < this.#policy.prefetchMs;
    stock.noteCall(request.cost, now);
    const decision = stock.handOut(request, now);
    if (decision === undefined) return this.#miss(stock, request, isBusy, now);
    if (stock.isLow(now)) this.#reorder(stock, request, 0, now);
    return decision;
  }

  async change(id: string, request: StoreChange): Promise<number> {
    const { operation } = request;
    if (isCorrection(request)) {
      const units = await this.#store.change(id, request);
      const stock = request.isOffline || units <= 0 ? undefined : this.#stocks.get(id);
      stock?.noteChange(operation === OVERDRAW ? units : -units);
      // An id in debt gets nothing more.
      if (operation === OVERDRAW && stock && stock.room(stock.limits) < 0) this.#release(id);
      return units;
    }
    this.#release(id);
    try {
      return await this.#store.change(id, request);
    } finally {
      // A retry may have put the change behind a later charge, whose units must go too.
      this.#release(id);
      if (operation === RESET) this.#paused.delete(id);
    }
  }

  close(): void {
    for (const id of this.#stocks.keys()) this.#release(id);
  }

  /** What is held goes back first, so that the answer does not count it. */
  #decideExactly(id: string, request: DecisionRequest): MaybePromise<Decision> {
    this.#release(id);
    const result = this.#store.decide(id, request, asItIs);
    if (!(result instanceof Promise)) return result;
    return result.then((decision) => {
      if (chargeOf(decision).blockedMs > 0) this.#release(id);
      return decision;
    });
  }

  #open(id: string, request: DecisionRequest, now: number): Stock | undefined {
    const first = this.#seen.get(id, now);
    if (first === undefined || this.#weight + weightOf(id) > CAPACITY) return undefined;
    const stock = new Stock(detached(id), request, first, now);
    this.#seen.delete(id);
    this.#stocks.set(stock.id, stock);
    this.#weight += weightOf(id);
    this.#sweeping.schedule();
    return stock;
  }

  #miss(stock: Stock, request: DecisionRequest, isBusy: boolean, now: number): MaybePromise<Decision> {
    const { id } = stock;
    // Units that are held here must not be what denies a large cost.
    if (request.cost > stock.room(request.limits)) {
      this.#release(id);
      return this.#ask(id, request, undefined);
    }
    // The call goes before the next lot, or it would be counted behind that lot and logged at its time.
    const result = this.#ask(id, request, stock);
    if (isBusy) this.#reorder(stock, request, request.cost, now);
    return result;
  }

  #ask(id: string, request: DecisionRequest, stock: Stock | undefined): MaybePromise<Decision> {
    const call = stock?.nextCall() ?? 0;
    const result = this.#store.decide(id, request, asItIs);
    if (!(result instanceof Promise)) return result;
    return result.then((decision) => {
      if (!decision.allowed || decision.degraded) this.#noteSetback(id, decision);
      else if (stock) stock.noteAnswer(call, decision, this.#timers.now());
      else this.#noteFirstCall(id, request, decision);
      return decision;
    });
  }

  #noteFirstCall(id: string, { cost, limits }: DecisionRequest, decision: Decision): void {
    const now = this.#timers.now();
    if (mostHeld(limits) < leastLot(cost) || isOverHalf(decision)) return;
    if (this.#paused.get(id, now) || this.#stocks.has(id)) return;
    const counts = decision.windows.map(({ count }) => count);
    this.#seen.set(id, { cost, counts, until: now + this.#policy.prefetchMs });
  }

  #noteSetback(id: string, decision: Decision): void {
    const { longestMs, prefetchMs } = this.#policy;
    if (decision.degraded && !chargeOf(decision).startedBlock) this.#seen.delete(id);
    // Prefetched hits count for longer, which would cost an id that is near its limit.
    else if (!decision.degraded && isOverHalf(decision)) this.#pause(id, 2 * (longestMs + prefetchMs));
    else this.#release(id);
  }

  /** Orders a lot in the next round, or at once if the id has ordered one already. */
  #reorder(stock: Stock, request: DecisionRequest, unitsInFlight: number, now: number): void {
    if (stock.isAsking) return;
    if (this.#orders.delete(stock)) this.#restock(stock, request, unitsInFlight, now);
    else this.#orders.set(stock, request);
    if (this.#orders.size > 0) this.#ordering.schedule();
  }

  #restock(stock: Stock, request: DecisionRequest, unitsInFlight: number, now: number): void {
    this.#expire(stock, now);
    const units = stock.wanted(request, unitsInFlight);
    if (units > 0 && !this.#paused.get(stock.id, now)) this.#chargeAhead(stock, request, units, now);
  }

  #chargeAhead(stock: Stock, { limits }: DecisionRequest, units: number, now: number): void {
    const { id } = stock;
    const wallNow = Date.now();
    const call = stock.nextCall();
    stock.isAsking = true;
    stock.limits = limits;
    this.#supplier.charge(id, units, limits, (answer) => {
      const answeredAt = this.#timers.now();
      const lot = answer?.allowed ? new Lot(answer, now, wallNow) : undefined;
      const isOpen = this.#stocks.get(id) === stock;
      stock.isAsking = false;
      if (answer && lot?.isUsable(answeredAt) && isOpen) {
        this.#supplier.giveBack(id, stock.add(lot, answeredAt - now));
        stock.noteAnswer(call, answer, answeredAt);
        return;
      }
      if (lot) this.#supplier.giveBack(id, [lot]);
      if (!isOpen) return;
      // Without an answer, what is held stays good until its time ends.
      if (answer) this.#pause(id, PAUSE_MS);
      else this.#paused.set(id, { until: answeredAt + PAUSE_MS });
    });
  }

  #expire(stock: Stock, now: number): void {
    const expired = stock.remove((lot) => !lot.isUsable(now));
    this.#supplier.giveBack(stock.id, expired);
  }

  /** Gives back what the id holds. A lot that is on its way goes back when it arrives. */
  #release(id: string): void {
    this.#seen.delete(id);
    const stock = this.#stocks.get(id);
    if (stock === undefined) return;
    this.#stocks.delete(id);
    this.#orders.delete(stock);
    this.#weight -= weightOf(id);
    const lots = stock.remove(() => true);
    this.#supplier.giveBack(id, lots);
  }

  #pause(id: string, ms: number): void {
    this.#release(id);
    this.#paused.set(id, { until: this.#timers.now() + ms });
  }

  /** Returns whether any stock is left. */
  #sweep(now: number): boolean {
    for (const stock of this.#stocks.values()) {
      if (now - stock.lastCallAt >= this.#policy.prefetchMs && !stock.isAsking) this.#release(stock.id);
      else this.#expire(stock, now);
    }
    return this.#stocks.size > 0;
  }
}
