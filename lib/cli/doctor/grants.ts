// Whether a primary runs what the limiter sends, found by running it on a key that nobody has.

import slotOf from 'cluster-key-slot';
import { messageOf } from '../../common/errors';
import { ErrorReply, type Reply, textOf, type Word } from '../../protocol/resp';
import { errorOf, type Primary, type Session } from '../redis/session';
import { type Finding, failure } from './finding';

const DENIED = /NOPERM|no permissions|can't run this command/;
const KEY_DENIED = /permissions to access|can't access/;
const KEY_TRIES = 100_000;

/** Undefined if the prefix has a hash tag that keeps every key off this primary. */
export function spareKey({ prefix }: Session, { ranges }: Primary): string | undefined {
  const stem = `${prefix}v1:doctor:1!${crypto.randomUUID()}`;
  for (let tries = 0; tries < KEY_TRIES; tries++) {
    const slot = slotOf(stem + tries);
    if (ranges.length === 0 || ranges.some(([first, last]) => slot >= first && slot <= last))
      return stem + tries;
  }
  return undefined;
}

/** Each refused command, with Redis's words. */
type Refusals = Map<string, string>;

async function attempt(session: Session, refusals: Refusals, name: string, command: Word[]): Promise<Reply> {
  const { reply } = await session.ask(command);
  if (reply instanceof ErrorReply && !reply.message.startsWith('NOSCRIPT')) refusals.set(name, reply.message);
  return reply;
}

async function rehearse(session: Session, key: string, feature: string): Promise<Refusals> {
  const refusals: Refusals = new Map();
  const { sha, source } = session.connection.codec.script('rehearsal', session.connection.clock);
  const reply = await attempt(session, refusals, 'EVAL', ['EVAL', source, '1', key, feature]);
  await attempt(session, refusals, 'EVALSHA', ['EVALSHA', sha, '1', key, feature]);
  const words = Array.isArray(reply) ? reply.map(textOf) : [];
  for (let at = 0; at < words.length; at += 2) refusals.set(words[at], words[at + 1]);
  return refusals;
}

function judge(session: Session, check: string, refusals: Refusals): Finding {
  if (refusals.size === 0) return { check, status: 'ok', found: 'Redis runs every command that it needs' };
  const grants = new Set<string>();
  for (const [name, text] of refusals) {
    if (!DENIED.test(text) && !KEY_DENIED.test(text)) return failure(check, text);
    grants.add(KEY_DENIED.test(text) ? `~${session.prefix}*` : `+${name.toLowerCase()}`);
  }
  const missing = [...grants].join(' ');
  return { check, status: 'fail', found: `the ACL lacks ${missing}`, remedy: `Add to the ACL: ${missing}` };
}

export async function checkLimiting(session: Session, key: string, layout: string): Promise<Finding> {
  const { connection } = session;
  const refusals = await rehearse(session, key, layout);
  if (connection.transport.topology === 'cluster') await attempt(session, refusals, 'ASKING', ['ASKING']);
  // This only asks for the time, in either of the limiter's ways, since the script ignores a past slice.
  if (!refusals.has('EVAL') && !refusals.has('EVALSHA')) {
    await connection.runScript('denials', [key], ['add', '-1']).catch((thrown) => {
      refusals.set('TIME', messageOf(errorOf(thrown)));
    });
  }
  return judge(session, 'Limiting', refusals);
}

/** Limiting works without the feature, so its failure is a warning. */
export async function checkFeature(session: Session, key: string, check: string, feature: string) {
  const finding = judge(session, check, await rehearse(session, key, feature));
  return finding.status === 'ok' ? finding : { ...finding, status: 'warn' as const };
}

export async function checkScan(session: Session): Promise<Finding> {
  const check = 'This command';
  const { reply } = await session.ask(['SCAN', '0', 'COUNT', '1']).catch(() => ({ reply: null }));
  if (Array.isArray(reply)) return { check, status: 'ok', found: 'it can search with SCAN' };
  const remedy = DENIED.test(textOf(reply))
    ? 'Add to the ACL: +scan'
    : 'Give --name and --window, or run list and top against each server behind the proxy.';
  return { check, status: 'warn', found: 'it cannot search, since SCAN is refused', remedy };
}
