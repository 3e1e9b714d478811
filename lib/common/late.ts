declare const jest: unknown;

/**
 * Loads a module at its first use, so that only the programs that need it pay for it. Under Jest it is loaded
 * now, since after `jest.resetModules()` it would get second copies of the modules that are loaded already.
 */
export function late<Module>(load: () => Module): () => Module {
  let loaded = typeof jest === 'undefined' ? undefined : load();
  return () => {
    loaded ??= load();
    return loaded;
  };
}
