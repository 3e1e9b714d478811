// What kind of server it is, how far away, and whether it would evict counts.

import { DEFAULT_TIMEOUT_MS } from '../../limiter/settings';
import { textOf } from '../../protocol/resp';
import { log } from '../../rules/log';
import { Colocation } from '../../store/redis/colocation';
import { counted, grouped } from '../output/text';
import { keysOf } from '../redis/key-names';
import type { Primary, Session } from '../redis/session';
import type { Finding } from './finding';

const SLOTS = 16_384;
const ROUND_TRIPS = 9;

export async function checkTopology(session: Session): Promise<Finding> {
  const { connection, primaries, prefix, options } = session;
  const ok = (found: string): Finding => ({ check: 'Topology', status: 'ok', found });
  if (connection.transport.topology === 'sentinel')
    return ok(`Sentinel, with the primary ${options.primary}`);
  if (connection.transport.topology === 'cluster') {
    const served = primaries.flatMap(({ ranges }) => ranges).reduce((sum, [a, b]) => sum + b - a + 1, 0);
    const found = `a cluster of ${counted(primaries.length, 'shard')}`;
    if (served === SLOTS) return ok(found);
    const remedy = 'Give every slot a working primary.';
    return { ...ok(`${found}, with ${grouped(SLOTS - served)} slots unserved`), status: 'fail', remedy };
  }
  const keys = keysOf(prefix, { rule: log, name: 'doctor', longestMs: 1 });
  const isOneServer = await new Colocation(connection, keys).includes(keys);
  return ok(
    isOneServer ? 'one server' : 'one address whose keys may lie on several servers, as behind a proxy',
  );
}

export async function checkRoundTrip(session: Session, key: string): Promise<Finding> {
  const times = [];
  let address = '';
  while (times.length < ROUND_TRIPS) {
    const start = performance.now();
    address = (await session.ask(['EVAL', 'return 1', '1', key])).server;
    times.push(performance.now() - start);
  }
  const median = times.sort((a, b) => a - b)[ROUND_TRIPS >> 1];
  const finding = { check: 'Round trip', found: `${median.toFixed(2)} ms to ${address}` };
  if (median < DEFAULT_TIMEOUT_MS / 5) return { ...finding, status: 'ok' };
  const remedy = `If it is as slow from the app, move Redis closer, or raise timeoutMs from ${DEFAULT_TIMEOUT_MS}.`;
  return { ...finding, status: 'warn', remedy };
}

function checkVersion(info: Map<string, string>, server: string): Finding {
  const version = info.get('redis_version') ?? '';
  const product = info.has('valkey_version') ? `Valkey ${info.get('valkey_version')}` : `Redis ${version}`;
  const finding = { check: 'Server', found: `${product} at ${server}` };
  const [major, minor] = version.split('.').map(Number);
  const isUnfit = major < 6 || (major === 6 && minor < 2) || info.get('arch_bits') === '32';
  if (!isUnfit) return { ...finding, status: 'ok' };
  return { ...finding, status: 'fail', remedy: 'Use a 64-bit Redis 6.2 or later, or Valkey.' };
}

function checkEviction(info: Map<string, string>, server: string): Finding {
  const policy = info.get('maxmemory_policy') ?? 'not reported';
  const most = Number(info.get('maxmemory'));
  const use = most
    ? `${Math.round((100 * Number(info.get('used_memory'))) / most)}% of maxmemory used`
    : 'no maxmemory';
  const finding = { check: 'Eviction', found: `${policy}, ${use}, at ${server}` };
  if (policy === 'noeviction') return { ...finding, status: 'ok' };
  const remedy =
    'Set maxmemory-policy noeviction. Otherwise a full Redis silently forgets counts and blocks.';
  return { ...finding, status: 'warn', remedy };
}

export async function checkServer(session: Session, primary: Primary): Promise<Finding[]> {
  const { reply, server } = await session.ask(['INFO'], primary).catch(() => ({ reply: null, server: '' }));
  const lines = textOf(reply).matchAll(/^(\w+):(.*?)\r?$/gm);
  const info = new Map(Array.from(lines, ([, field, value]) => [field, value]));
  if (info.has('redis_version')) return [checkVersion(info, server), checkEviction(info, server)];
  const found = 'its version and eviction policy are unknown, since INFO is refused';
  const remedy = 'Add +info to the ACL, or see for yourself that maxmemory-policy is noeviction.';
  return [{ check: 'Server', status: 'warn', found, remedy }];
}
