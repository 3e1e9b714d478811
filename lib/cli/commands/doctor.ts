import { type Command, Option } from 'commander';
import { RateLimiterError } from '../../common/errors';
import { ruleFor } from '../../rules/algorithms';
import { type Finding, failure } from '../doctor/finding';
import { checkFeature, checkLimiting, checkScan, spareKey } from '../doctor/grants';
import { checkPersistence, findDurables } from '../doctor/persistence';
import { checkRoundTrip, checkServer, checkTopology } from '../doctor/server';
import { FAILED } from '../failure';
import { examples, print } from '../output/print';
import { table } from '../output/table';
import { withoutPasswords } from '../output/text';
import { addRedisCommand, type RedisOptions } from '../redis/options';
import { errorOf, type Session, withSession } from '../redis/session';

interface Options extends RedisOptions {
  readonly layout: 'compact' | 'zset';
}

function asFinding(thrown: unknown): Finding {
  const error = errorOf(thrown);
  if (!(error instanceof RateLimiterError) || error.code === 'INVALID_ARGUMENT') throw error;
  return failure('Connection', withoutPasswords(error.message));
}

async function examine(session: Session, layout: string): Promise<Finding[]> {
  await session.connect();
  const findings = [await checkTopology(session)];
  for (const primary of session.primaries) {
    const key = spareKey(session, primary);
    if (key === undefined) continue;
    try {
      const limiting = await checkLimiting(session, key, layout);
      findings.push(await checkRoundTrip(session, key), limiting);
      if (limiting.status === 'ok' && layout === 'compact')
        findings.push(await checkFeature(session, key, 'trackDenials', 'denials'));
      // After the limiter's own commands, since a proxy may hang up on others.
      findings.push(...(await checkServer(session, primary)));
    } catch (thrown) {
      findings.push(asFinding(thrown));
    }
  }
  if (!findings.some(({ check }) => check === 'Connection')) {
    const scanning = await checkScan(session);
    const durables = scanning.status === 'ok' ? await findDurables(session) : [];
    for (const primary of durables.length > 0 ? session.primaries : [])
      findings.push(await checkPersistence(session, primary, durables));
    findings.push(scanning);
  }
  // A cluster's primaries mostly say the same.
  const distinct = [...new Map(findings.map((one) => [JSON.stringify(one), one])).values()];
  const place = ({ check }: Finding) => distinct.findIndex((one) => one.check === check);
  return distinct.toSorted((a, b) => place(a) - place(b));
}

function describe({ ok, checks }: { ok: boolean; checks: Finding[] }): string {
  const rows = checks.flatMap(({ status, check, found, remedy }) => [
    [status === 'fail' ? 'FAIL' : status, check, found],
    ...(remedy ? [['', '', `→ ${remedy}`]] : []),
  ]);
  const columns = ['', 'Check', 'Found'].map((title, at) => ({ title, cell: (row: string[]) => row[at] }));
  return `${table(rows, columns)}\n\nLimiting would ${ok ? 'work' : 'fail'}.`;
}

async function doctor(options: Options): Promise<void> {
  const { layout, prefix = ruleFor({ layout }).defaultPrefix } = options;
  const checks = await withSession({ ...options, prefix }, (session) =>
    examine(session, layout).catch((thrown) => [asFinding(thrown)]),
  );
  const ok = checks.every(({ status }) => status !== 'fail');
  print(options, { ok, checks }, describe);
  if (!ok) process.exitCode = FAILED;
}

export function addDoctor(program: Command): void {
  addRedisCommand(program, 'doctor')
    .summary('check that limiting would work')
    .description(
      'Connects as a limiter does, and reports the server, topology, round trip, missing ACL grants, ' +
        "eviction policy and persistence. Give it the app's own login. It exits with 1 if limiting would fail.",
    )
    .addOption(
      new Option('--layout <layout>', 'whose commands to try')
        .choices(['compact', 'zset'])
        .default('compact'),
    )
    .addHelpText(
      'after',
      examples(
        'doctor',
        'doctor --redis rediss://10.0.0.5:6380 --ca ca.pem',
        'doctor --sentinel 10.0.0.1:26379 --sentinel 10.0.0.2:26379 --primary mymaster',
      ),
    )
    .action((_, command: Command) => doctor(command.optsWithGlobals()));
}
