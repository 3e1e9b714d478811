// What becomes of an admitted request's charges after its response: `refundWhen` and `actualCost`.

import { inBackground } from '../common/in-background';
import { units } from '../common/input';
import { endsWithin } from '../common/tasks';
import type { OpenRequests } from '../limiter/open-requests';
import type { Decision } from '../public';
import type { Ending } from './ending';
import { askingOnce, type Meter } from './meters';

/** How long a handler that outlives its client is waited for. Its cost may come later while the limiter is open. */
const HANDLER_MS = 30_000;

export interface Charged<Request, Response> {
  readonly decision: Decision;
  readonly actualCost: Meter<Request, Response>['actualCost'];
  readonly open: OpenRequests;
}

type Ask<Request, Response> = (question: NonNullable<Meter<Request, Response>['actualCost']>) => unknown;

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
  readonly #lastCosts: (number | undefined)[] = [];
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
    if (afterHandler && this.#charges.some(({ actualCost }) => actualCost))
      return this.#followHandler(afterHandler, aftermath);
    return this.#correct(wasDelivered, aftermath).catch(aftermath.report).finally(this.#onApplied);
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
      await (isRefundDue ? this.refund() : this.#settle(this.#asking(aftermath.response())));
    }
  }

  /** Asks now and at the handler's end, or a client could hang up early and have the rest of the work for free. */
  #followHandler(afterHandler: (task: () => void) => void, { response, report }: Aftermath<Response>) {
    const first = this.#settle(this.#asking(response()), { isFinal: false });
    const afterFirst = first.catch(() => {});
    const last = new Promise((resolve) =>
      afterHandler(() =>
        resolve(afterFirst.then(() => this.#settle(this.#asking(response()))).catch(report)),
      ),
    );
    // The first answer stands only if the handler never ends. So does its error, which Express would take for that end.
    const followed = endsWithin(HANDLER_MS, inBackground, last).then(
      async (hasEnded) => hasEnded || first.finally(() => this.#settle(() => undefined)).catch(report),
    );
    void followed.then(this.#onApplied);
    return followed;
  }

  #asking(response: Response): Ask<Request, Response> {
    return askingOnce(this.#request, response);
  }

  /** A cost that is not final gives no units back yet, since the handler may still use them. */
  #settle(ask: Ask<Request, Response>, { isFinal = true } = {}): Promise<void> {
    return finishAll(
      this.#charges.map(async ({ decision, actualCost, open }, index) => {
        const given = (actualCost && (await ask(actualCost))) ?? this.#lastCosts[index];
        if (given === undefined) return;
        const [cost, settledAt] = [units('actualCost', given), this.#settledAt[index]];
        this.#lastCosts[index] = cost;
        if (settledAt !== undefined) await open.addTo(decision, Math.max(0, cost - settledAt));
        else if (!(isFinal || cost > open.estimateOf(decision)) || !(await open.settle(decision, cost)))
          return;
        this.#settledAt[index] = Math.max(cost, settledAt ?? 0);
      }),
    );
  }
}
