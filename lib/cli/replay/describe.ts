// A replay's report, for people.

import { DAY, MINUTE } from '../amounts';
import { type Column, table } from '../output/table';
import { counted, escaped, exactSpan, grouped, percent, shortened } from '../output/text';
import type { Input } from './input';
import type { Skips } from './read';
import type { Report } from './report';

type Window = Report['windows'][number];

const BAR_WIDTH = 36;
const ID_WIDTH = 48;

const msOf = (window: Window) => Math.round(window.windowInSeconds * 1000);
const burstOf = ({ burst }: Window) => (burst === undefined ? '' : `, with bursts to ${grouped(burst)}`);
const policyOf = (window: Window) =>
  `${grouped(window.limit)} per ${exactSpan(msOf(window))}${burstOf(window)}`;
const moment = (iso: string, length = 19) => iso.slice(0, length).replace('T', ' ');
const hasIds = (report: Report) => report.inputs.some(({ id }) => id.length > 0);
const hasCosts = (report: Report) => report.inputs.some(({ cost }) => cost.length > 0);
const LIMIT: Column<Window> = { title: 'Limit', cell: policyOf };

export function describeSkipped({ skipped, firstSkipped }: Skips): string | undefined {
  if (!firstSkipped) return undefined;
  const { file, line, reason, text } = firstSkipped;
  const where = `${skipped === 1 ? 'It' : 'The first'} is line ${grouped(line)} of ${file}`;
  return `Skipped ${counted(skipped, 'unreadable line')}. ${where}: ${reason}.\n  ${escaped(text)}`;
}

function describeId({ id, proxyId, unusedAddress }: Input): string {
  if (id.length === 0)
    return `all as one id (${unusedAddress ? `--id ${unusedAddress} counts by address` : 'see --id'})`;
  return `id from ${id.join(' and ')}${proxyId ? ` (or ${proxyId} where it has none; --id ${proxyId} counts by proxy)` : ''}`;
}

function describeInput(input: Input): string {
  const { format, wrappers, time, cost, titleLines, assumedUtc } = input;
  const parts = [
    `time from ${time.join(' and ')}${assumedUtc ? ' (no zone, so UTC)' : ''}`,
    describeId(input),
    cost.length > 0 && `cost from ${cost.join(' + ')}`,
    titleLines > 0 && `${counted(titleLines, 'line')} above the header left out`,
  ];
  const layers = [format, ...wrappers.toReversed()].join(' inside ');
  return escaped(`Read as ${layers}: ${parts.filter(Boolean).join(', ')}.`);
}

export function describeLeftOut(inputs: readonly Input[]): string | undefined {
  const leftOut = inputs.reduce((sum, input) => sum + input.leftOut, 0);
  if (leftOut === 0) return undefined;
  const rules = [...new Set(inputs.flatMap(({ requestLines }) => requestLines ?? []))];
  return rules.length > 0
    ? escaped(
        `Left out ${counted(leftOut, 'line')}. Requests are the lines with ${rules.join(', or ')} (see --where).`,
      )
    : `Left out ${counted(leftOut, 'line')} that --where does not pick.`;
}

export const warningsOf = (inputs: readonly Input[]) => [
  ...new Set(inputs.flatMap(({ warnings }) => warnings.map(escaped))),
];

function outcome(report: Report): string {
  const { requests, denied, ids, deniedIds, cost, deniedCost } = report;
  const share = (part: number, whole: number, noun: string) =>
    `${grouped(part)} of ${counted(whole, noun)} (${percent(part, whole)})`;
  const lines = [
    `At ${report.windows.map(policyOf).join(' and ')}:`,
    `${share(denied, requests, 'request')} would be denied, and ${grouped(report.allowed)} allowed.`,
    denied > 0 && hasIds(report) && `That hits ${share(deniedIds, ids, 'id')}.`,
    denied > 0 && hasCosts(report) && `The denied requests cost ${share(deniedCost, cost, 'unit')}.`,
  ];
  return lines.filter(Boolean).join('\n');
}

function mostDenied(report: Report): string | undefined {
  if (report.denied === 0 || !hasIds(report)) return undefined;
  return table(report.topDenied, [
    { title: 'Most denied', cell: ({ id }) => shortened(id, ID_WIDTH) },
    { title: 'Requests', cell: ({ requests }) => requests },
    { title: 'Denied', cell: ({ denied }) => denied },
    { title: 'Share', cell: ({ denied, requests }) => percent(denied, requests), align: 'right' },
    ...report.windows.map((window, index) => ({
      title: `Peak in ${exactSpan(msOf(window))}`,
      cell: ({ peakUse }: Report['topDenied'][number]) => peakUse[index],
    })),
  ]);
}

function chart({ timeline: { stepMs, steps } }: Report): string {
  const tallest = Math.max(...steps.map(({ allowed, denied }) => allowed + denied));
  const bar = (mark: string, count: number) =>
    mark.repeat(count && Math.max(1, Math.round((BAR_WIDTH * count) / tallest)));
  const length = stepMs >= DAY ? 10 : stepMs >= MINUTE ? 16 : 19;
  return table(steps, [
    { title: `Each ${exactSpan(stepMs)}, UTC`, cell: ({ from }) => moment(from, length) },
    { title: 'Allowed', cell: ({ allowed }) => allowed },
    { title: 'Denied', cell: ({ denied }) => denied },
    { title: '░ allowed  █ denied', cell: ({ allowed, denied }) => bar('░', allowed) + bar('█', denied) },
  ]);
}

function peakUse(report: Report): string {
  const rows = table(report.windows, [
    LIMIT,
    { title: 'Median id', cell: ({ peakUse }) => peakUse.median },
    { title: '99th percentile', cell: ({ peakUse }) => peakUse.p99 },
    { title: 'Most', cell: ({ peakUse }) => peakUse.max },
    { title: 'Requests denied', cell: ({ denied }) => denied },
  ]);
  return `Peak use: the most ${hasCosts(report) ? 'units' : 'requests'} that an id asked for within one window\n${rows}`;
}

function overshoot({ windows }: Report): string | undefined {
  // A bucket passes its limit within one window by design.
  if (windows[0].burst !== undefined) return undefined;
  const column = (title: string, kind: 'fixedWindow' | 'twoCounters'): Column<Window> => ({
    title,
    align: 'right',
    cell: ({ [kind]: { peak, overshoot } }) => {
      const excess = overshoot < 0.005 ? '<1' : Math.round(100 * overshoot);
      return `${grouped(peak)} (${overshoot > 0 ? `${excess}% over` : 'not over'})`;
    },
  });
  const rows = table(windows, [
    LIMIT,
    column('Fixed window', 'fixedWindow'),
    column('Two counters', 'twoCounters'),
  ]);
  return `Overshoot: the most that other limiters would have let through in one window\n${rows}`;
}

function coarseTimes({ resolutionMs, windows, requests }: Report): string | undefined {
  if (resolutionMs === 1 || requests === 1 || windows.every((window) => msOf(window) >= 10 * resolutionMs)) {
    return undefined;
  }
  return `The times are whole ${resolutionMs === MINUTE ? 'minutes' : 'seconds'}, so figures for a short window are rough.`;
}

export function describeReport(report: Report): string {
  const reading = [
    `The traffic runs from ${moment(report.from)} to ${moment(report.to)} UTC.`,
    ...new Set(report.inputs.map(describeInput)),
    describeLeftOut(report.inputs),
    coarseTimes(report),
    describeSkipped(report),
  ];
  const sections = [outcome(report), mostDenied(report), chart(report), peakUse(report), overshoot(report)];
  // Warnings come first, since they change what the figures mean.
  return [...warningsOf(report.inputs), ...sections, reading.filter(Boolean).join('\n')]
    .filter(Boolean)
    .join('\n\n');
}
