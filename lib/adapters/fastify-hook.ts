// One limit as a Fastify hook. `fastify.ts` decides which routes get it.

import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import { asError } from '../common/errors';
import type { Warnings } from '../common/warnings';
import { hasEnded } from '../http/connection';
import { Gate, TOO_MANY } from '../http/gate';
import { afterCall } from '../http/handler-watch';
import type { GateOptions } from '../http/options';
import type { OpenedPermits, PermitOptions } from '../http/permit-gate';
import type { RateLimiter } from '../public';
import { FastifyHandlerWatch } from './fastify-handler';
import { type NodeFramework, permitMiddleware, rateMiddleware, requestAccess } from './node';

export interface HookOptions extends GateOptions<FastifyRequest, FastifyReply> {
  /** Sends or returns the answer to a denied request. The status is 429 already. */
  onDenied?: ((request: FastifyRequest, reply: FastifyReply) => unknown) | undefined;
}

type OnDenied = HookOptions['onDenied'];

export type Hook = (request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction) => void;

export interface ConcurrencyOptions extends PermitOptions<FastifyRequest>, Pick<HookOptions, 'onDenied'> {}

/** Fastify's own hook types each fit only one kind of server. */
export type ConcurrencyHook = OpenedPermits &
  ((request: { raw: unknown }, reply: { raw: unknown }, done: HookHandlerDoneFunction) => void);

/**
 * Closes the socket of a refused upgrade. Node has handed it to a plugin, whose hooks a refusal may skip. We
 * cannot let those hooks run first, since one may serve the request, as @fastify/middie's does.
 */
function closeIfUpgrade({ raw }: FastifyRequest, reply: FastifyReply): void {
  if ('upgrade' in raw && raw.upgrade) reply.raw.once('finish', () => raw.socket.destroy());
}

const fastify: NodeFramework<FastifyRequest, FastifyReply, HookHandlerDoneFunction, OnDenied> = {
  ...requestAccess,
  appOf: (request) => request.server.server,
  address: (request) => request.ip,
  ignoresProxy: (request, address) =>
    address === request.socket?.remoteAddress && (request.ips?.length ?? 1) === 1,
  addressFrom: (request, origin) => Object.create(request, { raw: { value: origin } }).ip,
  proxyAdvice: "set Fastify's trustProxy to your proxies' addresses. A number of hops trusts none.",
  isOver: (request, reply) => hasEnded(request.raw, reply.raw),
  getHeader: (reply, name) => reply.getHeader(name),
  setHeader: (reply, name, value) => void reply.header(name, value),
  removeHeader: (reply, name) => void reply.removeHeader(name),
  watch: (request, reply) => new FastifyHandlerWatch(request, reply),
  async refuse(request, reply, done, refusal, onDenied) {
    closeIfUpgrade(request, reply);
    if (refusal !== TOO_MANY || !onDenied) return void reply.code(refusal.status).send(refusal.text);
    // `reply.sent` stays false while onSend hooks run.
    let isAnswered = false;
    afterCall(reply, 'send', () => {
      isAnswered = true;
    });
    try {
      const body = await onDenied(request, reply.code(TOO_MANY.status));
      if (!isAnswered && !reply.sent) reply.send(body ?? TOO_MANY.text);
    } catch (error) {
      // Reset the status, or Fastify would report the callback's error as a 429.
      reply.code(500);
      done(asError(error));
    }
  },
  fail(request, reply, done, error) {
    closeIfUpgrade(request, reply);
    done(asError(error));
  },
  // As with an onResponse hook, such an error can only be logged.
  failAfterResponse: (request, _done, err) =>
    request.log.error({ err }, 'rate limit refund or settlement failed'),
};

export function makeHook(limiters: readonly RateLimiter[], options: HookOptions, warnings: Warnings): Hook {
  return rateMiddleware(fastify, new Gate(limiters, options, fastify, warnings), options);
}

export function makeConcurrencyHook(options: ConcurrencyOptions): ConcurrencyHook {
  const refuse: typeof fastify.refuse = async (request, reply, ...rest) => {
    if (!reply.sent) await fastify.refuse(request, reply, ...rest);
  };
  return permitMiddleware({ ...fastify, refuse }, options) as ConcurrencyHook;
}
