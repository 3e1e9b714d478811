// Whether a handler is still at work after its client has hung up. Node shows only its calls on the response.

import { hasEnded, type NodeRequest, type NodeResponse, whenEnded } from './connection';
import type { Ending } from './ending';

/** Has `listener` called after each call of the method, on this object alone. */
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
  #hadBegun = false;
  #task: (() => void) | undefined;

  constructor(request: NodeRequest, response: NodeResponse) {
    this.#request = request;
    this.#response = response;
    afterCall(response, 'end', this.noteAnswer);
    afterCall(response, 'destroy', this.noteAnswer);
  }

  /** Runs `task` once, when the whole response has gone out or the client has hung up. */
  whenOver(task: (ending: Ending) => void): void {
    // A request that is over already reaches no handler.
    this.#hasAnswered ||= hasEnded(this.#request, this.#response);
    whenEnded(this.#request, this.#response, (wasDelivered) => {
      this.#hadBegun = this.#response.headersSent;
      // An upgrade's socket closes long after its handler has ended.
      if (wasDelivered || this.#request.upgrade || !this.isRunning()) return task({ wasDelivered });
      // Again, since a later middleware such as compression may no longer pass the call on.
      afterCall(this.#response, 'end', this.noteAnswer);
      // A stream or a file that is given to a closed response never ends it.
      this.#response.prependOnceListener('pipe', this.noteAnswer);
      if (sendsFiles(this.#response)) afterCall(this.#response, 'sendFile', this.noteAnswer);
      const afterHandler = (next: () => void) => {
        this.#task = next;
      };
      task({ wasDelivered, afterHandler });
    });
  }

  /** A response that has begun may be a stream, whose source stops without a word. */
  protected isRunning(): boolean {
    return !this.#hasAnswered && !this.#hadBegun;
  }

  protected readonly noteAnswer = (): void => {
    this.#hasAnswered = true;
    this.recheck();
  };

  protected recheck(): void {
    const task = this.#task;
    if (task === undefined || this.isRunning()) return;
    this.#task = undefined;
    task();
  }
}
