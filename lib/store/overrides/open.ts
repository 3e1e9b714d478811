import type { Policy } from '../../model/policy';
import type { Backend } from '../backend';
import type { MemoryTable } from '../memory/table';
import { overridesInMemory } from './memory';
import { Overrides } from './overrides';
import { RedisOverrides } from './redis';

/** `changed` hears of each change, which may have made room for a waiter. */
export function withOverrides(backend: Backend, policy: Policy, changed: () => void): Backend {
  const onRedis = backend.keeper && new RedisOverrides(backend.keeper, changed);
  const book = onRedis ?? overridesInMemory(backend.table as () => MemoryTable, changed);
  const overrides = new Overrides(backend.store, backend.keeper, book, policy);
  return {
    ...backend,
    store: overrides,
    overrides,
    async ready() {
      await backend.ready();
      await onRedis?.ready();
    },
    close() {
      onRedis?.close();
      return backend.close();
    },
  };
}
