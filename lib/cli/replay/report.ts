// The figures of a replay, as `--json` prints them.

import { MINUTE, SECOND } from '../amounts';
import { withProgress } from '../output/progress';
import { decide } from './decide';
import type { Limit } from './limit';
import type { Reading } from './read';
import { timelineOf } from './timeline';
import type { ByIdAndTime, Traffic } from './traffic';
import { admittedPeaks, peakOf } from './usage';

export type Report = Awaited<ReturnType<typeof makeReport>>;

/** Totals, and the `top` most denied ids. Among equals, the id seen first comes first. */
function tally(traffic: Traffic, requestsOf: ByIdAndTime, isDenied: Uint8Array, top: number) {
  const totals = { denied: 0, deniedIds: 0, cost: 0, deniedCost: 0 };
  const leaders: { id: number; denied: number }[] = [];
  for (let id = 0; id < traffic.ids.count; id++) {
    const requests = requestsOf(id);
    let denied = 0;
    for (let at = 0; at < requests.length; at++) {
      const cost = traffic.costOf(requests[at]);
      denied += isDenied[requests[at]];
      totals.cost += cost;
      totals.deniedCost += cost * isDenied[requests[at]];
    }
    if (denied === 0) continue;
    totals.denied += denied;
    totals.deniedIds++;
    if (leaders.length === top && denied <= leaders[top - 1].denied) continue;
    leaders.splice(leaders.findLastIndex((leader) => leader.denied >= denied) + 1, 0, { id, denied });
    if (leaders.length > top) leaders.pop();
  }
  return { totals, leaders };
}

/** Percentiles by nearest rank, so that each is some id's real peak. */
function peakUse(traffic: Traffic, requestsOf: ByIdAndTime, limits: readonly Limit[]) {
  const peaks = new Float64Array(traffic.ids.count);
  const atPercent = (percent: number) => peaks[Math.ceil((percent * peaks.length) / 100) - 1];
  return limits.map(({ ms }) => {
    for (let id = 0; id < peaks.length; id++) peaks[id] = peakOf(traffic, requestsOf(id), ms);
    peaks.sort();
    return { median: atPercent(50), p99: atPercent(99), max: atPercent(100) };
  });
}

function overshoots(traffic: Traffic, requestsOf: ByIdAndTime, limits: readonly Limit[]) {
  const scratch = new Uint8Array(traffic.length);
  const kinds = ['fixedWindow', 'twoCounters'] as const;
  const most = kinds.map(() => limits.map(() => 0));
  let lowestRecord = 0;
  for (let id = 0; id < traffic.ids.count; id++) {
    const requests = requestsOf(id);
    // Most ids ask for too little, all told, to set a record.
    if (peakOf(traffic, requests, Number.POSITIVE_INFINITY) <= lowestRecord) continue;
    for (const [row, kind] of kinds.entries()) {
      const peaks = admittedPeaks(kind, traffic, requests, limits, scratch);
      for (let index = 0; index < peaks.length; index++)
        most[row][index] = Math.max(most[row][index], peaks[index]);
    }
    lowestRecord = Math.min(...most[0], ...most[1]);
  }
  return limits.map(({ limit }, index) => {
    const [fixedWindow, twoCounters] = most.map((peaks) => ({
      peak: peaks[index],
      overshoot: peaks[index] > limit ? (peaks[index] - limit) / limit : 0,
    }));
    return { fixedWindow, twoCounters };
  });
}

/** Access logs have whole seconds, and spreadsheets often save whole minutes. */
function resolutionOf({ times, length }: Traffic): number {
  const used = times.subarray(0, length);
  return [MINUTE, SECOND].find((ms) => used.every((time) => time % ms === 0)) ?? 1;
}

export async function makeReport({ traffic, ...reading }: Reading, limits: readonly Limit[], top: number) {
  return withProgress('Replaying', traffic.length, async (advance) => {
    const requestsOf = traffic.sort();
    const denials = await decide(traffic, requestsOf, limits, advance);
    const { totals, leaders } = tally(traffic, requestsOf, denials.ofRequest, top);
    const peaks = peakUse(traffic, requestsOf, limits);
    const inexact = overshoots(traffic, requestsOf, limits);
    return {
      requests: traffic.length,
      allowed: traffic.length - totals.denied,
      denied: totals.denied,
      skipped: reading.skipped,
      firstSkipped: reading.firstSkipped,
      ids: traffic.ids.count,
      deniedIds: totals.deniedIds,
      cost: totals.cost,
      deniedCost: totals.deniedCost,
      from: new Date(traffic.first).toISOString(),
      to: new Date(traffic.last).toISOString(),
      resolutionMs: resolutionOf(traffic),
      windows: limits.map(({ limit, ms, burst }, index) => ({
        limit,
        burst,
        windowInSeconds: ms / 1000,
        denied: denials.ofWindow[index],
        peakUse: peaks[index],
        ...inexact[index],
      })),
      topDenied: leaders.map(({ id, denied }) => ({
        id: traffic.ids.textOf(id),
        requests: requestsOf(id).length,
        denied,
        peakUse: limits.map(({ ms }) => peakOf(traffic, requestsOf(id), ms)),
      })),
      timeline: timelineOf(traffic, denials.ofRequest),
      inputs: reading.inputs,
    };
  });
}
