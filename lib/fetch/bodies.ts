// Follows a response's body without reading it.

import { finished, type Readable } from 'node:stream';

/** In some versions of Node, a response loses its body when its clone is collected. */
const clones = new WeakMap<Response, Response[]>();
const whenCollected = new FinalizationRegistry<() => unknown>((task) => task());

const isEventStream = ({ ok, headers, body }: Response) =>
  ok && body && headers.get('content-type')?.startsWith('text/event-stream');

/** A stream of events is at work until it ends or is dropped. Any other body may never be read, and is not awaited. */
export function whenDone(response: Response | undefined, task: () => unknown): void {
  if (!response || !isEventStream(response)) return void task();
  finished(response.body as unknown as Readable, task);
  whenCollected.register(response.body as object, task);
}

/** Takes its copy at once. It resolves to undefined if the caller cancels a stream of events before `read` has its result. */
export async function readCopy<Result>(
  response: Response,
  read: (copy: Response) => Result | PromiseLike<Result>,
): Promise<Result | undefined> {
  let copy = response.clone();
  clones.set(response, [...(clones.get(response) ?? []), copy]);
  const cancelled = new AbortController();
  if (isEventStream(response) && copy.body?.pipeThrough) {
    // A stream goes on for as long as either copy is read. By the turn after a true end, this one has got all of it.
    const buffer = new TransformStream({}, undefined, { highWaterMark: Number.POSITIVE_INFINITY });
    copy = new Response(copy.body.pipeThrough(buffer, { signal: cancelled.signal }), copy);
    finished(response.body as unknown as Readable, () => setImmediate(() => cancelled.abort()));
  }
  try {
    return await read(copy);
  } catch (error) {
    if (cancelled.signal.aborted && error === cancelled.signal.reason) return undefined;
    throw error;
  } finally {
    discard(copy);
  }
}

/** An unread copy would keep the whole body in memory. With node-fetch, whose body is a Node stream, it would stall the caller's. */
function discard({ body, bodyUsed }: Response): void {
  if (bodyUsed || !body) return;
  if ('cancel' in body) body.cancel().catch(() => {});
  else (body as Readable).resume?.();
}
