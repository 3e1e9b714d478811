// `concurrencyLimit` for Hono, on either engine.

import type { Context, MiddlewareHandler } from 'hono';
import { type OpenedPermits, PermitGate, type PermitOptions } from '../http/permit-gate';
import type { ConcurrencyLimiter } from '../public';
import { hono, type RateLimitOptions, refuse } from './hono';
import { isOver, runHandlersThen, upgradeEnded } from './hono-ending';
import { adaptToVersion } from './hono-versions';

export interface ConcurrencyLimitOptions extends PermitOptions<Context>, Pick<RateLimitOptions, 'onDenied'> {}

export type ConcurrencyMiddleware = MiddlewareHandler & OpenedPermits;

export function honoConcurrency(
  Limiter: typeof ConcurrencyLimiter,
  options: ConcurrencyLimitOptions,
): ConcurrencyMiddleware {
  // The context stands for the response, since reading `context.res` makes Hono copy the handler's response.
  const gate = new PermitGate<Context, Context>(Limiter, options, {
    ...hono,
    isOver,
    isAnswered: () => false,
    setHeader: (context, name, value) => context.header(name, value),
  });
  const middleware: MiddlewareHandler = async (context, next) => {
    adaptToVersion(context);
    const { permit, refusal } = await gate.admit(context, context);
    if (permit) context.set('permit', permit);
    if (refusal) return refuse(context, refusal, options.onDenied);
    if (!permit) return next();
    const release = gate.releaser(permit);
    await runHandlersThen(context, next, async (ending) => {
      if (ending.wasDelivered) await upgradeEnded(context);
      await release(ending);
    });
  };
  return Object.assign(middleware, gate.opened);
}
