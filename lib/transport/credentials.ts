// Calls the app's `credentials` function for each connection, and again before its login expires.

import { messageOf } from '../common/errors';
import type { Fields } from '../common/input';
import { timers } from '../common/node-timers';
import { MAX_DELAY_MS } from '../common/timers';

export interface Login {
  readonly username: string | undefined;
  readonly password: string;
}

/** After this long a call is given up, so that one which hangs cannot block all later ones. */
const PATIENCE_MS = 10_000;
const MIN_PAUSE_MS = 250;
/** Between calls once the login has expired and the function has no newer one. */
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
  /** Stands for the call that is under way. */
  #call: object | undefined;
  /** The number of the one timer that still counts. */
  #timer = 0;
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

  /** Leads to one `onAnswer`, shared with a call that is under way. */
  async ask(): Promise<void> {
    if (this.#call) return;
    const call = {};
    this.#call = call;
    this.#after(PATIENCE_MS);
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
    this.#timer++;
    this.#call = undefined;
  }

  #finish(answer: Login | string): void {
    this.stop();
    // Halving leaves room for failures, and for a provider that serves its cached token until late.
    const left = this.#expiresAt - Date.now();
    if (left < Number.POSITIVE_INFINITY)
      this.#after(left > 0 ? Math.max(left / 2, MIN_PAUSE_MS) : EXPIRED_PAUSE_MS);
    this.#onAnswer(answer);
  }

  #after(ms: number): void {
    const task = CredentialSource.#onTimer.bind(undefined, new WeakRef(this), ++this.#timer);
    timers.unrefTimeout(Math.min(ms, MAX_DELAY_MS), task);
  }

  static #onTimer(reference: WeakRef<CredentialSource>, timer: number): void {
    const source = reference.deref();
    if (!source || source.#timer !== timer) return;
    if (source.#call) source.#finish(`redis.credentials gave no answer within ${PATIENCE_MS} ms`);
    else void source.ask();
  }
}
