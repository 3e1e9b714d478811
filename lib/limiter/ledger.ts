// What may follow a charge: refunds, a receipt, and one settlement.

import { misuse } from '../common/errors';
import { type Charge, chargeOf } from '../model/decision';
import { NO_CHARGE } from '../model/numbers';
import type { Policy } from '../model/policy';
import {
  digestOf,
  type Hash,
  newToken,
  type Receipt,
  readReceipt,
  receiptLifeMs,
  writeReceipt,
} from '../model/receipt';
import type { Correction } from '../model/request';
import { basicsOf, firstTry, type Once, OVERDRAW, REFUND, SETTLED_BEFORE, TOO_OLD } from '../model/request';
import { areEqual, requireFeature } from '../model/rule';
import type { Backend } from '../store/backend';
import { rethrow, StoreFailure } from '../store/failure';

type Hit = Pick<Charge, 'id' | 'generation' | 'hitTime' | 'isOffline' | 'parameters' | 'calendar'> &
  Pick<Correction, 'admission'>;

/** Charges that take no more refunds. The value is the receipt, or null if the charge was settled without one. */
const closedCharges = new WeakMap<Charge, string | null>();

export class Ledger {
  readonly #backend: Backend;
  readonly #policy: Policy;
  readonly #hash: Hash;
  readonly #onRoom: (id: string) => void;

  constructor(backend: Backend, policy: Policy, hash: Hash, onRoom: (id: string) => void) {
    this.#backend = backend;
    this.#policy = policy;
    this.#hash = hash;
    this.#onRoom = onRoom;
  }

  chargeOf(decision: unknown): Charge {
    const charge = chargeOf(decision);
    if (charge?.policy === this.#policy) return charge;
    if (decision instanceof Promise) throw misuse('decision is a promise; await it first');
    if (typeof decision === 'object' && decision !== null && 'decisions' in decision)
      throw misuse("decision is a whole group's result; pass one of its `decisions`");
    if (ArrayBuffer.isView(decision)) throw misuse('decision is bytes; a receipt must be a string');
    throw misuse(
      "decision must be the very object that this limiter's consume or wait gave, not a copy or another's",
    );
  }

  /** In an outage it gives 0, and its caller may try again. */
  async refund(charge: Charge, most = Number.POSITIVE_INFINITY): Promise<number> {
    const wanted = take(charge, most);
    try {
      // A budget's hit from an outage will be written, so its refund must be kept too.
      return wanted && (await this.#adjust(charge, -wanted, undefined, charge.admission !== undefined));
    } catch (failure) {
      if (!(failure instanceof StoreFailure)) throw failure;
      if (!failure.mayHaveRun) charge.units += wanted;
      if (this.#throws) throw failure.error;
      return 0;
    }
  }

  /** Refunds the whole charge. Nobody would try this again, so it waits out an outage. */
  async takeBack(charge: Charge): Promise<void> {
    const units = take(charge, charge.units);
    if (units > 0) await this.#adjust(charge, -units, undefined, true);
  }

  receipt(decision: unknown): string {
    const charge = this.#settleable(decision);
    const known = closedCharges.get(charge);
    return known === null ? this.#write(charge, '') : (known ?? this.#issue(charge, newToken()));
  }

  /** Resolves to false if the charge was settled before. */
  async settle(given: unknown, actualCost: number, mayWait = !this.#throws): Promise<boolean> {
    if (typeof given === 'string')
      return this.#settleReceipt(readReceipt(this.#hash, given), actualCost, mayWait);
    const charge = this.#settleable(given);
    const known = closedCharges.get(charge);
    if (known !== undefined) return known !== null && this.settle(known, actualCost, mayWait);
    closedCharges.set(charge, null);
    const change = changeTo(charge, actualCost);
    if (change === 0) return true;
    // A caller that tries again must have the same token.
    const once = mayWait ? undefined : firstTry({ policy: this.#policy, operation: operationFor(change) });
    try {
      await this.#adjust(charge, change, once, mayWait);
      return true;
    } catch (failure) {
      if (!(failure instanceof StoreFailure)) throw failure;
      if (once && failure.mayHaveRun) this.#issue(charge, once.token);
      else closedCharges.delete(charge);
      throw failure.error;
    }
  }

  /** Charges what a call went on to use after it was settled. */
  async addTo(charge: Charge, units: number): Promise<void> {
    if (charge.generation !== NO_CHARGE) await this.#adjust(charge, units, undefined, true);
  }

  get #throws(): boolean {
    return this.#policy.onStoreError === 'throw';
  }

  #issue(charge: Charge, token: string): string {
    const text = this.#write(charge, token);
    closedCharges.set(charge, text);
    if (charge.admission) charge.admission.hit.isFixed = true;
    return text;
  }

  #write(charge: Charge, token: string): string {
    return writeReceipt(this.#hash, {
      ...charge,
      owner: digestOf(this.#hash, this.#backend.keyspace()),
      fallback: charge.isOffline ? digestOf(this.#hash, this.#backend.fallbackName()) : '',
      parameters: areEqual(charge.parameters, this.#policy.terms.parameters) ? undefined : charge.parameters,
      admission: charge.admission,
      token,
    });
  }

  #settleable(decision: unknown): Charge {
    const charge = this.chargeOf(decision);
    requireFeature(charge.policy.rule, 'settling', 'receipts and settling');
    // What `onStoreError: 'allow'` admits has no hit, and yet is the caller's to settle.
    const wasAssumed = charge.isOffline && charge.policy.onStoreError === 'allow';
    if (charge.generation !== NO_CHARGE || wasAssumed) return charge;
    throw misuse(
      'decision charged nothing, so there is nothing to settle; it was denied, a peek, or in a group that was denied',
    );
  }

  async #settleReceipt(receipt: Receipt, actualCost: number, mayWait: boolean): Promise<boolean> {
    const { owner, token } = receipt;
    if (owner !== digestOf(this.#hash, this.#backend.keyspace())) {
      throw misuse(
        "the receipt is another limiter's; settle it with the same name, prefix and longest window, or in memory on the same instance",
      );
    }
    if (token === '') return false;
    const once: Once = { token, ms: receiptLifeMs(this.#policy.longestMs), isFromHit: true, kind: 'receipt' };
    const result = await this.#adjust(
      this.#hitOf(receipt),
      changeTo(receipt, actualCost),
      once,
      mayWait,
    ).catch(rethrow);
    if (result === TOO_OLD)
      throw misuse(`the receipt has expired; it is good for ${once.ms / 1000} s from its charge`);
    return result !== SETTLED_BEFORE;
  }

  #hitOf({
    id,
    generation,
    hitTime,
    fallback,
    admission,
    calendar: named,
    parameters = this.#policy.terms.parameters,
  }: Receipt): Hit {
    const isLocal = fallback !== '' && fallback === digestOf(this.#hash, this.#backend.fallbackName());
    const { rule, terms, longestMs } = this.#policy;
    const { calendar } = named
      ? rule.terms(terms.limits, longestMs, {
          timeZone: named.timeZone,
          anchor: named.anchor && new Date(named.anchor),
        })
      : terms;
    const hit = { id, generation, hitTime, parameters, calendar };
    if (admission) return { ...hit, isOffline: true, admission: { ...admission, isLocal } };
    // Redis has no hit for a charge in another process's fallback, and can take only the excess.
    return { ...hit, generation: fallback && !isLocal ? NO_CHARGE : generation, isOffline: isLocal };
  }

  /** It fails with a `StoreFailure`, unless it `mayWait`. */
  async #adjust(hit: Hit, change: number, once: Once | undefined, mayWait: boolean): Promise<number> {
    const { id, generation, hitTime, isOffline, admission, parameters, calendar } = hit;
    const operation = operationFor(change);
    const named = { generation, hitTime, isOffline, admission, parameters, calendar };
    const request = { ...basicsOf(this.#policy), ...named, operation, cost: Math.abs(change), once, mayWait };
    const units = await this.#backend.store.change(id, request);
    if (operation === REFUND && units > 0) this.#onRoom(id);
    return units;
  }
}

const operationFor = (change: number) => (change > 0 ? OVERDRAW : REFUND);

/** Takes up to `most` units off a charge that is still open, and returns how many. */
function take(charge: Charge, most: number): number {
  const units = closedCharges.has(charge) ? 0 : Math.min(most, charge.units);
  charge.units -= units;
  return units;
}

function changeTo({ generation, units }: Pick<Charge, 'generation' | 'units'>, actualCost: number): number {
  return generation === NO_CHARGE ? 0 : actualCost - units;
}
