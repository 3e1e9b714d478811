// How a file was understood, as the report gives it.

import { counted, exactSpan } from '../output/text';
import type { Client } from './client';
import type { Columns } from './columns';
import type { Field, Format } from './formats/format';
import { countToSpread } from './rows';

export type Input = ReturnType<typeof inputOf>;

export interface Findings {
  readonly assumedUtc: boolean;
  /** Lines that `--where` or the request rule left out. */
  readonly leftOut: number;
}

const namesOf = (fields: readonly Field[]) => fields.map(({ name }) => name);

/** The field that gave the clients' addresses, and the one that did not, or did only where the first was empty. */
function sourcesOf({ connected, forwarded, seen }: Client) {
  if (seen.forwarded > 0 || !connected) return { main: forwarded, other: connected };
  return { main: connected, other: undefined };
}

function clientWarning({ seen, connected, forwarded, doAllForwardOneAddress }: Client): string | undefined {
  if (seen.distrusted > 0) {
    return (
      `The forwarded address was ignored in ${counted(seen.distrusted, 'request')} from a public address, since ` +
      `most have none and a client can forge it. --id ${forwarded?.name} uses it.`
    );
  }
  if (doAllForwardOneAddress) {
    return (
      "Several public addresses all forwarded the same one, which may be the server's own. " +
      `--id ${connected?.name} counts by the address that connected.`
    );
  }
  if (seen.hasPublicClient) return undefined;
  const remedy =
    seen.forwarded > 0
      ? 'have each proxy pass X-Forwarded-For on, or replay the log of the outermost one'
      : 'log X-Forwarded-For, or replay the log of the proxy';
  return `Every address is private. If they are your proxies, the ids are not your clients: ${remedy}.`;
}

function totalsWarning(columns: Columns): string | undefined {
  if (!columns.totals) return undefined;
  const period = exactSpan(columns.totals.periodMs);
  const count = countToSpread(columns);
  const consequence = count
    ? `Each row's ${count.name} are spread evenly over that time. The figures show whether the average rate fits ` +
      'the limit. Bursts cannot be seen, and would be denied more.'
    : `Each row is allowed or denied whole, so only the peak use in a window of ${period} or longer can be trusted.`;
  return `The rows are totals for ${period} each, not single requests. ${consequence}`;
}

export function inputOf(file: string, format: Format, columns: Columns, findings: Findings) {
  const { client, totals } = columns;
  const usedClient = client && columns.id.includes(client) ? client : undefined;
  const sources = client && sourcesOf(client);
  const warnings = [totalsWarning(columns), ...columns.doubts, usedClient && clientWarning(usedClient)];
  return {
    file,
    format: format.name,
    wrappers: format.wrappers ?? [],
    time: namesOf(columns.time),
    id: namesOf(columns.id.map((field) => (field === client && sources?.main) || field)),
    proxyId: (usedClient && sources?.other?.name) ?? null,
    unusedAddress: (columns.id.length === 0 && (client?.connected ?? client?.forwarded)?.name) || null,
    cost: namesOf(columns.cost),
    requestLines: columns.requestRule?.description ?? null,
    totals: totals ? { count: totals.count?.name ?? null, periodMs: totals.periodMs } : null,
    titleLines: format.titleLines ?? 0,
    ...findings,
    warnings: warnings.filter((warning) => warning !== undefined),
  };
}
