export interface Finding {
  readonly check: string;
  /** `'fail'` means that limiting would fail. */
  readonly status: 'ok' | 'warn' | 'fail';
  readonly found: string;
  readonly remedy?: string;
}

const REMEDIES: readonly [RegExp, string][] = [
  [
    /WRONGPASS|NOAUTH|password/i,
    'Put the right user and password in the URL: redis://user:password@host:6379.',
  ],
  [/certificate|TLS/i, "Use rediss:// for TLS and redis:// without, and give a private CA's file with --ca."],
  [/NOPERM.*'(cluster|asking)/, 'Add to the ACL: +cluster|slots +asking'],
  [/NOPERM.*'select'/, 'Add to the ACL: +select'],
  [/\bOOM\b/, 'Raise maxmemory, or free memory.'],
  [/READONLY|read.only/i, "Use the primary's address, or --sentinel and --primary."],
  [/CLUSTERDOWN/, 'Give every slot a working primary. redis-cli --cluster check names those without.'],
  [/MISCONF|NOREPLICAS/, "Redis takes no writes until it can save or has its replicas. See Redis's log."],
  [/LOADING|BUSY/, 'Wait until Redis has loaded its data or ended its script.'],
  [/struct library/, 'Use Redis or Valkey, which both have it, or ask the provider to add it.'],
  [/unknown command/i, 'Use Redis 6.2 or later, or Valkey, with scripts allowed.'],
];

export function failure(check: string, found: string): Finding {
  const remedy =
    REMEDIES.find(([pattern]) => pattern.test(found))?.[1] ??
    'Check that Redis is running at this address, and that this machine can reach it.';
  return { check, status: 'fail', found, remedy };
}
