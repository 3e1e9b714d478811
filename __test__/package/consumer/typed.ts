// Compiled both as CommonJS and as an ES module.
import RateLimiter, { type Attempt, type Decision, Quota, RateLimiterError } from 'sliding-limiter';

export async function neverCalled(limiter: RateLimiter, error: unknown): Promise<unknown> {
  const decision: Decision = await limiter.consume(1, { cost: 2 });
  const usage: RateLimiter.Usage = decision satisfies RateLimiter.Decision;
  // @ts-expect-error a misspelt option
  new RateLimiter(5, 10, { stor: 'memory' });
  return error instanceof RateLimiterError ? error.code : [usage.count, decision.windows[0]?.name];
}

export async function neverSold(): Promise<Date | undefined> {
  const quota: Quota = new Quota(5, 'month', { name: 'calls', overrides: true });
  quota.on('alert', ({ id, periodEnd }) => console.log(id, periodEnd.getTime()));
  // @ts-expect-error a quota needs a name
  new Quota(5, 'month', {});
  await RateLimiter.consumeAll([{ limiter: quota, id: 1, anchor: new Date() }]);
  return (await quota.usage(1, { timeZone: 'UTC' })).previous?.periodEnd;
}

async function main(): Promise<void> {
  const limiter = new RateLimiter(5, '600', { onStoreError: 'throw', timeoutMs: 20_000 });
  const id = Math.random();
  const attempts: Attempt[] = [];
  while (attempts.length < 7) attempts.push(await limiter.isAllowed(id));
  console.log(JSON.stringify(attempts));
}

main();
