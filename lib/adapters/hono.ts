// The Hono middleware on either engine. The two Hono entry points each pick one.

import type { Context, MiddlewareHandler, Next } from 'hono';
import { fields } from '../common/input';
import { hasHungUp } from '../http/connection';
import type { Corrections } from '../http/corrections';
import type { Ending } from '../http/ending';
import { type Framework, Gate, type Refusal, TOO_MANY } from '../http/gate';
import { type OpenedLimits, openLimits } from '../http/limit-list';
import { GATE_OPTIONS, type GateOptions, type MaybePromise } from '../http/options';
import type { Decision, Permit, RateLimiter } from '../public';
import { isOver, onCloudflare, runHandlersThen, serverOf } from './hono-ending';
import { adaptToVersion } from './hono-versions';

declare module 'hono' {
  interface ContextVariableMap {
    /** The decision of the last rate limit that the request met. */
    rateLimit: Decision | undefined;
    /** One decision per entry of the last `limits` that the request met. */
    rateLimits: Decision[] | undefined;
    /** The permit of the last concurrency limit that the request met. */
    permit: Permit | undefined;
  }
}

export interface RateLimitOptions extends GateOptions<Context, Response> {
  /** Returns the answer to a denied request. It gets the headers, and 429 in place of 200. */
  onDenied?: ((context: Context) => MaybePromise<Response | undefined>) | undefined;
}

export type RateLimitMiddleware = MiddlewareHandler & OpenedLimits;

function socketAddress(context: Context): string | undefined {
  const server = serverOf(context);
  return (
    server?.incoming?.socket.remoteAddress ??
    server?.requestIP?.(context.req.raw)?.address ??
    server?.remoteAddr?.hostname
  );
}

/** The client's address as reported by a hosting platform's own proxy. */
function platformAddress({ env, req }: Context): string | undefined {
  // Cloudflare sets this header itself. Anywhere else a client could.
  if (onCloudflare) return req.header('cf-connecting-ip');
  const lambda = env?.requestContext;
  // AWS's load balancer reports the address only by appending it to this header.
  if (lambda?.elb) return req.header('x-forwarded-for')?.split(',').at(-1)?.trim();
  const gateway = lambda?.http?.sourceIp ?? lambda?.identity?.sourceIp;
  const lambdaAtEdge = env?.event?.Records?.[0]?.cf?.request.clientIp;
  const netlify = env?.context?.ip;
  return gateway ?? lambdaAtEdge ?? netlify;
}

export const hono: Framework<Context, Response> = {
  // A context does not show its app, so the server stands for that.
  appOf(context) {
    const server = serverOf(context);
    return server?.incoming?.socket.server ?? (server?.requestIP ? server : undefined);
  },
  address: (context) => platformAddress(context) ?? socketAddress(context),
  hasHungUp: (context) => hasHungUp(serverOf(context)?.incoming?.socket) || context.req.raw.signal.aborted,
  isForwarded: (context) => Boolean(context.req.header('x-forwarded-for')),
  ignoresProxy: (context) => platformAddress(context) === undefined,
  proxyAdvice: 'pass a `key` that reads the address which it sets.',
  getDecision: (context) => context.get('rateLimit'),
  setDecision: (context, decision) => context.set('rateLimit', decision),
  setDecisions: (context, decisions) => context.set('rateLimits', decisions),
  isOver,
  getHeader: (response, name) => response.headers.get(name),
  setHeader: (response, name, value) => response.headers.set(name, value),
  removeHeader: (response, name) => response.headers.delete(name),
};

export async function refuse(
  context: Context,
  refusal: Refusal,
  onDenied: RateLimitOptions['onDenied'],
): Promise<Response> {
  context.status(refusal.status);
  const own = refusal === TOO_MANY ? await onDenied?.(context) : undefined;
  // Hono 3.0 forgets the status that was set.
  if (!own) return context.text(refusal.text, refusal.status);
  // A Response that was made without the context has the default status.
  return own.status === 200 ? new Response(own.body, { status: refusal.status, headers: own.headers }) : own;
}

export function honoMiddleware(Limiter: typeof RateLimiter, options: RateLimitOptions): RateLimitMiddleware {
  const given: RateLimitOptions = fields('options', options, GATE_OPTIONS);
  const opened = openLimits(Limiter, given);
  const gate = new Gate(opened.limiters, given, hono);

  /** An error after the response can only be logged, as Hono's own error handler would do. */
  const responseAccess = (context: Context, isRefundDue = (): unknown => false) => ({
    response: () => context.res,
    isRefundDue,
    report: (error: unknown) => console.error(error),
  });

  async function handleAndCorrect(
    context: Context,
    next: Next,
    corrections: Corrections<Context, Response>,
  ): Promise<void> {
    // Read the signal now, since Node's server aborts it on a hang-up only if it has been read before.
    const { signal } = context.req.raw;
    // Only on Node can one learn whether the response reached its end.
    const isOnNode = Boolean(serverOf(context)?.outgoing);
    let [handled, isRefundDue]: [Promise<void>?, unknown?] = [];
    const handle = async () => {
      await next();
      isRefundDue = !signal.aborted && (await given.refundWhen?.(context, context.res));
      if (isRefundDue && !isOnNode) await corrections.refund();
    };
    const start = () => {
      handled = handle();
      return handled;
    };
    const access = responseAccess(context, async () => {
      // A handler that writes to Node's response itself may end it before it returns.
      await Promise.allSettled([handled]);
      return isRefundDue;
    });
    const correct = (ending: Ending) =>
      corrections.apply(isRefundDue && !isOnNode ? { wasDelivered: true } : ending, access);
    if (isOnNode || gate.settles) await runHandlersThen(context, start, correct);
    else await start().finally(() => correct({ wasDelivered: true }));
  }

  const middleware: MiddlewareHandler = async (context, next) => {
    adaptToVersion(context);
    const outcome = await gate.decide(context);
    if (outcome === 'skipped') return next();
    // Hono carries the headers of `context.res` over to whatever response replaces it.
    const refusal = gate.applyOutcome(context, context.res, outcome);
    const corrections = gate.correctionsOf(context, outcome);
    if (refusal) {
      await corrections?.apply({ wasDelivered: false }, responseAccess(context));
      return refuse(context, refusal, given.onDenied);
    }
    await (corrections ? handleAndCorrect(context, next, corrections) : next());
  };
  return Object.assign(middleware, opened);
}
