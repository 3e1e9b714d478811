// For an app's tests. It works in any runner, since all that it needs is the global object.

import { misuse } from '../common/errors';
import { TEST_MODE, type TestMode, testMode } from '../store/memory/sharing';
import { destinationOf } from '../transport/destination';

const locate: TestMode['locate'] = (platform, redis) => {
  try {
    return destinationOf(platform, redis);
  } catch {
    // A test may have a mock for a client, or no valid URL.
    return { key: 'unknown', place: undefined, keyPrefix: '' };
  }
};

/** Every limiter made from now on counts in memory. Those that would share counts in Redis share them there. */
export function useMemory(): void {
  const mode: TestMode = testMode() ?? { scope: new Map(), resets: new Set(), locate };
  Reflect.set(globalThis, TEST_MODE, mode);
}

/** Forgets all counts, blocks and permits of the limiters that were made after `useMemory`. */
export function resetAll(): void {
  const mode = testMode();
  if (!mode) throw misuse('resetAll needs useMemory(), called before the app makes its limiters');
  for (const reset of mode.resets) reset();
}
