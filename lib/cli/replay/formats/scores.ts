export interface Scored {
  /** Compared from the left. */
  readonly scores: readonly number[];
}

export function bestFirst(a: Scored, b: Scored): number {
  return a.scores.map((score, index) => b.scores[index] - score).find(Boolean) ?? 0;
}
