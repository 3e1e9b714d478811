// Calls the app's `credentials` function for each connection, and again before its login expires.

import { messageOf } from '../common/errors';
import type { Fields } from '../common/input';
import { timers } from '../common/node-timers';
import { MAX_DELAY_MS } from '../common/timers';
import { weakly } from '../common/weak';

export interface Login {
  readonly username: string | undefined;
  readonly password: string;
}

/** A call that hangs is given up after this long, so that it cannot block all later ones. */
const TIMEOUT_MS = 10_000;
const MIN_PAUSE_MS = 250;
/** The pause between calls while the function returns no login newer than the expired one. */
const EXPIRED_PAUSE_MS = 5000;
/** As milliseconds this is in 1973, and as seconds in the year 5138. */
const SMALLEST_EPOCH_MS = 1e11;

/** No message shows what was returned, which may hold the password. */
function readAnswer(answer: unknown): Partial<Login> & { password: string; expiresAt: number } {
  const { username, password, expiresAt } = (answer ?? {}) as Fields;
  if (typeof password !== 'string' || password === '' || typeof (username ?? '') !== 'string')
    throw new Error('it must return { username, password }, as strings');
  const time = Number(expiresAt ?? Number.POSITIVE_INFINITY);
  if (!(time >= SMALLEST_EPOCH_MS)) throw new Error('expiresAt must be a Date or epoch milliseconds');
  return { username: (username as string) || undefined, password, expiresAt: time };
}

/** Its timers hold it weakly and are unreferenced, so they keep neither it nor the process alive. */
export class CredentialSource {
  readonly #provider: () => unknown;
  readonly #defaultUsername: string | undefined;
  readonly #onAnswer: (answer: Login | string) => void;
  /** Identifies the call that is under way, so that a late answer to an earlier one is ignored. */
  #call: object | undefined;
  /** The task of the one timer that has not been cancelled. */
  #onTimer: (() => void) | undefined;
  #expiresAt = Number.POSITIVE_INFINITY;

  /** `onAnswer` gets a login, or why there is none. */
  constructor(
    provider: () => unknown,
    defaultUsername: string | undefined,
    onAnswer: (answer: Login | string) => void,
  ) {
    this.#provider = provider;
    this.#defaultUsername = defaultUsername;
    this.#onAnswer = onAnswer;
  }

  /** Calls `onAnswer` once. If a call is under way, its answer serves this one too. */
  async ask(): Promise<void> {
    if (this.#call) return;
    const call = {};
    this.#call = call;
    this.#setTimer(TIMEOUT_MS);
    let answer: Login | string;
    try {
      const { username, password, expiresAt } = readAnswer(await this.#provider.call(undefined));
      if (this.#call === call) this.#expiresAt = expiresAt;
      answer = { username: username ?? this.#defaultUsername, password };
    } catch (error) {
      answer = `redis.credentials failed: ${messageOf(error)}`;
    }
    if (this.#call === call) this.#finish(answer);
  }

  stop(): void {
    this.#onTimer = undefined;
    this.#call = undefined;
  }

  #finish(answer: Login | string): void {
    this.stop();
    // Ask again halfway to expiry, which leaves time for failures and for a provider that renews its token late.
    const left = this.#expiresAt - Date.now();
    if (left < Number.POSITIVE_INFINITY)
      this.#setTimer(left > 0 ? Math.max(left / 2, MIN_PAUSE_MS) : EXPIRED_PAUSE_MS);
    this.#onAnswer(answer);
  }

  #setTimer(ms: number): void {
    const onTimer = () => {
      if (this.#onTimer !== onTimer) return;
      if (this.#call) this.#finish(`redis.credentials gave no answer within ${TIMEOUT_MS} ms`);
      else void this.ask();
    };
    this.#onTimer = onTimer;
    timers.unrefTimeout(Math.min(ms, MAX_DELAY_MS), weakly(onTimer));
  }
}
