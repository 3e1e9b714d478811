// What becomes of an admitted request's charges after its response: `refundWhen` and `actualCost`.

import { inBackground } from '../in-background';
import type { OpenRequests } from '../limiter/open-requests';
import type { Decision } from '../public';
import { endsWithin } from '../tasks';
import type { Ending } from './ending';
import { askingOnce, type Meter } from './meters';

/** How long a handler that outlives its client is waited for, at a shutdown or before a freeze. */
const HANDLER_MS = 30_000;

export interface Charged<Request, Response> {
  readonly decision: Decision;
  readonly actualCost: Meter<Request, Response>['actualCost'];
  readonly open: OpenRequests;
}

/** What an adapter knows at the end. Hono's response may be replaced until its handler returns. */
export interface Aftermath<Response> {
  response(): Response;
  isRefundDue(): unknown;
  report(error: unknown): void;
}

/** One entry's failure must not keep the others from their turn. */
async function finishAll(tasks: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}

/** One request's charges. Their limiters wait at `close` until `apply` has run. */
export class Corrections<Request, Response> {
  readonly #request: Request;
  readonly #charges: readonly Charged<Request, Response>[];
  readonly #settledAt: (number | undefined)[] = [];
  #onApplied!: () => void;

  constructor(request: Request, charges: readonly Charged<Request, Response>[]) {
    this.#request = request;
    this.#charges = charges;
    const applied = new Promise<void>((resolve) => {
      this.#onApplied = resolve;
    });
    for (const { open } of charges) open.requests.add(applied);
  }

  /** Never rejects. */
  apply({ wasDelivered, afterHandler }: Ending, aftermath: Aftermath<Response>): Promise<unknown> {
    const first = this.#correct(wasDelivered, aftermath).catch(aftermath.report).finally(this.#onApplied);
    if (!afterHandler || !this.#charges.some(({ actualCost }) => actualCost)) return first;
    // Or a client could hang up early, and have the rest of the work for free.
    const second = new Promise((resolve) =>
      afterHandler(() =>
        resolve(first.then(() => this.#settle(aftermath.response())).catch(aftermath.report)),
      ),
    );
    const bounded = endsWithin(HANDLER_MS, inBackground, second);
    for (const { open } of this.#charges) open.handlers.add(bounded);
    return bounded;
  }

  refund(): Promise<void> {
    return finishAll(this.#charges.map(({ decision, open }) => open.refund(decision)));
  }

  /** A refund, which only a delivered response earns, takes the place of settling. */
  async #correct(wasDelivered: boolean, aftermath: Aftermath<Response>): Promise<void> {
    let isRefundDue: unknown;
    try {
      isRefundDue = wasDelivered && (await aftermath.isRefundDue());
    } finally {
      await (isRefundDue ? this.refund() : this.#settle(aftermath.response()));
    }
  }

  #settle(response: Response): Promise<void> {
    const ask = askingOnce(this.#request, response);
    return finishAll(
      this.#charges.map(async ({ decision, actualCost, open }, index) => {
        const cost = actualCost && (await ask(actualCost));
        if (cost === undefined || cost === null) return;
        const settledAt = this.#settledAt[index];
        if (settledAt === undefined) this.#settledAt[index] = await open.settle(decision, cost);
        else await open.settleAgain(decision, settledAt, cost);
      }),
    );
  }
}
