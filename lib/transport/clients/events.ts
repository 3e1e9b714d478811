export interface Emitter {
  on(event: string, listener: () => void): unknown;
  off(event: string, listener: () => void): unknown;
}

/** Calls the listener once, at the first of the events. Returns a cancel function. */
export function onFirst(emitter: Emitter, events: readonly string[], listener: () => void): () => void {
  const cancel = () => {
    for (const event of events) emitter.off(event, onEvent);
  };
  const onEvent = () => {
    cancel();
    listener();
  };
  for (const event of events) emitter.on(event, onEvent);
  return cancel;
}
