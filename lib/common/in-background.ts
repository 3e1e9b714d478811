import { MAX_DELAY_MS } from './timers';

/** An unreferenced timeout of any length. It uses the global timers, so fakes work. Returns a cancel function. */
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
