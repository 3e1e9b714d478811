// `concurrencyLimit` as a Fastify hook.

import type { FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import Limiter from '../entries/index';
import { FollowUp } from '../http/ending';
import { type OpenedPermits, PermitGate, type PermitOptions } from '../http/permit-gate';
import { FastifyHandlerWatch } from './fastify-handler';
import { fail, fastify, type Hook, type HookOptions, refuse } from './fastify-hook';

export interface ConcurrencyOptions extends PermitOptions<FastifyRequest>, Pick<HookOptions, 'onDenied'> {}

/** Fastify's own hook types each fit only one kind of server. */
export type ConcurrencyHook = OpenedPermits &
  ((request: { raw: unknown }, reply: { raw: unknown }, done: HookHandlerDoneFunction) => void);

export function makeConcurrencyHook(options: ConcurrencyOptions): ConcurrencyHook {
  const gate = new PermitGate(Limiter.ConcurrencyLimiter, options, fastify);
  const hook: Hook = (request, reply, done) => {
    gate.admit(request, reply).then(
      ({ permit, refusal }) => {
        if (permit) request.permit = permit;
        if (refusal && reply.sent) return;
        if (refusal) return refuse(request, reply, done, refusal, options.onDenied);
        if (permit)
          new FastifyHandlerWatch(request, reply).whenEnded(new FollowUp(gate.releaser(permit)).start);
        done();
      },
      (error) => fail(request, reply, done, error),
    );
  };
  return Object.assign(hook, gate.opened) as ConcurrencyHook;
}
