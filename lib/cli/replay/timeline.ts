import { DAY, HOUR, MINUTE, SECOND } from '../amounts';
import type { Traffic } from './traffic';

export interface Timeline {
  readonly stepMs: number;
  readonly steps: { from: string; allowed: number; denied: number }[];
}

const MAX_STEPS = 16;
const ROUND_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

export function timelineOf({ times, length, first, last }: Traffic, denied: Uint8Array): Timeline {
  const stepsAt = (ms: number) => Math.floor(last / ms) - Math.floor(first / ms) + 1;
  const stepMs =
    ROUND_STEPS.find((ms) => stepsAt(ms) <= MAX_STEPS) ??
    DAY * Math.ceil((last - first) / DAY / (MAX_STEPS - 1));
  const start = first - (first % stepMs);
  const steps = Array.from({ length: stepsAt(stepMs) }, (_, index) => ({
    from: new Date(start + index * stepMs).toISOString(),
    allowed: 0,
    denied: 0,
  }));
  for (let request = 0; request < length; request++) {
    const step = steps[Math.floor((times[request] - start) / stepMs)];
    if (denied[request]) step.denied++;
    else step.allowed++;
  }
  return { stepMs, steps };
}
