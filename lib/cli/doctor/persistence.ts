// Whether quotas and overrides, which no later traffic can make up for, would survive a restart of Redis.

import { textOf } from '../../protocol/resp';
import { quota } from '../../rules/quota/rule';
import { isOverrides } from '../redis/key-names';
import { scan } from '../redis/scan';
import type { Primary, Session } from '../redis/session';
import type { Finding } from './finding';

/** What of those this Redis holds. Where it cannot be searched, that is nothing. */
export async function findDurables(session: Session): Promise<string[]> {
  const found = new Set<string>();
  await scan(session, '', (keys) => {
    for (const key of keys) {
      if (isOverrides(key)) found.add('overrides');
      else if (key.rule === quota) found.add('quotas');
    }
  }).catch(() => {});
  return [...found].sort().reverse();
}

export async function checkPersistence(
  session: Session,
  primary: Primary,
  durables: string[],
): Promise<Finding> {
  const ask = (command: string[]) => session.ask(command, primary).catch(() => ({ reply: null, server: '' }));
  const { reply: info, server } = await ask(['INFO', 'persistence']);
  const finding = (status: Finding['status'], found: string) => ({
    check: 'Persistence',
    status,
    found: server ? `${found}, at ${server}` : found,
  });
  if (/^aof_enabled:1/m.test(textOf(info))) return finding('ok', 'an append-only file');
  const { reply: setting } = await ask(['CONFIG', 'GET', 'save']);
  const schedule = Array.isArray(setting) && setting.length === 2 ? textOf(setting[1]) : undefined;
  if (schedule) return finding('ok', 'snapshots, so a crash loses what came after the last one');
  const kept = durables.join(' and ');
  const remedy = `Set appendonly yes, or turn on your provider's persistence. Otherwise a restart forgets the ${kept}.`;
  const state =
    schedule === ''
      ? 'keeps nothing on disk'
      : 'shows no append-only file, and hides whether it takes snapshots';
  return { ...finding('warn', `${kept} lie in a Redis that ${state}`), remedy };
}
