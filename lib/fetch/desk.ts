// The desk of a `limitedFetch`. A call needs room by what the vendor has said, and then under its own `limits`.

import type { Desk } from '../limiter/waiting/line';
import type { RateDesk } from '../limiter/waiting/rate-desk';
import type { WaitingMember } from '../limiter/waiting/wait';
import type { Decision } from '../public';
import type { Board } from './board';
import type { Claim, Vendor } from './vendor';

export interface Asked {
  readonly weight: number;
  /** One for each of the `limits`. */
  readonly members: readonly WaitingMember[];
}

export interface Answer {
  readonly claim: Claim;
  readonly decisions: Decision[];
}

export class FetchDesk implements Desk<Asked, Answer> {
  readonly #vendor: Vendor;
  readonly #board: Board;
  readonly #limits: RateDesk | undefined;

  constructor(vendor: Vendor, board: Board, limits: RateDesk | undefined) {
    this.#vendor = vendor;
    this.#board = board;
    this.#limits = limits;
  }

  async ask({ weight, members }: Asked): Promise<Answer> {
    const claim = await this.#vendor.claim(weight);
    const answer: Answer = { claim, decisions: [] };
    if (!claim.flight || !this.#limits) return answer;
    try {
      answer.decisions.push(...(await this.#limits.ask(members)));
      return answer;
    } finally {
      if (answer.decisions.length === 0 || !this.isAllowed(answer)) this.#vendor.retract(claim.flight);
    }
  }

  isAllowed({ claim, decisions }: Answer): boolean {
    return claim.flight !== undefined && decisions.every(({ allowed }) => allowed);
  }

  costsOf({ members }: Asked): number[] {
    return [1, ...(this.#limits?.costsOf(members) ?? [])];
  }

  admitted({ claim, decisions }: Answer): number[] {
    return [claim.flight ? claim.room : 0, ...(this.#limits?.admitted(decisions) ?? [])];
  }

  denied({ members }: Asked, { claim, decisions }: Answer): number {
    return claim.flight ? (this.#limits as RateDesk).denied(members, decisions, 0) : claim.waitMs;
  }

  async giveBack({ members }: Asked, { claim, decisions }: Answer): Promise<void> {
    if (claim.flight) this.#vendor.retract(claim.flight);
    await this.#limits?.giveBack(members, decisions);
  }

  leave(): void {
    this.#vendor.stopWaiting();
    this.#limits?.leave();
  }

  sleep(ms: number, wake: () => void): () => void {
    return this.#board.sleep(ms, wake);
  }

  now(): number {
    return this.#board.now();
  }
}
