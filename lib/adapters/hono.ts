// The Hono middleware on either engine. `lib/hono.ts` and `lib/hono-edge.ts` pick one.

import type { Context, MiddlewareHandler } from 'hono';
import {
  type Framework,
  GATE_OPTIONS,
  Gate,
  type GateOptions,
  type MaybePromise,
  TOO_MANY,
} from '../http/gate';
import { openLimiter } from '../http/limiters';
import { fields } from '../input';
import type { Decision, RateLimiter } from '../public';

declare module 'hono' {
  interface ContextVariableMap {
    /** The decision of the last rate limit that the request met. */
    rateLimit: Decision | undefined;
  }
}

export interface RateLimitOptions extends GateOptions<Context, Response> {
  /** Returns the answer to a denied request. It gets the headers, and 429 in place of 200. */
  onDenied?: ((context: Context) => MaybePromise<Response | undefined>) | undefined;
}

export type RateLimitMiddleware = MiddlewareHandler & { readonly limiter: RateLimiter };

/** Cloudflare sets this header itself. Anywhere else a client could. */
const onCloudflare = globalThis.navigator?.userAgent === 'Cloudflare-Workers';

function address({ env, req }: Context): string | undefined {
  if (onCloudflare) return req.header('cf-connecting-ip');
  const server = env?.server ?? env;
  // As @hono/node-server, Bun and Deno pass it.
  return (
    server?.incoming?.socket.remoteAddress ??
    server?.requestIP?.(req.raw)?.address ??
    server?.remoteAddr?.hostname
  );
}

const hono: Framework<Context, Response> = {
  address,
  ignoresProxy: (context) => !onCloudflare && context.req.header('x-forwarded-for') !== undefined,
  proxyAdvice: 'If there is a proxy, pass a `key` that reads the address which it sets.',
  getHeader: (response, name) => response.headers.get(name),
  setHeader: (response, name, value) => response.headers.set(name, value),
};

export function honoMiddleware(Limiter: typeof RateLimiter, options: RateLimitOptions): RateLimitMiddleware {
  const given: RateLimitOptions = fields('options', options, GATE_OPTIONS);
  const { limiter } = openLimiter(Limiter, given);
  const gate = new Gate(limiter, given, hono);

  const middleware: MiddlewareHandler = async (context, next) => {
    const decision = await gate.decide(context);
    if (decision === undefined) return next();
    context.set('rateLimit', decision);
    // Hono carries the headers of `context.res` over to whatever response replaces it.
    const refusal = gate.conclude(context.res, decision);
    if (refusal) {
      context.status(refusal.status);
      const own = refusal === TOO_MANY ? await given.onDenied?.(context) : undefined;
      if (!own) return context.text(refusal.text);
      // A Response that was made without the context has the default status.
      return own.status === 200
        ? new Response(own.body, { status: refusal.status, headers: own.headers })
        : own;
    }
    // Node's server aborts the signal on a hang-up only if something has asked for it by then.
    const signal = gate.mayRefund(decision) && context.req.raw.signal;
    await next();
    if (signal && !signal.aborted) await gate.refundIfAsked(context, context.res, decision);
  };
  return Object.assign(middleware, { limiter });
}
