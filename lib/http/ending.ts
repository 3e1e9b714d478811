// How a request ended, and what keeps a process from being frozen before the work that follows is done.

import { inBackground } from '../common/in-background';
import { endsWithin, Tasks } from '../common/tasks';
import { SHUTDOWN_MS } from '../limiter/open-requests';

export interface Ending {
  readonly wasDelivered: boolean;
  /** Given if the client has hung up on a handler that is still at work. It may never call the task. */
  readonly afterHandler?: ((task: () => void) => void) | undefined;
}

/** It never rejects. */
export type AfterResponse = (ending: Ending) => Promise<unknown>;

export interface Lifetime {
  waitUntil?(work: Promise<unknown>): void;
}

/** Where Vercel and Next.js keep the `waitUntil` of the request in hand. */
const REQUEST_CONTEXTS = ['@vercel/request-context', '@next/request-context'].map((name) => Symbol.for(name));

const running = new Tasks();

function platformLifetime(): Lifetime | undefined {
  return REQUEST_CONTEXTS.map((key) => Reflect.get(globalThis, key)?.get?.()).find((one) => one?.waitUntil);
}

/** Work that follows a response. Make it during the request, when the platform can still be asked for time. */
export class FollowUp {
  /** Whether the platform will wait for it. */
  readonly isAwaited: boolean;
  readonly #task: AfterResponse;
  readonly #ended: Promise<unknown>;
  #endWith!: (work: Promise<unknown>) => void;
  #hasStarted = false;

  constructor(task: AfterResponse, own?: Lifetime) {
    this.#task = task;
    this.#ended = new Promise((resolve) => {
      this.#endWith = resolve;
    });
    const lifetime = own?.waitUntil ? own : platformLifetime();
    lifetime?.waitUntil?.(this.#ended);
    this.isAwaited = lifetime !== undefined;
  }

  /** Only its first call counts. */
  readonly start = (ending: Ending): void => {
    if (this.#hasStarted) return;
    this.#hasStarted = true;
    this.#endWith(this.#task(ending));
    running.add(this.#ended);
  };

  /** Resolves once it has ended, or has had its time. */
  async wait(): Promise<void> {
    await endsWithin(SHUTDOWN_MS, inBackground, this.#ended);
  }
}

/** Resolves once every middleware has settled, refunded and released for the responses that have ended. */
export async function settled(): Promise<void> {
  // Some adapters have their result before the response has said that it ended.
  await new Promise((resolve) => setTimeout(resolve));
  // Work that hangs must not hold up every later call too.
  if (!(await endsWithin(SHUTDOWN_MS, inBackground, running.ended()))) running.clear();
}
