// Fastify also shows when a handler calls `reply.send`, and when an async one has returned.

import { subscribe } from 'node:diagnostics_channel';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { afterCall, HandlerWatch } from '../http/handler-watch';

type Stage = 'not called' | 'sync' | 'async' | 'resolved';

interface Trace {
  readonly reply: FastifyReply;
  readonly async: boolean;
}

const CHANNEL = 'tracing:fastify.request.handler';

const watches = new WeakMap<object, FastifyHandlerWatch[]>();
let isSubscribed = false;

/** Subscribes only when needed, since Fastify traces every request once there is a subscriber. */
function subscribeOnce(): void {
  if (isSubscribed) return;
  isSubscribed = true;
  const follow = (event: string, stageOf: (trace: Trace) => Stage) =>
    subscribe(`${CHANNEL}:${event}`, (message) => {
      const trace = message as Trace;
      for (const watch of watches.get(trace.reply) ?? []) watch.setStage(stageOf(trace));
    });
  follow('end', (trace) => (trace.async ? 'async' : 'sync'));
  follow('asyncEnd', () => 'resolved');
}

export class FastifyHandlerWatch extends HandlerWatch {
  readonly #reply: FastifyReply;
  #stage: Stage = 'not called';
  /** False once the handler awaits or hijacks its reply. Its promise then no longer shows whether it is running. */
  #isTraceable = true;

  constructor(request: FastifyRequest, reply: FastifyReply) {
    super(request.raw, reply.raw);
    this.#reply = reply;
    subscribeOnce();
    watches.set(reply, [...(watches.get(reply) ?? []), this]);
    afterCall(reply, 'send', this.noteAnswer);
    for (const method of ['then', 'hijack'] as const) {
      afterCall(reply, method, () => {
        this.#isTraceable = false;
        this.recheck();
      });
    }
  }

  setStage(stage: Stage): void {
    this.#stage = stage;
    this.recheck();
  }

  protected override isRunning(): boolean {
    if (this.#isTraceable && this.#stage === 'async') return true;
    if (this.#isTraceable && this.#stage === 'resolved') return false;
    // A cancelled HTTP/2 stream counts as sent, and Fastify then calls no handler.
    return super.isRunning() && !(this.#stage === 'not called' && this.#reply.sent);
  }
}
