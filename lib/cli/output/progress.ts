import { SingleBar } from 'cli-progress';
import { escaped, grouped } from './text';

export type Advance = (done: number) => void;

/** Runs `task`. On a terminal it shows a progress line meanwhile, and clears it afterwards. */
export async function withProgress<Result>(
  label: string,
  total: number | undefined,
  task: (advance: Advance) => Promise<Result>,
): Promise<Result> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return task(() => {});
  const bar = new SingleBar({
    format: total ? '{label} [{bar}] {percentage}%' : '{label} {done}',
    barsize: 24,
    clearOnComplete: true,
    // The default changes a mode of the terminal, which Ctrl-C would leave behind.
    linewrap: true,
  });
  bar.start(total || 1, 0, { label: escaped(label), done: '' });
  try {
    return await task((done) => bar.update(total ? done : 0, { done: grouped(done) }));
  } finally {
    bar.stop();
  }
}
