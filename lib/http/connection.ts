// What Node's sockets and responses say about a client that hangs up, over HTTP/1 and HTTP/2.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';

export type NodeRequest = IncomingMessage & { readonly upgrade?: boolean };
export type NodeResponse = ServerResponse & { readonly stream?: ServerHttp2Stream };

/** A TCP socket with only a local address has had a reset that Node has yet to read. A Unix socket has no address. */
export function hasHungUp(socket: Socket | undefined): boolean {
  if (!socket) return false;
  return socket.destroyed || (socket.remoteAddress === undefined && socket.localAddress !== undefined);
}

export function wasDelivered({ stream, socket, writableEnded }: NodeResponse): boolean {
  // A cancelled stream finishes at once, while its status is still the default 200.
  if (stream?.rstCode !== undefined)
    return writableEnded && stream.headersSent && !stream.aborted && stream.rstCode === 0;
  return !socket?.destroyed && !socket?.errored;
}

export function hasEnded({ socket }: NodeRequest, { stream, writableFinished }: NodeResponse): boolean {
  if (stream?.rstCode !== undefined) return stream.closed || stream.destroyed;
  return writableFinished || Boolean(socket?.destroyed);
}

/** Callbacks of pipelined responses that wait for the socket. Node sends such responses no event on a hang-up. */
const queuedEnds = new WeakMap<Socket, Set<() => void>>();

function queueOf(socket: Socket): Set<() => void> {
  const known = queuedEnds.get(socket);
  if (known) return known;
  const queue = new Set<() => void>();
  queuedEnds.set(socket, queue);
  socket.once('close', () => {
    for (const end of queue) end();
  });
  return queue;
}

/** Runs `task` once, when the whole response has gone out or the client has hung up. If either is past, runs it now. */
export function whenEnded(
  request: NodeRequest,
  response: NodeResponse,
  task: (wasDelivered: boolean) => unknown,
): void {
  if (hasEnded(request, response)) return void task(false);
  const queue = response.socket === null && request.socket ? queueOf(request.socket) : undefined;
  let isOver = false;
  const end = (isWhole = false) => {
    if (isOver) return;
    isOver = true;
    queue?.delete(end);
    task(isWhole);
  };
  queue?.add(end);
  // Prepended, since Node's own listener detaches the socket. Node may emit 'finish' after a hang-up too.
  response.prependOnceListener('finish', () => end(wasDelivered(response)));
  response.prependOnceListener('close', () => end());
}
