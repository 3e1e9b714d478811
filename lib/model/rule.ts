// All that TypeScript knows of a rule. `lib/rules/` has one descriptor for each, and Rust and Lua do the counting.

import { unsupported } from '../common/errors';
import type { Fields } from '../common/input';
import type { Calendar, Standing } from './calendar';

export type Feature =
  | 'several windows'
  | 'costs'
  | 'blocks'
  | 'groups'
  | 'settling'
  | 'trackDenials'
  | 'prefetchMs'
  | 'overrides';

/** What a call is measured against. */
export interface Terms {
  /** For each window, the most units that may be in use. */
  readonly limits: readonly number[];
  /** Numbers that only the rule's own code reads. */
  readonly parameters: readonly number[];
  /** A quota's. The store adds the boundaries around its own time to the parameters. */
  readonly calendar?: Calendar | undefined;
}

export interface Rule {
  /** Its number in `src/model/request.rs` and `lua/common/command.lua`. */
  readonly number: number;
  /** The script that runs its calls. Only calls of one script can share a command. */
  readonly script: string;
  readonly defaultPrefix: string;
  /** The options that no other rule takes. A limiter and a call may both set them. */
  readonly options: readonly string[];
  readonly lacks: readonly Feature[];
  /** Whether `isAllowed` charges a denied call too. */
  readonly countsDenials: boolean;
  /** Whether a charge stops counting one window after it was made. It also chooses the start in an outage. */
  readonly hitsExpire: boolean;
  /** Its keys are other programs' too. They hold no name and no markers, and each hit in them has a name. */
  readonly hasForeignKeys: boolean;
  /** The message that refuses something which the rule lacks. */
  refusal(what: string): string;
  /** What the keys of all ids start with. */
  keyspace(prefix: string, name: string, longestMs: number): string;
  /** Turns the limits and the rule's options, as a user gives them, into terms. */
  terms(limits: readonly number[], longestMs: number, options: Fields): Terms;
  /** Times are rounded up to a multiple of this. Default 1. */
  sliceMs?(longestMs: number): number;
  /** Ends the default name, to keep apart limiters that differ only in the rule's options. */
  nameSuffix?(terms: Terms): string;
  /** The units that a window admits in the long run, if that is not its limit. */
  sustainedLimit?(parameters: readonly number[]): number;
  /** The parameters of a process that has only a share in an outage. Default: the same. */
  shareOfParameters?(parameters: readonly number[], share: number): number[];
  /** Reads what a rule with a calendar adds to each answer. */
  readStanding?(answer: ArrayLike<number>, at: number): Standing;
}

/** `what` names the feature as the user asked for it. */
export function requireFeature(rule: Rule, feature: Feature, what: string = feature): void {
  if (rule.lacks.includes(feature)) throw unsupported(rule.refusal(what));
}

/** Compares the limits, or the parameters, of two of one limiter's calls. */
export const areEqual = (one: readonly number[], other: readonly number[]): boolean =>
  one.every((number, index) => number === other[index]);
