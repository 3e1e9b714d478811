// One limit as a Fastify hook. `fastify.ts` decides which routes get it.

import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import { asError } from '../errors';
import { type Framework, Gate, type GateOptions, TOO_MANY, whenDelivered } from '../http/gate';
import type { RateLimiter } from '../public';
import type { Warnings } from '../warnings';

export interface HookOptions extends GateOptions<FastifyRequest, FastifyReply> {
  /** Sends or returns the answer to a denied request. The status is 429 already. */
  onDenied?: ((request: FastifyRequest, reply: FastifyReply) => unknown) | undefined;
}

export type Hook = (request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction) => void;

const fastify: Framework<FastifyRequest, FastifyReply> = {
  address: (request) => request.ip,
  ignoresProxy: (request) => request.headers['x-forwarded-for'] !== undefined && request.ips === undefined,
  proxyAdvice: "If there is a proxy, set Fastify's trustProxy.",
  getHeader: (reply, name) => reply.getHeader(name),
  setHeader: (reply, name, value) => void reply.header(name, value),
};

export function makeHook(limiter: RateLimiter, options: HookOptions, warnings: Warnings): Hook {
  const gate = new Gate(limiter, options, fastify, warnings);
  const { onDenied } = options;

  async function deny(
    request: FastifyRequest,
    reply: FastifyReply,
    done: HookHandlerDoneFunction,
  ): Promise<void> {
    // `reply.sent` stays false while onSend hooks run.
    let isAnswered = false;
    const { send } = reply;
    reply.send = (...body) => {
      isAnswered = true;
      return send.apply(reply, body);
    };
    try {
      const body = await onDenied?.(request, reply.code(TOO_MANY.status));
      if (!isAnswered && !reply.sent) reply.send(body ?? TOO_MANY.text);
    } catch (error) {
      // Or Fastify would report the callback's bug as a 429.
      reply.code(500);
      done(asError(error));
    }
  }

  return (request, reply, done) => {
    gate.decide(request).then(
      (decision) => {
        if (decision === undefined) return done();
        request.rateLimit = decision;
        const refusal = gate.conclude(reply, decision);
        if (refusal === TOO_MANY && onDenied) return deny(request, reply, done);
        if (refusal) return void reply.code(refusal.status).send(refusal.text);
        if (gate.mayRefund(decision)) {
          // As with an onResponse hook, an error after the response can only be logged.
          const report = (err: unknown) => request.log.error({ err }, 'rate limit refund failed');
          whenDelivered(reply.raw, () => gate.refundIfAsked(request, reply, decision).catch(report));
        }
        done();
      },
      (error) => done(asError(error)),
    );
  };
}
