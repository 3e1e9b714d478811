import { invalid, RateLimiterError } from '../../common/errors';

type OnAbort = (error: RateLimiterError) => void;

function aborted(signal: AbortSignal): RateLimiterError {
  const error = new RateLimiterError('ABORTED', 'the wait was aborted', { cause: signal.reason });
  error.name = 'AbortError';
  return error;
}

/** Throws if the value is no signal, or one that has fired. */
export function readSignal(value: unknown): AbortSignal | undefined {
  const signal = value as AbortSignal | undefined;
  if (signal !== undefined && typeof signal?.addEventListener !== 'function')
    throw invalid('signal', signal, 'an AbortSignal');
  if (signal?.aborted) throw aborted(signal);
  return signal;
}

/** One listener per signal, since Node warns of a leak at the eleventh. */
const bySignal = new WeakMap<AbortSignal, Set<OnAbort>>();

function onAbort(event: Event): void {
  const signal = event.target as AbortSignal;
  const error = aborted(signal);
  // The last waiter leaves first, or each would move to the front and ask before it leaves.
  for (const task of [...(bySignal.get(signal) ?? [])].reverse()) task(error);
}

/** Returns a function that stops watching. */
export function whenAborted(signal: AbortSignal, task: OnAbort): () => void {
  const tasks = bySignal.get(signal) ?? new Set();
  bySignal.set(signal, tasks.add(task));
  signal.addEventListener('abort', onAbort);
  return () => {
    if (tasks.delete(task) && tasks.size === 0) signal.removeEventListener('abort', onAbort);
  };
}

/** The work's result, or the error of an abort that comes first. */
export function unlessAborted<Result>(
  signal: AbortSignal | undefined,
  work: Promise<Result>,
): Promise<Result> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stopWatching = whenAborted(signal, reject);
    work.then(resolve, reject).finally(stopWatching);
  });
}
