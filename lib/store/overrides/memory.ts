import { detached } from '../../common/recent';
import { MAX_OVERRIDES, type Override } from '../../model/override';
import type { MemoryTable } from '../memory/table';
import type { OverrideBook } from './book';

/** `table` gives the limiter's present one, which changes when it starts to share its counts. */
export function overridesInMemory(table: () => MemoryTable, changed: () => void): OverrideBook {
  function get(id: string): Override | undefined {
    const override = table().overrides.get(id);
    return override && override.until > table().clock.now() ? override : undefined;
  }

  function dropEnded(): Map<string, Override> {
    const { overrides, clock } = table();
    const now = clock.now();
    for (const [id, { until }] of overrides) if (until <= now) overrides.delete(id);
    return overrides;
  }

  return {
    get,
    catchUp: () => undefined,
    set(id, override, ms) {
      const { overrides, clock } = table();
      const isFull =
        overrides.size >= MAX_OVERRIDES && !overrides.has(id) && dropEnded().size >= MAX_OVERRIDES;
      if (isFull) return false;
      overrides.set(detached(id), { ...override, until: clock.now() + ms });
      changed();
      return true;
    },
    clear(id) {
      const hadOne = get(id) !== undefined && table().overrides.delete(id);
      changed();
      return hadOne;
    },
    list: () => [...dropEnded()],
  };
}
