import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { asError } from '../common/errors';
import { fields } from '../common/input';
import Limiter from '../entries/index';
import { hasEnded } from '../http/connection';
import { Gate, TOO_MANY } from '../http/gate';
import { HandlerWatch } from '../http/handler-watch';
import { type OpenedLimits, openLimits } from '../http/limit-list';
import { GATE_OPTIONS, type GateOptions } from '../http/options';
import type { OpenedPermits, PermitOptions } from '../http/permit-gate';
import type { Decision, Permit } from '../public';
import { type NodeFramework, permitMiddleware, rateMiddleware, requestAccess } from './node';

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

const express: NodeFramework<Request, Response, NextFunction, RateLimitOptions['onDenied']> = {
  ...requestAccess,
  appOf: (request) => rootOf(request.app as object),
  address: (request) => request.ip,
  ignoresProxy: (request, address) => address === request.socket?.remoteAddress && !request.ips?.length,
  addressFrom: (request, { headers, socket }) =>
    Object.create(request, { headers: { value: headers }, socket: { value: socket } }).ip,
  proxyAdvice: "set Express's 'trust proxy' to your proxies' addresses or their number.",
  isOver: hasEnded,
  isAnswered: (response) => response.headersSent,
  getHeader: (response, name) => response.getHeader(name),
  setHeader: (response, name, value) => void response.setHeader(name, value),
  removeHeader: (response, name) => response.removeHeader(name),
  watch: (request, response) => new HandlerWatch(request, response),
  async refuse(request, response, next, refusal, onDenied) {
    // Something else, such as a timeout, answered meanwhile.
    if (response.headersSent) return;
    response.status(refusal.status);
    if (refusal === TOO_MANY && onDenied) await onDenied(request, response, next);
    else response.type('text').send(refusal.text);
  },
  fail: (_request, _response, next, error) => next(asError(error)),
  failAfterResponse(request, next, error) {
    // Express would destroy the socket, which may serve another request by now.
    request.socket = Object.create(request.socket, { destroy: { value: () => {} } });
    next(asError(error));
  },
};

/** Middleware for Express 4 and 5. Its `limiter` has the events, `stats` and `reset`. */
export function rateLimit(options: RateLimitOptions): RequestHandler & OpenedLimits {
  const given: RateLimitOptions = fields('options', options, GATE_OPTIONS);
  const opened = openLimits(Limiter, given);
  const gate = new Gate(opened.limiters, given, express);
  return Object.assign(rateMiddleware(express, gate, given), opened);
}

/** Bounds the requests that each client has under way. A permit is freed however its response ends. */
export function concurrencyLimit(options: ConcurrencyLimitOptions): RequestHandler & OpenedPermits {
  return permitMiddleware(express, options);
}
