import { MAX_DELAY_MS } from './timers';

/** A global timer, so that fake ones work. It keeps no process alive, takes any delay, and returns its cancellation. */
export function inBackground(ms: number, task: () => void): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const wait = (leftMs: number) => {
    const next = leftMs > MAX_DELAY_MS ? () => wait(leftMs - MAX_DELAY_MS) : task;
    timer = setTimeout(next, Math.min(leftMs, MAX_DELAY_MS));
    timer.unref?.();
  };
  if (Number.isFinite(ms)) wait(ms);
  return () => clearTimeout(timer);
}
