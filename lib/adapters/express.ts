import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { asError } from '../common/errors';
import { fields } from '../common/input';
import Limiter from '../entries/index';
import { hasEnded, hasHungUp } from '../http/connection';
import type { Corrections } from '../http/corrections';
import { FollowUp } from '../http/ending';
import { type Framework, Gate, type Refusal, TOO_MANY } from '../http/gate';
import { HandlerWatch } from '../http/handler-watch';
import { type OpenedLimits, openLimits } from '../http/limit-list';
import { GATE_OPTIONS, type GateOptions } from '../http/options';
import type { OpenedPermits, PermitOptions } from '../http/permit-gate';
import { RequestContext } from '../http/request-context';
import type { Decision, Permit } from '../public';

export { addressKey } from '../http/address';

declare global {
  namespace Express {
    interface Request {
      /** The decision of the last rate limit that the request met. */
      rateLimit?: Decision;
      /** One decision per entry of the last `limits` that the request met. */
      rateLimits?: Decision[];
      /** The permit of the last concurrency limit that the request met. */
      permit?: Permit;
    }
  }
}

export interface RateLimitOptions extends GateOptions<Request, Response> {
  /** Answers a denied request. The status is 429 already, and the headers are set. */
  onDenied?: ((request: Request, response: Response, next: NextFunction) => unknown) | undefined;
}

export interface ConcurrencyLimitOptions extends PermitOptions<Request> {
  /** Answers a denied request. The status is 429 already. */
  onDenied?: RateLimitOptions['onDenied'];
}

/** A mounted app has the one above it as its `parent`. */
const rootOf = (app: { parent?: object } | undefined): object | undefined =>
  app?.parent ? rootOf(app.parent) : app;

const express: Framework<Request, Response> = {
  appOf: (request) => rootOf(request.app as object),
  address: (request) => request.ip,
  hasHungUp: (request) => hasHungUp(request.socket),
  isForwarded: (request) => Boolean(request.headers['x-forwarded-for']),
  ignoresProxy: (request, address) => address === request.socket?.remoteAddress && !request.ips?.length,
  addressFrom: (request, { headers, socket }) =>
    Object.create(request, { headers: { value: headers }, socket: { value: socket } }).ip,
  proxyAdvice: "set Express's 'trust proxy' to your proxies' addresses or their number.",
  getDecision: (request) => request.rateLimit,
  setDecision(request, decision) {
    request.rateLimit = decision;
  },
  setDecisions(request, decisions) {
    request.rateLimits = decisions;
  },
  isOver: hasEnded,
  isAnswered: (response) => response.headersSent,
  getHeader: (response, name) => response.getHeader(name),
  setHeader: (response, name, value) => void response.setHeader(name, value),
  removeHeader: (response, name) => response.removeHeader(name),
};

/** On an error after the response, Express would destroy the socket, which may serve another request by now. */
function failAfterResponse(request: Request, next: NextFunction, error: unknown): void {
  request.socket = Object.create(request.socket, { destroy: { value: () => {} } });
  next(asError(error));
}

async function refuse(
  request: Request,
  response: Response,
  next: NextFunction,
  refusal: Refusal,
  onDenied: RateLimitOptions['onDenied'],
): Promise<void> {
  // Something else, such as a timeout, answered meanwhile.
  if (response.headersSent) return;
  response.status(refusal.status);
  if (refusal === TOO_MANY && onDenied) await onDenied(request, response, next);
  else response.type('text').send(refusal.text);
}

/** `admits` resolves to false for a refusal. Otherwise it resolves to true, or to a context to run `next` in. */
function asMiddleware(
  admits: (...args: Parameters<RequestHandler>) => Promise<boolean | RequestContext>,
): RequestHandler {
  return (request, response, next) => {
    admits(request, response, next).then(
      (admitted) => (admitted instanceof RequestContext ? admitted.proceed(next) : admitted && next()),
      (error) => next(asError(error)),
    );
  };
}

/** Middleware for Express 4 and 5. Its `limiter` has the events, `stats` and `reset`. */
export function rateLimit(options: RateLimitOptions): RequestHandler & OpenedLimits {
  const given: RateLimitOptions = fields('options', options, GATE_OPTIONS);
  const opened = openLimits(Limiter, given);
  const gate = new Gate(opened.limiters, given, express);

  function correctLater(
    corrections: Corrections<Request, Response>,
    [request, response, next]: Parameters<RequestHandler>,
  ): RequestContext {
    // If headers are sent already, something other than the handler answered, which earns no refund.
    const mayRefund = !response.headersSent;
    const followUp = new FollowUp((ending) =>
      corrections.apply(ending, {
        response: () => response,
        isRefundDue: () => mayRefund && given.refundWhen?.(request, response),
        report: (error) => failAfterResponse(request, next, error),
      }),
    );
    const context = new RequestContext(request);
    new HandlerWatch(request, response).whenEnded(context.around(followUp.start));
    return context;
  }

  async function admits(request: Request, response: Response, next: NextFunction) {
    const outcome = await gate.decide(request);
    const refusal = gate.applyOutcome(request, response, outcome);
    const corrections = gate.correctionsOf(request, outcome);
    const context = corrections && correctLater(corrections, [request, response, next]);
    if (refusal) await refuse(request, response, next, refusal, given.onDenied);
    return !refusal && (context ?? true);
  }

  return Object.assign(asMiddleware(admits), opened);
}

/** Bounds the requests that each client has under way. A permit is freed however its response ends. */
export function concurrencyLimit(options: ConcurrencyLimitOptions): RequestHandler & OpenedPermits {
  // Loaded here, so that only programs that use it load it.
  const { PermitGate }: typeof import('../http/permit-gate') = require('../http/permit-gate');
  const gate = new PermitGate(Limiter.ConcurrencyLimiter, options, express);
  const middleware = asMiddleware(async (request, response, next) => {
    const { permit, refusal } = await gate.admit(request, response);
    if (permit) request.permit = permit;
    if (refusal) await refuse(request, response, next, refusal, options.onDenied);
    else if (permit) new HandlerWatch(request, response).whenEnded(new FollowUp(gate.releaser(permit)).start);
    return !refusal;
  });
  return Object.assign(middleware, gate.opened);
}
