// A flight is one `sendCalls`: calls go to the transport, and answers come back.
//
// A call is sent again only after a reply that proves that it did not run.

import { RateLimiterError } from '../../common/errors';
import { ANSWER, COMMAND_ERROR, nextOutcome, OUT_OF_STEP, type Output } from '../../protocol/codec';
import { textOf } from '../../protocol/resp';
import type { CallReceiver } from '../../transport/transport';
import { StoreFailure } from '../failure';
import type { Call } from './call';
import type { Attempt, Connection } from './connection';
import type { Batch } from './deadlines';
import { timeOfMiss } from './refusals';

const isUnsettled = (call: Call) => !call.isSettled;

export function launch(batch: Batch, oneKeyPerCommand: boolean): void {
  send(batch, batch.calls, { oneKeyPerCommand, withSource: 0, tries: 1 });
}

function send(batch: Batch, calls: readonly Call[], attempt: Attempt): void {
  let from = 0;
  for (let to = 1; to <= calls.length; to++) {
    const isWhole =
      to === calls.length ||
      (attempt.oneKeyPerCommand && calls[to].request.group !== calls[from].request.group);
    if (!isWhole) continue;
    new Flight(batch, to - from === calls.length ? calls : calls.slice(from, to), attempt);
    from = to;
  }
}

class Flight implements CallReceiver {
  readonly #connection: Connection;
  readonly #batch: Batch;
  #calls: readonly Call[];
  readonly #attempt: Attempt;
  readonly #clock: number;
  #unanswered: number;

  constructor(batch: Batch, calls: readonly Call[], attempt: Attempt) {
    const { connection } = batch.watcher;
    this.#connection = connection;
    this.#batch = batch;
    this.#calls = calls;
    this.#attempt = attempt;
    this.#clock = connection.clock;
    this.#unanswered = calls.length;
    const now = connection.timers.now();
    const input = connection.codec.writer.write(calls, {
      clock: this.#clock,
      withSource: attempt.withSource,
      listsOnly: connection.isCluster,
      now: now + connection.redisLeadMs,
      oneKeyPerCommand: attempt.oneKeyPerCommand && calls[0].request.group === undefined,
    });
    const options = { maxWaitMs: Math.max(0, batch.deadline - now), isUrgent: batch.isUrgent };
    connection.transport.sendCalls(connection.codec, input, options, this);
  }

  answered(output: Output, count: number, server: string): void {
    const { numbers } = output;
    let failedAt: number[] | undefined;
    for (let taken = 0, at = 0; taken < count; taken++, at = nextOutcome(numbers, at)) {
      if (numbers[at + 1] === ANSWER) {
        this.#batch.answer(this.#calls[numbers[at]], numbers, at + 3);
      } else {
        failedAt ??= [];
        failedAt.push(at);
      }
    }
    if (failedAt) this.#takeErrors(output, failedAt, server);
    this.#land(count);
  }

  failed(numbers: Uint32Array, error: RateLimiterError, mayHaveRun: boolean): void {
    const failure = new StoreFailure(error, mayHaveRun, true);
    for (const number of numbers) this.#batch.fail(this.#calls[number], failure);
    this.#land(numbers.length);
  }

  #land(callCount: number): void {
    this.#unanswered -= callCount;
    if (this.#unanswered > 0) return;
    // The old tables of the transport's Map may hold this flight until a full collection.
    this.#calls = [];
  }

  #takeErrors({ numbers, bytes }: Output, failedAt: readonly number[], server: string): void {
    const byText = new Map<string, { kind: number; calls: Call[] }>();
    for (const at of failedAt) {
      const text = textOf(bytes.subarray(numbers[at + 3], numbers[at + 4]));
      if (!byText.has(text)) byText.set(text, { kind: numbers[at + 1], calls: [] });
      byText.get(text)?.calls.push(this.#calls[numbers[at]]);
    }
    for (const [text, { kind, calls }] of byText) {
      const again = (next: Attempt) => send(this.#batch, calls.filter(isUnsettled), next);
      const didNotRun = kind === COMMAND_ERROR || timeOfMiss(text) !== undefined;
      if (didNotRun && this.#connection.retries(this.#attempt, this.#clock, text, again)) continue;
      const failure =
        kind === OUT_OF_STEP
          ? this.#distrust(server, text)
          : this.#connection.refusal(server, text, this.#clock);
      for (const call of calls) this.#batch.fail(call, failure);
    }
  }

  #distrust(server: string, cause: string): StoreFailure {
    this.#connection.transport.reconnect(server, cause);
    const error = new RateLimiterError('STORE_UNAVAILABLE', `Redis at ${server}: ${cause}`);
    return new StoreFailure(error, true, true);
  }
}
