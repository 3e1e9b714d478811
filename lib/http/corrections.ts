// What becomes of an admitted request's charges after its response: `refundWhen` and `actualCost`.

import { inBackground } from '../common/in-background';
import { units } from '../common/input';
import { endsWithin } from '../common/tasks';
import type { OpenRequests } from '../limiter/open-requests';
import type { Decision } from '../public';
import type { Ending } from './ending';
import { askingOnce, type Meter } from './meters';

/** How long to wait for a handler that outlives its client. A later cost still counts if the limiter is open. */
const MAX_HANDLER_WAIT_MS = 30_000;

export interface RequestCharge<Request, Response> {
  readonly decision: Decision;
  readonly actualCost: Meter<Request, Response>['actualCost'];
  readonly open: OpenRequests;
  /** The last answer of `actualCost`, and the most that has been settled. */
  lastCost?: number;
  settledCost?: number;
}

/** What an adapter provides. `response` is a function, since Hono may replace it until the handler returns. */
export interface ResponseAccess<Response> {
  response(): Response;
  isRefundDue(): unknown;
  report(error: unknown): void;
}

/** Waits for every task before it rejects, so that one entry's failure does not cut the others short. */
async function finishAll(tasks: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}

/** One request's charges. Their limiters wait at `close` until `apply` has run. */
export class Corrections<Request, Response> {
  readonly #request: Request;
  readonly #charges: readonly RequestCharge<Request, Response>[];
  #onApplied!: () => void;

  constructor(request: Request, charges: readonly RequestCharge<Request, Response>[]) {
    this.#request = request;
    this.#charges = charges;
    const applied = new Promise<void>((resolve) => {
      this.#onApplied = resolve;
    });
    for (const { open } of charges) open.requests.add(applied);
  }

  /** Never rejects. */
  apply({ wasDelivered, afterHandler }: Ending, access: ResponseAccess<Response>): Promise<unknown> {
    if (afterHandler && this.#charges.some(({ actualCost }) => actualCost))
      return this.#settleTwice(afterHandler, access);
    return this.#correct(wasDelivered, access).catch(access.report).finally(this.#onApplied);
  }

  refund(): Promise<void> {
    return finishAll(this.#charges.map(({ decision, open }) => open.refund(decision)));
  }

  /** Refunds the charges if the response was delivered and `refundWhen` says so. Otherwise settles them. */
  async #correct(wasDelivered: boolean, access: ResponseAccess<Response>): Promise<void> {
    let isRefundDue: unknown;
    try {
      isRefundDue = wasDelivered && (await access.isRefundDue());
    } finally {
      await (isRefundDue ? this.refund() : this.#settle(access.response()));
    }
  }

  /** Asks for the cost now and when the handler ends, or a client could hang up early and get the rest for free. */
  #settleTwice(afterHandler: (task: () => void) => void, { response, report }: ResponseAccess<Response>) {
    const first = this.#settle(response(), { isFinal: false });
    const afterFirst = first.catch(() => {});
    const last = new Promise((resolve) =>
      afterHandler(() => resolve(afterFirst.then(() => this.#settle(response())).catch(report))),
    );
    // Use the first cost or error only if the handler never ends. Express would take an earlier error for that end.
    const followed = endsWithin(MAX_HANDLER_WAIT_MS, inBackground, last).then(
      async (hasEnded) => hasEnded || first.finally(() => this.#settle(undefined)).catch(report),
    );
    void followed.then(this.#onApplied);
    return followed;
  }

  /**
   * Without a response, it asks nothing and takes the last costs. A cost that is not final gives no units back
   * yet, since the handler may still use them.
   */
  #settle(response: Response | undefined, { isFinal = true } = {}): Promise<void> {
    const ask = response && askingOnce(this.#request, response);
    return finishAll(
      this.#charges.map(async (charge) => {
        const { decision, actualCost, open } = charge;
        const given = (actualCost && ask && (await ask(actualCost))) ?? charge.lastCost;
        if (given === undefined) return;
        const [cost, settledCost] = [units('actualCost', given), charge.settledCost];
        charge.lastCost = cost;
        if (settledCost !== undefined) await open.addTo(decision, Math.max(0, cost - settledCost));
        else if (!(isFinal || cost > open.estimateOf(decision)) || !(await open.settle(decision, cost)))
          return;
        charge.settledCost = Math.max(cost, settledCost ?? 0);
      }),
    );
  }
}
