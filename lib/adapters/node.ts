// The middleware of Express and Fastify, which both answer through Node's response and go on by a callback.

import type { IncomingMessage } from 'node:http';
import { late } from '../common/late';
import Limiter from '../entries/index';
import { hasHungUp } from '../http/connection';
import type { Corrections } from '../http/corrections';
import { followUp } from '../http/ending';
import type { Framework, Gate, Refusal } from '../http/gate';
import type { HandlerWatch } from '../http/handler-watch';
import type { GateOptions } from '../http/options';
import type { PermitOptions } from '../http/permit-gate';
import { followInContext, type Proceed } from '../http/request-context';
import type { Decision, Permit } from '../public';

interface LimitedRequest extends Pick<IncomingMessage, 'headers' | 'socket'> {
  rateLimit?: Decision;
  rateLimits?: Decision[];
  permit?: Permit;
}

type Handler<Request, Response, Next> = (request: Request, response: Response, next: Next) => void;

export interface NodeFramework<Request, Response, Next, OnDenied> extends Framework<Request, Response> {
  watch(request: Request, response: Response): HandlerWatch;
  /** `own` is the app's `onDenied`. */
  refuse(request: Request, response: Response, next: Next, refusal: Refusal, own?: OnDenied): Promise<void>;
  /** Passes an error on to the app's error handler. */
  fail(request: Request, response: Response, next: Next, error: unknown): void;
  failAfterResponse(request: Request, next: Next, error: unknown): void;
}

/** The part of a `NodeFramework` that is the same in both. */
export const requestAccess = {
  hasHungUp: (request: LimitedRequest) => hasHungUp(request.socket),
  isForwarded: (request: LimitedRequest) => Boolean(request.headers['x-forwarded-for']),
  getDecision: (request: LimitedRequest) => request.rateLimit,
  setDecision(request: LimitedRequest, decision: Decision) {
    request.rateLimit = decision;
  },
  setDecisions(request: LimitedRequest, decisions: Decision[]) {
    request.rateLimits = decisions;
  },
};

export function rateMiddleware<Request extends object, Response, Next extends () => void, OnDenied>(
  framework: NodeFramework<Request, Response, Next, OnDenied>,
  gate: Gate<Request, Response>,
  options: GateOptions<Request, Response> & { onDenied?: OnDenied },
): Handler<Request, Response, Next> {
  function correctLater(
    corrections: Corrections<Request, Response>,
    request: Request,
    response: Response,
    next: Next,
  ) {
    // If headers are sent already, something other than the handler answered, which earns no refund.
    const mayRefund = !framework.isAnswered?.(response);
    const { start } = followUp((ending) =>
      corrections.apply(ending, {
        response: () => response,
        isRefundDue: () => mayRefund && options.refundWhen?.(request, response),
        report: (error) => framework.failAfterResponse(request, next, error),
      }),
    );
    return followInContext(request, framework.watch(request, response), start);
  }

  async function handle(request: Request, response: Response, next: Next): Promise<void> {
    let proceed: Proceed | undefined;
    try {
      const outcome = await gate.decide(request);
      const refusal = gate.applyOutcome(request, response, outcome);
      const corrections = gate.correctionsOf(request, outcome);
      proceed = corrections && correctLater(corrections, request, response, next);
      if (refusal) return await framework.refuse(request, response, next, refusal, options.onDenied);
    } catch (error) {
      return framework.fail(request, response, next, error);
    }
    if (proceed) proceed(next);
    else next();
  }
  // Fastify would take a returned promise for a second call of `next`.
  return (request, response, next) => void handle(request, response, next);
}

const permitGate = late<typeof import('../http/permit-gate')>(() => require('../http/permit-gate'));

export function permitMiddleware<Request extends LimitedRequest, Response, Next extends () => void, OnDenied>(
  framework: NodeFramework<Request, Response, Next, OnDenied>,
  options: PermitOptions<Request> & { onDenied?: OnDenied },
) {
  const { PermitGate } = permitGate();
  const gate = new PermitGate(Limiter.ConcurrencyLimiter, options, framework);

  async function handle(request: Request, response: Response, next: Next): Promise<void> {
    try {
      const { permit, refusal } = await gate.admit(request, response);
      if (permit) request.permit = permit;
      if (refusal) return await framework.refuse(request, response, next, refusal, options.onDenied);
      if (permit) framework.watch(request, response).whenEnded(followUp(gate.releaser(permit)).start);
    } catch (error) {
      return framework.fail(request, response, next, error);
    }
    next();
  }
  const middleware: Handler<Request, Response, Next> = (request, response, next) =>
    void handle(request, response, next);
  return Object.assign(middleware, gate.opened);
}
