// How a request ended, and the work that follows it, which a serverless platform must not freeze halfway.

import { inBackground } from '../common/in-background';
import { endsWithin, Tasks } from '../common/tasks';
import { SHUTDOWN_MS } from '../limiter/open-requests';

export interface Ending {
  readonly wasDelivered: boolean;
  /** Given if the client has hung up on a handler that is still at work. It may never call the task. */
  readonly afterHandler?: ((task: () => void) => void) | undefined;
}

/** Work that follows a response. It never rejects. */
export type AfterResponse = (ending: Ending) => Promise<unknown>;

export interface ExecutionContext {
  waitUntil?(work: Promise<unknown>): void;
}

/** Where Vercel and Next.js keep the current request's `waitUntil`. */
const REQUEST_CONTEXTS = ['@vercel/request-context', '@next/request-context'].map((name) => Symbol.for(name));

const running = new Tasks();

function platformContext(): ExecutionContext | undefined {
  return REQUEST_CONTEXTS.map((key) => Reflect.get(globalThis, key)?.get?.()).find((one) => one?.waitUntil);
}

/** Gets ready to run `task`. Call it during the request, while the platform still accepts a `waitUntil`. */
export function followUp(task: AfterResponse, own?: ExecutionContext) {
  let endWith!: (work: Promise<unknown>) => void;
  const ended = new Promise((resolve) => {
    endWith = resolve;
  });
  const context = own?.waitUntil ? own : platformContext();
  context?.waitUntil?.(ended);
  const start = (ending: Ending): void => {
    endWith(task(ending));
    running.add(ended);
  };
  return { start, ended, isAwaitedByPlatform: context !== undefined };
}

/** Resolves once every middleware has settled, refunded and released for the responses that have ended. */
export async function settled(): Promise<void> {
  // Wait a turn, since some adapters return their result before the response emits its end.
  await new Promise((resolve) => setTimeout(resolve));
  // Forget work that hangs, or it would hold up every later call too.
  if (!(await endsWithin(SHUTDOWN_MS, inBackground, running.ended()))) running.clear();
}
