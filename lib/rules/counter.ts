import type { Rule } from '../model/rule';
import { log } from './log';

const SLICES = 60;

const sliceMs = (windowMs: number) => Math.ceil(windowMs / SLICES);

/** A log whose times are rounded up to a slice of the window, so that its size is bounded. */
export const counter: Rule = {
  ...log,
  lacks: ['several windows'],
  refusal: (what) => `algorithm 'counter' takes one window, and cannot do ${what}; use algorithm 'log'`,
  terms: (limits, windowMs) => ({ limits, parameters: [sliceMs(windowMs)] }),
  sliceMs,
};
