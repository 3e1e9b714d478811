// Tells whether a handler still runs after its client has hung up. In Node, only its calls on the response show it.

import { hasEnded, type NodeRequest, type NodeResponse, whenEnded } from './connection';
import type { Ending } from './ending';

/** Wraps a method of this one object, so that `listener` runs after each call. */
export function afterCall<Name extends string>(
  target: Record<Name, (...args: never[]) => unknown>,
  name: Name,
  listener: () => void,
): void {
  const method = target[name];
  target[name] = function (this: unknown, ...args: never[]) {
    try {
      return method.apply(this, args);
    } finally {
      listener();
    }
  };
}

const sendsFiles = (response: object): response is { sendFile(): void } => 'sendFile' in response;

export class HandlerWatch {
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  #hasAnswered = false;
  #hadSentHeaders = false;
  #onHandlerEnd: (() => void) | undefined;

  constructor(request: NodeRequest, response: NodeResponse) {
    this.#request = request;
    this.#response = response;
    afterCall(response, 'end', this.noteAnswer);
    afterCall(response, 'destroy', this.noteAnswer);
  }

  /** Runs `task` once, when the whole response has gone out or the client has hung up. */
  whenEnded(task: (ending: Ending) => void): void {
    // A request that is over already reaches no handler.
    this.#hasAnswered ||= hasEnded(this.#request, this.#response);
    whenEnded(this.#request, this.#response, (wasDelivered) => {
      this.#hadSentHeaders = this.#response.headersSent;
      // An upgrade's socket closes long after its handler has ended.
      if (wasDelivered || this.#request.upgrade || !this.isRunning()) return task({ wasDelivered });
      // Wrap `end` again, since a later middleware such as compression may have replaced it and not call ours.
      afterCall(this.#response, 'end', this.noteAnswer);
      // Piping a stream or sending a file to a closed response never calls `end`, so count those as answers.
      this.#response.prependOnceListener('pipe', this.noteAnswer);
      if (sendsFiles(this.#response)) afterCall(this.#response, 'sendFile', this.noteAnswer);
      const afterHandler = (next: () => void) => {
        this.#onHandlerEnd = next;
      };
      task({ wasDelivered, afterHandler });
    });
  }

  /** Sent headers count as the handler's end, since the body may be a stream whose source stops with no event. */
  protected isRunning(): boolean {
    return !this.#hasAnswered && !this.#hadSentHeaders;
  }

  protected readonly noteAnswer = (): void => {
    this.#hasAnswered = true;
    this.recheck();
  };

  protected recheck(): void {
    const task = this.#onHandlerEnd;
    if (task === undefined || this.isRunning()) return;
    this.#onHandlerEnd = undefined;
    task();
  }
}
