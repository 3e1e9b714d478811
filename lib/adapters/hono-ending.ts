// Finds out when a Hono response has ended. A handler that streams returns long before then.

import type { Context, Next } from 'hono';
import { inBackground } from '../common/in-background';
import { endsWithin } from '../common/tasks';
import { hasEnded, whenEnded } from '../http/connection';
import { type AfterResponse, type ExecutionContext, followUp } from '../http/ending';
import { SHUTDOWN_MS } from '../limiter/open-requests';

/** What @hono/node-server, Bun and Deno pass along with a request. */
export const serverOf = ({ env }: Context) => env?.server ?? env;

export const onCloudflare = globalThis.navigator?.userAgent === 'Cloudflare-Workers';

export function isOver(context: Context): boolean {
  const server = serverOf(context);
  return server?.outgoing ? hasEnded(server.incoming, server.outgoing) : context.req.raw.signal.aborted;
}

/** `end` is awaited before the reader learns that the body is whole. */
function withEndCallback(body: ReadableStream, end: (wasDelivered: boolean) => unknown): ReadableStream {
  const reader = body.getReader();
  return new ReadableStream(
    {
      async pull(controller) {
        try {
          const { done, value } = await reader.read();
          if (!done) return controller.enqueue(value);
          await end(true);
          controller.close();
        } catch (error) {
          await end(false);
          throw error;
        }
      },
      cancel(reason) {
        end(false);
        return reader.cancel(reason);
      },
    },
    // Read ahead, to reach the end of a one-chunk body even if an outer middleware drops it unread.
    { highWaterMark: 2 },
  );
}

function executionContextOf(context: Context): ExecutionContext | undefined {
  try {
    return context.executionCtx;
  } catch {
    // Hono throws where there is no such context. Netlify passes its own.
    return context.env?.context;
  }
}

/** Runs the handlers, and then `task` once, when the response has ended or the client has hung up. */
export async function runHandlersThen(context: Context, next: Next, task: AfterResponse): Promise<void> {
  const { start, ended, isAwaitedByPlatform } = followUp(task, executionContextOf(context));
  let handling: Promise<unknown> | undefined;
  // Through a promise, so that the task runs once, and in this request's async context.
  let onEnd!: (wasDelivered: boolean) => void;
  void new Promise<boolean>((resolve) => {
    onEnd = resolve;
  }).then((wasDelivered) => {
    const running = wasDelivered ? undefined : handling;
    start({ wasDelivered, afterHandler: running && ((then) => void running.then(then, then)) });
  });
  const handle = () => {
    handling = next().finally(() => {
      handling = undefined;
    });
    return handling;
  };
  const server = serverOf(context);
  if (server?.outgoing) {
    whenEnded(server.incoming, server.outgoing, onEnd);
    return void (await handle());
  }

  // A serverless function may be frozen as soon as its response is complete. Bun's and Node's servers are not.
  const mayFreeze = !isAwaitedByPlatform && !server?.requestIP && !server?.incoming;
  const end = (wasDelivered: boolean) => {
    onEnd(wasDelivered);
    return mayFreeze && endsWithin(SHUTDOWN_MS, inBackground, ended);
  };
  const { signal, method } = context.req.raw;
  if (signal.aborted) onEnd(false);
  signal.addEventListener('abort', () => onEnd(false), { once: true });
  try {
    await handle();
  } catch (error) {
    await end(false);
    throw error;
  }
  const { res } = context;
  // Hono drops the body of an answer to HEAD unread.
  if (res.body === null || method === 'HEAD') await end(true);
  else context.res = new Response(withEndCallback(res.body, end), res);
}

/** On Node, an upgrade comes with no `outgoing`, and its socket outlives the response that accepts it. */
export async function upgradeEnded(context: Context): Promise<void> {
  const { incoming, outgoing } = serverOf(context) ?? {};
  const socket = outgoing ? undefined : incoming?.socket;
  if (!socket?.writable || context.res.status >= 300) return;
  // Where the route does not upgrade, the server may end its side and leave the socket open.
  await new Promise((resolve) => socket.once('finish', resolve).once('close', resolve));
}
