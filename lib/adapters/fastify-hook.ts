// One limit as a Fastify hook. `fastify.ts` decides which routes get it.

import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import { asError } from '../common/errors';
import type { Warnings } from '../common/warnings';
import { hasEnded, hasHungUp } from '../http/connection';
import type { Corrections } from '../http/corrections';
import { FollowUp } from '../http/ending';
import { type Framework, Gate, type Refusal, TOO_MANY } from '../http/gate';
import type { GateOptions } from '../http/options';
import { RequestContext } from '../http/request-context';
import type { RateLimiter } from '../public';
import { FastifyHandlerWatch } from './fastify-handler';

export interface HookOptions extends GateOptions<FastifyRequest, FastifyReply> {
  /** Sends or returns the answer to a denied request. The status is 429 already. */
  onDenied?: ((request: FastifyRequest, reply: FastifyReply) => unknown) | undefined;
}

export type Hook = (request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction) => void;

export const fastify: Framework<FastifyRequest, FastifyReply> = {
  appOf: (request) => request.server.server,
  address: (request) => request.ip,
  hasHungUp: (request) => hasHungUp(request.socket),
  isForwarded: (request) => Boolean(request.headers['x-forwarded-for']),
  ignoresProxy: (request, address) =>
    address === request.socket?.remoteAddress && (request.ips?.length ?? 1) === 1,
  addressFrom: (request, origin) => Object.create(request, { raw: { value: origin } }).ip,
  proxyAdvice: "set Fastify's trustProxy to your proxies' addresses. A number of hops trusts none.",
  getDecision: (request) => request.rateLimit,
  setDecision(request, decision) {
    request.rateLimit = decision;
  },
  setDecisions(request, decisions) {
    request.rateLimits = decisions;
  },
  isOver: (request, reply) => hasEnded(request.raw, reply.raw),
  getHeader: (reply, name) => reply.getHeader(name),
  setHeader: (reply, name, value) => void reply.header(name, value),
  removeHeader: (reply, name) => void reply.removeHeader(name),
};

/**
 * Closes the socket of a refused upgrade. Node has handed it to a plugin, whose hooks a refusal may skip. We
 * cannot let those hooks run first, since one may serve the request, as @fastify/middie's does.
 */
function closeIfUpgrade({ raw }: FastifyRequest, reply: FastifyReply): void {
  if ('upgrade' in raw && raw.upgrade) reply.raw.once('finish', () => raw.socket.destroy());
}

export async function refuse(
  request: FastifyRequest,
  reply: FastifyReply,
  done: HookHandlerDoneFunction,
  refusal: Refusal,
  onDenied: HookOptions['onDenied'],
): Promise<void> {
  closeIfUpgrade(request, reply);
  if (refusal !== TOO_MANY || !onDenied) return void reply.code(refusal.status).send(refusal.text);
  // `reply.sent` stays false while onSend hooks run.
  let isAnswered = false;
  const { send } = reply;
  reply.send = (...body) => {
    isAnswered = true;
    return send.apply(reply, body);
  };
  try {
    const body = await onDenied(request, reply.code(TOO_MANY.status));
    if (!isAnswered && !reply.sent) reply.send(body ?? TOO_MANY.text);
  } catch (error) {
    // Reset the status, or Fastify would report the callback's error as a 429.
    reply.code(500);
    done(asError(error));
  }
}

export function fail(
  request: FastifyRequest,
  reply: FastifyReply,
  done: HookHandlerDoneFunction,
  error: unknown,
): void {
  closeIfUpgrade(request, reply);
  done(asError(error));
}

function correctLater(
  corrections: Corrections<FastifyRequest, FastifyReply>,
  request: FastifyRequest,
  reply: FastifyReply,
  { refundWhen }: HookOptions,
): RequestContext {
  const followUp = new FollowUp((ending) =>
    corrections.apply(ending, {
      response: () => reply,
      isRefundDue: () => refundWhen?.(request, reply),
      // As with an onResponse hook, an error after the response can only be logged.
      report: (err) => request.log.error({ err }, 'rate limit refund or settlement failed'),
    }),
  );
  const context = new RequestContext(request);
  new FastifyHandlerWatch(request, reply).whenEnded(context.around(followUp.start));
  return context;
}

export function makeHook(limiters: readonly RateLimiter[], options: HookOptions, warnings: Warnings): Hook {
  const gate = new Gate(limiters, options, fastify, warnings);
  return (request, reply, done) => {
    gate.decide(request).then(
      (outcome) => {
        const refusal = gate.applyOutcome(request, reply, outcome);
        const corrections = gate.correctionsOf(request, outcome);
        const context = corrections && correctLater(corrections, request, reply, options);
        if (refusal) return refuse(request, reply, done, refusal, options.onDenied);
        if (context) context.proceed(done);
        else done();
      },
      (error) => fail(request, reply, done, error),
    );
  };
}
